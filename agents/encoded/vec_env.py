"""The env of an agent behind an encoder: it shows codes, and records the steps for the encoder's training."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from agents.common.threads import torch_on_one_thread
from agents.encoded.encoder import ObservationEncoder
from agents.encoded.trainer import RecordedStep

_HIDDEN_ATTRIBUTES = ("observation_ranges", "observation_periodic")  # they describe the raw observations


class EncodedVecEnv(VecEnv):
    """Not a `VecEnvWrapper`, or the agent would find a `VecNormalize` beneath and apply it to the codes.

    :param source: the env whose observations are encoded
    :param coder: the encoder, which may change between steps
    """

    def __init__(self, source: VecEnv, coder: ObservationEncoder) -> None:
        self.source = source
        self.coder = coder
        self.normaliser = unwrap_vec_normalize(source)
        super().__init__(source.num_envs, coder.code_space, source.action_space)
        self.observations: Any = None  # the latest, as `source` gave them
        self.unnormalised: Any = None  # the same, from before any VecNormalize
        self.step_locals: dict[str, Any] = {}  # the latest `dones` and `infos`, for callbacks
        self.recording = False
        self._recorded_steps: list[RecordedStep] = []
        self._previous_unnormalised: Any = None
        self._final_observations: dict[int, np.ndarray] = {}  # of the envs whose episode has just ended

    def observe(self, observations: Any) -> np.ndarray:
        """Make these the latest observations, and return their codes."""
        self.observations = observations
        self._inputs = self.coder.reader.read(observations)
        self.unnormalised = self.normaliser.get_original_obs() if self.normaliser else observations
        with torch_on_one_thread():
            return self.coder.encode_inputs(self._inputs)

    def reset(self) -> np.ndarray:
        if self._recorded_steps:  # no return may reach across the reset
            self._recorded_steps[-1].dones[:] = True
        codes = self.observe(self.source.reset())
        self.reset_infos = self.source.reset_infos
        return codes

    def step_async(self, actions: np.ndarray) -> None:
        self.source.step_async(actions)

    def step_wait(self) -> VecEnvStepReturn:
        self._previous_unnormalised = self.unnormalised
        previous_inputs = self._inputs
        observations, rewards, dones, infos = self.source.step_wait()
        codes = self.observe(observations)
        next_codes = codes.copy()
        terminated = dones.copy()
        ended = [env for env in dones.nonzero()[0].tolist() if "terminal_observation" in infos[env]]
        self._final_observations = {env: infos[env]["terminal_observation"] for env in ended}
        if ended:
            infos = list(infos)
            next_codes[ended] = self.coder.encode(np.stack(list(self._final_observations.values())))
            for env in ended:
                infos[env] = infos[env] | {"terminal_observation": next_codes[env]}
                terminated[env] = not infos[env].get("TimeLimit.truncated", False)
        if self.recording:
            step = RecordedStep(previous_inputs, next_codes, rewards.copy(), dones.copy(), terminated)
            self._recorded_steps.append(step)
        self.step_locals = {"dones": dones, "infos": infos}
        return codes, rewards, dones, infos

    @property
    def steps_recorded(self) -> int:
        """Of all envs together."""
        return len(self._recorded_steps) * self.num_envs

    def take_recorded_steps(self) -> list[RecordedStep]:
        steps = self._recorded_steps
        self._recorded_steps = []
        return steps

    def raw_transition(self) -> tuple[np.ndarray, np.ndarray]:
        """The observations before and after the latest step, from before any `VecNormalize`."""
        next_observations = self.unnormalised.copy()
        for env, final in self._final_observations.items():
            next_observations[env] = self.normaliser.unnormalize_obs(final) if self.normaliser else final
        return self._previous_unnormalised, next_observations

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        return self.source.seed(seed)

    def close(self) -> None:
        self.source.close()

    def has_attr(self, attr_name: str) -> bool:
        return attr_name not in _HIDDEN_ATTRIBUTES and self.source.has_attr(attr_name)

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return self.source.get_attr(attr_name, indices)

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        self.source.set_attr(attr_name, value, indices)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list:
        return self.source.env_method(method_name, *args, indices=indices, **kwargs)

    def env_is_wrapped(self, wrapper_class: type[gym.Wrapper], indices: VecEnvIndices = None) -> list[bool]:
        return self.source.env_is_wrapped(wrapper_class, indices)
