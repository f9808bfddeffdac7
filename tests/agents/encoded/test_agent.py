"""AEStateWrapper around other algorithms."""

import copy
import io
import json
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch as th
from hypothesis import given, settings
from hypothesis import strategies as st
from sb3_contrib import ARS
from scipy import ndimage
from stable_baselines3 import A2C, DQN, PPO, SAC, TD3
from stable_baselines3.common.callbacks import BaseCallback, CheckpointCallback, EvalCallback
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from agents import (
    RECIPES,
    AEStateWrapper,
    DivergenceError,
    EncodedObservation,
    FastPPO,
    NGnetActorCritic,
    PlanImitation,
    Recipe,
    TopEpisodesReplayBuffer,
    evaluate,
    export_policy,
    make_agent,
    make_vec_env,
)
from agents.cli.training import train_run
from agents.encoded.blank_frames import EndWhenBlank
from agents.encoded.coder import EncodedPolicy
from agents.encoded.readers import BLUR, ImageReader
from agents.encoded.trainer import TRACE_DECAY, Step
from agents.runs.folder import Run
from agents.runs.run_log import RunLog
from agents.studies import STUDIES
from agents.studies.jobs import Job
from agents.studies.published import pixel_pictures
from agents.studies.records import Record

CART_POLE = "CartPoleSwingUp-v0"
PIXELS = {"observation": "pixels", "action_repeat": 5}
_OFF_POLICY = {"learning_starts": 40, "buffer_size": 400, "batch_size": 16, "train_freq": 10}
_SMALL = {"policy_kwargs": {"net_arch": [8]}}
AGENTS = {
    FastPPO: {"n_steps": 32},
    PPO: {"n_steps": 32, "n_epochs": 1, **_SMALL},
    A2C: {"n_steps": 16, **_SMALL},
    SAC: _OFF_POLICY | _SMALL,
    TD3: _OFF_POLICY | _SMALL,
    DQN: _OFF_POLICY | _SMALL,
    ARS: {"n_delta": 1, "zero_policy": False, **_SMALL},
    NGnetActorCritic: {"warmup_steps": 30, "max_units": 30},
}
every_agent = pytest.mark.parametrize("algorithm", AGENTS)


def make_env(algorithm=PPO, n_envs=2, **kwargs):
    actions = {"discrete_actions": 3} if algorithm is DQN else {}
    return make_vec_env(CART_POLE, n_envs, max_episode_steps=25, **actions, **kwargs or {"sensors": 6})


def build(algorithm=PPO, env=None, agent_kwargs=None, **changes):
    small = {"latent_dim": 3, "hidden_units": 8, "update_every": 60, "train_states": 64, "seed": 0}
    agent_kwargs = AGENTS.get(algorithm, {}) | (agent_kwargs or {})
    return AEStateWrapper(algorithm, env or make_env(algorithm), agent_kwargs=agent_kwargs, **small | changes)


def seen(env, steps=6):
    env.seed(1)
    env.action_space.seed(1)
    env.reset()
    return np.concatenate(
        [env.step(np.array([env.action_space.sample()] * env.num_envs))[0] for _ in range(steps)]
    )


def act(model, observations):
    return model.predict(observations, deterministic=True)[0]


def reloaded(model, *args, **kwargs):
    model.save(file := io.BytesIO())
    return AEStateWrapper.load(file, *args, **kwargs)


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


def test_a_rollout_has_the_codes_of_one_encoder():
    class Check(BaseCallback):
        def _on_rollout_start(self):
            self.raw = [self.model._coded_env.observations]

        def _on_step(self):
            self.raw.append(self.model._coded_env.observations)
            return True

        def _on_rollout_end(self):
            codes = self.model.encode(np.concatenate(self.raw[:-1]))
            assert np.allclose(self.model.rollout_buffer.observations.reshape(codes.shape), codes, atol=1e-3)

    assert build().learn(300, Check()).encoder_updates > 2


