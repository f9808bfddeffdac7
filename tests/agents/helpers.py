import sys

import pytest
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.vec_env import VecNormalize

from agents import FastPPO, NGnetActorCritic, Recipe, cli
from agents.runs.folder import Run
from agents.runs.run_log import RunLog
from tests.helpers import CART_POLE, TRIPLE


def command(*arguments):
    """Run the command in this process. Returns its exit status, or its error line."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as caught:
        patch.setattr(sys, "argv", ["pendulum-rl", *map(str, arguments)])
        cli.main()
    return caught.value.code


SHORT = {"max_episode_steps": 20}
SMALL = {"policy": "MlpPolicy", "batch_size": 8, "policy_kwargs": {"net_arch": [16]}}
NORMALISED = {
    PPO: (CART_POLE, SMALL | {"n_steps": 32, "n_epochs": 1}),
    FastPPO: (CART_POLE, SMALL | {"n_steps": 32}),
    SAC: (CART_POLE, SMALL | {"learning_starts": 8, "buffer_size": 500, "train_freq": 8}),
    DQN: (TRIPLE, SMALL | {"learning_starts": 8, "buffer_size": 500}),
    NGnetActorCritic: (CART_POLE, {"policy": "NGnetPolicy"}),
}


def trained(algorithm=PPO, wrapper=VecNormalize):
    env_id, settings = NORMALISED[algorithm]
    recipe = Recipe(env_id, algorithm, settings, 64, env_kwargs=SHORT, training_wrapper=wrapper)
    return recipe.build(0).learn(64, RunLog(Run.create("run", "mine", recipe, 0)))
