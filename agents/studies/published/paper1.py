"""Paper 1's Fig. 4: the actor-critic without the autoencoder, and with each set of its measures."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from agents.autoencoder.algorithm import AEStateWrapper
from agents.recipes.catalogue import RECIPES
from agents.runs.figures import TRAINING_COLOUR, draw_episodes, panels, running_mean
from agents.studies.curves import draw_spread, training_curves
from agents.studies.measures import (
    FRESH_SEED,
    SIGNIFICANT,
    Claim,
    chance_higher,
    each,
    last_mean,
    median_interval,
    most,
    reproduced,
    share_interval,
)
from agents.studies.records import Record, Records
from agents.studies.study import Study

# The variants' labels. The letters are the paper's measures.
PLAIN = "no autoencoder"
NONE = "no measures"
A = "(a)"
AB = "(a, b)"
ABC = "(a, b, c)"

# Returns.
PAPER_RETURN = -150
NEAR_PAPER_RETURN = -170
SWUNG_UP = -300  # spinning for ever earns about -400, so this takes seconds of balancing
NEAR_RANDOM = -850

# The plane on which the networks are shown.
ANGLES = np.linspace(-np.pi, np.pi, 61)
SPINS = np.linspace(-9, 9, 61)


def probe_plane(agent: Any) -> dict[str, np.ndarray]:
    """The networks over angle and spin, with the cart at rest in the middle."""
    angles, spins = np.meshgrid(ANGLES, SPINS)
    states = np.stack([0 * angles, 0 * angles, angles, spins], axis=-1).reshape(-1, 4)
    actions, _ = agent.predict(states, deterministic=True)
    arrays = {"value": agent.policy.value(states), "policy": actions[:, 0]}
    if isinstance(agent, AEStateWrapper):
        arrays["codes"] = agent.encode(states)
    return arrays


def _median_run(runs: list[Record]) -> Record:
    return sorted(runs, key=last_mean)[len(runs) // 2]


def _save_figure_4(path: Path, records: Records) -> None:
    with panels(path, 2, len(records), (2.9, 2.7), sharex=True, sharey=True) as grid:
        for (top, bottom), (label, runs) in zip(grid.T, records.items(), strict=True):
            draw_episodes(top, _median_run(runs).episodes)
            top.set(title=f"{label}: the median seed", xlabel="")
            draw_spread(bottom, training_curves(runs), TRAINING_COLOUR, "")
            bottom.set(title=f"mean of 100, over {len(runs)} seeds", xlabel="episode", ylabel="return")
            for axes in (top, bottom):
                axes.axhline(PAPER_RETURN, color="grey", ls=":")
                axes.label_outer()


def _draw_plane(axes: Axes, title: str, values: np.ndarray | None, **style: Any) -> None:
    if values is not None:  # a run that diverged has none
        mesh = axes.pcolormesh(ANGLES, SPINS, values.reshape(len(SPINS), -1), **style)
        axes.figure.colorbar(mesh, ax=axes)
    axes.set(title=title, xlabel="angle (rad)", ylabel="spin (rad/s)")


def _draw_codes(axes: Axes, title: str, codes: np.ndarray) -> None:
    """The plane's states in the two values of the code that vary most."""
    first, second = np.argsort(codes.std(axis=0))[::-1][:2]
    angles = np.tile(ANGLES, len(SPINS))
    dots = axes.scatter(codes[:, first], codes[:, second], c=angles, s=2, cmap="twilight")
    axes.figure.colorbar(dots, ax=axes, label="angle (rad)")
    axes.set(title=title, xlabel=f"code {first + 1}", ylabel=f"code {second + 1}")


def _save_networks(path: Path, records: Records) -> None:
    with panels(path, 3, len(records), (2.9, 2.5)) as grid:
        for (top, middle, bottom), (label, runs) in zip(grid.T, records.items(), strict=True):
            arrays = _median_run(runs).arrays
            _draw_plane(top, f"{label}: value", arrays.get("value"))
            _draw_plane(middle, f"{label}: policy", arrays.get("policy"), cmap="RdBu_r", clim=(-1, 1))
            if "codes" in arrays:
                _draw_codes(bottom, f"{label}: code", arrays["codes"])
            else:
                bottom.remove()


def _best_episode(record: Record) -> float:
    return -math.inf if record.error else float(record.episodes["return"].max())


