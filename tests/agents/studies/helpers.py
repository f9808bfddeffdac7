"""Made-up records."""

import dataclasses

import numpy as np
import pandas as pd

from agents.runs.history import EPISODE_COLUMNS, EVALUATION_COLUMNS
from agents.studies.records import Record

YES, PARTLY, NO = "reproduced", "partly", "not reproduced"


def record(returns=(), evaluations=(), **arrays):
    """`evaluations` are an episode, a return and a verdict each."""
    episodes = [[number, number, value, 1] for number, value in enumerate(returns, 1)]
    rows = [[episode, episode, 1.0, value, solved, solved] for episode, value, solved in evaluations]
    tables = pd.DataFrame(episodes, columns=EPISODE_COLUMNS), pd.DataFrame(rows, columns=EVALUATION_COLUMNS)
    return Record(0, {}, {}, *tables, arrays)


def diverged(run):
    return dataclasses.replace(run, error="it diverged")


def run(returns, shift=0, solved_from=np.inf):
    """Evaluated every 100 episodes of 10 steps, which take a second."""
    places = 100 * np.arange(1, len(returns) + 1) + shift
    rows = [
        [place, 10 * place, place / 100, value, None, place >= solved_from]
        for place, value in zip(places, returns, strict=True)
    ]
    episodes = pd.DataFrame([[n, 10 * n, float(n), 10] for n in range(1, 201)], columns=EPISODE_COLUMNS)
    return Record(0, {"total_timesteps": 10**6}, {}, episodes, pd.DataFrame(rows, columns=EVALUATION_COLUMNS))
