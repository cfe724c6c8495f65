"""Budgets that several processes share through the store: an agent's, and that of a whole kernel or script."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable
from time import time
from typing import Any
from weakref import WeakSet

from rig_nb_providers.types.model import Model

from ..runtime import processes, settings, state
from ..store import notes
from ..store.database import database
from ..store.rows import insert
from .budgets import Budget

_OTHERS = "SELECT total(value) FROM notes WHERE kind = ? AND key != ?"


class SharedBudget(Budget):
    """A budget that holds for all its copies together, such as those that a fork or a pickle makes.

    Once there are copies, each keeps a note of what it has spent and reserved, and checks the others' at each
    attempt. `_inherited` is the part of `spent` that came with the copy, and `_elsewhere` is the others' total.
    """

    def __init__(self, limit: float) -> None:
        super().__init__(limit)
        self._kind, self._copy = f"spending {os.urandom(8).hex()}", "original"
        self._inherited = self._elsewhere = 0.0
        self._has_copies = False
        _budgets.add(self)

    def __getstate__(self) -> dict[str, Any]:
        self._share()
        return super().__getstate__()

    def __setstate__(self, kept: dict[str, Any]) -> None:
        super().__setstate__(kept)
        self._become_copy()
        _budgets.add(self)

    def _share(self) -> None:
        if not self._has_copies:
            self._has_copies = True
            if self.spent or self._reserved:
                self._publish()
                database().flush()

    def _become_copy(self) -> None:
        self._elsewhere += self.spent - self._inherited
        self._inherited, self._copy = self.spent, os.urandom(8).hex()

    @property
    def left(self) -> float:
        return self.limit - (self.spent - self._inherited) - self._elsewhere

    def try_reserve(self, most: float) -> bool:
        return not self._has_copies and super().try_reserve(most)

    async def reserve(self, model: Model, most: float, ahead: Callable[[], float]) -> None:
        if self._has_copies:  # the others may have given back what they had reserved
            self._take_in(await database().aread(_OTHERS, (self._kind, self._copy)))
        await super().reserve(model, most, ahead)
        try:
            if most and self._has_copies and not await asyncio.to_thread(self._claim):
                await self._at_the_edge(model, most, ahead)
        except BaseException:
            self.settle(most, 0.0)
            raise

    def _claim(self) -> bool:
        """Write this copy's note, and say whether all together are still within the budget."""
        with database().changing() as connection:
            connection.execute("BEGIN IMMEDIATE")
            insert(connection, "notes", [(self._kind, self._copy, self._taken, time())])
            self._take_in(connection.execute(_OTHERS, (self._kind, self._copy)).fetchall())
        return self._reserved <= self.left

    def _take_in(self, totals: list[Any]) -> None:
        """What was inherited counts even in a store that has no note of it."""
        for (total,) in totals:
            self._elsewhere = max(total, self._inherited)

    @property
    def _taken(self) -> str:
        return repr(self.spent - self._inherited + self._reserved)

    def settle(self, reserved: float, cost: float) -> None:
        super().settle(reserved, cost)
        self._publish()

    def charge(self, name: str, cost: float) -> None:
        super().charge(name, cost)
        self._publish()

    def _publish(self) -> None:
        if self._has_copies:
            notes.put(database(), self._kind, self._copy, self._taken)


_budgets: WeakSet[SharedBudget] = WeakSet()


def _share_all() -> None:
    for budget in list(_budgets):
        budget._share()


def _copy_all() -> None:
    for budget in list(_budgets):
        budget._become_copy()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_share_all, after_in_child=_copy_all)


class ProcessBudget(SharedBudget):
    """The configured budget. Each process of a family makes its own copy, so its note is always kept."""

    _advice = "Raise it with rig.configure(budget=...) to go on."

    def __init__(self, limit: float) -> None:
        super().__init__(limit)
        self._kind, self._copy = f"spending {processes.family()}", f"{os.getpid()} {time()}"
        self._db = database()

    def refresh(self, limit: float) -> None:
        self.limit, self.spent = limit, max(self.spent, state.current.spent)
        self._db, self._has_copies = database(), processes.has_company()
        self._take_in(self._db.read(_OTHERS, (self._kind, self._copy)))
        self._publish()

    def _publish(self) -> None:
        notes.put(self._db, self._kind, self._copy, self._taken)


def process_budget() -> ProcessBudget | None:
    """The configured budget, up to date with what the family has spent."""
    if (limit := settings.budget()) is None:
        return None
    budget: ProcessBudget = state.current.budget or ProcessBudget(limit)
    state.current.budget = budget
    budget.refresh(limit)
    return budget
