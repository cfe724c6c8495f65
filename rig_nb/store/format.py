"""Opening a store's file, and bringing it to the current version of the format."""

from __future__ import annotations

import os
import sqlite3
from contextlib import closing
from pathlib import Path

from ..errors import StoreError
from .migrations import MIGRATIONS

APPLICATION_ID = 0x7269676E  # "rign"
BUSY_SECONDS = 20


def connect(path: Path | None, *, create: bool = True) -> sqlite3.Connection:
    """Open a store, or with no path make one in memory. Any other file is refused, and left as it is."""
    if path and create and not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Made here so that only the user can read it. SQLite gives its journal the same permissions.
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
    connection = sqlite3.connect(
        path or ":memory:", timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
    )
    try:
        # The journal stays SQLite's default, as write-ahead logging is unsafe in a home on a network drive.
        connection.executescript("PRAGMA synchronous = NORMAL; PRAGMA cache_size = -65536")
        if _version(connection, may_be_blank=create) < len(MIGRATIONS):
            if path and _is_blank(connection):
                path.chmod(0o600)
            _migrate(connection)
    except BaseException:
        connection.close()
        raise
    return connection


def connect_to_copy(path: Path) -> sqlite3.Connection:
    """A temporary copy of a store, in the current version of the format. The file itself is only read."""
    copy = sqlite3.connect("", isolation_level=None)
    with closing(sqlite3.connect(path, timeout=BUSY_SECONDS)) as source:
        _version(source, may_be_blank=False)
        source.backup(copy)
    _migrate(copy)
    return copy


def _migrate(connection: sqlite3.Connection) -> None:
    """All steps share one transaction, so a kill leaves the file as it was, and other kernels wait their turn."""
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        # Read again under the lock: another kernel may have been quicker.
        for step in MIGRATIONS[_version(connection, may_be_blank=True) :]:
            for statement in step:
                connection.execute(statement)
        connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")


def _is_blank(connection: sqlite3.Connection) -> bool:
    marks = "SELECT (SELECT count(*) FROM sqlite_master) + user_version FROM pragma_user_version"
    return not connection.execute(marks).fetchone()[0]


def _version(connection: sqlite3.Connection, *, may_be_blank: bool) -> int:
    if may_be_blank and _is_blank(connection):
        return 0
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if version > len(MIGRATIONS):
        raise StoreError("it was written by a newer release of rig-nb")
    if connection.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
        raise StoreError("it is not a rig-nb store")
    return version
