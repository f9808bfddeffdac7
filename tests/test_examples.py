"""Each example runs as written, and does what its docstring claims."""

import runpy

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from agents import NGnetActorCritic
from tests.helpers import CART_POLE, ROOT

EXAMPLES = ROOT / "examples"


def run_example(name):
    """Returns the example's variables."""
    return runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")


def assert_swings_up_and_holds(policy, **options):
    """Judged on the states of an episode of our own, and not by `evaluate`."""
    env = gym.make(CART_POLE, **options)
    observation, _ = env.reset(seed=7)
    states = [env.unwrapped.state]
    truncated = False
    while not truncated:
        observation, _, _, truncated, _ = env.step(policy(observation))
        states.append(env.unwrapped.state)
    x, _, theta, _ = np.transpose(states)
    last_third = slice(2 * len(states) // 3, None)
    assert np.cos(theta[0]) < -0.95
    assert np.cos(theta[last_third]).min() > 0.95
    assert np.abs(x[last_third]).max() < env.unwrapped.track_limit


def test_every_example_has_a_test():
    untested = [path.name for path in EXAMPLES.glob("*.py") if f"test_{path.stem}" not in globals()]
    assert untested == []


def test_quick_start(capsys):
    run_example("quick_start")
    assert capsys.readouterr().out.endswith(": solved\n")
    saved = NGnetActorCritic.load("ngnet_cart_pole")
    assert_swings_up_and_holds(lambda observation: saved.predict(observation, deterministic=True)[0])


def test_energy_lqr():
    example = run_example("energy_lqr")
    assert example["result"].solved
    assert_swings_up_and_holds(example["control"])

    # Its own physics is the env's.
    env = gym.make(CART_POLE).unwrapped
    plant = env.task.plant
    energy = plant.energy([0, 0, 2.0, 3.0]) - plant.energy([0, 0, 0, 0])
    assert example["pole_energy"](2.0, 3.0) == pytest.approx(energy)
    state = np.array([1e-3, -2e-3, 1e-3, 3e-3])
    force = 0.01
    env.reset(options={"state": state})
    env.dt = 1e-5
    env.step([force / env.max_force])
    rates = example["A"] @ state + example["B"][:, 0] * force
    np.testing.assert_allclose((env.state - state) / env.dt, rates, rtol=1e-2)


def test_mppi():
    example = run_example("mppi")
    assert example["result"].solved
    controller = example["MPPI"]()
    controller.reset()
    assert_swings_up_and_holds(controller, **example["OPTIONS"])


def test_lqr_from_model(capsys):
    example = run_example("lqr_from_model")
    assert capsys.readouterr().out.count("is upright") == 3
    for env_id in example["ENV_IDS"]:
        gains = example["lqr_gains"](env_id)
        assert np.abs(example["balance"](env_id, gains)).max() < 0.01
        assert np.abs(example["balance"](env_id, 0 * gains)).max() > 1


def test_fit_constants():
    example = run_example("fit_constants")
    log = example["log"]
    assert list(log) == ["time", "arm", "theta", "action"]
    assert len(log) * example["rig"].unwrapped.dt == pytest.approx(10)
    for name, guess in example["GUESSES"].items():
        true_value = getattr(example["rig"].unwrapped, name)
        assert guess != pytest.approx(true_value, rel=0.15)
        assert example["fit"].constants[name] == pytest.approx(true_value, rel=0.03)


def test_top_episodes():
    agent = run_example("top_episodes")["agent"]
    played = sorted(episode["r"] for episode in agent.ep_info_buffer)
    assert len(played) == 64
    assert sorted(agent.replay_buffer.episode_returns) == pytest.approx(played[-5:], rel=1e-4)


def test_own_study(capsys):
    example = run_example("own_study")
    printed = capsys.readouterr().out
    for noise in (1.0, 3.0):
        assert f"| noise={noise} |" in printed
        agent = example["variants"][f"noise={noise}"].build()
        assert agent.noise == noise
        assert agent.get_env().get_attr("pole_mass") == [0.3]
    runs = pd.read_csv("results/heavy-pole/runs.csv")
    assert sorted(zip(runs["variant"], runs["seed"], strict=True)) == [
        ("noise=1.0", 0),
        ("noise=1.0", 1),
        ("noise=3.0", 0),
        ("noise=3.0", 1),
    ]
    records = [record for records in example["report"].results.records.values() for record in records]
    assert [len(record.episodes) for record in records] == [200] * 4
    assert len({record.episodes["return"].sum() for record in records}) == 4


def distances_to_the_goal(maze):
    """By breadth-first search, for each free cell in reading order."""
    free = {(row, column) for row, line in enumerate(maze) for column, cell in enumerate(line) if cell != "#"}
    queue = [(row, column) for row, column in free if maze[row][column] == "G"]
    distances = {queue[0]: 0}
    for row, column in queue:
        for neighbour in ((row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1)):
            if neighbour in free and neighbour not in distances:
                distances[neighbour] = distances[row, column] + 1
                queue.append(neighbour)
    return [distances[cell] for cell in sorted(free)]


def test_deep_fitted_q_maze():
    example = run_example("deep_fitted_q_maze")
    assert example["pictures"].shape[1] == 30 * 30
    assert example["codes"].shape[1] == 6
    assert list(example["positions"]) == [example["GOAL"]] * 25
    assert list(example["steps"]) == distances_to_the_goal(example["MAZE"])
