import io
import json
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch as th
from stable_baselines3 import A2C, DQN, PPO, SAC
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecNormalize

from agents import (
    AEStateWrapper,
    DivergenceError,
    EncodedAgent,
    FastPPO,
    Recipe,
    train,
)
from tests.agents.encoded.helpers import AGENTS, PIXELS, act, build, make_env, reloaded, seen
from tests.helpers import CART_POLE, same_weights

every_agent = pytest.mark.parametrize("algorithm", AGENTS)


@every_agent
@pytest.mark.parametrize("observed", [{"sensors": 6}, PIXELS], ids=["sensors", "pixels"])
def test_it_learns_is_saved_and_goes_on(algorithm, observed):
    model = build(algorithm, make_env(algorithm, **observed))
    observations = seen(make_env(algorithm, **observed))
    untrained = model.encode(observations)
    model.learn(200)
    assert isinstance(model, AEStateWrapper)
    assert isinstance(model.agent, algorithm)
    assert not np.allclose(model.encode(observations), untrained)
    assert act(model, observations[0]).shape == model.action_space.shape
    with th.no_grad():
        through_torch = model.policy._predict(th.as_tensor(observations), deterministic=True).numpy()
    assert np.allclose(through_torch.clip(-1, 2), act(model, observations), atol=1e-3)

    loaded = reloaded(model)
    assert np.array_equal(act(loaded, observations), act(model, observations))
    loaded.set_env(make_env(algorithm, **observed))
    loaded.learn(200, reset_num_timesteps=False)
    assert loaded.num_timesteps >= model.num_timesteps + 200
    assert loaded.encoder_updates > model.encoder_updates > 0
    assert reloaded(model, make_env(algorithm, 3, **observed)).learn(10).n_envs == 3


