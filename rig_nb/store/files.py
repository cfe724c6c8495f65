"""Which file in the store's folder to use, when the usual one cannot be."""

from __future__ import annotations

import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from ..errors import StoreError
from .format import connect

FILE_NAME = "store.sqlite"
SPARE_NAME = "store.spare.sqlite"


def is_busy(error: BaseException) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY


def is_unusable(error: BaseException) -> bool:
    """Whether the file is damaged or not ours, as against a disk that is full or a folder that is closed."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return isinstance(error, StoreError) or code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def check_beside_spare(path: Path) -> None:
    """A spare file shows that `path` was unusable once. Raise if it still is; if it is gone, the spare takes over."""
    spare = path.with_name(SPARE_NAME)
    if spare.exists() and not path.exists():
        spare.rename(path)
    elif spare.exists():
        with closing(connect(path)) as connection:
            if connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                raise StoreError("it is damaged")


def salvage(damaged: Path, spare: sqlite3.Connection) -> None:
    """Copy what can still be read of the answers and the user's own data. The damaged file is only read."""
    with suppress(sqlite3.Error, StoreError), closing(connect(damaged, create=False)) as source, spare:
        spare.execute("BEGIN IMMEDIATE")
        for (table,) in spare.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            with suppress(sqlite3.Error):
                for row in source.execute(f"SELECT * FROM {table}"):
                    spare.execute(f"INSERT OR IGNORE INTO {table} VALUES ({','.join('?' * len(row))})", row)


def fingerprint(path: Path | bytes) -> tuple[int, bool] | None:
    """What changes when a file is deleted, replaced or emptied."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size > 0
