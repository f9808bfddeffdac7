"""The NGnet agents under wrappers, on many envs and in short calls. The bare env is the oracle."""

import io

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from hypothesis import given, settings
from hypothesis import strategies as st
from stable_baselines3.common.vec_env import VecEnvWrapper, VecFrameStack, VecNormalize

from agents import AEStateWrapper, NGnetActorCritic, evaluate, make_agent, make_vec_env
from agents.studies import STUDIES
from agents.studies.jobs import Job
from tests.helpers import CART_POLE, same_weights

both = pytest.mark.parametrize("algorithm", [NGnetActorCritic, AEStateWrapper])
PUBLISHED = np.array([2.4, 4, np.pi, 8])[:, None] * [-1, 1]
PROBES = np.random.default_rng(0).normal(size=(20, 4)).astype(np.float32)


def short():
    return gym.make(CART_POLE, max_episode_steps=300)


def trained(env, algorithm=NGnetActorCritic, steps=900, **more):
    return algorithm("NGnetPolicy", env, **{"seed": 0, "warmup_steps": 600} | more).learn(steps)


def changed(function, size=4):
    return wrappers.TransformObservation(short(), function, gym.spaces.Box(-np.inf, np.inf, (size,)))


def greedy(agent, observations):
    return agent.predict(observations, deterministic=True)[0]


@both
def test_an_identity_wrapper_changes_nothing(algorithm):
    assert same_weights(trained(changed(lambda values: values), algorithm), trained(short(), algorithm))


@both
@pytest.mark.parametrize("library", ["sb3", "gymnasium"])
def test_running_normalisers_change_nothing_but_what_predict_takes(algorithm, library):
    if library == "sb3":
        env = VecNormalize(make_vec_env(CART_POLE, max_episode_steps=300))
    else:
        env = wrappers.NormalizeObservation(wrappers.NormalizeReward(short()))
    agent, bare = trained(env, algorithm), trained(short(), algorithm)
    normalised = (PROBES - env.obs_rms.mean) / np.sqrt(env.obs_rms.var)
    agent.save(file := io.BytesIO())
    assert np.abs(greedy(bare, PROBES)).max() > 0.1
    for model in (agent, algorithm.load(file)):
        np.testing.assert_allclose(greedy(model, normalised), greedy(bare, PROBES), atol=0.01)
        np.testing.assert_allclose(model.policy.value(normalised), bare.policy.value(PROBES), atol=0.05)


@settings(max_examples=6)
@given(st.permutations(range(4)), st.sampled_from([-50.0, 1e-3, 2.0]), st.floats(-3, 3))
def test_ranges_and_periods_are_traced_through_any_order_and_units(order, gain, shift):
    policy = trained(changed(lambda values: gain * (values[order] + shift))).policy
    np.testing.assert_allclose(np.sort(policy.ranges / gain - shift), PUBLISHED[order], atol=1e-3)
    assert policy.periodic.tolist() == [channel == 2 for channel in order]


class Doubling(gym.Wrapper):
    def reset(self, **kwargs):
        observation, info = self.env.reset(**kwargs)
        return 2 * observation, info

    def step(self, action):
        observation, *rest = self.env.step(action)
        return 2 * observation, *rest


class VecDoubling(VecEnvWrapper):
    def reset(self):
        return 2 * self.venv.reset()

    def step_wait(self):
        observations, *rest = self.venv.step_wait()
        return 2 * observations, *rest


def batch():
    return make_vec_env(CART_POLE, max_episode_steps=300)


WRAPPED = {
    "plain wrapper": (lambda: Doubling(short()), range(4), 2),
    "VecEnvWrapper": (lambda: VecDoubling(batch()), range(4), 2),
    "frames": (lambda: wrappers.FrameStackObservation(short(), 2), range(4, 8), 1),
    "normalised frames": (lambda: VecFrameStack(VecNormalize(batch()), 4), range(12, 16), 1),
    "clock": (lambda: wrappers.TimeAwareObservation(short()), range(4), 1),
    "late": (lambda: wrappers.DelayObservation(short(), 1), range(4), 1),
}


