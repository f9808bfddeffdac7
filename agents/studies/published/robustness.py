"""Studies of whether the NGnet agents learn the cart-pole as people really set it up, and in every seed."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import wrappers
from stable_baselines3.common.vec_env import VecEnvWrapper, VecNormalize
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from agents.batch.vec_env import make_vec_env
from agents.evaluation.scoring import evaluate
from agents.ngnet.actor_critic import NGnetActorCritic
from agents.recipes.actor_critics import CART_POLE
from agents.recipes.catalogue import RECIPES
from agents.recipes.recipe import Recipe
from agents.studies.measures import (
    FRESH_SEED,
    Measurement,
    each,
    greedy_return,
    median_interval,
    share_interval,
)
from agents.studies.records import Record, Records
from agents.studies.study import Study
from pendulum_envs.tasks.cart_pole import SOLVED_RETURN

FIRST_SEED = FRESH_SEED + 100
COLLAPSED_RETURN = -300.0
REWARD_OFFSET = 10.0
AGENTS = ("ngnet", "ae")  # recipes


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
    """An id of its own, so that the agent is scored through the wrappers too."""
    env_id = f"robustness/{make.__name__.strip('_')}-v0"
    gym.register(env_id, f"{__name__}:{make.__name__}", disable_env_checker=True)
    return env_id


class _OffsetRewards(VecEnvWrapper):
    def reset(self) -> VecEnvObs:
        return self.venv.reset()

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        return observations, rewards + REWARD_OFFSET, dones, infos


_SET_UPS: dict[str, dict[str, Any]] = {
    "bare": {},
    "VecNormalize": {"training_wrapper": VecNormalize},
    "identity wrapper": {"env_id": _registered(_identity)},
    "two frames": {"env_id": _registered(_two_frames)},
    "other units and a clock": {"env_id": _registered(_other_units)},
    "10 added to rewards": {"training_wrapper": _OffsetRewards},
    "64 envs": {"n_envs": 64, "total_timesteps": 960_000},  # the last whole round within 1,000 episodes
}


def _set_up_variants() -> dict[str, Recipe]:
    variants = {}
    for name in AGENTS:
        algorithm = RECIPES[name].algorithm
        bare = Recipe(CART_POLE, algorithm, {"policy": "NGnetPolicy"}, 1_000_000, evaluate_every=50)
        for label, changes in _SET_UPS.items():
            variants[f"{name}, {label}"] = bare.replace(**changes)
    return variants


def _solved_at(record: Record) -> float:
    """By the return alone, since an env with an id of its own gets no verdict."""
    episodes = record.evaluations["episode"][record.evaluations["return"] >= SOLVED_RETURN]
    return np.inf if episodes.empty else float(episodes.iloc[0])


def _analyse_set_ups(records: Records, _folder: Path) -> list[Measurement]:
    rows = []
    for label, runs in records.items():
        episodes = each(_solved_at, runs)
        rows.append(Measurement(f"{label}: solved by episode 1,000", share_interval(episodes <= 1000)))
        rows.append(Measurement(f"{label}: episodes until solved", median_interval(episodes)))
    return rows


def _go_on_with_eight_envs(agent: NGnetActorCritic) -> dict[str, np.ndarray]:
    file = io.BytesIO()
    agent.save(file)
    loaded = type(agent).load(file, make_vec_env(CART_POLE, 8))
    loaded.learn(16_000, reset_num_timesteps=False)
    return {"return_after": np.array(evaluate(loaded, CART_POLE).mean_return)}


def _return_after(record: Record) -> float:
    return float(record.arrays.get("return_after", -np.inf))


def _analyse_seeds(records: Records, _folder: Path) -> list[Measurement]:
    rows = []
    for name, runs in records.items():
        final = each(greedy_return, runs)
        not_collapsed = share_interval(final > COLLAPSED_RETURN)
        rows.append(Measurement(f"{name}: ends above {COLLAPSED_RETURN:.0f}", not_collapsed))
        after = each(_return_after, runs)[final >= SOLVED_RETURN]
        if len(after):
            what = f"{name}, if solved: still so after 16,000 steps on 8 envs"
            rows.append(Measurement(what, share_interval(after >= SOLVED_RETURN)))
            rows.append(Measurement(f"{name}, if solved: greedy return after those", median_interval(after)))
    return rows


STUDIES = [
    Study(
        "set-ups",
        _set_up_variants(),
        range(FIRST_SEED, FIRST_SEED + 10),
        "The NGnet agents under wrappers and on many envs, each run until it is solved",
        _analyse_set_ups,
        stop_at_return=SOLVED_RETURN,  # wrapped envs go step by step, which is slow
    ),
    Study(
        "many-seeds",
        {name: RECIPES[name].replace(evaluate_every=500) for name in AGENTS},
        range(FIRST_SEED, FIRST_SEED + 50),
        "Whether the NGnet agents ever collapse, and whether they can go on with more envs",
        _analyse_seeds,
        _go_on_with_eight_envs,
    ),
]