def test_sb3s_callbacks_save_and_score_the_whole_model(tmp_path):
    single = Monitor(gym.make(CART_POLE, sensors=6, max_episode_steps=5))
    scoring = EvalCallback(single, n_eval_episodes=1, eval_freq=50, best_model_save_path=tmp_path, verbose=0)
    model = build(SAC).learn(200, [scoring, CheckpointCallback(100, tmp_path, save_replay_buffer=True)])
    loaded = AEStateWrapper.load(tmp_path / "rl_model_200_steps", make_env())
    loaded.load_replay_buffer(tmp_path / "rl_model_replay_buffer_200_steps")
    assert loaded.replay_buffer.size() == 99
    assert loaded.learn(20).encoder_updates == model.encoder_updates
    assert AEStateWrapper.load(tmp_path / "best_model").observation_space == single.observation_space
    with pytest.raises(ValueError, match="replay buffer must hold"):
        build(SAC, make_env(sensors=7)).load_replay_buffer(tmp_path / "rl_model_replay_buffer_200_steps")
    assert build().learn(1000, lambda *_: False).num_timesteps == 2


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
        ({"agent_kwargs": {"seed": 1}}, "pass seed to AEStateWrapper itself"),
        ({"agent_kwargs": {"policy": "CnnPolicy"}}, "CnnPolicy cannot read"),
        ({"agent_kwargs": {"gama": 0.9}}, "gama"),
        ({"env": gym.make("FrozenLake-v1")}, "Box observations"),
    ],
    ids=str,
)
def test_bad_settings_are_refused_by_name(change, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build(**change)


def test_the_two_kinds_are_not_mixed_up():
    with pytest.raises(ValueError, match="agent_kwargs is for AEStateWrapper around an algorithm"):
        AEStateWrapper("NGnetPolicy", make_env(), agent_kwargs={})
    with pytest.raises(ValueError, match="an algorithm's class"):
        AEStateWrapper("MlpPolicy", make_env())
    with pytest.raises(TypeError, match="pass its class"):
        AEStateWrapper(PPO("MlpPolicy", make_env()), make_env())
    with pytest.raises(TypeError, match="go in agent_kwargs"):
        AEStateWrapper(PPO, "MlpPolicy", make_env())
    with pytest.raises(TypeError, match="plans on the state"):
        AEStateWrapper(PlanImitation, make_env())


def test_bad_observations_are_refused():
    model = build()
    for observation, message in ((np.zeros(5), "shape"), (np.full(6, np.nan), "NaN"), ((0, {}), "alone")):
        with pytest.raises(ValueError, match=message):
            model.predict(observation)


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


def test_a_newer_file_is_refused():
    build().save(file := io.BytesIO())
    data = json.loads(zipfile.ZipFile(file).read("data")) | {"format_version": 99}
    with zipfile.ZipFile(newer := io.BytesIO(), "w") as archive:
        archive.writestr("data", json.dumps(data))
    with pytest.raises(ValueError, match="format version 99"):
        AEStateWrapper.load(newer)


def test_parameters_and_policies_travel(tmp_path):
    model, other, observations = build().learn(200), build(seed=1), seen(make_env())
    other.set_parameters(model.get_parameters())
    model.policy.save(tmp_path / "policy")
    for twin in (other, EncodedPolicy.load(tmp_path / "policy")):
        assert np.array_equal(act(twin, observations), act(model, observations))
    coded = EncodedObservation(gym.make(CART_POLE, sensors=6), model)
    assert coded.reset(seed=0)[0] in coded.observation_space


def test_a_diverged_encoder_is_put_back():
    model = build(batch_size=8).learn(200)
    model.encoder_learning_rate, observations = 1e30, seen(make_env())
    before = model.encode(observations)
    with pytest.raises(DivergenceError, match="encoder_learning_rate"):
        model.learn(200)
    assert np.array_equal(model.encode(observations), before)


def test_colour_images_come_channels_last():
    space = gym.spaces.Box(0, 255, (36, 70, 3), np.uint8)
    env = gym.wrappers.TransformObservation(
        gym.make(CART_POLE, observation="pixels", frame_stack=3),
        lambda frames: frames.transpose(1, 2, 0)[:, :70],
        space,
    )
    model = build(A2C, env, frames=1).learn(100)
    assert model.encode(env.reset(seed=0)[0]).shape == (3,)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.sampled_from([8, 21, 40]), st.integers(1, 8), st.floats(0, 1))
