"""Seconds of training until the cart-pole is solved: our defaults beside tuned PPO, SAC and TQC.

python benchmarks/time_to_solve.py         measures, on seeds that tuning never saw
python benchmarks/time_to_solve.py tune    repeats the search that wrote tuned_baselines.json
"""

import json
import math
import random
import sys
from pathlib import Path
from typing import Any

import torch as th
from racing import Stopwatch, race_rows
from sb3_contrib import TQC
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.vec_env import VecNormalize
from tables import publish

from agents import make_agent, make_vec_env
from agents.studies.measures import FRESH_SEED

ENV_ID = "CartPoleSwingUp-v0"
TUNED = Path(__file__).with_name("tuned_baselines.json")
BUDGET = 20.0
TUNING_BUDGET = 12.0
TRIALS = 18
FINALISTS = 3
ALGORITHMS = {"PPO": PPO, "SAC": SAC, "TQC": TQC}

_SHARED = {
    "action_repeat": [5, 8, 10, 15],
    "horizon_seconds": [0.7, 1.0, 2.0],
    "normalise": [False, True],
    "width": [32, 64],
}
_OFF_POLICY = {
    "n_envs": [8, 16, 32],
    "learning_rate": [2e-3, 5e-3, 1e-2],
    "batch_size": [128, 256],
    "tau": [0.02, 0.05, 0.1],
    "ent_coef": ["auto_0.1", 0.05, "auto"],
}
SPACES: dict[str, dict[str, list[Any]]] = {
    "PPO": _SHARED
    | {
        "n_envs": [32, 64],
        "learning_rate": [2e-3, 5e-3, 1e-2],
        "n_steps": [16, 32, 64],
        "batch_size": [256, 512],
        "n_epochs": [4, 10],
        "gae_lambda": [0.8, 0.95],
    },
    "SAC": _SHARED | _OFF_POLICY,
    "TQC": _SHARED | _OFF_POLICY,
}


def race(name: str, choices: dict[str, Any], seed: int, budget: float) -> Stopwatch:
    settings = dict(choices)
    env_kwargs = {}
    if name in ALGORITHMS:
        env_kwargs = {"observation": "trig", "action_repeat": settings.pop("action_repeat")}
        env = make_vec_env(ENV_ID, settings.pop("n_envs"), **env_kwargs)
        gamma = math.exp(-0.01 * env_kwargs["action_repeat"] / settings.pop("horizon_seconds"))
        network = {"net_arch": [settings.pop("width")] * 2, "optimizer_kwargs": {"fused": True}}
        env = VecNormalize(env, gamma=gamma) if settings.pop("normalise") else env
        agent = ALGORITHMS[name](
            "MlpPolicy", env, gamma=gamma, policy_kwargs=network, seed=seed, device="cpu", **settings
        )
    else:
        agent = make_agent(name, seed)
    stopwatch = Stopwatch(budget, 0.05, ENV_ID, **env_kwargs)
    agent.learn(10**9, stopwatch)
    return stopwatch


def tune(name: str) -> dict[str, Any]:
    """Random choices at first, then changes to the best so far; the finalists get two more seeds."""

    def cost(choices: dict[str, Any], seed: int) -> float:
        result = race(name, choices, seed, TUNING_BUDGET)
        print(name, choices, result.solved_at, result.best_return, flush=True)
        return min(result.solved_at, TUNING_BUDGET - result.best_return / 50)

    rng = random.Random(0)
    trials = []
    for trial in range(TRIALS):
        choices = {key: rng.choice(values) for key, values in SPACES[name].items()}
        if trial >= TRIALS // 2:
            best = min(trials, key=lambda tried: tried[0])[1]
            choices = {key: choices[key] if rng.random() < 0.4 else best[key] for key in best}
        trials.append((cost(choices, 0), choices))
    finalists = sorted(trials, key=lambda tried: tried[0])[:FINALISTS]
    return min(finalists, key=lambda tried: tried[0] + cost(tried[1], 1) + cost(tried[1], 2))[1]


def measure() -> None:
    contestants = {"ngnet": {}} | json.loads(TUNED.read_text())
    times: dict[str, list[float]] = {name: [] for name in contestants}
    for seed in range(FRESH_SEED, FRESH_SEED + 10):
        for name, choices in contestants.items():
            times[name].append(race(name, choices, seed, BUDGET).solved_at)
    header = ["agent", "seconds to solve", f"solved in {BUDGET:.0f} s", "against ngnet"]
    publish("performance.md", "time to solve", header, race_rows(times))


if __name__ == "__main__":
    th.set_num_threads(1)
    if sys.argv[1:] == ["tune"]:
        TUNED.write_text(json.dumps({name: tune(name) for name in ALGORITHMS}, indent=2) + "\n")
    else:
        measure()
