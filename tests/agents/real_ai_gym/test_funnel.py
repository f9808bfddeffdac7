import torch as th

from tests.agents.real_ai_gym.helpers import leaderboard_run, performance
from tests.helpers import PENDUBOT


def test_the_funnel_holds_the_plan_on_a_plant_that_is_a_little_off(agent):
    """With no other law to fall back on."""

    def act(seen):
        return agent.policy.funnel(th.as_tensor(seen[None]), th.zeros(1, 1))[0].numpy()

    assert performance(*leaderboard_run(act, PENDUBOT, max_torque=5.99), joint=0) > 0.68
