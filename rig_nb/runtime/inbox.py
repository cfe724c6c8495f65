"""The callbacks that a blocked thread runs while it waits for work on the background loop."""

from __future__ import annotations

import asyncio
import concurrent.futures
import inspect
from collections.abc import Awaitable
from functools import partial
from queue import SimpleQueue
from typing import Any

from .caller import Callback, own_loop


class Inbox:
    """Sync callbacks run one at a time. Async ones run together, on the thread's loop, whenever it waits."""

    __slots__ = ("_queue", "_tasks", "_waiting")

    def __init__(self) -> None:
        self._queue: SimpleQueue[Callback | None] = SimpleQueue()
        self._tasks: set[asyncio.Future[Any]] = set()
        self._waiting: asyncio.Future[None] | None = None

    async def execute(self, callback: Callback) -> Any:
        """Have the thread run a sync or async function, and return its result."""
        outcome: concurrent.futures.Future[Any] = concurrent.futures.Future()
        self.put(partial(self._serve, callback, outcome))
        return await asyncio.wrap_future(outcome)

    def put(self, item: Callback | None = None) -> None:
        """From any thread. With no item, it only ends the wait."""
        self._queue.put(item)
        if (waiting := self._waiting) is not None:
            waiting.get_loop().call_soon_threadsafe(_wake, waiting)

    def get(self, timeout: float) -> Callback | None:
        """The next item. Raises Empty if none came in time."""
        if self._tasks:
            loop = next(iter(self._tasks)).get_loop()
            waiting = self._waiting = loop.create_future()
            timer = loop.call_later(timeout if self._queue.empty() else 0, _wake, waiting)
            try:
                loop.run_until_complete(waiting)
            finally:
                self._waiting, timeout = None, 0
                timer.cancel()
        return self._queue.get(timeout=timeout)

    def serve_waiting(self) -> None:
        """Run the sync callbacks that have come."""
        while not self._queue.empty():
            if callback := self._queue.get():
                callback()

    def close(self) -> None:
        """Cancel the async callbacks that are still running, and give them a second to clean up."""
        if self._tasks and (running := [task for task in self._tasks if task.cancel()]):
            running[0].get_loop().run_until_complete(asyncio.wait(running, timeout=1))

    def _serve(self, callback: Callback, outcome: concurrent.futures.Future[Any]) -> None:
        if not outcome.set_running_or_notify_cancel():
            return
        try:
            result = callback()
        except StopIteration as error:  # a future cannot carry this one
            outcome.set_exception(RuntimeError(f"A hook raised {error!r}."))
        except Exception as error:
            outcome.set_exception(error)
        else:
            self._start(result, outcome) if inspect.isawaitable(result) else outcome.set_result(result)

    def _start(self, pending: Awaitable[Any], outcome: concurrent.futures.Future[Any]) -> None:
        def ended(task: asyncio.Future[Any]) -> None:
            self._tasks.discard(task)
            if task.cancelled():
                outcome.set_exception(RuntimeError("An async hook was cancelled."))
            elif (error := task.exception()) is None:
                outcome.set_result(task.result())
            elif isinstance(error, Exception):  # an interrupt has reached the thread by itself
                outcome.set_exception(error)

        task = asyncio.ensure_future(pending, loop=own_loop())
        self._tasks.add(task)
        task.add_done_callback(ended)


def _wake(waiting: asyncio.Future[None]) -> None:
    if not waiting.done():
        waiting.set_result(None)
