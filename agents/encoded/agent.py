"""An autoencoder before any SB3 algorithm: what `AEStateWrapper(PPO, env)` makes."""

import copy
import inspect
import io
from collections.abc import Iterable
from typing import Any, ClassVar, Self

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm, maybe_make_env
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.save_util import load_from_pkl, save_to_pkl
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback
from stable_baselines3.common.vec_env import unwrap_vec_normalize

from agents.autoencoder.algorithm import AGENT_FILE, AEStateWrapper
from agents.autoencoder.settings import MAX_WIDTH
from agents.autoencoder.state_buffer import StateBuffer
from agents.common.algorithm import Algorithm, DivergenceError, ModelPath, check_model_file, settings_of
from agents.common.callbacks import listed, needs_every_step
from agents.common.storage import FORMAT_VERSION
from agents.common.threads import torch_on_one_thread
from agents.encoded.callback_relay import EpisodeRelay, Relay
from agents.encoded.coder import Coder, EncodedPolicy
from agents.encoded.readers import make_reader
from agents.encoded.trainer import Step, Trainer
from agents.encoded.vec_env import CodedEnv, CodedReplay
from agents.ngnet.ranges import published
from agents.planning.imitation import PlanImitation
from pendulum_envs.checks import check_choice, check_count, check_size

SETTLING_UPDATES = 50  # the encoder's rate is a half after this many, a third after twice as many, ...
_SHARED = ("seed", "verbose", "tensorboard_log")  # with the agent
_OF_THE_NGNET = {
    "raw_actor": "an SB3 algorithm gives its actor and its critic the same observation",
    **dict.fromkeys(("refit", "refit_states", "refit_window", "ridge"), "only an NGnet's critic is refitted"),
    "code_grid": "only an NGnet has a grid",
}


