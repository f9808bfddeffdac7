import json
from pathlib import Path

import imageio.v3 as iio
import pandas as pd
import pytest

from agents import RECIPES, make_agent
from agents.runs.folder import Run
from agents.studies import STUDIES
from tests.agents.helpers import command
from tests.helpers import same_weights


def test_list(capsys):
    assert command("list") == 0
    assert {*RECIPES, *STUDIES} <= set(capsys.readouterr().out.split())


def test_train_evaluate_and_watch_in_an_awkward_path(capsys):
    folder = Path("mes résultats/振子 [1] $x$")
    assert (
        command("train", "ngnet", "--seed", 3, "--steps", 30_000, "--set", "gamma=0.98", "--out", folder) == 0
    )
    facts, episodes = json.loads((folder / "run.json").read_text()), pd.read_csv(folder / "episodes.csv")
    assert (facts["seed"], facts["settings"]["gamma"], "torch" in facts["versions"]) == (3, 0.98, True)
    direct = make_agent("ngnet", 3, gamma=0.98).learn(30_000)
    assert same_weights(Run(folder).load_agent(), direct)
    assert list(episodes["return"]) == [episode["r"] for episode in direct.ep_info_buffer]
    assert iio.imread(folder / "learning_curve.png").std() > 0
    capsys.readouterr()
    assert command("evaluate", folder, "--best") == 0
    assert f"return {pd.read_csv(folder / 'evaluations.csv')['return'].max():.1f}" in capsys.readouterr().out
    for video, frames in (("ü v.gif", 251), ("ü v.mp4", 501)):
        assert command("watch", folder, "--output", video) == 0
        assert sum(1 for _ in iio.imiter(video)) == frames
    assert "--overwrite" in command("watch", folder, "--output", "ü v.gif")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("train ngnot", "ngnet"),
        ("train ngnet --set gama=1", "gama"),
        ("train ngnet --set gamma=high", "gamma"),
        ("train ngnet --set gamma", "NAME=VALUE"),
        ("train ngnet --set env_kwargs.pole_mass=-1", "pole_mass"),
        ("train ngnet --set env_id=Nothing-v0", "Nothing"),
        ("train dqn --set replay_buffer_class=Nothing", "replay_buffer_class"),
        ("train dqn --set gamma=high", "gamma"),
        ("train ngnet --set critic_learning_rate=50", "critic_learning_rate"),
        ("train dqn --set learning_rate=1e30 --steps 6000", "learning_rate"),
        ("train dqn --set device=gpu", "gpu"),
        ("train dqn --set batch_size=0", "batch_size"),
        ("train dqn --set env_kwargs=3", "env_kwargs"),
        ("train dqn --set env_kwargs.observation=trig", "features_extractor_class"),
        ("train cart-double-imitation --set env_id=TriplePendulum-v0", "rigid chain"),
        ("train ngnet --resume", "not a run folder"),
        ("train ngnet --set out=elsewhere", "out is no setting"),
        ("train cart-quintuple --env CartDoublePoleSwingUp-v0", "n_links=5"),
        ("train dqn --set gravity=0.02", "env_kwargs.gravity"),
        ("train ngnet --set env_kwargs.pole_lenght=1", "did you mean pole_length?"),
        ("train missing.py:MINE", "missing.py"),
        ("evaluate nowhere", "not a run folder"),
        ("play Pendulum-v1", "CartPoleSwingUp-v0"),
        ("reproduce paper3", "paper1"),
        ("study ngnet --grid gama=1,2", "gama"),
        ("study ngnet --grid grid=auto,[5,5", "brackets"),
        ("study ngnet --grid gamma=,", "gamma"),
        ("study ngnet --grid gamma=0.9,0.99 --set gamma=0.5", "gamma is set twice"),
        ("study ngnet --grid gamma=0.9,0.99 --set settings.gamma=0.5", "gamma is set twice"),
        ("study ngnet --workers 2 --scheduler tcp://127.0.0.1:1", "not both"),
        ("train ngnet --set gamma=0.9 --set gamma=0.99", "gamma is set twice"),
        ("train ngnet --set env_kwargs.pole_mass=1 --set env_kwargs={pole_mass:2}", "pole_mass is set twice"),
        ("train ngnet --steps 10 --set total_timesteps=20", "not both"),
    ],
)
def test_a_mistake_gets_one_clear_line(arguments, words):
    message = command(*arguments.split())
    assert message.startswith("error: ") and words in message and "\n" not in message
