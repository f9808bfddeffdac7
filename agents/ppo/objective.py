"""PPO's arithmetic (Schulman et al., 2017): drawing actions, and the loss with its slopes.

For Box actions the actor's outputs are the means and then the raw deviations. For discrete ones they are the
logits of each part of the action in turn. The kernels see every sample as the network does: with Box actions
from -1 to 1, with choices counted from 0, and mirrored if the features mirror it.
"""

import math
from typing import NamedTuple

import numpy as np

from agents.ppo.network import TILE, Network, Tile, backward, forward, inputs_of, outputs_of
from agents.ppo.products import padded, round_into
from pendulum_envs.compiled import kernel

# The log of the deviation stays between -5 and 1.
LOG_STD_CENTRE = -2.0
LOG_STD_REACH = 3.0
_HALF_LOG_TAU = 0.5 * math.log(math.tau)

# What the kernels sum over a minibatch, under SB3's names for the log, and the place of each in `sums`.
STATISTICS = ("policy_gradient_loss", "value_loss", "entropy_loss", "approx_kl", "clip_fraction", "std")
_POLICY_LOSS, _VALUE_LOSS, _ENTROPY_LOSS, _KL, _CLIPPED, _STD = range(len(STATISTICS))


class Samples(NamedTuple):
    """A rollout, with a row for each step of each env."""

    inputs: np.ndarray  # the features: normalised, padded and rounded
    actions: np.ndarray
    log_probs: np.ndarray
    values: np.ndarray
    advantages: np.ndarray
    returns: np.ndarray


class Loss(NamedTuple):
    """The numbers in the loss. Those without a comment are FastPPO's settings of the same name."""

    value_mean: float  # the critic's output is the value in these units, and so is its loss
    value_std: float
    clip_range: float
    clip_range_vf: float  # in the units of the rewards
    ent_coef: float
    vf_coef: float
    normalize_advantage: bool


@kernel
def _log_std(raw: float) -> tuple[float, float]:
    """`actions.bounded_log_std`, and its slope."""
    shrink = 1 / math.sqrt(1 + (raw / LOG_STD_REACH) ** 2)
    return LOG_STD_CENTRE + raw * shrink, shrink**3


@kernel
def _exp(x: float) -> float:
    return math.exp(np.float32(x))  # twice as fast as in float64


@kernel
def _to_log_probabilities(logits: np.ndarray) -> None:
    largest = logits[0]
    for logit in logits:
        largest = max(largest, logit)
    total = 0.0
    for logit in logits:
        total += _exp(logit - largest)
    for i in range(len(logits)):
        logits[i] -= largest + math.log(total)


@kernel
def _draw_box(outputs: np.ndarray, action: np.ndarray) -> float:
    """Turn the standard normal numbers in `action` into an action. Returns its log-probability."""
    log_prob = 0.0
    for i in range(len(action)):
        log_std, _ = _log_std(outputs[len(action) + i])
        noise = action[i]
        action[i] = outputs[i] + _exp(log_std) * noise
        log_prob -= 0.5 * noise * noise + log_std + _HALF_LOG_TAU
    return log_prob


@kernel
def _draw_discrete(outputs: np.ndarray, choices: np.ndarray, action: np.ndarray) -> float:
    """Turn the uniform numbers in `action` into an action. Returns its log-probability."""
    log_prob = 0.0
    first = 0
    for part in range(len(choices)):
        logits = outputs[first : first + choices[part]]
        first += choices[part]
        _to_log_probabilities(logits)
        choice = 0
        remainder = action[part] - _exp(logits[0])
        while remainder >= 0 and choice < len(logits) - 1:
            choice += 1
            remainder -= _exp(logits[choice])
        action[part] = choice
        log_prob += logits[choice]
    return log_prob


