"""Each wrapper between an env and its agent goes inside the file, is known to be harmless, or is refused."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from stable_baselines3.common.base_class import BaseAlgorithm

from agents.common.wrappers import (
    CUSTOM,
    HARMLESS,
    UnreachableEnvsError,
    batch_wrappers,
    check_has_its_normalisers,
    class_name,
    trained_behind,
    wrappers_of_each_env,
)
from agents.export.stages import ChannelsFirst, Normalise, Stage

# The names are those of `class_name`, so no subclass or namesake is among them.
CARRIED = frozenset({"VecNormalize", "NormalizeObservation", "VecTransposeImage", "RepeatAction"})
_OTHERWISE = "export agent.policy, and do that wrapper's work around the file"


class Wrapper(NamedTuple):
    """What export needs to know of one wrapper."""

    name: str
    changed_space: str | None = None  # "observations" or "actions"
    stage: Stage | None = None
    repeats: int = 1  # steps of the inner env for each action
    is_new: bool = False  # a normaliser whose statistics have not seen a step


class Carried(NamedTuple):
    """What the wrappers add to an export."""

    stages: list[Stage]  # from the env outwards
    repeats: int  # steps of the env for each action


def harmless_names(declared: Iterable[type | str]) -> frozenset[str]:
    """Those of `HARMLESS`, and those of the user's wrappers."""
    if isinstance(declared, type | str):
        raise TypeError(f"harmless must be a list of wrappers' classes or their names, got {declared!r}")
    names = set()
    for wrapper in declared:
        if isinstance(wrapper, type):
            names.add(class_name(wrapper))
        elif isinstance(wrapper, str):
            names |= {wrapper, CUSTOM + wrapper}
        else:
            raise TypeError(f"harmless takes wrappers' classes or their names, got {wrapper!r}")
    if names & CARRIED:
        raise ValueError(f"{min(names & CARRIED)} is not harmless: export takes it into the file")
    return HARMLESS | names


def carry_wrappers(agent: BaseAlgorithm, harmless: frozenset[str] = HARMLESS) -> Carried:
    """Raises an error unless the file can do all that the agent's wrappers do."""
    around_batch, around_each_env = _present_wrappers(agent)
    chains = [_without_harmless([*around_batch, *wrappers], harmless) for wrappers in around_each_env]
    _check_all_alike(chains)
    wrappers = chains[0]  # each env has statistics of its own in `NormalizeObservation`; we take the first's
    _check_none_is_lost(agent, wrappers, harmless)
    stages = []
    repeats = 1
    for wrapper in reversed(wrappers):
        repeats *= wrapper.repeats
        if wrapper.stage is not None:
            stages.append(wrapper.stage)
    return Carried(stages, repeats)


def _present_wrappers(agent: BaseAlgorithm) -> tuple[list[Wrapper], list[list[Wrapper]]]:
    """Those around the batch, and those around each env. Without envs, the agent must remember its own."""
    env = agent.get_env()
    around_batch = []
    obstacle = "it has no env"
    if env is not None:
        around_batch = batch_wrappers(env, _describe)
        try:
            return around_batch, wrappers_of_each_env(env, _describe)
        except UnreachableEnvsError as error:
            obstacle = str(error)
    if hasattr(agent, "trained_behind"):
        return around_batch, [[]]
    check_has_its_normalisers(agent)  # which may know more
    raise ValueError(
        f"cannot export this {type(agent).__name__}: {obstacle}, and the model does not tell which wrappers "
        "it was trained behind. Give it an env that is wrapped as in training, with load(..., env=) or "
        "set_env; or export agent.policy, which takes what predict takes"
    )


def _describe(wrapper: Any, inner: Any) -> Wrapper:
    name = class_name(type(wrapper))
    space = inner.observation_space
    if name == "VecNormalize":
        stage = Normalise(space, wrapper.obs_rms, wrapper.epsilon, wrapper.clip_obs)
        return Wrapper(name, stage=stage, is_new=_is_new(wrapper.obs_rms, wrapper.num_envs))
    if name == "NormalizeObservation":
        stage = Normalise(space, wrapper.obs_rms, wrapper.epsilon)
        return Wrapper(name, stage=stage, is_new=_is_new(wrapper.obs_rms, 1))
    if name == "VecTransposeImage":
        return Wrapper(name, stage=ChannelsFirst(space))
    if name == "RepeatAction":
        return Wrapper(name, repeats=int(wrapper.num_repeats))
    if wrapper.action_space != inner.action_space:
        return Wrapper(name, changed_space="actions")
    if wrapper.observation_space.shape != space.shape:
        return Wrapper(name, changed_space="observations")
    return Wrapper(name)


def _is_new(statistics: Any, n_envs: int) -> bool:
    """Whether they have seen one reset at the most. Those that were assigned have seen nothing, but count."""
    if statistics.count < 1:
        return bool((statistics.mean == 0).all() and (statistics.var == 1).all())
    return statistics.count < n_envs + 1


def _without_harmless(wrappers: list[Wrapper], harmless: frozenset[str]) -> list[Wrapper]:
    """Those that the file carries. Any other must be harmless."""
    for wrapper in wrappers:
        if wrapper.changed_space:
            raise ValueError(
                f"cannot export {wrapper.name}, which changes the {wrapper.changed_space}. "
                f"Instead, {_OTHERWISE}"
            )
        if wrapper.name not in CARRIED and wrapper.name not in harmless:
            raise ValueError(
                f"cannot export {wrapper.name}, which may change observations or actions. "
                f"{_advice(wrapper.name)}"
            )
    return [wrapper for wrapper in wrappers if wrapper.name in CARRIED]


def _advice(name: str) -> str:
    name = name.removeprefix(CUSTOM)
    return (
        f'If it leaves both alone, say so with harmless=["{name}"] (--harmless "{name}"). '
        f"If not, {_OTHERWISE}"
    )


def _check_all_alike(chains: list[list[Wrapper]]) -> None:
    def summary(wrappers: list[Wrapper]) -> list[str]:
        return [each.name if each.repeats == 1 else f"{each.name}({each.repeats})" for each in wrappers]

    for index, chain in enumerate(chains):
        if summary(chain) != summary(chains[0]):
            raise ValueError(
                f"cannot export envs that are wrapped differently: env 0 is behind {summary(chains[0])}, "
                f"and env {index} behind {summary(chain)}. Use set_env with the env that the file is for"
            )


def _check_none_is_lost(agent: BaseAlgorithm, carried: list[Wrapper], harmless: frozenset[str]) -> None:
    """A model file keeps neither its wrappers nor their statistics."""
    check_has_its_normalisers(agent)
    subject = f"this {type(agent).__name__}"
    carried_names = {wrapper.name for wrapper in carried}
    for name in trained_behind(agent):
        if name in CARRIED and name not in carried_names:
            raise ValueError(
                f"{subject} was trained behind a {name}, which it lacks now. "
                "Give it an env that is wrapped as in training, with load(..., env=) or set_env"
            )
        if name not in CARRIED and name not in harmless:
            raise ValueError(
                f"{subject} was trained behind {name}, which may change observations or actions. "
                f"{_advice(name)}"
            )
    for wrapper in carried:
        if wrapper.is_new and agent.num_timesteps > 0:
            raise ValueError(
                f"{subject} has learned, but its {wrapper.name} is new: a model file lacks the statistics. "
                "Give it the wrapper from its training, or that wrapper's obs_rms"
            )
