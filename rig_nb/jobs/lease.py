"""A lease on the rows that a job is about to send, so that no other process on the same store buys them too.

The lease is a note in the store that lists the rows' keys. Its holder renews it, and one that is killed is
waited for only until the note is stale.
"""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Collection, Iterable, Sequence
from contextlib import asynccontextmanager
from time import time

from rig_nb_providers.types.info import FREE

from ..errors import StoreError
from ..store import notes
from ..store.keys import KEY_BYTES
from ..store.log import kernel_id, new_run_id
from ..store.rows import insert
from .executor import Request
from .job import Job

STALE_SECONDS = 5
POLL_SECONDS = 0.5
_RENEW_SECONDS = 0.5
_KEPT_SECONDS = 24 * 3600  # an ended lease tells later jobs that their plan may be out of date
_KIND = "lease"


class Lease:
    def __init__(self, job: Job) -> None:
        replay = job.context.replay
        self._db, self._planned, self._name = replay.db, job.entry.started, new_run_id()
        self._is_needed = replay.reads and replay.writes and job.model.info.prices != FREE
        self._keys: str | None = None  # in hex; None while the note is being replaced
        self._renewed = 0.0

    async def take(
        self, wanted: Sequence[Request], in_flight: Iterable[Request]
    ) -> tuple[Sequence[Request], Sequence[Request]]:
        """Split `wanted` into those that may be sent and those that another process holds.

        The lease then covers the first, and `in_flight`. A store that cannot be written holds nobody up.
        """
        if self._is_needed:
            self._keys = None
            try:
                free, held, self._keys = await asyncio.to_thread(self._take, wanted, list(in_flight))
                self._renewed = time()
                return free, held
            except StoreError:
                self._is_needed = False
        return wanted, ()

    def _take(
        self, wanted: Sequence[Request], in_flight: Sequence[Request]
    ) -> tuple[Sequence[Request], Sequence[Request], str]:
        # `changing` first writes what is waiting, so a key leaves the lease only once its answer is in the file.
        with self._db.changing() as connection:
            connection.execute("BEGIN IMMEDIATE")
            now, ours = time(), f"{kernel_id()}-%"
            connection.execute(
                "DELETE FROM notes WHERE kind = ? AND (saved < ? OR value = '' AND key LIKE ?)",
                (_KIND, now - _KEPT_SECONDS, ours),
            )
            others = connection.execute(
                "SELECT value, saved FROM notes WHERE kind = ? AND key NOT LIKE ? AND saved > ?",
                (_KIND, ours, self._planned - STALE_SECONDS),
            ).fetchall()
            if others:
                self._db.saved += 1  # rows that were missing when the job was planned may be stored now
            live = bytes.fromhex("".join(keys for keys, saved in others if abs(now - saved) < STALE_SECONDS))
            free, held = _apart(wanted, {live[at : at + KEY_BYTES] for at in range(0, len(live), KEY_BYTES)})
            keys = b"".join([key for request in (*in_flight, *free) for key in request.keys]).hex()
            insert(connection, "notes", [(_KIND, self._name, keys, now)])
        return free, held, keys

    def renew(self) -> None:
        if self._keys and time() - self._renewed > _RENEW_SECONDS:
            self._renewed = time()
            notes.put(self._db, _KIND, self._name, self._keys)

    def end(self) -> None:
        if self._is_needed:
            self._keys = None
            notes.put(self._db, _KIND, self._name, "")  # written with the last answers, or after them


@asynccontextmanager
async def leased(job: Job, request: Request) -> AsyncIterator[None]:
    """A lease of its own, for a request whose key was not known when its slice was leased."""
    lease = Lease(job)

    async def keep() -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            lease.renew()

    keeper = asyncio.create_task(keep())
    try:
        while not (await lease.take([request], ()))[0]:
            await asyncio.sleep(POLL_SECONDS)
        yield
    finally:
        keeper.cancel()
        lease.end()


def _apart(requests: Sequence[Request], taken: Collection[bytes]) -> tuple[Sequence[Request], list[Request]]:
    if not taken:
        return requests, []
    free: list[Request] = []
    held: list[Request] = []
    for request in requests:
        (held if any(key in taken for key in request.keys) else free).append(request)
    return free, held
