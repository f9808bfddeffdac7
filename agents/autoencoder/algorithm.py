"""What the two agents with an autoencoder share: the encoder's settings, its training loop, and one name."""

from typing import Any, ClassVar, Literal, Protocol

import numpy as np
from numpy.typing import ArrayLike
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy

from agents.autoencoder.network import MAX_WIDTH
from agents.autoencoder.state_buffer import SELECTIONS, StateBuffer
from agents.common.algorithm import Algorithm, DivergenceError
from agents.common.model_files import ModelPath
from pendulum_envs.checks import check_choice, check_count, check_number

AGENT_FILE = "agent_file"  # only an `EncodedAgent`'s model file has this entry: the inner agent's own file
DIVERGED_ERROR = 1e12  # a reconstruction error that only diverged weights reach

PolicyArgument = str | type[BasePolicy] | type[BaseAlgorithm]
Before = Literal["critic", "algorithm"]  # what the encoder stands before


class TrainableEncoder(Protocol):
    """What the training loop needs of an autoencoder. `states` has a row for each state."""

    def train_pass(
        self,
        states: np.ndarray,
        learning_rate: float,
        batch_size: int,
        targets: np.ndarray | None,
        reconstruction_weight: float,
    ) -> float: ...

    def fit_principal_components(self, states: np.ndarray) -> None: ...

    def reconstruction_errors(self, states: np.ndarray) -> np.ndarray: ...

    def has_finite_weights(self) -> bool: ...


class AEStateWrapper(Algorithm):
    """An agent with an autoencoder: the base class of `AEActorCritic` and `EncodedAgent`.

    Calling it makes one of those two, as calling `pathlib.Path` makes one of its subclasses, and its `load`
    opens the files of both. To write an agent of your own, subclass one of the two.

    :param policy: `"NGnetPolicy"` makes an `AEActorCritic`, paper 1's agent. An algorithm's class, such as
        `PPO`, makes an `EncodedAgent`, in which that algorithm learns on the code.
    :param args: the env, and the other arguments of the class that is made
    :param kwargs: the settings of the class that is made
    """

    algorithm_name = "AEStateWrapper"
    _subclasses: ClassVar[dict[Before, type["AEStateWrapper"]]] = {}

    # The encoder's settings. Each subclass has defaults of its own.
    latent_dim: int
    hidden_units: int
    trig: bool
    single_pass: bool
    state_buffer: bool
    value_head: bool
    selection: str
    encoder: str
    freeze_after: int | None
    encoder_learning_rate: float
    batch_size: int
    train_states: int
    buffer_states: int
    target_error: float
    max_passes: int
    reconstruction_weight: float

    _kept_states: StateBuffer

    def __init_subclass__(cls, encoder_before: Before | None = None, **kwargs: Any) -> None:
        """The two subclasses name themselves here, since this module lies below theirs."""
        super().__init_subclass__(**kwargs)
        if encoder_before is not None:
            cls._subclasses[encoder_before] = cls

    def __new__(cls, policy: PolicyArgument | None = None, *args: Any, **kwargs: Any) -> Any:
        subclass = cls.class_for(policy)
        if cls is AEStateWrapper:
            subclass._check_arguments(policy, args, kwargs)
        return super().__new__(subclass)

    @classmethod
    def class_for(cls, policy: PolicyArgument | None) -> type["AEStateWrapper"]:
        """The class that a call with this policy makes.

        :param policy: the constructor's first argument
        """
        if cls is AEStateWrapper:
            policy_type = policy if isinstance(policy, type) else type(policy)
            return cls._subclasses["algorithm" if issubclass(policy_type, BaseAlgorithm) else "critic"]
        if not issubclass(cls, tuple(cls._subclasses.values())):
            raise TypeError(f"{cls.__name__} must subclass AEActorCritic or EncodedAgent, not AEStateWrapper")
        return cls

    @classmethod
    def _check_arguments(cls, policy: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """Refuse arguments that were meant for the other subclass, and say where they belong."""

    @classmethod
    def _load_checked(cls, stored: dict[str, Any], path: ModelPath, *args: Any) -> Any:
        saved_by = cls._subclasses["algorithm" if AGENT_FILE in stored else "critic"]
        if cls is AEStateWrapper:
            return saved_by._load_checked(stored, path, *args)
        if not issubclass(cls, saved_by):
            raise ValueError(
                f"{path} is another algorithm's model: it is from {saved_by.__name__}, not {cls.__name__}"
            )
        return super()._load_checked(stored, path, *args)

    def encode(self, observations: ArrayLike) -> np.ndarray:
        """The code of one observation, or a row for each of many.

        :param observations: as the env gives them
        """
        return self.policy.encode(observations)  # type: ignore[operator]

    def _check_encoder_settings(self) -> None:
        check_count("hidden_units", self.hidden_units, high=MAX_WIDTH)
        check_count("latent_dim", self.latent_dim, high=self.hidden_units)
        for name in ("trig", "single_pass", "state_buffer", "value_head"):
            check_choice(name, getattr(self, name), (True, False))
        for name in ("batch_size", "train_states", "buffer_states", "max_passes"):
            check_count(name, getattr(self, name))
        for name in ("encoder_learning_rate", "target_error", "reconstruction_weight"):
            check_number(name, getattr(self, name), low=0)
        check_choice("selection", self.selection, SELECTIONS)
        check_choice("encoder", self.encoder, ("autoencoder", "pca"))
        if self.freeze_after is not None:
            check_count("freeze_after", self.freeze_after, low=0)

    def _keep_states(
        self, network: TrainableEncoder, buffer: StateBuffer, states: np.ndarray, returns: np.ndarray
    ) -> None:
        errors = network.reconstruction_errors(states) if self.selection == "error" else None
        buffer.add(states, returns, self._rng, errors)

    def _train_encoder(
        self,
        network: TrainableEncoder,
        states: np.ndarray,
        targets: np.ndarray,
        places: np.ndarray | None,
        learning_rate: float,
    ) -> None:
        """One update of the encoder: step 9 of paper 1's section 4.2.

        `targets` are for the value head, and `places` are those of the states among the kept ones.
        """
        if self.encoder == "pca":
            network.fit_principal_components(states)
        else:
            for _ in range(1 if self.single_pass else self.max_passes):
                order = self._rng.permutation(len(states))
                error = network.train_pass(
                    states[order],
                    learning_rate,
                    self.batch_size,
                    targets[order] if self.value_head else None,
                    self.reconstruction_weight,
                )
                if error < self.target_error:
                    break
            if not (error < DIVERGED_ERROR and network.has_finite_weights()):
                raise DivergenceError(
                    f"the encoder diverged; lower encoder_learning_rate ({self.encoder_learning_rate})"
                )
            self.logger.record("train/reconstruction_error", error)
        if self.selection == "error" and places is not None:
            self._kept_states.reprioritise(places, network.reconstruction_errors(states))
