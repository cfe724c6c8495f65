"""One local request generates at a time, in order of arrival, whatever its model or event loop.

Each engine uses every core. Two at once spin on each other's threads and are slower than one after the other.
"""

from __future__ import annotations

import asyncio
import threading
from collections import OrderedDict
from collections.abc import AsyncIterator
from concurrent.futures import Future, wait
from contextlib import asynccontextmanager

_queue: OrderedDict[Future[None], asyncio.Task[object] | None] = OrderedDict()
_lock = threading.RLock()


@asynccontextmanager
async def exclusive() -> AsyncIterator[None]:
    """Wait until every earlier request has ended, and hold the later ones back until the block ends."""
    ticket: Future[None] = Future()
    ticket.set_running_or_notify_cancel()  # a cancelled waiter cannot now cancel it while it is being woken
    try:
        with _lock:
            _queue[ticket] = asyncio.current_task()
            _wake_first()
        await asyncio.wrap_future(ticket)
        yield
    finally:
        with _lock:
            del _queue[ticket]
            _wake_first()


def cancel_all() -> None:
    """Cancel every task in the queue, and wait for each. This blocks, so it is not for their own threads."""
    with _lock:
        tasks = [task for task in _queue.values() if task and not task.get_loop().is_closed()]
    for task in reversed(tasks):
        loop = task.get_loop()
        if loop.is_running():
            wait([asyncio.run_coroutine_threadsafe(_cancel(task), loop)], timeout=5)
        else:
            loop.run_until_complete(_cancel(task))


async def _cancel(task: asyncio.Task[object]) -> None:
    task.cancel()
    await asyncio.wait([task])


def _wake_first() -> None:
    first = next(iter(_queue), None)
    if first and not first.done():
        first.set_result(None)
