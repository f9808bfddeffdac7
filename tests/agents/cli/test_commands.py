import errno
import json
import os
import signal
import subprocess
from pathlib import Path

import gymnasium as gym
import imageio.v3 as iio
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageSequence
from sb3_contrib import ARS
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import ConvertCallback
from stable_baselines3.common.vec_env import VecNormalize
from Xlib import XK, X
from Xlib.ext import xtest
from Xlib.protocol.event import ClientMessage

from agents import RECIPES, Recipe, make_agent, record
from agents.cli.demo import KnockOver
from agents.cli.parsing import parse_grid, parse_settings
from agents.cli.training import train_run
from agents.evaluation.scoring import run_episodes
from agents.runs.folder import Run
from agents.runs.run_log import RunLog
from agents.studies import STUDIES, grid
from tests.agents.helpers import command
from tests.helpers import CART_POLE, COMMAND, ROOT, assert_same, same_weights, wait_for


def stop_at(steps):
    return ConvertCallback(lambda locals_, _: locals_["self"].num_timesteps < steps)


def test_list(capsys):
    assert command("list") == 0
    assert {*RECIPES, *STUDIES} <= set(capsys.readouterr().out.split())


def test_train_evaluate_and_watch_in_an_awkward_path(capsys):
    folder = Path("mes résultats/振子 [1] $x$")
    assert (
        command("train", "ngnet", "--seed", 3, "--steps", 30_000, "--set", "gamma=0.98", "--out", folder) == 0
    )
    facts, episodes = json.loads((folder / "run.json").read_text()), pd.read_csv(folder / "episodes.csv")
    assert (facts["seed"], facts["settings"]["gamma"], "torch" in facts["versions"]) == (3, 0.98, True)
    direct = make_agent("ngnet", 3, gamma=0.98).learn(30_000)
    assert same_weights(Run(folder).load_agent(), direct)
    assert list(episodes["return"]) == [episode["r"] for episode in direct.ep_info_buffer]
    assert iio.imread(folder / "learning_curve.png").std() > 0
    capsys.readouterr()
    assert command("evaluate", folder, "--best") == 0
    assert f"return {pd.read_csv(folder / 'evaluations.csv')['return'].max():.1f}" in capsys.readouterr().out
    for video, frames in (("ü v.gif", 251), ("ü v.mp4", 501)):
        assert command("watch", folder, "--output", video) == 0
        assert sum(1 for _ in iio.imiter(video)) == frames
    assert "--overwrite" in command("watch", folder, "--output", "ü v.gif")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("train ngnot", "ngnet"),
        ("train ngnet --set gama=1", "gama"),
        ("train ngnet --set gamma=high", "gamma"),
        ("train ngnet --set gamma", "NAME=VALUE"),
        ("train ngnet --set env_kwargs.pole_mass=-1", "pole_mass"),
        ("train ngnet --set env_id=Nothing-v0", "Nothing"),
        ("train dqn --set replay_buffer_class=Nothing", "replay_buffer_class"),
        ("train dqn --set gamma=high", "gamma"),
        ("train ngnet --set critic_learning_rate=50", "critic_learning_rate"),
        ("train dqn --set learning_rate=1e30 --steps 6000", "learning_rate"),
        ("train dqn --set device=gpu", "gpu"),
        ("train dqn --set batch_size=0", "batch_size"),
        ("train dqn --set env_kwargs=3", "env_kwargs"),
        ("train dqn --set env_kwargs.observation=trig", "features_extractor_class"),
        ("train cart-double-imitation --set env_id=TriplePendulum-v0", "rigid chain"),
        ("train ngnet --resume", "not a run folder"),
        ("train missing.py:MINE", "missing.py"),
        ("evaluate nowhere", "not a run folder"),
        ("play Pendulum-v1", "CartPoleSwingUp-v0"),
        ("reproduce paper3", "paper1"),
        ("study ngnet --grid gama=1,2", "gama"),
        ("study ngnet --grid grid=auto,[5,5", "brackets"),
        ("study ngnet --grid gamma=,", "gamma"),
        ("study ngnet --grid gamma=0.9,0.99 --set gamma=0.5", "gamma is set twice"),
        ("study ngnet --grid gamma=0.9,0.99 --set settings.gamma=0.5", "gamma is set twice"),
        ("study ngnet --workers 2 --scheduler tcp://127.0.0.1:1", "not both"),
        ("train ngnet --set gamma=0.9 --set gamma=0.99", "gamma is set twice"),
        ("train ngnet --set env_kwargs.pole_mass=1 --set env_kwargs={pole_mass:2}", "pole_mass is set twice"),
        ("train ngnet --steps 10 --set total_timesteps=20", "not both"),
    ],
)
def test_a_mistake_gets_one_clear_line(arguments, words):
    message = command(*arguments.split())
    assert message.startswith("error: ") and words in message and "\n" not in message


