"""The `pendulum-rl` command."""

import os
import sys

from agents.cli.commands import app


def main() -> None:
    """Run the command. A mistake gets one line, unless PENDULUM_RL_TRACEBACK is set."""
    try:
        app(prog_name="pendulum-rl")
    except Exception as error:  # a bad setting can surface in SB3 or torch as any kind of error
        if os.environ.get("PENDULUM_RL_TRACEBACK"):
            raise
        sys.exit(f"error: {_one_line(error)}")


def _one_line(error: Exception) -> str:
    text = str(error).partition(" was raised from the environment creator")[0]  # Gymnasium adds its kwargs
    message = " ".join(text.split())
    explains_itself = isinstance(error, ValueError | TypeError | OSError | FloatingPointError)
    return message if explains_itself else f"{type(error).__name__}: {message}"
