"""The user's handle on a job that runs in the background."""

from __future__ import annotations

import asyncio
import os
import threading
from collections.abc import Callable
from math import inf
from time import monotonic
from typing import Any

from rig_nb_providers.types.errors import InputError

from ..runtime import bridge
from ..runtime.bridge import Work
from ..runtime.caller import complete, running_loop


class Background:
    """A job that goes on while the kernel is free."""

    def __init__(self, so_far: Callable[[], Any], calls_back: bool) -> None:
        self._so_far, self._calls_back = so_far, calls_back
        self._ended, self._lock = threading.Event(), threading.RLock()
        self._callbacks: list[Callable[[Any], None]] = []
        self._process = os.getpid()
        self._value: Any = None
        self.error: BaseException | None = None

    def start(self, work: Work[Any]) -> None:
        self._task = bridge.detach(work)

    def settle(self, value: Any, error: BaseException | None) -> None:
        with self._lock:
            self._value, self.error = value, error if isinstance(error, Exception) else None
            self._ended.set()
            for callback in self._callbacks:
                callback(value)

    def when_done(self, callback: Callable[[Any], None]) -> None:
        """Call this with the result, complete or not, when the job ends."""
        with self._lock:
            if self.done:
                callback(self._value)
            else:
                self._callbacks.append(callback)

    @property
    def done(self) -> bool:
        return self._ended.is_set()

    @property
    def frame(self) -> Any:
        """The result so far; unfinished rows are `pending`."""
        return self._value if self.done else self._so_far()

    def stop(self) -> None:
        self._task.cancel()

    def result(self, timeout: float | None = None) -> Any:
        """Wait for the end. After `stop` this is the result so far; a job that failed raises its error."""
        if not self.done and self._process != os.getpid():
            raise InputError("The job runs in the process that started it. Wait for it there.")
        if self._calls_back and not self.done and running_loop():
            # Its tools, hooks and validators run on the kernel's loop, which therefore has to keep turning.
            complete(lambda: self._turn_loop(timeout))
            timeout = 0
        if not self._ended.wait(timeout):
            raise TimeoutError("The job is still running.")
        with self._lock:  # the callbacks have run
            if self.error:
                raise self.error
            return self._value

    async def _turn_loop(self, timeout: float | None) -> None:
        deadline = inf if timeout is None else monotonic() + timeout
        while not self.done and monotonic() < deadline:
            await asyncio.sleep(0.02)

    def __repr__(self) -> str:
        return (
            "<Background job: ended; .result() has it>"
            if self.done
            else "<Background job: running; see .frame, .result() and .stop()>"
        )
