"""Our best settings for paper 1's agents."""

from agents.autoencoder.algorithm import AEStateWrapper
from agents.ngnet.actor_critic import NGnetActorCritic
from agents.recipe import Recipe

CART_POLE = "CartPoleSwingUp-v0"

RECIPES: dict[str, Recipe] = {
    "ngnet": Recipe(
        CART_POLE,
        NGnetActorCritic,
        {"policy": "NGnetPolicy"},
        500_000,
        evaluate_every=25,
        description="our best NGnet actor-critic",
    ),
    "ae": Recipe(
        CART_POLE,
        AEStateWrapper,
        {"policy": "NGnetPolicy"},
        1_000_000,
        description="our best actor-critic with an autoencoder",
    ),
    "ae-sensors": Recipe(
        CART_POLE,
        AEStateWrapper,
        {
            "policy": "NGnetPolicy",
            "latent_dim": 5,
            "raw_actor": False,
            "reconstruction_weight": 3.0,
            "encoder_learning_rate": 5e-4,
            "refit": False,
            "code_grid": 8,
            "freeze_after": 500,
            "learning_rate": 7.0,
        },
        1_500_000,
        env_kwargs={"sensors": 32},
        description="the same through 32 noisy sensors, where no grid fits",
    ),
}
