"""PPO's arithmetic (Schulman et al., 2017): drawing actions, and the loss with its slopes.

For Box actions the actor's outputs are the means and then the raw deviations; for Discrete ones, the logits.
The kernels see every sample as the network does: mirrored, if the features mirror it.
"""

import math
from typing import NamedTuple

import numpy as np

from agents.ppo.network import TILE, Network, Tile, backward, forward, inputs_of, outputs_of
from agents.ppo.products import LANES, round_into
from pendulum_envs.compiled import kernel

LOG_STD_CENTRE, LOG_STD_REACH = -2.0, 3.0  # the log of the deviation stays between -5 and 1
_HALF_LOG_TAU = 0.5 * math.log(math.tau)
STATISTICS = ("policy_gradient_loss", "value_loss", "entropy_loss", "approx_kl", "clip_fraction")


class Samples(NamedTuple):
    """A rollout, with a row for each step of each env."""

    inputs: np.ndarray  # the features, padded and rounded
    actions: np.ndarray
    log_probs: np.ndarray
    values: np.ndarray
    advantages: np.ndarray
    returns: np.ndarray


class Loss(NamedTuple):
    choices: int  # of a Discrete action; 0 for a Box
    value_mean: float  # the critic's output is the value in these units, and so is its loss
    value_std: float
    clip_range: float
    clip_range_vf: float  # in the units of the rewards
    ent_coef: float
    vf_coef: float
    normalize_advantage: bool


@kernel
def _log_std(raw: float) -> tuple[float, float]:
    """`policy.bounded_log_std`, and its slope."""
    shrink = 1 / math.sqrt(1 + (raw / LOG_STD_REACH) ** 2)
    return LOG_STD_CENTRE + raw * shrink, shrink**3


@kernel
def _exp(x: float) -> float:
    return math.exp(np.float32(x))  # twice as fast as in float64


@kernel
def _to_log_probabilities(logits: np.ndarray) -> None:
    largest, total = logits[0], 0.0
    for logit in logits:
        largest = max(largest, logit)
    for logit in logits:
        total += _exp(logit - largest)
    for i in range(len(logits)):
        logits[i] -= largest + math.log(total)


@kernel
def _draw_box(outputs: np.ndarray, action: np.ndarray) -> float:
    """Turn the standard normal numbers in `action` into an action. Returns its log-probability."""
    log_prob = 0.0
    for i in range(len(action)):
        log_std, noise = _log_std(outputs[len(action) + i])[0], action[i]
        action[i] = outputs[i] + _exp(log_std) * noise
        log_prob -= 0.5 * noise * noise + log_std + _HALF_LOG_TAU
    return log_prob


@kernel
def _draw_discrete(logits: np.ndarray, action: np.ndarray) -> float:
    """Likewise, from a uniform number."""
    _to_log_probabilities(logits)
    choice, left = 0, action[0] - _exp(logits[0])
    while left >= 0 and choice < len(logits) - 1:
        choice += 1
        left -= _exp(logits[choice])
    action[0] = choice
    return logits[choice]


@kernel
def _surrogate(log_ratio: float, advantage: float, clip_range: float, sums: np.ndarray) -> float:
    """The slope of the clipped objective, equation (7), by the action's log-probability."""
    ratio = _exp(log_ratio)
    plain, clipped = advantage * ratio, advantage * min(max(ratio, 1 - clip_range), 1 + clip_range)
    sums[0] -= min(plain, clipped)
    sums[3] += ratio - 1 - log_ratio
    sums[4] += abs(ratio - 1) > clip_range
    return 0.0 if clipped < plain else -plain


@kernel
def _box_slopes(
    outputs: np.ndarray,
    action: np.ndarray,
    old_log_prob: float,
    advantage: float,
    loss: Loss,
    sums: np.ndarray,
) -> None:
    size, log_prob = len(action), 0.0
    for i in range(size):
        log_std = _log_std(outputs[size + i])[0]
        inverse_std = _exp(-log_std)
        noise = (action[i] - outputs[i]) * inverse_std
        log_prob -= 0.5 * noise * noise + log_std + _HALF_LOG_TAU
        sums[2] -= 0.5 + _HALF_LOG_TAU + log_std
        outputs[i] = noise * inverse_std  # the slope of the log-probability by the mean
    slope = _surrogate(log_prob - old_log_prob, advantage, loss.clip_range, sums)
    for i in range(size):
        log_std, log_std_slope = _log_std(outputs[size + i])
        noise = outputs[i] * _exp(log_std)
        outputs[i] *= slope
        outputs[size + i] = (slope * (noise * noise - 1) - loss.ent_coef) * log_std_slope


@kernel
def _discrete_slopes(
    logits: np.ndarray, choice: int, old_log_prob: float, advantage: float, loss: Loss, sums: np.ndarray
) -> None:
    _to_log_probabilities(logits)
    entropy = 0.0
    for log_prob in logits:
        entropy -= _exp(log_prob) * log_prob
    sums[2] -= entropy
    slope = _surrogate(logits[choice] - old_log_prob, advantage, loss.clip_range, sums)
    for i in range(len(logits)):
        chance = _exp(logits[i])
        logits[i] = slope * ((i == choice) - chance) + loss.ent_coef * chance * (logits[i] + entropy)


