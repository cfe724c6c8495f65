"""What work on the background loop needs done by its caller: running the user's functions, and asking the user."""

from __future__ import annotations

import asyncio
import atexit
import concurrent.futures
import inspect
import threading
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from queue import SimpleQueue
from typing import Any

from . import cell

Callback = Callable[[], Any]
Executor = Callable[[Callback], Awaitable[Any]]

_executor: ContextVar[Executor] = ContextVar("executor")
_attended: ContextVar[bool] = ContextVar("attended", default=False)


def set_caller(executor: Executor, attended: bool) -> None:
    """Say how the current task's callbacks reach its caller, and whether anyone there can answer a question."""
    _executor.set(executor)
    _attended.set(attended)


async def on_caller(callback: Callback) -> Any:
    """Run the user's sync or async function where the user's own code runs."""
    return await _executor.get()(callback)


async def confirm(question: str) -> bool | None:
    """Ask the waiting user; None if nobody is waiting or can answer."""
    answer: bool | None = await on_caller(lambda: cell.confirm(question)) if _attended.get() else None
    return answer


def loop_executor(loop: asyncio.AbstractEventLoop) -> Executor:
    async def invoke(callback: Callback) -> Any:
        result = callback()
        return await result if inspect.isawaitable(result) else result

    return lambda callback: asyncio.wrap_future(asyncio.run_coroutine_threadsafe(invoke(callback), loop))


def queue_executor(inbox: SimpleQueue[Callback | None]) -> Executor:
    """To the thread that serves this inbox."""

    async def post(callback: Callback) -> Any:
        outcome: concurrent.futures.Future[Any] = concurrent.futures.Future()

        def serve() -> None:
            if outcome.set_running_or_notify_cancel():
                try:
                    outcome.set_result(complete(callback))
                except StopIteration as error:  # a future cannot carry this one
                    outcome.set_exception(RuntimeError(f"A hook raised {error!r}."))
                except Exception as error:
                    outcome.set_exception(error)

        inbox.put(serve)
        return await asyncio.wrap_future(outcome)

    return post


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


_own = threading.local()


def complete(callback: Callback) -> Any:
    """Call a function on this thread, and see it through if it is async."""
    result = callback()
    if not inspect.isawaitable(result):
        return result
    loop = running_loop()
    if loop is not None:
        # The kernel's loop is blocked beneath us, and the function may hold objects bound to it.
        # The patch that lets us re-enter it is process-wide, so it waits until it is needed.
        import nest_asyncio2

        nest_asyncio2.apply(loop)
    elif (loop := cell.terminal_loop() or getattr(_own, "loop", None)) is None:
        loop = _own.loop = asyncio.new_event_loop()
        atexit.register(loop.close)
    task = asyncio.ensure_future(result, loop=loop)
    try:
        return loop.run_until_complete(task)
    finally:
        if task.cancel():
            loop.run_until_complete(asyncio.wait([task], timeout=1))
