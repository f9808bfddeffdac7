"""A misspelt constant is refused, and other attributes are not."""

import gymnasium as gym
import pytest

from tests.helpers import CART_DOUBLE, CART_POLE

WAYS_TO_ASSIGN = {
    "env": lambda env, _, name, value: setattr(env.unwrapped, name, value),
    "set_wrapper_attr": lambda env, _, name, value: env.set_wrapper_attr(name, value),
    "batch": lambda _, envs, name, value: setattr(envs, name, value),
    "set_attr": lambda _, envs, name, value: envs.set_attr(name, [value, value]),
    "call": lambda _, envs, name, value: envs.call("set_wrapper_attr", name, value),
}


@pytest.mark.parametrize(
    ("env_id", "name", "value", "meant"),
    [
        (CART_POLE, "masspole", 3, "pole_mass"),
        (CART_POLE, "masscart", 3, "cart_mass"),
        (CART_POLE, "polemass", 3, "pole_mass"),
        (CART_POLE, "pole_lenght", 0.5, "pole_length"),
        (CART_POLE, "length", 0.5, "pole_length"),
        (CART_POLE, "force_mag", 5.0, "max_force"),
        (CART_POLE, "Gravity", 5.0, "gravity"),
        (CART_POLE, "gravty", 5.0, "gravity"),
        (CART_POLE, "dampening", 0.1, "damping"),
        (CART_POLE, "randomise", {"gravity": (1, 2)}, "randomize"),
        (CART_DOUBLE, "link_mass", [0.1, 0.2], "link_masses"),
        (CART_DOUBLE, "pole_mass", 0.1, "link_masses"),
    ],
)
def test_a_near_miss_names_the_constant(env_id, name, value, meant):
    env, envs = gym.make(env_id), gym.make_vec(env_id, 2)
    for assign in WAYS_TO_ASSIGN.values():
        with pytest.raises(AttributeError, match=f"no {name}; did you mean {meant}"):
            assign(env, envs, name, value)
    assert not env.has_wrapper_attr(name)
    assert not hasattr(envs, name)


@pytest.mark.parametrize("way", WAYS_TO_ASSIGN)
def test_other_attributes_can_still_be_put_on_an_env(way):
    env, envs = gym.make(CART_POLE), gym.make_vec(CART_POLE, 2)
    attributes = {
        "_episode_id": 5,
        "_pole_mass": 1.0,
        "action_dim": 1,
        "device": "cpu",
        "frame_skip": 4,
        "goal": 1.0,
        "max_steps": 5,
        "observation_dim": 4,
        "observation_shape": (4,),
        "observation_size": 4,
        "reward_range": (-1, 0),
        "seed": 3,
        "stats": {},
        "status": "ok",
        "worker_index": 2,
    }
    for name, value in attributes.items():
        WAYS_TO_ASSIGN[way](env, envs, name, value)
        on_the_env = way in ("env", "set_wrapper_attr")
        assert (env.get_wrapper_attr(name) if on_the_env else envs.get_attr(name)[1]) == value
