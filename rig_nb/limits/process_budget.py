"""The budget of a whole kernel or script, which its worker processes share through the store."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable
from time import time

from rig_nb_providers.types.model import Model

from ..runtime import processes, settings, state
from ..store import notes
from ..store.database import database
from ..store.rows import insert
from .budgets import Budget

_OTHERS = "SELECT total(value) FROM notes WHERE kind = ? AND key != ?"


class ProcessBudget(Budget):
    """Each process keeps a note of what it has spent and reserved. A worker checks the others' at each attempt."""

    _advice = "Raise it with rig.configure(budget=...) to go on."

    def __init__(self, limit: float) -> None:
        super().__init__(limit)
        self._db, self._elsewhere = database(), 0.0
        self._note = f"spending {processes.family()}", f"{os.getpid()} {time()}"

    @property
    def left(self) -> float:
        return self.limit - self.spent - self._elsewhere

    def refresh(self, limit: float) -> None:
        self.limit, self.spent = limit, max(self.spent, state.current.spent)
        self._elsewhere = next(iter(self._db.read(_OTHERS, self._note)), (self._elsewhere,))[0]
        self._publish()

    def try_reserve(self, most: float) -> bool:
        return not processes.is_worker() and super().try_reserve(most)

    async def reserve(self, model: Model, most: float, ahead: Callable[[], float]) -> None:
        await super().reserve(model, most, ahead)
        try:
            if most and processes.is_worker() and not await asyncio.to_thread(self._claim):
                await self._at_the_edge(model, most, ahead)
        except BaseException:
            self.settle(most, 0.0)
            raise

    def _claim(self) -> bool:
        """Write this process's note, and say whether the family is still within the budget."""
        with self._db.changing() as connection:
            connection.execute("BEGIN IMMEDIATE")
            insert(connection, "notes", [(*self._note, repr(self.spent + self._reserved), time())])
            self._elsewhere = connection.execute(_OTHERS, self._note).fetchone()[0]
        return self._reserved <= self.left

    def settle(self, reserved: float, cost: float) -> None:
        super().settle(reserved, cost)
        self._publish()

    def charge(self, name: str, cost: float) -> None:
        super().charge(name, cost)
        self._publish()

    def _publish(self) -> None:
        notes.put(self._db, *self._note, repr(self.spent + self._reserved))


def process_budget() -> ProcessBudget | None:
    """The configured budget, up to date with what the family has spent."""
    if (limit := settings.budget()) is None:
        return None
    budget: ProcessBudget = state.current.budget or ProcessBudget(limit)
    state.current.budget = budget
    budget.refresh(limit)
    return budget
