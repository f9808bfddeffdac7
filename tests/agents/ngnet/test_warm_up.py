"""The ranges and periods that the agents find under wrappers. The bare env is the oracle."""

import io

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from hypothesis import given, settings
from hypothesis import strategies as st
from stable_baselines3.common.vec_env import VecEnvWrapper, VecFrameStack, VecNormalize

from agents import AEStateWrapper, NGnetActorCritic, make_vec_env
from tests.agents.ngnet.helpers import both, changed, short, trained
from tests.helpers import CART_POLE, same_weights

PUBLISHED = np.array([2.4, 4, np.pi, 8])[:, None] * [-1, 1]


@both
def test_an_identity_wrapper_changes_nothing(algorithm):
    assert same_weights(trained(changed(lambda values: values), algorithm), trained(short(), algorithm))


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


def test_parameters_that_a_callback_sets_in_the_warm_up_keep_their_ranges():
    teacher = trained("Pendulum-v1", seed=1)
    agent = NGnetActorCritic("NGnetPolicy", "Pendulum-v1", seed=0, warmup_steps=200)
    agent.learn(200, lambda *_: agent.set_parameters(teacher.get_parameters()) or True)
    np.testing.assert_array_equal(agent.policy.ranges, teacher.policy.ranges)
