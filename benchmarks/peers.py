"""Other libraries at the same work, each in the ways that its authors show."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).resolve().parent.parent))  # for the MuJoCo model

import envpool
import gymnasium as gym
import gymnax
import jax
import mujoco
import mujoco.rollout
import numpy as np
from gymnasium import wrappers
from timing import CORES, Work, random_actions

from tests import mujoco_model

PEER_ID = "CartPole-v1"
SEVERAL_EPISODES = 64  # steps; under random actions that cart-pole falls after about 22


def _pushes(n: int, steps: int) -> list[np.ndarray]:
    return random_actions(gym.spaces.MultiDiscrete([2] * n, np.int32), steps)


def envpool_ways(n: int) -> list[Work]:
    """In step with all envs, and asynchronously with half of them at a time."""
    steps = max(SEVERAL_EPISODES, 50_000 // n)
    n = min(n, 4096)  # it gains nothing from more, and would take minutes
    together = envpool.make_gymnasium(PEER_ID, num_envs=n, batch_size=n)
    halves = envpool.make_gymnasium(PEER_ID, num_envs=n, batch_size=n // 2)
    together.reset()
    halves.async_reset()
    actions = _pushes(n, steps)

    def asynchronously() -> float:
        for action in actions * 2:
            halves.send(action[: n // 2], halves.recv()[-1]["env_id"])
        return n * len(actions)

    return [lambda: sum(together.step(action)[1].size for action in actions), asynchronously]


def gymnax_scan(n: int, steps: int, resets: bool = True) -> Work:
    """Inside `lax.scan`, keeping every observation and reward."""
    env, params = gymnax.make(PEER_ID)
    step = jax.vmap(env.step if resets else env.step_env, (0, 0, 0, None))
    key = jax.random.key(0)
    start = jax.vmap(env.reset, (0, None))(jax.random.split(key, n), params)[1]
    actions = jax.numpy.array(_pushes(n, steps))

    def advance(state: Any, inputs: Any) -> Any:
        observations, state, rewards, *_ = step(jax.random.split(inputs[0], n), state, inputs[1], params)
        return state, (observations, rewards)

    run = jax.jit(
        lambda key, start, actions: jax.lax.scan(
            advance, start, (jax.random.split(key, len(actions)), actions)
        )
    )
    return lambda: jax.block_until_ready(run(key, start, actions))[1][1].size


def rendered_pixels(width: int, height: int) -> Work:
    env = wrappers.AddRenderObservation(gym.make(PEER_ID, render_mode="rgb_array"))
    env = wrappers.ResizeObservation(env, (height, width))  # before greying, which is then the cheaper
    env = wrappers.Autoreset(wrappers.GrayscaleObservation(env))
    env.reset(seed=0)
    actions = random_actions(env.action_space, 400)
    return lambda: len([env.step(action)[1] for action in actions])


def _mujoco_twin(env_id: str) -> tuple[Any, Any]:
    env = gym.make(env_id).unwrapped
    drive = env.max_force, env.max_torque, env.task.driven_joints
    plant = env.link_masses, env.link_lengths, env.cart_mass, *drive, env.damping, env.gravity
    model = mujoco_model.build(*plant, env.dt / env.substeps)
    model.opt.enableflags = 0  # no energy
    return env, model


def mujoco_rollout(env_id: str, n: int = 32) -> Work:
    """Whole episodes. Its cost for an env does not depend on how many there are."""
    env, model = _mujoco_twin(env_id)
    starts = np.zeros((n, 1 + 2 * model.nq))
    pool = mujoco.rollout.Rollout(nthread=CORES)
    starts[:, 1 + env.task.plant.first_link] = 3.0
    controls = (
        np.random.default_rng(0).uniform(-1, 1, (n, env.duration, model.nu)).repeat(env.substeps, axis=1)
    )
    datas = [mujoco.MjData(model) for _ in range(CORES)]
    return lambda: len(pool.rollout(model, datas, starts, controls)[0]) * env.duration


def mujoco_derivatives(env_id: str, states: np.ndarray) -> list[Work]:
    """Of one env step: a call for each substep, on one thread or on all.

    `mjd_transitionFD` refuses RK4, so it gets Euler's cheaper step, and the matrices are not multiplied up.
    """
    env, model = _mujoco_twin(env_id)
    model.opt.integrator = mujoco.mjtIntegrator.mjINT_EULER
    pool = ThreadPoolExecutor(CORES)
    data = mujoco.MjData(model)
    points = []
    for state in states:
        mujoco_model.set_state(data, state, env.task.plant.first_link)
        points.append((data.qpos.copy(), data.qvel.copy()))

    def differentiate(share: list[Any]) -> int:
        data = mujoco.MjData(model)
        size = 2 * model.nv
        by_state = np.empty((size, size))
        by_action = np.empty((size, model.nu))
        for positions, speeds in share:
            data.qpos[:] = positions
            data.qvel[:] = speeds
            for _ in range(env.substeps):
                mujoco.mjd_transitionFD(model, data, 1e-6, False, by_state, by_action, None, None)
                mujoco.mj_step(model, data)
        return len(share)

    shares = [points[first::CORES] for first in range(CORES)]
    return [lambda: differentiate(points), lambda: sum(pool.map(differentiate, shares))]
