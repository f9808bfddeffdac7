"""The policies under torch's own tools. `predict`, which runs other code, is the oracle."""

import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from agents import AEStateWrapper, NGnetActorCritic, make_vec_env
from agents.autoencoder.policy import AEPolicy
from agents.ngnet.ranges import Inputs
from tests.agents.torch_tools import OBSERVATIONS, assert_torchs_tools_give_the_action_of_predict
from tests.helpers import CART_POLE, ROOT


def encoded():
    return AEStateWrapper("NGnetPolicy", make_vec_env(CART_POLE), raw_actor=False, seed=0).learn(3000)


def ngnet():
    return NGnetActorCritic.load(ROOT / "tests/stored/v1/ngnet", make_vec_env(CART_POLE))


@pytest.mark.parametrize("make", [ngnet, encoded])
def test_an_ngnet_inside_another_module_is_saved_loaded_and_differentiated(make):
    agent = make()
    holder = th.nn.Sequential(agent.policy)
    saved, before = holder.state_dict(), holder(OBSERVATIONS)
    assert "0.actor.weights" in saved
    agent.learn(2000)
    assert not th.equal(holder(OBSERVATIONS), before)
    assert holder.load_state_dict(saved) == ([], [])
    assert th.equal(holder(OBSERVATIONS), before)
    with pytest.raises(RuntimeError, match=r"Missing.*0\.ranges"):
        holder.load_state_dict({name: saved[name] for name in saved if name != "0.ranges"})
    assert th.autograd.gradcheck(holder.double(), OBSERVATIONS[:2].double().requires_grad_())


def test_exploration_in_torch_is_as_wide_as_in_predict():
    policy, rows = ngnet().policy, th.zeros(4000, 4)
    th.manual_seed(0)
    policy.rng = np.random.default_rng(0)
    assert float(policy(rows, False).std()) == pytest.approx(policy.predict(rows.numpy())[0].std(), rel=0.05)


@given(
    periodic=st.lists(st.booleans(), min_size=2, max_size=6),
    grid=st.sampled_from([1, 2, 3, "incremental"]),
    raw_actor=st.booleans(),
    trig=st.booleans(),
    n_actions=st.integers(1, 3),
)
def test_forward_is_the_kernels_function_for_any_network(periodic, grid, raw_actor, trig, n_actions):
    rng, size = np.random.default_rng(0), len(periodic)
    own_spaces = spaces.Box(-9, 9, (size,)), spaces.Box(-1, 3, (n_actions,))
    settings = {"latent_dim": 2, "hidden_units": 5, "trig": trig, "raw_actor": raw_actor}
    policy = AEPolicy(*own_spaces, periodic, 1.0, grid=grid, code_grid=grid, **settings)
    ranges = rng.normal(size=(size, 1)) + np.array([-1, 2])
    policy.use_inputs(Inputs(ranges, np.array(periodic), np.arange(1, size)))
    policy.normalisation = np.array([rng.normal(size=size), rng.uniform(1, 2, size)])
    observations = rng.normal(0, 2, (40, size)).astype(np.float32)
    policy.actor.grow(policy.actor_inputs(policy.scale(observations)))
    policy.actor.weights = rng.normal(size=policy.actor.weights.shape)
    wanted = policy.predict(observations, deterministic=True)[0]
    np.testing.assert_allclose(policy(th.tensor(observations)), wanted, atol=5e-5)
    np.testing.assert_allclose(policy(th.tensor(observations[0])), wanted[0], atol=5e-5, strict=True)


@pytest.mark.filterwarnings("error::torch.jit.TracerWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("make", [ngnet, encoded])
def test_torchs_tools_give_the_action_of_predict(make):
    assert_torchs_tools_give_the_action_of_predict(make())
