"""What an agent was trained behind. A model file holds no env, so it must remember that for itself."""

import re
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, VecNormalize

from agents.batch.vec_env import NativeVecEnv

NORMALISERS = ("VecNormalize", "NormalizeObservation")


def wrapper_names(env: VecEnv | None) -> list[str]:
    """The names of the wrappers' classes, from the agent inwards, also of those in other processes.

    A `VecNormalize` that leaves the observations alone is left out.
    """
    names = []
    while isinstance(env, VecEnvWrapper):
        if type(env) is not VecNormalize or env.norm_obs:
            names.append(type(env).__name__)
        env = env.venv
    if env is None or isinstance(env, NativeVecEnv):
        return names
    for text in dict.fromkeys(env.env_method("__str__")):  # as in <Monitor<TimeLimit<CartPoleEnv<id>>>>
        layers = re.findall(r"<(\w+)(?=<)", text)
        has_id = not text.rstrip(">").endswith(" instance")
        names += [name for name in (layers[:-1] if has_id else layers) if name not in names]
    return names


def trained_behind(agent: Any) -> list[str]:
    """The `wrapper_names` of the env that it last learned in, as far as the agent tells."""
    if hasattr(agent, "trained_behind"):  # our algorithms and recipes note them
        return list(agent.trained_behind)
    # SB3 notes `_last_original_obs` only behind a `VecNormalize`, unless the agent is off-policy.
    was_normalised = agent._last_original_obs is not None and not isinstance(agent, OffPolicyAlgorithm)
    normaliser = agent.get_vec_normalize_env()
    return ["VecNormalize"] if was_normalised and (normaliser is None or normaliser.norm_obs) else []


def check_has_its_normalisers(agent: BaseAlgorithm, also_present: tuple[str, ...] = ()) -> None:
    """Refuse an agent that would be given raw observations, where it learned on normalised ones."""
    present = {*wrapper_names(agent.get_env()), *also_present}
    for name in trained_behind(agent):
        if name in NORMALISERS and name not in present:
            raise ValueError(
                f"this {type(agent).__name__} was trained behind a {name}, whose statistics a model file "
                "lacks. Load it with env= that wrapper, open its folder with load_run, "
                "or pass agent.policy to do without them"
            )
