"""Swing-up training on a batch of chains that each have a flaw or two, as rigs do.

`randomize` would give every env all of them at once. The acrobot cannot be balanced through that, and a
policy that is asked to stops trying.
"""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from agents.batch.vec_env import Outcome
from agents.swing_up.training import SwingUpTraining
from pendulum_envs.checks import check_count, check_number
from pendulum_envs.vector import PendulumVectorEnv

RUNAWAY_SPIN = 45.0  # rad/s; a joint whose damping is negative would spin up without end
PUSH_SECONDS = 2.0
SHIFTED_SHARE = 0.7  # of the mass that could be moved from the first link to the second

# The chance that an env has each flaw of the rig.
DELAY_CHANCE = 0.5
NOISE_CHANCE = 0.4
PUSH_CHANCE = 0.5


class _Lottery:
    """Draws which envs get a flaw, the same ones in every run. The first env gets none."""

    def __init__(self, n_envs: int) -> None:
        self.n_envs = n_envs
        self.rng = np.random.default_rng(0)

    def flawed(self, chance: float, columns: int = 1) -> np.ndarray:
        """A row of flags for each env."""
        flags = self.rng.random((self.n_envs, columns)) < chance
        flags[0] = False
        return flags

    def link_errors(self, chance: float, largest: float) -> np.ndarray:
        """For each env and link: 0, or by that `chance` an error of either sign."""
        return self.flawed(chance, 2) * self.rng.uniform(-largest, largest, (self.n_envs, 2))


def _misjudge_links(batch: PendulumVectorEnv, lottery: _Lottery, share: float, off_by: float) -> None:
    """Scale each link's mass, its moment and its inertia about its joint, as a fit of them would err."""
    masses = batch.link_masses
    moments = masses * batch.link_coms
    inertias = batch.link_inertias + masses * batch.link_coms**2
    masses = masses * (1 + lottery.link_errors(share, off_by))
    moments = moments * (1 + lottery.link_errors(share, off_by))
    inertias = inertias * (1 + lottery.link_errors(share, off_by))

    # Some of these would need a negative inertia about the first link's centre. A mass at the elbow may
    # count as either link's without changing the motion, and moving some to the second link avoids that.
    length = batch.link_lengths[:, 0]
    shifted = SHIFTED_SHARE * np.minimum(moments[:, 0] / length, inertias[:, 0] / length**2)
    masses[:, 1] += shifted
    moments[:, 0] -= shifted * length
    inertias[:, 0] -= shifted * length**2

    batch.link_masses = masses
    batch.link_coms = moments / masses
    batch.link_inertias = np.maximum(inertias - moments**2 / masses, 0)


def _add_to_joints(batch: PendulumVectorEnv, name: str, errors: np.ndarray) -> None:
    lowest = batch.task.rules()[name].low  # only the leaderboard's plants allow negative values
    setattr(batch, name, np.maximum(getattr(batch, name) + errors, lowest))


def _add_rig_flaws(
    batch: PendulumVectorEnv, lottery: _Lottery, delay: int, speed_noise: float, pushes: float
) -> None:
    delayed = lottery.flawed(DELAY_CHANCE)[:, 0]
    delays = np.ceil(delay * lottery.rng.random(batch.num_envs)).astype(int)
    batch.action_delay = batch.action_delay + delayed * delays

    noisy = lottery.flawed(NOISE_CHANCE)
    noise = noisy * lottery.rng.uniform(0, speed_noise, (batch.num_envs, 1))
    batch.observation_noise = batch.observation_noise + noise * [0, 1, 0, 1]  # on the speeds alone

    pushed = lottery.flawed(PUSH_CHANCE)[:, 0]
    batch.pushes = batch.pushes + pushed * pushes
    if batch.pushes.any():
        batch.push_interval = PUSH_SECONDS


class FlawedTraining(SwingUpTraining):
    """`SwingUpTraining` where each env keeps a flaw or two, and the first has none.

    :param venv: what `make_vec_env` gives for two links on a fixed pivot, as the acrobot and the pendubot
    :param share: the chance that a link's mass, moment (mass times centre), inertia, damping or friction is
        off, each by itself
    :param off_by: the most that the first three are off, as a share; 0.3 at most
    :param damping: the most that is added, in N m s; of either sign where the env allows
    :param friction: likewise, in N m
    :param delay: the most steps by which actions are late, in half of the envs
    :param speed_noise: the most noise on the observed speeds, in rad/s, in two envs of five
    :param pushes: as the env's argument, every 2 s on average, in half of the envs
    :param kwargs: the other settings of `SwingUpTraining`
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
        check_number("share", share, 0, 1)
        check_number("off_by", off_by, 0, 0.3)
        check_number("damping", damping, low=0)
        check_number("friction", friction, low=0)
        check_count("delay", delay, low=0)
        check_number("speed_noise", speed_noise, low=0)
        check_number("pushes", pushes, low=0)
        super().__init__(venv, **kwargs)
        if self.layout.has_base or self.layout.links != 2:
            raise ValueError("FlawedTraining is for two links on a fixed pivot")

        batch = self.venv.batch
        lottery = _Lottery(self.num_envs)
        _misjudge_links(batch, lottery, share, off_by)
        _add_to_joints(batch, "damping", lottery.link_errors(share, damping))
        _add_to_joints(batch, "friction", lottery.link_errors(share, friction))
        _add_rig_flaws(batch, lottery, delay, speed_noise, pushes)

    def advance(self, actions: np.ndarray) -> Outcome:
        outcome = super().advance(actions)
        fastest_spins = np.abs(outcome.observations[:, self.layout.spins]).max(axis=1)
        self._deadlines[fastest_spins > RUNAWAY_SPIN] = 0  # so the next step ends the episode
        return outcome
