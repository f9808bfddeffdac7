"""Paper 2's two experiments: learning to hold, and how many episodes to keep."""

import math
from pathlib import Path

import numpy as np

from agents.recipes.catalogue import RECIPES
from agents.recipes.recipe import Recipe
from agents.runs.figures import panels
from agents.studies.measures import (
    SIGNIFICANT,
    TEN_SEEDS,
    Claim,
    chance_higher,
    each,
    median_interval,
    most,
    reproduced,
    share_interval,
)
from agents.studies.records import Record, Records
from agents.studies.study import Study
from pendulum_envs.tasks.triple_pendulum import HOLD_HEIGHT, HOLD_STEPS

# The variants' labels.
TOP_100 = "top 100"
TOP_50 = "top 50"
TOP_25 = "top 25"
TOP_10 = "top 10"
ORDINARY = "ordinary buffer"

EPISODES = 30_000
SPIN_PASSES = 3  # times over the top in an episode
OFTEN = 0.1  # a share of a run's models; the paper calls the policy at each evaluation a model
ALMOST_NEVER = 0.02  # likewise
AS_A_RULE = 0.8  # a share of the seeds


def _holding(record: Record) -> np.ndarray:
    """For each model, whether it ends its episode held up. None of a run that diverged does."""
    if record.error:
        return np.zeros(len(record.evaluations), bool)
    return record.arrays["heights"][:, -HOLD_STEPS:].min(axis=1) > HOLD_HEIGHT


def _spinning(record: Record) -> np.ndarray:
    """For each model, whether it goes over the top again and again without holding."""
    if record.error:
        return np.zeros(len(record.evaluations), bool)
    up = record.arrays["heights"] > HOLD_HEIGHT
    passes = (up[:, 1:] & ~up[:, :-1]).sum(axis=1)
    return (passes >= SPIN_PASSES) & ~_holding(record)


def _first_episode(record: Record, flags: np.ndarray) -> float:
    return float(record.evaluations["episode"][flags.argmax()]) if flags.any() else math.inf


def _first_spin(record: Record) -> float:
    return _first_episode(record, _spinning(record))


def _first_hold(record: Record) -> float:
    return _first_episode(record, _holding(record))


def _holds_lost(record: Record) -> int:
    """How often a model that holds is followed by one that does not."""
    holding = _holding(record)
    return int((holding[:-1] & ~holding[1:]).sum())


def _early_top(record: Record) -> float:
    """The greatest height that the first model reaches."""
    return math.inf if record.error else float(record.arrays["heights"][0].max())


def _share_holding(record: Record) -> float:
    return 0.0 if record.error else float(_holding(record).mean())


def _ends_holding(record: Record) -> bool:
    return not record.error and bool(_holding(record)[-1])


def _save_models(path: Path, record: Record) -> None:
    """The first model, the first that spins, and the best that holds."""
    returns = record.evaluations["return"].to_numpy()
    kinds = {
        "early": np.arange(len(returns)) == 0,
        "spinning": _spinning(record),
        "holding": _holding(record),
    }
    with panels(path, 2, 3, (3.8, 2.1), sharex=True, sharey="row") as grid:
        for (height, torque), (kind, flags) in zip(grid.T, kinds.items(), strict=True):
            height.set(title=f"no {kind} model", ylabel="height", ylim=(-3.2, 3.2))
            torque.set(xlabel="step", ylabel="torque", yticks=(-1, 1))
            if flags.any():
                row = np.where(flags, returns, -np.inf).argmax() if kind == "holding" else flags.argmax()
                height.plot(record.arrays["heights"][row])
                torque.plot(2 * record.arrays["actions"][row] - 1, drawstyle="steps-post", lw=0.8, color="C1")
                height.set_title(
                    f"{kind}: episode {record.evaluations['episode'][row]:,}, return {returns[row]:,.0f}"
                )


def _save_returns(path: Path, records: Records) -> None:
    """A panel for each run; green marks the models that hold."""
    n_seeds = max(map(len, records.values()))
    size = (2.9, 1.9 if len(records) > 1 else 2.6)
    with panels(path, len(records), n_seeds, size, sharex=True, sharey=True) as grid:
        for row, (label, runs) in zip(grid, records.items(), strict=True):
            for axes, run in zip(row, runs, strict=True):
                held = run.evaluations[_holding(run)]
                axes.plot(run.evaluations["episode"], run.evaluations["return"], lw=0.5, color="grey")
                axes.plot(held["episode"], held["return"], ".", ms=3, color="C2")
                axes.set(title=f"{label}, seed {run.seed}", xlabel="episode", ylabel="greedy return")
                axes.label_outer()


