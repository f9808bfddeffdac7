"""A planned swing-up as a feedback law without a clock, which gives way to another law away from the plan.

It is a normalised Gaussian network. Its units sit along the plan, each with a linear law, and the other law
has a small constant weight among them. The units narrow towards upright, where a plan leaves less room.
"""

import math

import numpy as np
import torch as th

from agents.planning.problem import SwingUp, difference

UNITS = 320
NOWHERE = 100.0  # the centre of a unit that is not in use
SPEED_SCALE = 0.1  # seconds: 10 rad/s are as far as 1 rad
NARROW_FROM, NARROWEST = 0.4, 0.15  # the distance from upright where units start to narrow; their least share
OTHER_WEIGHT = math.exp(-8)  # so the other law takes over about four widths from the plan
TAIL_SECONDS = 1.5  # of balancing, which end the plan
STATE_COST = 0.3  # beside 1 on the action; low gains stand more delay and noise


def _scales(problem: SwingUp) -> np.ndarray:
    return np.where(problem.angles, 1, SPEED_SCALE)


def _path(problem: SwingUp, planned: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """States, actions and gains for each step of the plan, and then of LQR's balancing."""
    model, state_cost = problem.model, STATE_COST * np.diag(_scales(problem) ** 2)
    states = [problem.hanging, *model.rollout(problem.hanging, planned[:, None])[0]]
    ((balance,), cost_to_go), actions = problem.balance(state_cost), list(planned)
    for _ in range(round(TAIL_SECONDS / model.dt)):
        actions.append(balance @ difference(states[-1], np.zeros(1), problem.angles))
        states.append(model.step(states[-1], actions[-1:]))

    gains, by_state, by_action = [balance] * len(actions), *model.linearize(states[:-1], np.c_[actions])
    for t in reversed(range(len(planned))):
        # Without a clock, being ahead on the path is no error: LQR sees only what lies across it.
        motion = states[t + 1] - states[t]
        ahead = motion @ state_cost / (motion @ state_cost @ motion)  # in steps, for each unit of deviation
        across = np.eye(len(motion)) - np.outer(motion, ahead)
        a, b = by_state[t] @ across, by_action[t]
        gain = -b.T @ cost_to_go @ a / (1 + b.T @ cost_to_go @ b)
        closed = a + b @ gain
        cost_to_go = across.T @ state_cost @ across + gain.T @ gain + closed.T @ cost_to_go @ closed
        before = min(t, len(planned) - 2)  # not the step to LQR's action, which may jump a little
        gains[t] = gain[0] + (actions[before + 1] - actions[before]) * ahead
    return np.array(states[:-1]), np.array(actions), np.array(gains)


class Funnel(th.nn.Module):
    """For a chain on a fixed pivot, with one motor. Without a plan, the other law acts everywhere."""

    centres: th.Tensor
    sharpness: th.Tensor
    slopes: th.Tensor
    offsets: th.Tensor

    def __init__(self, links: int) -> None:
        super().__init__()
        self.register_buffer("centres", th.full((3 * links, UNITS), NOWHERE))
        self.register_buffer("sharpness", th.ones(UNITS))
        self.register_buffer("slopes", th.zeros(3 * links, UNITS))
        self.register_buffer("offsets", th.zeros(UNITS))

    @staticmethod
    def places(states: th.Tensor) -> th.Tensor:
        """Where states lie, in a space in which angles go round."""
        angles, spins = states[:, 0::2], states[:, 1::2]
        return th.cat([angles.sin(), angles.cos(), SPEED_SCALE * spins], dim=1)

    def _units(self, states: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
        """Each unit's weight and action."""
        gaps = self.places(states)[:, :, None] - self.centres
        weights = th.exp(-(self.sharpness * (gaps * gaps).sum(dim=1)).clamp(max=60))  # no slow subnormals
        return weights, self.offsets + (self.slopes * gaps).sum(dim=1)

    def forward(self, observations: th.Tensor, other: th.Tensor) -> th.Tensor:
        weights, actions = self._units(observations)
        total = (weights * actions).sum(dim=1, keepdim=True) + OTHER_WEIGHT * other
        return (total / (weights.sum(dim=1, keepdim=True) + OTHER_WEIGHT)).clamp(-1, 1)

    def follow(self, problem: SwingUp, planned: np.ndarray) -> None:
        """Lay the units along the swing-up that these actions make."""
        states, actions, gains = _path(problem, planned)
        places = self.places(th.as_tensor(states)).numpy()
        room = np.clip(np.linalg.norm(places - places[-1], axis=1) / NARROW_FROM, NARROWEST, 1)
        travelled = np.cumsum(np.linalg.norm(np.diff(places, axis=0, prepend=places[:1]), axis=1) / room)
        # Between steps too, since the fastest steps are longer than a unit is wide.
        steps = np.interp(np.linspace(0, travelled[-1], UNITS), travelled, np.arange(len(states)))

        def at_units(rows: np.ndarray) -> th.Tensor:
            return th.as_tensor(np.array([np.interp(steps, np.arange(len(rows)), own) for own in rows.T]))

        centres, unit_gains = at_units(states), at_units(gains)
        angles, by_angle = centres[0::2], unit_gains[0::2]
        widths = at_units(room[:, None])[0] * travelled[-1] / (UNITS - 1)
        self.centres[:], self.sharpness[:] = self.places(centres.T).T, 0.5 / widths**2
        # The sine of an angle's deviation is linear in the angle's own sine and cosine.
        slopes = [by_angle * angles.cos(), -by_angle * angles.sin(), unit_gains[1::2] / SPEED_SCALE]
        self.slopes[:], self.offsets[:] = th.cat(slopes), at_units(actions[:, None])[0]

        # Blending cuts the path's corners, so the offsets are fitted to give the plan's own actions on it.
        weights, own = (rows.numpy() for rows in self._units(th.as_tensor(states)))
        shares = weights / weights.sum(axis=1, keepdims=True)
        errors = actions - np.sum(shares * own, axis=1)
        self.offsets += th.as_tensor(np.linalg.lstsq(shares, errors, rcond=1e-2)[0])

    def end_before_upright(self) -> None:
        """After `follow`: leave the last stretch to another law, which stands more noise and delay."""
        near = (self.centres - self.centres[:, -1:]).norm(dim=0) < NARROW_FROM
        self.centres[:, near] = NOWHERE
