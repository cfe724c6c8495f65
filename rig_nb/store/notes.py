"""Small pieces of state that outlast a kernel, each a text under a kind and a key."""

from __future__ import annotations

from time import time
from typing import NamedTuple

from ..results.tables import Row
from .database import Database

_QUERY = "SELECT * FROM notes WHERE kind = ? AND key = ?"


class Note(NamedTuple):
    value: str
    saved: float


def get(db: Database, kind: str, key: str | bytes) -> Note | None:
    row = db.unwritten["notes"].get((kind, key))
    return _note([row] if row else db.read(_QUERY, (kind, key)))


async def aget(db: Database, kind: str, key: str | bytes) -> Note | None:
    """`get`, for the background loop."""
    row = db.unwritten["notes"].get((kind, key))
    return _note([row] if row else await db.aread(_QUERY, (kind, key)))


def _note(rows: list[Row]) -> Note | None:
    return Note(*rows[0][2:]) if rows and rows[0][2] is not None else None


def put(db: Database, kind: str, key: str | bytes, value: str | None) -> None:
    """Written within a moment, by the store's own thread. None removes the note."""
    db.put("notes", (kind, key), (kind, key, value, time()))
