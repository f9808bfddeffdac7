"""Times the public calls that `speed.py` leaves out, each on a small and a large input, beside any peer."""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator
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
from agents.runs.folder import Run
from agents.runs.run_log import RunLog
from pendulum_envs import make_model, namespaced

OURS, PEER = namespaced("CartPoleSwingUp-v0"), "CartPole-v1"
Call = Callable[[], Any]


def duration(seconds: float) -> str:
    size, unit = (1, "s") if seconds >= 1 else (1e-3, "ms") if seconds >= 1e-3 else (1e-6, "µs")
    return f"{float(f'{seconds / size:.2g}'):g} {unit}"


def timed(
    what: str, size: str, ours: Call, peer: tuple[str, Call] | None = None, calls: int = 1
) -> list[str]:
    def work(call: Call) -> Callable[[], float]:
        return lambda: len([call() for _ in range(calls)])

    own, *other = rates(work(ours), *([work(peer[1])] if peer else []))
    beside = (
        [f"{peer[0]} {duration(1 / other[0])}", f"{own / other[0]:.{1 if own > other[0] / 10 else 2}f}x"]
        if peer
        else ["", ""]
    )
    print(row := [what, size, duration(1 / own), *beside], flush=True)
    return row


def of_envs() -> Iterator[list[str]]:
    yield timed("gym.make", "one env", lambda: gym.make(OURS), (PEER, lambda: gym.make(PEER)), 20)
    for n, calls in ((16, 10), (65_536, 2)):
        make = [lambda id=id, n=n: gym.make_vec(id, n, "vector_entry_point") for id in (OURS, PEER)]
        yield timed("gym.make_vec", f"{n:,} envs", make[0], (PEER, make[1]), calls)
        yield timed("reset", f"{n:,} envs", make[0]().reset, (PEER, make[1]().reset), 20 * calls)
    yield timed("reset", "one env", gym.make(OURS).reset, (PEER, gym.make(PEER).reset), 2000)
    model = make_model(OURS)
    for n, calls in ((1, 1000), (65_536, 10)):
        inputs = np.zeros((n, 4)), np.ones((n, 1))
        yield timed("model.step", f"{n:,}", lambda inputs=inputs: model.step(*inputs), calls=calls)


def of_acting() -> Iterator[list[str]]:
    ppo = PPO("MlpPolicy", OURS, seed=0)
    ours = {
        "FastPPO": agents.FastPPO("MlpPolicy", OURS, seed=0),
        **{name: agents.make_agent(name, 0) for name in ("cart-pole", "ngnet", "pendubot")},
    }
    for name, agent in ours.items():
        for shape, calls in (((4,), 500), ((4096, 4), 10)):
            seen = np.random.default_rng(0).uniform(-3, 3, shape).astype(np.float32)
            own, other = (lambda a=a, seen=seen: a.predict(seen, deterministic=True) for a in (agent, ppo))
            yield timed(f"predict, {name}", f"{seen.size // 4:,}", own, ("PPO", other), calls)
    for n in (1, 256):
        batch = agents.make_vec_env(OURS, n)
        peer = "evaluate_policy on our batch", lambda batch=batch, n=n: evaluate_policy(ppo, batch, n)
        yield timed("evaluate, of PPO", f"{n} episodes", lambda n=n: agents.evaluate(ppo, OURS, n), peer)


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
        size, settings = f"2 layers of {width}", {"policy_kwargs": {"net_arch": [width, width]}}
        recipe = agents.Recipe(OURS, agents.FastPPO, {"policy": "MlpPolicy", **settings}, 1024)
        ours = recipe.build(0).learn(1024, RunLog(Run.create(size, "timed", recipe, 0)))
        ppo = PPO("MlpPolicy", OURS, n_steps=64, **settings).learn(64)
        yield timed("save", size, lambda a=ours: a.save("ours"), ("PPO", lambda a=ppo: a.save("ppo")), 5)
        yield timed("load", size, lambda: agents.FastPPO.load("ours"), ("PPO", lambda: PPO.load("ppo")), 5)
        yield timed("load_run", size, lambda size=size: agents.load_run(size))
        for suffix in ("onnx", "c"):
            export = lambda a=ours, suffix=suffix: agents.export_policy(a, f"policy.{suffix}")  # noqa: E731
            yield timed(f"export_policy to .{suffix}, with its check", size, export)
    agent = agents.make_agent("ngnet", 0)
    for steps in (50, 500):
        yield timed(
            "record to .mp4",
            f"{steps} steps",
            lambda steps=steps: agents.record(agent, OURS, "video.mp4", max_episode_steps=steps),
            ("RecordVideo", lambda steps=steps: filmed_by_gymnasium(agent, steps)),
        )


def of_fitting() -> Iterator[list[str]]:
    rng, guesses = np.random.default_rng(0), {"cart_mass": 1.0, "pole_length": 1.0}
    for count in (1, 30):
        actions = rng.uniform(-1, 1, (count, 40, 1)).repeat(25, axis=1)
        states, _ = make_model(OURS, cart_mass=1.3, pole_length=0.7).rollout([0, 0, np.pi, 0], actions)
        states += rng.normal(0, 1e-3, states.shape)
        logs = [
            pd.DataFrame(
                {"time": np.arange(999) / 100, "x": own[:-1, 0], "theta": own[:-1, 2], "action": a[1:, 0]}
            )
            for own, a in zip(states, actions, strict=True)
        ]
        yield timed(
            "fit_constants",
            f"{10 * count} s of log",
            lambda logs=logs: agents.fit_constants(OURS, logs, guesses),
        )


if __name__ == "__main__":
    th.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        rows = [row for rows in (of_envs, of_acting, of_learning, of_files, of_fitting) for row in rows()]
    publish("interfaces", ["call", "input", "ours", "peer", "ratio"], rows)
