"""The check of what a user hands to `predict` or `encode`."""

from typing import Any


def refuse_result_of_reset(observation: Any) -> None:
    if isinstance(observation, tuple) and isinstance(observation[-1], dict):
        raise ValueError("pass the observation alone, not the (observation, info) of reset()")
