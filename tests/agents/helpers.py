import sys

import pytest

from agents import cli


def command(*arguments):
    """Run the command in this process. Returns its exit status, or its error line."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as caught:
        patch.setattr(sys, "argv", ["pendulum-rl", *map(str, arguments)])
        cli.main()
    return caught.value.code
