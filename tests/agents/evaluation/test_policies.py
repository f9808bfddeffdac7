import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import NormalizeObservation
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.vec_env import VecNormalize

from agents import FastPPO, NGnetActorCritic, evaluate, make_vec_env, record
from tests.agents.helpers import SHORT, trained
from tests.helpers import CART_POLE


@pytest.mark.parametrize("algorithm", [PPO, SAC, FastPPO, NGnetActorCritic])
def test_a_model_that_has_lost_its_normalisation_is_neither_scored_nor_filmed(algorithm):
    wanted = evaluate(trained(algorithm), n_episodes=2).returns
    for env in (None, make_vec_env(CART_POLE)):
        lost = algorithm.load("run/model.zip", env)
        with pytest.raises(ValueError, match="behind a VecNormalize"):
            evaluate(lost, CART_POLE)
        with pytest.raises(ValueError, match="behind a VecNormalize"):
            record(lost, CART_POLE, "lost.gif")
    assert (evaluate(lost.policy, CART_POLE, 2, **SHORT).returns != wanted).all()


def test_a_normaliser_of_rewards_alone_is_not_missed():
    agent = trained(wrapper=lambda env: VecNormalize(env, norm_obs=False))
    assert evaluate(PPO.load("run/model.zip")).mean_return == evaluate(agent).mean_return


def test_gymnasiums_normaliser_gets_the_agents_statistics_or_is_asked_for():
    env = NormalizeObservation(gym.make(CART_POLE, **SHORT))
    agent = FastPPO("MlpPolicy", env, n_steps=64, seed=0).learn(128)

    def by_hand(observation):
        inputs = (observation - env.obs_rms.mean) / np.sqrt(env.obs_rms.var + env.epsilon)
        return agent.predict(inputs, deterministic=True)[0]

    scored = evaluate(agent, n_episodes=2, wrapper=NormalizeObservation, **SHORT)
    np.testing.assert_allclose(scored.returns, evaluate(by_hand, CART_POLE, 2, **SHORT).returns, rtol=1e-7)
    with pytest.raises(ValueError, match="wrapper=NormalizeObservation"):
        evaluate(agent, CART_POLE)
    agent.save("lost")
    with pytest.raises(ValueError, match="behind a NormalizeObservation"):
        evaluate(FastPPO.load("lost"), CART_POLE, wrapper=NormalizeObservation)
