"""The record of provider batches and of the requests in them. Every change is on disk before it returns.

Any process may take a batch's next step, so each change is a transaction that first reads the record again.
"""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from time import time
from typing import NamedTuple

from rig_nb_providers.remote.model import RemoteModel

from ..results.spend import Spend
from ..results.tables import usage_row
from .database import Database
from .keys import KEY_BYTES
from .rows import insert

UNDER_WAY = ("sending", "running", "cancelling")
_KEEP_DELIVERED = 3600  # seconds for which another kernel that runs the same job can still take a reply


@dataclass(slots=True, kw_only=True)
class BatchRecord:
    """One batch. `name` is ours and `id` the provider's; `state` is "sending" until that is known.

    `tried` is when the call that makes it was last begun, and `touched` when its sender last showed life.
    With `guessed`, the id was matched only by time and size; `foreign` are earlier guesses that were wrong.
    `most_usd` is what budgets hold for it: its ceiling, and in the end its cost. `cleared` says that the
    provider keeps nothing of it any more.
    """

    name: str
    run: str
    model: str
    base_url: str
    protocol: str
    prices: str
    created: float = field(default_factory=time)
    state: str = "sending"
    tried: float | None = None
    touched: float = field(default_factory=time)
    id: str | None = None
    guessed: bool = False
    foreign: list[str] = field(default_factory=list)
    upload: str | None = None
    files: list[str] = field(default_factory=list)
    requests: int = 0
    succeeded: int = 0
    failed: int = 0
    most_usd: float = 0.0
    dearest_usd: float = 0.0  # the ceiling of one request
    likely_usd: float = 0.0
    cost_usd: float | None = None
    error: str | None = None
    error_category: str | None = None
    cleared: bool = False

    @property
    def has_ended(self) -> bool:
        return self.state not in UNDER_WAY

    def is_for(self, model: RemoteModel) -> bool:
        return (self.model, self.base_url, self.protocol) == (
            model.id,
            model.endpoint.base_url,
            model.protocol,
        )


class Sent(NamedTuple):
    """One request in a batch. `rows` are its rows' keys, joined, and `status` is None until it has a result."""

    key: bytes
    batch: str
    rows: bytes
    status: int | None = None
    reply: bytes | None = None
    delivered: float | None = None

    @property
    def row_keys(self) -> tuple[bytes, ...]:
        return tuple(self.rows[at : at + KEY_BYTES] for at in range(0, len(self.rows), KEY_BYTES))


class Change:
    """An open transaction on one batch. Its `record` is written when the transaction ends."""

    def __init__(self, connection: sqlite3.Connection, record: BatchRecord) -> None:
        self._connection, self.record = connection, record

    def requests(self) -> list[Sent]:
        found = self._connection.execute("SELECT * FROM batch_requests WHERE batch = ?", (self.record.name,))
        return [Sent(*row) for row in found]

    def claim(self, requests: Sequence[Sent], used: Mapping[bytes, str], since: float) -> dict[bytes, str]:
        """Put requests in this batch, except those that another holds, whose batches are given by key.

        A result is no obstacle if it was delivered before the time `since`, or is from the batch in `used`.
        """
        query = "SELECT batch FROM batch_requests WHERE key = ? AND coalesce(delivered >= ?, 1)"
        held = {}
        for request in requests:
            found = self._connection.execute(query, (request.key, since)).fetchone()
            if found and found[0] != used.get(request.key):
                held[request.key] = found[0]
        self.keep([request for request in requests if request.key not in held])
        return held

    def keep(self, requests: Sequence[Sent]) -> None:
        insert(self._connection, "batch_requests", requests)

    def drop_unanswered(self) -> None:
        """Free the requests that have no result, so that they can be sent again."""
        statement = "DELETE FROM batch_requests WHERE batch = ? AND status IS NULL"
        self._connection.execute(statement, (self.record.name,))

    def enter(self, spend: Spend) -> None:
        """Set the batch's line in the ledger."""
        record = self.record
        counts = (
            spend.requests,
            spend.unbilled,
            spend.unknown,
            spend.known_cost_usd,
            *usage_row(spend.usage),
        )
        insert(self._connection, "ledger", [(record.name, record.model, record.run, record.created, *counts)])


@contextmanager
def changing(db: Database, record: BatchRecord) -> Iterator[Change]:
    """Change a batch, as the store has it now. One that is not there yet is added."""
    with db.changing() as connection:
        connection.execute("BEGIN IMMEDIATE")
        stored = connection.execute("SELECT record FROM batches WHERE name = ?", (record.name,)).fetchone()
        yield (change := Change(connection, _parsed(stored[0]) if stored else record))
        now = change.record
        if now.requests:
            insert(connection, "batches", [(now.name, now.model, not now.cleared, json.dumps(asdict(now)))])


def _parsed(text: str) -> BatchRecord:
    return BatchRecord(**json.loads(text))


def load(db: Database, name: str) -> BatchRecord | None:
    return next(
        (_parsed(text) for (text,) in db.read("SELECT record FROM batches WHERE name = ?", (name,))), None
    )


def load_all(db: Database, *, only_open: bool = False) -> list[BatchRecord]:
    """Batches, oldest first. An open one is under way, or has left files at its provider."""
    found = db.read("SELECT record FROM batches WHERE is_open >= ? ORDER BY rowid", (only_open,))
    return sorted((_parsed(text) for (text,) in found), key=lambda record: record.created)


def any_awaited(db: Database, model: str) -> bool:
    query = "SELECT 1 FROM batches JOIN batch_requests ON batch = name WHERE model = ? AND delivered ISNULL LIMIT 1"
    return bool(db.read(query, (model,)))


def awaited(db: Database, model: str, since: float) -> list[Sent]:
    """A model's requests that are under way or not delivered before the time `since`, without their replies."""
    query = """SELECT key, batch, rows FROM batch_requests JOIN batches ON batch = name
        WHERE model = ? AND coalesce(delivered >= ?, 1)"""
    return [Sent(*row) for row in db.read(query, (model, since))]


def results(db: Database, name: str, since: float) -> list[Sent]:
    query = "SELECT * FROM batch_requests WHERE batch = ? AND status NOTNULL AND coalesce(delivered >= ?, 1)"
    return [Sent(*row) for row in db.read(query, (name, since))]


def mark_delivered(db: Database, requests: Iterable[Sent]) -> None:
    """Their answers are in the store, so a later job that asks the same wants a new one."""
    now = time()
    with db.changing() as connection:
        connection.execute("BEGIN IMMEDIATE")
        connection.executemany(
            "UPDATE batch_requests SET delivered = ? WHERE key = ? AND batch = ? AND delivered IS NULL",
            [(now, request.key, request.batch) for request in requests],
        )
        connection.execute("DELETE FROM batch_requests WHERE delivered < ?", (now - _KEEP_DELIVERED,))
