"""Seconds of training until the cart double is solved: FastPPO beside SB3's PPO.

Both get the recipe's starts, reward, action repeat, features and mirror symmetry, and the same search.

python benchmarks/ppo_time_to_solve.py         measures, on seeds that tuning never saw
python benchmarks/ppo_time_to_solve.py tune    repeats the search that wrote ppo_tuned.json
"""

import json
import math
import random
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch as th
from stable_baselines3 import PPO
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecNormalize
from tables import PAGE, publish

from agents import RECIPES, EpisodeCallback, FastPPO, SwingUpFeatures, evaluate
from agents.studies.measures import FRESH_SEED, median_interval

RECIPE, TUNED = RECIPES["cart-double"], Path(__file__).with_name("ppo_tuned.json")
NAMES, SEEDS = ("FastPPO", "SB3's PPO"), range(FRESH_SEED, FRESH_SEED + 5)
BUDGET, TUNING_BUDGET, TRIALS = 60.0, 30.0, 10
# The search starts from the first of each. The rate falls over `falling_steps`, to a tenth.
SPACE: dict[str, list[Any]] = {
    "n_envs": [512, 256, 1024],
    "n_steps": [16, 32],
    "batch_size": [1024, 512, 2048],
    "n_epochs": [2, 1, 4],
    "learning_rate": [5e-3, 2e-3, 1e-2],
    "falling_steps": [3_000_000, 1_000_000, 8_000_000],
    "net_arch": [[64, 64], [64, 64, 64], [128, 128]],
}


class MirroredPolicy(ActorCriticPolicy):
    """SB3's own policy, whose actions are mirrored back wherever the features are mirrored."""

    def _sides(self, observations: th.Tensor) -> th.Tensor:
        return self.features_extractor.sides(observations)[:, None]

    def forward(self, obs: th.Tensor, deterministic: bool = False) -> tuple[th.Tensor, th.Tensor, th.Tensor]:
        actions, values, log_probs = super().forward(obs, deterministic)
        return self._sides(obs) * actions, values, log_probs

    def evaluate_actions(self, obs: th.Tensor, actions: th.Tensor) -> Any:
        return super().evaluate_actions(obs, self._sides(obs) * actions)

    def _predict(self, observation: th.Tensor, deterministic: bool = False) -> th.Tensor:
        return self(observation, deterministic)[0]


class Stopwatch(EpisodeCallback):
    """Scores the agent each time that its training time has grown by a tenth. Scoring is not timed."""

    def __init__(self, budget: float) -> None:
        super().__init__()
        self.budget, self.solved_at, self.best = budget, math.inf, 0.0
        self._due, self._start = 0.5, time.process_time()

    def _on_step(self) -> bool:
        seconds = time.process_time() - self._start
        if seconds < min(self._due, self.budget):
            return True
        result = evaluate(self.model, RECIPE.env_id)
        self.best, self._due = max(self.best, result.mean_return), 1.1 * seconds
        self._start = time.process_time() - seconds
        if result.solved:
            self.solved_at = seconds
        return not result.solved and seconds < self.budget


def race(name: str, choices: dict[str, Any], seed: int, budget: float) -> Stopwatch:
    own, steps = dict(choices), 10**9
    env = RECIPE.replace(n_envs=own.pop("n_envs")).make_env()
    rate, widths = own["learning_rate"], own.pop("net_arch")
    own["learning_rate"] = LinearSchedule(rate, rate / 10, own.pop("falling_steps") / steps)
    if name == "FastPPO":
        settings = RECIPE.replace(**{"policy_kwargs.net_arch": widths}, **own).settings
        agent: PPO = FastPPO(env=env, seed=seed, **settings)
    else:
        network = {
            "net_arch": widths,
            "activation_fn": th.nn.ReLU,
            "log_std_init": -0.5,
            "features_extractor_class": SwingUpFeatures,
            "features_extractor_kwargs": {"mirror": True},
            "optimizer_kwargs": {"fused": True},
        }
        shared = {
            key: (RECIPE.defaults() | RECIPE.settings)[key] for key in ("gamma", "gae_lambda", "ent_coef")
        }
        scaled = VecNormalize(env, norm_obs=False, gamma=shared["gamma"])
        agent = PPO(MirroredPolicy, scaled, policy_kwargs=network, seed=seed, device="cpu", **shared, **own)
    agent.learn(steps, stopwatch := Stopwatch(budget))
    return stopwatch


def tune(name: str) -> dict[str, Any]:
    """Each trial changes two choices of the best so far, and is stopped once it has lost."""
    rng, best, least = random.Random(0), {key: values[0] for key, values in SPACE.items()}, math.inf
    for trial in range(TRIALS):
        keys = rng.sample(list(SPACE), 2) if trial else []
        choices = best | {key: rng.choice([v for v in SPACE[key] if v != best[key]]) for key in keys}
        result = race(name, choices, 0, min(TUNING_BUDGET, least))
        print(name, choices, result.solved_at, result.best, flush=True)
        cost = min(result.solved_at, TUNING_BUDGET + 500 - result.best)  # unsolved runs rank by their return
        if cost < least:
            best, least = choices, cost
    return best


def measure() -> None:
    tuned = json.loads(TUNED.read_text())
    times = np.array(
        [[race(name, tuned[name], seed, BUDGET).solved_at for name in NAMES] for seed in SEEDS]
    ).T
    rows = [
        [
            name,
            median_interval(own),
            f"{np.isfinite(own).sum()}/{len(own)}",
            f"{np.median(own) / np.median(times[0]):.1f}x",
        ]
        for name, own in zip(NAMES, times, strict=True)
    ]
    header = ["learner", "seconds to solve", f"solved in {BUDGET:.0f} s", "against FastPPO"]
    publish("ppo time to solve", header, rows, path=PAGE.with_name("fast-ppo.md"))


if __name__ == "__main__":
    th.set_num_threads(1)
    RECIPE.build().learn(1)  # compilation is paid once
    if sys.argv[1:] == ["tune"]:
        TUNED.write_text(json.dumps({name: tune(name) for name in NAMES}, indent=2) + "\n")
    else:
        measure()
