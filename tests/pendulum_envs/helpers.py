"""What several of the envs' test files share."""

import warnings
from dataclasses import dataclass

import gymnasium as gym
from gymnasium.vector import AutoresetMode

from pendulum_envs import register_task
from pendulum_envs.tasks.base import Channel, Pose, Task
from tests.helpers import assert_same, play


def native_and_oracle(env_id, n, mode=AutoresetMode.NEXT_STEP, **options):
    oracle = gym.make_vec(env_id, n, "sync", vector_kwargs={"autoreset_mode": mode}, **options)
    return gym.make_vec(env_id, n, autoreset_mode=mode, **options), oracle


def reset_both(envs, seed=None, **options):
    assert_same(*(env.reset(seed=seed, options=dict(options) or None) for env in envs))


def step_both(envs, steps):
    """Returns how many episodes ended."""
    ended = 0
    for _ in range(steps):
        actions = envs[0].action_space.sample()
        ours, theirs = (env.step(actions) for env in envs)
        assert_same(ours, theirs)
        done = ours[2] | ours[3]
        ended += done.sum()
        if done.any() and envs[0].autoreset_mode is AutoresetMode.DISABLED:
            reset_both(envs, reset_mask=done)
    return ended


def episode(env, steps=300):
    return env.reset(seed=0), play(env, steps)


ID = "Custom-v0"


def registered(task):
    with warnings.catch_warnings(action="ignore"):  # that the id is taken
        register_task(ID, task, 1000)
    return ID


@dataclass(frozen=True, kw_only=True)
class Still(Task):
    """Three numbers that stay as they are."""

    n_motors, state_size, n_start_noises = 1, 3, 3
    gain: float = 0.5

    def channels(self):
        return [Channel(name, 1.0) for name in "abc"]

    def start(self, noise):
        return noise

    def substep(self, state, action):
        return state

    def height(self, state):
        return 0.0

    def reward(self, state):
        return 0.0

    def pose(self, state, action):
        return Pose(None, [state[0]], [1.0], [0.0])


def scored_by(function):
    return registered(type("Scored", (Still,), {"reward": lambda self, state: function(*state)}))
