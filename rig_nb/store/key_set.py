"""The store's keys in memory, so that a quick run of new prompts need not lock and search the file for each.

The set is exact for as long as the file's change counter has moved only by this process's own writes. SQLite
keeps that counter in the file's header, and adds one at each commit.
"""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Iterable
from pathlib import Path
from time import monotonic

from .format import APPLICATION_ID

_COUNTER_AT, _COUNTER_BYTES = 24, 4
_PAUSE = 0.02  # seconds between two look-ups, after which the file is asked again
_KEYS_A_LOOK_UP = 50  # reading so many keys takes about as long as one look-up
_FEWEST_LOOK_UPS, _MOST_KEYS = 20, 500_000
_ALL_KEYS = "SELECT key FROM answers UNION ALL SELECT key FROM samples LIMIT ?"


class KeySet:
    """It is read in once the look-ups of one run have taken as long as reading it does."""

    def __init__(self, path: Path | None) -> None:
        self._path = path if hasattr(os, "pread") else None
        self._file: int | None = None  # never closed, as that would drop SQLite's own locks on the file
        self._hashes: set[int] | None = None
        self._counters: tuple[int, ...] = ()  # those at which the set is exact
        self._last, self._look_ups, self._read_at = 0.0, 0, _FEWEST_LOOK_UPS

    def lacks(self, key: bytes) -> bool:
        """Whether it is certain that the file has no answer or sample under this key."""
        before, self._last = self._last, monotonic()
        hashes, is_in_run = self._hashes, self._last - before < _PAUSE
        if hashes is None:
            self._look_ups += is_in_run
        elif is_in_run and hash(key) not in hashes:
            try:
                if self._counter() in self._counters:
                    return True
            except OSError:
                pass
            self._drop()
        return False

    @property
    def is_due(self) -> bool:
        return self._look_ups >= self._read_at and self._path is not None

    def read(self, connection: sqlite3.Connection) -> None:
        most = min(self._look_ups * _KEYS_A_LOOK_UP, _MOST_KEYS)
        self._read_at = self._look_ups * 2 if most < _MOST_KEYS else self._look_ups + _MOST_KEYS
        with connection:
            connection.execute("BEGIN")
            hashes = [hash(key) for (key,) in connection.execute(_ALL_KEYS, (most,))]
            if len(hashes) < most:
                self._counters, self._hashes, self._look_ups = (self._counter(),), set(hashes), 0

    def commit(self, connection: sqlite3.Connection, keys: Iterable[bytes]) -> None:
        """Commit a transaction that holds the write lock, and that has added these keys."""
        hashes, counters = self._hashes, self._counters
        if hashes is None or len(hashes) > _MOST_KEYS or (counter := self._counter()) not in counters:
            self._drop()
            connection.commit()
            return
        # A commit that changed nothing would not count, and another process's would then pass for ours.
        connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        hashes.update(map(hash, keys))
        self._counters = counter, counter + 1
        try:
            connection.commit()
        except BaseException:
            self._drop()
            raise
        self._counters = (counter + 1,)

    def _drop(self) -> None:
        self._hashes, self._counters = None, ()

    def _counter(self) -> int:
        if self._file is None:
            self._file = os.open(self._path or "", os.O_RDONLY)
        return int.from_bytes(os.pread(self._file, _COUNTER_BYTES, _COUNTER_AT))
