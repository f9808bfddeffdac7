"""Paper 1's five variants. docs/reproduction.md says which constants are the paper's and which are ours."""

import math

from agents.autoencoder.algorithm import AEStateWrapper
from agents.ngnet.actor_critic import NGnetActorCritic
from agents.recipe import Recipe

CART_POLE = "CartPoleSwingUp-v0"

_PAPER_1 = {
    "policy": "NGnetPolicy",
    "update": "paper",
    "grid": 5,
    "settling_steps": None,
    "learning_rate": 0.17,
    "critic_learning_rate": 0.029,
    "gamma": 0.9923,
    "trace_decay": 0.98,
    "noise": 3.9,
    "noise_correlation": 0.978,
    "width": 0.525,
    "input_ranges": [(-3.3, 3.3), (-4.6, 4.6), (-math.pi, math.pi), (-10.1, 10.1)],
}


def _paper_autoencoder(measures: str, **tuned: float) -> Recipe:
    settings = {
        **_PAPER_1,
        **{
            "latent_dim": 3,
            "code_grid": 7,
            "hidden_units": 16,
            "train_states": 1000,
            "buffer_states": 100_000,
        },
        **{"value_head": False, "trig": False, "refit": False},
        **{"raw_actor": "a" in measures, "single_pass": "b" in measures, "state_buffer": "c" in measures},
        **tuned,
    }
    described = f"measures ({', '.join(measures)})" if measures else "none of its measures"
    return Recipe(
        CART_POLE, AEStateWrapper, settings, 2_000_000, description=f"paper 1, autoencoder with {described}"
    )


RECIPES: dict[str, Recipe] = {
    "ngnet-paper": Recipe(
        CART_POLE, NGnetActorCritic, _PAPER_1, 2_000_000, description="paper 1, no autoencoder"
    ),
    "ae-paper-none": _paper_autoencoder("", learning_rate=0.06, encoder_learning_rate=3e-4),
    "ae-paper-a": _paper_autoencoder("a", learning_rate=0.17, encoder_learning_rate=3e-4),
    "ae-paper-ab": _paper_autoencoder("ab", learning_rate=0.06, encoder_learning_rate=3e-4),
    "ae-paper-abc": _paper_autoencoder("abc", learning_rate=0.06, encoder_learning_rate=3e-3),
}
