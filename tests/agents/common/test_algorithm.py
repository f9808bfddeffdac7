"""Our algorithms as SB3 users meet them."""

import io
import json
import zipfile

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import PPO
from stable_baselines3.common import env_util
from stable_baselines3.common.callbacks import (
    BaseCallback,
    CheckpointCallback,
    EvalCallback,
    StopTrainingOnMaxEpisodes,
)
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.utils import set_random_seed
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from agents import (
    AEStateWrapper,
    DivergenceError,
    EpisodeCallback,
    NGnetActorCritic,
    PlanImitation,
    make_agent,
    make_vec_env,
)
from agents.common.algorithm import Algorithm
from tests.helpers import CART_DOUBLE, CART_POLE, COUPLED, TRIPLE, assert_same, run_python, same_weights

both = pytest.mark.parametrize("algorithm", [NGnetActorCritic, AEStateWrapper])
PROBES = np.random.default_rng(0).normal(size=(20, 4))


def build(algorithm, env=None, **settings):
    return algorithm("NGnetPolicy", env or gym.make(CART_POLE), **{"seed": 0} | settings)


class Counter(BaseCallback):
    def _on_step(self):
        return True


class EpisodeCounter(EpisodeCallback, Counter):
    pass


ENVS = {
    "single": lambda: gym.make(CART_POLE, max_episode_steps=300),
    "native": lambda: make_vec_env(CART_POLE, 17, max_episode_steps=70, sensors=4),
    "dummy": lambda: env_util.make_vec_env(CART_POLE, 3, env_kwargs={"action_repeat": 7}),
    "terminating": lambda: make_vec_env(CART_DOUBLE, 2),
    "several motors": lambda: gym.make(COUPLED),
}


@pytest.mark.parametrize("env", ENVS)
@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [(NGnetActorCritic, {"n_steps": 130}), (AEStateWrapper, {}), (AEStateWrapper, {"raw_actor": False})],
)
def test_compiled_episodes_give_the_same_bits_as_the_step_path(algorithm, settings, env):
    callbacks = EpisodeCounter(), Counter()
    fast, slow = (
        build(algorithm, ENVS[env](), **settings).learn(2503, c, progress_bar=True) for c in callbacks
    )
    assert callbacks[0].n_calls * 10 < callbacks[1].n_calls == slow.num_timesteps // slow.n_envs
    assert same_weights(fast, slow) and fast.policy.actor.weights.any()
    assert_same(*([(e["r"], e["l"]) for e in agent.ep_info_buffer] for agent in (fast, slow)))
    assert_same(
        *((agent.num_timesteps, agent._last_obs, agent.env.get_attr("state")) for agent in (fast, slow))
    )


@pytest.mark.parametrize("base", [gym.Wrapper, Monitor])
def test_a_users_wrapper_sees_every_step(base):
    class Counting(base):
        steps = 0

        def step(self, action):
            self.steps += 1
            return super().step(action)

    env = Counting(gym.make(CART_POLE))
    build(NGnetActorCritic, env).learn(1500)
    assert env.steps == 1500


def test_envs_with_different_constants_are_not_merged():
    def agent():
        masses = iter([0.1, 0.9])
        return build(
            NGnetActorCritic, env_util.make_vec_env(lambda: gym.make(CART_POLE, pole_mass=next(masses)), 2)
        )

    assert same_weights(agent().learn(2000), agent().learn(2000, Counter()))


@both
def test_the_seed_decides_the_run_and_predict_changes_nothing(algorithm):
    def meddle(locals_, _):
        locals_["self"].predict(PROBES)
        return True

    first = build(algorithm).learn(2500)
    assert same_weights(first, build(algorithm).learn(2500, meddle))
    assert not same_weights(first, build(algorithm, seed=1).learn(2500))
    assert (first.predict(PROBES)[0] != first.predict(PROBES)[0]).any()
    assert_same(*(first.set_random_seed(5) or first.predict(PROBES)[0] for _ in range(2)))


@both
def test_sb3s_callbacks_and_tensorboard(algorithm, tmp_path):
    agent = build(algorithm, gym.make(CART_POLE, max_episode_steps=100), tensorboard_log="logs")
    evaluation = EvalCallback(
        Monitor(gym.make(CART_POLE, max_episode_steps=50)),
        eval_freq=200,
        n_eval_episodes=1,
        best_model_save_path="best",
    )
    agent.learn(
        10_000, [StopTrainingOnMaxEpisodes(5), CheckpointCallback(250, "saves"), evaluation], log_interval=2
    )
    assert agent.num_timesteps == 500
    assert algorithm.load("saves/rl_model_250_steps").num_timesteps == 250
    assert algorithm.load("best/best_model.zip").num_timesteps in (200, 400)
    events = EventAccumulator(str(tmp_path / "logs" / f"{algorithm.__name__}_1")).Reload()
    assert [event.step for event in events.Scalars("rollout/ep_rew_mean")] == [200, 400]


