"""What to say beside a recipe's returns: the level of "solved", and what its training episodes are."""

import gymnasium as gym

from agents.batch.vec_env import make_batch
from agents.encoded.blank_frames import EndWhenBlank
from agents.planning.imitation import PlanImitation
from agents.recipes.recipe import Recipe
from agents.swing_up.training import SwingUpTraining
from pendulum_envs import is_native
from pendulum_envs.tasks import cart_pole, triple_pendulum

_SOLVED_RETURNS = {
    cart_pole.CartPoleSwingUp: cart_pole.SOLVED_RETURN,
    triple_pendulum.TriplePendulum: triple_pendulum.SOLVED_RETURN,
}


def solved_return(recipe: Recipe) -> float | None:
    """None where the goal is not a return, as on the chains, or where `env_kwargs` may have moved it."""
    if not is_native(recipe.env_id):
        spec = gym.registry.get(recipe.env_id.rpartition(":")[2])
        return spec.reward_threshold if spec and not recipe.env_kwargs else None
    task = make_batch(recipe.env_id, 1, **recipe.env_kwargs).task_as_given
    if task.starts == "anywhere" or any(map(recipe.env_kwargs.get, ("randomize", "max_episode_steps"))):
        return None
    levels = (
        level
        for original, level in _SOLVED_RETURNS.items()
        if isinstance(task, original) and task.is_as_published(original)
    )
    return next(levels, None)


def training_note(recipe: Recipe) -> str:
    """Why the training episodes' returns cannot be set beside the evaluations'. Empty if they can."""
    wrapper = getattr(recipe.training_wrapper, "func", recipe.training_wrapper)  # it may be a partial
    if issubclass(recipe.algorithm, PlanImitation):
        return "steered by the teacher at first, and pushed"
    if isinstance(wrapper, type) and issubclass(wrapper, SwingUpTraining):
        return "short episodes from the curriculum's starts"
    if wrapper is EndWhenBlank:
        return "ended once the frame is blank"
    if recipe.training_env_kwargs:
        return f"with other {', '.join(recipe.training_env_kwargs)}"
    return ""
