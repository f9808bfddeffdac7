"""What `help` says of a task and of an env."""

import copy
import pydoc

import gymnasium as gym
import pytest

from pendulum_envs.tasks.building import argument_names
from tests.helpers import CART_POLE, FURUTA, IDS
from tests.pendulum_envs.helpers import Still, registered


def help_text(thing):
    return " ".join(pydoc.render_doc(thing, renderer=pydoc.plaintext).split())


@pytest.mark.parametrize("env_id", IDS)
def test_every_argument_is_explained_with_its_default(env_id):
    env = gym.make(env_id).unwrapped
    task, text = env.task_as_given, help_text(env)
    for name in argument_names(task):
        assert f":param {name}: " in type(task).__doc__
        assert f" {name}={getattr(task, name)!r}: " in text


@pytest.mark.parametrize("make", [gym.make, gym.make_vec])
def test_help_lists_the_constants_of_that_env_alone(make):
    cart_pole, furuta = (copy.deepcopy(make(env_id).unwrapped) for env_id in (CART_POLE, FURUTA))
    assert "cart_mass=1.0: In kg." in help_text(cart_pole)
    assert "max_voltage" not in help_text(cart_pole)
    assert "max_voltage=3.0: The voltage at an action of 1, in V." in help_text(furuta)
    assert "cart_mass" not in help_text(furuta)


def test_a_users_fields_are_listed_with_or_without_an_explanation():
    class Sprung(Still):
        """On a spring.

        :param stiffness: In N/m,
            at rest.
        """

        stiffness: float = 2.0

    text = help_text(gym.make(registered(Sprung)).unwrapped)
    assert "On a spring." in text
    assert "gain=0.5 stiffness=2.0: In N/m, at rest." in text
