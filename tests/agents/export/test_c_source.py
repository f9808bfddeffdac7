"""The C file as a part of a program."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3 import A2C

from agents import export_policy, make_vec_env
from tests.agents.export.helpers import STRICT, build_for_avr, compiled, needs_avr_gcc, small, vectors
from tests.helpers import CART_POLE


def test_a_tie_goes_to_the_first_choice_and_a_name_stays_in_its_comment():
    agent = small(type("*/ oops /* ??/\n\\\né", (A2C,), {}), vectors(spaces.Discrete(3)))
    agent.policy.action_net.weight.data[:], agent.policy.action_net.bias.data[:] = 0, th.tensor([0, 1, 1])
    export_policy(agent, "p.c")
    assert compiled("p.c")(np.ones(6)) == 1 == agent.predict(np.ones(6), deterministic=True)[0]
    assert "oops" in Path("p.c").read_text().partition("*/")[0]


def test_two_files_link_and_can_be_included_together():
    def export(name, env, period):
        agent = small(A2C, env, activation_fn=th.nn.ReLU)
        export_policy(agent, f"{name}.c", name=name, period=period)
        return agent.predict(np.full(env.observation_space.shape, 0.5), deterministic=True)[0]

    wanted = [*export("swing", vectors(), 0.02), *export("action", make_vec_env(CART_POLE), None)[:1]]
    subprocess.run(["cc", *STRICT, "-shared", "-fPIC", "swing.c", "action.c", "-lm"], check=True)
    Path("main.c").write_text(
        """
        #include <stdio.h>
        #include "swing.c"
        #include "action.c"
        int main(void)
        {
            const float in[SWING_OBSERVATION_SIZE] = {0.5f, 0.5f, 0.5f, 0.5f, 0.5f, 0.5f};
            const float limits[] = ACTION_ACTION_LIMITS;
            float out[6] = {0, 0, 0, SWING_PERIOD_SECONDS, ACTION_PERIOD_SECONDS, limits[0]};
            swing(in, out);
            action(in, out + SWING_ACTION_SIZE);
            for (int i = 0; i < 6; i++) printf("%f ", (double)out[i]);
        }
        """
    )
    subprocess.run(["cc", *STRICT, "main.c", "-lm"], check=True)
    printed = [float(text) for text in subprocess.check_output("./a.out").split()]
    assert printed == pytest.approx([*wanted, 0.02, 0.01, 10], abs=1e-5)
    assert not re.search(r"\bpolicy\w*\(|POLICY", Path("swing.c").read_text())


@needs_avr_gcc
def test_constants_that_an_avr_cannot_reach_do_not_compile_for_it(capfd):
    export_policy(small(A2C, vectors(), 0.01, net_arch=[80] * 4), "p.c")
    with pytest.raises(subprocess.CalledProcessError):
        build_for_avr("p.c")
    assert "too many constants for an AVR" in capfd.readouterr().err
