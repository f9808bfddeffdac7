"""A recipe of your own, run over seeds and a grid of settings.

From the command line: pendulum-rl study examples/own_study.py:HEAVY_POLE --grid noise=1,3
"""

from agents import NGnetActorCritic, Recipe
from agents.studies import Study, grid

HEAVY_POLE = Recipe(
    "CartPoleSwingUp-v0",
    NGnetActorCritic,
    {"policy": "NGnetPolicy"},
    total_timesteps=200_000,
    env_kwargs={"pole_mass": 0.3},
)

if __name__ == "__main__":
    print(Study("heavy-pole", grid(HEAVY_POLE, {"noise": [1.0, 3.0]}), seeds=range(2)).run().text)
