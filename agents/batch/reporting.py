"""The env itself reports which episodes end, since not every algorithm tells its callbacks."""

from collections.abc import Callable
from typing import Any

from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvObs, VecEnvStepReturn, VecEnvWrapper

Episode = dict[str, Any]  # as SB3's `Monitor` gives it: the return "r", the length "l" and the time "t"


class EpisodeReporter(VecEnv):
    """A `VecEnv` that calls its `listener`, if it has one, with the episodes that end in a step."""

    listener: Callable[[list[Episode]], None] | None = None

    def report(self, episodes: list[Episode]) -> None:
        if self.listener is not None:
            self.listener(episodes)


class ReportingVecEnv(EpisodeReporter, VecEnvWrapper):
    """Makes a reporter of any monitored `VecEnv`, and changes nothing."""

    def reset(self) -> VecEnvObs:
        return self.venv.reset()

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        self.report([infos[env]["episode"] for env in dones.nonzero()[0] if "episode" in infos[env]])
        return observations, rewards, dones, infos


def find_reporter(env: VecEnv) -> EpisodeReporter | None:
    """The outermost one among the env and its wrappers."""
    while isinstance(env, VecEnvWrapper) and not isinstance(env, EpisodeReporter):
        env = env.venv
    return env if isinstance(env, EpisodeReporter) else None


def with_reporter(env: VecEnv) -> VecEnv:
    """The env itself, if it has a reporter."""
    return env if find_reporter(env) else ReportingVecEnv(env)


def reporter_of(env: VecEnv) -> EpisodeReporter:
    """As `find_reporter`, where there must be one."""
    reporter = find_reporter(env)
    if reporter is None:
        raise ValueError(f"this {type(env).__name__} reports no episodes; make it with Recipe.make_env")
    return reporter
