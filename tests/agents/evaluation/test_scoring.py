from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
from scipy.linalg import solve_discrete_are
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecNormalize

from agents import evaluate, make_vec_env
from agents.evaluation.scoring import FIRST_SEED, run_episodes
from pendulum_envs import make_model, register_task
from pendulum_envs.tasks.cart_pole import CartPoleSwingUp
from tests.helpers import CART_DOUBLE, CART_POLE, COUPLED, TRANSITIONS, TRIPLE


def by_hand(policy, env_id, seed):
    env, total, over = gym.make(env_id), 0, False
    observation, _ = env.reset(seed=seed)
    while not over:
        observation, reward, terminated, truncated, _ = env.step(policy(observation))
        total, over = total + reward, terminated or truncated
    return total


@pytest.mark.parametrize("env_id", [CART_POLE, CART_DOUBLE, "Pendulum-v1"])
@pytest.mark.parametrize("wrapper", [None, gym.Wrapper])
def test_returns_equal_a_plain_loop(env_id, wrapper):
    def policy(observation):
        return np.sign(observation[2:3]) / 2 + 0.1

    result = evaluate(policy, env_id, 3, wrapper=wrapper)
    np.testing.assert_allclose(result.returns, [by_hand(policy, env_id, FIRST_SEED + i) for i in range(3)])
    assert result.solved is (None if env_id == "Pendulum-v1" else False)


def test_each_goal_is_as_defined():
    up, down = np.zeros((500, 6)), np.tile([np.pi, 0], (500, 3))
    chain = gym.make(COUPLED).unwrapped.task
    assert chain.succeeded(0, np.vstack([down[:350], up[:150]]))
    assert not chain.succeeded(0, np.vstack([down[:351], up[:149]]))
    assert not chain.succeeded(0, up + np.arccos(0.949))
    assert [chain.solved(np.zeros(100), np.arange(100) < count) for count in (89, 90)] == [False, True]
    triple, held = (
        gym.make(TRIPLE).unwrapped.task,
        np.vstack([np.zeros((200, 15)), np.full((100, 15), np.pi)]),
    )
    assert [
        triple.succeeded(3400, held),
        triple.succeeded(3399, held),
        triple.succeeded(3400, held[:-1]),
    ] == [True, False, False]
    cart_pole = gym.make(CART_POLE).unwrapped.task
    assert [cart_pole.solved(np.array([-100, worst]), None) for worst in (-200, -201)] == [True, False]
    assert [task.goal_starts for task in (cart_pole, triple, chain)] == [20, 1, 100]


def test_an_agent_is_scored_through_its_own_normalisation():
    env = VecNormalize(make_vec_env(CART_POLE))
    agent = PPO("MlpPolicy", env, n_steps=64, seed=0).learn(64)
    expected = by_hand(
        lambda o: agent.predict(env.normalize_obs(o), deterministic=True)[0], CART_POLE, FIRST_SEED
    )
    assert evaluate(agent, CART_POLE, 1).mean_return == pytest.approx(expected, abs=1e-4)
    with pytest.raises(ValueError, match="another env"):
        evaluate(agent, COUPLED)


def test_short_episodes_easy_starts_and_scaled_rewards_cannot_pass_for_solved():
    assert evaluate(rest, CART_POLE, 2, max_episode_steps=100).solved is None
    assert evaluate(rest, CART_POLE, 2, upright_starts=1.0, upright_noise=0.0).solved is None
    scaled = evaluate(
        rest, CART_POLE, 2, wrapper=lambda env: gym.wrappers.TransformReward(env, lambda r: r / 10)
    )
    assert (scaled.solved, scaled.mean_return) == (False, pytest.approx(-1000, abs=3))
    with pytest.raises(ValueError, match="never end"):
        evaluate(rest, CART_POLE, max_episode_steps=-1)
    with pytest.raises(ValueError, match="policy's action"):
        evaluate(lambda _: 0.0, CART_POLE)


def rest(_):
    return [0.0]


def pump_and_catch(length):
    """A classical controller for the cart-pole, as in examples/energy_lqr.py."""
    by_state, by_action = make_model(CART_POLE, pole_length=length).linearize(np.zeros(4), np.zeros(1))
    cost = solve_discrete_are(by_state, by_action, np.diag([10.0, 1.0, 100.0, 1.0]), 100 * np.eye(1))
    gains = np.linalg.solve(100 + by_action.T @ cost @ by_action, by_action.T @ cost @ by_state)

    def control(observation):
        x, x_dot, theta, theta_dot = observation
        if abs(theta) < 0.6:
            return -gains @ observation
        energy = length * theta_dot**2 / 60 + 0.49 * (np.cos(theta) - 1)
        return [
            (np.clip(40 * energy, -10, 10) * np.copysign(1, theta_dot * np.cos(theta)) - 2 * x - 2 * x_dot)
            / 10
        ]

    return control


class StartsUpright(gym.Wrapper):
    def reset(self, **kwargs):
        self.env.reset(**kwargs)
        self.unwrapped.state = np.zeros(4)
        return np.zeros(4, np.float32), {}


class RaisesLater(gym.Wrapper):
    def step(self, action):
        if self.unwrapped.elapsed == 1:
            self.unwrapped.state = np.zeros(4)
        return self.env.step(action)


