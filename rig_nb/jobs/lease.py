"""A lease on the rows that a job is about to send, so that no other process on the same store buys them too.

The lease is a note in the store that lists the rows' keys. It counts while its holder has the lock on its name,
which the system frees if that process is killed.
"""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Sequence, Set
from contextlib import asynccontextmanager, closing
from hashlib import blake2b
from itertools import chain
from operator import attrgetter
from time import time

from rig_nb_providers.types.info import FREE
from rig_nb_providers.types.model import Model

from ..agents.replay import Replay
from ..errors import StoreError
from ..store import notes
from ..store.keys import KEY_BYTES
from ..store.log import kernel_id, new_run_id
from ..store.rows import insert
from .executor import Request
from .job import Job

POLL_SECONDS = 0.5
_LATE_SECONDS = 5  # by which a note may reach the file after the time that it bears
_KEPT_SECONDS = 24 * 3600  # an ended lease tells later jobs that their plan may be out of date
_KIND = "lease"


class Lease[T]:
    """`planned` is the time at which its holder began to look for stored answers. `keys_of` gives the keys that a
    piece of its work covers."""

    def __init__(
        self, replay: Replay, model: Model, planned: float, keys_of: Callable[[T], Sequence[bytes]]
    ) -> None:
        self._keys_of = keys_of
        self._db, self._planned, self._name = replay.db, planned, new_run_id()
        self._is_needed = self._was_needed = replay.reads and replay.writes and model.info.prices != FREE

    async def take(self, wanted: Sequence[T], in_flight: Iterable[T]) -> tuple[Sequence[T], Sequence[T]]:
        """Split `wanted` into those that may be sent and those that another process holds.

        The lease then covers the first, and `in_flight`. A store that cannot be written holds nobody up.
        """
        if self._is_needed:
            self._db.locks.try_take(_lock_of(self._name))
            try:
                return await asyncio.to_thread(self._take, wanted, list(in_flight))
            except StoreError:
                self._is_needed = False
        return wanted, ()

    def _take(self, wanted: Sequence[T], in_flight: Sequence[T]) -> tuple[Sequence[T], Sequence[T]]:
        # `changing` first writes what is waiting, so a key leaves the lease only once its answer is in the file.
        with self._db.changing() as connection:
            connection.execute("BEGIN IMMEDIATE")
            now, ours = time(), f"{kernel_id()}-%"
            connection.execute(
                "DELETE FROM notes WHERE kind = ? AND value = '' AND (saved < ? OR key LIKE ?)",
                (_KIND, now - _KEPT_SECONDS, ours),
            )
            others = connection.execute(
                "SELECT key, value FROM notes WHERE kind = ? AND key NOT LIKE ? AND (value != '' OR saved > ?)",
                (_KIND, ours, self._planned - _LATE_SECONDS),
            ).fetchall()
            if others:
                self._db.saved += 1  # rows that were missing when the job was planned may be stored now
            live = bytes.fromhex("".join(keys for name, keys in others if keys and self._is_alive(name)))
            free, held = self._apart(
                wanted, {live[at : at + KEY_BYTES] for at in range(0, len(live), KEY_BYTES)}
            )
            keys = b"".join(chain.from_iterable(map(self._keys_of, chain(in_flight, free)))).hex()
            insert(connection, "notes", [(_KIND, self._name, keys, now)])
        return free, held

    def _apart(self, work: Sequence[T], taken: Set[bytes]) -> tuple[Sequence[T], list[T]]:
        if not taken:
            return work, []
        free: list[T] = []
        held: list[T] = []
        for piece in work:
            (free if taken.isdisjoint(self._keys_of(piece)) else held).append(piece)
        return free, held

    def _is_alive(self, name: str) -> bool:
        """A lease whose holder is gone is ended here."""
        if is_gone := self._db.locks.try_take(_lock_of(name)):
            self._end(name)
        return not is_gone

    def close(self) -> None:
        if self._was_needed:
            self._end(self._name)

    def _end(self, name: str) -> None:
        notes.put(self._db, _KIND, name, "")  # written with the last answers, or after them
        self._db.unlock_later(_lock_of(name))


def _lock_of(name: str) -> bytes:
    return blake2b(name.encode(), digest_size=KEY_BYTES).digest()


def lease_for(job: Job) -> Lease[Request]:
    return Lease(job.context.replay, job.model, job.entry.started, attrgetter("keys"))


@asynccontextmanager
async def leased(job: Job, request: Request) -> AsyncIterator[None]:
    """A lease of its own, for a request whose key was not known when its slice was leased."""
    with closing(lease_for(job)) as lease:
        while not (await lease.take([request], ()))[0]:
            await asyncio.sleep(POLL_SECONDS)
        yield
