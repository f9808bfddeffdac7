"""What people do with a run: load it, film it, score it on other plants and see it in TensorBoard."""

import base64
import io
import json
import re
import shutil
from pathlib import Path

import gymnasium as gym
import imageio.v3 as iio
import nbclient
import nbformat
import numpy as np
import pandas as pd
import pytest
import torch as th
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from agents import RECIPES, FastPPO, NGnetActorCritic, Recipe, evaluate, load_run, make_vec_env, record
from agents.runs.folder import Run
from agents.runs.run_log import RunLog
from tests.agents.helpers import command
from tests.helpers import CART_POLE, ROOT, TRIPLE, same_weights

SHORT = {"max_episode_steps": 20}
SMALL = {"policy": "MlpPolicy", "batch_size": 8, "policy_kwargs": {"net_arch": [16]}}
NORMALISED = {
    PPO: (CART_POLE, SMALL | {"n_steps": 32, "n_epochs": 1}),
    FastPPO: (CART_POLE, SMALL | {"n_steps": 32}),
    SAC: (CART_POLE, SMALL | {"learning_starts": 8, "buffer_size": 500, "train_freq": 8}),
    DQN: (TRIPLE, SMALL | {"learning_starts": 8, "buffer_size": 500}),
    NGnetActorCritic: (CART_POLE, {"policy": "NGnetPolicy"}),
}


def trained(algorithm=PPO, wrapper=VecNormalize):
    env_id, settings = NORMALISED[algorithm]
    recipe = Recipe(env_id, algorithm, settings, 64, env_kwargs=SHORT, training_wrapper=wrapper)
    return recipe.build(0).learn(64, RunLog(Run.create("run", "mine", recipe, 0)))


@pytest.mark.parametrize("algorithm", NORMALISED)
def test_a_loaded_run_acts_on_raw_observations_and_learns_as_the_plain_agent(algorithm):
    original, env_id = trained(algorithm), NORMALISED[algorithm][0]
    agent, space = load_run("run"), original.observation_space
    raw = np.random.default_rng(0).uniform(-1, 1, (50, *space.shape)).astype(np.float32)
    wanted, _ = original.predict(original.get_vec_normalize_env().normalize_obs(raw), deterministic=True)
    assert isinstance(agent, algorithm) and (wanted != original.predict(raw, deterministic=True)[0]).any()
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


def test_the_first_releases_run_loads():
    folder = ROOT / "tests/stored/v1"
    agent, expected = load_run(folder / "run"), json.loads((folder / "expected.json").read_text())
    values = agent.q_net(th.full((1, 12), 0.5, device=agent.device)).tolist()
    np.testing.assert_allclose(values, expected["q_values"], rtol=1e-5)
    assert type(agent) is DQN and agent.replay_buffer.episode_returns == expected["buffer"]


def test_the_best_of_a_run_with_a_buffer_goes_on_learning():
    assert command("train", "dqn", "--steps", 2400, "--set", "learning_starts=0", "--out", "run") == 0
    agent = load_run("run", best=True)
    assert len(agent.replay_buffer.episode_returns) == 8
    assert not same_weights(agent.learn(128, reset_num_timesteps=False), load_run("run", best=True))


@pytest.mark.parametrize(("name", "stride"), [("a b/v.gif", 4), ("v.MP4", 2)])
def test_a_video_shows_the_episodes_that_were_asked_for(name, stride):
    original, options = trained(), {"pole_length": 0.5, "render_size": (202, 120), "max_episode_steps": 40}
    video = record(load_run("run"), CART_POLE, name, n_episodes=2, seed=5, **options)
    frames = list(iio.imiter(Path(video)))
    env = gym.make(CART_POLE, render_mode="rgb_array", **options)
    observation, _ = env.reset(seed=6)
    drawn = [env.render()]
    for _ in range(40):
        inputs = original.get_vec_normalize_env().normalize_obs(observation)
        observation, *_ = env.step(original.predict(inputs, deterministic=True)[0])
        drawn.append(env.render())
    errors = [np.abs(frames[-1].astype(int) - frame).mean() for frame in drawn[::stride]]
    assert len(frames) == 2 * len(errors) and errors[-1] == min(errors) < 2


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"path": "v.avi"}, ".gif, .mp4"),
        ({"n_episodes": 0}, "n_episodes"),
        ({"env_id": gym.make(CART_POLE)}, "must be an id"),
        ({"seed": -1}, "seed"),
        ({"max_episode_steps": -1}, "never end"),
        ({"render_mode": "human"}, "render_mode"),
        ({"pole_mas": 1}, "pole_mas"),
        ({"policy": "runs/ngnet-0"}, "agent or a function"),
        ({"policy": lambda _: [0.0, 0.0]}, "shape"),
        ({"policy": lambda _: [np.nan], "path": "v.mp4"}, "action"),
    ],
)
def test_a_video_that_fails_says_why_and_leaves_the_old_one(arguments, words):
    arguments = {"policy": lambda _: [0.0], "env_id": CART_POLE, "path": "v.gif"} | arguments
    (old := Path(arguments["path"])).write_text("old")
    with pytest.raises((ValueError, TypeError), match=words):
        record(**arguments)
    assert old.read_text() == "old" and list(Path().iterdir()) == [old]


def test_an_mp4_of_any_size_is_written_without_a_word(capfd, caplog):
    video = record(lambda _: [0.0], CART_POLE, "v.mp4", render_size=(33, 21), **SHORT)
    assert iio.immeta(Path(video))["size"] == (34, 22) and capfd.readouterr().err == caplog.text == ""


