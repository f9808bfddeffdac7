"""Steps a second while learning: FastPPO beside rejax's PPO and SB3's, all at the same shape.

python benchmarks/ppo_speed.py
"""

import math
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import rejax
import torch as th
from stable_baselines3 import PPO
from tables import publish

from agents import FastPPO, make_vec_env
from agents.ppo.products import HAS_BFLOAT16

ENVS = 2048
STEPS = 32
MINIBATCH = 4096
WIDTHS = [128, 128]
ROLLOUTS = 16
REPEATS = 7
TOTAL = ROLLOUTS * ENVS * STEPS


def on_our_batch(algorithm: type[PPO], **settings: Any) -> Callable[[], object]:
    network = {"net_arch": {"pi": WIDTHS, "vf": WIDTHS}, "activation_fn": th.nn.ReLU}
    shape = {"n_steps": STEPS, "batch_size": MINIBATCH, "n_epochs": 1, "policy_kwargs": network}
    env = make_vec_env("CartPoleSwingUp-v0", ENVS)
    agent = algorithm("MlpPolicy", env, seed=0, device="cpu", **shape, **settings)
    return lambda: agent.learn(TOTAL)


def in_jax() -> Callable[[], object]:
    """The whole training as one compiled function, on gymnax's pendulum and with no evaluation."""
    algorithm = rejax.PPO.create(
        env="Pendulum-v1",
        num_envs=ENVS,
        num_steps=STEPS,
        num_epochs=1,
        num_minibatches=ENVS * STEPS // MINIBATCH,
        total_timesteps=TOTAL,
        eval_freq=TOTAL,
        skip_initial_evaluation=True,
        agent_kwargs={"hidden_layer_sizes": WIDTHS, "activation": "relu"},
    ).replace(eval_callback=lambda *_: ())
    train = jax.jit(algorithm.train)
    return lambda: jax.block_until_ready(train(jax.random.PRNGKey(0)))


def main() -> None:
    precisions = ["bfloat16", "float32"] if HAS_BFLOAT16 else ["float32"]
    contestants = {f"FastPPO, {name}": on_our_batch(FastPPO, precision=name) for name in precisions}
    contestants |= {"rejax's PPO": in_jax(), "SB3's PPO": on_our_batch(PPO)}
    speeds: dict[str, list[float]] = {name: [] for name in contestants}
    for _ in range(1 + REPEATS):  # in turn, so that a slow spell of the machine falls on all
        for name, train in contestants.items():
            start = time.perf_counter()
            train()
            speeds[name].append(TOTAL / (time.perf_counter() - start))
    # The first round compiles, and is left out.
    thousands = {name: np.array(rounds[1:]) / 1000 for name, rounds in speeds.items()}
    rows = []
    for name, rounds in thousands.items():
        median = np.median(rounds)
        speed = f"{median:,.0f} ({math.floor(rounds.min()):,} to {math.ceil(rounds.max()):,})"
        ratios = [f"{median / np.median(thousands[peer]):.1f}x" for peer in ("rejax's PPO", "SB3's PPO")]
        rows.append([name, speed, *ratios])
    header = ["learner", "thousand steps a second", "against rejax", "against SB3"]
    publish("fast-ppo.md", "ppo speed", header, rows)


if __name__ == "__main__":
    main()
