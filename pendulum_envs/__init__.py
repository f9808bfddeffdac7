"""Pendulum swing-up environments. Importing this package registers their ids with Gymnasium."""

import pkgutil
from typing import TYPE_CHECKING, Any

import gymnasium as gym

from pendulum_envs.checks import check_count

if TYPE_CHECKING:
    from pendulum_envs.model import Model

NAMESPACE = "pendulum_envs"
_BATCH = "pendulum_envs.vector:PendulumVectorEnv"

# id: (task under pendulum_envs.tasks, steps in an episode). Names, so that nothing heavy loads here.
TASKS = {
    "CartPoleSwingUp-v0": ("cart_pole:CartPoleSwingUp", 1000),
    "TriplePendulum-v0": ("triple_pendulum:TriplePendulum", 300),
    "CoupledTriplePendulum-v0": ("chains:CoupledTriplePendulum", 500),
    "CartDoublePoleSwingUp-v0": ("chains:CartDoublePoleSwingUp", 500),
    "CartTriplePoleSwingUp-v0": ("chains:CartTriplePoleSwingUp", 500),
    "CartQuadruplePoleSwingUp-v0": ("chains:CartQuadruplePoleSwingUp", 500),
    "CartTriplePoleTransitions-v0": ("transitions:CartTriplePoleTransitions", 500),
    "AcrobotSwingUp-v0": ("real_ai_gym:AcrobotSwingUp", 1000),
    "PendubotSwingUp-v0": ("real_ai_gym:PendubotSwingUp", 1000),
    "FurutaSwingUp-v0": ("furuta:FurutaSwingUp", 1000),
}


def namespaced(env_id: str) -> str:
    """The spelling of one of our ids that no other package can claim.

    :param env_id: Any id. One that is not ours comes back as it is.
    """
    name = env_id.removeprefix(f"{NAMESPACE}:")
    return f"{NAMESPACE}/{name}" if name in TASKS else name


def is_native(env_id: str) -> bool:
    """Whether the id is one of ours, or a task that was registered with `register_task`.

    :param env_id: Any id.
    """
    spec = gym.registry.get(namespaced(env_id))
    return spec is not None and spec.vector_entry_point == _BATCH


def register_task(env_id: str, task: str | type, episode_steps: int) -> None:
    """Register a task with Gymnasium, as a single env and as a native batch.

    :param env_id: The id for `gym.make` and `gym.make_vec`, such as `"QuietPole-v0"`.
    :param task: A subclass of `Task`, or its name as `"module:Class"`.
    :param episode_steps: The length of an episode, in steps of the physics.
    """
    check_count("episode_steps", episode_steps)
    if not isinstance(task, str | type):
        raise TypeError(f'task must be a subclass of Task, or its name as "module:Class"; got {task!r}')
    if isinstance(task, str) and task.startswith(("__main__:", "__main__.")):
        task = pkgutil.resolve_name(task)  # another process could not find it by that name
    gym.register(
        env_id,
        entry_point="pendulum_envs.env:PendulumEnv",
        vector_entry_point=_BATCH,
        max_episode_steps=int(episode_steps),
        kwargs={"task": task, "default_duration": int(episode_steps)},
        # The env makes these checks itself, and two more wrappers would cost a fifth of a step.
        order_enforce=False,
        disable_env_checker=True,
    )


def make_model(env_id: str, **options: Any) -> "Model":
    """An env's dynamics and reward as a `Model`, with `step`, `rollout` and `linearize`.

    :param env_id: One of our ids, or one from `register_task`.
    :param options: The env's arguments, but for those of episodes, starts, observations and pushes. A
        constant may be a torch tensor or a JAX array, to be differentiated by.
    """
    from pendulum_envs.model import model_of  # numba loads only now

    return model_of(env_id, options)


for _name, (_task, _steps) in TASKS.items():
    for _id in (_name, namespaced(_name)):
        register_task(_id, f"pendulum_envs.tasks.{_task}", _steps)
