"""The `pendulum-rl` command."""

import os
import sys

from agents.cli.commands import app


def main() -> None:
    try:
        app(prog_name="pendulum-rl")
    except Exception as error:  # a bad setting can surface in SB3 or torch as any kind of error
        if os.environ.get("PENDULUM_RL_TRACEBACK"):
            raise
        message = " ".join(str(error).partition(" was raised from the environment creator")[0].split())
        ours = isinstance(error, ValueError | TypeError | OSError | FloatingPointError)
        sys.exit(f"error: {message if ours else f'{type(error).__name__}: {message}'}")
