"""No size reaches the kernels unchecked, and nothing that they would pass over is accepted."""

import pytest
import torch as th
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import VecNormalize

from agents import FastPPO, SwingUpFeatures, make_vec_env
from agents.ppo.policy import FastPolicy
from tests.agents.ppo.helpers import On, batch, build
from tests.helpers import CART_DOUBLE, CART_POLE, same_weights


def test_the_number_of_threads_changes_no_bit():
    def learn(threads):
        th.set_num_threads(threads)
        return build(batch(700), batch_size=3000, policy_kwargs={"net_arch": [128, 128]}).learn(30_000)

    try:
        assert same_weights(learn(3), learn(1))
    finally:
        th.set_num_threads(1)


class Miscounted(FlattenExtractor):
    def forward(self, observations):
        return observations.repeat(1, 50)


class Overriding(FastPolicy):
    def forward(self, *args, **kwargs):
        return super().forward(*args, **kwargs)


class Erasing(BaseCallback):
    def _on_step(self):
        return self.locals["values"].cpu().shape == self.locals["obs_tensor"].shape[:1]

    def _on_rollout_end(self):
        self.model.rollout_buffer.actions[:] = 0


@pytest.mark.parametrize(
    ("start", "words"),
    [
        (lambda: build(policy_kwargs={"features_extractor_class": Miscounted}).learn(1), "features_dim"),
        (lambda: FastPPO(Overriding, batch()), "override of forward"),
        (lambda: (a := build()).policy.towers[0].requires_grad_(False) and a.learn(1), "requires_grad"),
        (lambda: (a := build()).policy.towers[0].append(th.nn.Tanh()) and a.learn(1), "Tanh"),
        (lambda: build().learn(1, Erasing()), "read-only"),
        (
            lambda: build(
                VecNormalize(batch()), policy_kwargs={"features_extractor_class": SwingUpFeatures}
            ).learn(1),
            "norm_obs",
        ),
    ],
)
def test_what_the_kernels_would_pass_over_is_refused(start, words):
    with pytest.raises((TypeError, ValueError), match=words):
        start()


def wider():
    return build(policy_kwargs={"net_arch": [200, 100, 50]}, seed=1)


@pytest.mark.parametrize("in_a_callback", [False, True])
def test_another_policy_is_trained_and_saved(in_a_callback):
    agent = build().learn(1)
    policy = wider().policy

    def swap(_=None):
        agent.policy = policy

    if not in_a_callback:
        swap()
    agent.learn(2000, On(rollout_start=swap)).save("model")
    assert agent.policy is policy and not same_weights(agent, wider())
    assert same_weights(agent, FastPPO.load("model"))


@pytest.mark.parametrize("event", ["step", "rollout_end"])
def test_a_policy_that_comes_within_a_rollout_stops_it(event):
    agent = build()
    with pytest.raises(ValueError, match="_on_rollout_start"):
        agent.learn(1, On(**{event: lambda _: setattr(agent, "policy", wider().policy)}))
    assert same_weights(agent, wider()) and not same_weights(agent.learn(1), wider())


def test_a_policy_for_other_spaces_or_of_another_kind_is_refused_and_the_old_one_stays():
    agent = build()
    policy = agent.policy
    others = {
        "observation_space": build(make_vec_env(CART_POLE)),
        "action_space": build(make_vec_env(CART_DOUBLE, discrete_actions=50)),
        "FastPolicy": PPO("MlpPolicy", batch(1)),
    }
    for words, other in others.items():
        with pytest.raises((TypeError, ValueError), match=words):
            agent.policy = other.policy
    assert agent.learn(1).policy is policy


MISFITS = {
    "towers.0.0.weight has shape": lambda agent: agent.policy.towers[0].__setitem__(0, th.nn.Linear(6, 500)),
    "towers.1.4.weight has shape": lambda agent: setattr(
        agent.policy.towers[1][4].weight, "data", th.ones(9, 64)
    ),
    "gained or lost towers.0.2.bias": lambda agent: setattr(agent.policy.towers[0][2], "bias", None),
    "gained or lost towers.0.6": lambda agent: setattr(agent.policy, "towers", wider().policy.towers),
    "features_mean has shape": lambda agent: setattr(agent.policy, "features_mean", th.zeros(2)),
    "float64": lambda agent: agent.policy.double(),
    "moments": lambda agent: setattr(agent, "moments", build(policy_kwargs={"net_arch": []}).moments),
    "moments.*float16": lambda agent: agent.moments.half(),
}


@pytest.mark.parametrize("event", [None, "rollout_start", "step", "rollout_end"])
@pytest.mark.parametrize("words", MISFITS)
def test_a_part_that_does_not_fit_is_refused(words, event):
    agent = build(n_steps=1).learn(1)
    if event is None:
        MISFITS[words](agent)
    with pytest.raises(ValueError, match=words):
        agent.learn(1, On(**{event or "never": lambda _: MISFITS[words](agent)}))


def test_other_parameters_extractors_devices_and_numbers_of_envs_are_refused():
    agent = build(n_steps=1).learn(1)
    with pytest.raises(RuntimeError, match="size mismatch"):
        agent.set_parameters(wider().get_parameters(), exact_match=False)
    agent = build(n_steps=1).learn(1)
    agent.policy.features_extractor = SwingUpFeatures(agent.observation_space)
    with pytest.raises(ValueError, match="features_dim"):
        agent.learn(1)
    agent = build()
    agent.policy.to("meta")
    with pytest.raises(ValueError, match="on the CPU"):
        agent.learn(1)
    agent = build()
    agent.env = batch(40)
    with pytest.raises(ValueError, match="built for 19 envs"):
        agent.learn(1)
