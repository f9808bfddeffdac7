"""Scores runs of `acrobot` or `pendubot` on both RealAIGym boards, with the leaderboard's own code.

    python benchmarks/real_ai_gym.py CHECKOUT RUN...

CHECKOUT is a clone of dfki-ric-underactuated-lab/double_pendulum; nothing in it is changed. Each policy is
exported to C, and that is what their simulator calls. A run's scores, trajectory and plots go in
RUN/real_ai_gym. Its 722 robustness trials take about three minutes.
Their code needs `pip install sympy pyyaml tabulate`.
"""

import contextlib
import ctypes
import importlib
import io
import math
import runpy
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numba
import numpy as np
import pandas as pd
import typer
import yaml

from agents import export_policy, load_run
from agents.runs.folder import Run

ROBOTS = {"AcrobotSwingUp-v0": "acrobot", "PendubotSwingUp-v0": "pendubot"}
NUDGE = 0.1  # rad on the first joint. No part of the board: it shows how much rests on the exact start
DYNAMICS = ("mass_matrix", "coriolis_matrix", "gravity_vector", "coulomb_vector", "forward_dynamics", "rhs")


def theirs(name: str):
    return importlib.import_module(f"double_pendulum.{name}")


@contextlib.contextmanager
def on_board(folder: Path):
    """Their scripts import each other by bare names, which every board uses again."""
    with contextlib.chdir(folder), mock.patch.object(sys, "path", [str(folder), *sys.path]):
        yield importlib.import_module("sim_parameters")
    for script in folder.glob("*.py"):
        sys.modules.pop(script.stem, None)


def controller_for(source: Path, torque_limits: list[float]):
    library = source.with_suffix(".so")
    subprocess.run(
        ["cc", "-O3", "-march=native", "-shared", "-fPIC", source, "-o", library, "-lm"], check=True
    )
    policy = ctypes.CDLL(library).policy
    limits = np.array(torque_limits)
    observation = (ctypes.c_float * 4)()
    action = (ctypes.c_float * 1)()

    class Controller(theirs("controller.abstract_controller").AbstractController):
        def get_control_output_(self, x, t=None):
            q1, q2, q1_dot, q2_dot = x.tolist()
            theta1, theta2 = (math.remainder(angle + math.pi, math.tau) for angle in (q1, q1 + q2))
            observation[:] = theta1, q1_dot, theta2, q1_dot + q2_dot
            policy(observation, action)
            return limits * action[0]

        get_control_output = get_control_output_  # past their filter and compensations, which are off

    return Controller()


def compile_their_dynamics():
    """Puts the source of their plant and RK4 step through numba, which saves two thirds of the time."""
    simulator = theirs("simulation.simulation").Simulator
    plant = theirs("model.plant").DoublePendulumPlant
    vectors = ("m", "l", "com", "b", "coulomb_fric", "I")
    numbers = ("g", "Ir", "gr")
    fields = dict.fromkeys(vectors, numba.float64[::1]) | dict.fromkeys(numbers, numba.float64)
    fields |= {"B": numba.float64[:, ::1], "dof": numba.int64, "formulas": numba.types.unicode_type}

    def jitclass(fields: dict, owner: type, methods: tuple[str, ...]):
        members = {"__init__": lambda self: None} | {name: vars(owner)[name] for name in methods}
        return numba.experimental.jitclass(type(owner.__name__, (), members), fields)

    fast_plant = jitclass(fields, plant, DYNAMICS)
    fast_simulator = jitclass(
        {"plant": fast_plant.class_type.instance_type}, simulator, ("runge_integrator",)
    )
    build = simulator.__init__

    def build_and_compile(self, plant) -> None:
        build(self, plant)
        copy = fast_plant()
        fast = fast_simulator()
        for name in fields:
            value = getattr(plant, name)
            setattr(copy, name, np.array(value, float) if np.ndim(value) else value)
        fast.plant = copy
        trial = (np.array([1.0, 2.0, 3.0, -4.0]), 0.002, 0.0, np.array([0.5, -0.7]))
        np.testing.assert_allclose(fast.runge_integrator(*trial), self.runge_integrator(*trial), rtol=1e-12)
        self.runge_integrator = fast.runge_integrator

    return mock.patch.object(simulator, "__init__", build_and_compile)


