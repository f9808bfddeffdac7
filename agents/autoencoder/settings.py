"""The checks of the settings that the encoder has both before the NGnet and before other algorithms."""

from typing import Any

from agents.autoencoder.state_buffer import SELECTIONS
from pendulum_envs.checks import check_choice, check_count, check_number

MAX_WIDTH = 4096


def check_encoder_settings(agent: Any) -> None:
    check_count("hidden_units", agent.hidden_units, high=MAX_WIDTH)
    check_count("latent_dim", agent.latent_dim, high=agent.hidden_units)
    for name in ("trig", "single_pass", "state_buffer", "value_head"):
        check_choice(name, getattr(agent, name), (True, False))
    for name in ("batch_size", "train_states", "buffer_states", "max_passes"):
        check_count(name, getattr(agent, name))
    for name in ("encoder_learning_rate", "target_error", "reconstruction_weight"):
        check_number(name, getattr(agent, name), low=0)
    check_choice("selection", agent.selection, SELECTIONS)
    check_choice("encoder", agent.encoder, ("autoencoder", "pca"))
    if agent.freeze_after is not None:
        check_count("freeze_after", agent.freeze_after, low=0)
