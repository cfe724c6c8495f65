"""Locks that tell the other processes on a store what this one has under way: a single request, or a job's lease.

A key locks one byte of an empty file. That takes a few microseconds, and the system frees it if the process is
killed. Many held at once are slow, so a job locks only the name of its lease and not each row.
"""

from __future__ import annotations

import errno
import os
import sys
import threading
from contextlib import suppress
from pathlib import Path

FILE_NAME = "store.locks"
_OFFSET_BYTES = 7
_END = 1 << 8 * _OFFSET_BYTES


class KeyLocks:
    """A lock that is `done` with is kept until the store has been written, as its answer is not in the file before."""

    def __init__(self, folder: Path | None) -> None:
        self._path = folder and folder / FILE_NAME
        self._file: int | None = None
        self._guard = threading.Lock()
        self._held: set[int] = set()
        self._done: set[int] = set()
        self._writing: set[int] = set()

    def try_take(self, key: bytes) -> bool:
        """False if another process has it. A folder that takes no locks holds nobody up."""
        offset = int.from_bytes(key[:_OFFSET_BYTES])
        with self._guard:
            if offset in self._held:
                self._done.discard(offset)
                self._writing.discard(offset)
            elif self._path:
                try:
                    if self._file is None:
                        self._file = os.open(self._path, os.O_CREAT | os.O_RDWR, 0o600)
                    _lock(self._file, offset)
                except OSError as error:
                    return self._file is None or error.errno not in (errno.EACCES, errno.EAGAIN)
                self._held.add(offset)
        return True

    def done(self, key: bytes) -> None:
        with self._guard:
            self._done.add(int.from_bytes(key[:_OFFSET_BYTES]))

    def release(self, key: bytes) -> None:
        """Free a lock now."""
        offset = int.from_bytes(key[:_OFFSET_BYTES])
        with self._guard:
            self._free({offset})

    def before_write(self) -> None:
        with self._guard:
            self._writing, self._done = self._done, set()

    def after_write(self) -> None:
        with self._guard:
            self._free(self._writing)
            self._writing = set()

    def _free(self, offsets: set[int]) -> None:
        freed = offsets & self._held
        self._held -= freed
        if freed and self._file is not None:
            with suppress(OSError):
                _unlock(self._file, freed, self._held)

    def follow_file(self) -> None:
        """The folder may have been deleted and made again, and the other processes then lock another file."""
        with self._guard:
            if self._file is not None:
                os.close(self._file)
            self._file, self._held = None, set()


if sys.platform == "win32":
    import msvcrt

    def _lock(file: int, offset: int) -> None:
        os.lseek(file, offset, os.SEEK_SET)
        msvcrt.locking(file, msvcrt.LK_NBLCK, 1)

    def _unlock(file: int, freed: set[int], kept: set[int]) -> None:
        for offset in freed:
            os.lseek(file, offset, os.SEEK_SET)
            msvcrt.locking(file, msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    def _lock(file: int, offset: int) -> None:
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, offset)

    def _unlock(file: int, freed: set[int], kept: set[int]) -> None:
        """A call for each gap between the few that are kept, and not for each of the many that are freed."""
        start = 0
        for end in [*sorted(kept), _END]:
            if end > start:
                fcntl.lockf(file, fcntl.LOCK_UN, end - start, start)
            start = end + 1