@kernel
def _surrogate(log_ratio: float, advantage: float, clip_range: float, sums: np.ndarray) -> float:
    """The slope of the clipped objective, equation (7), by the action's log-probability."""
    ratio = _exp(log_ratio)
    unclipped = advantage * ratio
    clipped = advantage * min(max(ratio, 1 - clip_range), 1 + clip_range)
    sums[_POLICY_LOSS] -= min(unclipped, clipped)
    sums[_KL] += ratio - 1 - log_ratio
    sums[_CLIPPED] += abs(ratio - 1) > clip_range
    return 0.0 if clipped < unclipped else -unclipped


@kernel
def _box_slopes(
    outputs: np.ndarray,
    half_ranges: np.ndarray,
    action: np.ndarray,
    old_log_prob: float,
    advantage: float,
    loss: Loss,
    sums: np.ndarray,
) -> None:
    """Replace the actor's outputs for one sample by the slopes of the loss."""
    size = len(action)
    log_prob = 0.0
    for i in range(size):
        log_std, _ = _log_std(outputs[size + i])
        inverse_std = _exp(-log_std)
        noise = (action[i] - outputs[i]) * inverse_std
        log_prob -= 0.5 * noise * noise + log_std + _HALF_LOG_TAU
        sums[_ENTROPY_LOSS] -= 0.5 + _HALF_LOG_TAU + log_std
        outputs[i] = noise * inverse_std  # the slope of the log-probability by the mean
    slope = _surrogate(log_prob - old_log_prob, advantage, loss.clip_range, sums)
    for i in range(size):
        log_std, log_std_slope = _log_std(outputs[size + i])
        std = _exp(log_std)
        sums[_STD] += std * half_ranges[i] / size
        noise = outputs[i] * std
        outputs[i] *= slope
        outputs[size + i] = (slope * (noise * noise - 1) - loss.ent_coef) * log_std_slope


@kernel
def _discrete_slopes(
    outputs: np.ndarray,
    choices: np.ndarray,
    action: np.ndarray,
    old_log_prob: float,
    advantage: float,
    loss: Loss,
    sums: np.ndarray,
) -> None:
    """Replace the actor's outputs for one sample by the slopes of the loss."""
    log_prob = np.float32(0.0)
    first = 0
    for part in range(len(choices)):
        logits = outputs[first : first + choices[part]]
        first += choices[part]
        _to_log_probabilities(logits)
        log_prob += logits[int(action[part])]
    slope = _surrogate(log_prob - old_log_prob, advantage, loss.clip_range, sums)
    first = 0
    for part in range(len(choices)):
        log_probs = outputs[first : first + choices[part]]
        first += choices[part]
        entropy = 0.0
        for i in range(len(log_probs)):
            entropy -= _exp(log_probs[i]) * log_probs[i]
        sums[_ENTROPY_LOSS] -= entropy
        for i in range(len(log_probs)):
            probability = _exp(log_probs[i])
            was_chosen = i == int(action[part])
            entropy_slope = loss.ent_coef * probability * (log_probs[i] + entropy)
            log_probs[i] = slope * (was_chosen - probability) + entropy_slope


@kernel
def _value_slope(output: float, old_value: float, target: float, loss: Loss, sums: np.ndarray) -> float:
    """The slope of the squared error in equation (9), by the critic's output."""
    change = loss.value_mean + loss.value_std * output - old_value
    value = old_value + min(max(change, -loss.clip_range_vf), loss.clip_range_vf)
    error = (value - target) / loss.value_std
    sums[_VALUE_LOSS] += error * error
    return 0.0 if abs(change) > loss.clip_range_vf else 2 * loss.vf_coef * error