def _analyse_learning(records: Records, folder: Path) -> list[Claim]:
    _save_returns(folder / "figure6.png", records)
    finished = sorted((run for run in records[TOP_100] if not run.error), key=_early_top)
    if finished:
        _save_models(folder / "figures3to5.png", finished[len(finished) // 2])
    return judge_learning(records)


def judge_learning(records: Records) -> list[Claim]:
    """The claims of experiment 1, each with what was measured and a verdict."""
    runs = records[TOP_100]
    spins = each(_first_spin, runs)
    holds = each(_first_hold, runs)
    spins_then_holds = (spins < holds) & (holds < math.inf)
    early_top = each(_early_top, runs)
    losses = each(_holds_lost, runs)
    return [
        Claim(
            "An early model swings between -3 and -1",
            f"highest point {median_interval(early_top, endless='diverged')}",
            reproduced(np.median(early_top) < -1),
        ),
        Claim(
            "It spins before it holds (shown at episode 940)",
            f"{share_interval(spins_then_holds)}; "
            f"episode of the first spin: {median_interval(spins, endless='not reached')}",
            reproduced(np.mean(spins_then_holds) >= AS_A_RULE),
        ),
        Claim(
            "It holds within 30,000 episodes (shown at 25,590)",
            f"{share_interval(holds <= EPISODES)}; "
            f"episode of the first hold: {median_interval(holds, endless='not reached')}",
            reproduced(np.mean(holds <= EPISODES) >= AS_A_RULE),
        ),
        Claim(
            "Good and bad models alternate",
            f"times that a run loses the hold: {median_interval(losses)}",
            reproduced(np.median(losses) > 1),
        ),
    ]


def _analyse_sizes(records: Records, folder: Path) -> list[Claim]:
    _save_returns(folder / "figure7.png", records)
    return judge_sizes(records)


def judge_sizes(records: Records) -> list[Claim]:
    """The claims of experiment 2, each with what was measured and a verdict."""
    held = {label: each(_share_holding, runs) for label, runs in records.items()}
    ends = {label: each(_ends_holding, runs) for label, runs in records.items()}

    def measured(label: str) -> str:
        return (
            f"{share_interval(held[label] > 0)} ever hold; "
            f"percent of models that hold: {median_interval(100 * held[label])}; "
            f"{share_interval(ends[label])} hold at the end"
        )

    def holds_to_the_end(label: str) -> Claim:
        verdict = reproduced(most(held[label] > 0), most(ends[label]))
        return Claim(f"The {label} holds, and at episode 30,000 too", measured(label), verdict)

    # p-values.
    fifty_better = chance_higher(held[TOP_50], held[TOP_100])
    ten_worse = chance_higher(held[TOP_100], held[TOP_10])
    top_helps = chance_higher(held[TOP_100], held[ORDINARY])
    better = "better" if top_helps < SIGNIFICANT else "not shown to be better"
    return [
        holds_to_the_end(TOP_100),
        holds_to_the_end(TOP_50),
        Claim(
            "The top 50 is better than the top 100",
            f"by models that hold, p = {fifty_better:.2g}",
            reproduced(fifty_better < SIGNIFICANT),
        ),
        Claim(
            "The top 25 often holds, but not at the end",
            measured(TOP_25),
            reproduced(np.median(held[TOP_25]) >= OFTEN, most(~ends[TOP_25])),
        ),
        Claim(
            "The top 10 holds less than the top 100, and almost never",
            f"{measured(TOP_10)}; p = {ten_worse:.2g}",
            reproduced(ten_worse < SIGNIFICANT, np.median(held[TOP_10]) < ALMOST_NEVER),
        ),
        Claim(
            "Our control: an ordinary buffer of the same size",
            measured(ORDINARY),
            f"the top 100 is {better}, p = {top_helps:.2g}",
        ),
    ]


_PAPER = RECIPES["dqn-paper"]


def _keeping(n_episodes: int, batch_size: int) -> Recipe:
    return _PAPER.replace(replay_buffer_kwargs={"n_episodes": n_episodes}, batch_size=batch_size)


STUDIES = [
    Study(
        "paper2-learning",
        {TOP_100: _PAPER},
        TEN_SEEDS,
        "Paper 2, experiment 1 (Figs. 3 to 6)",
        _analyse_learning,
    ),
    Study(
        "paper2-buffers",
        {
            TOP_100: _keeping(100, batch_size=32),
            TOP_50: _keeping(50, batch_size=32),
            TOP_25: _keeping(25, batch_size=25),
            TOP_10: _keeping(10, batch_size=10),
            ORDINARY: _PAPER.replace(replay_buffer_class="ReplayBuffer"),
        },
        TEN_SEEDS,
        "Paper 2, experiment 2 (Fig. 7), with an ordinary buffer as the control",
        _analyse_sizes,
    ),
]
