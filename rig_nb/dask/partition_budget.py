"""A partition's share of the budget, which holds over all attempts at the partition on one host."""

from __future__ import annotations

import asyncio
from collections.abc import Callable

from rig_nb_providers.types.model import Model

from ..limits.budgets import Budget
from ..store import notes
from ..store.database import database

_KIND = "spending of a partition"
_STEP = 0.05  # of the share


class PartitionBudget(Budget):
    """Money is noted in the store, a step at a time, before it is reserved. So a worker that is killed leaves a
    note that covers all that it may have been billed for."""

    def __init__(self, share: float, name: str) -> None:
        super().__init__(share)
        self._db, self._name, self._noting = database(), name, asyncio.Lock()
        noted = notes.get(self._db, _KIND, name)
        self.spent = self._noted = float(noted.value) if noted else 0.0

    def try_reserve(self, most: float) -> bool:
        return self.spent + self._reserved + most <= self._noted and super().try_reserve(most)

    async def reserve(self, model: Model, most: float, ahead: Callable[[], float]) -> None:
        await super().reserve(model, most, ahead)
        try:
            async with self._noting:
                if (taken := self.spent + self._reserved) > self._noted:
                    await asyncio.to_thread(self._note, min(taken + _STEP * self.limit, self.limit))
        except BaseException:
            self.settle(most, 0.0)
            raise

    def close(self) -> None:
        """Give back what was noted and not spent."""
        self._note(self.spent + self._reserved)

    def _note(self, amount: float) -> None:
        notes.put(self._db, _KIND, self._name, repr(amount))
        self._db.flush()
        self._noted = amount
