"""`export_policy`: convert, check, and only then write."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy

from agents.common.normalised import NormalisedAgent, plain_agent
from agents.common.storage import replacing
from agents.export.c_names import check_name
from agents.export.checking import check_against_predict
from agents.export.controller import Controller
from agents.export.interface import find_interface
from agents.export.wrappers import harmless_names
from pendulum_envs.checks import check_positive

SUFFIXES = (".onnx", ".c")


class Export(NamedTuple):
    """A file that `export_policy` wrote. None stands for what neither the agent nor its env tells.

    :param path: where it is
    :param size: in bytes
    :param error: the largest difference from `predict` that the check saw
    :param checked_with: `"onnxruntime"`, or the C compiler
    :param period: the seconds between two calls of the policy
    :param observation_names: one for each observed value
    :param observation_units: one for each observed value; `"1"` for a pure number
    :param action_limits: what an action of 1 is, for each motor
    :param action_units: the unit of each of those limits, such as `"N"` or `"N m"`
    :param description: the period, the observation and the action in words, as the file has them
    """

    path: Path
    size: int
    error: float
    checked_with: str
    period: float | None
    observation_names: list[str] | None
    observation_units: list[str] | None
    action_limits: list[float] | None
    action_units: list[str] | None
    description: str

    def __str__(self) -> str:
        size = f"{self.size / 1000:,.1f} kB"
        check = f"within {self.error:.1g} of predict through {self.checked_with}"
        return f"{self.path} ({size}), {check}\n{self.description}"


def export_policy(
    agent: BaseAlgorithm | NormalisedAgent | BasePolicy,
    path: str | Path,
    *,
    name: str = "policy",
    period: float | None = None,
    harmless: Iterable[type | str] = (),
) -> Export:
    """Write the deterministic policy of an agent as a `.onnx` or a `.c` file.

    The file takes the env's observation and gives the env's action. It says how often to call it, and in
    which units. A result that does not agree with `predict` raises an error, and leaves `path` as it was.

    `VecNormalize`, `NormalizeObservation` and `VecTransposeImage` go inside the file, and `RepeatAction`
    into its period. The wrappers of Gymnasium, SB3 and this package that leave observations and actions alone
    are left out, and so is any plain `gymnasium.RewardWrapper`. Every other wrapper is refused by name.

    :param agent: an agent; or `agent.policy`, whose file takes what `predict` takes and has no wrappers
    :param path: a name that ends in `.onnx` or `.c`. A file that is there is replaced
    :param name: of the C function or the ONNX graph. Every other name in a C file starts with it, in capitals
        for macros, so that files with different names can go into one program
    :param period: the seconds between two calls, to be written in the file. By default it is the period at
        which the agent is scored: its `control_period`, or its env's `dt` times `action_repeat`
    :param harmless: further wrappers to leave out, as classes or their names. You vouch that they change
        neither observations nor actions, nor the time between them
    :return: the file's path, size, period and units, and the result of the check
    """
    path = Path(path).expanduser()
    if path.suffix not in SUFFIXES:
        raise ValueError(f"the file's name must end in .onnx or .c, got {path}")
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; name a file")
    check_name(name)
    if period is not None:
        check_positive("period", period)
    agent = plain_agent(agent)
    controller = Controller(agent, harmless_names(harmless))
    interface = find_interface(agent, controller, period)
    # ONNX takes a second to import, which `import agents` should not cost.
    from agents.export import c_source, lowering, onnx_model, runtimes

    model = onnx_model.convert(controller)
    onnx_model.label(model, name, interface)
    content = model.SerializeToString()
    error = check_against_predict(controller, runtimes.run_onnx(content), "the ONNX model")
    checked_with = "onnxruntime"
    if path.suffix == ".c":
        program = lowering.lower(model, controller.input_space.shape)
        source = c_source.write(program, name, controller.name, interface)
        content = source.encode()
        compiler = runtimes.find_compiler()
        if compiler is None:
            logging.getLogger(__name__).warning(
                "no C compiler works here, so only the graph behind %s was checked; set CC to name one", path
            )
        else:
            with runtimes.run_c(source, name, compiler) as act:
                error = check_against_predict(controller, act, "the C file")
            checked_with = compiler[0]
    with replacing(path) as file:
        file.write(content)
    return Export(
        path=path,
        size=len(content),
        error=error,
        checked_with=checked_with,
        period=interface.period,
        observation_names=interface.observation_names,
        observation_units=interface.observation_units,
        action_limits=interface.action_limits,
        action_units=interface.action_units,
        description="\n".join(interface.description()),
    )
