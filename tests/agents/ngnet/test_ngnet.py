"""The networks and their updates against a plain transcription of paper 1's equations 8 to 15."""

import itertools

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agents import NGnetActorCritic, evaluate, make_agent
from agents.ngnet.network import NGnet
from tests.helpers import CART_POLE, COUPLED


class PlainBasis:
    def __init__(self, ranges, periodic, counts, width):
        self.ranges, self.periodic = np.array(ranges, float), np.array(periodic)
        self.middle, self.span = self.ranges.mean(axis=1), np.ptp(self.ranges, axis=1)
        spacings = self.span / np.where(periodic, counts, np.subtract(counts, 1))
        axes = [
            middle + spacing * (np.arange(count) - (count // 2 if wraps else (count - 1) / 2))
            for middle, spacing, count, wraps in zip(self.middle, spacings, counts, periodic, strict=True)
        ]
        self.centres, self.shape_matrix = (
            np.array(list(itertools.product(*axes))),
            np.diag(1 / (width * spacings)),
        )

    def __call__(self, x):
        x = np.where(
            self.periodic, x, np.clip(x, self.middle - 0.75 * self.span, self.middle + 0.75 * self.span)
        )
        offsets = x - self.centres
        offsets = np.where(self.periodic, (offsets + self.span / 2) % self.span - self.span / 2, offsets)
        a = np.exp(-0.5 * ((offsets @ self.shape_matrix) ** 2).sum(axis=1))  # equation 8
        return a / a.sum()  # equation 9


@given(
    st.lists(st.tuples(st.integers(2, 5), st.booleans(), st.floats(-4, 4)), min_size=1, max_size=5),
    st.floats(0.4, 2),
)
def test_the_factored_basis_equals_equations_8_and_9(axes, width):
    counts, periodic, point = map(list, zip(*axes, strict=True))
    rows, columns = NGnet(periodic, grid=counts, width=width).basis(np.array([point]))
    plain = PlainBasis([(-1, 1)] * len(axes), periodic, counts, width)
    np.testing.assert_allclose(np.outer(rows, columns).ravel(), plain(np.array(point)), atol=1e-12)


class Transcript(gym.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.episodes = []

    def reset(self, **kwargs):
        self.last, info = self.env.reset(**kwargs)
        self.episodes.append([])
        return self.last, info

    def step(self, action):
        result = self.env.step(action)
        self.episodes[-1].append((self.last, action.copy(), np.float32(result[1]), result[0], result[2]))
        self.last = result[0]
        return result


class EndsEarly(gym.Wrapper):
    def step(self, action):
        observation, reward, _, truncated, info = self.env.step(action)
        return observation, reward, info["step"] == 45, truncated, info


@pytest.mark.parametrize(("env_id", "counts"), [(CART_POLE, [5] * 4), (COUPLED, [3, 2, 4, 2, 3, 2])])
@pytest.mark.parametrize("ending", [gym.Wrapper, EndsEarly])
def test_the_updates_equal_equations_11_to_15(env_id, counts, ending):
    alpha, beta, gamma, decay, sigma, width = 0.02, 0.1, 0.97, 0.8, 0.7, 0.6
    env = Transcript(ending(gym.make(env_id, max_episode_steps=60)))
    settings = {
        "critic_learning_rate": alpha,
        "gamma": gamma,
        "trace_decay": decay,
        "noise": sigma,
        "width": width,
    }
    agent = NGnetActorCritic(
        "NGnetPolicy", env, beta, update="paper", grid=counts, settling_steps=None, seed=0, **settings
    )
    agent.learn(150).learn(130)  # each ends inside an episode, whose trace must not reach the next

    b = PlainBasis(env.unwrapped.observation_ranges, env.unwrapped.observation_periodic, counts, width)
    v, w = np.zeros(len(b.centres)), np.zeros((len(b.centres), env.action_space.shape[0]))
    noises = []
    for episode in env.episodes:
        e, v_change, w_change = np.zeros_like(v), np.zeros_like(v), np.zeros_like(w)
        for s, action, r, s_next, terminated in episode:
            share = (action.astype(float) + 1) / 2
            sigma_n = np.log(share / (1 - share)) - b(s) @ w  # equation 14, solved for the noise
            delta = r + gamma * (0 if terminated else v @ b(s_next)) - v @ b(s)  # equations 3 and 11
            e = b(s) + decay * e  # equation 13
            v_change += alpha * e * delta  # equation 12
            w_change += beta * delta * np.outer(b(s), sigma_n)  # equation 15
            noises.append(sigma_n)
        v, w = v + v_change, w + w_change
    assert np.abs(w).max() > 1e-3 and np.std(noises) == pytest.approx(sigma, rel=0.4)
    np.testing.assert_allclose(agent.policy.critic.weights.ravel(), v, atol=1e-10)
    np.testing.assert_allclose(
        agent.policy.actor.weights.reshape(w.shape[::-1]).T, w, atol=1e-6
    )  # float32 actions
    np.testing.assert_allclose(
        agent.predict(s, deterministic=True)[0], 2 / (1 + np.exp(-b(s) @ w)) - 1, atol=1e-6
    )


def test_refit_is_ridge_regression_on_the_change():
    rng, network = np.random.default_rng(0), NGnet([False, True], grid=4)
    network.weights += rng.normal(size=network.weights.shape)
    before, inputs, targets = network.weights.ravel().copy(), rng.uniform(-1, 1, (50, 2)), rng.normal(size=50)
    design = np.array([PlainBasis([(-1, 1)] * 2, [False, True], [4, 4], 0.5)(x) for x in inputs])
    change = np.linalg.solve(design.T @ design + 0.3 * np.eye(16), design.T @ (targets - design @ before))
    network.refit(inputs, targets[:, None], 0.3, iterations=50)
    np.testing.assert_allclose(network.weights.ravel(), before + change, atol=1e-7)


@given(st.integers(0, 1000))
def test_placed_units_cover_the_data_and_keep_their_distance(seed):
    network, points = (
        NGnet([False] * 3, grid="incremental", spacing=0.6),
        np.random.default_rng(seed).uniform(-1, 1, (200, 3)),
    )
    network.weights += 2.5
    network.grow(points)
    centres = network.basis.centres.T
    distances = np.linalg.norm(points[:, None] - centres, axis=2)
    assert distances.min(axis=1).max() < 0.6
    assert np.sort(np.linalg.norm(centres[:, None] - centres, axis=2))[:, 1].min() >= 0.6
    np.testing.assert_allclose(network(points), 2.5)
    gaussians = np.exp(-0.5 * (distances / 0.3) ** 2)
    np.testing.assert_allclose(
        network.basis(points).columns, gaussians / gaussians.sum(1, keepdims=True), atol=1e-4
    )


def test_the_number_of_placed_units_is_capped():
    network = NGnet([False] * 8, max_units=7)
    network.grow(np.random.default_rng(0).uniform(-1, 1, (500, 8)))
    assert network.n_units == 7


def test_the_defaults_do_not_depend_on_the_rewards_scale():
    def actor(scale):
        env = gym.wrappers.TransformReward(gym.make(CART_POLE), lambda reward: scale * reward)
        return NGnetActorCritic("NGnetPolicy", env, seed=0).learn(3000).policy.actor.weights

    assert np.abs(actor(1)).max() > 0.1
    np.testing.assert_allclose(actor(1024), actor(1), atol=1e-6)


@pytest.mark.parametrize(("recipe", "steps"), [("ngnet", 500_000), ("ae", 700_000)])
def test_the_defaults_solve_the_cart_pole(recipe, steps):
    assert evaluate(make_agent(recipe, seed=0).learn(steps), CART_POLE).solved


def test_the_defaults_learn_an_env_that_publishes_nothing():
    agent = NGnetActorCritic("NGnetPolicy", "Pendulum-v1", seed=0).learn(80_000)
    assert evaluate(agent, "Pendulum-v1").mean_return > -250  # doing nothing earns about -1,200
