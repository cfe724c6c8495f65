"""Work under way on the background loop."""

from __future__ import annotations

import asyncio
import atexit
import os
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from . import caller
from .caller import Caller, running_loop
from .loops import background


@dataclass(slots=True)
class Work[T]:
    """`run` goes on the background loop. The caller's thread calls `draw` at each tick, and `close` at the
    end with whatever went wrong. `so_far` is the result, where that can be watched as it fills in.

    At an interrupt, `stop` is called on the loop. If it returns True the caller is freed at once, while `run`
    goes on until the answers in flight have landed. Otherwise `run` is cancelled.
    """

    run: Callable[[], Awaitable[T]]
    draw: Callable[[], None] | None = None
    close: Callable[[BaseException | None], None] | None = None
    so_far: Any = None
    stop: Callable[[], bool] | None = None


landing: set[asyncio.Task[None]] = set()  # stopped work that still has answers in flight


def is_background_loop() -> bool:
    return background.loop is not None and running_loop() is background.loop


def await_landing() -> None:
    """Before the process ends, wait for the answers that are paid for, unless the user interrupts again."""
    if landing:
        with suppress(KeyboardInterrupt):
            print(
                "rig-nb: Waiting for answers that are paid for. Interrupt again to leave them.",
                file=sys.stderr,
            )
            while landing:
                time.sleep(0.02)
        landing.clear()


@atexit.register
def _close_connections() -> None:
    if loop := background.loop:
        with suppress(TimeoutError):
            asyncio.run_coroutine_threadsafe(loop.shutdown_asyncgens(), loop).result(1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=landing.clear)


class LoopTask[T]:
    """Work under way on the background loop. `on_end` is called there once `result` is ready."""

    __slots__ = ("_caller", "_loop", "_on_end", "_run", "_stop", "_task", "_value", "ended", "error")

    def __init__(self, work: Work[T], whose: Caller, on_end: Callable[[], object]) -> None:
        self.ended = False
        self.error: BaseException | None = None
        self._caller, self._on_end, self._stop = whose, on_end, work.stop
        self._loop = background.loop or background.started()
        self._run = work.run
        self._task: asyncio.Task[None] | None = None

    def start(self) -> None:
        """A step of its own, for the caller to take where an interrupt leads to `cancel`."""
        self._loop.call_soon_threadsafe(self._start)

    def _start(self) -> None:
        self._task = self._loop.create_task(self._main(self._run))

    async def _main(self, run: Callable[[], Awaitable[T]]) -> None:
        caller.current.set(self._caller)
        try:
            self._value = await run()
        except BaseException as error:  # even KeyboardInterrupt must not end the shared loop
            self._end(error)
        else:
            self._end(None)

    def _end(self, error: BaseException | None) -> None:
        if not self.ended:
            self.error, self.ended, self._stop = error, True, None
            self._on_end()

    def cancel(self) -> None:
        # Two steps, so that the task has begun: one cancelled before that would never call `on_end`.
        self._loop.call_soon_threadsafe(self._loop.call_soon, self._cancel)

    def _cancel(self) -> None:
        if self.ended:
            return
        if self._task is None:
            self._end(asyncio.CancelledError())
        elif self._stop and self._stop():
            landing.add(self._task)
            self._task.add_done_callback(landing.discard)
            self._caller.leave()
            self._end(asyncio.CancelledError())
        else:
            self._task.cancel()

    def result(self) -> T:
        if self.error is not None:
            raise self.error
        return self._value
