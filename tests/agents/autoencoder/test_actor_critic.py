import numpy as np
import pytest
from stable_baselines3.common.callbacks import BaseCallback

from agents import make_agent
from agents.ngnet.network import NGnet
from agents.ngnet.ranges import Inputs
from tests.helpers import same_weights


@pytest.mark.parametrize("measures", ["none", "a", "ab", "abc"])
def test_each_measure_does_what_the_paper_says(measures, monkeypatch):
    agent, passes = (
        make_agent(f"ae-paper-{measures}", 0, target_error=0.0, env_kwargs={"max_episode_steps": 400}),
        [],
    )
    train = agent.policy.autoencoder.train_pass
    monkeypatch.setattr(
        agent.policy.autoencoder, "train_pass", lambda s, *rest: passes.append(len(s)) or train(s, *rest)
    )
    agent.learn(1600)
    expected = {"abc": [400, 800, 1000, 1000], "ab": [400] * 4}.get(measures, [400] * 4 * agent.max_passes)
    assert passes == expected
    assert (agent.policy.critic.n_units, agent.policy.actor.n_units) == (
        343,
        343 if measures == "none" else 625,
    )


def test_td_errors_use_the_codes_from_after_the_encoders_training():
    class Recorder(BaseCallback):
        def _on_training_start(self):
            observations.append(self.model._last_obs[0].copy())

        def _on_step(self):
            observations.append(self.locals["new_obs"][0].copy())
            rewards.append(self.locals["rewards"][0])
            return True

    observations = []
    rewards = []
    agent = make_agent("ae-paper-ab", 0, encoder_learning_rate=0.05, trace_decay=0.0).learn(1000, Recorder())
    basis = NGnet([False] * 3, grid=7, width=agent.width).basis(agent.encode(observations[:-1]))
    # The critic started at zero, so each TD error was the reward.
    np.testing.assert_allclose(
        agent.policy.critic.weights[0],
        agent.critic_learning_rate * basis.credit(np.array(rewards)),
        atol=1e-9,
    )


@pytest.mark.parametrize(
    "settings",
    [{"selection": s} for s in ("reservoir", "coverage", "error")]
    + [{"encoder": "pca"}, {"raw_actor": False}, {"code_grid": "incremental"}],
)
def test_every_option_changes_what_is_learned(settings):
    default, changed = (make_agent("ae", 0, buffer_states=1500, **s).learn(4000) for s in ({}, settings))
    assert not same_weights(default, changed)


def test_the_actor_does_not_saturate_on_one_full_push():
    """Without the limit on its weights, this seed earns -982 an episode for 300 episodes and more."""
    agent = make_agent("ae", 26).learn(170_000)
    assert np.mean([episode["r"] for episode in agent.ep_info_buffer]) > -850


def test_the_limit_takes_nothing_from_weights_that_are_beyond_it():
    agent = make_agent("ae", 0, learning_rate=0.0).learn(1000)
    agent.policy.actor.weights[:] = 15.0
    assert (agent.learn(2000).policy.actor.weights == 15.0).all()


def test_parameters_that_read_other_inputs_are_learned_on():
    agent = make_agent("ae", 0).learn(1000)
    other = make_agent("ae", 1)
    other.policy.use_inputs(Inputs(other.policy.ranges, other.policy.periodic, np.array([0, 2, 3])))
    agent.set_parameters(other.get_parameters())
    assert agent.learn(1000).policy.autoencoder.state_size == 3
