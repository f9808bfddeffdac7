import contextlib
import shutil
import subprocess

import pytest
from Xlib.display import Display


@pytest.fixture
def display():
    if not shutil.which("Xvfb"):
        pytest.skip("needs Xvfb")
    arguments = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as server:
        try:
            with contextlib.closing(Display(f":{server.stdout.readline().strip()}")) as connection:
                yield connection
        finally:
            server.terminate()
