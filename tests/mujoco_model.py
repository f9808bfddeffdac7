"""The same plants in MuJoCo, built from their descriptions alone: the oracle for the physics."""

import mujoco
import numpy as np


def _model(body, actuators, gravity, dt):
    return mujoco.MjModel.from_xml_string(
        f"""<mujoco><option timestep="{dt}" integrator="RK4" gravity="0 0 {-gravity}">
        <flag contact="disable" constraint="disable" energy="enable"/></option>
        <worldbody>{body}</worldbody><actuator>{actuators}</actuator></mujoco>"""
    )


def build(
    masses,
    lengths,
    cart_mass,
    force,
    torque,
    motors,
    damping,
    gravity,
    dt,
    coms=None,
    inertias=None,
    cart_damping=0,
):
    body, dampings = "", np.broadcast_to(damping, len(masses))
    for link in reversed(range(len(masses))):
        mass, length, below = masses[link], lengths[link], lengths[link - 1] if link else 0
        com = length / 2 if coms is None else coms[link]
        own = mass * length**2 / 12 if inertias is None else max(inertias[link], 2e-15)  # MuJoCo's least
        body = f"""<body pos="0 0 {below}"><joint name="j{link}" axis="0 1 0" damping="{dampings[link]}"/>
            <inertial pos="0 0 {com}" mass="{mass}" diaginertia="{own} {own} {own}"/>{body}</body>"""
    actuators = "".join(f'<motor joint="j{joint}" gear="{torque}"/>' for joint in motors)
    if cart_mass:
        body = f"""<body><joint name="cart" type="slide" axis="1 0 0" damping="{cart_damping}"/>
            <inertial pos="0 0 0" mass="{cart_mass}" diaginertia="1 1 1"/>{body}</body>"""
        actuators = f'<motor joint="cart" gear="{force}"/>' + actuators
    return _model(body, actuators, gravity, dt)


def build_furuta(arm_mass, arm, pole_mass, com, inertia, damping, ohms, constant, volts, gravity, dt):
    """The arm lies along x and turns about z. The motor's torque is constant * (V - constant * speed) / R."""
    rod = arm_mass * arm**2 / 12
    body = f"""<body><joint name="arm" axis="0 0 1" damping="{damping[0]}"/>
        <inertial pos="{arm / 2} 0 0" mass="{arm_mass}" diaginertia="{rod} {rod} {rod}"/>
        <body pos="{arm} 0 0"><joint axis="-1 0 0" damping="{damping[1]}"/>
        <inertial pos="0 0 {com}" mass="{pole_mass}" diaginertia="{inertia} {inertia} 2e-15"/>
        </body></body>"""
    motor = f"""<general joint="arm" gainprm="{constant * volts / ohms}" biastype="affine"
        biasprm="0 0 {-(constant**2) / ohms}"/>"""
    return _model(body, motor, gravity, dt)


def set_state(data, state, on_cart):
    """MuJoCo's angles are relative to the link before; ours are absolute."""
    for target, values in ((data.qpos, state[::2]), (data.qvel, state[1::2])):
        target[:] = [*values[:on_cart], *np.diff(values[on_cart:], prepend=0)]


def get_state(data, on_cart):
    return np.ravel(
        [[*values[:on_cart], *np.cumsum(values[on_cart:])] for values in (data.qpos, data.qvel)], "F"
    )
