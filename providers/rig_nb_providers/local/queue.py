"""One local request generates at a time, in order of arrival, whatever its model or event loop.

Each engine uses every core. Two at once spin on each other's threads and are slower than one after the other.
"""

from __future__ import annotations

import asyncio
import threading
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import asynccontextmanager

_queue: list[Future[None]] = []
_lock = threading.RLock()


@asynccontextmanager
async def exclusive() -> AsyncIterator[None]:
    """Wait until every earlier request has ended, and hold the later ones back until the block ends."""
    ticket: Future[None] = Future()
    ticket.set_running_or_notify_cancel()  # a cancelled waiter cannot now cancel it while it is being woken
    try:
        with _lock:
            _queue.append(ticket)
            _wake_first()
        await asyncio.wrap_future(ticket)
        yield
    finally:
        with _lock:
            _queue.remove(ticket)
            _wake_first()


def _wake_first() -> None:
    first = next(iter(_queue), None)
    if first and not first.done():
        first.set_result(None)
