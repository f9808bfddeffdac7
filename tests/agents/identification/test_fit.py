"""`fit_constants` finds the constants of known plants, and names what is wrong with a log."""

import functools
import re

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

from agents import fit_constants

CART_POLE = "CartPoleSwingUp-v0"
GUESSES = {"cart_mass": 1.0, "pole_mass": 0.1, "pole_length": 1.0, "cart_friction": 1.0}
TRUE = {"cart_mass": 1.4, "pole_mass": 0.15, "pole_length": 0.6, "cart_friction": 0.6}
NOISE = 0.001


def record(env_id, seed=0, steps=600, size=1.0, **options):
    """Random pushes, each held for 20 steps. The speeds are logged too, and must not matter."""
    env = gym.make(env_id, duration=steps, max_episode_steps=steps, **options).unwrapped
    motors = env.action_space.shape[0]
    pushes = np.random.default_rng(seed).uniform(-size, size, (steps // 20, motors)).repeat(20, axis=0)
    observation, rows = env.reset(seed=seed)[0], []
    for step, push in enumerate(pushes):
        has_base = env.observation_names[0] in ("x", "arm")
        action = np.clip(push - has_base * (observation[0] + 0.1 * observation[1]), -1, 1)
        rows.append([step * env.dt, *observation, *action])
        observation = env.step(action)[0]
    names = ["action"] if motors == 1 else [f"action{motor + 1}" for motor in range(motors)]
    return pd.DataFrame(rows, columns=["time", *env.observation_names, *names])


@functools.cache
def cart_log():
    return record(CART_POLE, observation_noise=NOISE, **TRUE)


def assert_found(fit, true, within):
    for name, value in true.items():
        assert fit.constants[name] == pytest.approx(value, rel=within), name


@settings(max_examples=8)
@given(st.lists(st.floats(1 / 3, 3), min_size=4, max_size=4), st.integers(0, 6), st.integers(0, 6))
def test_it_finds_constants_and_delay_from_poor_guesses(factors, delay, guessed_delay):
    true = {name: guess * factor for (name, guess), factor in zip(GUESSES.items(), factors, strict=True)}
    log = record(CART_POLE, encoder_step=0.0005, action_delay=delay, **true)
    fit = fit_constants(CART_POLE, log, GUESSES | {"action_delay": guessed_delay})
    assert_found(fit, true | {"action_delay": delay}, 0.03)


def test_it_fits_a_log_from_other_equations_with_a_delay_between_steps():
    """Barto's cart-pole, integrated by scipy, whose commands arrive 1.8 steps late."""
    cart, pole, half, drag = 0.7, 0.2, 0.35, 2.0

    def rates(_, state, force):
        _, speed, theta, spin = state
        sine, cosine, total = np.sin(theta), np.cos(theta), cart + pole
        common = (force - drag * speed + pole * half * spin**2 * sine) / total
        turning = (9.8 * sine - cosine * common) / (half * (4 / 3 - pole * cosine**2 / total))
        return speed, common - pole * half * turning * cosine / total, spin, turning

    actions, states = np.random.default_rng(0).uniform(-1, 1, 20).repeat(20), [[0, 0, np.pi, 0]]
    for older, newer in zip([0, 0, *actions], [0, *actions[:-2]], strict=False):
        between = solve_ivp(rates, (0, 0.008), states[-1], args=(10 * older,), rtol=1e-8).y[:, -1]
        states.append(solve_ivp(rates, (0, 0.002), between, args=(10 * newer,), rtol=1e-8).y[:, -1])
    x, _, theta, _ = np.round(states, 3).T
    log = {"time": np.arange(400) / 100, "x": x, "theta": theta, "action": actions}
    guesses = {"cart_mass": 1, "pole_mass": 0.1, "pole_length": 1, "cart_damping": 1, "action_delay": 0}
    true = {"cart_mass": cart, "pole_mass": pole, "pole_length": 2 * half, "cart_damping": drag}
    assert_found(fit_constants(CART_POLE, log, guesses), true | {"action_delay": 2}, 0.05)


@pytest.mark.parametrize(
    ("env_id", "size", "guesses", "true"),
    [
        (
            "FurutaSwingUp-v0",
            0.7,
            {"pole_length": 0.129, "damping": (2.7e-4, 5e-5), "resistance": 8.4},
            {"pole_length": 0.17, "damping": (4e-4, 3e-5), "resistance": 6.0},
        ),
        (
            "CartDoublePoleSwingUp-v0",
            0.5,
            {"link_masses": 0.2, "link_lengths": 0.5},
            {"link_masses": (0.3, 0.12), "link_lengths": (0.35, 0.7)},
        ),
        ("CoupledTriplePendulum-v0", 0.1, {"link_masses": 1.0}, {"link_masses": (1.3, 0.7, 1.2)}),
    ],
)
def test_other_plants(env_id, size, guesses, true):
    log = record(env_id, size=size, encoder_step=2 * np.pi / 4096, **true)
    assert_found(fit_constants(env_id, log, guesses), true, 0.03)


def test_known_arguments_take_effect():
    known = {"dt": 0.02, "max_force": 5.0, "action_delay": 3}
    log = record(CART_POLE, **TRUE, **known)
    assert_found(fit := fit_constants(CART_POLE, log, GUESSES, **known), TRUE, 1e-3)
    assert list(fit.constants) == list(GUESSES)


def test_errors_are_the_scatter_over_noise_and_the_misfit_is_the_noise():
    clean, rng, scores = record(CART_POLE, **TRUE), np.random.default_rng(0), []
    for _ in range(12):
        noise = rng.normal(size=(2, len(clean)))
        log = clean.assign(x=clean["x"] + 0.0002 * noise[0], theta=clean["theta"] + 0.004 * noise[1])
        fit = fit_constants(CART_POLE, log, GUESSES)
        assert fit.misfit == pytest.approx({"x": 0.0002, "theta": 0.004}, rel=0.12)
        scores += [(fit.constants[name] - value) / fit.errors[name] for name, value in TRUE.items()]
    assert 0.7 < np.sqrt(np.mean(np.square(scores))) < 1.4


def test_ranges_hold_the_plant_and_suit_randomize():
    fit = fit_constants(CART_POLE, cart_log(), GUESSES | {"damping": 0.005, "action_delay": 1})
    ranges = fit.ranges(margin=0.2)
    assert ranges["pole_length"] == pytest.approx((0.48, 0.72), abs=0.005)
    assert ranges["damping"][0] == 0 < ranges["damping"][1] < 0.001  # the plant has none
    assert ranges["action_delay"] == (0, 1)
    for margin in (0, 1):
        gym.make(CART_POLE, randomize=fit.ranges(margin)).reset(seed=0)
    assert re.search(r"pole_length: 0\.(59|60)\d* \+- 0\.000", str(fit))
    with pytest.raises(ValueError, match="margin"):
        fit.ranges(-0.1)


def test_ranges_for_each_joint():
    log = record("FurutaSwingUp-v0", size=0.7)
    fit = fit_constants("FurutaSwingUp-v0", log, {"damping": 1e-4})
    low, high = gym.make("FurutaSwingUp-v0", randomize=fit.ranges()).unwrapped.randomize["damping"]
    assert np.array([low, high]) == pytest.approx(np.outer([0.9, 1.1], [2.7e-4, 5e-5]), rel=0.01)


def with_cell(log, row, column, value):
    log = log.astype({column: object})
    log.loc[row, column] = value
    return log


def after_a_long_rest(log):
    rest = pd.DataFrame({"time": np.arange(-9000, -1000) / 100, "x": 0.0, "theta": np.pi, "action": 0.0})
    return pd.concat([rest, log])


FLAWS = {
    "jitter": lambda log: log.assign(time=log["time"] + 1e9 + 0.002 * np.sin(np.arange(len(log)) ** 2)),
    "lost rows": lambda log: log.drop([100, 101, 102, 350]),
    "an empty cell": lambda log: with_cell(log, 200, "theta", None),
    "a glitch": lambda log: with_cell(log, 210, "x", 1.5),
    "a glitch of half a turn": lambda log: with_cell(log, 210, "theta", log["theta"][210] + np.pi),
    "angles from 0 to 2 pi": lambda log: log.assign(theta=log["theta"] % (2 * np.pi)),
    "a clock that restarts": lambda log: pd.concat([log, log]),
    "a long rest": after_a_long_rest,
    "several logs": lambda log: (part for part in (log[:300], log[300:].to_dict("list"))),
}


@pytest.mark.parametrize("flaw", FLAWS)
def test_flaws_of_real_logs_do_no_harm(flaw):
    fit = fit_constants(CART_POLE, FLAWS[flaw](cart_log()), GUESSES)
    assert_found(fit, TRUE, 0.03)
    assert fit.misfit == pytest.approx({"x": NOISE, "theta": NOISE}, rel=0.15)


@pytest.mark.parametrize(
    "style",
    [{}, {"sep": ";", "encoding": "utf-8-sig", "lineterminator": "\r\n"}, {"sep": "\t"}, {"quoting": 1}],
)
def test_files(style, tmp_path):
    cart_log().rename(columns=str.title).to_csv(tmp_path / "log.csv", index=False, **style)
    expected = fit_constants(CART_POLE, cart_log(), GUESSES).constants
    assert_found(fit_constants(CART_POLE, "log.csv", GUESSES), expected, 1e-6)


def test_an_error_names_the_file(tmp_path):
    cart_log().to_csv("commas.csv", sep=";", decimal=",")
    (tmp_path / "empty.csv").touch()
    with pytest.raises(ValueError, match=r"commas\.csv: time is '0,0' in data row 1"):
        fit_constants(CART_POLE, [cart_log(), tmp_path / "commas.csv"], GUESSES)
    with pytest.raises(ValueError, match=r"empty\.csv: "):
        fit_constants(CART_POLE, "empty.csv", GUESSES)


MISTAKES = {
    "degrees": (lambda log: log.assign(theta=np.degrees(log["theta"])), "units, signs and zeros"),
    "millimetres": (lambda log: log.assign(x=1000 * log["x"]), "units, signs and zeros"),
    "0 is hanging": (lambda log: log.assign(theta=log["theta"] - np.pi), "units, signs and zeros"),
    "angle reversed": (lambda log: log.assign(theta=-log["theta"]), "units, signs and zeros"),
    "cart reversed": (lambda log: log.assign(x=-log["x"]), "units, signs and zeros"),
    "motor reversed": (lambda log: log.assign(action=-log["action"]), "units, signs and zeros"),
    "a dead encoder": (lambda log: log.assign(theta=np.pi), "does not follow .*theta"),
    "newtons": (lambda log: log.assign(action=10 * log["action"]), "log 1: action reaches"),
    "milliseconds": (lambda log: log.assign(time=1000 * log["time"]), "10 s apart, but dt is 0.01"),
    "dates": (lambda log: log.assign(time=pd.to_datetime(log["time"], unit="s")), "numbers of seconds"),
    "backwards": (lambda log: log[::-1], "time must rise"),
    "no angle": (lambda log: log.drop(columns="theta"), "one column each of .*'theta'"),
    "two angles": (lambda log: log.assign(Theta=0.0), "one column each"),
    "text": (lambda log: with_cell(log, 7, "x", "ERR"), "x is 'ERR' in data row 8"),
    "infinity": (lambda log: with_cell(log, 7, "x", np.inf), "x is 'inf' in data row 8"),
    "an empty column": (lambda log: log.assign(x=np.nan), "x has no values"),
    "one row": (lambda log: log[:1], "fewer than two"),
    "too short": (lambda log: log[:30], "no 40 rows on end"),
    "no logs": (lambda log: [], "no 40 rows on end"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_mistakes_in_a_log_are_named(mistake):
    spoil, message = MISTAKES[mistake]
    with pytest.raises(ValueError, match=message):
        fit_constants(CART_POLE, spoil(cart_log()), GUESSES)


@pytest.mark.parametrize("noise", [0, NOISE])
@pytest.mark.parametrize(
    ("more", "names"),
    [
        ({"max_force": 10}, "cart_mass, pole_mass, cart_friction, max_force"),
        ({"spin_limit": 12}, "spin_limit"),
    ],
)
def test_what_the_logs_cannot_tell_is_named(more, names, noise):
    with pytest.raises(ValueError, match=f"cannot tell {names}:"):
        fit_constants(CART_POLE, record(CART_POLE, observation_noise=noise, **TRUE), GUESSES | more)


def test_a_delay_beyond_the_search_is_named():
    with pytest.raises(ValueError, match="action_delay seems to be 11 or more"):
        fit_constants(CART_POLE, record(CART_POLE, action_delay=13, **TRUE), GUESSES | {"action_delay": 0})


@pytest.mark.parametrize(
    ("guesses", "options", "message"),
    [
        (GUESSES | {"cart_friction": 0.005}, {}, "cart_friction went as far"),
        ({"cart_friction": 0}, {}, "guess for cart_friction"),
        ({"pole_com": None}, {}, "guess for pole_com"),
        ({"pole_mass": -1}, {}, "pole_mass must be positive"),
        ({"pole_weight": 1}, {}, "unknown option pole_weight"),
        ({"dt": 0.01}, {}, "dt cannot be fitted"),
        ({"substeps": 2}, {}, "substeps cannot be fitted"),
        ({"action_delay": 1}, {}, "a constant of the plant"),
        (["pole_mass"], {}, "guesses must be a dict"),
        (GUESSES | {"action_delay": 0.02}, {}, "action_delay must be a whole number"),
        (GUESSES, {"pole_mass": 0.1}, "pole_mass is both"),
        (GUESSES, {"action_repeat": 2}, "action_repeat"),
        (GUESSES, {"observation_noise": 0.1}, "observation_noise"),
        (GUESSES, {"window": 0.01}, "window"),
    ],
)
def test_bad_arguments_are_named(guesses, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fit_constants(CART_POLE, cart_log(), guesses, **options)


def test_what_is_no_log_or_no_plant_is_refused():
    with pytest.raises(TypeError, match="log 1 must be a CSV"):
        fit_constants(CART_POLE, cart_log().to_numpy(), GUESSES)
    with pytest.raises(ValueError, match="TriplePendulum-v0 is no rigid plant"):
        fit_constants("TriplePendulum-v0", cart_log(), {"gravity": 9.8})
