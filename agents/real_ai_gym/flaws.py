"""Swing-up training on a batch of chains that each have a flaw or two, as rigs do.

`randomize` would give every env all of them at once. The acrobot cannot be balanced through that, and a
policy that is asked to stops trying.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from agents.batch.vec_env import Outcome
from agents.swing_up.training import SwingUpTraining
from pendulum_envs.checks import check_count, check_number

RUNAWAY = 45.0  # rad/s; a joint whose damping is negative would spin up without end
PUSH_SECONDS = 2.0
SHIFTED = 0.7  # of the first link's moment


class FlawedTraining(SwingUpTraining):
    """For the acrobot and the pendubot. Each env keeps its flaws, and the first has none.

    :param share: the chance that a link's mass, moment, inertia, damping or friction is off, each by itself
    :param off_by: the most that the first three are off, as a share
    :param damping: the most, of either sign, in N m s; `friction` likewise in N m
    :param delay: the most steps; half of the envs have a delay
    :param speed_noise: the most, in rad/s; two envs in five have some
    :param pushes: as the env's argument, in half of the envs

    Other keyword arguments are those of `SwingUpTraining`.
    """

    def __init__(
        self,
        venv: VecEnv,
        share: float = 0.1,
        off_by: float = 0.27,
        damping: float = 0.11,
        friction: float = 0.33,
        delay: int = 3,
        speed_noise: float = 0.0,
        pushes: float = 6.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(venv, **kwargs)
        if self.layout.has_base or self.layout.links != 2:
            raise ValueError("FlawedTraining is for two links on a fixed pivot")
        check_number("share", share, 0, 1)
        check_number("off_by", off_by, 0, 0.3)
        check_count("delay", delay, low=0)
        sizes = {"damping": damping, "friction": friction, "speed_noise": speed_noise, "pushes": pushes}
        for name, value in sizes.items():
            check_number(name, value, low=0)
        batch, count, rng = self.venv.batch, self.num_envs, np.random.default_rng(0)

        def some(chance: float, columns: int = 1) -> np.ndarray:
            chosen = rng.random((count, columns)) < chance
            chosen[0] = False
            return chosen

        def errors(most: float) -> np.ndarray:
            return some(share, 2) * rng.uniform(-most, most, (count, 2))

        self._misjudge_links(*(1 + errors(off_by) for _ in range(3)))
        for name, most in (("damping", damping), ("friction", friction)):
            least = batch.task.rules()[name].low  # only the leaderboard's plants may have less than none
            setattr(batch, name, np.maximum(getattr(batch, name) + errors(most), least))
        delays = some(0.5)[:, 0] * np.ceil(delay * rng.random(count)).astype(int)
        batch.action_delay = batch.action_delay + delays
        noise = some(0.4) * rng.uniform(0, speed_noise, (count, 1))
        batch.observation_noise = batch.observation_noise + noise * [0, 1, 0, 1]
        batch.pushes = batch.pushes + some(0.5)[:, 0] * pushes
        if batch.pushes.any():
            batch.push_interval = PUSH_SECONDS

    def _misjudge_links(self, *factors: Sequence[float]) -> None:
        """Scale each link's mass, its moment and its inertia about its joint, as a fit of them would err."""
        batch = self.venv.batch
        masses, coms, reach = batch.link_masses, batch.link_coms, batch.link_lengths[:, 0]
        in_force = masses, masses * coms, batch.link_inertias + masses * coms**2
        masses, moments, inertias = (own * factor for own, factor in zip(in_force, factors, strict=True))
        # No real link has some of these. But a mass at the elbow may count as either link's, and moving some
        # to the second makes room.
        shifted = SHIFTED * np.minimum(moments[:, 0] / reach, inertias[:, 0] / reach**2)
        masses[:, 1] += shifted
        moments[:, 0] -= shifted * reach
        inertias[:, 0] -= shifted * reach**2
        batch.link_masses, batch.link_coms = masses, moments / masses
        batch.link_inertias = np.maximum(inertias - moments**2 / masses, 0)

    def advance(self, actions: np.ndarray) -> Outcome:
        outcome = super().advance(actions)
        fastest_spins = np.abs(outcome.observations[:, self.layout.spins]).max(axis=1)
        self._deadlines[fastest_spins > RUNAWAY] = 0
        return outcome
