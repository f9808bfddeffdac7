import gymnasium as gym
import numpy as np
import pytest
import torch as th
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3 import PPO

from agents import AEStateWrapper, EncodedObservation, make_agent
from agents.autoencoder.network import Autoencoder
from agents.autoencoder.state_buffer import StateBuffer
from agents.ngnet.network import NGnet
from tests.helpers import CART_POLE, same_weights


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


def contents(buffer):
    return sorted(buffer.sample(10**6, np.random.default_rng(0))[1])


@given(
    st.integers(1, 30),
    st.lists(st.integers(1, 40), min_size=1, max_size=6),
    st.sampled_from(["latest", "error"]),
)
def test_the_buffer_keeps_the_latest_or_the_worst(capacity, lengths, selection):
    rng, buffer = np.random.default_rng(0), StateBuffer(capacity, 1, selection)
    errors = rng.permutation(sum(lengths))
    for numbers in np.split(np.arange(sum(lengths)), np.cumsum(lengths)[:-1]):
        buffer.add(numbers[:, None], numbers, rng, errors[numbers])
    ranked = np.argsort(errors) if selection == "error" else range(sum(lengths))
    assert contents(buffer) == sorted(ranked[-capacity:])


def test_a_reservoir_is_uniform_and_coverage_keeps_the_rare_states():
    rng, reservoir, coverage = (
        np.random.default_rng(0),
        StateBuffer(500, 1, "reservoir"),
        StateBuffer(40, 1, "coverage"),
    )
    for episode in range(100):
        reservoir.add(np.zeros((100, 1)), np.full(100, episode), rng)
        coverage.add(np.full((20, 1), 0.9 if episode == 50 else 0.1), np.full(20, episode), rng)
    assert np.histogram(contents(reservoir), 4, (0, 100))[0] == pytest.approx([125] * 4, abs=35)
    assert contents(coverage) == [0] * 20 + [50] * 20


@pytest.mark.parametrize("measures", ["none", "a", "ab", "abc"])
def test_each_measure_does_what_the_paper_says(measures, monkeypatch):
    agent, passes = (
        make_agent(f"ae-paper-{measures}", 0, target_error=0.0, env_kwargs={"max_episode_steps": 400}),
        [],
    )
    train = agent.policy.autoencoder.train_pass
    monkeypatch.setattr(
        agent.policy.autoencoder, "train_pass", lambda s, *rest: passes.append(len(s)) or train(s, *rest)
    )
    agent.learn(1600)
    expected = {"abc": [400, 800, 1000, 1000], "ab": [400] * 4}.get(measures, [400] * 4 * agent.max_passes)
    assert passes == expected
    assert (agent.policy.critic.n_units, agent.policy.actor.n_units) == (
        343,
        343 if measures == "none" else 625,
    )


def test_td_errors_use_the_codes_from_after_the_encoders_training():
    agent, seen = make_agent("ae-paper-ab", 0, encoder_learning_rate=0.05, trace_decay=0.0), []
    agent.learn(
        1000, lambda locals_, _: seen.append((locals_["observations"][0], locals_["rewards"][0])) or True
    )
    observations, rewards = map(np.array, zip(*seen, strict=True))
    basis = NGnet([False] * 3, grid=7, width=agent.width).basis(agent.encode(observations))
    # The critic started at zero, so each TD error was the reward.
    np.testing.assert_allclose(
        agent.policy.critic.weights[0], agent.critic_learning_rate * basis.credit(rewards), atol=1e-9
    )


@pytest.mark.parametrize(
    "settings",
    [{"selection": s} for s in ("reservoir", "coverage", "error")]
    + [{"encoder": "pca"}, {"raw_actor": False}, {"code_grid": "incremental"}],
)
def test_every_option_changes_what_is_learned(settings):
    default, changed = (make_agent("ae", 0, buffer_states=1500, **s).learn(4000) for s in ({}, settings))
    assert not same_weights(default, changed)


def test_a_frozen_encoder_stays_and_can_stand_before_another_agent():
    agent = AEStateWrapper("NGnetPolicy", gym.make(CART_POLE), latent_dim=2, freeze_after=1, seed=0).learn(
        1000
    )
    env, observation = EncodedObservation(gym.make(CART_POLE), agent), gym.make(CART_POLE).reset(seed=0)[0]
    np.testing.assert_allclose(env.reset(seed=0)[0], agent.learn(2000).encode(observation), atol=1e-7)
    assert PPO("MlpPolicy", env, n_steps=64).learn(64).observation_space.shape == (2,)
    with pytest.raises(ValueError, match="encoder reads"):
        EncodedObservation(gym.make("Pendulum-v1"), agent)
