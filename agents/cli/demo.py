"""Both papers' tasks and the double pole on a cart, trained from scratch."""

import itertools
from pathlib import Path
from typing import Any

import gymnasium as gym
import pandas as pd

from agents.evaluation.video import record
from agents.recipes.catalogue import RECIPES
from agents.runs.figures import MEAN_WINDOW
from agents.runs.files import CURVE, EPISODES, EVALUATIONS
from agents.runs.training import train

PAPERS = {
    "ngnet": "about -150 with exploration, at the end of 2,000 training episodes",
    "dqn": "shows a model that holds, from episode 25,590; it gives neither a return nor the first hold",
}
KNOCK_SECONDS = 4.0
KNOCK_SPIN = 9.0  # rad/s on the lower link, which brings both down


class KnockOver(gym.Wrapper):
    """Knocks the pendulum down once, to show that the policy gets it up again."""

    def step(self, action: Any) -> Any:
        pendulum: Any = self.unwrapped
        if pendulum.elapsed == round(KNOCK_SECONDS / pendulum.dt):
            pendulum.push(KNOCK_SPIN, link=0)
        return self.env.step(action)


def run_demo(parent: Path, seed: int) -> bool:
    """Returns whether all were solved. Each demo gets a new folder under `parent`."""
    parent = parent.expanduser()
    names = itertools.chain(["demo"], (f"demo-{number}" for number in itertools.count(2)))
    folder = next(parent / name for name in names if not (parent / name).exists())
    verdicts = [_show(name, seed, folder / name) for name in (*PAPERS, "cart-double")]
    return all(verdicts)


def _show(name: str, seed: int, folder: Path) -> bool:
    """Train one recipe, film it and print how it did. Returns whether it was solved."""
    is_from_a_paper = name in PAPERS
    print(f"Training {name} on {RECIPES[name].env_id}")
    # Learning to get up again after a knock takes the whole budget.
    agent = train(name, seed, folder, until_solved=is_from_a_paper, progress_bar=True)
    gif = record(agent, path=folder / "swing_up.gif", wrapper=None if is_from_a_paper else KnockOver)
    last = pd.read_csv(folder / EVALUATIONS).iloc[-1]
    effort = f"{last['episode']:,} episodes and {last['seconds']:.1f} s"
    print(f"  ours:  {last['return']:.1f} without exploration, after {effort}")
    if is_from_a_paper:
        recent = pd.read_csv(folder / EPISODES)["return"].tail(MEAN_WINDOW)
        print(f"         {recent.mean():.1f} with exploration, over the last {len(recent)} episodes")
        print(f"  paper: {PAPERS[name]}")
    else:
        print(f"  in the GIF it is knocked over after {KNOCK_SECONDS:.0f} s")
    print(f"  see {gif.path} and {folder / CURVE}\n")
    return bool(last["solved"])
