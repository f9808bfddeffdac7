import shutil
from pathlib import Path

import pytest

from agents import load_run, record
from tests.agents.helpers import SHORT, command, trained
from tests.helpers import CART_POLE, ROOT


def test_set_changes_the_plant_in_a_video():
    trained()
    assert command("watch", "run", "-o", "typed.gif", "--set", "pole_length=0.3") == 0
    same = record(load_run("run"), CART_POLE, "same.gif", pole_length=0.3, **SHORT)
    other = record(load_run("run"), CART_POLE, "other.gif", **SHORT)
    assert same.content == Path("typed.gif").read_bytes() != other.content


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("evaluate RUN --set gravity=0.02 --set observation=trig", "error: observation would change the obs"),
        ("evaluate RUN --grid discrete_actions=2,3", "error: discrete_actions would change the action"),
        ("watch RUN --set sensors=8 --set sensor_noise=0.1", "error: sensors would change"),
        ("watch RUN -o v.gif --set discrete_actions=none", "error: discrete_actions would change"),
        ("evaluate RUN --set gamma=0.9", "unknown option gamma"),
        ("evaluate RUN --grid gravity=0.01,-1", "gravity"),
        ("evaluate RUN --grid gravity=,", "no values for gravity"),
        ("evaluate RUN --grid gravity=1,2 --set env_kwargs.gravity=3", "gravity is set twice"),
        ("evaluate RUN --set render_size=64,64", "render_size would have no effect"),
        ("watch RUN --set render_mode=human", "render_mode"),
        ("watch RUN -o v.gif --set max_episode_steps=-1", "never end"),
        ("play TriplePendulum-v0 --set discrete_actions=3", "discrete_actions"),
    ],
)
def test_a_change_that_cannot_be_is_refused_by_name(arguments, words):
    shutil.copytree(ROOT / "tests/stored/v1/run", "RUN")
    assert words in command(*arguments.split())
