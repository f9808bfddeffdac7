"""`fit_constants`: least squares on short windows of a rig's logs, and what the result is worth."""

import functools
import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import least_squares

from agents.identification.logs import Log, Stretch, encoder_names, read_log
from agents.identification.unknowns import Unknowns
from agents.identification.windows import FEWEST_ROWS, NUDGE, Windows, regress
from pendulum_envs.checks import check_count, check_number
from pendulum_envs.model import Model
from pendulum_envs.tasks.building import plain
from pendulum_envs.tasks.rules import Rule

DELAY = "action_delay"
DELAY_REACH = 0.1  # seconds beyond its guess
PULL = 0.01  # towards the guesses: too weak to matter, but for what the logs leave open
ROUNDS = 3  # of weighing the encoders, setting windows aside and fitting again
OUTLIER = 3.0  # a window is set aside if it misses by this many times the typical misfit
FINEST_READING = 1e-5  # m or rad; a log without noise must not make everything look certain
MOST_UNEXPLAINED = 0.3  # of what straight lines miss the windows by
MOST_UNCERTAIN = 0.5  # of a constant, or of its guess if that is larger
MOST_CONFOUNDED = 1e3  # others can mimic a constant's effect to one part in this, however clean the log is
_ADVICE = (
    "Check the log's units, signs and zeros (m, rad, 0 upright), that guesses has every constant that may be "
    "off, and that the rig moves well beyond its noise"
)


@dataclass(frozen=True)
class Fit:
    """What `fit_constants` found. Printing it gives each constant with its error.

    :param constants: the fitted values, as the env's arguments
    :param errors: the standard error of each, but for the delay
    :param misfit: for each encoder, the deviation of its readings from the model, in m or rad
    :param seconds: how much of the logs the fit rests on
    :param rules: the values that the env allows for each constant, which bound `ranges`
    """

    constants: dict[str, Any]
    errors: dict[str, Any]
    misfit: dict[str, float]
    seconds: float
    rules: dict[str, Rule] = field(repr=False)

    def ranges(self, margin: float = 0.1) -> dict[str, tuple[Any, Any]]:
        """For `randomize`: each constant within three standard errors plus `margin` of itself.

        The delay gets a step each way, since a rig's is no whole number of steps.

        :param margin: the share of each constant to add each way, from 0 to 1
        """
        check_number("margin", margin, low=0, high=1)
        ranges = {}
        for name, value in self.constants.items():
            rule = self.rules[name]
            spread = 1 if name == DELAY else 3 * np.array(self.errors[name]) + margin * np.abs(value)
            least = np.divide(value, 10) if rule.positive else rule.low
            low = np.maximum(value - spread, least)
            high = np.minimum(value + spread, rule.high)
            ranges[name] = plain(low), plain(high)
        return ranges

    def __str__(self) -> str:
        def text(numbers: ArrayLike, digits: int) -> str:
            return ", ".join(f"{number:.{digits}g}" for number in np.atleast_1d(numbers))

        lines = []
        for name, value in self.constants.items():
            error = "" if name == DELAY else f" +- {text(self.errors[name], 2)}"
            lines.append(f"{name}: {text(value, 4)}{error}")
        misfit = ", ".join(f"{name} {size:.2g}" for name, size in self.misfit.items())
        return "\n".join([*lines, f"misfit over {self.seconds:.1f} s: {misfit}"])


class _Solution(NamedTuple):
    multiples: np.ndarray  # of the guesses
    windows: Windows
    cost: float
    slopes: np.ndarray  # of the scaled misses, by `multiples`


def fit_constants(
    env_id: str, logs: Log | Iterable[Log], guesses: Mapping[str, Any], window: float = 0.4, **known: Any
) -> Fit:
    """Find the constants in `guesses` with which the env's model follows a rig's logs most closely.

    :param env_id: any of our ids but TriplePendulum-v0
    :param logs: one log or several: paths of CSV files, DataFrames, or dicts of columns. A log has a row for
        each step: `time` in seconds, each position as the env names it, and the `action` (or `action1`,
        `action2`, ...) that was sent on reading them, as a share of the motor's limit
    :param guesses: a rough value other than 0 for each constant to fit: within 10 times for a mass or a
        length, and 100 for a friction. Each link or joint is fitted by itself. `action_delay` is looked for
        up to 0.1 s beyond its guess
    :param window: the seconds that the model has to follow at a time: about a fifth to a half of a swing
    :param known: the env's other arguments. `dt` must be the time between rows
    :return: the constants, their errors and the misfit
    :raises ValueError: if the model cannot follow the logs, or they leave a constant open
    """
    if not isinstance(guesses, Mapping):
        raise TypeError(f"guesses must be a dict of rough values by constant, got {guesses!r}")
    for name in guesses:
        if name in known:
            raise ValueError(f"{name} is both guessed and given")
    for name in ("action_repeat", "discrete_actions"):
        if name in known:
            raise ValueError(f"{name} has no part in a fit: a log has the motor's share for each step of dt")
    guesses = dict(guesses)
    fits_delay = DELAY in guesses
    delay = guesses.pop(DELAY) if fits_delay else known.pop(DELAY, 0)
    check_count(DELAY, delay, low=0)
    if not guesses:
        raise ValueError("guesses must have a constant of the plant, such as a mass")
    unknowns = Unknowns(env_id, guesses, known)
    task = unknowns.task
    check_number("window", window, low=(FEWEST_ROWS - 0.5) * task.dt)
    several = isinstance(logs, Iterable) and not isinstance(logs, Log)
    each_log: Any = logs if several else [logs]
    stretches = []
    for number, log in enumerate(each_log, 1):
        stretches += read_log(log, number, task)

    rows = max(FEWEST_ROWS, round(window / task.dt))
    delays = range(delay + math.ceil(DELAY_REACH / task.dt) + 2) if fits_delay else range(delay, delay + 1)
    try:
        solution = _search(unknowns, stretches, rows, delay, delays)
    except (FloatingPointError, np.linalg.LinAlgError) as error:
        raise ValueError(f"the model runs away from the logs. {_ADVICE}; or shorten window") from error
    if fits_delay and solution.windows.delay == delays[-1]:
        raise ValueError(f"{DELAY} seems to be {delays[-1]} or more: guess again. {_ADVICE}")
    fit = _judged(unknowns, solution)
    return replace(fit, constants=fit.constants | {DELAY: solution.windows.delay}) if fits_delay else fit


