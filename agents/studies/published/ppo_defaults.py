"""FastPPO beside SB3's PPO on Gymnasium's envs: both at their defaults, on one env, for the same steps."""

from stable_baselines3 import PPO

from agents.ppo.algorithm import FastPPO
from agents.recipes.recipe import Recipe
from agents.studies.comparison import Comparison
from agents.studies.labels import pair_label
from agents.studies.measures import FIVE_SEEDS

ROLLOUT = 2048  # SB3's, and two of FastPPO's, so that both stop at the same step
ROLLOUTS = {
    "CartPole-v1": 20,
    "Acrobot-v1": 20,
    "MountainCar-v0": 20,
    "MountainCarContinuous-v0": 20,
    "Pendulum-v1": 20,
    "LunarLander-v3": 40,  # needs gymnasium[box2d]
    "Hopper-v5": 40,  # these two need gymnasium[mujoco]
    "HalfCheetah-v5": 40,
}
ALGORITHMS: dict[str, type[PPO]] = {"FastPPO": FastPPO, "SB3's PPO": PPO}


def _variants() -> dict[str, Recipe]:
    variants = {}
    for env_id, rollouts in ROLLOUTS.items():
        for name, algorithm in ALGORITHMS.items():
            variants[pair_label(name, env_id)] = Recipe(
                env_id,
                algorithm,
                {"policy": "MlpPolicy"},
                rollouts * ROLLOUT,
                # SB3 asks for pictures, and for those LunarLander simulates its exhaust at every step.
                env_kwargs={"render_mode": None},
                evaluate_every=None,
            )
    return variants


STUDIES = [
    Comparison(
        "ppo-defaults",
        _variants(),
        FIVE_SEEDS,
        "FastPPO and SB3's PPO at their defaults and equal steps. FastPPO's were tuned on these envs, "
        "on other seeds, and SB3's were not",
    )
]
