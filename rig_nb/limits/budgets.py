"""Limits on what is spent: the user's budget, or the default soft limit."""

from __future__ import annotations

import asyncio
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rig_nb_providers.types.costs import dollars
from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.response import Usage

from ..errors import BudgetExceeded
from ..inputs.arguments import is_number
from ..results.dry_run import Forecast
from ..runtime import caller

if TYPE_CHECKING:
    from rig_nb_providers.types.model import Model

ASK_AT_DOLLARS = 10.0
ASK_AT_TOKENS = 5_000_000
_TOKEN_WORTH = ASK_AT_DOLLARS / ASK_AT_TOKENS


class Limit(ABC):
    """Each attempt reserves the most that it may cost, and waits while others hold too much for that."""

    def __init__(self, limit: float) -> None:
        self.limit, self.spent = limit, 0.0
        self._reserved, self._holders = 0.0, 0
        self._line, self._settled = asyncio.Lock(), asyncio.Event()

    async def reserve(self, model: Model, most: float) -> None:
        if self._line.locked() or not self._fits(most):
            async with self._line:
                while self._holders and not self._fits(most):
                    self._settled.clear()
                    await self._settled.wait()
                if not self._fits(most):
                    await self._at_the_edge(model, most)
        self._reserved += most
        self._holders += 1

    def _fits(self, most: float) -> bool:
        return self.spent + self._reserved + most <= self.limit

    @abstractmethod
    async def _at_the_edge(self, model: Model, most: float) -> None:
        """Nothing is in flight, and the next request could pass the limit. Raise unless it may go."""

    def settle(self, reserved: float, cost: float) -> None:
        self._holders -= 1
        self._reserved = self._reserved - reserved if self._holders else 0.0
        self.spent += cost
        self._settled.set()


class Budget(Limit):
    """A hard limit."""

    def __init__(self, limit: float) -> None:
        if not is_number(limit) or not limit >= 0:
            raise InputError(f"budget is an amount in dollars, such as 2.50; not {limit!r}.")
        super().__init__(float(limit))

    def check_priced(self, model: Model) -> None:
        if model.info.prices is None and self.limit < math.inf:
            raise InputError(
                f"A budget needs a price, and none is known for {model.id}. "
                "Give one with rig.model(..., prices=rig.Prices(input=..., output=...)) or like=..."
            )

    async def _at_the_edge(self, model: Model, most: float) -> None:
        raise BudgetExceeded(
            f"The next request could cost {dollars(most)}, and {dollars(self.limit - self.spent)} is left of the "
            f"budget of {dollars(self.limit)}. Raise the budget to go on."
        )


class SoftLimit(Limit):
    """The limit when there is no budget: the user is asked before it is likely to be passed.

    Tokens of a remote model with no price count at a nominal worth, so that one sum serves both limits.
    """

    def __init__(self, *, shares: int = 1, may_ask: bool = True) -> None:
        super().__init__(ASK_AT_DOLLARS / shares)
        self._may_ask, self._asking = may_ask, asyncio.Lock()
        self._dearest = 0.0
        self._refusal: str | None = None

    @staticmethod
    def worth(model: Model, usage: Usage) -> float:
        if prices := model.info.prices:
            return prices.cost(usage)
        return usage.total_tokens * _TOKEN_WORTH if model.is_remote else 0.0

    def _fits(self, most: float) -> bool:
        """Estimates can be far too low, so each request counts for no less than the dearest so far."""
        return super()._fits(most) and self.spent + (self._holders + 1) * self._dearest <= self.limit

    def settle(self, reserved: float, cost: float) -> None:
        super().settle(reserved, cost)
        if cost > self._dearest:
            self._dearest = cost

    async def _at_the_edge(self, model: Model, most: float) -> None:
        await self._allow(model, self._dearest)

    async def confirm_estimate(self, work: Sequence[Forecast]) -> None:
        """Before work of about this size."""
        worths = [self.worth(item.model, item.each) * item.requests for item in work]
        if any(worths) and self.spent + sum(worths) > self.limit:
            await self._allow(work[worths.index(max(worths))].model, sum(worths))

    async def _allow(self, model: Model, ahead: float) -> None:
        """Get leave to spend `ahead` more, and half as much again in all before the next question."""
        async with self._asking:
            if (total := self.spent + ahead) <= self.limit:
                return
            if self._refusal is None:
                if model.info.prices:
                    size = f"cost about {dollars(total)}"
                    remedy = f"Set a budget (--budget {math.ceil(total * 1.5)}) to allow it."
                else:
                    size = (
                        f"use about {total / _TOKEN_WORTH:,.0f} tokens of {model.id}, whose price is unknown"
                    )
                    remedy = "Give the model prices and set a budget, or pass --budget inf."
                if self._may_ask and await caller.confirm(f"This would {size}. Go on?"):
                    self.limit = max(total * 1.5, total + ASK_AT_DOLLARS)
                    return
                self._refusal = f"Stopped, as this would {size}. {remedy}"
            raise BudgetExceeded(self._refusal)
