"""Whatever is assigned to a policy, or in its place, works or is refused before it reaches a kernel."""

import copy
import io

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces, wrappers
from stable_baselines3 import PPO

from agents import AEStateWrapper, NGnetActorCritic
from agents.ngnet.network import NGnet
from tests.agents.ngnet.helpers import PROBES, both, greedy, short, trained
from tests.helpers import CART_POLE, same_weights


def fresh(algorithm=NGnetActorCritic, env=None, **more):
    return algorithm("NGnetPolicy", env or short(), **{"seed": 0} | more)


def reloaded(agent):
    file = io.BytesIO()
    agent.save(file)
    return type(agent).load(file)


def before_learning(agent, change):
    change()
    agent.learn(350)


def in_a_callback(agent, change):
    def callback(*_):
        if agent.num_timesteps == 5:
            change()
        return True

    agent.learn(350, callback)


at_any_time = pytest.mark.parametrize("when", [before_learning, in_a_callback])


@at_any_time
@both
@pytest.mark.parametrize("grid", ["auto", "incremental"])
def test_another_agents_policy_learns_on_and_is_saved(when, algorithm, grid):
    agent = fresh(algorithm, grid=grid)
    replaced = agent.policy
    policy = trained(short(), algorithm, seed=1, grid=grid).policy
    before = greedy(policy, PROBES)
    when(agent, lambda: setattr(agent, "policy", policy))
    assert not replaced.is_trained
    assert (greedy(policy, PROBES) != before).any()
    np.testing.assert_array_equal(greedy(reloaded(agent), PROBES), greedy(policy, PROBES))


OTHER_POLICIES = {
    "grid": lambda: fresh(grid=9),
    "width": lambda: fresh(width=1.0),
    "observation_space": lambda: fresh(env=gym.make(CART_POLE, sensors=8)),
    "action_space": lambda: fresh(env=wrappers.RescaleAction(short(), np.float32(0), np.float32(5))),
    "AEPolicy": lambda: fresh(AEStateWrapper),
    "ActorCriticPolicy": lambda: PPO("MlpPolicy", short()),
}


@at_any_time
@pytest.mark.parametrize("difference", OTHER_POLICIES)
def test_a_policy_that_was_built_otherwise_is_refused(when, difference):
    agent = fresh()
    kept = agent.policy
    other = OTHER_POLICIES[difference]()
    with pytest.raises((TypeError, ValueError), match=difference):
        when(agent, lambda: setattr(agent, "policy", other.policy))
    assert agent.policy is kept


def assign(policy, path, value):
    network, _, name = path.rpartition(".")
    setattr(getattr(policy, network) if network else policy, name, value)


@at_any_time
@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("actor.weights", np.ones((1, 25, 5000))),
        ("actor.weights", np.ones((1, 2, 2))),
        ("actor.weights", np.ones((3, 25, 50))),
        ("critic.weights", np.ones(1250)),
        ("ranges", [(-1, 1)] * 2),
        ("ranges", [(1, 1)] * 4),
        ("normalisation", np.ones((2, 1))),
        ("normalisation", np.full((2, 4), np.nan)),
    ],
)
def test_an_array_that_does_not_fit_is_refused_at_once(when, path, value):
    agent = fresh()
    with pytest.raises(ValueError, match=path.split(".")[-1]):
        when(agent, lambda: assign(agent.policy, path, value))
    assert same_weights(agent, fresh())


WIDER = NGnet([False, False, True, False], grid=12)
MISFITS = {
    "used out of range": lambda policy: assign(policy, "used", np.array([0, 1, 2, 10**9])),
    "used too long": lambda policy: assign(policy, "used", np.zeros(5000, int)),
    "used too short": lambda policy: assign(policy, "used", [0]),
    "used in place": lambda policy: policy.used.fill(10**9),
    "periodic": lambda policy: assign(policy, "periodic", [True]),
    "basis of the actor": lambda policy: assign(policy, "actor.basis", WIDER.basis),
    "basis of the critic": lambda policy: assign(policy, "critic.basis", WIDER.basis),
    "basis in place": lambda policy: policy.actor.basis.counts.fill(900),
    "actor": lambda policy: assign(policy, "actor", WIDER),
    "action_space": lambda policy: assign(policy, "action_space", spaces.Box(-1, 1, (9,))),
}


