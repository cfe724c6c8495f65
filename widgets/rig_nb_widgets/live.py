"""An output that follows changing state, and ends as plain HTML and text."""

from __future__ import annotations

import contextvars
import threading
import time
from collections.abc import Callable
from typing import Self

from .notebook import NotebookScreen, StoppableScreen, in_kernel
from .terminal import TerminalScreen
from .views import Drawable

_INTERVAL = 0.1
_CHARS_PER_SECOND = 500_000


def show(state: Drawable) -> None:
    """Display something that will not change."""
    Live().close(state)


class Live:
    """A display that takes the current state as often as you like, from any thread.

    It draws about ten times a second, and a state that came too soon is drawn a moment later. Closing it, or
    leaving its `with` block, draws the last state in full.

    Work that outlives its cell needs `background=True` and a first `update` from the cell itself, which fixes
    the output's place. With `on_stop` there is a Stop button until the display closes. The callback must
    return at once, and a front end delivers the click only while no cell is blocking the kernel.
    """

    def __init__(self, *, background: bool = False, on_stop: Callable[[], object] | None = None) -> None:
        self._screen: NotebookScreen | StoppableScreen | TerminalScreen
        if not in_kernel():
            self._screen = TerminalScreen(background)
        else:
            # Background work keeps to its first outputs, since a later one could land in another cell.
            self._screen = StoppableScreen(on_stop) if on_stop else NotebookScreen(paged=not background)
        # ipykernel keeps the cell that an output belongs to in a context variable.
        self._context = contextvars.copy_context()
        self._throttle = Throttle(self._draw)
        self._state: Drawable | None = None
        self._closed = False

    def update(self, state: Drawable) -> None:
        if not self._closed:
            self._state = state
            self._throttle.request()

    def flush(self) -> None:
        """Draw now, as before asking the user a question."""
        self._throttle.flush()

    def close(self, state: Drawable | None = None) -> None:
        with self._throttle.lock:
            if self._closed:
                return
            self._closed = True
            self._throttle.cancel()
            if (last := self._state if state is None else state) is not None:
                self._context.copy().run(self._screen.finish, last)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _draw(self) -> int:
        if self._closed or self._state is None:
            return 0
        return self._context.copy().run(self._screen.draw, self._state)


class Throttle:
    """Calls `draw` under a lock, at once if it is due and otherwise from a timer, so no request is lost.

    `draw` returns how many characters it sent; a large drawing earns a longer pause.
    """

    def __init__(self, draw: Callable[[], int]) -> None:
        self.lock = threading.RLock()
        self._draw = draw
        self._due = 0.0
        self._timer: threading.Timer | None = None

    def request(self) -> None:
        if self._timer is not None:  # it has yet to read the state
            return
        with self.lock:
            wait = self._due - time.monotonic()
            if wait <= 0:
                self.flush()
            elif self._timer is None:
                self._timer = threading.Timer(wait, self.flush)
                self._timer.daemon = True
                self._timer.start()

    def flush(self) -> None:
        with self.lock:
            self.cancel()
            sent = self._draw()
            self._due = time.monotonic() + max(_INTERVAL, sent / _CHARS_PER_SECOND)

    def cancel(self) -> None:
        with self.lock:
            if self._timer is not None:
                self._timer.cancel()
                self._timer = None
