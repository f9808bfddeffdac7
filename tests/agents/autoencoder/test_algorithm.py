import zipfile

import pytest
from stable_baselines3 import PPO

from agents import (
    AEActorCritic,
    AEStateWrapper,
    EncodedAgent,
    NGnetActorCritic,
    PlanImitation,
    Recipe,
)
from tests.agents.encoded.helpers import make_env
from tests.helpers import CART_POLE, same_weights


def test_the_two_kinds_are_not_mixed_up():
    with pytest.raises(ValueError, match="agent_kwargs is for AEStateWrapper around an algorithm"):
        AEStateWrapper("NGnetPolicy", make_env(), agent_kwargs={})
    with pytest.raises(ValueError, match="an algorithm's class"):
        AEStateWrapper("MlpPolicy", make_env())
    with pytest.raises(TypeError, match="pass its class"):
        AEStateWrapper(PPO("MlpPolicy", make_env()), make_env())
    with pytest.raises(TypeError, match="go in agent_kwargs"):
        AEStateWrapper(PPO, "MlpPolicy", make_env())
    with pytest.raises(TypeError, match="plans on the state"):
        AEStateWrapper(PlanImitation, make_env())


@pytest.mark.parametrize(("policy", "kind"), [("NGnetPolicy", AEActorCritic), (PPO, EncodedAgent)])
def test_it_makes_and_opens_either_subclass(policy, kind, monkeypatch):
    agent = AEStateWrapper(policy, make_env(), latent_dim=2)
    assert type(agent) is kind and AEStateWrapper in kind.__mro__
    assert isinstance(agent, NGnetActorCritic) == (kind is AEActorCritic)
    agent.save("model")
    (other_kind,) = {AEActorCritic, EncodedAgent} - {kind}
    with pytest.raises(ValueError, match=f"it is from {kind.__name__}"):
        other_kind.load("model")
    checks = []
    monkeypatch.setattr(zipfile.ZipFile, "testzip", lambda archive: checks.append(archive))
    loaded = AEStateWrapper.load("model")
    assert type(loaded) is kind and same_weights(loaded, agent)
    assert len(checks) == 1


def test_a_recipe_knows_the_settings_of_the_subclass_that_it_makes():
    ngnet = Recipe(CART_POLE, AEStateWrapper, {"policy": "NGnetPolicy"}, 100).replace(ridge=1.0)
    ppo = Recipe(CART_POLE, AEStateWrapper, {"policy": PPO}, 100).replace(update_every=10)
    assert (ngnet.defaults()["latent_dim"], ppo.defaults()["latent_dim"]) == (3, 8)
    for recipe, name in ((ngnet, "update_every"), (ppo, "ridge")):
        with pytest.raises(TypeError, match=f"no setting {name}"):
            recipe.replace(**{name: 1})


def test_a_subclass_must_be_of_one_kind():
    class Quiet(AEActorCritic):
        pass

    class Neither(AEStateWrapper):
        pass

    assert type(Quiet("NGnetPolicy", make_env())) is Quiet
    assert type(AEStateWrapper("NGnetPolicy", make_env())) is AEActorCritic
    with pytest.raises(TypeError, match="must subclass AEActorCritic or EncodedAgent"):
        Neither("NGnetPolicy", make_env())
