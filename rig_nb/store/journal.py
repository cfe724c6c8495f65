"""The journal: each answer is appended to a file as it comes, so that a process which is killed loses none.

A transaction takes milliseconds, so the store is written only a few times a second. An append takes microseconds.
A process keeps a lock on the name of its file, and deletes the file once its answers are in the store. A file whose
name is not locked was left by a process that died, and whoever finds it takes its answers over.
"""

from __future__ import annotations

import marshal
import os
import struct
import threading
from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from zlib import crc32

from rig_nb_providers.auth.scrubber import scrub_piece

from ..results.tables import Row
from .locks import KeyLocks

FOLDER_NAME = "store.journal"
_HEAD = struct.Struct("<II")  # of a record: the length and the checksum of its body
_MARSHAL_VERSION = 4  # which every Python that may share the store can read
_NAME_BYTES = 16
_NEW_FILE = os.O_CREAT | os.O_WRONLY | getattr(os, "O_BINARY", 0)


class Journal:
    """One process's part of the journal. With no `folder` it keeps nothing."""

    def __init__(self, folder: Path | None, locks: KeyLocks) -> None:
        self._folder, self._locks = str(folder / FOLDER_NAME) if folder else None, locks
        self._guard = threading.Lock()
        self._file: int | None = None
        self._names: set[str] = set()  # of the files that are ours, by making or by adoption

    def append(self, answers: Iterable[Row]) -> None:
        """A disk that takes no journal takes no transaction either, and that is where the user is told."""
        if self._folder is None:
            return
        try:
            records = b"".join(map(_record, answers))
            with self._guard:
                if self._file is None:
                    self._file = self._new_file(self._folder)
                os.write(self._file, records)
        except OSError, ValueError:  # marshal refuses a subclass of str, which a user's own model may give
            pass

    def _new_file(self, folder: str) -> int:
        name = os.urandom(_NAME_BYTES)
        Path(folder).mkdir(mode=0o700, exist_ok=True)
        self._locks.try_take(name)  # first, or another process could take the file for a dead one's
        try:
            file = os.open(Path(folder, name.hex()), _NEW_FILE, 0o600)
        except OSError:
            self._locks.release(name)
            raise
        self._names.add(name.hex())
        return file

    def adopt(self, answers: dict[Hashable, Row]) -> bool:
        """Add what dead processes left to `answers`, by key. Says whether they left anything."""
        if self._folder is None:
            return False
        try:
            others = set(os.listdir(self._folder)) - self._names
        except OSError:
            return False
        left: dict[Hashable, Row] = {}
        with self._guard:
            for name in others - self._names:
                # The name may be none of ours, and the file may just have gone.
                with suppress(ValueError, OSError):
                    if self._locks.try_take(bytes.fromhex(name)):
                        self._names.add(name)
                        left |= {row[0]: row for row in _records(Path(self._folder, name).read_bytes())}
            for key, row in left.items():
                answers.setdefault(key, row)
        return bool(left)

    def seal(self) -> list[str]:
        """Start a new file for later answers, and give the names of those so far."""
        with self._guard:
            if self._file is not None:
                with suppress(OSError):
                    os.close(self._file)
                self._file = None
            return list(self._names)

    def discard(self, names: list[str]) -> None:
        """Delete sealed files whose answers are in the store."""
        for name in names:
            with suppress(OSError):
                Path(self._folder or "", name).unlink(missing_ok=True)
                self._names.discard(name)
                self._locks.release(bytes.fromhex(name))


def _record(answer: Row) -> bytes:
    key, model, created, text, content, *rest = answer
    if type(content) is str:
        content = scrub_piece(content)
    body = marshal.dumps((key, model, created, text and scrub_piece(text), content, *rest), _MARSHAL_VERSION)
    return _HEAD.pack(len(body), crc32(body)) + body


def _records(data: bytes) -> Iterator[Row]:
    """The last may be cut short, by a kill or a full disk."""
    end = 0
    while end + _HEAD.size <= len(data):
        length, checksum = _HEAD.unpack_from(data, end)
        start = end + _HEAD.size
        body = data[start : (end := start + length)]
        if not body or crc32(body) != checksum:
            return
        yield marshal.loads(body)