@at_any_time
@pytest.mark.parametrize("name", MISFITS)
def test_a_part_that_does_not_fit_stops_learning_acting_and_saving(when, name):
    agent = fresh()
    cause = rf"{name.split()[0]}|built for"
    with pytest.raises(ValueError, match=cause):
        when(agent, lambda: MISFITS[name](agent.policy))
    for use in (agent.predict, agent.policy.value, lambda probes: agent.policy(th.tensor(probes))):
        with pytest.raises(ValueError, match=cause):
            use(PROBES)
    with pytest.raises(ValueError, match=cause):
        reloaded(agent)


def test_incremental_units_need_their_weights():
    agent = fresh(grid="incremental")
    other = trained(short(), grid="incremental")
    agent.policy.actor.basis = other.policy.actor.basis
    with pytest.raises(ValueError, match="weights"):
        agent.predict(PROBES)
    agent.policy.actor = other.policy.actor  # the critic keeps its single unit
    assert agent.learn(350).policy.actor.n_units > agent.policy.critic.n_units


def test_an_encoder_that_does_not_fit_the_actor_is_refused():
    agent = fresh(AEStateWrapper, raw_actor=False)
    agent.policy.autoencoder = fresh(AEStateWrapper, latent_dim=2).policy.autoencoder
    with pytest.raises(ValueError, match="encoder"):
        agent.predict(PROBES)


def test_arrays_of_other_types_are_taken_and_act_from_the_next_step():
    agent = fresh(noise=1e-3)
    weights = np.zeros((5, 5, 10, 5), np.float32)
    weights[0] = 10  # push if the cart is at the left end of its range
    actions = []

    def callback(local_variables, _):
        actions.append(local_variables["actions"].item())
        if len(actions) == 1:
            agent.policy.actor.weights = weights.reshape(1, 25, 50).tolist()
        if len(actions) == 2:
            agent.policy.ranges = [(1, 2), *agent.policy.ranges[1:]]
        return True

    agent.learn(3, callback)
    assert actions == pytest.approx([0, 0, 1], abs=0.02)


@both
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("used", np.zeros(5000)),
        ("used", np.array([0, 1, 2, 7])),
        ("used", np.zeros((2, 2))),
        ("used", np.zeros(0)),
        ("used", np.array([0, 1])),
        ("periodic", np.zeros(9)),
        ("ranges", np.array([[-1, 1]])),
        ("normalisation", np.ones((2, 9))),
        ("actor.weights", np.ones((1, 25, 5000))),
        ("actor.statistics", np.ones(3)),
        ("critic.weights", np.ones((1, 1, 1))),
        ("critic.centres", np.ones(4)),
    ],
)
def test_parameters_that_do_not_fit_are_refused_and_none_is_taken(algorithm, name, value):
    agent = fresh(algorithm).learn(30)
    before = copy.deepcopy(agent.policy)
    parameters = fresh(algorithm, seed=1).get_parameters()
    parameters["policy"][name] = th.tensor(value)
    with pytest.raises(ValueError, match=r"do not fit|must be"):
        agent.set_parameters(parameters)
    th.testing.assert_close(agent.policy.state_dict(), before.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("observation", "cause"),
    [
        ([0, 0, np.nan, 0], "NaN"),
        ([0, 0, 1e300, 0], "infinite"),
        ((np.zeros(4), {}), "reset"),
        ([0], "shape"),
    ],
)
@pytest.mark.filterwarnings("ignore:overflow")
def test_every_way_in_checks_the_observation(observation, cause):
    policy = fresh(AEStateWrapper).policy
    for use in (policy.predict, policy.value, policy.scale, policy.encode):
        with pytest.raises(ValueError, match=cause):
            use(observation)