def test_a_new_process_opens_it_and_goes_on_learning(tmp_path):
    models = {kind: build(kind, make_env(kind)).learn(200) for kind in (PPO, SAC, DQN)}
    for kind, model in models.items():
        model.save(kind.__name__)
        (tmp_path / f"{kind.__name__}.env").write_bytes(pickle.dumps(make_env(kind)))
    np.save("seen", observations := seen(make_env()))
    script = """
import pickle, numpy as np
from agents import train
from agents import AEStateWrapper
for name in ("PPO", "SAC", "DQN"):
    model, seen = AEStateWrapper.load(name, pickle.load(open(name + ".env", "rb"))), np.load("seen.npy")
    np.save(name, model.predict(seen, deterministic=True)[0])
    model.learn(200, reset_num_timesteps=False).save(name)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    for kind, model in models.items():
        later = AEStateWrapper.load(kind.__name__)
        assert np.array_equal(np.load(f"{kind.__name__}.npy"), act(model, observations))
        assert later._n_updates > model._n_updates and later.encoder_updates > model.encoder_updates


@pytest.mark.parametrize("algorithm", [FastPPO, SAC])
def test_a_seed_gives_one_run(algorithm):
    observations = seen(make_env())
    first, again, other = (act(build(algorithm, seed=seed).learn(200), observations) for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize(
    "change",
    [
        *({name: False} for name in ("single_pass", "state_buffer", "value_head", "trig")),
        *({"selection": selection} for selection in ("reservoir", "coverage", "error")),
        *({"encoder": "pca"}, {"freeze_after": 1}, {"update_every": 120}, {"frames": 2}),
        *({"encoder_learning_rate": 0.1}, {"batch_size": 7}, {"train_states": 9}),
        {"reconstruction_weight": 0.0},
    ],
    ids=str,
)
def test_each_setting_takes_effect(change):
    def codes(**changes):
        env = make_env(observation="angles")
        return build(A2C, env, buffer_states=100, **changes).learn(200).encode(seen(env))

    usual, changed = codes(), codes(**change)
    assert usual.shape != changed.shape or not np.allclose(usual, changed, atol=1e-4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"raw_actor": True}, "raw_actor cannot apply to PPO"),
        ({"refit": False}, "refit cannot apply"),
        ({"code_grid": 8}, "code_grid cannot apply"),
        ({"learning_rate": 1e-3}, "learning_rate is a setting of PPO: pass it in agent_kwargs"),
        ({"latent": 3}, "no setting latent"),
        ({"latent_dim": 0}, "latent_dim"),
        ({"frames": 4}, "frames must divide"),
        ({"image_grid": (4, 4)}, "image_grid is for images"),
        ({"selection": "error", "state_buffer": False}, "selection"),
        ({"device": "cuda"}, "device"),
        ({"agent_kwargs": {"seed": 1}}, "pass seed to EncodedAgent itself"),
        ({"agent_kwargs": {"policy": "CnnPolicy"}}, "CnnPolicy cannot read"),
        ({"agent_kwargs": {"gama": 0.9}}, "gama"),
        ({"env": gym.make("FrozenLake-v1")}, "Box observations"),
    ],
    ids=str,
)
def test_bad_settings_are_refused_by_name(change, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build(**change)


def test_an_sb3_agents_rate_can_change():
    model = reloaded(build(), custom_objects={"learning_rate": 0.25})
    assert model.agent.lr_schedule(1) == 0.25
    model.learning_rate = 0.5
    assert model.agent.lr_schedule(1) == 0.5


def test_later_settings_reach_their_owner_or_are_refused():
    model = reloaded(build(FastPPO).learn(200), make_env(), gamma=0.5, freeze_after=0)
    model.ent_coef, updates = 0.25, model.encoder_updates
    assert (model.agent.gamma, model.agent.ent_coef) == (0.5, 0.25)
    assert model.learn(200).encoder_updates == updates
    for change in ({"latent_dim": 4}, {"raw_actor": True}, {"gama": 1}, {"update_every": 0}):
        with pytest.raises((TypeError, ValueError), match=next(iter(change))):
            reloaded(model, **change)
    with pytest.raises(ValueError, match="another env"):
        reloaded(model, make_env(sensors=7))


def test_a_setting_that_sb3_has_copied_is_refused_and_normalised_frames_stay_frames():
    model = build(PPO, VecNormalize(make_env(**PIXELS)))
    with pytest.raises(ValueError, match="new gamma"):
        model.gamma = 0.5
    assert model.encode(model.get_env().reset()).shape == (2, 2 * model.latent_dim)


def test_a_newer_file_is_refused():
    build().save(file := io.BytesIO())
    data = json.loads(zipfile.ZipFile(file).read("data")) | {"format_version": 99}
    with zipfile.ZipFile(newer := io.BytesIO(), "w") as archive:
        archive.writestr("data", json.dumps(data))
    with pytest.raises(ValueError, match="format version 99"):
        AEStateWrapper.load(newer)


def test_a_diverged_encoder_is_put_back():
    model = build(batch_size=8).learn(200)
    model.encoder_learning_rate, observations = 1e30, seen(make_env())
    before = model.encode(observations)
    with pytest.raises(DivergenceError, match="encoder_learning_rate"):
        model.learn(200)
    assert np.array_equal(model.encode(observations), before)


def test_a_run_folder_resumes_with_its_buffer(tmp_path: Path):
    chosen = {"policy": SAC, "agent_kwargs": AGENTS[SAC], "update_every": 60}
    env_kwargs = {"sensors": 6, "max_episode_steps": 25}
    recipe = Recipe(CART_POLE, AEStateWrapper, chosen, 100, env_kwargs=env_kwargs).replace(latent_dim=3)
    train(recipe, 0, tmp_path / "run")
    agent = train(recipe, 0, tmp_path / "run", resume=True, total_timesteps=200)
    episodes = pd.read_csv(tmp_path / "run" / "episodes.csv")
    assert (agent.num_timesteps, agent.replay_buffer.size(), len(episodes)) == (200, 200, 8)


@pytest.mark.parametrize("algorithm", [FastPPO, PPO, SAC])
def test_a_recipe_in_pieces_follows_its_schedule(algorithm):
    class Rates(BaseCallback):
        def _on_training_start(self):
            last_steps.append(self.locals["total_timesteps"])

        def _on_step(self):
            return True

        def _on_training_end(self):
            rates.append(self.model.lr_schedule(self.model._current_progress_remaining))

    agent_kwargs = AGENTS[algorithm] | {"learning_rate": LinearSchedule(1e-3, 0.0, 1.0)}
    chosen = {"policy": algorithm, "agent_kwargs": agent_kwargs}
    model = Recipe(CART_POLE, EncodedAgent, chosen, 1280, n_envs=2).build(0)
    rates = []
    last_steps = []
    for _ in range(2):
        model.learn(320, Rates(), reset_num_timesteps=False)
        model = reloaded(model, model.get_env())
    assert (model.num_timesteps, model.budget, last_steps) == (640, 1280, [320, 640])
    assert rates == pytest.approx([7.5e-4, 5e-4], abs=2e-6)


@pytest.mark.parametrize("algorithm", [FastPPO, SAC])
def test_it_remembers_its_env_and_not_the_inner_agents(algorithm):
    chosen = {"policy": algorithm, "agent_kwargs": AGENTS[algorithm]}
    model = Recipe(CART_POLE, EncodedAgent, chosen, 64, env_kwargs={"sensors": 6}).build(0).learn(32)
    assert reloaded(model).scoring_env == {"env_id": CART_POLE, "env_kwargs": {"sensors": 6}, "wrappers": []}
    model.set_env(VecNormalize(make_env(n_envs=1, sensors=6, pole_mass=0.2)))
    loaded = reloaded(model.learn(32))
    assert loaded.trained_behind == ["VecNormalize"]
    assert loaded.scoring_env["env_kwargs"] == {"sensors": 6, "pole_mass": 0.2}


def test_an_assigned_env_is_the_one_that_it_learns_in():
    model = build()
    model.env = VecNormalize(make_env())
    assert model.learn(64).env.obs_rms.count > 64


def test_save_leaves_out_and_keeps_the_inner_agents_attributes():
    model = build().learn(100)
    model.save(
        file := io.BytesIO(), exclude=iter(["ep_info_buffer", "_kept_states"]), include=["env", "policy"]
    )
    loaded = EncodedAgent.load(file)
    assert model.ep_info_buffer and loaded.ep_info_buffer is None
    assert same_weights(loaded, model)
    assert loaded.learn(200).encoder_updates > model.encoder_updates


@pytest.mark.parametrize("part", ["policy", "agent", "trainer"])
def test_a_part_cannot_be_replaced(part):
    model = build()
    with pytest.raises(ValueError, match=f"{part} cannot be replaced"):
        setattr(model, part, getattr(build(hidden_units=16), part))


@pytest.mark.parametrize("parts", [["trainer", "agent.policy"], ["agent.policy", "trainer.optimizer"]])
def test_parameters_of_another_size_are_refused_and_none_is_taken(parts):
    model = build(seed=1).learn(200)
    wider = build(hidden_units=16).learn(200).get_parameters()
    with pytest.raises((ValueError, RuntimeError), match=r"does not fit|size mismatch"):
        model.set_parameters({name: wider[name] for name in parts}, exact_match=False)
    assert same_weights(model, build(seed=1).learn(200))
    model.learn(200)