@pytest.mark.parametrize("name", WRAPPED)
def test_the_networks_read_the_envs_own_values_once(name):
    make, used, gain = WRAPPED[name]
    agent = trained(make(), AEStateWrapper)
    assert agent.policy.used.tolist() == list(used) and agent.policy.actor.weights.any()
    np.testing.assert_allclose(agent.policy.ranges[used], gain * PUBLISHED, rtol=0.03)
    agent.save(file := io.BytesIO())
    other = AEStateWrapper("NGnetPolicy", make())
    other.set_parameters(agent.get_parameters())
    for model in (AEStateWrapper.load(file, make()), other):
        assert same_weights(model, agent) and not same_weights(model.learn(50), agent)


def test_what_a_wrapper_adds_is_kept_and_so_are_frames_that_show_a_hidden_speed():
    rng = np.random.default_rng(0)
    assert len(trained(changed(lambda values: np.append(values, rng.random()), 5)).policy.used) == 5
    places = wrappers.FrameStackObservation(changed(lambda values: values[::2], 2), 2)
    assert len(trained(places).policy.used) == 4
    assert trained(WRAPPED["clock"][0](), grid=[3] * 5).policy.actor.n_units == 3**5


def test_a_period_is_found_in_an_env_that_publishes_nothing():
    space = gym.spaces.Box(-np.inf, np.inf, (2,))
    env = wrappers.TransformObservation(
        gym.make("Pendulum-v1"), lambda o: [np.arctan2(o[1], o[0]), o[2]], space
    )
    policy = trained(env).policy
    assert policy.periodic.tolist() == [True, False]
    np.testing.assert_allclose(policy.ranges[0], [-np.pi, np.pi], rtol=0.01)


def rewarded(function, env=None):
    return wrappers.TransformReward(env or short(), function)


@pytest.mark.parametrize(("algorithm", "steps"), [(NGnetActorCritic, 10_800), (AEStateWrapper, 900)])
def test_the_policy_does_not_depend_on_a_large_offset(algorithm, steps):
    above, below = (trained(rewarded(lambda r, by=by: r + by), algorithm, steps) for by in (10, -30))
    if algorithm is AEStateWrapper:  # the other has played on until it knew, so its runs have parted
        np.testing.assert_allclose(greedy(above, PROBES), greedy(below, PROBES), atol=0.01)
    for agent, offset in ((above, 10), (below, -30)):
        rewards_expected = agent.policy.value(PROBES) * (1 - agent.gamma)
        np.testing.assert_allclose(rewards_expected, offset - 0.5, atol=0.7)


class Cliff(gym.Env):
    """A positive action ends the episode, which is right only if living costs."""

    observation_space = action_space = gym.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), self.np_random.random(), bool(action[0] > 0), False, {}


@both
@pytest.mark.parametrize("offset", [10, -10])
def test_an_offset_still_counts_where_episodes_terminate(algorithm, offset):
    env = rewarded(lambda reward: reward + offset, wrappers.TimeLimit(Cliff(), 20))
    agent = trained(env, algorithm, 300, input_ranges=[(-1, 1)])
    assert (greedy(agent, [0.0]).item() > 0) == (offset < 0)


def test_64_envs_solve_it_and_a_solved_agent_can_go_on_with_8():
    assert evaluate(make_agent("ngnet", 0, n_envs=64).learn(960_000), CART_POLE).solved
    make_agent("ngnet", 0).learn(300_000).save("solved")
    agent = NGnetActorCritic.load("solved", make_vec_env(CART_POLE, 8))
    assert evaluate(agent.learn(16_000, reset_num_timesteps=False), CART_POLE).solved


def test_short_calls_solve_it():
    agent = make_agent("ngnet", 0)
    for _ in range(2000):
        agent.learn(130, reset_num_timesteps=False)
    assert evaluate(agent, CART_POLE).solved


@pytest.mark.parametrize("seed", [9, 17])
def test_the_autoencoder_does_not_learn_to_flee_the_track(seed):
    """With a critic that starts at 0, these seeds earn about -980 throughout."""
    agent = make_agent("ae", seed).learn(150_000)
    assert np.mean([episode["r"] for episode in agent.ep_info_buffer]) > -800


def test_the_study_scores_through_the_wrappers_and_stops_when_solved():
    record = Job(STUDIES["set-ups"].variants["ngnet, two frames"], 0)()
    assert record.evaluations["return"].iloc[-1] >= -150 and len(record.episodes) < 500
