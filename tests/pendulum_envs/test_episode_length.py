"""When an episode is truncated."""

import dataclasses
import functools

import gymnasium as gym
import numpy as np
import pytest
import yaml
from gymnasium.envs.registration import EnvSpec

from pendulum_envs.episode_length import Registered
from tests.helpers import CART_POLE, IDS, TRIPLE, assert_same


def calls_until_truncated(env):
    rest = np.zeros(env.action_space.shape, env.action_space.dtype)
    return next((call for call in range(1, 2100) if env.step(rest)[3]), None)


@pytest.mark.parametrize(("env_id", "length"), list(zip(IDS[:5], [1000, 300, 500, 500, 500], strict=True)))
@pytest.mark.parametrize("repeat", [1, 4, 7])
def test_action_repeat_sums_rewards_and_keeps_the_duration(env_id, length, repeat):
    single, repeated = gym.make(env_id), gym.make(env_id, action_repeat=repeat)
    single.reset(seed=1)
    repeated.reset(seed=1)
    action = 1 if env_id == TRIPLE else np.zeros(single.action_space.shape)
    rewards = [single.step(action)[1] for _ in range(length)]
    for start in range(0, length, repeat):
        _, reward, terminated, truncated, _ = repeated.step(action)
        assert reward == pytest.approx(sum(rewards[start : start + repeat]))
        assert (terminated, truncated) == (False, start + repeat >= length)
    assert_same(single.unwrapped.state, repeated.unwrapped.state)


@pytest.mark.parametrize(
    ("options", "calls"),
    [
        ({"max_episode_steps": None}, 1000),
        ({"max_episode_steps": 1450}, 1450),
        ({"duration": 200}, 200),
        ({"duration": 200, "action_repeat": 3}, 67),
        ({"duration": 200, "max_episode_steps": 150}, 150),
        ({"duration": 1200, "max_episode_steps": -1}, 1200),
        ({"duration": 2000, "action_repeat": 4}, 500),
        ({"max_episode_steps": 700}, 700),
        ({"max_episode_steps": -1}, None),
        ({"action_repeat": 3}, 334),
        ({"max_episode_steps": 300, "action_repeat": 2}, 300),
        ({"max_episode_steps": 1000, "action_repeat": 2}, 500),
        ({"max_episode_steps": 1500, "duration": 1500}, 1500),
        ({"max_episode_steps": 2000, "action_repeat": 2, "duration": -1}, 2000),
        ({"max_episode_steps": 1000, "action_repeat": 2, "duration": -1}, 1000),
        ({"max_episode_steps": -1, "action_repeat": 2, "duration": -1}, None),
    ],
)
def test_an_episode_is_as_long_as_it_was_asked_to_be(options, calls):
    single = gym.make(CART_POLE, **options)
    from_json = EnvSpec.from_json(single.spec.to_json())
    remade = [gym.make(single.spec), gym.make(from_json), gym.make_vec(from_json, 1)]
    for env in (single, gym.make_vec(CART_POLE, 1, **options), *remade):
        env.reset(seed=0)
        assert calls_until_truncated(env) == calls


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"duration": 2000}, "max_episode_steps=2000"),
        ({"action_repeat": 2, "max_episode_steps": 700}, "duration=-1"),
        ({"action_repeat": 2, "max_episode_steps": -1}, "duration=-1"),
    ],
)
def test_a_batch_refuses_a_limit_that_the_others_default_would_cut_short(options, words):
    with pytest.raises(ValueError, match=words):
        gym.make_vec(CART_POLE, **options)
    name, value = next(iter(options.items()))
    envs = gym.make_vec(CART_POLE, max_episode_steps=options.get("max_episode_steps"))
    with pytest.raises(ValueError, match=words):
        setattr(envs, name, value)
    assert (envs.action_repeat, envs.task.duration) == (1, 1000)


@pytest.mark.parametrize("make", [gym.make, gym.make_vec])
def test_duration_can_be_assigned_lifted_and_left_out_again(make):
    env = make(CART_POLE, action_repeat=4)
    for duration, calls in ((100, 25), (-1, 1000), (None, 250)):
        env.unwrapped.duration = duration
        env.reset(seed=0)
        assert calls_until_truncated(env) == calls
    for bad in (0, -2, 1.5, "long"):
        with pytest.raises((TypeError, ValueError), match="duration"):
            env.unwrapped.duration = bad


def test_a_spec_is_plain_data():
    for spec in (gym.spec(TRIPLE), gym.make(TRIPLE).spec, gym.make_vec(TRIPLE, 2).spec):
        assert yaml.safe_load(yaml.safe_dump(dataclasses.asdict(spec)))["max_episode_steps"] == 300


def test_gym_make_may_be_wrapped(monkeypatch):
    make = gym.make
    monkeypatch.setattr(gym, "make", functools.wraps(make)(lambda *args, **kwargs: make(*args, **kwargs)))
    env = gym.make(TRIPLE, max_episode_steps=700)
    env.reset()
    assert calls_until_truncated(env) == 700


@pytest.mark.parametrize("make", [gym.make, gym.make_vec])
@pytest.mark.parametrize(
    ("options", "calls"),
    [({}, 70), ({"max_episode_steps": 90}, 90), ({"action_repeat": 2}, 35), ({"duration": 20}, 20)],
)
def test_a_spec_of_release_0_2_keeps_its_episodes(make, options, calls):
    spec = gym.spec(TRIPLE)
    kwargs = {"task": spec.kwargs["task"], "duration": Registered(70)}
    env = make(dataclasses.replace(spec, max_episode_steps=Registered(70), kwargs=kwargs), **options)
    env.reset()
    assert calls_until_truncated(env) == calls


def test_a_batchs_spec_of_release_0_2_keeps_the_limit_that_was_given_with_action_repeat():
    spec = gym.spec(TRIPLE)
    kwargs = {
        "task": spec.kwargs["task"],
        "duration": Registered(70),
        "action_repeat": 2,
        "max_episode_steps": 90,
    }
    envs = gym.make_vec(dataclasses.replace(spec, max_episode_steps=Registered(70), kwargs=kwargs))
    envs.reset()
    assert calls_until_truncated(envs) == 90