def _search(unknowns: Unknowns, stretches: list[Stretch], rows: int, delay: int, delays: range) -> _Solution:
    """The best constants and delay over windows of `rows` rows, starting from the guesses and `delay`."""
    every = Windows.cut(stretches, rows, delays[-1], delay)
    # Over very short windows even poor guesses stay near the log, so those come first.
    short = Windows.cut(stretches, max(FEWEST_ROWS, rows // 4), delays[-1], delay)
    short = replace(short, scales=np.maximum(short.bends(), FINEST_READING))
    solution = _solve(unknowns, short, np.ones(len(unknowns.names)))
    every = replace(every, scales=short.scales)
    kept = np.ones(len(every.readings), bool)
    for _ in range(ROUNDS):
        misfits = every.misfits(unknowns.model(solution.multiples))
        # Set aside the windows with a glitch, a knock or an end stop.
        kept = (misfits <= OUTLIER * _typical(misfits[kept])).all(axis=1)
        every = replace(every, scales=_typical(misfits[kept]))
        solution = _solve(unknowns, every.only(kept), solution.multiples)
        solution = _with_best_delay(unknowns, solution, delays)
        every = replace(every, delay=solution.windows.delay)
    return solution


def _typical(misfits: np.ndarray) -> np.ndarray:
    """For each encoder, the root mean square over the windows."""
    return np.maximum(np.sqrt(np.square(misfits).mean(axis=0)), FINEST_READING)


def _with_best_delay(unknowns: Unknowns, best: _Solution, delays: range) -> _Solution:
    """Lengthens the delay, then shortens it, for as long as that fits better."""
    for step in (1, -1):
        while best.windows.delay + step in delays:
            delay = best.windows.delay + step
            other = _solve(unknowns, replace(best.windows, delay=delay), best.multiples)
            if other.cost >= best.cost:
                break
            best = other
    return best


def _solve(unknowns: Unknowns, windows: Windows, first: np.ndarray) -> _Solution:
    """Variable projection: scipy moves the constants, and each window's start follows them."""

    @functools.lru_cache(maxsize=1)  # scipy asks for the slopes where it has just asked for the misses
    def settled(*multiples: float) -> tuple[Model, np.ndarray]:
        model = unknowns.model(np.array(multiples))
        return model, windows.best_starts(model)

    def misses(multiples: np.ndarray) -> np.ndarray:
        return np.append(windows.misses(*settled(*multiples)), PULL * (multiples - 1))

    def slopes(multiples: np.ndarray) -> np.ndarray:
        model, starts = settled(*multiples)
        here, by_start = windows.slopes_by_start(model, starts)
        substeps = model.task.settled().substeps  # a nudge must not change them
        identity = np.eye(len(multiples))
        nudged = [unknowns.model(multiples + NUDGE * unit, substeps=substeps) for unit in identity]
        by_constant = np.stack([windows.misses(other, starts) - here for other in nudged], axis=-1) / NUDGE
        by_constant -= by_start @ regress(by_start, by_constant)  # less what a new start would make up for
        return np.vstack([*by_constant, PULL * identity])

    result = least_squares(misses, first, slopes, unknowns.bounds, ftol=1e-5, xtol=1e-6, max_nfev=30)
    return _Solution(result.x, windows, result.cost, result.jac)


def _judged(unknowns: Unknowns, solution: _Solution) -> Fit:
    """Refuses a solution that does not explain the logs, or that is only one of many that do."""
    multiples = solution.multiples
    windows = solution.windows
    task = unknowns.task
    encoders = encoder_names(task)
    misfit = _typical(windows.misfits(unknowns.model(multiples)))
    lost = _named(encoders, misfit > MOST_UNEXPLAINED * windows.bends())
    if lost:
        raise ValueError(f"the model does not follow {lost}, even at best. {_ADVICE}")
    errors = np.linalg.norm(np.linalg.pinv(solution.slopes), axis=1)  # the misses are in units of their noise
    uncertain = errors > MOST_UNCERTAIN * np.maximum(multiples, 1)
    confounded = errors * np.linalg.norm(solution.slopes, axis=0) > MOST_CONFOUNDED
    unsure = _named(unknowns.names, uncertain | confounded)
    if unsure:
        raise ValueError(
            f"the logs cannot tell {unsure}: other values fit as well. Measure one and give it as a keyword "
            "argument, or log more and livelier motion"
        )
    far = _named(unknowns.names, unknowns.at_a_bound(multiples))
    if far:
        raise ValueError(f"{far} went as far from the guess as the fit looks: guess again. {_ADVICE}")
    count, rows, _ = windows.readings.shape
    return Fit(
        constants=unknowns.by_name(multiples * unknowns.guesses),
        errors=unknowns.by_name(errors * np.abs(unknowns.guesses)),
        misfit=dict(zip(encoders, misfit.tolist(), strict=True)),
        seconds=count * rows * task.dt,
        rules=task.constants(),
    )


def _named(names: list[str], chosen: np.ndarray) -> str:
    return ", ".join(itertools.compress(names, chosen))