@both
def test_a_model_loaded_in_a_new_process_predicts_the_same_and_goes_on(algorithm):
    agent = build(algorithm, grid=(4, 4, 6, 4), input_ranges=((-np.pi, np.pi),) * 4).learn(3000)
    agent.save("mödel dir/a model")
    np.save("probes.npy", PROBES)
    code = f"""
import numpy as np, gymnasium as gym, agents
agent, probes = agents.{algorithm.__name__}.load("mödel dir/a model"), np.load("probes.npy")
before = agent.predict(probes, deterministic=True)[0]
agent.set_env(gym.make({CART_POLE!r})); agent.learn(2000, reset_num_timesteps=False)
np.save("out.npy", [before, agent.predict(probes, deterministic=True)[0]]); print(agent.num_timesteps)"""
    assert run_python("-c", code).strip() == "5000"
    before, after = np.load("out.npy")
    assert_same(before, agent.predict(PROBES, deterministic=True)[0])
    assert (before != after).any()


@both
def test_rl_zoos_ways_a_buffer_the_policy_alone_and_set_parameters(algorithm):
    rates = []
    agent = build(algorithm, learning_rate=lambda left: rates.append(left) or left, grid="incremental").learn(
        4000
    )
    assert rates[0] > rates[-1] >= 0 and agent.policy.actor.n_units > 10
    agent.save(file := io.BytesIO())
    loaded = algorithm.load(
        file, make_vec_env(CART_POLE, 3), custom_objects={"learning_rate": 0.0}, buffer_size=1
    )
    assert same_weights(agent, loaded) and loaded.learn(30).n_envs == 3
    agent.policy.save("policy")
    assert_same(
        *(p.predict(PROBES, deterministic=True)[0] for p in (agent, type(agent.policy).load("policy")))
    )
    other = build(algorithm, grid="incremental")
    other.set_parameters(agent.get_parameters())
    assert same_weights(agent, other)
    with pytest.raises(ValueError, match="do not fit"):
        build(algorithm).set_parameters(agent.get_parameters())


