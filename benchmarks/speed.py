"""Times every interface beside its peers, in one run. `make bench` installs the peers and runs this."""

import importlib
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

os.environ["SDL_VIDEODRIVER"] = os.environ["SDL_AUDIODRIVER"] = "dummy"
sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))  # for the MuJoCo model

import envpool
import gymnasium as gym
import gymnax
import jax
import mujoco
import mujoco.rollout
import mujoco_model
import numpy as np
import torch as th
from stable_baselines3 import PPO
from stable_baselines3.common import env_util
from stable_baselines3.common.buffers import ReplayBuffer
from tables import publish

from agents import NGnetActorCritic, TopEpisodesReplayBuffer, make_agent, make_vec_env
from pendulum_envs import TASKS, namespaced

OURS, ROUNDS, CORES = namespaced("CartPoleSwingUp-v0"), 5, len(os.sched_getaffinity(0))
Work = Callable[[], float]  # does something, and returns how many units of it


def rates(*works: Work) -> list[float]:
    """Units a second: the median of rounds that take turns, after one to warm up."""
    samples: list[list[float]] = [[] for _ in works]
    for _ in range(ROUNDS + 1):
        for own, work in zip(samples, works, strict=True):
            start = time.perf_counter()
            own.append(work() / (time.perf_counter() - start))
    return [statistics.median(own[1:]) for own in samples]


def short(rate: float) -> str:
    size, prefix = (1e9, "G") if rate >= 1e9 else (1e6, "M") if rate >= 1e6 else (1e3, "k")
    return f"{rate / size:.3g}{prefix}"


def compare(interface: str, target: float, ours: Work, peers: dict[str, Work]) -> list[str]:
    own, *others = rates(ours, *peers.values())
    ranked = sorted(zip(others, peers, strict=True), reverse=True)
    row = [interface, short(own), ", ".join(f"{name} {short(rate)}" for rate, name in ranked)]
    print(row := [*row, f"{own / max(others):.1f}x", f"{target:g}x"], flush=True)
    return row


