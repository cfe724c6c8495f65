"""Processes that run the same job at the same time take turns, so that the later one replays the answers.

A job is known by the key of its last missing row, which other rows with the same question do not share. Its
process keeps a note in the store fresh, and one that is killed is waited for only until that note is stale.
"""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from time import time

from rig_nb_providers.types.info import FREE

from ..errors import StoreError
from ..store import notes
from ..store.database import Database
from ..store.log import kernel_id
from ..store.rows import insert
from .job import Job

STALE_SECONDS = 5
_POLL_SECONDS = 0.5
_KIND = "job under way"


@asynccontextmanager
async def own_turn(job: Job) -> AsyncIterator[None]:
    replay, to_ask = job.context.replay, job.plan.to_ask
    key = next(reversed(to_ask.values())) if len(to_ask) > 1 else b""
    # A batch is shared through its own record.
    if not (key and replay.reads and replay.writes) or job.options.batch or job.model.info.prices == FREE:
        yield
        return
    while not await asyncio.to_thread(_take, replay.db, key, job.entry.started):
        job.activity = "Another process is running this job. Waiting for its answers."
        await asyncio.sleep(_POLL_SECONDS)
        if job.stop_reason:
            yield
            return
    job.activity = None

    async def keep() -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            notes.put(replay.db, _KIND, key, kernel_id())

    keeper = asyncio.create_task(keep())
    try:
        yield
    finally:
        keeper.cancel()
        notes.put(replay.db, _KIND, key, None)  # written with the last answers, or after them


def _take(db: Database, key: bytes, planned: float) -> bool:
    """Take the turn unless another process has it. A store that cannot be written holds nobody up."""
    with suppress(StoreError), db.changing() as connection:
        connection.execute("BEGIN IMMEDIATE")
        query = "SELECT value, saved FROM notes WHERE kind = ? AND key = ?"
        holder, seen = connection.execute(query, (_KIND, key)).fetchone() or (None, 0.0)
        if holder not in (None, kernel_id()) and abs(time() - seen) < STALE_SECONDS:
            return False
        if holder or seen > planned:
            db.saved += 1  # rows that were missing when the job was planned may be stored now
        insert(connection, "notes", [(_KIND, key, kernel_id(), time())])
    return True
