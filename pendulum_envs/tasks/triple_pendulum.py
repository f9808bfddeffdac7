"""Hashimoto's triple pendulum (paper 2): three links that share an action but do not act on each other."""

import math
from dataclasses import dataclass

import numpy as np

from pendulum_envs.physics.arithmetic import Value, Vector, cos, sin, uniform, where
from pendulum_envs.tasks import goals
from pendulum_envs.tasks.base import Channel, Pose, Task
from pendulum_envs.tasks.docstrings import explains_inherited_arguments
from pendulum_envs.tasks.rules import NOT_NEGATIVE, POSITIVE, Rule

SIGNS = (1.0, -1.0, 1.0)
HISTORY = 4
ANGLES = len(SIGNS) * HISTORY
HOLD_HEIGHT = 2.7
HOLD_STEPS = 100
SOLVED_RETURN = 3400.0


@explains_inherited_arguments
@dataclass(frozen=True, kw_only=True)
class TriplePendulum(Task):
    """`TriplePendulum-v0`: pump three independent links up by pushing them one way or the other.

    The state is each link's last four angles (newest first, 0 is hanging), then the three velocities. The
    angles are observed. The reward is the height `h = -sum(cos(theta))`, or `5 * h` where that is positive.

    :param gravity: In rad/step².
    :param power: The push at an action of 1, in rad/step².
    :param dt: The seconds that a step is shown for. The dynamics count in steps, so it cannot be changed.
    :param substeps: It cannot be changed, likewise.
    :param starts: `"hanging"`, at rest. Or `"anywhere"`: angles uniform on the circle, spins within 3 rad/s.
    """

    goal_seconds = 10.0

    duration: int = 300
    dt: float = 1 / 30
    gravity: float = 0.01
    power: float = 0.005
    start_noise: float = 0.0
    discrete_actions: int | None = 2

    @property
    def n_motors(self) -> int:
        return 1

    def action_limits(self) -> list[tuple[float, str]]:
        return [(self.power, "rad/step^2")]

    @property
    def state_size(self) -> int:
        return ANGLES + len(SIGNS)

    @property
    def n_start_noises(self) -> int:
        return len(SIGNS) * (2 if self.starts == "anywhere" else 1)

    def channels(self) -> list[Channel]:
        names = [f"theta{link + 1}[-{age}]" for link in range(len(SIGNS)) for age in range(HISTORY)]
        return [Channel(name, math.pi, periodic=True, unit="rad") for name in names]

    def start(self, noise: Vector) -> Vector:
        if self.starts == "hanging":
            # Adding 0.0 turns a -0.0 into 0.0.
            histories = [self.start_noise * draw + 0.0 for draw in noise for _ in range(HISTORY)]
            return histories + [0.0] * len(SIGNS)
        angles = [math.pi * uniform(draw) for draw in noise[::2]]
        speeds = [goals.ANYWHERE_SPIN * self.dt * uniform(draw) for draw in noise[1::2]]
        pairs = zip(angles, speeds, strict=True)
        return [angle - age * speed for angle, speed in pairs for age in range(HISTORY)] + speeds

    def substep(self, state: Vector, action: Vector) -> Vector:
        # The push changes the velocity. The paper prints it on the angle, which cannot lift the tip.
        angles = []
        velocities = []
        for link, sign in enumerate(SIGNS):
            history = state[link * HISTORY : (link + 1) * HISTORY]
            velocity = state[ANGLES + link] + (sign * self.power * action[0] - self.gravity * sin(history[0]))
            angles += [history[0] + velocity, *history[:-1]]
            velocities.append(velocity)
        return angles + velocities

    def pushed(self, state: Vector, link: Value, spin: Value) -> Vector:
        speeds = [speed + (link == i) * spin * self.dt for i, speed in enumerate(state[ANGLES:])]
        return [*state[:ANGLES], *speeds]

    def height(self, state: Vector) -> Value:
        return -sum(map(cos, state[:ANGLES:HISTORY]))

    def reward(self, state: Vector, action: Vector = ()) -> Value:
        height = self.height(state)
        return where(height > 0.0, 5.0 * height, height)

    def pose(self, state: Vector, action: Vector) -> Pose:
        angles = [math.pi - angle for angle in state[:ANGLES:HISTORY]]
        return Pose(None, angles, [1.0] * len(SIGNS), [-sign * action[0] for sign in SIGNS])

    @property
    def goal_starts(self) -> int:  # type: ignore[override]
        """One is enough where every episode is the same."""
        random = (self.start_noise, self.sensors, self.pushes, np.any(self.observation_noise))
        return 20 if any(random) else 1

    def succeeded(self, episode_return: float, states: np.ndarray) -> bool | None:
        if self.starts == "anywhere":
            last = goals.ending(states, self.dt * self.action_repeat)
            return bool((self.height(last.T) / len(SIGNS) > goals.HOLD_COSINE).all())
        last = goals.ending(states, self.action_repeat, HOLD_STEPS)  # counted in steps, not in seconds
        holds = bool((self.height(last.T) > HOLD_HEIGHT).all())
        return holds and (episode_return >= SOLVED_RETURN or not self.is_as_published(TriplePendulum))

    def starts_fairly(self, state: np.ndarray) -> bool:
        if self.starts == "anywhere":
            return True
        speeds = state[ANGLES:]
        lift = self.height(list(state)) + len(SIGNS)
        energy = speeds @ speeds / 2 + self.gravity * lift
        return bool(energy <= goals.HANGING_ENERGY * 2 * len(SIGNS) * self.gravity)

    def rules(self) -> dict[str, Rule]:
        return super().rules() | {"gravity": NOT_NEGATIVE, "power": POSITIVE}

    def ignored_arguments(self) -> dict[str, str]:
        return super().ignored_arguments() | dict.fromkeys(
            ("dt", "substeps"), "these dynamics count in whole steps"
        )