@kernel
def act(
    network: Network,
    tile: Tile,
    choices: np.ndarray,
    features: np.ndarray,
    scaling: np.ndarray,
    samples: Samples,
    loss: Loss,
    offset: int,
    first: int,
    last: int,
) -> None:
    """Fill the samples from `offset + first` on, whose actions hold noise, for `features[:, first:last]`.

    `choices` has the number of choices in each part of a discrete action, and is empty for a Box.
    """
    for start in range(first, last, TILE):
        count = min(TILE, last - start)
        inputs = inputs_of(network.layers[0], tile.heads, count)
        for column in range(len(features)):
            mean = scaling[0, column]
            factor = scaling[1, column]
            limit = scaling[2, column]
            for row, feature in enumerate(features[column, start : start + count]):
                inputs[row, column] = min(max((feature - mean) * factor, -limit), limit)
        round_into(inputs, 1.0, samples.inputs[offset + start : offset + start + count])
        round_into(inputs, 1.0, inputs_of(network.layers[0], tile.activations, count))

        rows = padded(count)
        forward(network, tile, rows)
        actor = outputs_of(network.layers[network.actor], tile.heads, rows)
        critic = outputs_of(network.layers[network.critic], tile.heads, rows)
        for row in range(count):
            i = offset + start + row
            samples.values[i] = loss.value_mean + loss.value_std * critic[row, network.value_column]
            if len(choices):
                samples.log_probs[i] = _draw_discrete(actor[row], choices, samples.actions[i])
            else:
                samples.log_probs[i] = _draw_box(actor[row], samples.actions[i])


@kernel
def advantage_units(advantages: np.ndarray, batch: np.ndarray, normalize: bool) -> tuple[float, float]:
    """The mean and the deviation by which a minibatch's advantages are normalised."""
    if not normalize or len(batch) == 1:
        return 0.0, 1.0
    origin = np.float64(advantages[batch[0]])  # sums about one of the samples lose fewer digits
    total = 0.0
    squares = 0.0
    for i in batch:
        total += advantages[i] - origin
        squares += (advantages[i] - origin) ** 2
    mean = total / len(batch)
    variance = max(squares - total * mean, 0.0) / (len(batch) - 1)
    return origin + mean, math.sqrt(variance) + 1e-8


@kernel
def _add_gradient(
    network: Network,
    tile: Tile,
    choices: np.ndarray,
    half_ranges: np.ndarray,
    samples: Samples,
    loss: Loss,
    units: tuple[float, float],
    batch: np.ndarray,
    gradient: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add the gradient of the loss, summed over the samples in `batch`; and their STATISTICS to `sums`."""
    advantage_mean, advantage_std = units
    for start in range(0, len(batch), TILE):
        indices = batch[start : start + TILE]
        rows = padded(len(indices))
        inputs = inputs_of(network.layers[0], tile.activations, rows)
        for row, i in enumerate(indices):
            for column in range(inputs.shape[1]):
                inputs[row, column] = samples.inputs[i, column]

        forward(network, tile, rows)
        actor = outputs_of(network.layers[network.actor], tile.heads, rows)
        critic = outputs_of(network.layers[network.critic], tile.heads, rows)
        for row, i in enumerate(indices):
            action = samples.actions[i]
            log_prob = samples.log_probs[i]
            advantage = (samples.advantages[i] - advantage_mean) / advantage_std
            if len(choices):
                _discrete_slopes(actor[row], choices, action, log_prob, advantage, loss, sums)
            else:
                _box_slopes(actor[row], half_ranges, action, log_prob, advantage, loss, sums)
            output = critic[row, network.value_column]
            slope = _value_slope(output, samples.values[i], samples.returns[i], loss, sums)
            critic[row, network.value_column] = slope

        actor[len(indices) :] = 0.0  # the rows that only fill the tile
        critic[len(indices) :] = 0.0
        backward(network, tile, rows, gradient)


@kernel
def sum_parts(
    network: Network,
    tile: Tile,
    choices: np.ndarray,
    half_ranges: np.ndarray,
    samples: Samples,
    loss: Loss,
    units: tuple[float, float],
    batch: np.ndarray,
    gradients: np.ndarray,
    sums: np.ndarray,
    first: int,
    last: int,
) -> None:
    """Fill rows `first` to `last` of `gradients` and `sums`, each from an equal part of `batch`."""
    for part in range(first, last):
        start = len(batch) * part // len(gradients)
        end = len(batch) * (part + 1) // len(gradients)
        gradient = gradients[part]
        gradient.fill(0.0)
        _add_gradient(
            network, tile, choices, half_ranges, samples, loss, units, batch[start:end], gradient, sums[part]
        )
