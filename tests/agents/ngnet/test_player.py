"""Envs that return other shapes or types than their spaces say."""

import numpy as np
import pytest
from stable_baselines3.common.vec_env import VecEnvWrapper

from agents import make_vec_env
from tests.agents.ngnet.helpers import trained
from tests.helpers import CART_POLE, same_weights


class Altered(VecEnvWrapper):
    """Three envs, with one part of each step's outcome passed through `alter`."""

    def __init__(self, part="rewards", alter=np.copy):
        super().__init__(make_vec_env(CART_POLE, 3, max_episode_steps=20))
        self.part = part
        self.alter = alter

    def reset(self):
        observations = self.venv.reset()
        return self.alter(observations) if self.part == "first observations" else observations

    def step_wait(self):
        observations, rewards, dones, infos = self.venv.step_wait()
        outcome = {"observations": observations, "rewards": rewards, "dones": dones}
        for parts in (outcome, *infos):
            if self.part in parts:
                parts[self.part] = self.alter(parts[self.part])
        return *outcome.values(), infos


PARTS = ["first observations", "observations", "rewards", "dones", "terminal_observation"]
HARMLESS = {
    "a list": np.ndarray.tolist,
    "float64": lambda array: array.astype(np.float64),
    "column-major": np.asfortranarray,
}
MISFITS = {
    "too few": lambda array: array[:1],
    "too many": lambda array: np.concatenate([array, array]),
    "another axis": lambda array: np.stack([array, array], axis=-1),
    "a dict": lambda array: {"values": array},
}


@pytest.mark.parametrize("part", PARTS)
def test_other_types_change_nothing(part):
    plain = trained(Altered(), steps=90)
    assert plain.policy.is_trained
    for name, alter in HARMLESS.items():
        assert same_weights(trained(Altered(part, alter), steps=90), plain), name


@pytest.mark.parametrize("part", PARTS)
def test_other_shapes_are_refused_by_name(part):
    for alter in MISFITS.values():
        with pytest.raises(ValueError, match=f"the env's {part.split()[-1]} must"):
            trained(Altered(part, alter), steps=90)


def test_observations_that_are_nan_are_refused():
    with pytest.raises(ValueError, match="NaN"):
        trained(Altered("observations", lambda array: array * np.nan), steps=90)
