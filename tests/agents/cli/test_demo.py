from pathlib import Path

import pandas as pd

from agents.cli.demo import KnockOver
from agents.evaluation.scoring import run_episodes
from agents.runs.folder import Run
from tests.agents.helpers import command


def test_the_demo_solves_its_tasks_and_leaves_an_earlier_one_alone(capsys):
    Path("runs/demo").mkdir(parents=True)
    assert command("demo") == 0
    printed = capsys.readouterr().out
    assert printed.count(": solved") == 3
    explored = pd.read_csv("runs/demo-2/ngnet/episodes.csv")["return"].tail(100).mean()
    assert f"{explored:.1f} with exploration" in printed  # the figure to set beside the paper's
    for name in ("ngnet", "dqn", "cart-double"):
        assert {"swing_up.gif", "learning_curve.png"} <= {
            path.name for path in Path("runs/demo-2", name).iterdir()
        }
    assert not any(Path("runs/demo").iterdir())

    run = Run("runs/demo-2/cart-double")
    (episode,) = run_episodes(run.load_agent(), run.recipe.env_id, 1, wrapper=KnockOver).played
    heights = episode.task.height(episode.states.T)
    assert heights[199] > 1.4 and min(heights[200:]) < -1 and heights[-1] > 1.4