@kernel
def _value_slope(output: float, old_value: float, target: float, loss: Loss, sums: np.ndarray) -> float:
    change = loss.value_mean + loss.value_std * output - old_value
    error = (old_value + min(max(change, -loss.clip_range_vf), loss.clip_range_vf) - target) / loss.value_std
    sums[1] += error * error
    return 0.0 if abs(change) > loss.clip_range_vf else 2 * loss.vf_coef * error


@kernel
def act(
    network: Network,
    tile: Tile,
    features: np.ndarray,
    scaling: np.ndarray,
    samples: Samples,
    loss: Loss,
    offset: int,
    first: int,
    last: int,
) -> None:
    """Fill the samples from `offset + first` on, whose actions hold noise, for `features[:, first:last]`."""
    for start in range(first, last, TILE):
        count = min(TILE, last - start)
        rows, inputs = -(-count // LANES) * LANES, inputs_of(network.layers[0], tile.heads, count)
        for column in range(len(features)):
            mean, factor, limit = scaling[0, column], scaling[1, column], scaling[2, column]
            for row, feature in enumerate(features[column, start : start + count]):
                inputs[row, column] = min(max((feature - mean) * factor, -limit), limit)
        round_into(inputs, 1.0, samples.inputs[offset + start : offset + start + count])
        round_into(inputs, 1.0, inputs_of(network.layers[0], tile.activations, count))
        forward(network, tile, rows)
        actor = outputs_of(network.layers[network.actor], tile.heads, rows)
        critic = outputs_of(network.layers[network.critic], tile.heads, rows)
        for row in range(count):
            i = offset + start + row
            samples.values[i] = loss.value_mean + loss.value_std * critic[row, network.value_column]
            if loss.choices:
                samples.log_probs[i] = _draw_discrete(actor[row, : loss.choices], samples.actions[i])
            else:
                samples.log_probs[i] = _draw_box(actor[row], samples.actions[i])


@kernel
def advantage_units(advantages: np.ndarray, batch: np.ndarray, normalize: bool) -> tuple[float, float]:
    """The mean and the deviation by which a minibatch's advantages are normalised."""
    if not normalize or len(batch) == 1:
        return 0.0, 1.0
    total, squares, first = 0.0, 0.0, np.float64(advantages[batch[0]])
    for i in batch:
        total += advantages[i] - first
        squares += (advantages[i] - first) ** 2
    mean = total / len(batch)
    return first + mean, math.sqrt(max(squares - total * mean, 0.0) / (len(batch) - 1)) + 1e-8


@kernel
def _add_gradient(
    network: Network,
    tile: Tile,
    samples: Samples,
    loss: Loss,
    units: tuple[float, float],
    batch: np.ndarray,
    gradient: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add the gradient of the loss, summed over the samples in `batch`; and their STATISTICS to `sums`."""
    for start in range(0, len(batch), TILE):
        picked = batch[start : start + TILE]
        rows = -(-len(picked) // LANES) * LANES
        inputs = inputs_of(network.layers[0], tile.activations, rows)
        for row, i in enumerate(picked):
            for column in range(inputs.shape[1]):
                inputs[row, column] = samples.inputs[i, column]
        forward(network, tile, rows)
        actor = outputs_of(network.layers[network.actor], tile.heads, rows)
        critic = outputs_of(network.layers[network.critic], tile.heads, rows)
        for row, i in enumerate(picked):
            action, log_prob = samples.actions[i], samples.log_probs[i]
            advantage = (samples.advantages[i] - units[0]) / units[1]
            if loss.choices:
                _discrete_slopes(actor[row, : loss.choices], int(action[0]), log_prob, advantage, loss, sums)
            else:
                _box_slopes(actor[row], action, log_prob, advantage, loss, sums)
            output = critic[row, network.value_column]
            critic[row, network.value_column] = _value_slope(
                output, samples.values[i], samples.returns[i], loss, sums
            )
        actor[len(picked) :] = 0.0  # the rows that only fill the tile
        critic[len(picked) :] = 0.0
        backward(network, tile, rows, gradient)


@kernel
def sum_parts(
    network: Network,
    tile: Tile,
    samples: Samples,
    loss: Loss,
    units: tuple[float, float],
    batch: np.ndarray,
    gradients: np.ndarray,
    sums: np.ndarray,
    first: int,
    last: int,
) -> None:
    """Fill rows `first` to `last` of `gradients` and `sums`, each from its own even part of `batch`."""
    for part in range(first, last):
        own = batch[len(batch) * part // len(gradients) : len(batch) * (part + 1) // len(gradients)]
        gradients[part].fill(0.0)
        _add_gradient(network, tile, samples, loss, units, own, gradients[part], sums[part])