class EncodedAgent(AEStateWrapper, encoder_before="algorithm"):
    """`agent` learns on codes. Between its rollouts the encoder is trained, once for `update_every` steps.

    The attributes that it lacks itself, such as `num_timesteps` and `gamma`, are the agent's.
    docs/autoencoder.md describes the settings.
    """

    fixed_settings: ClassVar[tuple[str, ...]] = (
        *("agent_kwargs", "latent_dim", "hidden_units", "frames", "image_grid", "trig"),
        *("selection", "buffer_states", "device"),
    )
    policy: EncodedPolicy
    policy_class: type[BaseAlgorithm]  # type: ignore[assignment]
    observation_space: spaces.Box

    def __init__(
        self,
        policy: type[BaseAlgorithm],
        env: GymEnv | str | None,
        *,
        agent_kwargs: dict[str, Any] | None = None,
        latent_dim: int = 8,
        hidden_units: int = 64,
        frames: int | None = None,
        image_grid: tuple[int, int] | None = None,
        trig: bool = True,
        single_pass: bool = True,
        state_buffer: bool = True,
        value_head: bool = True,
        selection: str = "latest",
        encoder: str = "autoencoder",
        update_every: int = 2000,
        freeze_after: int | None = 50,
        encoder_learning_rate: float = 3e-3,
        batch_size: int = 128,
        train_states: int = 2048,
        buffer_states: int = 10_000,
        target_error: float = 1e-3,
        max_passes: int = 10,
        reconstruction_weight: float = 1.0,
        tensorboard_log: str | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: th.device | str = "auto",
        _init_setup_model: bool = True,
    ) -> None:
        # BaseAlgorithm's constructor is left out: its counters would hide the agent's.
        check_not_misplaced(policy, ())
        check_choice("device", str(device), ("auto", "cpu"))
        self.policy_class, self.agent_kwargs, self.device = policy, agent_kwargs, th.device("cpu")
        self.latent_dim, self.hidden_units = latent_dim, hidden_units
        self.frames, self.image_grid, self.trig = frames, image_grid, trig
        self.single_pass, self.state_buffer, self.value_head = single_pass, state_buffer, value_head
        self.selection, self.encoder = selection, encoder
        self.update_every, self.freeze_after = update_every, freeze_after
        self.encoder_learning_rate, self.batch_size = encoder_learning_rate, batch_size
        self.train_states, self.buffer_states = train_states, buffer_states
        self.target_error, self.max_passes = target_error, max_passes
        self.reconstruction_weight = reconstruction_weight
        self.tensorboard_log, self.verbose, self.seed = tensorboard_log, verbose, seed
        self.saved_by, self.format_version, self.encoder_updates = self.algorithm_name, FORMAT_VERSION, 0
        self.env = None if env is None else self._wrap_env(maybe_make_env(env, verbose), verbose)
        self._vec_normalize_env = unwrap_vec_normalize(self.env)  # type: ignore[arg-type]
        self._last_obs = None  # raw; kept here while there is no env
        self._last_original_obs = None  # as in SB3: only behind a VecNormalize, which is how export tells
        if self.env is not None:
            self.observation_space, self.action_space = self.env.observation_space, self.env.action_space  # type: ignore[assignment]
            self.n_envs = self.env.num_envs
        elif _init_setup_model:
            raise ValueError("AEStateWrapper needs an env, since the encoder is built for its observations")
        if _init_setup_model:
            self._setup_model()

    @classmethod
    def _check_arguments(cls, policy: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if len(args) + ("env" in kwargs) > 1:
            raise TypeError("only the env follows the algorithm; its policy and settings go in agent_kwargs")
        check_not_misplaced(policy, kwargs)

    def __getattr__(self, name: str) -> Any:
        if "agent" not in vars(self) or not hasattr(self.agent, name):
            raise AttributeError(f"{self.algorithm_name} has no attribute {name}")
        return getattr(self.agent, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _OF_THE_NGNET:
            check_not_misplaced(self.policy_class, [name])
        if "policy" in vars(self) and name not in vars(self) and hasattr(self.agent, name):
            follows = isinstance(self.agent, Algorithm) or name == "learning_rate"
            if name in settings_of(self.policy_class) and not follows:  # SB3 keeps copies of its settings
                raise ValueError(
                    f"{self.policy_class.__name__} would not follow a new {name}: give it to load"
                )
            setattr(self.agent, name, value)
            if name == "learning_rate":
                self.agent._setup_lr_schedule()
        else:
            super().__setattr__(name, value)

    def _check_settings(self) -> None:
        if not isinstance(self.observation_space, spaces.Box):
            raise TypeError(f"AEStateWrapper encodes Box observations, got {self.observation_space}")
        self._check_encoder_settings()
        check_count("update_every", self.update_every)
        if self.selection != "latest" and not self.state_buffer:
            raise ValueError("selection chooses what the buffer keeps, so it needs state_buffer=True")
        if self.frames is not None:
            check_count("frames", self.frames)
        if self.image_grid is not None:
            check_size("image_grid", self.image_grid, 1, MAX_WIDTH)

    def _apply_setting(self, name: str) -> None:
        if name in _SHARED:
            setattr(self.agent, name, getattr(self, name))
        super()._apply_setting(name)

    # Building.

    def _setup_model(self) -> None:
        self._check_settings()
        self.set_random_seed(self.seed)
        stored = vars(self).pop(AGENT_FILE, None)
        if stored is None:
            self._layout = self._frames_and_angles()
        reader = make_reader(self.observation_space, self._layout[0], self.image_grid, self._layout[1])
        coder = Coder(reader, self.latent_dim, self.hidden_units)
        self.trainer = Trainer(coder, self.latent_dim, self.hidden_units)
        self._coded_env = None if self.env is None else CodedEnv(self.env, coder)
        if stored is None:
            self._kept_states = StateBuffer(self.buffer_states, reader.frames * reader.size, self.selection)
            self._take(self._new_agent())
        else:
            self._take(self.policy_class.load(io.BytesIO(stored), self._coded_env, "cpu"))

    def _frames_and_angles(self) -> tuple[int, list[bool] | None]:
        """As far as the env tells."""
        env, space, frames = self.env, self.observation_space, self.frames
        assert env is not None
        if frames is None and env.has_attr("frame_stack"):
            frames = space.shape[0] if space.shape[:-2] == (env.get_attr("frame_stack", [0])[0],) else None
        angles = published(env, "observation_periodic") if self.trig and len(space.shape) == 1 else None
        return frames or 1, None if angles is None else [bool(angle) for angle in angles]

    def _new_agent(self) -> BaseAlgorithm:
        if not isinstance(self.agent_kwargs, dict | None):
            raise TypeError(f"agent_kwargs must be a dict, got {self.agent_kwargs!r}")
        settings = copy.deepcopy(self.agent_kwargs or {})  # SB3 writes into the dicts that it is given
        if ours := sorted(settings.keys() & {"env", "device", *_SHARED}):
            raise TypeError(f"pass {', '.join(ours)} to AEStateWrapper itself, not in agent_kwargs")
        settings.setdefault("policy", next(iter(self.policy_class.policy_aliases), "MlpPolicy"))
        if settings["policy"] in ("CnnPolicy", "CnnLstmPolicy", "MultiInputPolicy", "MultiInputLstmPolicy"):
            raise ValueError(
                f"the agent sees a code, which {settings['policy']} cannot read; leave policy out"
            )
        shared = {name: getattr(self, name) for name in _SHARED}
        return self.policy_class(env=self._coded_env, device="cpu", **shared, **settings)

    def _take(self, agent: BaseAlgorithm) -> None:
        vars(self).pop("policy", None)
        self.agent, coder = agent, self.trainer.coder
        if isinstance(agent, OffPolicyAlgorithm):
            assert agent.replay_buffer_class
            raw = agent.replay_buffer_class(
                agent.buffer_size,
                self.observation_space,
                self.action_space,
                device="cpu",
                n_envs=self.n_envs,
                optimize_memory_usage=agent.optimize_memory_usage,
                **agent.replay_buffer_kwargs,
            )
            agent.replay_buffer = CodedReplay(raw, coder, self._coded_env)  # type: ignore[assignment]
        self.policy = EncodedPolicy(self.observation_space, self.action_space, coder, agent.policy)

    # What an SB3 algorithm does.

    def predict(self, observation: Any, *args: Any, **kwargs: Any) -> Any:
        return self.agent.predict(self.encode(observation), *args, **kwargs)

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int | None = None,
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """`log_interval` and `tb_log_name` are by default the agent's own."""
        if (env := self._coded_env) is None:
            raise ValueError("the model has no env: pass one to load() or set_env()")
        if not self._seeded:  # the global generator may have been seeded since
            self.set_random_seed()
        # The encoder may have been given other weights since the last step.
        self.agent._last_obs = None if self._last_obs is None else env.show(self._last_obs)
        relay = (Relay if any(map(needs_every_step, listed(callback))) else EpisodeRelay)(
            lambda: self._init_callback(callback, progress_bar),
            self._train_encoder_if_due,
            lambda: env.outcome,
        )
        logging: dict[str, Any] = {"log_interval": log_interval, "tb_log_name": tb_log_name}
        logging = {name: value for name, value in logging.items() if value is not None}
        try:
            self.agent.learn(total_timesteps, relay, reset_num_timesteps=reset_num_timesteps, **logging)
        finally:
            self._note_observations(env)
        return self

    def _note_observations(self, env: CodedEnv) -> None:
        normalises = env.normaliser and env.normaliser.norm_obs
        self._last_obs, self._last_original_obs = env.observations, env.unnormalised if normalises else None

    def set_env(self, env: GymEnv, force_reset: bool = True) -> None:
        super().set_env(env, force_reset)
        assert self.env is not None
        self._coded_env = CodedEnv(self.env, self.trainer.coder)
        self.agent.set_env(self._coded_env, force_reset)
        if isinstance(replay := getattr(self.agent, "replay_buffer", None), CodedReplay):
            replay.env = self._coded_env

    def set_random_seed(self, seed: int | None = None) -> None:
        if seed is not None and "agent" in vars(self):
            self.agent.set_random_seed(seed)
        super().set_random_seed(seed)
        self._rng = self._rng.spawn(2)[1]  # not the stream of an agent with the same seed

    def set_logger(self, logger: Logger) -> None:
        self.agent.set_logger(logger)

    def dump_logs(self) -> None:
        self.agent.dump_logs()

    # Training the encoder.

    def _train_encoder_if_due(self) -> None:
        env = self._coded_env
        assert env is not None
        left = np.inf if self.freeze_after is None else self.freeze_after - self.encoder_updates
        env.recording = left > 0
        if not env.recording or env.steps_recorded < self.update_every:
            return
        due = int(min(env.steps_recorded // self.update_every, left))
        with torch_on_one_thread(), th.enable_grad():  # ARS learns with gradients off
            latest = self._keep(env.take_steps())
            for _ in range(due):
                self._update_encoder(self._kept_states if self.state_buffer else latest)
        self.agent._last_obs = env.show(env.observations)

    def _keep(self, steps: list[Step]) -> StateBuffer:
        """Returns the buffer that they went into."""
        inputs = th.cat([step.inputs for step in steps])
        returns = self.trainer.lambda_returns(steps, getattr(self.agent, "gamma", 0.99)).ravel()
        rows = inputs.flatten(1).numpy()
        if not (np.isfinite(rows).all() and np.isfinite(returns).all()):
            raise DivergenceError("learning diverged: an observation or a reward is not finite")
        errors = self.trainer.reconstruction_errors(inputs) if self.selection == "error" else None
        buffer = self._kept_states if self.state_buffer else StateBuffer(*rows.shape)
        buffer.add(rows, returns, self._rng, errors)
        return buffer

    def _update_encoder(self, buffer: StateBuffer) -> None:
        trainer, coder = self.trainer, self.trainer.coder
        rows, targets, places = buffer.sample(self.train_states, self._rng)
        inputs = th.from_numpy(rows).float().reshape(len(rows), coder.reader.frames, -1)
        returns, earlier_codes = th.from_numpy(targets).float(), th.from_numpy(coder.encode_inputs(inputs))
        before = {name: values.clone() for name, values in trainer.state_dict().items()}
        trainer.fit_scales(inputs, returns, share=1 / (self.encoder_updates + 1))
        if self.encoder == "pca":
            trainer.fit_principal_components(inputs)
        else:
            if not self.encoder_updates:  # the value head reads the whitened code
                trainer.whiten(inputs, earlier_codes)
            if not self._train_passes(inputs, returns) < 1e12:
                trainer.load_state_dict(before)
                trainer.optimizer.state.clear()
                raise DivergenceError(
                    f"the encoder diverged; lower encoder_learning_rate ({self.encoder_learning_rate})"
                )
        trainer.whiten(inputs, earlier_codes)
        self.encoder_updates += 1
        if self.selection == "error":
            buffer.reprioritise(places, trainer.reconstruction_errors(inputs))

    def _train_passes(self, inputs: th.Tensor, returns: th.Tensor) -> float:
        rate = self.encoder_learning_rate / (1 + self.encoder_updates / SETTLING_UPDATES)
        for _ in range(1 if self.single_pass else self.max_passes):
            order = self._rng.permutation(len(inputs))
            targets = returns[order] if self.value_head else None
            error = self.trainer.train_pass(
                inputs[order], targets, rate, self.batch_size, self.reconstruction_weight
            )
            if error < self.target_error:
                break
        self.logger.record("train/reconstruction_error", error)
        return error

    # Storing.

    @property
    def replay_buffer(self) -> Any:
        """An off-policy agent's, which holds raw observations."""
        return self.agent.replay_buffer.raw  # type: ignore[attr-defined]

    def save_replay_buffer(self, path: ModelPath) -> None:
        save_to_pkl(path, self._replay().raw, self.verbose)

    def load_replay_buffer(self, path: ModelPath) -> None:
        replay, raw = self._replay(), load_from_pkl(path, self.verbose)
        if (space := getattr(raw, "observation_space", None)) != self.observation_space:
            raise ValueError(f"the replay buffer must hold {self.observation_space}, but holds {space}")
        replay.raw, raw.device = raw, self.device

    def _replay(self) -> CodedReplay:
        if not isinstance(replay := getattr(self.agent, "replay_buffer", None), CodedReplay):
            raise TypeError(f"{self.policy_class.__name__} has no replay buffer")
        return replay

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_coded_env"]

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        of_the_agent = [f"agent.{name}" for name in self.agent._get_torch_save_params()[0]]
        return ["trainer", "trainer.optimizer", *of_the_agent], []

    def _agent_as_file(self) -> bytes:
        self.agent.save(file := io.BytesIO())
        return file.getvalue()

    def save(
        self, path: ModelPath, exclude: Iterable[str] | None = None, include: Iterable[str] | None = None
    ) -> None:
        if self._coded_env is not None and self._coded_env.observations is not None:  # from a callback
            self._note_observations(self._coded_env)
        vars(self)[AGENT_FILE] = self._agent_as_file()
        try:
            super().save(path, exclude, include)
        finally:
            del vars(self)[AGENT_FILE]

    @classmethod
    def load(
        cls,
        path: ModelPath,
        env: GymEnv | None = None,
        device: th.device | str = "auto",
        custom_objects: dict[str, Any] | None = None,
        print_system_info: bool = False,
        force_reset: bool = True,
        **kwargs: Any,
    ) -> Self:
        """Keywords and custom objects that are not the wrapper's own go to the agent's `load`."""
        if AGENT_FILE not in (stored := check_model_file(path, cls)):
            raise ValueError(f"{path} is a model of NGnetPolicy; open it with AEStateWrapper.load")
        custom = dict(custom_objects or {})
        its_custom, its_kwargs = (
            {name: given.pop(name) for name in given.keys() - stored.keys()} for given in (custom, kwargs)
        )
        model = super().load(path, env, device, custom, print_system_info, force_reset, **kwargs)
        algorithm = model.policy_class
        if unknown := sorted(its_kwargs.keys() - settings_of(algorithm)):
            raise TypeError(f"neither AEStateWrapper nor {algorithm.__name__} has {', '.join(unknown)}")
        if its_custom or its_kwargs:
            file = io.BytesIO(model._agent_as_file())
            model._take(algorithm.load(file, model._coded_env, "cpu", its_custom, **its_kwargs))
        return model


def check_not_misplaced(algorithm: Any, names: Iterable[str]) -> None:
    """Refuse what is no setting of the wrapper's around `algorithm`, and say where it belongs."""
    if not (isinstance(algorithm, type) and issubclass(algorithm, BaseAlgorithm)):
        raise TypeError(
            f"AEStateWrapper builds the agent itself: pass its class, such as PPO, and its settings in "
            f"agent_kwargs; got {algorithm!r}"
        )
    if issubclass(algorithm, PlanImitation):
        raise TypeError("PlanImitation plans on the state, so it cannot learn from a code")
    for name in sorted(set(names) - inspect.signature(EncodedAgent).parameters.keys()):
        if name in _OF_THE_NGNET:
            raise TypeError(f"{name} cannot apply to {algorithm.__name__}: {_OF_THE_NGNET[name]}")
        if name in settings_of(algorithm):
            raise TypeError(f"{name} is a setting of {algorithm.__name__}: pass it in agent_kwargs")
        raise TypeError(f"AEStateWrapper has no setting {name} around {algorithm.__name__}")
