"""The command that scores a run, as it was trained or on a changed plant."""

import itertools
from typing import Annotated, Any

import pandas as pd
import typer
from tqdm import tqdm

from agents.cli.env_changes import changed_env_kwargs, env_names
from agents.cli.options import Best, EnvSettings, RunFolder, StartSeed
from agents.cli.parsing import parse_grid, parse_settings
from agents.evaluation import scoring
from agents.evaluation.env_choice import refuse_endless
from agents.evaluation.verdict import Evaluation
from agents.runs.folder import Run

VERDICTS = {True: "solved", False: "not solved", None: "no verdict"}


def evaluate(
    folder: RunFolder,
    episodes: Annotated[int | None, typer.Option(min=1, help="By default, as the goal is defined.")] = None,
    seed: StartSeed = scoring.FIRST_SEED,
    best: Best = False,
    settings: EnvSettings = None,
    choices: Annotated[
        list[str] | None, typer.Option("--grid", metavar="NAME=A,B", help="Values of the env's to try.")
    ] = None,
) -> None:
    """Score a run's model, without exploration. With --grid, print a row for each combination."""
    run = Run(folder)
    fixed = parse_settings(settings)
    grid = parse_grid(choices)
    for name in env_names(fixed, grid):
        if name.startswith("render_"):
            raise ValueError(f"{name} would have no effect: evaluate draws nothing")
    for name, values in grid.items():
        if not values:
            raise ValueError(f"--grid gives no values for {name}")
    cells = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
    plants = [changed_env_kwargs(run.recipe, fixed | cell) for cell in cells]
    for plant in plants:  # any mistake shows before the first is played
        refuse_endless(plant, "scored")
    agent = run.load_agent(best)

    def score_on(plant: dict[str, Any]) -> Evaluation:
        return scoring.run_episodes(agent, run.recipe.env_id, episodes, seed, **plant).evaluation()

    if not grid:
        print(score_on(plants[0]))
        return
    rows = []
    for plant in tqdm(plants, leave=False, disable=None):
        try:
            rows.append(_columns(score_on(plant)))
        except FloatingPointError:  # one plant beyond the physics must not cost the other rows
            rows.append({"verdict": "the physics diverged"})
    tried = pd.DataFrame([map(str, cell.values()) for cell in cells], columns=env_names(grid))
    scores = pd.DataFrame(rows, columns=["return", "+-", "episodes", "reach the goal", "verdict"])
    print(pd.concat([tried, scores], axis=1).to_string(index=False, na_rep="-"))


def _columns(result: Evaluation) -> dict[str, str]:
    return {
        "return": f"{result.mean_return:.1f}",
        "+-": f"{result.returns.std():.1f}",
        "episodes": str(len(result.returns)),
        "reach the goal": "-" if result.solved_share is None else f"{result.solved_share:.0%}",
        "verdict": VERDICTS[result.solved],
    }
