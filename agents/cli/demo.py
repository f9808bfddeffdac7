"""Both papers' tasks, trained from scratch until they are solved."""

import itertools
from pathlib import Path

from agents.cli.training import train_run
from agents.cli.viewing import record
from agents.training.catalogue import RECIPES
from agents.training.figures import MEAN_WINDOW
from agents.training.runs import CURVE, Run, RunLog, locked

PAPERS = {
    "ngnet": "about -150 with exploration, at the end of 2,000 training episodes",
    "dqn": "shows a model that holds, from episode 25,590; it gives neither a return nor the first hold",
}


def run_demo(parent: Path, seed: int) -> bool:
    """Returns whether both were solved. Each demo gets a new folder under `parent`."""
    names = itertools.chain(["demo"], (f"demo-{number}" for number in itertools.count(2)))
    folder = next(parent / name for name in names if not (parent / name).exists())
    solved = True
    for name, paper in PAPERS.items():
        with locked(folder / name):
            run = Run.create(folder / name, name, RECIPES[name], seed)
            print(f"Training {name} on {run.recipe.env_id}")
            log = RunLog(run, until_solved=True)
            agent, interrupted = train_run(run, log)
        if interrupted:
            raise KeyboardInterrupt
        record(agent, run.recipe, run.folder / "swing_up.gif")
        last = log.evaluations.iloc[-1]
        solved &= bool(last["solved"])
        effort = f"{last['episode']} episodes and {last['seconds']:.1f} s"
        verdict = "solved" if last["solved"] else "NOT solved"
        recent = log.episodes["return"].tail(MEAN_WINDOW)
        print(f"  ours:  {last['return']:.1f} without exploration, after {effort}: {verdict}")
        print(f"         {recent.mean():.1f} with exploration, over the last {len(recent)} training episodes")
        print(f"  paper: {paper}")
        print(f"  see {run.folder / 'swing_up.gif'} and {run.folder / CURVE}\n")
    return solved
