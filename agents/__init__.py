"""Agents with the Stable-Baselines3 API for the pendulum environments."""

from agents.algorithm import DivergenceError
from agents.autoencoder.algorithm import AEStateWrapper
from agents.autoencoder.encoded_env import EncodedObservation
from agents.callbacks import EpisodeCallback
from agents.dqn.top_episodes import TopEpisodesReplayBuffer
from agents.evaluation import evaluate
from agents.ngnet.actor_critic import NGnetActorCritic
from agents.planning.imitation import PlanImitation
from agents.planning.tracking import TrajectoryController
from agents.recipe import Recipe
from agents.recipes import RECIPES, make_agent
from agents.vec_env import make_vec_env

__all__ = [
    "RECIPES",
    "AEStateWrapper",
    "DivergenceError",
    "EncodedObservation",
    "EpisodeCallback",
    "NGnetActorCritic",
    "PlanImitation",
    "Recipe",
    "TopEpisodesReplayBuffer",
    "TrajectoryController",
    "evaluate",
    "make_agent",
    "make_vec_env",
]
