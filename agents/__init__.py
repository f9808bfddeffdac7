"""Agents with the Stable-Baselines3 API for the pendulum environments."""

import sys

from agents.autoencoder.actor_critic import AEActorCritic
from agents.autoencoder.algorithm import AEStateWrapper
from agents.batch.vec_env import make_vec_env
from agents.common.algorithm import DivergenceError
from agents.common.callbacks import EpisodeCallback
from agents.common.old_paths import OldModules
from agents.dqn.top_episodes import TopEpisodesReplayBuffer
from agents.encoded.agent import EncodedAgent
from agents.encoded.observation_wrapper import EncodedObservation
from agents.evaluation.scoring import evaluate
from agents.evaluation.video import record
from agents.export.files import export_policy
from agents.identification.fit import fit_constants
from agents.ngnet.actor_critic import NGnetActorCritic
from agents.planning.imitation import PlanImitation
from agents.planning.tracking import TrajectoryController
from agents.ppo.algorithm import FastPPO
from agents.real_ai_gym.flaws import FlawedTraining
from agents.real_ai_gym.planned_ppo import PlannedPPO
from agents.recipes.catalogue import RECIPES, make_agent
from agents.recipes.recipe import Recipe
from agents.runs.folder import load_run
from agents.runs.training import train
from agents.swing_up.features import SwingUpFeatures
from agents.swing_up.training import SwingUpTraining

sys.meta_path.append(OldModules())

__all__ = [
    "RECIPES",
    "AEActorCritic",
    "AEStateWrapper",
    "DivergenceError",
    "EncodedAgent",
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
    "train",
]
