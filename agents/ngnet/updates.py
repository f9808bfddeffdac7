"""How a segment changes the weights: as paper 1 has it, and in the normalised form that we use by default."""

import numpy as np

from agents.ngnet.basis import Activations
from pendulum_envs.compiled import kernel

# The normalised form's constants, found by a search on the cart-pole. None has a unit of reward.
CRITIC_PRIOR = 1.2  # steps: a unit that was barely visited barely moves
ACTOR_PRIOR = 9.0  # the same for the actor
VISIT_POWER = 0.57  # the actor's step is divided by about the root of the visits, as noise adds up
ADVANTAGE_DECAY = 0.4  # of the trace in the actor's advantage
FORGETTING = 0.1  # the share of a running mean that is replaced in a round: one segment of each env
ENVS_POWER = 0.1  # the actor's rate is divided by this power of the number of envs
OVERALL_SHARE = 0.18  # of the advantages' overall size, added to each unit's own
WEIGHT_LIMIT = 18.0  # further into the sigmoid, noise would no longer change the action
NOISE_POWER = 0.25  # of the gap to the best reward, in the noise's size
OFFSET_SPREADS = 2.0  # rewards that keep this many times their spread away from 0 count as offset


def td_errors(rewards: np.ndarray, values: np.ndarray, gamma: float, terminated: bool) -> np.ndarray:
    """Equation 3. A time limit is not terminal, so the last value then counts."""
    next_values = values[1:].copy()
    if terminated:
        next_values[-1] = 0.0
    return rewards + gamma * next_values - values[:-1]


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
    return rate * np.array([basis.credit(errors * column) for column in noise.T])


def critic_step_sizes(visits: np.ndarray) -> np.ndarray:
    """Moves each unit by its mean error, however long the episode stayed near it."""
    return 1 / (visits + CRITIC_PRIOR)


def forgetting(n_envs: int) -> float:
    """The weight of one segment in a running mean, which so covers about ten segments of every env.

    Envs that start together go through their episodes together. The last ten segments of many envs would
    all show one moment of the episode, and a mean of those would size a swing's steps by a balance's errors.
    """
    return FORGETTING / n_envs


def advantage_statistics(
    statistics: np.ndarray, basis: Activations, advantages: np.ndarray, n_envs: int
) -> np.ndarray:
    """Each unit's running sums of squared advantages and of visits, after one more segment."""
    of_segment = np.array([basis.credit(advantages**2), basis.visits])
    return statistics * (1 - forgetting(n_envs)) + of_segment


def round_visits(earlier: np.ndarray, visits: np.ndarray, n_envs: int) -> np.ndarray:
    """Each unit's visits in about the last segment of every env. With one env, those of this segment.

    Envs that played one policy through the same states all ask for the same step, and would overshoot
    together. Counted as the visits of one long segment, they share that step.
    """
    return earlier * (1 - 1 / n_envs) + visits


def actor_step_sizes(statistics: np.ndarray, visits: np.ndarray) -> np.ndarray:
    """Divides each unit's step by the typical size of its advantages, and by a power of its visits.

    The reward's scale drops out, and the tiny advantages near a balance count as much as a swing's.
    """
    squares, counts = statistics
    unit_sizes = np.sqrt(squares / (counts + 1e-9))
    overall_size = np.sqrt(squares.sum() / counts.sum())
    sizes = unit_sizes + OVERALL_SHARE * overall_size + 1e-150
    return 1 / (sizes * ACTOR_PRIOR * (1 + visits / ACTOR_PRIOR) ** VISIT_POWER)


def are_offset(lowest: float, highest: float) -> bool:
    """Whether rewards lie so far from 0 that a critic which starts there spends its time catching up."""
    distance_from_zero = max(lowest, -highest)
    return 0 < OFFSET_SPREADS * (highest - lowest) < distance_from_zero


def noise_share(recent_reward: float, lowest: float, highest: float) -> float:
    """Exploration shrinks as the rewards near the best ever seen."""
    if highest <= lowest:
        return 1.0
    gap = (highest - recent_reward) / (highest - lowest)
    return max(gap, 0.01) ** NOISE_POWER
