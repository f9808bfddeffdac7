"""A recipe of your own, run over two seeds and two amounts of exploration noise.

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
    variants = grid(HEAVY_POLE, {"noise": [1.0, 3.0]})
    study = Study("heavy-pole", variants, seeds=range(2))
    report = study.run()
    print(report.text)
