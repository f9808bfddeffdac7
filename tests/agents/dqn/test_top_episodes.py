import pickle

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from stable_baselines3 import DQN, SAC, TD3
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecNormalize

from agents import TopEpisodesReplayBuffer, make_vec_env
from tests.helpers import CART_POLE, TRIPLE

SPACE = gym.spaces.Box(-np.inf, np.inf, (2,))


def new_buffer(n_envs=1, **options):
    return TopEpisodesReplayBuffer(1, SPACE, gym.spaces.Discrete(2), "cpu", n_envs, **options)


def add(buffer, places, rewards, dones, infos=None):
    """An observation is (episode, step)."""
    places = np.array(places, np.float32)
    arrays = (
        places,
        places + np.float32([0, 1]),
        np.zeros(len(places), int),
        np.float32(rewards),
        np.array(dones),
    )
    buffer.add(*arrays, infos or [{}] * len(places))


def sampled(buffer):
    return set(map(tuple, buffer.sample(20_000).observations.int().tolist()))


@settings(max_examples=60)
@given(
    st.integers(0, 10**6),
    st.integers(1, 4),
    st.integers(1, 6),
    st.integers(0, 4),
    st.sampled_from([0.01, 0.1, 0.6]),
    st.booleans(),
)
def test_the_contents_equal_a_brute_force_top_n(seed, n_envs, n_episodes, recent, ending, by_length):
    rng, score = np.random.default_rng(seed), (lambda episode: -len(episode.rewards)) if by_length else None
    buffer = new_buffer(n_envs, n_episodes=n_episodes, recent_episodes=recent, score=score)
    names, rewards, finished = list(range(n_envs)), [[] for _ in range(n_envs)], []
    for step in range(150):
        new, dones = rng.integers(-1, 2, n_envs), (rng.random(n_envs) < ending) | (step == 149)
        add(buffer, [(name, len(own)) for name, own in zip(names, rewards, strict=True)], new, dones)
        for env in range(n_envs):
            rewards[env].append(new[env])
            if dones[env]:
                finished.append((names[env], len(rewards[env]), sum(rewards[env])))
                names[env], rewards[env] = max(names) + 1, []
    best = sorted(finished, key=lambda episode: episode[1] if by_length else -episode[2])[
        :n_episodes
    ]  # stable
    kept = {*best, *finished[max(len(finished) - recent, 0) :]}
    assert buffer.episode_returns == sorted((total for _, _, total in kept), reverse=True)
    assert sampled(buffer) == {(name, step) for name, length, _ in kept for step in range(length)}
    assert buffer.size() == sum(length for _, length, _ in kept)


def test_sampling_is_uniform_over_transitions_and_works_before_any_episode_ends():
    buffer = new_buffer()
    with pytest.raises(ValueError, match="empty"):
        buffer.sample(1)
    add(buffer, [(0, 0)], [0], [False])
    assert (sampled(buffer), buffer.episode_returns) == ({(0, 0)}, [])
    add(buffer, [(0, 1)], [0], [True])
    for step in range(8):
        add(buffer, [(1, step)], [0], [step == 7])
    assert buffer.sample(20_000).observations[:, 0].mean() == pytest.approx(0.8, abs=0.02)


@pytest.mark.parametrize(
    ("timed_out", "handled", "terminal"), [(False, True, 1), (True, True, 0), (True, False, 1)]
)
def test_a_time_limit_ends_an_episode_but_is_not_terminal(timed_out, handled, terminal):
    buffer = new_buffer(handle_timeout_termination=handled)
    add(buffer, [(0, 0)], [1], [False])
    add(buffer, [(0, 1)], [2], [True], [{"TimeLimit.truncated": timed_out}])
    batch = buffer.sample(100)
    assert buffer.episode_returns == [3]
    assert batch.dones[:, 0].equal(terminal * batch.observations[:, 1])


def test_a_jump_in_the_observation_drops_only_that_envs_unfinished_episode():
    buffer = new_buffer(2)
    add(buffer, [(0, 0), (1, 0)], [10, 20], [False, False])
    add(buffer, [(0, 1), (2, 0)], [1, 2], [True, True])
    assert (buffer.episode_returns, sampled(buffer)) == ([11, 2], {(0, 0), (0, 1), (2, 0)})


def small_dqn(env, **buffer_kwargs):
    buffer = {"replay_buffer_class": TopEpisodesReplayBuffer, "replay_buffer_kwargs": buffer_kwargs}
    return DQN(
        "MlpPolicy", env, learning_starts=1, train_freq=5, seed=0, policy_kwargs={"net_arch": [4]}, **buffer
    )


