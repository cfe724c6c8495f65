"""One background event loop does all the work; this is how callers wait for it.

A feature is written once, as a function that returns `Work`. Its two public forms pass that to
`wait` or `wait_async`. While a caller waits it draws, answers questions and runs tools, because a user's objects
may be bound to that thread or to its loop.
"""

from __future__ import annotations

import asyncio
import atexit
import functools
import os
import signal
import threading
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Any, Generic, Self, TypeVar

from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.events import relay

from . import notices
from .caller import Callback, Executor, complete, loop_executor, queue_executor, running_loop, set_caller

T = TypeVar("T")

TICK = 0.1
_WIND_DOWN = 5  # seconds that cancelled work gets to close its requests and save what it has


@dataclass(slots=True)
class Work(Generic[T]):
    """`run` goes on the background loop. The caller's thread calls `draw` at each tick, and `close` at the
    end with whatever went wrong. `so_far` is the result, where that can be watched as it fills in."""

    run: Callable[[], Awaitable[T]]
    draw: Callable[[], None] | None = None
    close: Callable[[BaseException | None], None] | None = None
    so_far: Any = None


def ready(value: T) -> Work[T]:
    return Work(lambda: asyncio.sleep(0, value))


_loop: asyncio.AbstractEventLoop | None = None
_starting = threading.Lock()


def _background_loop() -> asyncio.AbstractEventLoop:
    global _loop
    with _starting:
        if _loop is None:
            # ipykernel makes the selector loop Windows's default, and that takes only 512 sockets.
            _loop = getattr(asyncio, "ProactorEventLoop", asyncio.SelectorEventLoop)()
            threading.Thread(target=_loop.run_forever, name="rig-nb", daemon=True).start()
        return _loop


@atexit.register
def _close_connections() -> None:
    if _loop is not None:
        with suppress(TimeoutError):
            asyncio.run_coroutine_threadsafe(_loop.shutdown_asyncgens(), _loop).result(1)


def _forget_loop() -> None:
    global _loop
    _loop = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_loop)


class LoopTask(Generic[T]):
    """Work under way on the background loop. `on_end` is called there once `result` is ready."""

    __slots__ = ("_loop", "_task", "_value", "ended", "error")

    def __init__(
        self,
        run: Callable[[], Awaitable[T]],
        executor: Executor,
        on_end: Callable[[], object],
        attended: bool = True,
    ) -> None:
        self.ended = False
        self.error: BaseException | None = None
        self._loop = _loop or _background_loop()

        async def main() -> None:
            set_caller(executor, attended)
            try:
                self._value = await run()
            except BaseException as error:  # even KeyboardInterrupt must not end the shared loop
                self.error = error
            self.ended = True
            on_end()

        def start() -> None:
            self._task = self._loop.create_task(main())

        self._loop.call_soon_threadsafe(start)

    def cancel(self) -> None:
        # Two steps, so that the task has begun: one cancelled before that would never call `on_end`.
        self._loop.call_soon_threadsafe(self._loop.call_soon, lambda: self._task.cancel())

    def result(self) -> T:
        if self.error is not None:
            raise self.error
        return self._value


class Waiter(Generic[T]):
    """A thread that waits for work and runs its callbacks meanwhile."""

    __slots__ = ("_inbox", "_work", "task")

    def __init__(self, work: Work[T], inbox: SimpleQueue[Callback | None] | None = None) -> None:
        if _loop is not None and running_loop() is _loop:
            raise InputError(
                "A blocking call cannot run inside a model or transport. Await its a… form instead."
            )
        self._work = work
        self._inbox = inbox or SimpleQueue()
        self.task = LoopTask(work.run, queue_executor(self._inbox), functools.partial(self._inbox.put, None))

    def step(self) -> None:
        """Wait for a tick or for something in the inbox."""
        try:
            callback = self._inbox.get(timeout=TICK)
        except Empty:
            callback = None
        if self._work.draw and not self.task.ended:
            _uninterrupted(self._work.draw)
        if callback:
            callback()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, interrupt: BaseException | None, traceback: object) -> None:
        try:
            if not self.task.ended:
                self.task.cancel()
                with suppress(Empty):
                    while not self.task.ended:
                        self._inbox.get(timeout=_WIND_DOWN)
        finally:
            close(self._work, interrupt or self.task.error)


def wait(work: Work[T]) -> T:
    with Waiter(work) as waiter:
        while not waiter.task.ended:
            waiter.step()
    return waiter.task.result()


class EventStream(Generic[T]):
    """What some work tells its callback, for `for` or `async for`. Leaving the loop cancels the work."""

    def __init__(self, prepare: Callable[[Callable[[T], None]], Work[Any]]) -> None:
        self._prepare = prepare

    def __iter__(self) -> Iterator[T]:
        told: deque[T] = deque()
        inbox: SimpleQueue[Callback | None] = SimpleQueue()

        def tell(item: T) -> None:
            told.append(item)
            inbox.put(None)

        with Waiter(self._prepare(tell), inbox) as waiter:
            while not waiter.task.ended or told:
                if told:
                    yield told.popleft()
                else:
                    waiter.step()
        waiter.task.result()

    def __aiter__(self) -> AsyncIterator[T]:
        def follow(tell: Callable[[T], None]) -> Awaitable[Any]:
            post: Callable[..., Any] = asyncio.get_running_loop().call_soon_threadsafe
            return wait_async(self._prepare(functools.partial(post, tell)))

        return relay(follow)


async def wait_async(work: Work[T]) -> T:
    loop, ended = asyncio.get_running_loop(), asyncio.Event()
    task = LoopTask(
        work.run, loop_executor(loop), lambda: loop.is_closed() or loop.call_soon_threadsafe(ended.set)
    )
    try:
        while not task.ended:
            # A kernel notices an interrupt only when its loop wakes, so wake it even with nothing to draw.
            tick = loop.call_later(TICK, ended.set)
            await ended.wait()
            tick.cancel()
            ended.clear()
            if work.draw and not task.ended:
                _uninterrupted(work.draw)
    except BaseException as interrupt:
        task.cancel()
        try:
            for _ in range(_WIND_DOWN * 100):
                if task.ended:
                    break
                await asyncio.sleep(0.01)
        finally:
            close(work, interrupt)
        raise
    close(work, task.error)
    return task.result()


def detach(work: Work[T]) -> LoopTask[T]:
    """Start work that nobody waits for. Its callbacks go to the kernel's loop, and wait out a busy cell."""
    loop, ended = running_loop(), threading.Event()

    def executor(callback: Callback) -> Awaitable[Any]:
        return (
            loop_executor(loop)(callback)
            if loop and not loop.is_closed()
            else asyncio.to_thread(complete, callback)
        )

    task = LoopTask(work.run, executor, ended.set, attended=False)

    def watch() -> None:
        while not ended.wait(TICK):
            if work.draw:
                work.draw()
        close(work, task.error)

    # The copied context keeps output in the cell that started the work.
    threading.Thread(target=copy_context().run, args=(watch,), name="rig-nb watcher", daemon=True).start()
    return task


def _uninterrupted(draw: Callable[[], None]) -> None:
    """Hold an interrupt back until the drawing is sent: half of one would leave a stray output."""
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        return draw()
    held: list[int] = []
    signal.signal(signal.SIGINT, lambda number, _: held.append(number))
    try:
        return draw()
    finally:
        signal.signal(signal.SIGINT, handler)
        if held:
            handler(signal.SIGINT, None)


def close(work: Work[T], error: BaseException | None) -> None:
    if work.close:
        work.close(error)
    notices.show_waiting()
