"""RL Zoo's `train` and `enjoy`, with our two agents among its algorithms.

python with_rl_zoo.py train --algo ngnet --env CartPoleSwingUp-v0 --conf-file rl_zoo/ngnet.yml
python with_rl_zoo.py enjoy --algo ngnet --env CartPoleSwingUp-v0 --folder logs
"""

import sys

from rl_zoo3 import ALGOS
from rl_zoo3.enjoy import enjoy
from rl_zoo3.train import train

from agents import AEStateWrapper, NGnetActorCritic  # this registers the ids too

ALGOS.update(ngnet=NGnetActorCritic, ae=AEStateWrapper)

if __name__ == "__main__":
    {"train": train, "enjoy": enjoy}[sys.argv.pop(1)]()
