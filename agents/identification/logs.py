"""Reads a rig's log, checks it, and splits it wherever rows are missing."""

import csv
import os
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from pendulum_envs.tasks.rigid import RigidTask

Log: TypeAlias = str | os.PathLike | pd.DataFrame | Mapping

CLOCK_ERROR = 0.01  # of `dt`: how far the mean step between rows may be from it
JITTER = 0.5  # of a step: rows that are further than this from their time lie across a gap


class Stretch(NamedTuple):
    """Rows that follow each other by `dt`."""

    readings: np.ndarray  # a column for each encoder, with the angles unwrapped
    commands: np.ndarray  # a column for each motor


def encoder_names(task: RigidTask) -> list[str]:
    return [channel.name for channel in task.channels()[::2]]


def motor_names(task: RigidTask) -> list[str]:
    return ["action"] if task.n_motors == 1 else [f"action{motor + 1}" for motor in range(task.n_motors)]


def read_log(log: Log, number: int, task: RigidTask) -> list[Stretch]:
    """The gapless stretches of a log. Errors name a file by its path, and a table by its `number`."""
    if not isinstance(log, Log):
        raise TypeError(
            f"log {number} must be a CSV file's path, a DataFrame or a dict of columns, "
            f"got {type(log).__name__}"
        )
    is_file = isinstance(log, str | os.PathLike)
    try:
        return _stretches(_read_csv(log) if is_file else pd.DataFrame(log), task)
    except (ValueError, csv.Error) as error:
        label = log if is_file else f"log {number}"
        raise ValueError(f"{label}: {error}") from error


def _read_csv(path: Any) -> pd.DataFrame:
    return pd.read_csv(
        path, sep=None, engine="python", encoding="utf-8-sig", skipinitialspace=True, index_col=False
    )


def _stretches(table: pd.DataFrame, task: RigidTask) -> list[Stretch]:
    table = table.rename(columns=lambda name: str(name).strip().lower())
    encoders = encoder_names(task)
    motors = motor_names(task)
    needed = ["time", *encoders, *motors]
    if any(list(table.columns).count(name) != 1 for name in needed):
        raise ValueError(f"its header needs one column each of {needed}, and has {list(table.columns)}")
    numbers = pd.DataFrame({name: _numbers(table[name]) for name in needed}).dropna()
    for name in motors:
        largest = numbers[name].abs().max()
        if largest > 1:
            raise ValueError(
                f"{name} reaches {largest:g}, but is a share of the motor's limit: divide it by that limit, "
                "and clip it to [-1, 1]"
            )
    gaps = _gaps(numbers["time"].to_numpy(), task.dt)
    readings = numbers[encoders].to_numpy(copy=True)
    angles = [channel.periodic for channel in task.channels()[::2]]
    readings[:, angles] = np.unwrap(readings[:, angles], axis=0)
    commands = numbers[motors].to_numpy()
    return list(map(Stretch, np.split(readings, gaps), np.split(commands, gaps)))


def _numbers(column: pd.Series) -> np.ndarray:
    """The column as floats, with NaN for the empty cells."""
    if column.dtype.kind in "mM":
        raise ValueError(f"{column.name} must be plain numbers of seconds, not {column.dtype}")
    if column.isna().all():
        raise ValueError(f"{column.name} has no values")
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(float)
    wrong = np.flatnonzero(~np.isfinite(numbers) & column.notna().to_numpy())
    if wrong.size:
        raise ValueError(
            f"{column.name} is '{column.iloc[wrong[0]]}' in data row {wrong[0] + 1}, "
            "and must be a finite number such as -1.25"
        )
    return numbers


def _gaps(times: np.ndarray, dt: float) -> np.ndarray:
    """The rows that do not come one step after the row before."""
    if len(times) < 2:
        raise ValueError("it has fewer than two complete rows")
    steps = np.diff(times)
    median_step = np.quantile(steps, 0.5, method="lower")
    if median_step <= 0:
        raise ValueError("time must rise from each row to the next")
    regular = np.abs(steps - median_step) < JITTER * median_step
    step = steps[regular].mean()
    if abs(step - dt) > CLOCK_ERROR * dt:
        raise ValueError(
            f"its rows are {step:.4g} s apart, but dt is {dt:g}: give time in seconds, and the rig's dt"
        )
    return np.flatnonzero(~regular) + 1
