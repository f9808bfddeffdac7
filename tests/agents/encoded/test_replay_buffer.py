import copy

import numpy as np
import pytest
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.vec_env import VecNormalize

from agents import (
    EncodedAgent,
    TopEpisodesReplayBuffer,
)
from tests.agents.encoded.helpers import AGENTS, build, make_env, reloaded


@pytest.mark.parametrize("normalised", [False, True])
@pytest.mark.parametrize(
    "buffer", [{}, {"n_steps": 3}, {"replay_buffer_class": TopEpisodesReplayBuffer}], ids=str
)
def test_replayed_codes_are_those_of_todays_encoder(buffer, normalised):
    env = VecNormalize(make_env(DQN)) if normalised else make_env(DQN)
    model = build(DQN, env, buffer).learn(300)
    assert model.encoder_updates > 2
    np.random.seed(0)  # noqa: NPY002
    raw = model.replay_buffer.sample(50, model.get_vec_normalize_env())
    np.random.seed(0)  # noqa: NPY002
    coded = model.agent.replay_buffer.sample(50)
    assert np.allclose(coded.observations, model.encode(raw.observations.numpy()), atol=1e-4)
    assert np.allclose(coded.next_observations, model.encode(raw.next_observations.numpy()), atol=1e-4)


@pytest.mark.parametrize("wrap", [lambda env: env, VecNormalize], ids=["bare", "VecNormalize"])
def test_the_replay_buffer_holds_what_sb3s_own_would(wrap):
    random_play = {"learning_starts": 1000}
    ours = build(SAC, wrap(make_env()), random_play).learn(200).replay_buffer
    plain = SAC("MlpPolicy", wrap(make_env()), seed=0, **copy.deepcopy(AGENTS[SAC]) | random_play)
    theirs = plain.learn(200).replay_buffer
    assert theirs.dones.any()
    for name in ("observations", "next_observations", "actions", "rewards", "dones", "timeouts"):
        assert np.allclose(getattr(ours, name), getattr(theirs, name), atol=1e-5), name


def test_a_buffer_is_in_the_file_only_if_it_is_included():
    model = build(SAC).learn(100)
    model.save("whole", include=["replay_buffer"])
    assert reloaded(model).replay_buffer.size() == 0
    loaded = EncodedAgent.load("whole", make_env())
    assert np.array_equal(loaded.replay_buffer.observations, model.replay_buffer.observations)
    assert loaded.learn(100).replay_buffer.size() == 100
    build().save("on_policy", include=["replay_buffer"])
    assert not hasattr(EncodedAgent.load("on_policy"), "replay_buffer")


@pytest.mark.parametrize("way", ["assigned", "assigned to the inner agent", "loaded"])
def test_it_goes_on_from_the_buffer_of_a_plain_agent(way):
    """The codes are as long as the observations, so that no shape would show a mixture."""
    plain = SAC("MlpPolicy", make_env(), seed=0, **copy.deepcopy(AGENTS[SAC])).learn(20)
    model = build(SAC, latent_dim=6)
    if way == "assigned":
        model.replay_buffer = plain.replay_buffer
    elif way == "loaded":
        plain.save_replay_buffer("buffer")
        model.load_replay_buffer("buffer", truncate_last_traj=True)
    else:
        model.agent.replay_buffer = plain.replay_buffer
    buffer = model.learn(80).replay_buffer
    assert buffer.size() == 50
    assert np.array_equal(buffer.next_observations[49], model._encoded_env.observations)
    codes = model.encode(buffer.observations[:50].reshape(-1, 6))
    for code in model.agent.replay_buffer.sample(20).observations.numpy():
        assert np.abs(codes - code).max(axis=1).min() < 1e-4


def test_a_buffer_that_does_not_fit_is_refused_and_the_old_one_stays():
    model = build(SAC).learn(20)
    of_codes = SAC("MlpPolicy", model.agent.env, buffer_size=10)
    of_other_actions = DQN("MlpPolicy", make_env(DQN), buffer_size=10)
    for other in (of_codes, of_other_actions):
        other.save_replay_buffer("buffer")
        with pytest.raises(ValueError, match="replay buffer must hold"):
            model.load_replay_buffer("buffer")
        with pytest.raises(ValueError, match="replay buffer must hold"):
            model.replay_buffer = other.replay_buffer
    assert model.learn(20).replay_buffer.size() == 20
    with pytest.raises(TypeError, match="PPO has no replay buffer"):
        build(PPO).replay_buffer = model.replay_buffer


def test_rl_zoo_opens_it_with_a_small_buffer():
    zoo_objects = {"learning_rate": 0.0, "lr_schedule": lambda _: 0.0, "clip_range": lambda _: 0.0}
    loaded = reloaded(build(SAC), custom_objects=zoo_objects, buffer_size=1, seed=3)
    assert (loaded.replay_buffer.buffer_size, loaded.agent.seed) == (1, 3)