def test_the_blurs_two_paths_agree(seed, width, cells, lit):
    rng = np.random.default_rng(seed)
    images = (rng.integers(256, size=(3, 2, 9, width)) * (rng.random((3, 2, 9, width)) < lit)).astype("uint8")
    reader = ImageReader(2, images.shape[1:], (cells, 9 - cells))
    assert th.allclose(reader.read(images), reader(th.from_numpy(images)), atol=1e-5)


def test_the_blur_is_scipys():
    image = np.random.default_rng(0).integers(256, size=(40, 40), dtype=np.uint8)
    expected = ndimage.gaussian_filter(image / 255, 5 * BLUR, mode="constant")[2::5, 2::5]
    blurred = ImageReader(1, image.shape, (8, 8)).read(image[None]).reshape(8, 8)
    assert np.allclose(blurred, expected, atol=1e-3)


def test_lambda_returns_stop_at_an_episodes_end():
    trainer = build().trainer
    trainer.return_mean.fill_(10.0)  # an untrained head has no scale, so every value is this
    ends = [(False, False), (True, False), (True, True), (False, False)]
    steps = [
        Step(th.zeros(1), np.zeros((1, 3), np.float32), np.ones(1), np.array([done]), np.array([terminated]))
        for done, terminated in ends
    ]
    first = 1 + 0.5 * ((1 - TRACE_DECAY) * 10 + TRACE_DECAY * 6)
    assert trainer.lambda_returns(steps, 0.5).ravel() == pytest.approx([first, 6, 1, 6])


def test_a_run_folder_resumes_with_its_buffer(tmp_path: Path):
    chosen = {"policy": SAC, "agent_kwargs": AGENTS[SAC], "update_every": 60}
    env_kwargs = {"sensors": 6, "max_episode_steps": 25}
    recipe = Recipe(CART_POLE, AEStateWrapper, chosen, 100, env_kwargs=env_kwargs).replace(latent_dim=3)
    run = Run.create(tmp_path, "mine", recipe, seed=0)
    train_run(run, RunLog(run))
    (run := Run(tmp_path)).set_budget(200)
    agent, _ = train_run(run, log := RunLog(run))
    assert (agent.num_timesteps, agent.replay_buffer.size(), len(log.episodes)) == (200, 200, 8)


def test_episodes_end_at_the_first_black_frame():
    env, oracle = (
        EndWhenBlank(make_vec_env(CART_POLE, 1, seed=0, **PIXELS), 2.0),
        gym.make(CART_POLE, **PIXELS),
    )
    env.reset()
    frames, total, push = oracle.reset(seed=0)[0], 0.0, np.ones(1, np.float32)
    while frames[-1].any():
        frames, reward, *_ = oracle.step(push)
        observations, rewards, dones, (info,) = env.step(push[None])
        total += reward
        assert (rewards[0], dones[0]) == (pytest.approx(reward + 2.0), not frames[-1].any())
    assert np.array_equal(info["terminal_observation"], frames)
    assert info["episode"]["r"] == pytest.approx(total)
    assert not info["TimeLimit.truncated"]
    assert observations[0, -1].any()


class Blindfolded(VecEnv):
    """Plain Gymnasium envs that give frames and rewards and nothing else, with the recipe's episodes."""

    def __init__(self, recipe):
        envs = [gym.make(recipe.env_id, **recipe.env_kwargs) for _ in range(recipe.n_envs)]
        self._resets = [lambda seed=None, env=env: env.reset(seed=seed)[0] for env in envs]
        self._steps = [lambda action, env=env: env.step(action)[:4] for env in envs]
        self._living_reward = recipe.training_wrapper.keywords["living_reward"]
        super().__init__(len(envs), envs[0].observation_space, envs[0].action_space)

    def reset(self):
        return np.array([reset(seed) for reset, seed in zip(self._resets, self._seeds, strict=True)])

    def step_async(self, actions):
        self._actions = actions

    def step_wait(self):
        rows = []
        for step, reset, action in zip(self._steps, self._resets, self._actions, strict=True):
            frames, reward, _, out_of_time = step(action)
            done = out_of_time or not frames[-1].any()
            info = {"terminal_observation": frames, "TimeLimit.truncated": out_of_time} if done else {}
            rows.append((reset() if done else frames, np.float32(reward + self._living_reward), done, info))
        *arrays, infos = zip(*rows, strict=True)
        return *map(np.array, arrays), infos

    def get_attr(self, attr_name, indices=None):
        if attr_name != "render_mode":
            raise AttributeError(attr_name)
        return [None] * self.num_envs

    set_attr = env_method = env_is_wrapped = close = None