def test_settings_read_as_people_type_them():
    typed = ["a = 1e6", "b=1e-3", "c=true", "d=None", "e=[5, 5]", "f=pca", "g=a=b", "h=2.0"]
    assert_same(
        parse_settings(typed),
        {"a": 10**6, "b": 0.001, "c": True, "d": None, "e": [5, 5], "f": "pca", "g": "a=b", "h": 2.0},
    )
    assert parse_grid(["a=1, 2,", "b=[1,2],[3,4]", "c=pca,false"]) == {
        "a": [1, 2],
        "b": [[1, 2], [3, 4]],
        "c": ["pca", False],
    }


def test_a_run_is_replaced_only_when_asked_and_never_by_a_mistake():
    assert command("train", "ngnet", "--steps", 2000) == 0
    model = Path("runs/ngnet-0/model.zip")
    before = model.read_bytes()
    assert "--overwrite" in command("train", "ngnet")
    assert "gamma" in command("train", "ngnet", "--overwrite", "--set", "gamma=7")
    assert "only --steps" in command("train", "ngnet", "--resume", "--set", "gamma=0.5")
    assert "only --steps" in command("train", "ae", "--resume", "--out", model.parent)
    assert model.read_bytes() == before
    assert command("train", "ngnet", "--overwrite", "--steps", 1000) == 0
    assert Run(model.parent).load_agent().num_timesteps == 1000


def test_resuming_restores_the_optimiser_buffer_and_schedules_and_trims_the_log():
    run = Run.create("run", "dqn", RECIPES["dqn"].replace(total_timesteps=9600), 0)
    stopped = run.recipe.build(0).learn(9600, [RunLog(run), stop_at(5000)])
    with Path("run/episodes.csv").open("a") as log:
        log.write("17,7200,1.0,300\n")  # as if it was killed between the log and the model
    resumed = run.resume(log := RunLog(run))
    assert same_weights(stopped, resumed) and len(log.episodes) == 16
    assert resumed.replay_buffer.episode_returns == stopped.replay_buffer.episode_returns != []
    assert_same(*(agent.policy.optimizer.state_dict()["state"] for agent in (stopped, resumed)))
    resumed.learn(4600, stop_at(5016), reset_num_timesteps=False)
    assert resumed._current_progress_remaining == pytest.approx(1 - 5008 / 9600)
    assert command("train", "dqn", "--out", "run", "--resume") == 0
    episodes = pd.read_csv("run/episodes.csv")
    assert list(episodes["episode"]) == list(range(1, 25)) and set(episodes["length"]) == {300}


def test_resuming_restores_the_normalisation_and_draws_new_starts():
    recipe = Recipe(
        "CartPoleSwingUp-v0", PPO, {"policy": "MlpPolicy", "n_steps": 64}, 64, training_wrapper=VecNormalize
    )
    run = Run.create("run", "mine", recipe, 0)
    stopped, resumed = recipe.build(0).learn(64, RunLog(run)), Run("run").resume(RunLog(run))
    assert_same(*(agent.get_vec_normalize_env().obs_rms.mean for agent in (stopped, resumed)))
    assert not np.array_equal(resumed.env.venv.reset(), recipe.build(0).env.venv.reset())


def test_a_users_own_recipe_file_is_not_needed_again():
    Path("mine.py").write_text(
        "from agents import RECIPES\nMINE = RECIPES['ngnet'].replace(learning_rate=lambda left: left)"
    )
    assert command("train", "mine.py:MINE", "--steps", 1000) == 0
    Path("mine.py").unlink()
    assert command("train", "mine.py:MINE", "--steps", 3000, "--resume") == 0
    assert len(pd.read_csv("runs/MINE-0/episodes.csv")) == 3