class Matrices(gym.Env):
    """Unbounded float64 matrices in, lopsided actions out, and one input that never moves."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (2, 2), np.float64)
    action_space = gym.spaces.Box(np.float32([[0], [10]]), np.float32([[1], [30]]))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(self.action_space.low)[0], {}

    def step(self, action):
        assert action in self.action_space
        observation = self.np_random.uniform([[-1, 100], [0, 5]], [[1, 300], [1e-3, 5]])
        return observation, float(action[0, 0] - action[1, 0] / 20), self.np_random.random() < 0.1, False, {}


@both
def test_any_box_spaces_with_ranges_found_in_a_warm_up_and_then_frozen(algorithm):
    agent = build(algorithm, Matrices(), warmup_steps=500).learn(600)
    ranges = agent.policy.ranges.copy()
    np.testing.assert_allclose(ranges, [[-1.2, 1.2], [80, 320], [-1e-4, 1.1e-3], [4, 6]], rtol=0.15)
    assert_same(agent.learn(8000).policy.ranges, ranges)
    action = agent.predict(np.array([[0, 200], [5e-4, 5]]), deterministic=True)[0]
    assert action.shape == (2, 1) and action[0, 0] > 0.7 and action[1, 0] < 16


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"grid": 200}, "1,600,000,000 units.*incremental"),
        ({"grid": [5, 5]}, "2 counts"),
        ({"gamma": 1.5}, "gamma"),
        ({"noise": 0}, "noise"),
        ({"update": "fast"}, "update"),
        ({"input_ranges": [(1, 0)] * 4}, "input_ranges"),
        ({"input_ranges": [(-1, 1)] * 4}, "period"),
        ({"periodic": [2]}, "periodic"),
        ({"latent_dim": 0}, "latent_dim"),
        ({"selection": "best"}, "selection"),
        ({"max_units": 10**9}, "max_units"),
    ],
)
def test_bad_settings_are_named(settings, words):
    with pytest.raises((ValueError, TypeError), match=words):
        build(AEStateWrapper, **settings)


def test_bad_envs_and_observations_are_named():
    with pytest.raises(TypeError, match="Box action_space"):
        build(NGnetActorCritic, gym.make(TRIPLE))
    with pytest.raises(ValueError, match="reward"):
        build(NGnetActorCritic, gym.wrappers.TransformReward(gym.make(CART_POLE), lambda _: np.nan)).learn(10)
    for observation, words in (
        ([0, 0, 0], "shape"),
        ([0, 0, np.nan, 0], "NaN"),
        ((np.zeros(4), {}), "reset"),
    ):
        with pytest.raises(ValueError, match=words):
            build(NGnetActorCritic).predict(observation)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("recipe", "setting", "value"),
    [
        ("ngnet-paper", "critic_learning_rate", 5.0),
        ("ngnet", "critic_learning_rate", 50.0),
        ("ngnet-paper", "learning_rate", 1e308),
        ("ae", "encoder_learning_rate", 1e200),
    ],
)
def test_divergence_names_the_setting_and_leaves_finite_weights(recipe, setting, value):
    agent = make_agent(recipe, 0, **{setting: value})
    with pytest.raises(DivergenceError, match=f"lower {setting}"):
        agent.learn(100_000)
    assert all(weights.isfinite().all() for weights in agent.policy.state_dict().values())


def test_a_failed_save_keeps_the_old_file(tmp_path):
    agent = build(NGnetActorCritic)
    agent.save("model")
    before = (tmp_path / "model.zip").read_bytes()
    agent.cannot_be_pickled = (number for number in ())
    with pytest.raises(TypeError):
        agent.save("model")
    agent.policy.actor.weights[0, 0, 0] = np.nan
    with pytest.raises(DivergenceError):
        agent.save("model")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_wrong_files_say_what_is_wrong(tmp_path):
    build(NGnetActorCritic).save("good")
    build(AEStateWrapper).save("ae")
    PPO("MlpPolicy", CART_POLE).save("ppo")
    whole = (tmp_path / "good.zip").read_bytes()
    (tmp_path / "cut.zip").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "holed.zip").write_bytes(whole[:20_000] + b"garbage" + whole[20_007:])
    with zipfile.ZipFile("good.zip") as good, zipfile.ZipFile("future.zip", "w") as future:
        future.writestr("data", json.dumps(json.loads(good.read("data")) | {"format_version": 99}))
    for name, words in {
        "cut": "damaged",
        "holed": "damaged",
        "ae": "another algorithm",
        "ppo": "another algorithm",
        "future": "version 99",
    }.items():
        with pytest.raises(ValueError, match=words):
            NGnetActorCritic.load(name)
    with pytest.raises(ValueError, match="another env"):
        NGnetActorCritic.load("good", gym.make(COUPLED))
    with pytest.raises(FileNotFoundError):
        NGnetActorCritic.load("missing")


def test_set_parameters_brings_its_ranges_and_takes_effect_at_once():
    trained = build(NGnetActorCritic, Matrices(), warmup_steps=100).learn(1000)
    other = build(NGnetActorCritic, Matrices(), warmup_steps=100, seed=1)
    other.set_parameters(trained.get_parameters())
    assert_same(other.learn(300).policy.ranges, trained.policy.ranges)

    agent, actions = build(NGnetActorCritic, noise=0.01), []
    pushing = agent.get_parameters()
    pushing["policy"]["actor.weights"] += 10

    def swap(locals_, _):
        actions.append(locals_["actions"].item())
        agent.set_parameters(pushing)
        return True

    agent.learn(2, swap)
    assert actions == pytest.approx([0, 1], abs=0.05)


def by_keyword(algorithm, **settings):
    return algorithm.load("model", make_vec_env(CART_POLE), **settings)


def by_custom_objects(algorithm, **settings):
    return algorithm.load("model", make_vec_env(CART_POLE), custom_objects=settings)


def by_assignment(algorithm, **settings):
    agent = by_keyword(algorithm)
    for name, value in settings.items():
        setattr(agent, name, value)
    return agent


every_way = pytest.mark.parametrize("change", [by_keyword, by_custom_objects, by_assignment])


@every_way
@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        *(
            (NGnetActorCritic, s)
            for s in ({"noise": 0.1}, {"learning_rate": 1.0}, {"gamma": 0.9}, {"seed": 3})
        ),
        *((AEStateWrapper, s) for s in ({"noise": 0.1}, {"n_steps": 300}, {"encoder": "pca"})),
    ],
)
def test_a_changed_setting_acts_as_if_the_agent_was_built_with_it(change, algorithm, settings):
    unchanged = build(algorithm)
    unchanged.save("model")
    changed = change(algorithm, **settings).learn(2000)
    assert same_weights(changed, build(algorithm, **settings).learn(2000))
    assert not same_weights(changed, unchanged.learn(2000))


@every_way
def test_new_noise_is_in_force_at_once_and_a_bad_or_fixed_setting_is_refused(change):
    build(AEStateWrapper, grid=(4, 4, 6, 4)).learn(1000).save("model")
    quiet = change(AEStateWrapper, noise=1e-4, grid=(4, 4, 6, 4), latent_dim=3, stats_window_size=7)
    np.testing.assert_allclose(
        quiet.predict(PROBES)[0], quiet.predict(PROBES, deterministic=True)[0], atol=1e-3
    )
    assert quiet.ep_info_buffer.maxlen == 7
    refused = {
        "grid": 7,
        "width": 1.0,
        "periodic": [False] * 4,
        "latent_dim": 2,
        "selection": "error",
        "gamma": 2,
    }
    for name, value in (refused | {"policy_kwargs": {"grid": 3}}).items():
        with pytest.raises(ValueError, match=name):
            change(AEStateWrapper, **{name: value})


def test_a_refused_assignment_changes_nothing_and_load_knows_its_settings():
    agent = build(NGnetActorCritic)
    with pytest.raises(ValueError, match="noise"):
        agent.noise = -1
    assert same_weights(agent.learn(1000), build(NGnetActorCritic).learn(1000))
    agent.save("model")
    for change in (by_keyword, by_custom_objects):
        with pytest.raises(TypeError, match="no setting latent_dim"):
            change(NGnetActorCritic, latent_dim=2)
    assert by_custom_objects(NGnetActorCritic, lr_schedule=lambda _: 0.5).lr_schedule(1) == 0.5
    zoo = {"learning_rate": 0.0, "lr_schedule": lambda _: 0.0, "clip_range": lambda _: 0.0}
    assert NGnetActorCritic.load("model", custom_objects=zoo, device="auto", seed=0).lr_schedule(1) == 0


def test_a_callback_can_change_the_noise_within_an_episode():
    agent, actions = build(NGnetActorCritic), []

    def hush(locals_, _):
        actions.append(abs(locals_["actions"].item()))
        agent.noise = 1e-4
        return True

    agent.learn(20, hush)
    assert actions[0] > 0.01 > max(actions[1:])


class OurPPO(Algorithm, PPO):
    algorithm_name = "OurPPO"


def test_the_other_algorithms_get_the_same_handling_of_settings():
    OurPPO("MlpPolicy", CART_POLE).save("ppo")
    PlanImitation("MlpPolicy", make_vec_env(CART_DOUBLE)).save("imitation")
    assert OurPPO.load("ppo", clip_range=0.1, n_steps=128).rollout_buffer.buffer_size == 128
    for algorithm, path in ((OurPPO, "ppo"), (PlanImitation, "imitation")):
        agent = algorithm.load(path)
        agent.learning_rate = 0.25
        assert agent.lr_schedule(1) == 0.25
        with pytest.raises(TypeError, match="no setting grid"):
            algorithm.load(path, grid=7)


@both
def test_sb3s_global_seed_makes_an_unseeded_agent_repeat(algorithm):
    def trained(seed):
        set_random_seed(seed)
        return build(algorithm, env_util.make_vec_env(CART_POLE), seed=None).learn(2000)

    def went_on(agent):
        agent.set_env(make_vec_env(CART_POLE, seed=0))
        set_random_seed(7)
        return agent.learn(1000).predict(PROBES)[0]

    first, second = trained(0), trained(0)
    assert same_weights(first, second) and not same_weights(first, trained(1))
    first.save("model")
    assert_same(went_on(second), went_on(algorithm.load("model")))


class Events(BaseCallback):
    def __init__(self, stop_at):
        super().__init__()
        self.text, self.stop_at = "", stop_at

    def _on_rollout_start(self):
        self.text += "("

    def _on_step(self):
        self.text += "."
        return self.n_calls != self.stop_at

    def _on_rollout_end(self):
        self.text += ")"


@pytest.mark.parametrize("stop_at", [None, 6, 8])
def test_callbacks_come_in_ppos_order(stop_at):
    ours, ppos = Events(stop_at), Events(stop_at)
    build(NGnetActorCritic, n_steps=4).learn(12, ours)
    PPO("MlpPolicy", CART_POLE, n_steps=4, batch_size=4, n_epochs=1).learn(12, ppos)
    assert ours.text == ppos.text