def test_a_notebook_holds_its_videos_after_the_files_are_gone():
    film = f"agents.record(lambda _: [1.0], {CART_POLE!r}, 'films/v.%s', max_episode_steps=20)"
    cells = ["import agents", film % "gif", film % "mp4"]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    nbformat.write(nbclient.execute(notebook), "moved.ipynb")
    shutil.rmtree("films")
    for cell, kind, count in zip(
        nbformat.read("moved.ipynb", 4).cells[1:], ("gif", "mp4"), (6, 11), strict=True
    ):
        (output,) = cell.outputs
        data = re.fullmatch(rf'<\w+ src="data:\w+/{kind};base64,(.*?)".*', output.data["text/html"])[1]
        assert len(list(iio.imiter(io.BytesIO(base64.b64decode(data)), extension=f".{kind}"))) == count
        assert len(output.data["text/plain"]) < 100


def test_set_and_grid_score_the_changed_plants(capsys):
    agent = trained()
    assert command("evaluate", "run", "--set", "env_kwargs.gravity=3", "--episodes", 3) == 0
    assert capsys.readouterr().out == f"{evaluate(agent, CART_POLE, 3, gravity=3, **SHORT)}\n"
    grid = [
        "--grid",
        "starts=hanging,anywhere",
        "--grid",
        "action_delay=0,50",
        "--grid",
        "observation_noise=0.1",
    ]
    assert command("evaluate", "run", *grid, "--set", "max_episode_steps=1000", "--episodes", 3) == 0
    header, *rows = (line.split(maxsplit=7) for line in capsys.readouterr().out.splitlines())
    assert header[:4] == ["starts", "action_delay", "observation_noise", "return"]
    assert [row[:2] for row in rows] == [[a, b] for a in ("hanging", "anywhere") for b in ("0", "50")]
    for starts, delay, _, mean, _, count, share, verdict in rows:
        options = {"starts": starts, "action_delay": int(delay), "observation_noise": 0.1}
        result = evaluate(agent, CART_POLE, 3, max_episode_steps=1000, **options)
        assert (mean, count) == (f"{result.mean_return:.1f}", "3")
        assert (share, verdict) == (("0%", "not solved") if starts == "hanging" else ("-", "no verdict"))


def test_a_plant_that_diverges_costs_only_its_own_row(capsys):
    trained()
    assert command("evaluate", "run", "--set", "substeps=1", "--grid", "damping=1e9,0") == 0
    _, first, second = capsys.readouterr().out.splitlines()
    assert first.endswith("diverged") and second.endswith("no verdict")


def test_set_changes_the_plant_in_a_video():
    trained()
    assert command("watch", "run", "-o", "typed.gif", "--set", "pole_length=0.3") == 0
    same = record(load_run("run"), CART_POLE, "same.gif", pole_length=0.3, **SHORT)
    other = record(load_run("run"), CART_POLE, "other.gif", **SHORT)
    assert same.content == Path("typed.gif").read_bytes() != other.content


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("evaluate RUN --set gravity=0.02 --set observation=trig", "error: observation would change the obs"),
        ("evaluate RUN --grid discrete_actions=2,3", "error: discrete_actions would change the action"),
        ("watch RUN --set sensors=8 --set sensor_noise=0.1", "error: sensors would change"),
        ("watch RUN -o v.gif --set discrete_actions=none", "error: discrete_actions would change"),
        ("evaluate RUN --set gamma=0.9", "unknown option gamma"),
        ("evaluate RUN --grid gravity=0.01,-1", "gravity"),
        ("evaluate RUN --grid gravity=,", "no values for gravity"),
        ("evaluate RUN --grid gravity=1,2 --set env_kwargs.gravity=3", "gravity is set twice"),
        ("evaluate RUN --set render_size=64,64", "render_size would have no effect"),
        ("watch RUN --set render_mode=human", "render_mode"),
        ("watch RUN -o v.gif --set max_episode_steps=-1", "never end"),
        ("play TriplePendulum-v0 --set discrete_actions=3", "discrete_actions"),
    ],
)
def test_a_change_that_cannot_be_is_refused_by_name(arguments, words):
    shutil.copytree(ROOT / "tests/stored/v1/run", "RUN")
    assert words in command(*arguments.split())


@pytest.mark.parametrize(("name", "steps"), [("ngnet", 2000), ("dqn", 600), ("cart-pole", 2048)])
def test_each_runs_evaluations_reach_a_tensorboard_folder_of_its_own(name, steps):
    small = {"dqn": ["n_envs=1"], "cart-pole": ["n_envs=64", "evaluate_every=100"]}.get(name, [])
    settings = {"evaluate_every": 1, "tensorboard_log": "logs"} | dict(item.split("=") for item in small)
    arguments = ["train", name, *(f"--set={key}={value}" for key, value in settings.items())]
    for out, more in (("a", [steps]), ("b", [steps]), ("a", [2 * steps, "--resume"])):
        assert command(*arguments, "--out", out, "--steps", *more) == 0
    assert RECIPES[name].algorithm is type(load_run("a"))
    for out, board in zip("ab", sorted(Path("logs").iterdir()), strict=True):
        table, events = pd.read_csv(f"{out}/evaluations.csv"), EventAccumulator(str(board)).Reload()
        for tag, column in (("eval/mean_reward", "return"), ("eval/success_rate", "solved_share")):
            assert [event.step for event in events.Scalars(tag)] == list(table["timesteps"])
            assert [event.value for event in events.Scalars(tag)] == pytest.approx(list(table[column]))
