"""A window that shows frames in real time. Each env has its own, and closes only that one."""

import time
import weakref

import numpy as np

from pendulum_envs.rendering.shapes import canvas_of, pygame

# isort: split
from pygame._sdl2 import video  # the only windows that pygame and pygame-ce both have several of

_open_windows: weakref.WeakSet["Window"] = weakref.WeakSet()


class Window:
    def __init__(self, title: str, size: tuple[int, int], interactive: bool = False) -> None:
        """An `interactive` one can be resized, and takes the keys. Else they stay for the user's code."""
        self.closed = False  # by the user or by the program; frames are then dropped
        self.lag = 0.0  # seconds by which the last frame was late
        self._title = title
        self._size = size
        self._interactive = interactive
        self._open()

    def _open(self) -> None:
        pygame.display.init()
        self._window = video.Window(self._title, self._size, resizable=self._interactive)
        self._renderer = video.Renderer(self._window, accelerated=0)
        self._due = time.perf_counter()
        _open_windows.add(self)

    @property
    def seen(self) -> bool:
        """False where there is no screen, and SDL draws into memory instead."""
        return pygame.display.get_driver() != "offscreen"

    @property
    def size(self) -> tuple[int, ...]:
        return self._size if self.closed else tuple(self._window.size)

    def show(self, frame: np.ndarray, dt: float) -> list[pygame.event.Event]:
        """Show a frame `dt` seconds after the last one. Returns the events since then."""
        if self.closed:
            return []
        if not pygame.display.get_init():  # another library called pygame.quit(), which took our window
            self._window.destroy()  # now: later it could destroy a new window at the same address
            self._open()
        # Catch up after a late frame, but not after a pause.
        self._due = max(self._due + dt, time.perf_counter() - 0.1)
        early = self._due - time.perf_counter()
        self.lag = max(0.0, -early)
        time.sleep(max(0.0, early))
        video.Texture.from_surface(self._renderer, canvas_of(frame)).draw()
        self._renderer.present()
        events = pygame.event.get(exclude=None if self._interactive else (pygame.KEYDOWN, pygame.KEYUP))
        for event in events:
            for window in list(_open_windows):
                if event.type == pygame.WINDOWCLOSE and event.window is window._window:
                    window.close()
        return events

    def arrow_keys(self) -> int:
        """-1 for the left arrow, +1 for the right, else 0."""
        pressed = pygame.key.get_pressed()
        return pressed[pygame.K_RIGHT] - pressed[pygame.K_LEFT]

    def close(self) -> None:
        if not self.closed:
            self._window.destroy()
        self.closed = True
        _open_windows.discard(self)
