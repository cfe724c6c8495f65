"""The soft limit of one run of a cell, or of a script, which its worker processes share through the store."""

from __future__ import annotations

import os
from collections.abc import Callable
from math import inf
from time import monotonic

from rig_nb_providers.types.model import Model

from ..results.tables import Row
from ..runtime import processes
from ..store import notes
from ..store.database import FLUSH_SECONDS, Database, database
from .budgets import ASK_AT_DOLLARS, SoftLimit

_OTHERS = "SELECT value FROM notes WHERE kind = ? AND key != ?"


class CellLimit(SoftLimit):
    """Each process keeps a note of what it has spent under the cell's `token`, and counts the others' as spent.

    The notes are a moment behind, which is close enough for a limit that only leads to a question.
    """

    def __init__(self, token: str) -> None:
        super().__init__()
        self._token, self._elsewhere, self._next_look = token, 0.0, inf
        self._db: Database | None = None  # set once there may be workers

    def refresh(self) -> None:
        """At the start of each call."""
        if processes.may_have_workers():
            self._db = database()
            self._publish()
            if processes.has_started_workers() or processes.is_worker():
                self._next_look = 0.0

    @property
    def _name(self) -> tuple[str, str]:
        return f"soft limit {processes.family()}", str(os.getpid())

    def try_reserve(self, most: float) -> bool:
        return not (most and monotonic() > self._next_look) and super().try_reserve(most)

    async def reserve(self, model: Model, most: float, ahead: Callable[[], float]) -> None:
        if self._db and most and monotonic() > self._next_look:
            self._next_look = monotonic() + FLUSH_SECONDS
            self._take_in(await self._db.aread(_OTHERS, self._name))
        await super().reserve(model, most, ahead)

    def _take_in(self, rows: list[Row]) -> None:
        noted = [value.rpartition(" ") for (value,) in rows]
        total = sum(float(amount) for token, _, amount in noted if token == self._token)
        self.spent, self._elsewhere = self.spent + total - self._elsewhere, total

    def settle(self, reserved: float, cost: float) -> None:
        super().settle(reserved, cost)
        if self._db:
            self._publish()

    def charge(self, name: str, cost: float) -> None:
        super().charge(name, cost)
        self._publish()

    def _publish(self) -> None:
        if self._db and self.spent:
            self._db.put_later(self._put_note)

    def _put_note(self) -> None:
        """What the user has agreed to beyond the usual limit is taken off, so that the others may use it too."""
        own = self.spent - self._elsewhere - (self.limit - ASK_AT_DOLLARS)
        if self._db:
            notes.put(self._db, *self._name, f"{self._token} {own!r}")
