"""Agents with the Stable-Baselines3 API for the pendulum environments."""

from agents.autoencoder.algorithm import AEStateWrapper
from agents.autoencoder.encoded_env import EncodedObservation
from agents.common.algorithm import DivergenceError
from agents.common.callbacks import EpisodeCallback
from agents.common.sb3_batch import make_vec_env
from agents.dqn.top_episodes import TopEpisodesReplayBuffer
from agents.export.files import export_policy
from agents.fitting.fit import fit_constants
from agents.ngnet.actor_critic import NGnetActorCritic
from agents.planning.imitation import PlanImitation
from agents.planning.planned_ppo import PlannedPPO
from agents.planning.tracking import TrajectoryController
from agents.ppo.algorithm import FastPPO
from agents.ppo.features import SwingUpFeatures
from agents.ppo.flaws import FlawedTraining
from agents.ppo.swing_up import SwingUpTraining
from agents.recipe import Recipe
from agents.training.catalogue import RECIPES, make_agent
from agents.training.evaluation import evaluate
from agents.training.runs import load_run
from agents.training.video import record

__all__ = [
    "RECIPES",
    "AEStateWrapper",
    "DivergenceError",
    "EncodedObservation",
    "EpisodeCallback",
    "FastPPO",
    "FlawedTraining",
    "NGnetActorCritic",
    "PlanImitation",
    "PlannedPPO",
    "Recipe",
    "SwingUpFeatures",
    "SwingUpTraining",
    "TopEpisodesReplayBuffer",
    "TrajectoryController",
    "evaluate",
    "export_policy",
    "fit_constants",
    "load_run",
    "make_agent",
    "make_vec_env",
    "record",
]
