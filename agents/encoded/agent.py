"""An autoencoder before any SB3 algorithm."""

import copy
import io
import json
from collections.abc import Iterable
from typing import Any, ClassVar, Self

import numpy as np
import torch as th
from gymnasium import spaces
from numpy.typing import ArrayLike
from stable_baselines3.common.base_class import BaseAlgorithm, maybe_make_env
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.save_util import json_to_data, save_to_pkl
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback, TensorDict
from stable_baselines3.common.vec_env import unwrap_vec_normalize

from agents.autoencoder.algorithm import AGENT_FILE, AEStateWrapper
from agents.autoencoder.network import MAX_WIDTH
from agents.autoencoder.state_buffer import StateBuffer
from agents.common.algorithm import Algorithm, DivergenceError
from agents.common.budget import Budgeted
from agents.common.callbacks import listed, needs_every_step
from agents.common.model_files import ModelPath
from agents.common.settings import settings_of
from agents.common.threads import torch_on_one_thread
from agents.encoded import inner_agent
from agents.encoded.callback_relay import CallbackRelay, EpisodeCallbackRelay, LastStepReached
from agents.encoded.encoder import ObservationEncoder
from agents.encoded.policy import EncodedPolicy
from agents.encoded.readers import frames_and_angles, make_reader
from agents.encoded.replay_buffer import EncodingReplayBuffer, check_buffer_fits, make_raw_buffer
from agents.encoded.trainer import EncoderTrainer, RecordedStep
from agents.encoded.vec_env import EncodedVecEnv
from pendulum_envs.checks import check_choice, check_count, check_size

SETTLING_UPDATES = 50  # the encoder's rate is a half after this many, a third after twice as many, ...
_LINKED_PARTS = ("policy", "agent", "trainer")  # they hold each other, so none can be replaced alone
# The inner agent may have attributes of these names too, but its own speak of codes, or of itself alone.
_NEVER_PASSED_ON = ("replay_buffer", "budget", "scoring_env", "trained_behind", "saved_by", "format_version")


