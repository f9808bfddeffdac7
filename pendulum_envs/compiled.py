"""For agents that are compiled themselves: the `kernel` decorator, threads, and stepping envs in a kernel."""

from collections.abc import Sequence

from pendulum_envs.engine.jit import aligned_zeros, kernel, llvm_function
from pendulum_envs.engine.look_ahead import Stepper, try_step
from pendulum_envs.engine.threads import run_in_parts
from pendulum_envs.interface import SimulatorInterface

__all__ = ["Stepper", "aligned_zeros", "kernel", "llvm_function", "run_in_parts", "stepper_for", "try_step"]


def stepper_for(envs: Sequence[SimulatorInterface]) -> Stepper:
    """What `try_step` takes. Take a new one after any assignment to the envs.

    :param envs: Unwrapped envs or batches, with continuous actions, no pixels, and spaces of the same size.
    """
    return Stepper.of([env._simulator for env in envs])