class SkipsFrames(gym.Wrapper):
    def step(self, action):
        self.env.step(action)
        return self.env.step(action)


@pytest.mark.parametrize(
    "arguments",
    [
        {"wrapper": lambda env: gym.wrappers.TimeLimit(env, 100)},
        {"wrapper": StartsUpright},
        {"wrapper": StartsUpright, "starts": "anywhere"},
        {"starts": "anywhere", "upright_starts": 1.0, "upright_noise": 0.0},
        {"starts": "anywhere", "max_episode_steps": 400},
        {"duration": 150},
        {"dt": 0.002, "max_episode_steps": 2000},
        {"wrapper": RaisesLater},
        {"start_noise": 3.0},
        {"env_id": "Short-v0"},
    ],
)
def test_an_episode_that_is_no_fair_test_gets_no_verdict(arguments):
    if "Short-v0" not in gym.registry:
        register_task("Short-v0", CartPoleSwingUp, episode_steps=150)
    result = evaluate(rest, n_episodes=4, **{"env_id": CART_POLE} | arguments)
    assert (result.solved, result.solved_share) == (None, None)


@pytest.mark.parametrize(
    "arguments",
    [
        {"start_noise": 0.05, "max_episode_steps": 1000, "duration": 1000, "upright_starts": 0.0},
        {"start_noise": 0.1},
        {"max_episode_steps": None},
        {"max_episode_steps": 2000},
        {"wrapper": SkipsFrames},
        {"dt": 0.02},
        {"dt": 0.004},
    ],
)
def test_a_fair_test_gets_a_verdict_whatever_was_passed(arguments):
    verdicts = [evaluate(policy, CART_POLE, **arguments).solved for policy in (pump_and_catch(1.0), rest)]
    assert verdicts == [True, False]


def test_other_constants_are_judged_by_holding():
    def lengthen(env):
        env.unwrapped.pole_length = 2.0
        return env

    for arguments in ({"pole_length": 2.0}, {"wrapper": lengthen}):
        result = evaluate(pump_and_catch(2.0), CART_POLE, **arguments)
        assert result.solved and result.mean_return < -150

    class Generous(CartPoleSwingUp):
        def reward(self, state):
            return super().reward(state) / 100

    register_task("Generous-v0", Generous, 1000)
    assert evaluate(rest, "Generous-v0", 2).solved is False


@pytest.mark.parametrize("as_object", [False, True])
def test_a_controller_with_a_memory_sees_one_episode_at_a_time(as_object):
    inner = pump_and_catch(1.0)

    class Differencing:
        def reset(self):
            self.last = None

        def __call__(self, observation):
            change = observation - (observation if self.last is None else self.last)
            self.last, spin = observation, np.angle(np.exp(1j * change[2])) / 0.01
            return inner(np.array([observation[0], change[0] / 0.01, observation[2], spin]))

    class Predicting(Differencing):
        def predict(self, observations, state=None, deterministic=True):
            return np.array([self(observation) for observation in observations]), None

    policy = Predicting() if as_object else Differencing()
    result = evaluate(policy, CART_POLE, 3)
    expected = [policy.reset() or by_hand(policy, CART_POLE, FIRST_SEED + i) for i in range(3)]
    assert result.solved_share == 1 and list(result.returns) == pytest.approx(expected)


def test_recovering_takes_15_seconds_and_never_leaving_the_track():
    episodes = run_episodes(pump_and_catch(1.0), CART_POLE, 12, starts="anywhere")
    expected = [
        np.abs(e.states[:, 0]).max() <= 2.4 and np.cos(e.states[-300:, 2]).min() > 0.95
        for e in episodes.played
    ]
    assert {len(episode.states) for episode in episodes.played} == {1500}
    assert list(episodes.evaluation().successes) == expected and any(expected)
    task, held = gym.make(CART_POLE, starts="anywhere").unwrapped.task, np.zeros((1500, 4))
    assert task.succeeded(0, held)
    held[5, 0] = 2.5
    assert not task.succeeded(0, held)


def test_every_transition_is_tried_ten_times_and_must_work_in_nine():
    agent = PPO("MlpPolicy", make_vec_env(TRANSITIONS), seed=0)
    episodes = run_episodes(agent, TRANSITIONS)
    pairs = Counter((tuple(np.sign(np.cos(e.start[2::2]))), e.task.goal) for e in episodes.played)
    assert len(pairs) == 56 and set(pairs.values()) == {10} and all(first != goal for first, goal in pairs)
    assert episodes.evaluation().solved is False
    one_each, two_of_one = np.arange(560) >= 56, ~np.isin(np.arange(560), [3, 59])
    assert [episodes.task.solved(None, s) for s in (one_each, two_of_one, np.ones(5))] == [True, False, None]
    task, held = episodes.task.with_values(goal=(1, -1, 1)), np.tile([0, 0, 0, 0, np.pi, 0, 0, 0], (500, 1))
    assert task.succeeded(0, held)
    held[-150, 6] = 0.33  # one link alone is enough to spoil it
    assert not task.succeeded(0, held)


def test_too_few_starts_are_never_called_solved():
    few, enough = (evaluate(pump_and_catch(1.0), CART_POLE, count) for count in (19, 20))
    assert (few.solved, few.solved_share, enough.solved) == (None, 1, True)
    assert str(few).endswith("too few starts for a verdict")