def random_actions(space: gym.Space, count: int) -> list[Any]:
    space.seed(0)
    return [space.sample() for _ in range(8)] * (count // 8)


def single(env_id: str, render: bool = False) -> Work:
    env = gym.make(env_id, render_mode="rgb_array" if render else None)
    env.reset(seed=0)
    actions = random_actions(env.action_space, 1000 if render else 50_000)

    def work() -> float:
        pixels = 0
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if render:
                pixels += env.render().size // 3
            if terminated or truncated:
                env.reset()
        return pixels or len(actions)

    return work


def stepping(step: Callable[[Any], Any], space: gym.Space, n: int) -> Work:
    """A whole episode of ours at least, so that resets count."""
    actions = random_actions(space, 1008 * max(1, 2048 // n))

    def work() -> float:
        for action in actions:
            step(action)
        return n * len(actions)

    return work


def batch(env_id: str, n: int) -> Work:
    envs = gym.make_vec(env_id, n, "vector_entry_point")
    envs.reset(seed=0)
    return stepping(envs.step, envs.action_space, n)


def envpool_batch(n: int) -> Work:
    envs, space = (
        envpool.make_gymnasium("CartPole-v1", num_envs=n),
        gym.spaces.MultiDiscrete([2] * n, np.int32),
    )
    envs.reset()
    actions = random_actions(space, max(16, 100_000 // n))  # it is too slow for more
    return lambda: n * len([envs.step(action)[1].size for action in actions])


def gymnax_batch(n: int) -> Work:
    env, params = gymnax.make("CartPole-v1")
    key = jax.random.key(0)
    carried = key, jax.vmap(env.reset, (0, None))(jax.random.split(key, n), params)[1]

    @jax.jit
    def advance(key: Any, state: Any, actions: Any) -> Any:
        keys = jax.random.split(key, n + 1)
        observations, state, *outcome = jax.vmap(env.step, (0, 0, 0, None))(keys[1:], state, actions, params)
        return (keys[0], state), observations, outcome

    def step(actions: np.ndarray) -> None:
        nonlocal carried
        carried, observations, _ = advance(*carried, actions)
        observations.block_until_ready()

    return stepping(step, gym.spaces.MultiDiscrete([2] * n, np.int32), n)


def sb3_batch(envs: Any, steps: int) -> Work:
    envs.reset()
    actions = random_actions(gym.vector.utils.batch_space(envs.action_space, envs.num_envs), steps)
    return lambda: sum(len(envs.step(action)[3]) for action in actions)


def learning(agent: Any, steps: int) -> Work:
    def work() -> float:
        agent.learn(steps, reset_num_timesteps=False)
        return steps

    return work


def replay(buffer_class: type[ReplayBuffer], episodes: int, **options: int) -> Work:
    """A full buffer, fed by one env. A batch of 32 is drawn at every fourth step, as in DQN."""
    env, rng, steps = make_vec_env("TriplePendulum-v0", seed=0), np.random.default_rng(0), []
    buffer = buffer_class(300 * episodes, env.observation_space, env.action_space, "cpu", **options)
    observation = env.reset()
    for action in rng.integers(2, size=(300 * 20, 1)):
        following, reward, done, infos = env.step(action)
        last = infos[0]["terminal_observation"][None] if done[0] else following
        steps.append((observation, last, action, reward, done, infos))
        observation = following
    bonus = np.zeros(1, np.float32)

    def work(sample: bool = True) -> float:
        for count, (before, after, action, reward, done, infos) in enumerate(steps):
            if done[0]:
                bonus[0] += 1000  # every episode is the best yet: the most work for the top buffer
            buffer.add(before, after, action, reward + bonus if done[0] else reward, done, infos)
            if sample and count % 4 == 0:
                buffer.sample(32)
        return len(steps)

    for _ in range(episodes // 20):
        work(sample=False)
    return work


def mujoco_batch(env_id: str, n: int = 4096, steps: int = 2) -> Work:
    task = gym.make(env_id).unwrapped.task
    chain, joints = task.chain, task.driven_joints
    plant = (
        chain.masses,
        chain.lengths,
        chain.cart_mass,
        task.max_force,
        task.max_torque,
        joints,
        chain.damping,
    )
    model = mujoco_model.build(*plant, chain.gravity, task.dt / task.substeps)
    model.opt.enableflags = 0  # no energy
    starts, pool = np.zeros((n, 1 + 2 * model.nq)), mujoco.rollout.Rollout(nthread=CORES)
    starts[:, 1 + chain.first_link] = 3.0
    controls = np.random.default_rng(0).uniform(-1, 1, (n, steps, model.nu)).repeat(task.substeps, axis=1)
    datas = [mujoco.MjData(model) for _ in range(CORES)]
    return lambda: len(pool.rollout(model, datas, starts, controls)[0]) * steps


def comparisons() -> Iterator[list[str]]:
    th.set_num_threads(1)  # PPO is as fast on one thread as on two, and steadier
    importlib.import_module("gymnasium_cartpole_swingup")  # after ours, so that the bare id is its env
    assert "gymnasium_cartpole_swingup" in str(gym.spec("CartPoleSwingUp-v0").entry_point)
    yield compare(
        "gym.make(id).step",
        2,
        single(OURS),
        {"CartPole-v1": single("CartPole-v1"), "gymnasium-cartpole-swingup": single("CartPoleSwingUp-v0")},
    )
    for n, target in ((16, 10), (1024, 50)):
        theirs = sb3_batch(env_util.make_vec_env("CartPole-v1", n), 32_768 // n)
        yield compare(
            f"agents.make_vec_env, {n:,} envs",
            target,
            sb3_batch(make_vec_env(OURS, n), 1000),
            {"SB3's": theirs},
        )
    ppo = {"PPO": learning(PPO("MlpPolicy", gym.make(OURS), seed=0), 4096)}
    for recipe, target in (("ngnet-paper", 50), ("ae-paper-abc", 8)):
        yield compare(f"{recipe}, learn()", target, learning(make_agent(recipe, 0), 200_000), ppo)
    ours, theirs = (
        learning(cls(policy, gym.make("Pendulum-v1"), seed=0), steps)
        for cls, policy, steps in ((NGnetActorCritic, "NGnetPolicy", 20_000), (PPO, "MlpPolicy", 4096))
    )
    yield compare("NGnetActorCritic.learn() on Pendulum-v1", 4, ours, {"PPO": theirs})
    for episodes in (100, 1000):
        ours = replay(TopEpisodesReplayBuffer, episodes, n_episodes=episodes)
        yield compare(
            f"top-episodes buffer, {episodes:,} episodes",
            1,
            ours,
            {"ReplayBuffer": replay(ReplayBuffer, episodes)},
        )
    yield compare("render(), pixels", 1, single(OURS, True), {"CartPole-v1": single("CartPole-v1", True)})
    for env_id in ("CoupledTriplePendulum-v0", "CartTriplePoleSwingUp-v0"):
        yield compare(
            f"{env_id}, 4,096 envs",
            100,
            batch(namespaced(env_id), 4096),
            {"mujoco.rollout": mujoco_batch(env_id)},
        )
    # Last, because the threads of JAX and EnvPool might slow whatever follows.
    for n in (16, 256, 4096, 65_536):
        peers = {"Gymnasium": batch("CartPole-v1", n), "gymnax": gymnax_batch(n), "EnvPool": envpool_batch(n)}
        yield compare(f"gym.make_vec(id, {n:,}).step", 3, batch(OURS, n), peers)


def fresh_process(code: str, cache: str) -> tuple[float, str]:
    start = time.perf_counter()
    env = os.environ | {"NUMBA_CACHE_DIR": cache}
    printed = subprocess.run(
        [sys.executable, "-c", code], env=env, check=True, capture_output=True, text=True
    ).stdout
    return time.perf_counter() - start, printed


def start_up() -> Iterator[list[str]]:
    step = (
        "import gymnasium as g, pendulum_envs; e = g.make({!r}); e.reset(); e.step(e.action_space.sample())"
    )
    programs = {f"first step of {env_id}": step.format(env_id) for env_id in (*TASKS,)[::4]}
    programs |= {
        f"first episode of {name}": f"import agents; agents.make_agent({name!r}).learn(1000)"
        for name in ("ngnet", "ae")
    }
    programs["for scale: import stable_baselines3"] = "import stable_baselines3"
    for what, code in programs.items():
        with tempfile.TemporaryDirectory() as cache:
            yield [what, *(f"{fresh_process(code, cache)[0]:.1f} s" for _ in range(2))]


def scaling() -> Iterator[list[str]]:
    for env_id in TASKS:
        own = namespaced(env_id)
        yield [env_id, *map(short, rates(single(own), *(batch(own, n) for n in (16, 256, 4096))))]


def memory() -> Iterator[list[str]]:
    for n in (2**14, 2**17, 2**20):
        code = f"""
import time, gymnasium as g, pendulum_envs
def resident(): return int(open("/proc/self/statm").read().split()[1]) * 4096
e = g.make_vec({OURS!r}, 1); e.reset(); e.step(e.action_space.sample()); before = resident()
e = g.make_vec({OURS!r}, {n}); e.reset(); a = e.action_space.sample(); e.step(a); start = time.perf_counter()
for _ in range(200): e.step(a)
print((time.perf_counter() - start) / 200e-9 / {n}, (resident() - before) / {n})"""
        nanoseconds, size = map(float, fresh_process(code, "")[1].split())
        yield [f"{n:,}", f"{nanoseconds:.1f}", f"{size:.0f}"]


if __name__ == "__main__":
    cpu = next(line for line in Path("/proc/cpuinfo").read_text().splitlines() if "model name" in line).split(
        ": "
    )[1]
    packages = ("gymnasium", "stable-baselines3", "torch", "numba", "gymnax", "jax", "envpool", "mujoco")
    machine = f"{cpu}, {CORES} cores; Python {platform.python_version()}, " + ", ".join(
        f"{p} {version(p)}" for p in packages
    )
    publish(
        "peers",
        ["interface", "ours, a second", "peers", "ratio", "target"],
        list(comparisons()),
        f"{machine}.",
    )
    publish("every env", ["steps a second", "one env", "16", "256", "4,096"], list(scaling()))
    publish("start-up", ["from launching Python to", "first time", "later"], list(start_up()))
    publish("growth", ["envs", "ns for an env's step", "bytes for an env"], list(memory()))
