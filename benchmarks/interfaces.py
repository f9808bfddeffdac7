"""Times the public calls that `speed.py` leaves out, each on a small and a large input, beside any peer."""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

os.environ["SDL_VIDEODRIVER"] = os.environ["SDL_AUDIODRIVER"] = "dummy"

import gymnasium as gym
import numpy as np
import pandas as pd
import torch as th
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from tables import publish
from timing import rates

import agents
from pendulum_envs import make_model, namespaced

OURS = namespaced("CartPoleSwingUp-v0")
PEER = "CartPole-v1"
Call = Callable[[], Any]


def duration(seconds: float) -> str:
    """With two significant digits."""

    def rounded(value: float) -> str:
        return f"{float(f'{value:.2g}'):g}"

    if seconds >= 1:
        return f"{rounded(seconds)} s"
    if seconds >= 1e-3:
        return f"{rounded(seconds * 1e3)} ms"
    return f"{rounded(seconds * 1e6)} µs"


def timed(
    what: str, size: str, ours: Call, peer: tuple[str, Call] | None = None, calls: int = 1
) -> list[str]:
    def work(call: Call) -> Callable[[], float]:
        return lambda: len([call() for _ in range(calls)])

    if peer is None:
        (our_rate,) = rates(work(ours))
        beside = ["", ""]
    else:
        peer_name, peer_call = peer
        our_rate, peer_rate = rates(work(ours), work(peer_call))
        ratio = our_rate / peer_rate
        decimals = 1 if ratio > 0.1 else 2
        beside = [f"{peer_name} {duration(1 / peer_rate)}", f"{ratio:.{decimals}f}x"]
    row = [what, size, duration(1 / our_rate), *beside]
    print(row, flush=True)
    return row


def of_envs() -> Iterator[list[str]]:
    yield timed("gym.make", "one env", partial(gym.make, OURS), (PEER, partial(gym.make, PEER)), 20)
    for n, calls in ((16, 10), (65_536, 2)):
        make_ours = partial(gym.make_vec, OURS, n, "vector_entry_point")
        make_peer = partial(gym.make_vec, PEER, n, "vector_entry_point")
        yield timed("gym.make_vec", f"{n:,} envs", make_ours, (PEER, make_peer), calls)
        yield timed("reset", f"{n:,} envs", make_ours().reset, (PEER, make_peer().reset), 20 * calls)
    yield timed("reset", "one env", gym.make(OURS).reset, (PEER, gym.make(PEER).reset), 2000)
    model = make_model(OURS)
    for n, calls in ((1, 1000), (65_536, 10)):
        step = partial(model.step, np.zeros((n, 4)), np.ones((n, 1)))
        yield timed("model.step", f"{n:,}", step, calls=calls)


def of_acting() -> Iterator[list[str]]:
    ppo = PPO("MlpPolicy", OURS, seed=0)
    our_agents = {"FastPPO": agents.FastPPO("MlpPolicy", OURS, seed=0)}
    for name in ("cart-pole", "ngnet", "pendubot"):
        our_agents[name] = agents.make_agent(name, 0)
    for name, agent in our_agents.items():
        for shape, calls in (((4,), 500), ((4096, 4), 10)):
            observations = np.random.default_rng(0).uniform(-3, 3, shape).astype(np.float32)
            ours = partial(agent.predict, observations, deterministic=True)
            peer = partial(ppo.predict, observations, deterministic=True)
            yield timed(f"predict, {name}", f"{observations.size // 4:,}", ours, ("PPO", peer), calls)
    for n, size in ((1, "1 episode"), (256, "256 episodes")):
        ours = partial(agents.evaluate, ppo, OURS, n)
        peer = partial(evaluate_policy, ppo, agents.make_vec_env(OURS, n), n)
        yield timed("evaluate, of PPO", size, ours, ("evaluate_policy on our batch", peer))


def of_learning() -> Iterator[list[str]]:
    def learning(agent: Any, steps: int) -> Call:
        return lambda: agent.learn(steps, reset_num_timesteps=False)

    ppo = "PPO", learning(PPO("MlpPolicy", "Pendulum-v1", seed=0), 2048)
    wrapped = agents.AEStateWrapper(PPO, "Pendulum-v1", seed=0)
    for name, agent in (
        ("FastPPO", agents.FastPPO("MlpPolicy", "Pendulum-v1")),
        ("AEStateWrapper(PPO)", wrapped),
    ):
        yield timed(f"learn, {name}", "2,048 steps of one Pendulum-v1", learning(agent, 2048), ppo)


def filmed_by_gymnasium(agent: Any, steps: int) -> None:
    env = gym.make(OURS, render_mode="rgb_array", max_episode_steps=steps)
    with gym.wrappers.RecordVideo(env, tempfile.mkdtemp(dir=".") + "/video") as env:
        observation, _ = env.reset(seed=0)
        for _ in range(steps):
            observation = env.step(agent.predict(observation, deterministic=True)[0])[0]


def of_files() -> Iterator[list[str]]:
    for width in (64, 512):
        size = f"2 layers of {width}"
        settings = {"policy_kwargs": {"net_arch": [width, width]}}
        recipe = agents.Recipe(OURS, agents.FastPPO, {"policy": "MlpPolicy", **settings}, 1024)
        ours = agents.train(recipe, out=size)
        ppo = PPO("MlpPolicy", OURS, n_steps=64, **settings).learn(64)
        yield timed("save", size, partial(ours.save, "ours"), ("PPO", partial(ppo.save, "ppo")), 5)
        yield timed("load", size, partial(agents.FastPPO.load, "ours"), ("PPO", partial(PPO.load, "ppo")), 5)
        yield timed("load_run", size, partial(agents.load_run, size))
        for suffix in ("onnx", "c"):
            export = partial(agents.export_policy, ours, f"policy.{suffix}")
            yield timed(f"export_policy to .{suffix}, with its check", size, export)
    agent = agents.make_agent("ngnet", 0)
    for steps in (50, 500):
        record = partial(agents.record, agent, OURS, "video.mp4", max_episode_steps=steps)
        peer = partial(filmed_by_gymnasium, agent, steps)
        yield timed("record to .mp4", f"{steps} steps", record, ("RecordVideo", peer))


def of_fitting() -> Iterator[list[str]]:
    rng = np.random.default_rng(0)
    guesses = {"cart_mass": 1.0, "pole_length": 1.0}
    times = np.arange(999) / 100
    for count in (1, 30):
        all_actions = rng.uniform(-1, 1, (count, 40, 1)).repeat(25, axis=1)
        model = make_model(OURS, cart_mass=1.3, pole_length=0.7)
        all_states, _ = model.rollout([0, 0, np.pi, 0], all_actions)
        all_states += rng.normal(0, 1e-3, all_states.shape)
        logs = []
        for states, actions in zip(all_states, all_actions, strict=True):
            columns = {"time": times, "x": states[:-1, 0], "theta": states[:-1, 2], "action": actions[1:, 0]}
            logs.append(pd.DataFrame(columns))
        fit = partial(agents.fit_constants, OURS, logs, guesses)
        yield timed("fit_constants", f"{10 * count} s of log", fit)


if __name__ == "__main__":
    th.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        rows = [row for rows in (of_envs, of_acting, of_learning, of_files, of_fitting) for row in rows()]
    publish("performance.md", "interfaces", ["call", "input", "ours", "peer", "ratio"], rows)
