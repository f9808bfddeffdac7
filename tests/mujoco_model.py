"""The same plants in MuJoCo, built from their descriptions alone: the oracle for the physics."""

import mujoco
import numpy as np


def build(masses, lengths, cart_mass, force, torque, motors, damping, gravity, dt):
    body = ""
    for link in reversed(range(len(masses))):
        mass, length, below = masses[link], lengths[link], lengths[link - 1] if link else 0
        rod = mass * length**2 / 12
        body = f"""<body pos="0 0 {below}"><joint name="j{link}" axis="0 1 0" damping="{damping}"/>
            <inertial pos="0 0 {length / 2}" mass="{mass}" diaginertia="{rod} {rod} {rod}"/>{body}</body>"""
    actuators = "".join(f'<motor joint="j{joint}" gear="{torque}"/>' for joint in motors)
    if cart_mass:
        body = f"""<body><joint name="cart" type="slide" axis="1 0 0"/>
            <inertial pos="0 0 0" mass="{cart_mass}" diaginertia="1 1 1"/>{body}</body>"""
        actuators = f'<motor joint="cart" gear="{force}"/>' + actuators
    return mujoco.MjModel.from_xml_string(
        f"""<mujoco><option timestep="{dt}" integrator="RK4" gravity="0 0 {-gravity}">
        <flag contact="disable" constraint="disable" energy="enable"/></option>
        <worldbody>{body}</worldbody><actuator>{actuators}</actuator></mujoco>"""
    )


def set_state(data, state, on_cart):
    """MuJoCo's angles are relative to the link before; ours are absolute."""
    for target, values in ((data.qpos, state[::2]), (data.qvel, state[1::2])):
        target[:] = [*values[:on_cart], *np.diff(values[on_cart:], prepend=0)]


def get_state(data, on_cart):
    return np.ravel(
        [[*values[:on_cart], *np.cumsum(values[on_cart:])] for values in (data.qpos, data.qvel)], "F"
    )
