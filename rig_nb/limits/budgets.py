"""Limits on what is spent: the user's budget, or the default soft limit."""

from __future__ import annotations

import asyncio
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from rig_nb_providers.types.costs import dollars
from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.response import Usage

from ..errors import BudgetExceeded
from ..results.dry_run import Forecast
from ..runtime import caller, settings

if TYPE_CHECKING:
    from rig_nb_providers.types.model import Model

ASK_AT_DOLLARS = 10.0
ASK_AT_TOKENS = 5_000_000
_TOKEN_WORTH = ASK_AT_DOLLARS / ASK_AT_TOKENS


class Limit(ABC):
    """Each attempt reserves the most that it may cost, and waits while others hold too much for that."""

    def __init__(self, limit: float) -> None:
        self.limit, self.spent = limit, 0.0
        self._dearest = 0.0  # of the attempts so far
        self._charges: dict[str, float] = {}
        self._reset()

    def _reset(self) -> None:
        self._reserved, self._holders, self._waiters = 0.0, 0, 0
        self._line, self._settled = asyncio.Lock(), asyncio.Event()
        _limits.add(self)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_line", "_settled")}

    def __setstate__(self, kept: dict[str, Any]) -> None:
        vars(self).update(kept)
        self._reset()

    @property
    def left(self) -> float:
        return self.limit - self.spent

    @property
    def unreserved(self) -> float:
        return self.left - self._reserved

    def try_reserve(self, most: float) -> bool:
        """Reserve this much if there is room for it now."""
        if self._waiters or not self._fits(most):
            return False
        self._reserved += most
        self._holders += 1
        return True

    async def reserve(self, model: Model, most: float, ahead: Callable[[], float]) -> None:
        """`ahead` gives what the rest of the job is likely to cost."""
        self._waiters += 1
        try:
            async with self._line:
                while self._holders and not self._fits(most):
                    self._settled.clear()
                    await self._settled.wait()
                if not self._fits(most):
                    await self._at_the_edge(model, most, ahead)
        finally:
            self._waiters -= 1
        self._reserved += most
        self._holders += 1

    def _fits(self, most: float) -> bool:
        return self._reserved + most <= self.left

    @abstractmethod
    async def _at_the_edge(self, model: Model, most: float, ahead: Callable[[], float]) -> None:
        """Nothing is in flight, and the next request could pass the limit. Raise unless it may go."""

    def settle(self, reserved: float, cost: float) -> None:
        self._holders -= 1
        self._reserved = self._reserved - reserved if self._holders else 0.0
        self.spent += cost
        if cost > self._dearest:
            self._dearest = cost
        if self._waiters:
            self._settled.set()

    def charge(self, name: str, cost: float) -> None:
        """Count this as spent, in place of what was charged under the same name before."""
        self.spent += cost - self._charges.get(name, 0.0)
        self._charges[name] = cost
        self._settled.set()


_limits: WeakSet[Limit] = WeakSet()


def _drop_reservations() -> None:
    """A forked child has none of its parent's requests in flight, and must not wait for them."""
    for limit in list(_limits):
        limit._reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_drop_reservations)


class Budget(Limit):
    """A hard limit."""

    _advice = "Raise the budget to go on."

    def __init__(self, limit: float) -> None:
        super().__init__(settings.checked_budget(limit))

    def check_priced(self, model: Model) -> None:
        if model.info.prices is None and self.limit < math.inf:
            raise InputError(
                f"A budget needs a price, and none is known for {model.id}. "
                "Give one with rig.model(..., prices=rig.Prices(input=..., output=...)) or like=..."
            )

    def _fits(self, most: float) -> bool:
        return not most or super()._fits(most)

    async def _at_the_edge(self, model: Model, most: float, ahead: Callable[[], float]) -> None:
        raise BudgetExceeded(
            f"The next request could cost {dollars(most)}, and {dollars(max(self.left, 0))} is left of the "
            f"budget of {dollars(self.limit)}. {self._advice}"
        )


class SoftLimit(Limit):
    """The limit when there is no budget: the user is asked before it is likely to be passed.

    Tokens of a remote model with no price count at a nominal worth, so that one sum serves both limits.
    """

    def __init__(self, *, shares: int = 1, may_ask: bool = True) -> None:
        super().__init__(ASK_AT_DOLLARS / shares)
        self._may_ask, self._asking = may_ask, asyncio.Lock()
        self._declined = False

    @staticmethod
    def worth(model: Model, usage: Usage) -> float:
        if prices := model.info.prices:
            return prices.cost(usage)
        return usage.total_tokens * _TOKEN_WORTH if model.is_remote else 0.0

    def _fits(self, most: float) -> bool:
        """Estimates can be far too low, so each request counts for no less than the dearest so far."""
        left = self.limit - self.spent
        return not most or (self._reserved + most <= left and (self._holders + 1) * self._dearest <= left)

    async def _at_the_edge(self, model: Model, most: float, ahead: Callable[[], float]) -> None:
        if self._dearest > self.left:
            await self._allow(model, max(self._dearest, ahead()))

    async def confirm_estimate(self, work: Sequence[Forecast], details: str = "") -> None:
        """Before work of about this size. `details` go with the question."""
        worths = [item.cost_usd or self.worth(item.model, item.each) * item.requests for item in work]
        if any(worths) and sum(worths) > self.left:
            await self._allow(work[worths.index(max(worths))].model, sum(worths), details)

    async def _allow(self, model: Model, ahead: float, details: str = "") -> None:
        """Get leave to spend `ahead` more, and half as much again in all before the next question."""
        async with self._asking:
            if (total := self.spent + ahead) <= self.limit:
                return
            if model.info.prices:
                size = f"cost about {dollars(total)}"
                remedy = f"Set a budget (--budget {math.ceil(total * 1.5)}) to allow it."
            else:
                size = f"use about {total / _TOKEN_WORTH:,.0f} tokens of {model.id}, whose price is unknown"
                remedy = "Give the model prices and set a budget, or pass --budget inf."
            if self._may_ask and not self._declined:
                if await caller.confirm(f"{details}\nThis would {size}. Go on?".lstrip()):
                    self.limit = max(total * 1.5, total + ASK_AT_DOLLARS)
                    return
                self._declined = True
            raise BudgetExceeded(f"Stopped, as this would {size}. {remedy}\n{details}".rstrip())
