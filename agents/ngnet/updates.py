"""How a segment changes the weights: as paper 1 has it, and in the normalised form that we use by default."""

import numpy as np

from agents.ngnet.basis import Activations
from pendulum_envs.compiled import kernel

# The normalised form's constants, found by a search on the cart-pole. None has a unit of reward.
CRITIC_PRIOR = 1.2  # steps: a unit that was barely visited barely moves
ACTOR_PRIOR = 9.0  # likewise
VISIT_POWER = 0.57  # the actor's step is divided by about the root of the visits, as noise adds up
ADVANTAGE_DECAY = 0.4  # of the trace in the actor's advantage
FORGETTING = 0.1  # of the advantages' size, in an update
OVERALL_SHARE = 0.18  # of the advantages' overall size, added to each unit's own
WEIGHT_LIMIT = 18.0  # further into the sigmoid, noise would no longer change the action
NOISE_POWER = 0.25
OFFSET_SPREADS = 2.0  # rewards that keep this many times their spread away from 0 count as offset


def td_errors(rewards: np.ndarray, values: np.ndarray, gamma: float, terminated: bool) -> np.ndarray:
    """Equation 3. A time limit is not terminal, so the last value then counts."""
    following = values[1:].copy()
    following[-1] *= not terminated
    return rewards + gamma * following - values[:-1]


@kernel
def _sum_backwards(values: np.ndarray, decay: float) -> None:
    for t in range(len(values) - 2, -1, -1):
        values[t] += decay * values[t + 1]


def traced(errors: np.ndarray, decay: float) -> np.ndarray:
    """Equation 13, seen forwards: each step gets the later errors that its trace would still carry.

    This equals the paper's backward trace exactly, because the weights stand still until the episode ends.
    """
    sums = errors.copy()
    _sum_backwards(sums, float(decay))
    return sums


def critic_change(basis: Activations, traced_errors: np.ndarray, rate: float) -> np.ndarray:
    """Equation 12, summed over the episode."""
    return rate * basis.credit(traced_errors)


def actor_change(basis: Activations, errors: np.ndarray, noise: np.ndarray, rate: float) -> np.ndarray:
    """Equation 15, summed over the episode. `noise` is sigma times n, a column for each action."""
    return rate * np.stack([basis.credit(errors * column) for column in noise.T])


def critic_step_sizes(visits: np.ndarray) -> np.ndarray:
    """Moves each unit by its mean error, however long the episode stayed near it."""
    return 1 / (visits + CRITIC_PRIOR)


def actor_step_sizes(
    basis: Activations, visits: np.ndarray, advantages: np.ndarray, statistics: np.ndarray
) -> np.ndarray:
    """Divides each unit's step by the usual size of its advantages. Updates `statistics` in place.

    The reward's scale drops out, and the tiny advantages near a balance count as much as a swing's.
    """
    statistics *= 1 - FORGETTING
    statistics += basis.credit(advantages**2), visits
    squares, counts = statistics
    usual = np.sqrt(squares / (counts + 1e-9)) + OVERALL_SHARE * np.sqrt(squares.sum() / counts.sum())
    return 1 / ((usual + 1e-150) * ACTOR_PRIOR * (1 + visits / ACTOR_PRIOR) ** VISIT_POWER)


def are_offset(lowest: float, highest: float) -> bool:
    """Whether rewards lie so far from 0 that a critic which starts there spends its time catching up."""
    return 0 < OFFSET_SPREADS * (highest - lowest) < max(lowest, -highest)


def noise_share(recent_reward: float, lowest: float, highest: float) -> float:
    """Exploration shrinks as the rewards near the best ever seen."""
    return (
        max((highest - recent_reward) / (highest - lowest), 0.01) ** NOISE_POWER if highest > lowest else 1.0
    )
