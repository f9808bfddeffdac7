import numpy as np

from agents import SwingUpTraining, make_vec_env
from agents.swing_up.curriculum import DRILL, REWOUND
from tests.helpers import CART_DOUBLE, TRANSITIONS


def idle(env, steps):
    return [env.step_arrays(np.zeros((env.num_envs, *env.action_space.shape))) for _ in range(steps)]


def test_a_goal_is_drilled_until_it_is_held():
    env = SwingUpTraining(make_vec_env(TRANSITIONS, 512, action_repeat=3))
    env.seed(0), env.reset(), idle(env, 400)
    running = env.curriculum._running
    hanging = (running["state"][:, -3:] < 0).all(axis=1)  # the only goal that holds by itself
    assert list(env.curriculum.held > 0.5) == [True] + [False] * 7
    assert (
        (running["kind"][hanging] == DRILL).mean() < 0.4 < 0.8 < (running["kind"][~hanging] == DRILL).mean()
    )


def test_a_rewound_start_coasts_back_to_the_goal():
    env = SwingUpTraining(make_vec_env(CART_DOUBLE, 256, damping=0.0), shares={"drill": 1, "rewound": 1})
    env.seed(0), env.reset(), idle(env, 40)
    env.curriculum.held[:] = 1
    episodes = env.curriculum._draw(512)
    starts = episodes["state"][episodes["kind"] == REWOUND][:100]
    plain = make_vec_env(CART_DOUBLE, 100, damping=0.0, track_limit=10.0)
    plain.reset(), plain.restart(np.arange(100), starts)
    lowest_link = np.array([np.cos(step.observations[:, 2::2]).min(axis=1) for step in idle(plain, 33)])
    assert np.cos(starts[:, 2::2]).min(axis=1).max() < 0.9 < lowest_link.max(axis=0).min()
