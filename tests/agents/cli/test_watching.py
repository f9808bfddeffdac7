import os
import subprocess

import pytest
from Xlib import XK, X
from Xlib.ext import xtest
from Xlib.protocol.event import ClientMessage

from tests.agents.helpers import command
from tests.helpers import COMMAND


@pytest.mark.parametrize(
    "arguments", ["play TriplePendulum-v0 --set max_episode_steps=40", "watch run --episodes 99"]
)
def test_the_window_takes_the_arrow_keys_and_closing_it_ends_the_command(display, arguments):
    def windows():
        return [
            w
            for w in display.screen().root.query_tree().children
            if w.get_attributes().map_state == X.IsViewable
        ]

    assert (
        command("train", "dqn", "--steps", 8, "--set", "env_kwargs.max_episode_steps=40", "--out", "run") == 0
    )
    env = os.environ | {
        "DISPLAY": display.get_display_name(),
        "SDL_VIDEODRIVER": "x11",
        "PYTHONUNBUFFERED": "1",
    }
    with subprocess.Popen(
        [*COMMAND, *arguments.split()], env=env, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            first, (window,) = process.stdout.readline(), windows()
            if arguments.startswith("play"):
                assert first == "return -120.0\n"  # it hangs still
                window.set_input_focus(X.RevertToParent, X.CurrentTime)
                xtest.fake_input(display, X.KeyPress, display.keysym_to_keycode(XK.XK_Right))
                display.sync()
                assert max(float(process.stdout.readline().split()[1]) for _ in range(3)) > -110
            protocols, close = map(display.intern_atom, ("WM_PROTOCOLS", "WM_DELETE_WINDOW"))
            window.send_event(
                ClientMessage(window=window, client_type=protocols, data=(32, [close, 0, 0, 0, 0]))
            )
            display.sync()
            assert process.wait(60) == 0
        finally:
            process.kill()


def test_a_window_without_a_display_is_an_error_not_a_silent_wait():
    env = os.environ | {"SDL_VIDEODRIVER": "offscreen"}
    done = subprocess.run(
        [*COMMAND, "play", "CartPoleSwingUp-v0"], env=env, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 1 and "no display" in done.stderr