@pytest.mark.parametrize(("how", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_training_keeps_others_out_and_survives_ctrl_c_or_a_kill_in_the_middle_of_saving(how, status):
    arguments = ["train", "ngnet", "--steps", str(10**9), "--checkpoint-seconds", "0", "--out", "run"]
    with subprocess.Popen([*COMMAND, *arguments], stdout=subprocess.DEVNULL) as process:
        try:
            wait_for(lambda: Path("run/model.zip").exists() and any(Path("run").glob(".*.partial")))
            for flags in ([], ["--resume"], ["--overwrite"]):
                assert "another training" in command(*arguments, *flags)
        finally:
            process.send_signal(how)
        assert process.wait(60) == status
    steps = Run("run").load_agent().num_timesteps
    assert steps >= 1000
    assert command("train", "ngnet", "--out", "run", "--resume", "--steps", steps + 2000) == 0
    assert list(pd.read_csv("run/episodes.csv")["timesteps"]) == list(range(1000, steps + 2001, 1000))


def test_a_full_disk_leaves_the_last_checkpoint(monkeypatch):
    assert command("train", "ngnet", "--steps", 2000, "--out", "run") == 0

    def full_for_models(descriptor):
        if os.fstat(descriptor).st_size > 20_000:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full_for_models)
    assert "No space" in command("train", "ngnet", "--steps", 4000, "--out", "run", "--resume")
    assert Run("run").load_agent().num_timesteps == 2000 and not any(Path("run").glob(".*"))


def test_a_wrong_model_in_a_run_says_what_is_wrong():
    assert command("train", "dqn", "--steps", 8, "--out", "run") == 0
    model = Path("run/model.zip")
    model.write_bytes(model.read_bytes()[:5000])
    assert "damaged" in command("evaluate", "run")
    for other in (make_agent("ngnet"), PPO("MlpPolicy", "TriplePendulum-v0")):
        other.save(model)
        assert "another algorithm" in command("evaluate", "run")
    make_agent("dqn", **{"env_kwargs.discrete_actions": 3}).save(model)
    assert "another env" in command("evaluate", "run")


def test_the_demo_solves_its_tasks_and_leaves_an_earlier_one_alone(capsys):
    Path("runs/demo").mkdir(parents=True)
    assert command("demo") == 0
    printed = capsys.readouterr().out
    assert printed.count(": solved") == 3
    explored = pd.read_csv("runs/demo-2/ngnet/episodes.csv")["return"].tail(100).mean()
    assert f"{explored:.1f} with exploration" in printed  # the figure to set beside the paper's
    for name in ("ngnet", "dqn", "cart-double"):
        assert {"swing_up.gif", "learning_curve.png"} <= {
            path.name for path in Path("runs/demo-2", name).iterdir()
        }
    assert not any(Path("runs/demo").iterdir())

    run = Run("runs/demo-2/cart-double")
    (episode,) = run_episodes(run.load_agent(), run.recipe.env_id, 1, wrapper=KnockOver).played
    heights = episode.task.height(episode.states.T)
    assert heights[199] > 1.4 and min(heights[200:]) < -1 and heights[-1] > 1.4


@pytest.mark.parametrize(
    "arguments", ["play TriplePendulum-v0 --set max_episode_steps=40", "watch run --episodes 99"]
)
def test_the_window_takes_the_arrow_keys_and_closing_it_ends_the_command(display, arguments):
    def windows():
        return [
            w
            for w in display.screen().root.query_tree().children
            if w.get_attributes().map_state == X.IsViewable
        ]

    assert (
        command("train", "dqn", "--steps", 8, "--set", "env_kwargs.max_episode_steps=40", "--out", "run") == 0
    )
    env = os.environ | {
        "DISPLAY": display.get_display_name(),
        "SDL_VIDEODRIVER": "x11",
        "PYTHONUNBUFFERED": "1",
    }
    with subprocess.Popen(
        [*COMMAND, *arguments.split()], env=env, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            first, (window,) = process.stdout.readline(), windows()
            if arguments.startswith("play"):
                assert first == "return -120.0\n"  # it hangs still
                window.set_input_focus(X.RevertToParent, X.CurrentTime)
                xtest.fake_input(display, X.KeyPress, display.keysym_to_keycode(XK.XK_Right))
                display.sync()
                assert max(float(process.stdout.readline().split()[1]) for _ in range(3)) > -110
            protocols, close = map(display.intern_atom, ("WM_PROTOCOLS", "WM_DELETE_WINDOW"))
            window.send_event(
                ClientMessage(window=window, client_type=protocols, data=(32, [close, 0, 0, 0, 0]))
            )
            display.sync()
            assert process.wait(60) == 0
        finally:
            process.kill()


def test_a_window_without_a_display_is_an_error_not_a_silent_wait():
    env = os.environ | {"SDL_VIDEODRIVER": "offscreen"}
    done = subprocess.run(
        [*COMMAND, "play", "CartPoleSwingUp-v0"], env=env, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 1 and "no display" in done.stderr


def test_a_users_own_task_can_be_resumed_scored_and_studied_in_new_processes():
    Path("code").mkdir()
    Path("code/plant.py").write_text("from pendulum_envs.tasks.cart_pole import CartPoleSwingUp as Plant")
    Path("code/own.py").write_text(
        "import agents, pendulum_envs; pendulum_envs.register_task('Own-v0', 'plant:Plant', 200)\n"
        "OWN = agents.RECIPES['ngnet'].replace(env_id='Own-v0', total_timesteps=400)"
    )
    assert command("train", "code/own.py:OWN") == 0
    assert command("study", "code/own.py:OWN", "--seeds", 1) == 0
    subprocess.run([*COMMAND, "train", "code/own.py:OWN", "--resume", "--steps", "800"], check=True)
    assert len(pd.read_csv("runs/OWN-0/episodes.csv")) == 4


def test_a_best_model_newer_than_the_checkpoint_survives_a_resume():
    assert command("train", "ngnet", "--steps", 1000, "--out", "run") == 0
    Run("run").save_best(best := make_agent("ngnet", 1).learn(2000), -100.0)
    assert command("train", "ngnet", "--steps", 3000, "--out", "run", "--resume") == 0
    assert same_weights(Run("run").load_agent(best=True), best)


def test_a_diverged_run_leaves_its_log_and_a_strangers_file_is_left_alone():
    assert "diverged" in command("train", "ngnet", "--set", "critic_learning_rate=50", "--out", "run")
    assert len(pd.read_csv("run/episodes.csv")) > 0
    Path("run.json").write_text("mine")
    assert "--overwrite" in command("train", "ngnet", "--out", ".")
    assert Path("run.json").read_text() == "mine"


@pytest.mark.parametrize(
    ("typed", "values"),
    [
        (["a=auto,[5,5,10,5]"], ["auto", [5, 5, 10, 5]]),
        (["a=0.9", "a=0.99,1"], [0.9, 0.99, 1]),
        (["a=[1e2,true],none,(1,2),1e3,inf"], [[100, True], None, (1, 2), 1000, np.inf]),
        (["a={net_arch:[8,8],fn:torch.nn:Tanh},{}"], [{"net_arch": [8, 8], "fn": "torch.nn:Tanh"}, {}]),
        (["a='x,]',y"], ["x,]", "y"]),
    ],
)
def test_a_grid_may_mix_words_and_brackets(typed, values):
    assert repr(parse_grid(typed)) == repr({"a": values})


LITERALS = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e9, 1e9) | st.text("ab,:[]{'\"\\ ="),
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(st.text("a:,"), inner),
    max_leaves=8,
)


@given(st.lists(LITERALS, min_size=1, max_size=3))
def test_any_python_literal_reads_as_itself(values):
    assert parse_grid([f"a={','.join(map(repr, values))}"]) == {"a": values}
    assert parse_settings([f"a={values[0]!r}"]) == {"a": values[0]}


def test_no_override_undoes_another():
    recipe = RECIPES["ngnet"].replace(**{"env_kwargs.pole_mass": 0.2, "env_kwargs": {"cart_mass": 2}})
    assert recipe.env_kwargs == {"pole_mass": 0.2, "cart_mass": 2}
    choices = {"replay_buffer_class": ["ReplayBuffer"]}
    (recipe,) = grid("dqn", choices, {"replay_buffer_kwargs.handle_timeout_termination": False}).values()
    assert recipe.settings["replay_buffer_kwargs"] == {"handle_timeout_termination": False}


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def test_a_run_that_fails_after_it_has_started_costs_nothing():
    too_long = ["train", "cart-double-imitation", "--set", "plan_seconds=300", "--out", "run"]
    assert "seconds" in command(*too_long)
    assert command("train", "ngnet", "--steps", 2000, "--out", "run") == 0  # with no --overwrite
    before = contents("run")
    assert "seconds" in command(*too_long, "--overwrite")
    assert "diverged" in command(
        "train", "ngnet", "--set", "critic_learning_rate=50", "--out", "run", "--overwrite"
    )
    assert contents("run") == before


@pytest.mark.parametrize("file", ["run.json", "recipe.pkl", "best_model.zip", "model.zip"])
def test_a_kill_while_one_run_replaces_another_never_mixes_them(file, monkeypatch):
    def killed_at_the_file(source, target):
        if target == Path("run", file):
            raise KeyboardInterrupt
        os.replace(source, target)  # noqa: PTH105

    assert command("train", "ngnet", "--steps", 2000, "--out", "run") == 0
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", killed_at_the_file)
        assert command("train", "ngnet", "--steps", 1000, "--seed", 1, "--out", "run", "--overwrite") != 0
    run = Run("run")
    assert (run.seed, run.recipe.total_timesteps) == (1, 1000)
    assert [run.load_agent(best).num_timesteps for best in (False, True)] == [1000, 1000]
    assert run.resume(log := RunLog(run)) and len(log.episodes) == 1


@pytest.mark.parametrize("how", ["--resume", "--overwrite"])
def test_files_that_are_open_elsewhere_cost_neither_the_checkpoint_nor_a_row(how, monkeypatch, caplog):
    def as_on_windows(action):
        def act(*paths, **options):
            if paths[-1].suffix in (".csv", ".png"):
                raise PermissionError(errno.EACCES, "in use by another process")
            return action(*paths, **options)

        return act

    arguments = ["train", "ngnet", "--out", "run"]
    assert command(*arguments, "--steps", 1000) == 0
    with monkeypatch.context() as patch:
        for name in ("replace", "unlink"):
            patch.setattr(Path, name, as_on_windows(getattr(Path, name)))
        assert command(*arguments, "--steps", 3000, how) == 0
    assert Run("run").load_agent().num_timesteps == 3000 and "episodes.csv is out of date" in caplog.text
    assert command(*arguments, "--resume") == 0
    assert list(pd.read_csv("run/episodes.csv")["timesteps"]) == [1000, 2000, 3000]


def test_a_run_without_a_verdict_records_none_through_a_resume():
    arguments = ["train", "ngnet", "--set", "env_id=Pendulum-v1", "--out", "run"]
    assert command(*arguments, "--steps", 200) == command(*arguments, "--steps", 400, "--resume") == 0
    table = pd.read_csv("run/evaluations.csv")
    assert len(table) == 2 and table[["solved", "solved_share"]].isna().all(axis=None)


SEARCH = Recipe(
    CART_POLE, ARS, {"policy": "LinearPolicy", "n_delta": 2}, 160, env_kwargs={"max_episode_steps": 20}
)


def test_an_algorithm_that_tells_its_callbacks_nothing_is_logged_and_resumed():
    run = Run.create("run", "ars", SEARCH.replace(evaluate_every=3), 0)
    agent, _ = train_run(run, RunLog(run))
    episodes = pd.read_csv("run/episodes.csv")
    assert list(episodes["timesteps"]) == list(range(20, 161, 20))
    assert list(episodes["return"][-4:]) == [episode["r"] for episode in agent.ep_info_buffer]
    assert list(pd.read_csv("run/evaluations.csv")["episode"]) == [3, 6, 8]
    assert agent.weights.any() and run.resume(RunLog(run)).weights.equal(agent.weights)


def test_ctrl_c_stops_an_algorithm_that_ignores_its_callbacks():
    class Interrupted(RunLog):
        def on_evaluation(self, episodes):
            if not self.stop:
                signal.raise_signal(signal.SIGINT)

    run = Run.create("run", "ars", SEARCH.replace(evaluate_every=3), 0)
    assert train_run(run, Interrupted(run))[1]
    assert run.load_agent().num_timesteps == 61


class Flicker(gym.Env):
    """Each frame differs from the last, so none is merged."""

    observation_space = action_space = gym.spaces.Discrete(1)
    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, dt, render_mode):
        self.dt, self.render_mode, self.noise = dt, render_mode, np.random.default_rng(0)
        self.metadata = self.metadata | {"render_fps": max(1, round(1 / dt))}

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, 0.0, False, False, {}

    def render(self):
        return self.noise.integers(256, size=(16, 16, 3), dtype=np.uint8)


def gif_delays(path):
    with Image.open(path) as gif:
        return [frame.info["duration"] / 1000 for frame in ImageSequence.Iterator(gif)]


@pytest.mark.parametrize(("dt", "steps"), [(1 / 30, 300), (0.002, 2000), (0.013, 500), (0.15, 50), (3.0, 20)])
def test_videos_play_in_real_time(dt, steps, monkeypatch):
    spec = gym.envs.registration.EnvSpec(
        "Flicker-v0", Flicker, max_episode_steps=steps - 1, kwargs={"dt": dt}
    )
    monkeypatch.setitem(gym.registry, spec.id, spec)
    for name in ("v.gif", "v.mp4"):
        record(lambda _: 0, spec.id, name)
    assert min(gif_delays("v.gif")) >= 0.02  # browsers slow down what is shorter
    for seconds in (sum(gif_delays("v.gif")), iio.immeta("v.mp4")["duration"]):
        assert seconds == pytest.approx(dt * steps, abs=0.04)


@pytest.mark.parametrize("name", ["triple-pendulum", "cart-pole"])
def test_the_manuals_episodes_last_their_ten_seconds(name):
    assert sum(gif_delays(ROOT / f"docs/images/{name}.gif")) == pytest.approx(10, abs=0.05)
