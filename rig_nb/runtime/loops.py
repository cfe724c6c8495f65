"""The event loops that run on threads of our own."""

from __future__ import annotations

import asyncio
import os
import sys
import threading
from collections.abc import Callable


class LoopThread:
    """A loop that is started when it is first wanted, and anew in a forked child."""

    def __init__(self, name: str, new_loop: Callable[[], asyncio.AbstractEventLoop]) -> None:
        self.loop: asyncio.AbstractEventLoop | None = None
        self._name, self._new_loop, self._starting = name, new_loop, threading.Lock()
        self._inherited: list[object] = []
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget)

    def started(self) -> asyncio.AbstractEventLoop:
        with self._starting:
            if self.loop is None:
                self.loop = self._new_loop()
                threading.Thread(target=self.loop.run_forever, name=self._name, daemon=True).start()
            return self.loop

    def rouse(self) -> None:
        """For a caller who is about to hand over work, and can finish preparing it while the thread wakes up."""
        if self.loop:
            self.loop.call_soon_threadsafe(_nothing)

    def _forget(self) -> None:
        self._inherited.append(self.loop)  # freeing it would take its sockets from the parent's loop too
        self.loop, self._starting = None, threading.Lock()


def _nothing() -> None:
    pass


def standard_loop() -> asyncio.AbstractEventLoop:
    # ipykernel makes the selector loop Windows's default, and that takes only 512 sockets.
    return getattr(asyncio, "ProactorEventLoop", asyncio.SelectorEventLoop)()


def quickest_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        return standard_loop()
    import uvloop

    return uvloop.new_event_loop()


background = LoopThread("rig-nb", quickest_loop)
