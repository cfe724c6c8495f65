"""Reading a row's files when its turn comes, with a bound on what all jobs hold in memory."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from weakref import WeakKeyDictionary

from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.messages import Message

from .job import Job

MOST_BYTES = 80 * 2**20  # on its way to the server, each byte is held two or three times over


class _Held:
    """The bytes of the rows in hand. `reading` lets one row be read at a time, in order."""

    def __init__(self) -> None:
        self.bytes = 0
        self.reading, self.released = asyncio.Lock(), asyncio.Event()


_held: WeakKeyDictionary[asyncio.AbstractEventLoop, _Held] = WeakKeyDictionary()


@asynccontextmanager
async def row_files(job: Job, position: int) -> AsyncIterator[tuple[Message, bytes] | None]:
    """The row's message and key, or None if reading its files has settled the row."""
    held = _held.setdefault(asyncio.get_running_loop(), _Held())
    row, size = None, 0
    async with held.reading:
        while held.bytes >= MOST_BYTES:
            held.released.clear()
            await held.released.wait()
        try:
            message, unsampled = await asyncio.to_thread(job.plan.read_files, position)
        except InputError as error:
            job.fail(position, "attachment", str(error))
        else:
            if key := job.plan.late_key(position, unsampled):
                row, size = (
                    (message, key),
                    sum(len(getattr(part, "data", None) or b"") for part in message.content),
                )
                held.bytes += size
    try:
        yield row
    finally:
        held.bytes -= size
        held.released.set()
