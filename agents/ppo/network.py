"""The policy's layers, forward and backward, on tiles of samples that stay in the CPU's cache."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch as th

from agents.ppo.products import (
    WORDS,
    add_rows,
    matrix,
    padded,
    pair_rows,
    product_plus,
    product_where_positive,
    relu_of_product_plus,
    round_into,
    view,
)
from pendulum_envs.compiled import aligned_zeros, kernel

TILE = 64  # samples

# `inputs` and `outputs` are padded widths, and `fan` is the larger of the two before padding. `source` and
# `target` are where the two lie in a tile; `start` is where the weights lie, with the biases after them.
_LAYER = np.dtype(
    [(name, np.int64) for name in ("inputs", "outputs", "fan", "source", "target", "start", "is_head")]
)


class Network(NamedTuple):
    """A copy of the torch layers, in the form that the products want. The first layers read place 0."""

    layers: np.ndarray
    parameters: np.ndarray  # float32; a layer's weights are (inputs, outputs)
    rounded: np.ndarray  # the weights in the precision of the products
    weights: np.ndarray  # those as words
    transposed: np.ndarray  # and as words for the backward pass
    actor: int  # the layer whose outputs describe the action
    critic: int  # the layer that gives the value, and in which column
    value_column: int


class Tile(NamedTuple):
    """One thread's working memory. The first three have a place for the outputs of every layer."""

    activations: np.ndarray
    heads: np.ndarray  # float32: the outputs of the heads, which the loss replaces by its slopes
    slopes: np.ndarray  # of the loss, by each layer's outputs before the ReLU
    paired_inputs: np.ndarray
    paired_slopes: np.ndarray


def make_network(towers: Sequence[Sequence[th.nn.Linear]], dtype: Any) -> Network:
    """The first tower is the actor. The last output of the last tower is the value."""
    rows, start, target = [], 0, TILE * padded(towers[0][0].in_features)
    for tower in towers:
        source = 0
        for linear in tower:
            inputs, outputs = padded(linear.in_features), padded(linear.out_features)
            rows.append(
                (inputs, outputs, max(linear.weight.shape), source, target, start, linear is tower[-1])
            )
            source, target, start = target, target + TILE * outputs, start + (inputs + 1) * outputs
    arrays = (aligned_zeros((start,), kind) for kind in (np.float32, dtype, WORDS[dtype], WORDS[dtype]))
    heads = len(towers[0]) - 1, len(rows) - 1, towers[-1][-1].out_features - 1
    return Network(np.array(rows, _LAYER), *arrays, *heads)  # type: ignore[call-arg,arg-type]


def make_tile(network: Network) -> Tile:
    last, numbers, words = network.layers[-1], network.rounded.dtype, network.weights.dtype
    size = last["target"] + TILE * last["outputs"]
    return Tile(*(aligned_zeros((size,), kind) for kind in (numbers, np.float32, numbers, words, words)))


def torch_views(
    network: Network, linears: Sequence[th.nn.Linear], flat: np.ndarray
) -> Iterator[tuple[th.Tensor, np.ndarray]]:
    """Each torch parameter, with its place in an array that is laid out like `network.parameters`."""
    for (inputs, outputs, start), linear in zip(
        network.layers[["inputs", "outputs", "start"]].tolist(), linears, strict=True
    ):
        both = flat[start : start + (inputs + 1) * outputs].reshape(-1, outputs)[:, : linear.out_features]
        yield linear.weight, both[: linear.in_features].T
        yield linear.bias, both[-1]


@view
def weights_of(layer: Any, flat: np.ndarray) -> np.ndarray:
    return matrix(flat, layer.start, layer.inputs, layer.outputs)


@view
def biases_of(layer: Any, flat: np.ndarray) -> np.ndarray:
    first = layer.start + layer.inputs * layer.outputs
    return flat[first : first + layer.outputs]


@view
def inputs_of(layer: Any, memory: np.ndarray, rows: int) -> np.ndarray:
    return matrix(memory, layer.source, rows, layer.inputs)


@view
def outputs_of(layer: Any, memory: np.ndarray, rows: int) -> np.ndarray:
    return matrix(memory, layer.target, rows, layer.outputs)


@kernel
def refresh(network: Network, index: int) -> None:
    """Bring one layer's rounded copies up to date with its parameters."""
    layer = network.layers[index]
    rounded = weights_of(layer, network.rounded)
    round_into(weights_of(layer, network.parameters), 1.0, rounded)
    pair_rows(rounded, network.weights[layer.start :])
    words = rounded.view(network.transposed.dtype)
    transposed = matrix(network.transposed, layer.start, words.shape[1], layer.inputs)
    for row in range(len(transposed)):
        for column in range(layer.inputs):
            transposed[row, column] = words[column, row]


@kernel
def forward(network: Network, tile: Tile, rows: int) -> None:
    """From the features at the start of `tile.activations` to `tile.heads`."""
    for layer in network.layers:
        inputs, biases = inputs_of(layer, tile.activations, rows), biases_of(layer, network.parameters)
        weights = matrix(network.weights, layer.start, layer.inputs * inputs.itemsize // 4, layer.outputs)
        if layer.is_head:
            product_plus(inputs, weights, biases, outputs_of(layer, tile.heads, rows))
        else:
            relu_of_product_plus(inputs, weights, biases, outputs_of(layer, tile.activations, rows))


@kernel
def backward(network: Network, tile: Tile, rows: int, gradient: np.ndarray) -> None:
    """From the slopes in `tile.heads` to those of the parameters, which are added to `gradient`."""
    for index in range(len(network.layers) - 1, -1, -1):
        layer = network.layers[index]
        inputs, slopes = inputs_of(layer, tile.activations, rows), outputs_of(layer, tile.slopes, rows)
        if layer.is_head:
            round_into(outputs_of(layer, tile.heads, rows), 1.0, slopes)
        add_rows(slopes, biases_of(layer, gradient))
        total = weights_of(layer, gradient)
        product_plus(
            pair_rows(inputs, tile.paired_inputs).T, pair_rows(slopes, tile.paired_slopes), total, total
        )
        if layer.source:
            transposed = matrix(
                network.transposed, layer.start, layer.outputs * slopes.itemsize // 4, layer.inputs
            )
            product_where_positive(slopes, transposed, inputs, inputs_of(layer, tile.slopes, rows))
