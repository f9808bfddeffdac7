"""Pendulum swing-up environments. Importing this package registers their ids with Gymnasium."""

import gymnasium as gym

NAMESPACE = "pendulum_envs"

# id: (task under pendulum_envs.tasks, steps in an episode). Names, so that nothing heavy loads here.
TASKS = {
    "CartPoleSwingUp-v0": ("cart_pole:CartPoleSwingUp", 1000),
    "TriplePendulum-v0": ("triple_pendulum:TriplePendulum", 300),
    "CoupledTriplePendulum-v0": ("chains:CoupledTriplePendulum", 500),
    "CartDoublePoleSwingUp-v0": ("chains:CartDoublePoleSwingUp", 500),
    "CartTriplePoleSwingUp-v0": ("chains:CartTriplePoleSwingUp", 500),
}


def namespaced(env_id: str) -> str:
    """The spelling of one of our ids that no other package can claim. Other ids come back as they are."""
    name = env_id.removeprefix(f"{NAMESPACE}:")
    return f"{NAMESPACE}/{name}" if name in TASKS else name


def register_task(env_id: str, task: str, episode_steps: int) -> None:
    """Register the `Task` named `"module:Class"` as a single env and as a native batch."""
    gym.register(
        env_id,
        entry_point="pendulum_envs.env:PendulumEnv",
        vector_entry_point="pendulum_envs.vector:PendulumVectorEnv",
        max_episode_steps=episode_steps,
        kwargs={"task": task, "duration": episode_steps},
        # The env makes these checks itself, and two more wrappers would cost a fifth of a step.
        order_enforce=False,
        disable_env_checker=True,
    )


for _name, (_task, _steps) in TASKS.items():
    for _id in (_name, namespaced(_name)):
        register_task(_id, f"pendulum_envs.tasks.{_task}", _steps)
