"""The double pendulum of DFKI's RealAIGym leaderboard (design C.1, model 1.0), as its simulator has it."""

from dataclasses import dataclass

from pendulum_envs.tasks.chains import ChainSwingUp
from pendulum_envs.tasks.docstrings import explains_inherited_arguments
from pendulum_envs.tasks.rules import OneOrEach, Rule

MASSES = (0.5234602302310271, 0.6255677234174437)
LENGTHS = (0.2, 0.3)
COMS = (0.2, 0.25569305436052964)
JOINT_INERTIAS = (0.031887199591513114, 0.05086984812807257)  # theirs are about the joints
INERTIAS = tuple(
    at_joint - mass * com**2 for at_joint, mass, com in zip(JOINT_INERTIAS, MASSES, COMS, strict=True)
)


@explains_inherited_arguments
@dataclass(frozen=True, kw_only=True)
class AcrobotSwingUp(ChainSwingUp):
    """`AcrobotSwingUp-v0`: swing up RealAIGym's double pendulum with a motor at the elbow alone.

    :param damping: The viscous friction between neighbours, in N m s. One number for both joints, or one
        each. It may be negative, as on a rig whose friction is overcompensated.
    :param friction: The dry friction between neighbours, in N m. Likewise.
    """

    longest_substep = 0.002  # their simulator's step

    duration: int = 1000
    dt: float = 0.01
    gravity: float = 9.81
    n_links: int = 2
    link_masses: OneOrEach = MASSES
    link_lengths: OneOrEach = LENGTHS
    link_coms: OneOrEach | None = COMS
    link_inertias: OneOrEach | None = INERTIAS
    motors: tuple[int, ...] | None = (1,)
    max_torque: float = 6.0

    def rules(self) -> dict[str, Rule]:
        """The leaderboard also tries negative drag: that of a rig whose friction is overcompensated."""
        return super().rules() | dict.fromkeys(("damping", "friction"), Rule(size=self.n_links))


@explains_inherited_arguments
@dataclass(frozen=True, kw_only=True)
class PendubotSwingUp(AcrobotSwingUp):
    """`PendubotSwingUp-v0`: swing up RealAIGym's double pendulum with a motor at the shoulder alone."""

    motors: tuple[int, ...] | None = (0,)
