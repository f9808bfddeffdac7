"""Studies of whether the NGnet agents learn the cart-pole as people really set it up, and in every seed."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import wrappers
from stable_baselines3.common.vec_env import VecEnvWrapper, VecNormalize

from agents.autoencoder.actor_critic import AEActorCritic
from agents.batch.vec_env import make_vec_env
from agents.common.callbacks import EpisodeCallback
from agents.evaluation.scoring import evaluate
from agents.ngnet.actor_critic import NGnetActorCritic
from agents.recipes.actor_critics import CART_POLE
from agents.recipes.catalogue import RECIPES
from agents.recipes.recipe import Recipe
from agents.runs.history import History
from agents.studies.measures import (
    FRESH_SEED,
    Claim,
    each,
    greedy_return,
    median_interval,
    share_interval,
    target_met,
)
from agents.studies.records import Record, Records
from agents.studies.study import Study

FIRST_SEED = FRESH_SEED + 100
SOLVED, COLLAPSED = -150.0, -300.0  # greedy returns
OFFSET = 10.0


def _identity() -> gym.Env:
    return wrappers.TransformObservation(gym.make(CART_POLE), lambda observation: observation, None)


def _two_frames() -> gym.Env:
    return wrappers.FrameStackObservation(gym.make(CART_POLE), 2)


def _other_units() -> gym.Env:
    """In reverse order, in degrees and centimetres, with the step's number after them."""
    units = np.array([180 / np.pi, 180 / np.pi, 100, 100], np.float32)
    space = gym.spaces.Box(-np.inf, np.inf, (4,))
    env = wrappers.TransformObservation(gym.make(CART_POLE), lambda values: units * values[::-1], space)
    return wrappers.TimeAwareObservation(env)


def _registered(make: Callable[[], gym.Env]) -> str:
    """As an env of its own, so that the agent is scored through the wrappers too."""
    env_id = f"robustness/{make.__name__.strip('_')}-v0"
    gym.register(env_id, f"{__name__}:{make.__name__}", disable_env_checker=True)
    return env_id


class _OffsetRewards(VecEnvWrapper):
    def reset(self) -> Any:
        return self.venv.reset()

    def step_wait(self) -> Any:
        observations, rewards, dones, infos = self.venv.step_wait()
        return observations, rewards + OFFSET, dones, infos


class _StopWhenSolved(EpisodeCallback):
    def __init__(self, history: History) -> None:
        super().__init__()
        self._history = history

    def _on_step(self) -> bool:
        return not (self.locals["dones"].any() and (self._history.evaluations["return"] >= SOLVED).any())


class _UntilSolved(NGnetActorCritic):
    """Wrapped envs go step by step, which is too slow to spend on a question that is settled."""

    def learn(self, total_timesteps: int, callback: Any = None, *args: Any, **kwargs: Any) -> Any:
        if isinstance(callback, History):
            callback = [callback, _StopWhenSolved(callback)]
        return super().learn(total_timesteps, callback, *args, **kwargs)


class _AEUntilSolved(_UntilSolved, AEActorCritic):
    pass


_AGENTS: dict[str, type[NGnetActorCritic]] = {"ngnet": _UntilSolved, "ae": _AEUntilSolved}
_SET_UPS: dict[str, dict[str, Any]] = {
    "bare": {},
    "VecNormalize": {"training_wrapper": VecNormalize},
    "identity wrapper": {"env_id": _registered(_identity)},
    "two frames": {"env_id": _registered(_two_frames)},
    "other units and a clock": {"env_id": _registered(_other_units)},
    "10 added to rewards": {"training_wrapper": _OffsetRewards},
    "64 envs": {"n_envs": 64, "total_timesteps": 960_000},  # the last whole round within 1,000 episodes
}


def _solved_at(record: Record) -> float:
    episodes = record.evaluations["episode"][record.evaluations["return"] >= SOLVED]
    return np.inf if episodes.empty else float(episodes.iloc[0])


def _claim(claim: str, flags: np.ndarray, share: float, values: np.ndarray) -> Claim:
    verdict = target_met(np.mean(flags) >= share)
    return Claim(claim, f"{share_interval(flags)}; {median_interval(values)}", verdict)


def _analyse_set_ups(records: Records, _folder: Path) -> list[Claim]:
    episodes = {label: each(_solved_at, runs) for label, runs in records.items()}
    return [
        _claim(f"{label}: solved by episode 1,000, in 9 seeds of 10", at <= 1000, 0.9, at)
        for label, at in episodes.items()
    ]


def _go_on_with_eight_envs(agent: NGnetActorCritic) -> dict[str, np.ndarray]:
    agent.save(file := io.BytesIO())
    agent = type(agent).load(file, make_vec_env(CART_POLE, 8))
    agent.learn(16_000, reset_num_timesteps=False)
    return {"return_after": np.array(evaluate(agent, CART_POLE).mean_return)}


def _return_after(record: Record) -> float:
    return float(record.arrays.get("return_after", -np.inf))


def _analyse_seeds(records: Records, _folder: Path) -> list[Claim]:
    claims = []
    for name, runs in records.items():
        last = each(greedy_return, runs)
        claims.append(_claim(f"{name} ends above {COLLAPSED:.0f} in every seed", last > COLLAPSED, 1.0, last))
        if len(after := each(_return_after, runs)[last >= SOLVED]):
            claim = f"{name}, if solved, stays so through 16,000 steps on 8 envs, in 9 seeds of 10"
            claims.append(_claim(claim, after >= SOLVED, 0.9, after))
    return claims


STUDIES = [
    Study(
        "set-ups",
        {
            f"{name}, {label}": Recipe(
                CART_POLE, algorithm, {"policy": "NGnetPolicy"}, 1_000_000, evaluate_every=50
            ).replace(**changes)
            for name, algorithm in _AGENTS.items()
            for label, changes in _SET_UPS.items()
        },
        range(FIRST_SEED, FIRST_SEED + 10),
        "The NGnet agents under wrappers and on many envs, each run until it is solved",
        _analyse_set_ups,
    ),
    Study(
        "many-seeds",
        {name: RECIPES[name].replace(evaluate_every=500) for name in _AGENTS},
        range(FIRST_SEED, FIRST_SEED + 50),
        "Whether the NGnet agents ever collapse, and whether they can go on with more envs",
        _analyse_seeds,
        _go_on_with_eight_envs,
    ),
]
