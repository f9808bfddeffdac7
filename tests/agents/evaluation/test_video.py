import base64
import io
import re
import shutil
from pathlib import Path

import gymnasium as gym
import imageio.v3 as iio
import nbclient
import nbformat
import numpy as np
import pytest
from PIL import Image, ImageSequence

from agents import load_run, record
from tests.agents.helpers import SHORT, trained
from tests.helpers import CART_POLE, ROOT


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