def _deepest_fall(record: Record) -> float:
    """How far the 100-episode mean ever fell below its best so far."""
    means = running_mean(record.episodes)[len(record.episodes) // 20 :]
    return math.inf if record.error else float((means.cummax() - means).max())


def _falls(falls: np.ndarray) -> str:
    return median_interval(falls, endless="diverged")


def _judge_plain(records: Records) -> Claim:
    last = each(last_mean, records[PLAIN])
    return Claim(
        "Without the autoencoder it ends near -150",
        f"{median_interval(last)}; {share_interval(last >= PAPER_RETURN)} reach -150",
        reproduced(np.median(last) >= NEAR_PAPER_RETURN),
    )


def _analyse_plain(records: Records, _folder: Path) -> list[Claim]:
    return [_judge_plain(records)]


def _analyse(records: Records, folder: Path) -> list[Claim]:
    _save_figure_4(folder / "figure4.png", records)
    _save_networks(folder / "networks.png", records)
    return judge(records)


def judge(records: Records) -> list[Claim]:
    """The paper's claims, each with what was measured and a verdict."""
    # By label, a value for each seed.
    last = {label: each(last_mean, runs) for label, runs in records.items()}
    best = {label: each(_best_episode, runs) for label, runs in records.items()}
    fall = {label: each(_deepest_fall, runs) for label, runs in records.items()}
    swung_up = {label: returns > SWUNG_UP for label, returns in best.items()}

    # p-values.
    a_learns = chance_higher(last[A], last[NONE])
    a_unsteady = chance_higher(fall[A], fall[AB])
    abc_peaks = chance_higher(best[ABC], best[AB])
    abc_unsteady = chance_higher(fall[ABC], fall[AB])
    plain_wins = max(chance_higher(last[PLAIN], last[label]) for label in (NONE, A, AB, ABC))
    return [
        _judge_plain(records),
        Claim(
            "With no measures it learns nothing",
            median_interval(last[NONE]),
            reproduced(np.median(last[NONE]) < NEAR_RANDOM),
        ),
        Claim(
            "(a) learns more than that, but less steadily than (a, b)",
            f"{median_interval(last[A])}, p = {a_learns:.2g}; deepest fall {_falls(fall[A])} "
            f"against {_falls(fall[AB])}, p = {a_unsteady:.2g}",
            reproduced(a_learns < SIGNIFICANT, a_unsteady < SIGNIFICANT),
        ),
        Claim(
            "(a, b) reaches -700 to -500, and does not swing up",
            f"{median_interval(last[AB])}; {share_interval(swung_up[AB])} ever swing up",
            reproduced(-700 <= np.median(last[AB]) <= -500, not most(swung_up[AB])),
        ),
        Claim(
            "(a, b, c) swings up at times, but does not keep it",
            f"{share_interval(swung_up[ABC])} ever swing up; it ends at {median_interval(last[ABC])}",
            reproduced(most(swung_up[ABC]), most(swung_up[ABC] & (last[ABC] < NEAR_PAPER_RETURN))),
        ),
        Claim(
            "(a, b, c) peaks higher than (a, b), and is less steady",
            f"best episode {median_interval(best[ABC])} against {median_interval(best[AB])}, "
            f"p = {abc_peaks:.2g}; deepest fall {_falls(fall[ABC])}, p = {abc_unsteady:.2g}",
            reproduced(abc_peaks < SIGNIFICANT, abc_unsteady < SIGNIFICANT),
        ),
        Claim(
            "Every autoencoder variant ends below none at all",
            f"largest p = {plain_wins:.2g}",
            reproduced(plain_wins < SIGNIFICANT),
        ),
    ]


VARIANTS = {
    PLAIN: RECIPES["ngnet-paper"],
    NONE: RECIPES["ae-paper-none"],
    A: RECIPES["ae-paper-a"],
    AB: RECIPES["ae-paper-ab"],
    ABC: RECIPES["ae-paper-abc"],
}
_SEEDS = range(FRESH_SEED + 100, FRESH_SEED + 130)  # none of them chose a setting

STUDIES = [
    Study(
        "paper1",
        VARIANTS,
        _SEEDS,
        "Paper 1, Fig. 4: the autoencoder and its three measures",
        _analyse,
        probe_plane,
    ),
    Study(
        "paper1-ngnet",
        {PLAIN: VARIANTS[PLAIN]},
        _SEEDS,
        "Paper 1 without the autoencoder",
        _analyse_plain,
        probe_plane,
    ),
]
