"""The wrappers between an env and its agent. A model file holds no env, so it must remember their names.

Nothing here resets, steps or copies an env, which may be a real rig.
"""

import contextlib
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import gymnasium as gym
from gymnasium.wrappers import NormalizeObservation
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    SubprocVecEnv,
    VecEnv,
    VecEnvWrapper,
    VecNormalize,
    VecTransposeImage,
)

from agents.batch.vec_env import NativeVecEnv

NORMALISERS = (VecNormalize, NormalizeObservation)
CUSTOM = "custom "  # before the name of any class from elsewhere, which may be a namesake of a library's
# These leave observations, actions and the time between them alone.
HARMLESS = frozenset(
    {
        # Gymnasium's, of episodes and checks
        *("TimeLimit", "Autoreset", "OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics"),
        # of rewards
        *("RewardWrapper", "TransformReward", "ClipReward", "NormalizeReward"),
        # and of rendering
        *("RecordVideo", "RenderCollection", "HumanRendering", "AddWhiteNoise", "ObstructView"),
        # SB3's
        *("Monitor", "VecMonitor", "VecCheckNan", "VecVideoRecorder", "ClipRewardEnv"),
        # Ours
        *("ReportingVecEnv", "SwingUpTraining", "FlawedTraining", "EndWhenBlank"),
    }
)
_LIBRARIES = ("gymnasium", "stable_baselines3", "sb3_contrib", "agents")
_BATCHES = (DummyVecEnv, SubprocVecEnv, NativeVecEnv)
_REPLY = "_pendulum_rl_wrappers"

Description = TypeVar("Description")
# Takes a wrapper and the env that it wraps. It may run in another process, so it and its result must pickle.
Describe = Callable[[Any, Any], Description]


class UnreachableEnvsError(ValueError):
    """The processes of a `SubprocVecEnv` cannot be asked."""


def class_name(wrapper_class: type) -> str:
    """How `trained_behind` names a wrapper. Model files store these names, so they must not change."""
    name = wrapper_class.__name__
    if wrapper_class.__module__.partition(".")[0] in _LIBRARIES:
        return name
    if _is_reward_wrapper(wrapper_class):
        return "RewardWrapper"
    for normaliser in NORMALISERS:
        if issubclass(wrapper_class, normaliser):
            return f"{CUSTOM}{name}({normaliser.__name__})"
    return CUSTOM + name


def _is_reward_wrapper(wrapper_class: type) -> bool:
    """Whether it runs `RewardWrapper`'s own `step` and `reset`, which show it nothing but the reward."""
    if not issubclass(wrapper_class, gym.RewardWrapper):
        return False
    return wrapper_class.step is gym.RewardWrapper.step and wrapper_class.reset is gym.RewardWrapper.reset


def _is_switched_off(wrapper: VecEnvWrapper) -> bool:
    """Whether one of SB3's observation wrappers has been told to leave the observations alone."""
    if type(wrapper) is VecNormalize:
        return not wrapper.norm_obs
    return type(wrapper) is VecTransposeImage and wrapper.skip


def batch_wrappers(env: VecEnv, describe: Describe[Description]) -> list[Description]:
    """Describe each wrapper around the whole batch, from the agent inwards."""
    descriptions = []
    while isinstance(env, VecEnvWrapper):
        if not _is_switched_off(env):
            descriptions.append(describe(env, env.venv))
        env = env.venv
    # A subclass of a batch can change as much as a wrapper can. Any other `VecEnv` is the env itself.
    if isinstance(env, _BATCHES) and type(env) not in _BATCHES:
        descriptions.append(describe(env, env))
    return descriptions


def wrappers_of_each_env(env: VecEnv, describe: Describe[Description]) -> list[list[Description]]:
    """For each env in the batch, describe its Gymnasium wrappers from the agent inwards."""
    batch = _batch_beneath(env)
    if isinstance(batch, DummyVecEnv):
        return [_describe_wrappers(single_env, describe) for single_env in batch.envs]
    if not isinstance(batch, SubprocVecEnv):
        return [[]]
    if not can_be_asked(batch):
        raise UnreachableEnvsError("its SubprocVecEnv is closed, or was interrupted in a step")
    visitor: Any = _Visitor(describe)
    replies = []
    for index, is_wrapped in enumerate(batch.env_is_wrapped(visitor)):
        if is_wrapped:
            replies += batch.get_attr(_REPLY, index)
            batch.env_method("__delattr__", _REPLY, indices=index)
        else:
            replies.append([])
    for reply in replies:
        if isinstance(reply, str):
            raise UnreachableEnvsError(f"a wrapper in its SubprocVecEnv cannot be read ({reply})")
    return replies


