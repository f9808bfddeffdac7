import functools

import gymnasium as gym
import numpy as np
import pytest
import torch as th

from agents import RECIPES
from agents.recipes.catalogue import get_recipe
from agents.runs import history
from agents.studies.jobs import Job, Pilot

SHORT = RECIPES["ngnet"].replace(total_timesteps=60_000)


class _Metered(gym.Wrapper):
    """Each step costs a millisecond of the test's own clock."""

    now = 0.0

    def step(self, action):
        _Metered.now += 0.001
        return super().step(action)


@pytest.fixture
def metered(monkeypatch):
    spec = gym.envs.registration.EnvSpec("Metered-v0", lambda: _Metered(gym.make("CartPole-v1")))
    monkeypatch.setitem(gym.registry, spec.id, spec)
    monkeypatch.setattr(history, "cpu_clock", lambda: _Metered.now)
    return get_recipe("ppo", env_id=spec.id, n_steps=64, n_epochs=1, total_timesteps=320)


def test_a_pilot_counts_the_steps_that_fit(metered):
    assert Pilot(metered, 0.25)().arrays["steps"] == 250
    assert Pilot(metered, 0.25).file_name != Pilot(metered, 0.5).file_name


def test_evaluations_follow_updates_and_cost_no_training_seconds(metered):
    evaluations = Job(metered, 0)().evaluations
    assert list(evaluations["timesteps"]) == [128, 256, 320]
    assert list(evaluations["seconds"]) == [0.128, 0.256, 0.32]


def test_other_settings_are_never_mistaken_for_a_record():
    def scaled(factor):
        return lambda left: factor * left

    def own_class(attribute, instance):
        class Schedule:
            scale = attribute

            def rate(self, left):
                return self.scale * self.own * left

        schedule = Schedule()
        schedule.own = instance
        return schedule.rate

    codes = ["lambda left, *, k=1: k", "lambda left, *, k=2: k", "lambda left: (lambda: K)()"]
    typed = [eval(code, {"K": 1, "__name__": "mine"}) for code in codes] + [
        eval(codes[2], {"K": 2, "__name__": "mine"})
    ]
    recipes = [
        *(
            SHORT.replace(learning_rate=rate)
            for rate in (*typed, own_class(1, 1), own_class(2, 1), own_class(1, 2))
        ),
        SHORT,
        SHORT.replace(total_timesteps=61_000),
        SHORT.replace(gamma=0.9),
        SHORT.replace(**{"env_kwargs.pole_mass": 0.2}),
        *(
            SHORT.replace(learning_rate=rate)
            for rate in (lambda left: left, lambda left: 2 * left, scaled(1), scaled(2))
        ),
        *(SHORT.replace(learning_rate=functools.partial(th.dot, th.tensor([rate]))) for rate in (1.0, 2.0)),
        *(SHORT.replace(input_ranges=np.full((4, 2), [-1, 1 + change])) for change in (0, 1e-12)),
    ]
    assert len({Job(recipe, seed).file_name for recipe in recipes for seed in (0, 1)}) == 2 * len(recipes)
    same = SHORT.replace(gamma=SHORT.defaults()["gamma"], description="other words")
    assert Job(same, 0).file_name == Job(SHORT, 0).file_name
