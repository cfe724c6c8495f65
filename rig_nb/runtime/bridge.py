"""One background event loop does all the work; this is how callers wait for it.

A feature is written once, as a function that returns `Work`. Its two public forms pass that to
`wait` or `wait_async`. While a caller waits it draws, answers questions and runs tools, because a user's objects
may be bound to that thread or to its loop.
"""

from __future__ import annotations

import asyncio
import functools
import signal
import threading
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import suppress
from contextvars import copy_context
from queue import Empty
from typing import Any, Self

from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.events import relay

from . import notices
from .caller import Callback, Caller, complete, loop_executor, running_loop
from .inbox import Inbox
from .tasks import LoopTask as LoopTask
from .tasks import Work as Work
from .tasks import is_background_loop

TICK = 0.1
_WIND_DOWN = 5  # seconds that cancelled work gets to close its requests and save what it has


class _Thread(threading.local):
    """Any wait on a thread puts its `questions` to the user, since one that a tool began may depend on the answer."""

    def __init__(self) -> None:
        self.questions = Inbox()


_thread = _Thread()


def ready[T](value: T) -> Work[T]:
    return Work(lambda: asyncio.sleep(0, value))


class Waiter[T]:
    """A thread that waits for work and runs its callbacks meanwhile."""

    __slots__ = ("_inbox", "_work", "task")

    def __init__(self, work: Work[T], inbox: Inbox | None = None) -> None:
        if is_background_loop():
            raise InputError(
                "A blocking call cannot run inside a model or transport. Await its a… form instead."
            )
        self._work = work
        self._inbox = inbox or Inbox()
        self.task = LoopTask(work, Caller(self._inbox.execute, _thread.questions.execute), self._inbox.put)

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
        _thread.questions.serve_waiting()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, interrupt: BaseException | None, traceback: object) -> None:
        if interrupt is None and self.task.ended:
            self._inbox.close()
            close(self._work, self.task.error)
        else:
            # Further interrupts are dropped: the first is on its way, and carries what was done.
            _uninterrupted(functools.partial(self._wind_down, interrupt), deliver=interrupt is None)

    def _wind_down(self, interrupt: BaseException | None) -> None:
        if not self.task.ended:
            self.task.cancel()
            with suppress(Empty):
                while not self.task.ended:
                    self._inbox.get(timeout=_WIND_DOWN)
        self._inbox.close()
        close(self._work, interrupt or self.task.error)


def wait[T](work: Work[T]) -> T:
    with Waiter(work) as waiter:
        waiter.task.start()
        while not waiter.task.ended:
            waiter.step()
    return waiter.task.result()


class EventStream[T]:
    """What some work tells its callback, for `for` or `async for`. Leaving the loop cancels the work."""

    def __init__(self, prepare: Callable[[Callable[[T], None]], Work[Any]]) -> None:
        self._prepare = prepare

    def __iter__(self) -> Iterator[T]:
        told: deque[T] = deque()
        inbox = Inbox()

        def tell(item: T) -> None:
            told.append(item)
            inbox.put()

        with Waiter(self._prepare(tell), inbox) as waiter:
            waiter.task.start()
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


async def wait_async[T](work: Work[T]) -> T:
    loop, ended = asyncio.get_running_loop(), asyncio.Event()
    task = LoopTask(
        work,
        Caller(loop_executor(loop), _thread.questions.execute),
        lambda: loop.is_closed() or loop.call_soon_threadsafe(ended.set),
    )
    try:
        task.start()
        while not task.ended:
            # A kernel notices an interrupt only when its loop wakes, so wake it even with nothing to draw.
            tick = loop.call_later(TICK, ended.set)
            await ended.wait()
            tick.cancel()
            ended.clear()
            if work.draw and not task.ended:
                _uninterrupted(work.draw)
            _thread.questions.serve_waiting()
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


def detach[T](work: Work[T]) -> LoopTask[T]:
    """Start work that nobody waits for. Its callbacks go to the kernel's loop, and wait out a busy cell."""
    loop, ended = running_loop(), threading.Event()

    def executor(callback: Callback) -> Awaitable[Any]:
        return (
            loop_executor(loop)(callback)
            if loop and not loop.is_closed()
            else asyncio.to_thread(complete, callback)
        )

    task = LoopTask(work, Caller(executor), ended.set)
    task.start()

    def watch() -> None:
        while not ended.wait(TICK):
            if work.draw:
                work.draw()
        close(work, task.error)

    # The copied context keeps output in the cell that started the work.
    threading.Thread(target=copy_context().run, args=(watch,), name="rig-nb watcher", daemon=True).start()
    return task


def _uninterrupted(draw: Callable[[], None], *, deliver: bool = True) -> None:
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
        if held and deliver:
            handler(signal.SIGINT, None)


def close[T](work: Work[T], error: BaseException | None) -> None:
    if work.close:
        work.close(error)
    notices.show_waiting()
