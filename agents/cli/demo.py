"""Both papers' tasks and the double pole on a cart, trained from scratch."""

import itertools
from pathlib import Path
from typing import Any

import gymnasium as gym

from agents.cli.training import train_run
from agents.evaluation.video import record
from agents.recipes.catalogue import RECIPES
from agents.runs.figures import MEAN_WINDOW
from agents.runs.folder import CURVE, Run, locked
from agents.runs.run_log import RunLog

PAPERS = {
    "ngnet": "about -150 with exploration, at the end of 2,000 training episodes",
    "dqn": "shows a model that holds, from episode 25,590; it gives neither a return nor the first hold",
}
KNOCK_SECONDS, KNOCK_SPIN = 4.0, 9.0  # rad/s on the lower link, which brings both down


class KnockOver(gym.Wrapper):
    def step(self, action: Any) -> Any:
        core: Any = self.unwrapped
        if core.elapsed == round(KNOCK_SECONDS / core.dt):
            core.push(KNOCK_SPIN, link=0)
        return self.env.step(action)


def run_demo(parent: Path, seed: int) -> bool:
    """Returns whether all were solved. Each demo gets a new folder under `parent`."""
    names = itertools.chain(["demo"], (f"demo-{number}" for number in itertools.count(2)))
    folder = next(parent / name for name in names if not (parent / name).exists())
    solved = True
    for name in (*PAPERS, "cart-double"):
        paper = PAPERS.get(name)
        with locked(folder / name):
            run = Run.create(folder / name, name, RECIPES[name], seed)
            print(f"Training {name} on {run.recipe.env_id}")
            log = RunLog(run, until_solved=bool(paper))  # getting up again takes the whole budget
            agent, interrupted = train_run(run, log)
        if interrupted:
            raise KeyboardInterrupt
        gif, wrapper = run.folder / "swing_up.gif", None if paper else KnockOver
        record(agent, run.recipe.env_id, gif, wrapper=wrapper, **run.recipe.env_kwargs)
        last = log.evaluations.iloc[-1]
        solved &= bool(last["solved"])
        effort = f"{last['episode']:,} episodes and {last['seconds']:.1f} s"
        verdict = "solved" if last["solved"] else "NOT solved"
        print(f"  ours:  {last['return']:.1f} without exploration, after {effort}: {verdict}")
        if paper:
            recent = log.episodes["return"].tail(MEAN_WINDOW)
            print(f"         {recent.mean():.1f} with exploration, over the last {len(recent)} episodes")
            print(f"  paper: {paper}")
        else:
            print(f"  in the GIF it is knocked over after {KNOCK_SECONDS:.0f} s")
        print(f"  see {gif} and {run.folder / CURVE}\n")
    return solved