class EncodedAgent(AEStateWrapper, encoder_before="algorithm"):
    """Any SB3 algorithm on a short code of each vector or image, with an encoder that trains beside it.

    Between the algorithm's rollouts the encoder learns to reconstruct its input, and to predict the return
    from the code. The code is then whitened, and rotated to match the one before. `predict`, `save`, `load`
    and callbacks cover both parts, and take raw observations.

    The algorithm itself is in the attribute `agent`. Its other attributes, such as `num_timesteps` and
    `gamma`, can be read here. An SB3 algorithm follows an assigned `learning_rate`; give its other new
    settings to `load`. `AEStateWrapper(PPO, env)` makes an `EncodedAgent` too.

    :param policy: the algorithm's class, such as `PPO`
    :param env: an env with `Box` observations, or its id. An image must be of bytes, so give a
        `VecNormalize` around it `norm_obs=False`
    :param agent_kwargs: the algorithm's settings, but for `seed`, `verbose` and `tensorboard_log`
    :param latent_dim: the values in the code of one frame; at most `hidden_units`
    :param hidden_units: the width of the encoder, the decoder and the value head; at most 4,096
    :param frames: the equal parts of an observation, oldest first, which are encoded alone. By default
        the `frame_stack` of our envs, else 1. The agent sees the newest frame's code and its changes
    :param image_grid: the columns and rows of the grid that an image is blurred onto. By default there are
        16 cells along the longer side
    :param trig: read each angle that the env declares as its cosine and its sine
    :param single_pass: one pass over the states in each update, instead of up to `max_passes`
    :param state_buffer: train on states from a buffer, instead of those since the last update
    :param value_head: also predict the lambda-return from the code
    :param selection: which states the buffer keeps: the `"latest"`, a uniform `"reservoir"`, an even
        `"coverage"` of the inputs, or those of the highest reconstruction `"error"`
    :param encoder: `"autoencoder"`, or `"pca"` as a control
    :param update_every: the steps, of all envs together, for each update of the encoder
    :param freeze_after: the updates after which the encoder stays as it is; None for never
    :param encoder_learning_rate: Adam's. It has halved after 50 updates
    :param batch_size: of the encoder's minibatches; the algorithm's own goes in `agent_kwargs`
    :param train_states: the states that one update trains on
    :param buffer_states: the states that the buffer holds
    :param target_error: without `single_pass`, the reconstruction error that ends an update
    :param max_passes: without `single_pass`, the most passes in an update
    :param reconstruction_weight: of the reconstruction's loss, beside the value head's
    :param tensorboard_log: the folder for TensorBoard's files; None writes none
    :param verbose: 0 is silent, and 1 prints the logs
    :param seed: of the encoder, the algorithm and the env
    :param device: `"auto"` or `"cpu"`; it runs on the CPU
    :param _init_setup_model: whether to build the networks now, which `load` does later
    """

    fixed_settings: ClassVar[tuple[str, ...]] = (
        "agent_kwargs",
        "latent_dim",
        "hidden_units",
        "frames",
        "image_grid",
        "trig",
        "selection",
        "buffer_states",
        "device",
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
        # BaseAlgorithm's constructor is not called: its counters would hide the inner agent's.
        inner_agent.check_algorithm(policy)
        check_choice("device", str(device), ("auto", "cpu"))
        self.policy_class = policy
        self.agent_kwargs = agent_kwargs
        self.latent_dim = latent_dim
        self.hidden_units = hidden_units
        self.frames = frames
        self.image_grid = image_grid
        self.trig = trig
        self.single_pass = single_pass
        self.state_buffer = state_buffer
        self.value_head = value_head
        self.selection = selection
        self.encoder = encoder
        self.update_every = update_every
        self.freeze_after = freeze_after
        self.encoder_learning_rate = encoder_learning_rate
        self.batch_size = batch_size
        self.train_states = train_states
        self.buffer_states = buffer_states
        self.target_error = target_error
        self.max_passes = max_passes
        self.reconstruction_weight = reconstruction_weight
        self.tensorboard_log = tensorboard_log
        self.verbose = verbose
        self.seed = seed
        self.device = th.device("cpu")
        self.encoder_updates = 0
        self._last_obs = None  # raw, where the inner agent's are codes
        self._last_original_obs = None
        self.env = None if env is None else self._wrap_env(maybe_make_env(env, verbose), verbose)
        self._vec_normalize_env = unwrap_vec_normalize(self.env)  # type: ignore[arg-type]
        if self.env is not None:
            self.observation_space = self.env.observation_space  # type: ignore[assignment]
            self.action_space = self.env.action_space
            self.n_envs = self.env.num_envs
        elif _init_setup_model:
            raise ValueError("EncodedAgent needs an env, since the encoder is built for its observations")
        if _init_setup_model:
            self._setup_model()

    # Settings, and the inner agent's attributes.

    @classmethod
    def _check_arguments(cls, policy: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        inner_agent.check_algorithm(policy)
        if len(args) + ("env" in kwargs) > 1:
            raise TypeError("only the env follows the algorithm; its policy and settings go in agent_kwargs")
        inner_agent.refuse_settings(policy, kwargs.keys() - {"env", "_init_setup_model", *settings_of(cls)})

    def _check_settings(self) -> None:
        if not isinstance(self.observation_space, spaces.Box):
            raise TypeError(f"EncodedAgent encodes Box observations, got {self.observation_space}")
        self._check_encoder_settings()
        check_count("update_every", self.update_every)
        if self.selection != "latest" and not self.state_buffer:
            raise ValueError("selection chooses what the buffer keeps, so it needs state_buffer=True")
        if self.frames is not None:
            check_count("frames", self.frames)
        if self.image_grid is not None:
            check_size("image_grid", self.image_grid, 1, MAX_WIDTH)

    def _apply_setting(self, name: str) -> None:
        if name in inner_agent.SHARED_SETTINGS:
            setattr(self.agent, name, getattr(self, name))
        super()._apply_setting(name)

    def __getattr__(self, name: str) -> Any:
        if "agent" not in vars(self) or name in _NEVER_PASSED_ON or not hasattr(self.agent, name):
            raise AttributeError(f"{type(self).__name__} has no attribute {name}")
        return getattr(self.agent, name)

    def __setattr__(self, name: str, value: Any) -> None:
        is_built = "policy" in vars(self)
        if name in inner_agent.NGNET_SETTINGS:
            inner_agent.refuse_settings(self.policy_class, [name])
        if is_built and name in _LINKED_PARTS and value is not getattr(self, name):
            raise ValueError(f"an EncodedAgent's {name} cannot be replaced: copy weights with set_parameters")
        if is_built and name not in vars(self) and name not in _NEVER_PASSED_ON and hasattr(self.agent, name):
            self._set_on_agent(name, value)
        else:
            super().__setattr__(name, value)

    def _set_on_agent(self, name: str, value: Any) -> None:
        takes_effect = isinstance(self.agent, Algorithm) or name == "learning_rate"
        if name in settings_of(self.policy_class) and not takes_effect:  # SB3 keeps copies of its settings
            raise ValueError(f"{self.policy_class.__name__} would not follow a new {name}: give it to load")
        setattr(self.agent, name, value)
        if name == "learning_rate":
            self.agent._setup_lr_schedule()

    # Building.

    def _setup_model(self) -> None:
        self._check_settings()
        self.set_random_seed(self.seed)
        # `load` has put these two among the attributes, if the file has them.
        stored_agent: inner_agent.StoredAgent | None = vars(self).pop(AGENT_FILE, None)
        stored_buffer: ReplayBuffer | None = vars(self).pop("replay_buffer", None)
        if stored_agent is None:
            assert self.env is not None
            self._layout = frames_and_angles(self.env, self.frames, self.trig)
        frames, angles = self._layout
        reader = make_reader(self.observation_space, frames, self.image_grid, angles)
        coder = ObservationEncoder(reader, self.latent_dim, self.hidden_units)
        self.trainer = EncoderTrainer(coder, self.latent_dim, self.hidden_units)
        if "_kept_states" not in vars(self):
            self._kept_states = StateBuffer(self.buffer_states, reader.frames * reader.size, self.selection)
        self._encoded_env = None if self.env is None else EncodedVecEnv(self.env, coder)
        if stored_agent is None:
            shared = {name: getattr(self, name) for name in inner_agent.SHARED_SETTINGS}
            self.agent = inner_agent.build_agent(
                self.policy_class, self._encoded_env, self.agent_kwargs, shared
            )
        else:
            self.agent = stored_agent.load(self.policy_class, self._encoded_env)
        if stored_buffer is not None:
            self.replay_buffer = stored_buffer
        elif isinstance(self.agent, OffPolicyAlgorithm):
            self.replay_buffer = make_raw_buffer(self.agent, self.observation_space)
        self.policy = EncodedPolicy(self.observation_space, self.action_space, coder, self.agent.policy)

    def set_env(self, env: GymEnv, force_reset: bool = True) -> None:
        super().set_env(env, force_reset)
        assert self.env is not None
        self._encoded_env = EncodedVecEnv(self.env, self.trainer.coder)
        self.agent.set_env(self._encoded_env, force_reset)
        self._connect_replay_buffer()

    def set_random_seed(self, seed: int | None = None) -> None:
        if seed is not None and "agent" in vars(self):
            self.agent.set_random_seed(seed)
        super().set_random_seed(seed)
        self._rng = self._rng.spawn(2)[1]  # not the stream of an agent with the same seed

    def set_logger(self, logger: Logger) -> None:
        """Log the algorithm and the encoder there.

        :param logger: one of SB3's, in the place of that which `verbose` and `tensorboard_log` make
        """
        self.agent.set_logger(logger)

    def dump_logs(self) -> None:
        self.agent.dump_logs()

    # Acting and learning.

    def predict(self, observation: ArrayLike, *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        """The action and the memory, as in SB3.

        :param observation: a raw one, or many
        :param args: `state`, `episode_start` and `deterministic`, as in SB3
        :param kwargs: the same by name
        """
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
        """Train the algorithm and the encoder, and return the agent.

        :param total_timesteps: the steps to take, of all envs together
        :param callback: as in SB3. Its `model` is this agent, and the observations in its `locals` are codes
        :param log_interval: as the algorithm counts it; by default the algorithm's own
        :param tb_log_name: the name of the run in TensorBoard; by default the algorithm's own
        :param reset_num_timesteps: False goes on from the last call. Schedules then run over `budget`
            steps, if a recipe has set that
        :param progress_bar: whether to show one
        """
        self._prepare_to_learn()
        env = self._encoded_env
        assert env is not None
        # The encoder may have been given other weights since the last step.
        self.agent._last_obs = None if self._last_obs is None else env.observe(self._last_obs)
        steps_done = 0 if reset_num_timesteps else self.agent.num_timesteps
        last_step = steps_done + total_timesteps
        if isinstance(self.agent, Budgeted):
            self.agent.budget = self.budget
        elif self.budget and not reset_num_timesteps:
            # SB3's schedules end with the call. So it is asked for the whole budget, and the relay stops it.
            total_timesteps = max(total_timesteps, self.budget - steps_done)
        relay_class = CallbackRelay if any(map(needs_every_step, listed(callback))) else EpisodeCallbackRelay
        relay = relay_class(
            lambda: self._init_callback(callback, progress_bar), self._update_encoder_if_due, env, last_step
        )
        logging: dict[str, Any] = {"log_interval": log_interval, "tb_log_name": tb_log_name}
        logging = {name: value for name, value in logging.items() if value is not None}
        try:
            self.agent.learn(total_timesteps, relay, reset_num_timesteps=reset_num_timesteps, **logging)
        except LastStepReached:
            relay.on_training_end()
        finally:
            self._note_latest_observations()
        return self

    def _note_latest_observations(self) -> None:
        """Keep them where SB3 does, so that they are saved with the model."""
        env = self._encoded_env
        if env is not None and env.observations is not None:
            self._last_obs = env.observations
            self._last_original_obs = env.unnormalised if env.normaliser and env.normaliser.norm_obs else None

    def _prepare_to_learn(self) -> None:
        super()._prepare_to_learn()
        assert self.env is not None
        if self._encoded_env is None or self._encoded_env.source is not self.env:  # `env` was assigned
            self.set_env(self.env)
        self._connect_replay_buffer()

    def _update_encoder_if_due(self) -> None:
        env = self._encoded_env
        assert env is not None
        updates_left = np.inf if self.freeze_after is None else self.freeze_after - self.encoder_updates
        env.recording = updates_left > 0
        if not env.recording or env.steps_recorded < self.update_every:
            return
        updates_due = int(min(env.steps_recorded // self.update_every, updates_left))
        with torch_on_one_thread(), th.enable_grad():  # ARS learns with gradients off
            buffer = self._buffer_with(env.take_recorded_steps())
            for _ in range(updates_due):
                self._update_encoder(buffer)
        self.agent._last_obs = env.observe(env.observations)

    def _buffer_with(self, steps: list[RecordedStep]) -> StateBuffer:
        """The buffer to train from: the kept states and these, or without `state_buffer` these alone."""
        states = th.cat([step.inputs for step in steps]).flatten(1).numpy()
        returns = self.trainer.lambda_returns(steps, getattr(self.agent, "gamma", 0.99)).ravel()
        if not (np.isfinite(states).all() and np.isfinite(returns).all()):
            raise DivergenceError("learning diverged: an observation or a reward is not finite")
        buffer = self._kept_states if self.state_buffer else StateBuffer(*states.shape)
        self._keep_states(self.trainer, buffer, states, returns)
        return buffer

    def _update_encoder(self, buffer: StateBuffer) -> None:
        trainer = self.trainer
        states, returns, places = buffer.sample(self.train_states, self._rng)
        earlier_codes = trainer.codes(states)
        rate = self.encoder_learning_rate / (1 + self.encoder_updates / SETTLING_UPDATES)
        with trainer.restored_on_error():
            trainer.fit_scales(states, returns, share=1 / (self.encoder_updates + 1))
            if self.encoder_updates == 0:  # the value head reads the whitened code
                trainer.whiten(states, earlier_codes)
            self._train_encoder(trainer, states, returns, places, rate)
            trainer.whiten(states, earlier_codes)
        self.encoder_updates += 1

    # The replay buffer.

    @property
    def replay_buffer(self) -> ReplayBuffer | None:
        """An off-policy algorithm's buffer. It holds raw observations, as must any that is assigned."""
        buffer = self.agent.replay_buffer  # type: ignore[attr-defined]
        return buffer.raw if isinstance(buffer, EncodingReplayBuffer) else buffer

    @replay_buffer.setter
    def replay_buffer(self, buffer: ReplayBuffer | None) -> None:
        agent: Any = self._off_policy_agent()
        if buffer is None:
            agent.replay_buffer = None
            return
        check_buffer_fits(buffer, self.observation_space, self.action_space)
        buffer.device = self.device
        agent.replay_buffer = EncodingReplayBuffer(buffer, self.trainer.coder, self._encoded_env)

    def _connect_replay_buffer(self) -> None:
        """Have the buffer filled from the present env, also one that was put straight into `agent`."""
        if isinstance(self.agent, OffPolicyAlgorithm):
            self.replay_buffer = self.replay_buffer

    def _off_policy_agent(self) -> OffPolicyAlgorithm:
        if not isinstance(self.agent, OffPolicyAlgorithm):
            raise TypeError(f"{self.policy_class.__name__} has no replay buffer")
        return self.agent

    def save_replay_buffer(self, path: ModelPath) -> None:
        """Write an off-policy algorithm's buffer of raw observations, as SB3 does.

        :param path: the file, or an open one
        """
        if self._off_policy_agent().replay_buffer is None:
            raise ValueError("there is no replay_buffer to save")
        save_to_pkl(path, self.replay_buffer, self.verbose)

    def load_replay_buffer(self, path: ModelPath, truncate_last_traj: bool = True) -> None:
        """Take a buffer of raw observations, which may also be that of a plain SB3 agent.

        :param path: a file that `save_replay_buffer` wrote
        :param truncate_last_traj: passed on to SB3, where it ends a `HerReplayBuffer`'s last episode
        """
        agent = self._off_policy_agent()
        previous = agent.replay_buffer
        try:
            agent.load_replay_buffer(path, truncate_last_traj)
            self._connect_replay_buffer()
        except BaseException:
            agent.replay_buffer = previous
            raise

    # Saving and loading.

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_encoded_env"]

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        agent_state_dicts, _ = self.agent._get_torch_save_params()
        return ["trainer", "trainer.optimizer", *(f"agent.{name}" for name in agent_state_dicts)], []

    def set_parameters(
        self, load_path_or_dict: str | TensorDict, exact_match: bool = True, device: th.device | str = "auto"
    ) -> None:
        """Take the weights of the encoder and the algorithm. If any do not fit, none are taken.

        :param load_path_or_dict: a model file, or what `get_parameters` returns
        :param exact_match: whether every part must be there
        :param device: where a file's tensors are first put
        """
        previous: Any = copy.deepcopy(self.get_parameters())
        try:
            super().set_parameters(load_path_or_dict, exact_match, device)
            self.trainer.check_optimizer_fits()
        except Exception:
            super().set_parameters(previous)
            raise

    def save(
        self, path: ModelPath, exclude: Iterable[str] | None = None, include: Iterable[str] | None = None
    ) -> None:
        """Write the encoder and the algorithm into one file.

        :param path: the file, which gets `.zip` if it has no ending; or an open one
        :param exclude: the names of further attributes to leave out, also the algorithm's
        :param include: the names of attributes to store that SB3 leaves out, such as `"replay_buffer"`
        """
        excluded = set(exclude or ())
        included = set(include or ()) - set(_LINKED_PARTS)  # their weights are always stored
        self._note_latest_observations()  # a callback saves in the middle of `learn`
        agent_file = io.BytesIO()
        self.agent.save(agent_file, excluded, included - {"env", "replay_buffer"})
        # SB3 stores what it finds among the attributes, and the buffer only if it is included.
        vars(self)[AGENT_FILE] = agent_file.getvalue()
        vars(self)["replay_buffer"] = getattr(self, "replay_buffer", None)
        try:
            super().save(path, excluded, included)
        finally:
            del vars(self)[AGENT_FILE]
            del vars(self)["replay_buffer"]

    @classmethod
    def _load_checked(
        cls,
        stored: dict[str, Any],
        path: ModelPath,
        env: GymEnv | None,
        device: th.device | str,
        custom_objects: dict[str, Any] | None,
        print_system_info: bool,
        force_reset: bool,
        kwargs: dict[str, Any],
    ) -> Self:
        """Keywords and custom objects that are not our own go to the inner agent's `load`."""
        own_names = {*stored, *settings_of(cls), *_NEVER_PASSED_ON}
        own_objects, agent_objects = _split(custom_objects or {}, own_names)
        own_kwargs, agent_kwargs = _split(kwargs, own_names)
        if AGENT_FILE in stored:
            file = json_to_data(json.dumps({AGENT_FILE: stored[AGENT_FILE]}))[AGENT_FILE]
            own_objects[AGENT_FILE] = inner_agent.StoredAgent(file, agent_objects, agent_kwargs)
        return super()._load_checked(
            stored, path, env, device, own_objects, print_system_info, force_reset, own_kwargs
        )


def _split(values: dict[str, Any], names: set[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The values that have one of these names, and the others."""
    named = {name: value for name, value in values.items() if name in names}
    others = {name: value for name, value in values.items() if name not in names}
    return named, others
