from pathlib import Path

import pandas as pd
import pytest

from tests.agents.helpers import command
from tests.helpers import CART_POLE


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("train sac --env CartPole-v1", "SAC cannot run on CartPole-v1"),
        ("train ppo --env Pendulm-v1", "Pendulum"),
        ("train ppo --env nowhere:Thing-v0", "nowhere"),
        ("train ppo --env CliffWalking-v1", "max_episode_steps"),
        ("train ppo --env Blackjack-v1 --set env_kwargs.max_episode_steps=9", "Tuple"),
        ("train ppo --env Pendulum-v1 --set env_id=CartPole-v1", "not both"),
        ("study ppo sac --env Pendulm-v1", "Pendulum"),
        ("study ppo sca --steps 9", "sac"),
        ("study ppo sac --steps 9 --set n_epochs=2", "SAC has no setting n_epochs"),
        ("study ppo --env Pendulum-v1 --grid env_id=CartPole-v1", "env_id is set twice"),
        ("study ppo --seconds 3 --steps 100", "not both"),
        ("study ppo --seconds 0", "seconds"),
        ("study ppo --seconds inf", "seconds"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(arguments, words):
    message = command(*arguments.split())
    assert message.startswith("error: ") and words in message and "\n" not in message
    assert not any(Path().iterdir())


def test_a_study_compares_a_users_recipe_across_envs_and_says_what_cannot_run(capsys):
    Path("mine.py").write_text(
        "from stable_baselines3 import A2C\nfrom agents import Recipe\n"
        f"MINE = Recipe('{CART_POLE}', A2C, {{'policy': 'MlpPolicy'}}, 10**6)"
    )
    envs = ["--env", "CartPole-v1", "--env", "Pendulum-v1"]
    assert command("study", "sac", "mine.py:MINE", *envs, "--steps", 105, "--seeds", 1, "--workers", 1) == 0
    printed = capsys.readouterr().out
    assert "| CartPole-v1 | cannot run |" in printed and "Discrete(2)" in printed and "failed" not in printed
    (folder,) = Path("results").glob("study-sac-MINE-*")
    table = pd.read_csv(folder / "runs.csv")
    assert list(table["variant"]) == ["MINE on CartPole-v1", "sac on Pendulum-v1", "MINE on Pendulum-v1"]
    assert set(table["steps"]) == {105} and (folder / "against-seconds.pdf").exists()
