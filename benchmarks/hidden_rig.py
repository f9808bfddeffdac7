"""The method of docs/guide/your-rig.md on cart-poles with hidden constants, beside two that use no log.

It runs the page's own code, so the figures are those of what the page says.

python benchmarks/hidden_rig.py
"""

import contextlib
import re
import tempfile
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd
from tables import DOCS, publish

from agents import evaluate
from agents.common.clock import cpu_clock
from agents.studies.measures import FRESH_SEED, median_interval, share_interval

RIG_PAGE = DOCS / "guide" / "your-rig.md"
SEEDS = range(FRESH_SEED + 30, FRESH_SEED + 60)  # the fit was developed on the 30 before these
OFF = 0.5
DELAYS = (0, 2)
MOST_EPISODES = 3


class HiddenRig:
    """All that the method gets of the true plant: the observations of a few episodes."""

    def __init__(self, env: gym.Env) -> None:
        self._env = env
        self._episodes = 0
        self._over = True

    def reset(self, seed: int) -> tuple[np.ndarray]:
        self._episodes = self._episodes + 1
        self._over = False
        if self._episodes > MOST_EPISODES:
            raise RuntimeError(f"the method may use only {MOST_EPISODES} episodes")
        return (self._env.reset(seed=seed)[0],)

    def step(self, action: Any) -> tuple[np.ndarray]:
        if self._over:
            raise RuntimeError("the episode is over")
        observation, _, terminated, truncated, _ = self._env.step(action)
        self._over = terminated or truncated
        return (observation,)


def one_draw(seed: int) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """A score for each method, and the fit's error for each constant."""
    set_up, *steps = re.findall(r"```python\n(.*?)```", RIG_PAGE.read_text("utf-8"), re.DOTALL)
    page: dict[str, Any] = {"print": lambda *_: None}
    exec(set_up, page)
    env_id = page["ENV"]
    guesses = page["GUESSES"]
    rng = np.random.default_rng([seed, 1])
    prior = {name: (guess * (1 - OFF), guess * (1 + OFF)) for name, guess in guesses.items()}
    prior["action_delay"] = DELAYS
    true = {name: rng.uniform(*ends) for name, ends in prior.items()}
    true["action_delay"] = int(rng.integers(*DELAYS, endpoint=True))
    plant = page["KNOWN"] | page["SENSORS"] | true

    page |= {"SEED": seed, "rig": HiddenRig(gym.make(env_id, **plant))}
    started = cpu_clock()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for step in steps[:3]:  # log, fit, train
            exec(step, page)
    seconds = cpu_clock() - started
    policies = {
        "the fit's ranges": page["agent"],
        "the whole range of the draws, with no log": page["train"](prior),
        "the guesses alone": page["train"]({name: (guess, guess) for name, guess in guesses.items()}),
    }
    scores = []
    for method, policy in policies.items():
        hanging = evaluate(policy, env_id, **plant)
        anywhere = evaluate(policy, env_id, starts="anywhere", **plant)
        scores.append(
            {"method": method, "solved": hanging.solved, "return": hanging.mean_return}
            | {"recovered": anywhere.solved, "recovers": anywhere.solved_share}
        )
        print(f"seed {seed}, {method}: {hanging}; from anywhere {anywhere.solved_share:.0%}", flush=True)
    fit = page["fit"]
    misses = {name: abs(fit.constants[name] - value) for name, value in true.items()}
    print(f"seed {seed}: {seconds:.1f} CPU s; the delay is off by {misses['action_delay']}", flush=True)
    errors = [
        {"name": name, "error": misses[name] / true[name], "covered": misses[name] <= 2 * error}
        for name, error in fit.errors.items()
    ]
    return scores, [*errors, {"name": "action_delay", "error": misses["action_delay"]}]


def main() -> None:
    score_rows = []
    error_rows = []
    for seed in SEEDS:
        draw_scores, draw_errors = one_draw(seed)
        score_rows += draw_scores
        error_rows += draw_errors
    scores = pd.DataFrame(score_rows)
    errors = pd.DataFrame(error_rows)

    header = ["Trained on", "Draws solved", "Return", "Draws that recover", "Starts recovered, worst draw"]
    rows = [
        [
            str(method),
            share_interval(group["solved"]),
            median_interval(group["return"].to_numpy()),
            share_interval(group["recovered"]),
            f"{group['recovers'].min():.0%}",
        ]
        for method, group in scores.groupby("method", sort=False)
    ]
    publish("rigs.md", "hidden rig", header, rows)
    is_delay = errors["name"] == "action_delay"
    rows = [
        [
            str(name),
            f"{group['error'].median():.2%}",
            f"{group['error'].max():.2%}",
            f"{group['covered'].sum()}/{len(group)}",
        ]
        for name, group in errors[~is_delay].groupby("name", sort=False)
    ]
    exact_delays = (errors["error"][is_delay] == 0).sum()
    note = f"The fit found the delay exactly in {exact_delays} of {len(SEEDS)} draws."
    header = ["Constant", "Median error", "Worst error", "Within two standard errors"]
    publish("rigs.md", "hidden rig errors", header, rows, note)


if __name__ == "__main__":
    main()
