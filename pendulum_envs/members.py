"""Batches that release 0.2.0 pickled name this class by this path."""

from pendulum_envs.env_by_env import ValueForEachEnv as _Own

__all__ = ["_Own"]
