"""What an agent behind a coder is given: an env that shows codes, and a replay buffer that holds none."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch as th
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from agents.common.threads import torch_on_one_thread
from agents.encoded.coder import Coder
from agents.encoded.trainer import Step

_OF_RAW_OBSERVATIONS = ("observation_ranges", "observation_periodic")


class CodedEnv(VecEnv):
    """Not a `VecEnvWrapper`, or the agent would find a `VecNormalize` beneath and apply it to codes."""

    def __init__(self, source: VecEnv, coder: Coder) -> None:
        self.source, self.coder, self.normaliser = source, coder, unwrap_vec_normalize(source)
        super().__init__(source.num_envs, coder.code_space, source.action_space)
        self.observations: Any = None  # the latest, raw
        self.unnormalised: Any = None  # and from before any VecNormalize
        self.outcome: dict[str, Any] = {}  # of the latest step
        self.recording = False
        self._steps: list[Step] = []

    def show(self, observations: Any) -> np.ndarray:
        """Make these the latest observations, and return their codes."""
        self.observations, self._inputs = observations, self.coder.reader.read(observations)
        self.unnormalised = self.normaliser.get_original_obs() if self.normaliser else observations
        with torch_on_one_thread():
            return self.coder.encode_inputs(self._inputs)

    def reset(self) -> np.ndarray:
        if self._steps:
            self._steps[-1].dones[:] = True
        codes = self.show(self.source.reset())
        self.reset_infos = self.source.reset_infos
        return codes

    def step_async(self, actions: np.ndarray) -> None:
        self.source.step_async(actions)

    def step_wait(self) -> VecEnvStepReturn:
        self._before, inputs = self.unnormalised, self._inputs
        observations, rewards, dones, infos = self.source.step_wait()
        codes = self.show(observations)
        next_codes, terminated = codes.copy(), dones.copy()
        ended = [env for env in dones.nonzero()[0].tolist() if "terminal_observation" in infos[env]]
        self._finals = {env: infos[env]["terminal_observation"] for env in ended}
        if ended:
            infos = list(infos)
            next_codes[ended] = self.coder.encode(np.stack(list(self._finals.values())))
            for env in ended:
                infos[env] = infos[env] | {"terminal_observation": next_codes[env]}
                terminated[env] = not infos[env].get("TimeLimit.truncated", False)
        if self.recording:
            self._steps.append(Step(inputs, next_codes, rewards.copy(), dones.copy(), terminated))
        self.outcome = {"dones": dones, "infos": infos}
        return codes, rewards, dones, infos

    @property
    def steps_recorded(self) -> int:
        return len(self._steps) * self.num_envs

    def take_steps(self) -> list[Step]:
        steps, self._steps = self._steps, []
        return steps

    def raw_transition(self) -> tuple[np.ndarray, np.ndarray]:
        """The observations before and after the latest step, as the env itself gave them."""
        after = self.unnormalised.copy()
        for env, final in self._finals.items():
            after[env] = self.normaliser.unnormalize_obs(final) if self.normaliser else final
        return self._before, after

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        return self.source.seed(seed)

    def close(self) -> None:
        self.source.close()

    def has_attr(self, attr_name: str) -> bool:
        return attr_name not in _OF_RAW_OBSERVATIONS and self.source.has_attr(attr_name)

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return self.source.get_attr(attr_name, indices)

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        self.source.set_attr(attr_name, value, indices)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list:
        if method_name == "__str__":  # `wrapper_names` asks so; no wrapper stands between code and agent
            return [f"<{type(self).__name__} instance>" for _ in self._get_indices(indices)]
        return self.source.env_method(method_name, *args, indices=indices, **kwargs)

    def env_is_wrapped(self, wrapper_class: Any, indices: VecEnvIndices = None) -> list[bool]:
        return self.source.env_is_wrapped(wrapper_class, indices)


class CodedReplay:
    """Stands before a buffer of raw observations, and encodes each sample as it is drawn: none is stale."""

    def __init__(self, raw: ReplayBuffer, coder: Coder, env: CodedEnv | None) -> None:
        self.raw, self.coder, self.env = raw, coder, env

    def __getattr__(self, name: str) -> Any:
        if name == "raw":  # while it is being copied
            raise AttributeError(name)
        return getattr(self.raw, name)

    def add(self, _codes: Any, _next_codes: Any, actions: Any, rewards: Any, dones: Any, infos: Any) -> None:
        assert self.env
        rewards = self.env.normaliser.get_original_reward() if self.env.normaliser else rewards
        self.raw.add(*self.env.raw_transition(), actions, rewards, dones, infos)

    def sample(self, batch_size: int, env: None = None) -> ReplayBufferSamples:
        samples = self.raw.sample(batch_size, self.env.normaliser if self.env else None)
        both = np.concatenate([samples.observations.numpy(), samples.next_observations.numpy()])
        codes, next_codes = th.from_numpy(self.coder.encode(both)).chunk(2)
        return samples._replace(observations=codes, next_observations=next_codes)
