"""The command that scores a run."""

from typing import Annotated

import typer

from agents.cli.options import Best, RunFolder, StartSeed
from agents.training import evaluation
from agents.training.runs import Run


def score(
    run: Run, best: bool = False, episodes: int | None = None, seed: int = evaluation.FIRST_SEED
) -> str:
    return str(
        evaluation.evaluate(run.load_agent(best), run.recipe.env_id, episodes, seed, **run.recipe.env_kwargs)
    )


def evaluate(
    folder: RunFolder,
    episodes: Annotated[int | None, typer.Option(min=1, help="By default, as the goal is defined.")] = None,
    seed: StartSeed = evaluation.FIRST_SEED,
    best: Best = False,
) -> None:
    """Score a run's model, without exploration."""
    print(score(Run(folder), best, episodes, seed))
