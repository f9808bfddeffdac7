import numpy as np
import pytest
import torch as th
from hypothesis import example, given, settings
from hypothesis import strategies as st

from agents.autoencoder.kernels import CHUNK
from agents.autoencoder.network import Autoencoder


@pytest.mark.parametrize("with_head", [False, True])
def test_training_equals_torchs_autograd_and_adam(with_head):
    rng = np.random.default_rng(0)
    autoencoder, states, targets = (
        Autoencoder([False, True, False], 2, 6, rng),
        rng.uniform(-1, 1, (50, 3)),
        rng.normal(size=50),
    )
    layers = [th.tensor(layer, requires_grad=True) for layer in autoencoder.layers]
    optimizer, angles = th.optim.Adam(layers, 0.01), np.pi * states[:, 1]
    inputs = th.tensor(np.column_stack([states[:, 0], np.cos(angles), np.sin(angles), states[:, 2]]))

    def layer(index, x, squash=True):
        y = x @ layers[index][:-1] + layers[index][-1]
        return y / (1 + y**2).sqrt() if squash else y

    for x, y in zip(inputs.split(16), th.tensor(targets).split(16), strict=True):
        code = layer(1, layer(0, x))
        loss = ((layer(3, layer(2, code), False) - x) ** 2).mean()
        if with_head:
            loss = 0.05 * loss + ((layer(5, layer(4, code), False)[:, 0] - y) ** 2).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    autoencoder.train_pass(states, 0.01, 16, targets if with_head else None, 0.05)
    for ours, theirs in zip(autoencoder.layers, layers, strict=True):
        np.testing.assert_allclose(ours, theirs.detach(), atol=1e-9)
    np.testing.assert_allclose(autoencoder.encode(states), layer(1, layer(0, inputs)).detach(), atol=1e-9)


def test_the_pca_control_gives_the_leading_components():
    rng = np.random.default_rng(0)
    states, autoencoder = (
        rng.normal(size=(400, 4)) @ rng.normal(0, 0.1, (4, 4)),
        Autoencoder([False] * 4, 2, 8, rng),
    )
    autoencoder.fit_principal_components(states)
    scores = np.linalg.svd(states - states.mean(axis=0), full_matrices=False)[0][:, :2] * np.sqrt(400) / 2
    np.testing.assert_allclose(
        np.abs(autoencoder.encode(states)), np.abs(scores) / np.sqrt(1 + scores**2), atol=1e-6
    )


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


def test_no_size_reaches_a_kernel_unchecked():
    rng = np.random.default_rng(0)
    autoencoder = Autoencoder([False] * 4, 3, 8, rng)
    states = rng.uniform(-1, 1, (5, 4))
    codes = autoencoder.encode(states)
    for name, value in (("trig", np.ones(40, bool)), ("latent_dim", 1), ("layers", ())):
        with pytest.raises(AttributeError):
            setattr(autoencoder, name, value)
    autoencoder.trig[:] = True
    autoencoder.encoder.trig[:] = True
    with pytest.raises(ValueError, match="do not fit"):
        autoencoder.set_arrays(**Autoencoder([False] * 4, 3, 16, rng).arrays())
    with pytest.raises(ValueError, match="rows of 4 values"):
        autoencoder.encode(states[:, :3])
    with pytest.raises(ValueError, match="5 states need as many targets"):
        autoencoder.train_pass(states, 0.01, targets=np.zeros(4))
    with pytest.raises(ValueError, match="trig"):
        Autoencoder(np.zeros((2, 2)), 3, 8, rng)
    assert np.array_equal(autoencoder.encode(states.tolist()), codes)
