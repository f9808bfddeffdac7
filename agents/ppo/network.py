"""The policy's layers, forward and backward, on tiles of samples that stay in the CPU's cache."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch as th

from agents.ppo.products import (
    WORD_BYTES,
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

_LAYER = np.dtype(
    [
        ("inputs", np.int64),  # the width of its inputs, padded
        ("outputs", np.int64),  # the width of its outputs, padded
        ("fan", np.int64),  # the larger of the two widths before padding
        ("source", np.int64),  # where its inputs lie in a tile; the features lie at 0
        ("target", np.int64),  # where its outputs lie in a tile
        ("start", np.int64),  # where its weights lie among the parameters, with the biases after them
        ("is_head", np.int64),  # whether it is the last of its tower, and so has no ReLU
    ]
)


class Network(NamedTuple):
    """A copy of the torch layers, in the form that the products want."""

    layers: np.ndarray
    parameters: np.ndarray  # float32; a layer's weights are (inputs, outputs)
    rounded: np.ndarray  # the weights in the precision of the products
    weights: np.ndarray  # those as words
    transposed: np.ndarray  # and as words for the backward pass
    actor: int  # the layer whose outputs describe the action
    critic: int  # the layer that gives the value
    value_column: int  # which of that layer's outputs is the value


class Tile(NamedTuple):
    """One thread's working memory. The first three have a place for the outputs of every layer."""

    activations: np.ndarray
    heads: np.ndarray  # float32: the outputs of the heads, which the loss replaces by its slopes
    slopes: np.ndarray  # of the loss, by each layer's outputs before the ReLU
    paired_inputs: np.ndarray
    paired_slopes: np.ndarray


def make_network(towers: Sequence[Sequence[th.nn.Linear]], dtype: type) -> Network:
    """The first tower is the actor. The last output of the last tower is the value."""
    layers = []
    start = 0
    target = TILE * padded(towers[0][0].weight.shape[1])
    for tower in towers:
        source = 0
        for linear in tower:
            inputs = padded(linear.weight.shape[1])
            outputs = padded(linear.weight.shape[0])
            fan = max(linear.weight.shape)
            layers.append((inputs, outputs, fan, source, target, start, linear is tower[-1]))
            source = target
            target += TILE * outputs
            start += (inputs + 1) * outputs
    return Network(
        layers=np.array(layers, _LAYER),
        parameters=aligned_zeros((start,), np.float32),
        rounded=aligned_zeros((start,), dtype),
        weights=aligned_zeros((start,), WORDS[dtype]),
        transposed=aligned_zeros((start,), WORDS[dtype]),
        actor=len(towers[0]) - 1,
        critic=len(layers) - 1,
        value_column=len(towers[-1][-1].weight) - 1,
    )


def make_tile(network: Network) -> Tile:
    last = network.layers[-1]
    shape = (last["target"] + TILE * last["outputs"],)
    return Tile(
        activations=aligned_zeros(shape, network.rounded.dtype),
        heads=aligned_zeros(shape, np.float32),
        slopes=aligned_zeros(shape, network.rounded.dtype),
        paired_inputs=aligned_zeros(shape, network.weights.dtype),
        paired_slopes=aligned_zeros(shape, network.weights.dtype),
    )


def torch_views(
    network: Network, linears: Sequence[th.nn.Linear], flat: np.ndarray
) -> Iterator[tuple[th.Tensor, np.ndarray]]:
    """Each torch parameter, with its place in an array that is laid out like `network.parameters`."""
    places = network.layers[["inputs", "outputs", "start"]].tolist()
    for (inputs, outputs, start), linear in zip(places, linears, strict=True):
        block = flat[start : start + (inputs + 1) * outputs].reshape(inputs + 1, outputs)
        used_outputs, used_inputs = linear.weight.shape
        yield linear.weight, block[:used_inputs, :used_outputs].T
        yield linear.bias, block[-1, :used_outputs]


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
        inputs = inputs_of(layer, tile.activations, rows)
        input_words = layer.inputs * inputs.itemsize // WORD_BYTES
        weights = matrix(network.weights, layer.start, input_words, layer.outputs)
        biases = biases_of(layer, network.parameters)
        if layer.is_head:
            product_plus(inputs, weights, biases, outputs_of(layer, tile.heads, rows))
        else:
            relu_of_product_plus(inputs, weights, biases, outputs_of(layer, tile.activations, rows))


@kernel
def backward(network: Network, tile: Tile, rows: int, gradient: np.ndarray) -> None:
    """From the slopes in `tile.heads` to those of the parameters, which are added to `gradient`."""
    for index in range(len(network.layers) - 1, -1, -1):
        layer = network.layers[index]
        inputs = inputs_of(layer, tile.activations, rows)
        slopes = outputs_of(layer, tile.slopes, rows)
        if layer.is_head:
            round_into(outputs_of(layer, tile.heads, rows), 1.0, slopes)
        add_rows(slopes, biases_of(layer, gradient))

        paired_inputs = pair_rows(inputs, tile.paired_inputs)
        paired_slopes = pair_rows(slopes, tile.paired_slopes)
        weight_slopes = weights_of(layer, gradient)
        product_plus(paired_inputs.T, paired_slopes, weight_slopes, weight_slopes)

        if layer.source:  # the features need no slopes
            output_words = layer.outputs * slopes.itemsize // WORD_BYTES
            transposed = matrix(network.transposed, layer.start, output_words, layer.inputs)
            product_where_positive(slopes, transposed, inputs, inputs_of(layer, tile.slopes, rows))
