"""Paper 1's five variants. docs/results/reproduction.md says which constants are the paper's."""

import math
from typing import Any

from agents.autoencoder.actor_critic import AEActorCritic
from agents.ngnet.actor_critic import NGnetActorCritic
from agents.recipes.actor_critics import CART_POLE
from agents.recipes.recipe import Recipe

STEPS = 2_000_000

# What benchmarks/paper1_search.py found. The columns are the measures; the first has no autoencoder.
_COLUMNS = (None, "", "a", "ab", "abc")
_TUNED: dict[str, tuple[Any, ...]] = {
    "learning_rate": (0.172, 0.0442, 0.153, 0.232, 0.131),
    "critic_learning_rate": (0.049, 0.0276, 0.0489, 0.0323, 0.0192),
    "gamma": (0.99143, 0.99182, 0.99322, 0.9943, 0.99521),
    "trace_decay": (0.9828, 0.9888, 0.9827, 0.979, 0.9854),
    "noise": (4.46, 4.87, 3.71, 3.8, 5.3),
    "noise_correlation": (0.9722, 0.9848, 0.985, 0.9862, 0.9791),
    "width": (0.529, 0.6, 0.51, 0.5, 0.436),
    "encoder_learning_rate": (None, 0.000195, 0.000514, 0.000741, 0.00221),
    "hidden_units": (None, 17, 24, 30, 35),
    "position": (3.97, 2.44, 2.99, 2.91, 2.26),
    "speed": (3.82, 3.23, 3.76, 4.98, 6.16),
    "spin": (9.9, 10.9, 9.15, 8.5, 9.69),
}


def _settings(measures: str | None) -> dict[str, Any]:
    column = _COLUMNS.index(measures)
    tuned = {name: row[column] for name, row in _TUNED.items() if row[column] is not None}
    input_limits = [tuned.pop("position"), tuned.pop("speed"), math.pi, tuned.pop("spin")]
    return {
        "policy": "NGnetPolicy",
        "update": "paper",
        "grid": 5,
        "settling_steps": None,
        **tuned,
        "input_ranges": [(-limit, limit) for limit in input_limits],
    }


def _paper_autoencoder(measures: str) -> Recipe:
    """The paper's autoencoder, with those of its measures (a), (b) and (c) whose letters are given."""
    settings = {
        **_settings(measures),
        "latent_dim": 3,
        "code_grid": 7,
        "train_states": 1000,
        "buffer_states": 100_000,
        "value_head": False,
        "trig": False,
        "refit": False,
        "raw_actor": "a" in measures,
        "single_pass": "b" in measures,
        "state_buffer": "c" in measures,
    }
    described = f"measures ({', '.join(measures)})" if measures else "none of its measures"
    return Recipe(
        CART_POLE, AEActorCritic, settings, STEPS, description=f"paper 1, autoencoder with {described}"
    )


RECIPES: dict[str, Recipe] = {
    "ngnet-paper": Recipe(
        CART_POLE, NGnetActorCritic, _settings(None), STEPS, description="paper 1, no autoencoder"
    ),
    "ae-paper-none": _paper_autoencoder(""),
    "ae-paper-a": _paper_autoencoder("a"),
    "ae-paper-ab": _paper_autoencoder("ab"),
    "ae-paper-abc": _paper_autoencoder("abc"),
}
