"""What work on the background loop needs done by its caller: running the user's functions, and asking the user."""

from __future__ import annotations

import asyncio
import atexit
import inspect
import threading
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any

from . import cell

type Callback = Callable[[], Any]
type Executor = Callable[[Callback], Awaitable[Any]]


class Caller:
    """How a piece of work's callbacks reach its caller, and its questions the user, if there is an `asker`."""

    __slots__ = ("asker", "executor", "gone", "waiting")

    def __init__(self, executor: Executor, asker: Executor | None = None) -> None:
        self.executor, self.asker, self.gone = executor, asker, False
        self.waiting: set[asyncio.Task[Any] | None] = set()

    def leave(self) -> None:
        """Nobody serves callbacks any longer, so each task that needs one is cancelled."""
        self.gone = True
        for task in filter(None, self.waiting):
            task.cancel()


current: ContextVar[Caller] = ContextVar("caller")


async def on_caller(callback: Callback, executor: Executor | None = None) -> Any:
    """Run the user's sync or async function where the user's own code runs."""
    caller, task = current.get(), asyncio.current_task()
    if caller.gone:
        raise asyncio.CancelledError
    caller.waiting.add(task)
    try:
        return await (executor or caller.executor)(callback)
    finally:
        caller.waiting.discard(task)


async def confirm(question: str) -> bool | None:
    """Ask the waiting user; None if nobody is waiting or can answer."""
    asker = current.get().asker
    answer: bool | None = await on_caller(lambda: cell.confirm(question), asker) if asker else None
    return answer


def loop_executor(loop: asyncio.AbstractEventLoop) -> Executor:
    async def invoke(callback: Callback) -> Any:
        result = callback()
        return await result if inspect.isawaitable(result) else result

    return lambda callback: asyncio.wrap_future(asyncio.run_coroutine_threadsafe(invoke(callback), loop))


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


_own = threading.local()


def own_loop() -> asyncio.AbstractEventLoop:
    """The loop on which this thread can run the user's async functions to their end."""
    loop = running_loop()
    if loop is not None:
        # The kernel's loop is blocked beneath us, and the function may hold objects bound to it.
        # The patch that lets us re-enter it is process-wide, so it waits until it is needed.
        import nest_asyncio2

        nest_asyncio2.apply(loop)
    elif (loop := cell.terminal_loop() or getattr(_own, "loop", None)) is None:
        loop = _own.loop = asyncio.new_event_loop()
        atexit.register(loop.close)
    return loop


def complete(callback: Callback) -> Any:
    """Call a function on this thread, and see it through if it is async."""
    result = callback()
    return own_loop().run_until_complete(result) if inspect.isawaitable(result) else result
