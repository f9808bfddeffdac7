"""Exports trained recipes, lets each C file play its env alone, and times it.

    python benchmarks/export_speed.py [FOLDER]

It writes the table of docs/results/export.md.
The models are kept in FOLDER (runs/export), and trained only if they are not there: about ten minutes.
"""

import ctypes
import functools
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch as th
from tables import publish

from agents import RECIPES, evaluate, export_policy
from agents.export.runtimes import run_onnx

NAMES = [
    *("ngnet", "ae", "ae-sensors", "dqn", "cart-double-imitation", "cart-pole", "furuta", "coupled-triple"),
    *("cart-double", "cart-triple", "cart-quadruple", "cart-triple-transitions"),
    *("acrobot", "pendubot", "ae-pixels"),
]
SEED = 100
ROUNDS = 5
TIMED = 2000
STRICT = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"]
REPEAT = """
void policy(const float *observation, float *action);
void repeat(const float *observations, int count, int size, float *action)
{
    for (int row = 0; row < count; row++) policy(observations + row * size, action);
}
"""


def trained(name: str, folder: Path):
    recipe = RECIPES[name]
    path = folder / f"{name}.zip"
    if not path.exists():
        recipe.build(SEED).learn(recipe.total_timesteps).save(path)
    return recipe.algorithm.load(path)


def build(source: Path, name: str, *flags: str) -> tuple[ctypes.CDLL, int, int]:
    """The library, the bytes of the policy's code and constants, and those of its stack."""

    def run(*command: str) -> str:
        return subprocess.check_output(command, cwd=source.parent, text=True)

    (source.parent / "repeat.c").write_text(REPEAT)
    run("cc", *STRICT, *flags, "-fPIC", "-fstack-usage", "-mno-red-zone", "-c", source.name, "-o", "policy.o")
    run("cc", "-O2", "-shared", "-fPIC", "repeat.c", "policy.o", "-o", f"{name}.so", "-lm")
    size = int(run("size", "policy.o").splitlines()[1].split()[3])
    stack = sum(int(line.split()[1]) for line in (source.parent / "policy.su").read_text().splitlines())
    return ctypes.CDLL(source.parent / f"{name}.so"), size, stack


def microseconds(work: Callable[[], object], calls: int) -> str:
    rounds = []
    for _ in range(ROUNDS + 1):
        start = time.process_time()
        work()
        rounds.append((time.process_time() - start) / calls * 1e6)
    return f"{float(f'{statistics.median(rounds[1:]):.2g}'):g}"


def kilobytes(size: int) -> str:
    decimals = 1 if size < 10_000 else 0
    return f"{size / 1000:.{decimals}f}"


def measure(name: str, agent, scratch: Path) -> list[str]:
    recipe = RECIPES[name]
    space = agent.action_space
    source = export_policy(agent, scratch / "policy.c")
    model = export_policy(agent, scratch / "policy.onnx")
    plain, size, stack = build(source.path, "plain", "-O2")
    native, _, _ = build(source.path, "native", "-O3", "-march=native")
    observations = []
    actions = []

    def act(observation: np.ndarray) -> np.ndarray:
        observations.append(np.array(observation, np.float32))
        actions.append(np.empty(space.shape, np.float32))
        plain.policy(observations[-1].ctypes, actions[-1].ctypes)
        return actions[-1].astype(space.dtype)

    evaluation = evaluate(act, recipe.env_id, **recipe.env_kwargs)
    rows = np.array(observations)
    in_onnx = run_onnx(model.path.read_bytes())
    error = 0.0
    for start in range(0, len(rows), 10_000):
        part = slice(start, start + 10_000)
        wanted, _ = agent.predict(rows[part], deterministic=True)
        c_error = np.abs(np.array(actions[part]) - wanted).max()
        onnx_error = np.abs(in_onnx(rows[part]) - wanted).max()
        error = max(error, c_error, onnx_error)

    rows = rows[np.random.default_rng(0).integers(len(rows), size=TIMED)]
    action = actions[0]
    in_c = []
    for library in (plain, native):
        repeat = functools.partial(library.repeat, rows.ctypes, TIMED, rows[0].size, action.ctypes)
        in_c.append(microseconds(repeat, TIMED))
    in_python = microseconds(lambda: [in_onnx(row[None]) for row in rows[:200]], 200)

    if evaluation.solved:
        verdict = "yes"
    elif evaluate(agent, recipe.env_id, **recipe.env_kwargs).solved:
        verdict = "no"
    else:
        verdict = "no, nor does the agent"
    sizes = [kilobytes(count) for count in (model.size, source.size, size, stack)]
    row = [name, *sizes, *in_c, in_python, f"{error:.0e}" if error else "0", verdict]
    print(row, flush=True)
    return row


def main(folder: Path) -> None:
    th.set_num_threads(1)
    rows = []
    for name in NAMES:
        with tempfile.TemporaryDirectory() as scratch:
            rows.append(measure(name, trained(name, folder), Path(scratch)))
    header = ["Recipe", "ONNX, kB", "C source, kB", "Compiled, kB", "Stack, kB", "C, µs", "Native C, µs"]
    header += ["onnxruntime, µs", "Largest error", "C file solves"]
    publish("export.md", "exports", header, rows)


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "runs/export"))
