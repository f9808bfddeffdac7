"""Seconds of training until the cart double is solved: FastPPO beside SB3's PPO.

Both get the recipe's starts, reward, action repeat, features and mirror symmetry, and the same search.

python benchmarks/ppo_time_to_solve.py         measures, on seeds that tuning never saw
python benchmarks/ppo_time_to_solve.py tune    repeats the search that wrote ppo_tuned.json
"""

import functools
import json
import sys
from pathlib import Path
from typing import Any

import torch as th
from racing import Stopwatch, climb, race_rows
from stable_baselines3 import PPO
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecNormalize
from tables import publish

from agents import RECIPES, FastPPO, SwingUpFeatures
from agents.studies.measures import FRESH_SEED

RECIPE = RECIPES["cart-double"]
TUNED = Path(__file__).with_name("ppo_tuned.json")
NAMES = ("FastPPO", "SB3's PPO")
SEEDS = range(FRESH_SEED, FRESH_SEED + 5)
BUDGET = 60.0
TUNING_BUDGET = 30.0
TRIALS = 10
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


def race(name: str, seed: int, choices: dict[str, Any], budget: float) -> Stopwatch:
    chosen = dict(choices)
    steps = 10**9
    env = RECIPE.replace(n_envs=chosen.pop("n_envs")).make_env()
    rate = chosen["learning_rate"]
    widths = chosen.pop("net_arch")
    chosen["learning_rate"] = LinearSchedule(rate, rate / 10, chosen.pop("falling_steps") / steps)
    if name == "FastPPO":
        settings = RECIPE.replace(**{"policy_kwargs.net_arch": widths}, **chosen).settings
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
        agent = PPO(
            MirroredPolicy, scaled, policy_kwargs=network, seed=seed, device="cpu", **shared, **chosen
        )
    stopwatch = Stopwatch(budget, 0.5, RECIPE.env_id)
    agent.learn(steps, stopwatch)
    return stopwatch


def measure() -> None:
    tuned = json.loads(TUNED.read_text())
    times: dict[str, list[float]] = {name: [] for name in NAMES}
    for seed in SEEDS:
        for name in NAMES:
            times[name].append(race(name, seed, tuned[name], BUDGET).solved_at)
    header = ["learner", "seconds to solve", f"solved in {BUDGET:.0f} s", "against FastPPO"]
    publish("fast-ppo.md", "ppo time to solve", header, race_rows(times))


if __name__ == "__main__":
    th.set_num_threads(1)
    if sys.argv[1:] == ["tune"]:
        tuned = {
            name: climb(SPACE, functools.partial(race, name, 0), TRIALS, TUNING_BUDGET) for name in NAMES
        }
        TUNED.write_text(json.dumps(tuned, indent=2) + "\n")
    else:
        measure()