@pytest.mark.parametrize(
    "upset", ["second learn", "set_env", "loaded buffer", "stopped", "stopped at the end"]
)
@pytest.mark.parametrize("env_id", [TRIPLE, "MountainCar-v0"])
def test_sb3s_silent_resets_and_dropped_steps_never_splice_episodes(upset, env_id):
    def env():
        return gym.make(env_id, max_episode_steps=20)

    agent = small_dqn(env())
    if upset.startswith("stopped"):
        stop_at = 30 if upset == "stopped" else 40
        agent.learn(100, lambda locals_, _: locals_["self"].num_timesteps < stop_at)
    else:
        agent.learn(30)
    if upset == "set_env":
        agent.set_env(env())
    if upset == "loaded buffer":
        agent.save_replay_buffer("buffer")
        agent = small_dqn(env())
        agent.load_replay_buffer("buffer")
    agent.learn(40, reset_num_timesteps=upset == "second learn")
    whole = 2 if upset.startswith("stopped") else 3
    assert (len(agent.replay_buffer.episode_returns), agent.replay_buffer.size()) == (whole, 20 * whole)


def test_the_step_count_shows_a_break_that_the_observation_hides():
    buffer = new_buffer()
    for place, step in enumerate([1, 2, 4, 5, 1, 2]):
        add(buffer, [(0, place)], [step], [place in (3, 5)], [{"height": 0.0, "step": step}])
    assert buffer.episode_returns == [3]


def test_a_frame_skip_is_not_taken_for_breaks():
    env = gym.wrappers.MaxAndSkipObservation(Monitor(gym.make(TRIPLE, max_episode_steps=20)), 2)
    assert small_dqn(env).learn(30).replay_buffer.size() == 30


def test_a_saved_buffer_serves_a_model_with_more_envs_and_a_newer_format_is_refused():
    agent = small_dqn(make_vec_env(TRIPLE, max_episode_steps=10)).learn(25)
    agent.save_replay_buffer("buffer")
    other = small_dqn(make_vec_env(TRIPLE, 3, max_episode_steps=10))
    other.load_replay_buffer("buffer")
    assert other.replay_buffer.episode_returns == agent.replay_buffer.episode_returns
    assert other.learn(30).replay_buffer.size() == 50
    agent.replay_buffer.format_version = 99
    with pytest.raises(ValueError, match="version 99"):
        pickle.loads(pickle.dumps(agent.replay_buffer))


def test_a_buffer_ranked_by_a_lambda_can_be_saved():
    agent = small_dqn(
        make_vec_env(TRIPLE, max_episode_steps=10), n_episodes=1, score=lambda e: -e.rewards.sum()
    )
    agent.learn(25).save_replay_buffer("buffer")
    agent.load_replay_buffer("buffer")
    assert (
        agent.learn(50).replay_buffer.episode_returns[0] <= min(e["r"] for e in agent.ep_info_buffer) + 1e-4
    )


def test_vec_normalize_is_applied_at_sampling_and_ranks_stay_raw():
    env = VecNormalize(make_vec_env(TRIPLE, 2, max_episode_steps=10))
    agent = small_dqn(env, n_episodes=3).learn(100)
    best = sorted((episode["r"] for episode in agent.ep_info_buffer), reverse=True)[:3]
    assert agent.replay_buffer.episode_returns == pytest.approx(best, abs=1e-4)
    batches = []
    for normaliser in (None, env):
        np.random.seed(0)  # noqa: NPY002
        batches.append(agent.replay_buffer.sample(50, normaliser))
    np.testing.assert_allclose(batches[1].observations, env.normalize_obs(batches[0].observations.numpy()))
    np.testing.assert_allclose(batches[1].rewards, env.normalize_reward(batches[0].rewards.numpy()))


@pytest.mark.parametrize("algorithm", [SAC, TD3])
def test_sac_and_td3_take_it(algorithm):
    buffer = {"replay_buffer_class": TopEpisodesReplayBuffer, "replay_buffer_kwargs": {"n_episodes": 2}}
    agent = algorithm(
        "MlpPolicy",
        make_vec_env(CART_POLE, 2, max_episode_steps=10),
        learning_starts=4,
        batch_size=8,
        **buffer,
    )
    assert agent.learn(60).replay_buffer.size() == 20 and agent._n_updates > 0


def test_a_discrete_observation_space():
    assert (
        len(small_dqn(gym.make("FrozenLake-v1"), n_episodes=3).learn(200).replay_buffer.episode_returns) == 3
    )


@pytest.mark.parametrize(
    "options", [{"n_episodes": 0}, {"recent_episodes": -1}, {"score": 3}, {"optimize_memory_usage": True}]
)
def test_bad_options_are_named(options):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        new_buffer(**options)