def can_be_asked(env: VecEnv) -> bool:
    """Whether `get_attr` and its like would get an answer. They do not after `SubprocVecEnv.close`."""
    batch = _batch_beneath(env)
    if not isinstance(batch, SubprocVecEnv):
        return True
    return not batch.closed and not batch.waiting and all(process.is_alive() for process in batch.processes)


def _batch_beneath(env: VecEnv) -> VecEnv:
    while isinstance(env, VecEnvWrapper):
        env = env.venv
    return env


def _describe_wrappers(env: gym.Env, describe: Describe[Description]) -> list[Description]:
    descriptions = []
    while isinstance(env, gym.Wrapper):
        descriptions.append(describe(env, env.env))
        env = env.env
    return descriptions


class _Visitor(Generic[Description]):
    """Describes an env's wrappers in the env's own process, and leaves the result there to be fetched.

    `SubprocVecEnv` has no call that lists wrappers. `str(env)` is whatever a wrapper makes of it, and
    fetching a wrapper or its class ends the process if that cannot be pickled. But `env_is_wrapped(visitor)`
    runs `isinstance(wrapper, visitor)` there, starting with the outermost wrapper.
    """

    def __init__(self, describe: Describe[Description]) -> None:
        self.describe = describe

    def __instancecheck__(self, outermost: Any) -> bool:
        try:
            vars(outermost)[_REPLY] = _describe_wrappers(outermost, self.describe)
        except Exception as error:  # which would end the process
            vars(outermost)[_REPLY] = repr(error)
        return True


def _name(wrapper: object, inner: object) -> str:
    return class_name(type(wrapper))


def wrapper_names(env: VecEnv | None) -> list[str]:
    """The `class_name` of each wrapper that any env of the batch is behind, once, from the agent inwards.

    A `VecNormalize` that leaves the observations alone is left out, and so are the wrappers in processes
    that have ended.
    """
    if env is None:
        return []
    names = batch_wrappers(env, _name)
    with contextlib.suppress(UnreachableEnvsError):
        for names_in_one_env in wrappers_of_each_env(env, _name):
            names += names_in_one_env
    return list(dict.fromkeys(names))


def trained_behind(agent: Any) -> list[str]:
    """The `wrapper_names` of the env that it last learned in, as far as the agent tells."""
    if hasattr(agent, "trained_behind"):  # our algorithms and recipes note them
        return list(agent.trained_behind)
    # SB3 notes `_last_original_obs` only behind a `VecNormalize`, unless the agent is off-policy.
    was_normalised = agent._last_original_obs is not None and not isinstance(agent, OffPolicyAlgorithm)
    space = agent.observation_space
    if not isinstance(space, gym.spaces.Box | gym.spaces.Dict) or is_image_space(space):
        return []  # only the rewards can have been normalised, since normalised pixels are floats
    normaliser = agent.get_vec_normalize_env()
    return ["VecNormalize"] if was_normalised and (normaliser is None or normaliser.norm_obs) else []


def check_has_its_normalisers(agent: BaseAlgorithm, also_present: tuple[str, ...] = ()) -> None:
    """Refuse an agent that would be given raw observations, where it learned on normalised ones."""
    present = [*wrapper_names(agent.get_env()), *also_present]
    for normaliser in NORMALISERS:
        if _is_among(normaliser, trained_behind(agent)) and not _is_among(normaliser, present):
            raise ValueError(
                f"this {type(agent).__name__} was trained behind a {normaliser.__name__}, whose statistics "
                "a model file lacks. Load it with env= that wrapper, open its folder with load_run, "
                "or pass agent.policy to do without them"
            )


def _is_among(normaliser: type, names: list[str]) -> bool:
    """Whether it or a subclass is."""
    return any(name == normaliser.__name__ or name.endswith(f"({normaliser.__name__})") for name in names)