def performance(board: Path, source: Path, folder: Path, nudge: float = 0.0) -> dict[str, float]:
    """As their `sim_controller.py`, less its video; their `create_leaderboard.py` then gives the score."""
    (folder / "ours").mkdir(parents=True, exist_ok=True)
    with on_board(board) as task:
        start = np.add(task.x0, [nudge, 0, 0, 0])
        plant = theirs("model.symbolic_plant").SymbolicDoublePendulum(model_pars=task.mpar)
        times, states, torques = (
            theirs("simulation.simulation")
            .Simulator(plant)
            .simulate(
                task.t0, start, task.t_final, task.dt, controller_for(source, task.mpar.tl), task.integrator
            )
        )
        save = theirs("utils.csv_trajectory").save_trajectory
        save(folder / "ours" / "sim_swingup.csv", T=times, X_meas=states, U_con=torques)
        entry = {
            "csv_path": "ours/sim_swingup.csv",
            "name": "ours",
            "short_description": "-",
            "username": "-",
        }
        (folder / "con_ours.py").write_text(f"leaderboard_config = {entry}\n")
        sys.path.insert(0, str(folder))
        arguments = ["", "--data-dir=.", "--save_to=performance.csv", "--force-recompute=1"]
        with contextlib.chdir(folder), mock.patch.object(sys, "argv", arguments):
            runpy.run_path(str(board / "create_leaderboard.py"))
        del sys.modules["con_ours"]
    scores = pd.read_csv(folder / "ours" / "scores_v2.csv").iloc[0]
    return scores.rename({"RealAI Score": "performance"}).to_dict()


def robustness(board: Path, source: Path) -> dict[str, float]:
    with on_board(board) as task:
        benchmark = importlib.import_module("benchmark_controller").benchmark_controller
        benchmark(controller_for(source, task.mpar.tl), str(source.parent))
    sweeps = yaml.safe_load((source.parent / "scores.yml").read_text())
    return sweeps | {"robustness": np.mean(list(sweeps.values()))}


def main(checkout: Path, runs: list[Path], compiled: bool = True) -> None:
    checkout = checkout.resolve()
    sys.dont_write_bytecode = True
    if not (checkout / "leaderboard" / "acrobot" / "robustness_v2").is_dir():
        raise typer.BadParameter(f"{checkout} has no leaderboard/acrobot/robustness_v2")
    others = [str(run) for run in runs if Run(run).recipe.env_id not in ROBOTS]
    if others:
        raise typer.BadParameter(f"the boards are for {' and '.join(ROBOTS)}, unlike {', '.join(others)}")
    sys.path.insert(0, str(checkout / "src" / "python"))
    faster = compile_their_dynamics() if compiled else contextlib.nullcontext()
    rows = []
    for folder in runs:
        run = Run(folder)
        source = folder.resolve() / "real_ai_gym" / "policy.c"
        robot = ROBOTS[run.recipe.env_id]
        export_policy(load_run(folder), source)
        np.random.seed(run.seed)  # noqa: NPY002  their noise and pushes come from this generator
        with contextlib.redirect_stdout(io.StringIO()):
            board = checkout / "leaderboard" / robot / "simulation_v2"
            scores = performance(board, source, source.parent)
            nudged = performance(board, source, source.parent / "nudged", NUDGE)["performance"]
            scores[f"performance from {NUDGE} rad off"] = nudged
            with faster:
                scores |= robustness(checkout / "leaderboard" / robot / "robustness_v2", source)
        rows.append({"robot": robot, **scores})
        pd.DataFrame(rows[-1:]).to_csv(source.parent / "scores.csv", index=False)
        print(f"{folder}: performance {scores['performance']:.3f}, robustness {scores['robustness']:.3f}")
    print(pd.DataFrame(rows).groupby("robot").agg(["median", "min", "max"]).stack().T.round(3).to_string())


if __name__ == "__main__":
    typer.run(main)
