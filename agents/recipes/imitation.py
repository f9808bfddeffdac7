"""The chains, learned from a plan."""

from agents.planning.imitation import PlanImitation
from agents.recipes.recipe import Recipe


def _imitation(env_id: str, plan_seconds: float, rounds: int) -> Recipe:
    return Recipe(
        env_id,
        PlanImitation,
        {"policy": "MlpPolicy", "plan_seconds": plan_seconds},
        total_timesteps=rounds * 128 * 500,
        n_envs=128,
        training_env_kwargs={"start_noise": 0.08},
        evaluate_every=512,
        description="a network that learns from a planned swing-up",
    )


RECIPES: dict[str, Recipe] = {
    "coupled-triple-imitation": _imitation("CoupledTriplePendulum-v0", plan_seconds=4.0, rounds=20),
    "cart-double-imitation": _imitation("CartDoublePoleSwingUp-v0", plan_seconds=3.0, rounds=20),
    "cart-triple-imitation": _imitation("CartTriplePoleSwingUp-v0", plan_seconds=3.0, rounds=60),
}
