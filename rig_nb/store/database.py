"""The open store: reads at once, writes in batches from a thread, and carries on when the disk does not."""

from __future__ import annotations

import asyncio
import atexit
import os
import sqlite3
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from ..errors import StoreError
from ..results.tables import Row
from ..runtime import notices, processes, settings, tasks
from . import files, format
from .format import connect
from .journal import Journal
from .key_set import KeySet
from .locks import KeyLocks
from .rows import insert

FLUSH_SECONDS = 0.2
_RETRY_SECONDS = 5
_FAULTS = (OSError, sqlite3.Error, StoreError)


class Database:
    """`unwritten` holds each table's newest rows by key until they are safely in the file. `known` is for what
    callers have read and need not read again, and is emptied when the file changes under us."""

    def __init__(self, path: Path | None) -> None:
        self.path = self._wanted = path
        self.unwritten: defaultdict[str, dict[Hashable, Row]] = defaultdict(dict)
        self._due: dict[Callable[[], None], None] = {}
        self.known: dict[Hashable, Any] = {}
        self.saved = 0  # answers, by this process
        self.refreshed: dict[bytes, float] = {}  # by key, when the call began that gave it a fresh answer
        self.locks = KeyLocks(path and path.parent)
        self._journal = Journal(path and path.parent, self.locks)
        self._complained = False
        self._writing = threading.RLock()
        self._reading = threading.RLock() if path else self._writing
        self._dirty, self._is_woken = threading.Event(), False
        self._open()
        threading.Thread(target=self._write_behind, name="rig-nb store", daemon=True).start()
        atexit.register(self._flush_at_exit, os.getpid())

    def _open(self, damage: Exception | None = None) -> None:
        """The wanted file; if that is unusable, a spare one beside it; failing that, memory."""
        self.known, self._key_set = {}, KeySet(None)
        self.locks.follow_file()
        if path := self._wanted:
            try:
                if damage is None:
                    files.check_beside_spare(path)
                    is_new = not path.exists()
                    self._connect(path)
                    if is_new:
                        notices.post(f"Answers and the run log are kept in {path}")
                    return
            except _FAULTS as error:
                self._refuse_if_busy(error)
                damage = error
            if files.is_unusable(damage) and self._open_spare(path, damage):
                return
            self._complain("opened", damage)
        self.path, self._reading, self._journal = None, self._writing, Journal(None, self.locks)
        self._writer = self._reader = connect(None)

    def _open_spare(self, path: Path, damage: Exception) -> bool:
        spare = path.with_name(files.SPARE_NAME)
        try:
            is_new = not spare.exists()
            self._connect(spare)
        except _FAULTS as error:
            self._refuse_if_busy(error)
            return False
        if is_new:
            files.salvage(path, self._writer)
        notices.post(
            f"The store at {path} cannot be used: {damage}. It is left as it is, and {spare.name} beside it is used.",
            is_warning=True,
        )
        return True

    def _connect(self, path: Path) -> None:
        writer, reader = connect(path), connect(path)
        reader.execute("PRAGMA busy_timeout = 0")  # whoever reads decides how to wait
        self._key_set, self._name = KeySet(path), bytes(path)
        self._writer, self._reader, self.path, self._fingerprint = (
            writer,
            reader,
            path,
            files.fingerprint(path),
        )

    def follow_file(self) -> None:
        """Open the file again if it has been deleted, replaced or emptied."""
        if self.path and files.fingerprint(self._name) != self._fingerprint:
            with self._writing, self._reading:
                if self.path and files.fingerprint(self.path) != self._fingerprint:
                    self._open()

    def _recover(self, error: Exception) -> bool:
        """After a fault, open the store again. Says whether that may have cured it."""
        if self.path is None or not (files.is_unusable(error) or "no such table" in str(error)):
            return False
        with self._writing, self._reading:
            self._open(error if files.is_unusable(error) and self.path == self._wanted else None)
        return True

    def _complain(self, verb: str, error: Exception) -> None:
        if not self._complained:
            self._complained = True
            notices.post(
                f"The store at {self.path} cannot be {verb}: {error}. Results are not affected, but new answers "
                "are kept only in memory. Mend or move that file, or set RIG_NB_HOME to another folder.",
                is_warning=True,
            )

    def _refuse_if_busy(self, error: Exception) -> None:
        """To carry on as if the answers were missing would pay for them again."""
        if files.is_busy(error):
            raise StoreError(f"Another program keeps the store at {self.path} locked. Close it.") from None

    def read(self, query: str, values: Sequence[Any] = ()) -> list[Row]:
        """Waits while the file is locked, so on the background loop use `aread`."""
        return self.read_into(list, query, values)

    def read_into[T](self, take: Callable[[Iterable[Row]], T], query: str, values: Sequence[Any] = ()) -> T:
        """What `take` makes of the rows as they are read. It is called again if the reading breaks off."""
        deadline, recovered = time.monotonic() + format.BUSY_SECONDS, False
        while True:
            try:
                with self._reading, closing(self._reader.execute(query, values)) as rows:
                    return take(rows)
            except sqlite3.Error as error:
                if files.is_busy(error) and time.monotonic() < deadline:
                    time.sleep(0.001)
                    continue
                self._refuse_if_busy(error)
                if recovered or not (recovered := self._recover(error)):
                    self._complain("read", error)
                    return take(())

    async def aread(self, query: str, values: Sequence[Any] = ()) -> list[Row]:
        """Reads at once if it can, and otherwise from a thread, so that the loop never waits for a lock."""
        if self._reading.acquire(blocking=False):
            try:
                return self._reader.execute(query, values).fetchall()
            except sqlite3.Error:
                pass
            finally:
                self._reading.release()
        return await asyncio.to_thread(self.read, query, values)

    def lacks(self, key: bytes) -> bool:
        """Whether the file is known, without a search, to have no answer or sample under this key."""
        key_set = self._key_set
        # With the lock on writing, none of our own commits can come between the keys and their counter.
        if key_set.is_due and self._writing.acquire(blocking=False):
            try:
                with suppress(sqlite3.Error, OSError), self._reading:
                    key_set.read(self._reader)
            finally:
                self._writing.release()
        return key_set.lacks(key)

    def put(self, table: str, key: Hashable, row: Row) -> None:
        self.unwritten[table][key] = row
        if not self._is_woken:
            self._wake()

    def put_answers(self, answers: Sequence[Row]) -> None:
        """Unlike other rows, an answer outlives this process from now on."""
        for answer in answers:
            self.put("answers", answer[0], answer)
        self._journal.append(answers)  # second, so that no file is discarded for a write that lacked its rows

    def adopt_answers(self) -> None:
        """Take over the answers that killed processes had not yet written."""
        if self._journal.adopt(self.unwritten["answers"]):
            self.saved += 1
            self._wake()

    def put_later(self, put_rows: Callable[[], None]) -> None:
        """For rows that change many times between two writes: `put_rows` is called just before the next."""
        self._due[put_rows] = None
        if not self._is_woken:
            self._wake()

    def unlock_later(self, key: bytes) -> None:
        """Free the lock on this key once all that has been put is in the file."""
        self.locks.done(key)
        if not self._is_woken:
            self._wake()

    def _wake(self) -> None:
        self._is_woken = True
        self._dirty.set()

    def flush(self) -> bool:
        """Write what is waiting. If that fails it goes on waiting, and is read from memory meanwhile."""
        with self._writing:
            self.locks.before_write()
            self.adopt_answers()
            journal_files = self._journal.seal()
            for put_rows in list(self._due):
                del self._due[put_rows]
                put_rows()
            batches = {table: rows.copy() for table, rows in list(self.unwritten.items()) if rows}
            try:
                if batches:  # else a folder that is being deleted would be made again for nothing
                    self.follow_file()
                try:
                    self._write(batches)
                except sqlite3.Error as error:
                    if not self._recover(error):
                        raise
                    self._write(batches)
            except _FAULTS as error:
                self._complain("written", error)
                return False
            finally:
                self.locks.after_write()
            for table, batch in batches.items():
                rows = self.unwritten[table]
                for key, written in batch.items():
                    if (latest := rows.pop(key, written)) is not written:
                        rows.setdefault(key, latest)
            self._journal.discard(journal_files)
        return True

    def _write(self, batches: dict[str, dict[Hashable, Row]]) -> None:
        if batches:
            with self._writer:
                self._writer.execute("BEGIN IMMEDIATE")
                for table, batch in batches.items():
                    insert(self._writer, table, list(batch.values()))
                keys = (row[0] for table in ("answers", "samples") for row in batches.get(table, {}).values())
                self._key_set.commit(self._writer, keys)

    def call_ended(self) -> None:
        """A worker of `multiprocessing` is ended without notice, so it cannot leave its writes for later."""
        if processes.is_worker():
            self.flush()

    @contextmanager
    def changing(self) -> Iterator[sqlite3.Connection]:
        """For a change that the user asked for, which must take effect now or fail aloud."""
        self.follow_file()
        self.flush()
        try:
            with self._writing, self._writer:
                yield self._writer
        except sqlite3.Error as error:
            raise StoreError(f"The store at {self.path} cannot be changed: {error}.") from None

    @contextmanager
    def at_rest(self) -> Iterator[None]:
        self.flush()
        with self._writing, self._reading:
            yield

    def _write_behind(self) -> None:
        while self._dirty.wait():
            started = time.monotonic()
            self._dirty.clear()
            self._is_woken = False
            if self.flush():
                time.sleep(max(FLUSH_SECONDS - (time.monotonic() - started), 0.05))
            else:
                self._dirty.set()
                time.sleep(_RETRY_SECONDS)

    def _flush_at_exit(self, owner: int) -> None:
        if os.getpid() == owner:
            tasks.await_landing()
            self.flush()
            notices.show_waiting()


_open: dict[object, Database] = {}
_opening = threading.Lock()
_held = ExitStack()
_inherited: list[ExitStack] = []


def _hold_all() -> None:
    _held.enter_context(_opening)
    for db in list(_open.values()):
        _held.enter_context(db.at_rest())


def _start_afresh() -> None:
    global _opening, _held
    _inherited.append(_held)  # dropping it would release the parent's locks here, and close its connections
    _opening, _held = threading.Lock(), ExitStack()
    _open.clear()


if hasattr(os, "register_at_fork"):
    # A child that inherits an open transaction would find the file locked for good.
    os.register_at_fork(before=_hold_all, after_in_parent=lambda: _held.close(), after_in_child=_start_afresh)


def database() -> Database:
    """The store that the settings name now."""
    home = settings.home()
    if (db := _open.get(home)) is None:
        with _opening:
            db = _open[home] = _open.get(home) or Database(
                None if home is None else _folder(home) / files.FILE_NAME
            )
    db.follow_file()
    return db


def _folder(home: str | Path) -> Path:
    if home:
        return Path(home).expanduser().absolute()
    import platformdirs

    return platformdirs.user_data_path("rig-nb", appauthor=False)
