"""The `pendulum-rl` command."""

import os
import sys

import gymnasium as gym

from agents.cli.commands import app

# What a user's mistake raises. SB3 checks its settings with assertions.
_MISTAKES = (
    ValueError,
    TypeError,
    OSError,
    FloatingPointError,
    AssertionError,
    ImportError,
    SyntaxError,
    gym.error.Error,
)


def main() -> None:
    try:
        app(prog_name="pendulum-rl")
    except _MISTAKES as error:
        if os.environ.get("PENDULUM_RL_TRACEBACK"):
            raise
        message = str(error).partition(" was raised from the environment creator")[0]
        sys.exit(f"error: {' '.join(message.split()) or type(error).__name__}")
