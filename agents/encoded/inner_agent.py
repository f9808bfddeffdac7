"""The agent inside an `EncodedAgent`: which settings are its own, and how it is built and loaded."""

import copy
import io
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from agents.common.settings import settings_of
from agents.planning.imitation import PlanImitation

SHARED_SETTINGS = ("seed", "verbose", "tensorboard_log")  # an `EncodedAgent` passes these on
_IMAGE_AND_DICT_POLICIES = ("CnnPolicy", "CnnLstmPolicy", "MultiInputPolicy", "MultiInputLstmPolicy")
# The settings of `AEActorCritic` that have no meaning here, and why.
NGNET_SETTINGS = {
    "raw_actor": "an SB3 algorithm gives its actor and its critic the same observation",
    "code_grid": "only an NGnet has a grid",
    **dict.fromkeys(("refit", "refit_states", "refit_window", "ridge"), "only an NGnet's critic is refitted"),
}


def check_algorithm(algorithm: object) -> None:
    """Refuse what cannot learn behind an encoder."""
    if not (isinstance(algorithm, type) and issubclass(algorithm, BaseAlgorithm)):
        raise TypeError(
            "EncodedAgent builds the agent itself: pass its class, such as PPO, and its settings in "
            f"agent_kwargs; got {algorithm!r}"
        )
    if issubclass(algorithm, PlanImitation):
        raise TypeError("PlanImitation plans on the state, so it cannot learn from a code")


def refuse_settings(algorithm: type[BaseAlgorithm], names: Iterable[str]) -> None:
    """Raise an error for the first of these, which an `EncodedAgent` lacks, and say where it belongs."""
    for name in sorted(names):
        if name in NGNET_SETTINGS:
            raise TypeError(f"{name} cannot apply to {algorithm.__name__}: {NGNET_SETTINGS[name]}")
        if name in settings_of(algorithm):
            raise TypeError(f"{name} is a setting of {algorithm.__name__}: pass it in agent_kwargs")
        raise TypeError(f"EncodedAgent has no setting {name} around {algorithm.__name__}")


def build_agent(
    algorithm: type[BaseAlgorithm],
    env: VecEnv | None,
    agent_kwargs: dict[str, Any] | None,
    shared_settings: dict[str, Any],
) -> BaseAlgorithm:
    if not isinstance(agent_kwargs, dict | None):
        raise TypeError(f"agent_kwargs must be a dict, got {agent_kwargs!r}")
    settings = copy.deepcopy(agent_kwargs or {})  # SB3 writes into the dicts that it is given
    misplaced = sorted(settings.keys() & {"env", "device", *SHARED_SETTINGS})
    if misplaced:
        raise TypeError(f"pass {', '.join(misplaced)} to EncodedAgent itself, not in agent_kwargs")
    settings.setdefault("policy", next(iter(algorithm.policy_aliases), "MlpPolicy"))
    if settings["policy"] in _IMAGE_AND_DICT_POLICIES:
        raise ValueError(f"the agent sees a code, which {settings['policy']} cannot read; leave policy out")
    return algorithm(env=env, device="cpu", **shared_settings, **settings)


@dataclass
class StoredAgent:
    """The inner agent's own model file, and the arguments of `load` that are meant for it."""

    file: bytes
    custom_objects: dict[str, Any]
    settings: dict[str, Any]

    def load(self, algorithm: type[BaseAlgorithm], env: VecEnv | None) -> BaseAlgorithm:
        unknown = sorted(self.settings.keys() - settings_of(algorithm))
        if unknown:
            raise TypeError(f"neither EncodedAgent nor {algorithm.__name__} has {', '.join(unknown)}")
        return algorithm.load(io.BytesIO(self.file), env, "cpu", self.custom_objects, **self.settings)
