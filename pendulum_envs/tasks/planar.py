"""What the cart-pole and the longer chains share: a `Chain`, on a cart unless `cart_mass` is None."""

from abc import abstractmethod
from dataclasses import dataclass

from pendulum_envs.physics.arithmetic import Value, Vector
from pendulum_envs.physics.chain import Cart, Chain
from pendulum_envs.physics.plant import Link
from pendulum_envs.tasks.base import Channel, Pose
from pendulum_envs.tasks.rigid import RigidTask
from pendulum_envs.tasks.rules import NOT_NEGATIVE, POSITIVE, Rule

_FRICTIONS = ("friction", "cart_damping", "cart_friction")
_OF_A_CART = ("cart_damping", "cart_friction", "max_force", "track_limit")


@dataclass(frozen=True, kw_only=True)
class PlanarTask(RigidTask):
    """Links that swing in one plane, on a cart or on a fixed pivot.

    :param cart_mass: In kg. None is a fixed pivot.
    :param cart_damping: The viscous friction on the cart, in N s/m.
    :param cart_friction: The dry friction on the cart, in N.
    :param max_force: The force on the cart at an action of 1, in N.
    :param track_limit: Half the track's length, in m. A cart beyond it terminates the episode.
    """

    often_zero = (("damping", *_FRICTIONS), _FRICTIONS)

    cart_mass: float | None = 1.0
    cart_damping: float = 0.0
    cart_friction: float = 0.0
    max_force: float = 10.0
    track_limit: float = 2.4

    @abstractmethod
    def links(self) -> tuple[Link, ...]:
        """The links, from the base out."""

    def torque_shares(self, action: Vector) -> Vector:
        """The torque in each joint, as a share of its motor's limit.

        :param action: What has reached each motor, in [-1, 1].
        """
        return [0] * self.link_count

    @property
    def plant(self) -> Chain:
        cart = None if self.cart_mass is None else Cart(self.cart_mass, self.cart_damping, self.cart_friction)
        return Chain(self.links(), self.gravity, cart)

    def base_channels(self) -> list[Channel]:
        if self.cart_mass is None:
            return []
        return [Channel("x", self.track_limit, unit="m"), Channel("x_dot", 4.0, unit="m/s")]

    def motor_energy(self) -> Value:
        if self.cart_mass is None:
            return 0.0
        # To the links, the cart's acceleration is like gravity from the side.
        acceleration = self.max_force / (self.cart_mass + sum(link.mass for link in self.links()))
        return acceleration * sum(self.plant.moments()) / 2

    def pose(self, state: Vector, action: Vector) -> Pose:
        plant = self.plant
        angles = plant.angles(state)
        lengths = [link.length for link in plant.links]
        torques = self.torque_shares(action)
        if self.cart_mass is None:
            return Pose(None, angles, lengths, torques)
        return Pose(state[0], angles, lengths, torques, force=action[0], track=self.track_limit)

    def rules(self) -> dict[str, Rule]:
        rules = super().rules() | {
            "cart_damping": NOT_NEGATIVE,
            "cart_friction": NOT_NEGATIVE,
            "max_force": POSITIVE,
            "track_limit": Rule(low=1e-3),
        }
        return rules if self.cart_mass is None else rules | {"cart_mass": POSITIVE}

    def ignored_arguments(self) -> dict[str, str]:
        of_a_cart = _OF_A_CART if self.cart_mass is None else ()
        return super().ignored_arguments() | dict.fromkeys(of_a_cart, "there is no cart; give a cart_mass")