def test_ae_pixels_trains_on_frames_and_rewards_alone():
    """With the state out of all reach, the run is the same to the last bit."""
    recipe = RECIPES["ae-pixels"].replace(n_envs=4, update_every=200, **{"agent_kwargs.batch_size": 64})
    usual = recipe.build(0).learn(1000)
    blind = AEStateWrapper(env=Blindfolded(recipe), seed=0, frames=2, **recipe.settings).learn(1000)
    lengths = [episode["l"] for episode in usual.ep_info_buffer]
    assert usual.encoder_updates > 2
    assert min(lengths) < 125, "no episode ended on a black frame"
    for name, weights in usual.policy.state_dict().items():
        assert th.equal(weights, blind.policy.state_dict()[name]), name


def test_ae_pixels_is_solved():
    recipe = RECIPES["ae-pixels"]
    agent = make_agent(recipe, seed=0).learn(recipe.total_timesteps)
    assert evaluate(agent, CART_POLE, **recipe.env_kwargs).solved


def test_the_study_far_too_short_draws_its_pictures_and_claims_nothing(monkeypatch):
    monkeypatch.setattr(pixel_pictures, "DECODER_STEPS", 2)
    recipe, study = RECIPES["ae-pixels"].replace(total_timesteps=4000), STUDIES["pixels"]
    claims = study.analyse({"ae-pixels": [Job(recipe, 0, study.probe)()]}, Path())
    assert [claim.verdict for claim in claims] == ["not met", "not met"]
    assert {path.name for path in Path().glob("*.png")} == {"reconstructions.png", "code.png"}


@pytest.mark.parametrize(
    ("ours", "theirs", "verdict"),
    [
        ([(2, True), (3, True)], [(10, False)], "met"),
        ([(2, True)], [(9, False)], "not met"),  # stopped too soon to tell
        ([(2, True)], [(9, True), (30, True)], "not met"),
        ([(2, False)], [(30, False)], "not met"),
    ],
)
def test_the_speed_up_counts_only_time_that_a_baseline_had(ours, theirs, verdict):
    def runs(rows):
        return [Record(0, {}, {}, pd.DataFrame(), pd.DataFrame(rows, columns=["seconds", "solved"]))]

    (claim,) = STUDIES["pixels-raw"].analyse({"ae-pixels": runs(ours), "raw": runs(theirs)}, Path())
    assert claim.verdict == verdict


@pytest.mark.parametrize("name", ["pixels", "pixels-raw", "pixels-ngnet", "any-agent"])
def test_every_variant_of_the_studies_acts(name):
    for recipe in STUDIES[name].variants.values():
        agent = recipe.build(0)
        assert act(agent, agent.get_env().reset())[0] in agent.action_space


def test_it_is_exported_whole():
    model = build(FastPPO, make_env(**PIXELS)).learn(400)
    export_policy(model, "policy.onnx")
    session, frames = onnxruntime.InferenceSession("policy.onnx"), seen(make_env(**PIXELS))
    (inputs,) = session.get_inputs()
    given = frames[-1:].astype(np.uint8 if "uint8" in inputs.type else np.float32)
    assert np.allclose(session.run(None, {inputs.name: given})[0], act(model, frames[-1:]), atol=1e-3)


@pytest.mark.parametrize("algorithm", [PPO, DQN])
def test_export_notices_a_missing_normalisation_and_only_that(algorithm):
    plain, normalised = (
        build(algorithm, wrap(make_env(algorithm))).learn(100) for wrap in (lambda env: env, VecNormalize)
    )
    assert export_policy(reloaded(plain), "policy.onnx").error < 1e-4
    with pytest.raises(ValueError, match="behind a VecNormalize"):
        export_policy(reloaded(normalised), "policy.onnx")


def test_a_setting_that_sb3_has_copied_is_refused_and_normalised_frames_stay_frames():
    model = build(PPO, VecNormalize(make_env(**PIXELS)))
    with pytest.raises(ValueError, match="new gamma"):
        model.gamma = 0.5
    assert model.encode(model.get_env().reset()).shape == (2, 2 * model.latent_dim)
