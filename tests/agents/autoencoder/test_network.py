"""The autoencoder's matrix products, at shapes where a minibatch or a layer is a single row."""

import numpy as np
import torch as th
from hypothesis import example, given, settings
from hypothesis import strategies as st

from agents.autoencoder.network import CHUNK, Autoencoder


def layer(weights, inputs, squash=True):
    sums = inputs @ weights[:-1] + weights[-1]
    return sums / (1 + sums**2) ** 0.5 if squash else sums


@settings(max_examples=25, deadline=None, derandomize=True)
@given(*[st.integers(1, 4)] * 3, st.integers(1, 2 * CHUNK + 1), st.integers(1, 200), st.booleans())
@example(1, 1, 1, 1, 1, True)
@example(4, 3, 4, 2 * CHUNK + 1, CHUNK, True)
def test_any_shape_trains_and_encodes_as_torch_does(size, latent_dim, spread, count, batch_size, with_head):
    rng = np.random.default_rng(0)
    autoencoder = Autoencoder([False] * size, latent_dim, latent_dim * spread, rng)
    states, targets = rng.uniform(-1, 1, (count, size)), rng.normal(size=count)
    weights = [th.tensor(each, requires_grad=True) for each in autoencoder.layers]
    optimizer = th.optim.Adam(weights, 0.01)

    def code_and_errors(inputs):
        code = layer(weights[1], layer(weights[0], inputs))
        return code, ((layer(weights[3], layer(weights[2], code), False) - inputs) ** 2).mean(1)

    for x, y in zip(th.tensor(states).split(batch_size), th.tensor(targets).split(batch_size), strict=True):
        code, errors = code_and_errors(x)
        misses = layer(weights[5], layer(weights[4], code), False)[:, 0] - y
        optimizer.zero_grad()
        (0.05 * errors.mean() + (misses**2).mean() if with_head else errors.mean()).backward()
        optimizer.step()
    autoencoder.train_pass(states, 0.01, batch_size, targets if with_head else None, 0.05)
    ours = *autoencoder.layers, autoencoder.encode(states), autoencoder.reconstruction_errors(states)
    for mine, theirs in zip(ours, (*weights, *code_and_errors(th.tensor(states))), strict=True):
        np.testing.assert_allclose(mine, theirs.detach(), atol=1e-8)


def test_no_states_have_no_codes():
    assert Autoencoder([False] * 4, 3, 8, np.random.default_rng(0)).encode(np.zeros((0, 4))).shape == (0, 3)
