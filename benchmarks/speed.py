"""Times every interface beside its peers, in one run. `make bench` installs the peers and runs this."""

import importlib
import os
import platform
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

os.environ["SDL_VIDEODRIVER"] = os.environ["SDL_AUDIODRIVER"] = "dummy"

import gymnasium as gym
import numpy as np
import peers
import torch as th
from stable_baselines3 import PPO
from stable_baselines3.common import env_util
from stable_baselines3.common.buffers import ReplayBuffer
from tables import publish
from timing import CORES, Work, batch, compare, random_actions, rates, short, single

from agents import NGnetActorCritic, TopEpisodesReplayBuffer, make_agent, make_vec_env
from pendulum_envs import TASKS, make_model, namespaced

OURS = namespaced("CartPoleSwingUp-v0")
TRIPLE = namespaced("CartTriplePoleSwingUp-v0")
SIZES = (16, 256, 4096, 65_536)
HORIZON = 200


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
    env = make_vec_env("TriplePendulum-v0", seed=0)
    rng = np.random.default_rng(0)
    steps = []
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


def rollout(n: int) -> Work:
    model = make_model(OURS)
    rng = np.random.default_rng(0)
    starts = rng.uniform(-1, 1, (n, 4))
    actions = rng.uniform(-1, 1, (n, HORIZON, 1))
    return lambda: sum(model.rollout(starts, actions)[1].size for _ in range(max(1, 4096 // n)))


def randomised(env_id: str, names: tuple[str, ...]) -> Work:
    """Each within a fifth of its default."""
    defaults = {name: getattr(gym.make(env_id).unwrapped, name) for name in names}
    return batch(
        env_id, 4096, randomize={name: (0.8 * value, 1.2 * value) for name, value in defaults.items()}
    )


def rigs_and_model() -> Iterator[list[str]]:
    for env_id, names in ((OURS, ("pole_mass", "pole_length")), (TRIPLE, ("link_masses", "link_lengths"))):
        ours = randomised(env_id, ("cart_mass", *names))
        name = env_id.partition("/")[2]
        yield compare(f"{name}, 4,096 envs, randomised", ours, {"not randomised": batch(env_id, 4096)})
    theirs = {"AddRenderObservation": peers.rendered_pixels(72, 36)}
    yield compare('observation="pixels", 1,024 envs', batch(OURS, 1024, observation="pixels"), theirs)
    model = make_model(TRIPLE)
    states = np.random.default_rng(0).uniform(-2, 2, (4096, 8))
    yield compare(
        "model.linearize, three links, 4,096 points",
        lambda: sum(len(model.linearize(states, [0.0])[0]) for _ in range(20)),
        {"mjd_transitionFD": peers.mujoco_derivatives(TRIPLE, states)},
    )


def beside_jax() -> Iterator[list[str]]:
    for n in SIZES:
        theirs = {
            "Gymnasium": batch(peers.PEER_ID, n),
            "gymnax": peers.gymnax_scan(n, 1000 if n <= 4096 else 200),
            "EnvPool": peers.envpool_ways(n),
        }
        yield compare(f"gym.make_vec(id, {n:,}).step", batch(OURS, n), theirs)
    for n in SIZES:
        yield compare(
            f"model.rollout, {n:,} cart-poles", rollout(n), {"gymnax": peers.gymnax_scan(n, HORIZON)}
        )
    for n in SIZES[::3]:
        bare = {"gymnax's step_env": peers.gymnax_scan(n, HORIZON, resets=False)}
        yield compare(f"model.rollout, {n:,} cart-poles", rollout(n), bare)


def comparisons() -> Iterator[list[str]]:
    th.set_num_threads(1)  # PPO is as fast on one thread as on two, and steadier
    importlib.import_module("gymnasium_cartpole_swingup")  # after ours, so that the bare id is its env
    assert "gymnasium_cartpole_swingup" in str(gym.spec("CartPoleSwingUp-v0").entry_point)
    yield compare(
        "gym.make(id).step",
        single(OURS),
        {"CartPole-v1": single("CartPole-v1"), "gymnasium-cartpole-swingup": single("CartPoleSwingUp-v0")},
    )
    for n in (16, 1024):
        theirs = sb3_batch(env_util.make_vec_env("CartPole-v1", n), max(peers.SEVERAL_EPISODES, 32_768 // n))
        yield compare(
            f"agents.make_vec_env, {n:,} envs",
            sb3_batch(make_vec_env(OURS, n), 1000),
            {"SB3's": theirs},
        )
    ppo = {"PPO": learning(PPO("MlpPolicy", gym.make(OURS), seed=0), 4096)}
    for recipe in ("ngnet-paper", "ae-paper-abc"):
        yield compare(f"{recipe}, learn()", learning(make_agent(recipe, 0), 200_000), ppo)
    ours = learning(NGnetActorCritic("NGnetPolicy", gym.make("Pendulum-v1"), seed=0), 20_000)
    theirs = learning(PPO("MlpPolicy", gym.make("Pendulum-v1"), seed=0), 4096)
    yield compare("NGnetActorCritic.learn() on Pendulum-v1", ours, {"PPO": theirs})
    for episodes in (100, 1000):
        ours = replay(TopEpisodesReplayBuffer, episodes, n_episodes=episodes)
        yield compare(
            f"top-episodes buffer, {episodes:,} episodes",
            ours,
            {"ReplayBuffer": replay(ReplayBuffer, episodes)},
        )
    yield compare("render(), pixels", single(OURS, True), {"CartPole-v1": single("CartPole-v1", True)})
    for env_id in ("CoupledTriplePendulum-v0", "CartTriplePoleSwingUp-v0"):
        yield compare(
            f"{env_id}, 4,096 envs",
            batch(namespaced(env_id), 4096),
            {"mujoco.rollout": peers.mujoco_rollout(env_id)},
        )
    yield from rigs_and_model()
    yield from beside_jax()  # last, because the threads of JAX and EnvPool might slow whatever follows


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
    programs = {
        f"first step of {env_id}": step.format(env_id)
        for env_id in ("CartPoleSwingUp-v0", "CartTriplePoleSwingUp-v0")
    }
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
        full_id = namespaced(env_id)
        measured = rates(single(full_id), batch(full_id, 16), batch(full_id, 4096))
        yield [env_id, *map(short, measured)]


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


def machine() -> str:
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1]
    packages = ("gymnasium", "stable-baselines3", "torch", "numba", "gymnax", "jax", "envpool", "mujoco")
    versions = ", ".join(f"{package} {version(package)}" for package in packages)
    return f"{cpu}, {CORES} cores; Python {platform.python_version()}, {versions}."


if __name__ == "__main__":
    header = ["interface", "ours, a second", "peers", "ratio"]
    publish("performance.md", "peers", header, list(comparisons()), machine())
    header = ["steps a second", "one env", "16", "4,096"]
    publish("performance.md", "every env", header, list(scaling()))
    header = ["from launching Python to", "first time", "later"]
    publish("performance.md", "start-up", header, list(start_up()))
    header = ["envs", "ns for an env's step", "bytes for an env"]
    publish("performance.md", "growth", header, list(memory()))
