"""The open store: reads at once, writes in batches from a thread, and carries on when the disk does not."""

from __future__ import annotations

import atexit
import os
import sqlite3
import sys
import threading
import time
from collections.abc import Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

from rig_nb_providers.types.messages import well_formed

from ..errors import StoreError
from ..results.tables import Row
from ..runtime import notices, settings
from .format import connect

FILE_NAME = "store.sqlite"
FLUSH_SECONDS = 0.2
_RETRY_SECONDS = 5
_ROWS_A_STATEMENT = 500


class Database:
    """`unwritten` holds each table's newest rows by key until they are safely in the file."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.unwritten: dict[str, dict[Hashable, Row]] = {"answers": {}, "runs": {}, "turns": {}, "notes": {}}
        self.saved = 0  # answers, by this process
        self._complained = False
        self._reading = self._writing = threading.RLock()
        self._dirty = threading.Event()
        self._open()
        threading.Thread(target=self._write_behind, name="rig-nb store", daemon=True).start()
        atexit.register(self._flush_at_exit, os.getpid())

    def _open(self) -> None:
        if self.path:
            try:
                is_new = not self.path.exists()
                self._writer, self._reader = connect(self.path), connect(self.path)
            except (OSError, sqlite3.Error, StoreError) as error:
                self._refuse_if_busy(error)
                self._complain("opened", error)
                self.path = None
            else:
                self._writing = threading.RLock()
                if is_new:
                    notices.post(f"Answers and the run log are kept in {self.path}")
                return
        self._writer = self._reader = connect(None)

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
        if getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY:
            raise StoreError(f"Another program keeps the store at {self.path} locked. Close it.") from None

    def read(self, query: str, values: Sequence[Any] = ()) -> list[Row]:
        try:
            with self._reading:
                return self._reader.execute(query, values).fetchall()
        except sqlite3.Error as error:
            self._refuse_if_busy(error)
            self._complain("read", error)
            return []

    def put(self, table: str, key: Hashable, row: Row) -> None:
        self.unwritten[table][key] = row
        if not self._dirty.is_set():
            self._dirty.set()

    def flush(self) -> bool:
        """Write what is waiting. If that fails it goes on waiting, and is read from memory meanwhile."""
        with self._writing:
            batches = {table: rows.copy() for table, rows in self.unwritten.items() if rows}
            try:
                if self.path and not self.path.exists():  # the user has deleted it
                    self._writer, self._reader = connect(self.path), connect(self.path)
                if batches:
                    with self._writer:
                        self._writer.execute("BEGIN IMMEDIATE")
                        for table, batch in batches.items():
                            insert(self._writer, table, list(batch.values()))
            except (OSError, sqlite3.Error, StoreError) as error:
                self._complain("written", error)
                return False
            for table, batch in batches.items():
                rows = self.unwritten[table]
                for key, written in batch.items():
                    if (latest := rows.pop(key, written)) is not written:
                        rows.setdefault(key, latest)
        return True

    def call_ended(self) -> None:
        """A worker of `multiprocessing` is ended without notice, so it cannot leave its writes for later."""
        if (module := sys.modules.get("multiprocessing")) and module.parent_process():
            self.flush()

    @contextmanager
    def changing(self) -> Iterator[sqlite3.Connection]:
        """For a change that the user asked for, which must take effect now or fail aloud."""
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
            if self.flush():
                time.sleep(max(FLUSH_SECONDS - (time.monotonic() - started), 0.05))
            else:
                self._dirty.set()
                time.sleep(_RETRY_SECONDS)

    def _flush_at_exit(self, owner: int) -> None:
        if os.getpid() == owner:
            self.flush()
            notices.show_waiting()


def insert(connection: sqlite3.Connection, table: str, rows: Sequence[Row]) -> None:
    # Many rows to a statement: `executemany` would fight the event loop for the GIL after each one.
    for start in range(0, len(rows), _ROWS_A_STATEMENT):
        batch = rows[start : start + _ROWS_A_STATEMENT]
        marks = ",".join([f"({placeholders(len(batch[0]))})"] * len(batch))
        statement, values = f"INSERT OR REPLACE INTO {table} VALUES {marks}", list(chain.from_iterable(batch))
        try:
            connection.execute(statement, values)
        except (UnicodeError, OverflowError):
            connection.execute(statement, list(map(_storable, values)))


def _storable(value: Any) -> Any:
    return (
        well_formed(value)
        if isinstance(value, str)
        else min(value, 2**62)
        if isinstance(value, int)
        else value
    )


def placeholders(count: int) -> str:
    return ("?," * count)[:-1]


_open: dict[object, Database] = {}
_opening = threading.Lock()
_held = ExitStack()


def _hold_all() -> None:
    for db in list(_open.values()):
        _held.enter_context(db.at_rest())


if hasattr(os, "register_at_fork"):
    # A child that inherits an open transaction would find the file locked for good.
    os.register_at_fork(before=_hold_all, after_in_parent=_held.close, after_in_child=_open.clear)


def database() -> Database:
    """The store that the settings name now."""
    home = settings.home()
    if home not in _open:
        with _opening:
            if home not in _open:
                _open[home] = Database(None if home is None else _folder(home) / FILE_NAME)
    return _open[home]


def _folder(home: str | Path) -> Path:
    if home:
        return Path(home).expanduser().absolute()
    import platformdirs

    return platformdirs.user_data_path("rig-nb", appauthor=False)
