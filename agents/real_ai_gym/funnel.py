"""A planned swing-up as a feedback law without a clock, which gives way to a fallback away from the plan.

It is a normalised Gaussian network. Its units sit along the plan, each with a linear law, and the fallback
has a small constant weight among them. The units narrow towards upright, where a plan leaves less room.
"""

import math
from typing import NamedTuple

import numpy as np
import torch as th

from agents.planning.lqr import riccati_step
from agents.planning.problem import SwingUp

UNITS = 320
NOWHERE = 100.0  # the centre of a unit that is not in use
SPEED_SCALE = 0.1  # seconds: 10 rad/s count as far as 1 rad
NARROW_FROM = 0.4  # the distance from upright where the units start to narrow
NARROWEST = 0.15  # as a share of the full width
FALLBACK_WEIGHT = math.exp(-8)  # so the fallback takes over about four widths from the plan
BALANCE_SECONDS = 1.5  # of balancing, which end the path
STATE_COST = 0.3  # beside 1 on the action; low gains stand more delay and noise


class _Path(NamedTuple):
    """A row for each step of the plan, and then of LQR's balancing."""

    states: np.ndarray
    actions: np.ndarray
    gains: np.ndarray


def _play(
    problem: SwingUp, planned_actions: np.ndarray, balance_gains: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The states and actions of the plan and of the balancing after it, with a state for each action."""
    model = problem.model
    planned_states, _ = model.rollout(problem.hanging, planned_actions[:, None])
    states = [problem.hanging, *planned_states]
    actions = list(planned_actions)
    for _ in range(round(BALANCE_SECONDS / model.dt)):
        action = balance_gains @ problem.from_upright(states[-1])
        actions.append(action)
        states.append(model.step(states[-1], [action]))
    return np.array(states[:-1]), np.array(actions)


def _path(problem: SwingUp, planned_actions: np.ndarray) -> _Path:
    """Transverse LQR: without a clock, being ahead on the path is no error. Only what lies across it is."""
    scales = np.where(problem.is_angle, 1, SPEED_SCALE)
    state_cost = STATE_COST * np.diag(scales**2)
    balance_gains, cost_to_go = problem.balance(state_cost)
    states, actions = _play(problem, planned_actions, balance_gains[0])
    by_state, by_action = problem.model.linearize(states, actions[:, None])

    gains = np.repeat(balance_gains, len(actions), axis=0)
    for t in reversed(range(len(planned_actions))):
        # A deviation x is `ahead @ x` steps further along the path, and `across @ x` beside it.
        motion = states[t + 1] - states[t]
        ahead = motion @ state_cost / (motion @ state_cost @ motion)
        across = np.eye(len(motion)) - np.outer(motion, ahead)
        cost_across = across.T @ state_cost @ across
        gains_across, cost_to_go = riccati_step(by_state[t] @ across, by_action[t], cost_across, cost_to_go)

        # A state that is ahead gets the action of a later step.
        before = min(t, len(planned_actions) - 2)  # not the step to LQR's action, which may jump a little
        action_slope = actions[before + 1] - actions[before]
        gains[t] = gains_across[0] + action_slope * ahead
    return _Path(states, actions, gains)


def _interpolate(rows: np.ndarray, steps: np.ndarray) -> th.Tensor:
    """From a row for each step of the path, a column for each of `steps`, which need not be whole."""
    whole_steps = np.arange(len(rows))
    return th.as_tensor(np.array([np.interp(steps, whole_steps, values) for values in rows.T]))


def _embed(states: th.Tensor) -> th.Tensor:
    """The states as points of a space in which angles go round: sines, cosines and scaled spins."""
    angles = states[:, 0::2]
    spins = states[:, 1::2]
    return th.cat([angles.sin(), angles.cos(), SPEED_SCALE * spins], dim=1)


def _space_units(states: np.ndarray) -> tuple[np.ndarray, th.Tensor]:
    """At which step of the path each unit sits, and its width, which is the distance to the next.

    Units sit between steps too, since the fastest steps are longer than a unit is wide.
    """
    points = _embed(th.as_tensor(states)).numpy()
    from_upright = np.linalg.norm(points - points[-1], axis=1)
    relative_widths = np.clip(from_upright / NARROW_FROM, NARROWEST, 1)
    step_lengths = np.linalg.norm(np.diff(points, axis=0, prepend=points[:1]), axis=1)
    travelled = np.cumsum(step_lengths / relative_widths)
    steps = np.interp(np.linspace(0, travelled[-1], UNITS), travelled, np.arange(len(states)))
    widths = _interpolate(relative_widths[:, None], steps)[0] * travelled[-1] / (UNITS - 1)
    return steps, widths


class Funnel(th.nn.Module):
    """For a chain on a fixed pivot, with one motor. Without a plan, the fallback acts everywhere.

    :param links: how many the chain has
    """

    # Each has a column for each unit.
    centres: th.Tensor
    sharpness: th.Tensor  # 1 / (2 width^2)
    slopes: th.Tensor  # of the unit's linear law
    offsets: th.Tensor  # its action at the centre

    def __init__(self, links: int) -> None:
        super().__init__()
        self.register_buffer("centres", th.full((3 * links, UNITS), NOWHERE))
        self.register_buffer("sharpness", th.ones(UNITS))
        self.register_buffer("slopes", th.zeros(3 * links, UNITS))
        self.register_buffer("offsets", th.zeros(UNITS))

    def _units(self, states: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
        """Each unit's weight and action."""
        gaps = _embed(states)[:, :, None] - self.centres
        exponents = self.sharpness * (gaps * gaps).sum(dim=1)
        weights = th.exp(-exponents.clamp(max=60))  # smaller weights would be subnormal, which is slow
        actions = self.offsets + (self.slopes * gaps).sum(dim=1)
        return weights, actions

    def forward(self, observations: th.Tensor, fallback: th.Tensor) -> th.Tensor:
        """The plan's actions near the plan, blending into the `fallback` actions away from it."""
        weights, actions = self._units(observations)
        weighted_sum = (weights * actions).sum(dim=1, keepdim=True) + FALLBACK_WEIGHT * fallback
        total_weight = weights.sum(dim=1, keepdim=True) + FALLBACK_WEIGHT
        return (weighted_sum / total_weight).clamp(-1, 1)

    def follow(self, problem: SwingUp, planned_actions: np.ndarray) -> None:
        """Lay the units along the swing-up that these actions make."""
        path = _path(problem, planned_actions)
        steps, widths = _space_units(path.states)
        states = _interpolate(path.states, steps)
        self.centres[:] = _embed(states.T).T
        self.sharpness[:] = 0.5 / widths**2
        self.offsets[:] = _interpolate(path.actions[:, None], steps)[0]

        # An angle's gain acts on sin(angle - centre), which is linear in the angle's sine and cosine.
        gains = _interpolate(path.gains, steps)
        angles = states[0::2]
        by_sine = gains[0::2] * angles.cos()
        by_cosine = -gains[0::2] * angles.sin()
        by_spin = gains[1::2] / SPEED_SCALE
        self.slopes[:] = th.cat([by_sine, by_cosine, by_spin])
        self._correct_offsets(path)

    def _correct_offsets(self, path: _Path) -> None:
        """Blending cuts the path's corners, so fit the offsets to give the planned actions on the path."""
        weights, unit_actions = self._units(th.as_tensor(path.states))
        shares = weights.numpy() / weights.numpy().sum(axis=1, keepdims=True)
        errors = path.actions - np.sum(shares * unit_actions.numpy(), axis=1)
        corrections = np.linalg.lstsq(shares, errors, rcond=1e-2)[0]
        self.offsets += th.as_tensor(corrections)

    def end_before_upright(self) -> None:
        """After `follow`: leave the last stretch to the fallback, if that stands more noise and delay."""
        from_upright = (self.centres - self.centres[:, -1:]).norm(dim=0)
        self.centres[:, from_upright < NARROW_FROM] = NOWHERE
