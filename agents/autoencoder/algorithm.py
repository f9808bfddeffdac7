"""What the two agents with an autoencoder share: the encoder's settings, its training loop, and one name."""

from typing import Any, ClassVar, Literal

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy

from agents.autoencoder.policy import AEPolicy
from agents.autoencoder.settings import MAX_WIDTH
from agents.autoencoder.state_buffer import SELECTIONS, StateBuffer
from agents.common.algorithm import Algorithm, ModelPath, check_model_file
from pendulum_envs.checks import check_choice, check_count, check_number

AGENT_FILE = "agent_file"  # only an `EncodedAgent`'s model file has this entry: the inner agent's own file

PolicyArgument = str | type[BasePolicy] | type[BaseAlgorithm]
Before = Literal["critic", "algorithm"]  # what the encoder stands before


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
    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {"NGnetPolicy": AEPolicy}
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
    def load(cls, path: ModelPath, *args: Any, **kwargs: Any) -> Any:
        """A model of either kind."""
        if cls is AEStateWrapper:
            before: Before = "algorithm" if AGENT_FILE in check_model_file(path, cls) else "critic"
            return cls._subclasses[before].load(path, *args, **kwargs)
        return super().load(path, *args, **kwargs)

    def encode(self, observations: np.ndarray) -> np.ndarray:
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
