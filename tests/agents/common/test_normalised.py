import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize

from agents import evaluate, load_run, make_vec_env
from agents.runs.folder import Run
from tests.agents.helpers import NORMALISED, SHORT, trained
from tests.helpers import CART_POLE, same_weights


@pytest.mark.parametrize("algorithm", NORMALISED)
def test_a_loaded_run_acts_on_raw_observations_and_learns_as_the_plain_agent(algorithm):
    original, env_id = trained(algorithm), NORMALISED[algorithm][0]
    agent, space = load_run("run"), original.observation_space
    raw = np.random.default_rng(0).uniform(-1, 1, (50, *space.shape)).astype(np.float32)
    wanted, _ = original.predict(original.get_vec_normalize_env().normalize_obs(raw), deterministic=True)
    assert (
        isinstance(agent.agent, algorithm) and (wanted != original.predict(raw, deterministic=True)[0]).any()
    )
    for each in (agent, load_run("run", best=True)):
        np.testing.assert_array_equal(each.predict(raw, deterministic=True)[0], wanted)
    np.testing.assert_allclose(agent.predict(raw[0].tolist(), deterministic=True)[0], wanted[0], atol=1e-5)

    returns = evaluate(original, env_id, 2, seed=0, **SHORT).returns
    np.testing.assert_array_equal(evaluate(agent, env_id, 2, seed=0, **SHORT).returns, returns)
    agent.get_env().seed(0)
    for env in (make_vec_env(env_id, seed=0, **SHORT), agent.get_env()):
        assert evaluate_policy(agent, env, 1)[0] == pytest.approx(returns[0], abs=1e-4)

    agent, plain = load_run("run"), Run("run").load_agent(for_training=True)
    for each in (agent, plain):
        each.set_random_seed(1)
        each.learn(64, reset_num_timesteps=False)
    assert same_weights(agent, plain) and not same_weights(agent, original)
    wanted, _ = plain.predict(plain.get_vec_normalize_env().normalize_obs(raw), deterministic=True)
    np.testing.assert_array_equal(agent.predict(raw, deterministic=True)[0], wanted)
    agent.save("again")
    assert same_weights(algorithm.load("again"), plain)


def test_a_loaded_run_keeps_its_normalisation_on_a_new_env_and_under_sb3s_callbacks():
    before, scores = trained().get_vec_normalize_env().obs_rms.count, []
    (agent := load_run("run")).set_env(gym.make(CART_POLE, pole_mass=0.3, **SHORT))
    assert agent.learn(32).get_vec_normalize_env().obs_rms.count == pytest.approx(before + 33)
    for agent in (load_run("run"), Run("run").load_agent()):
        agent.set_random_seed(0)
        judge = EvalCallback(VecNormalize(make_vec_env(CART_POLE, seed=0, **SHORT)), eval_freq=32, verbose=0)
        agent.learn(32, judge)
        scores.append(judge.last_mean_reward)
    assert scores[0] == scores[1] > -np.inf


def test_a_loaded_run_refuses_what_is_no_observation():
    trained()
    for wrong in ([0.0], 0.0, (np.zeros(4), {})):
        with pytest.raises(ValueError, match="observation"):
            load_run("run").predict(wrong)


def test_predict_is_a_function_of_its_input():
    trained()
    agent = load_run("run")
    normaliser = agent.get_vec_normalize_env()
    latest = normaliser.reset()  # once this was taken for an observation that needs no normalising
    first = agent.predict(latest, deterministic=True)[0]
    normaliser.step(first)
    np.testing.assert_array_equal(agent.predict(latest, deterministic=True)[0], first)
    assert first != agent.predict_normalised(latest, deterministic=True)[0]
