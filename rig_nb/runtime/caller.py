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

Errand = Callable[[], Any]
Courier = Callable[[Errand], Awaitable[Any]]

_courier: ContextVar[Courier] = ContextVar("courier")
_attended: ContextVar[bool] = ContextVar("attended", default=False)


def send_by(courier: Courier, attended: bool) -> None:
    """Say how the current task's errands reach its caller, and whether anyone there can answer a question."""
    _courier.set(courier)
    _attended.set(attended)


async def on_caller(errand: Errand) -> Any:
    """Run the user's sync or async function where the user's own code runs."""
    return await _courier.get()(errand)


async def confirm(question: str) -> bool | None:
    """Ask the waiting user; None if nobody is waiting or can answer."""
    answer: bool | None = await on_caller(lambda: cell.confirm(question)) if _attended.get() else None
    return answer


def courier_to(loop: asyncio.AbstractEventLoop) -> Courier:
    async def invoke(errand: Errand) -> Any:
        result = errand()
        return await result if inspect.isawaitable(result) else result

    return lambda errand: asyncio.wrap_future(asyncio.run_coroutine_threadsafe(invoke(errand), loop))


def courier_via(inbox: SimpleQueue[Errand | None]) -> Courier:
    """To the thread that serves this inbox."""

    async def post(errand: Errand) -> Any:
        outcome: concurrent.futures.Future[Any] = concurrent.futures.Future()

        def serve() -> None:
            if outcome.set_running_or_notify_cancel():
                try:
                    outcome.set_result(complete(errand))
                except StopIteration as error:  # a future cannot carry this one
                    outcome.set_exception(RuntimeError(f"A hook raised {error!r}."))
                except Exception as error:
                    outcome.set_exception(error)

        inbox.put(serve)
        return await asyncio.wrap_future(outcome)

    return post


_own = threading.local()


def complete(errand: Errand) -> Any:
    """Call a function on this thread, and see it through if it is async."""
    result = errand()
    if not inspect.isawaitable(result):
        return result
    loop = asyncio._get_running_loop()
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
