"""RL Zoo's `train` and `enjoy`, with three of our agents among its algorithms.

python with_rl_zoo.py train --algo ngnet --env CartPoleSwingUp-v0 --conf-file rl_zoo/ngnet.yml
python with_rl_zoo.py enjoy --algo ngnet --env CartPoleSwingUp-v0 --folder logs
python with_rl_zoo.py train --algo fast-ppo --env FurutaSwingUp-v0 --conf-file rl_zoo/fast-ppo.yml
"""

import sys

import rl_zoo3.train
from rl_zoo3 import ALGOS
from rl_zoo3.enjoy import enjoy
from rl_zoo3.exp_manager import ExperimentManager

from agents import AEStateWrapper, FastPPO, NGnetActorCritic  # this registers the ids too

ALGOS.update({"ngnet": NGnetActorCritic, "ae": AEStateWrapper, "fast-ppo": FastPPO})


class Manager(ExperimentManager):
    """The Zoo gives a config's `env_kwargs` to the training envs only, and would evaluate on another task."""

    def create_envs(self, *args, **kwargs):
        self.eval_env_kwargs = self.eval_env_kwargs or self.env_kwargs
        return super().create_envs(*args, **kwargs)


rl_zoo3.train.ExperimentManager = Manager

if __name__ == "__main__":
    commands = {"train": rl_zoo3.train.train, "enjoy": enjoy}
    name = sys.argv.pop(1)  # the Zoo reads the other arguments itself
    commands[name]()
