"""The user's limits on money and rate, as they hold for one call or job."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from time import monotonic
from typing import Any

from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.model import Model
from rig_nb_providers.types.request import CompletionRequest
from rig_nb_providers.types.response import Usage
from rig_nb_providers.types.tokens import estimate_tokens

from ..inputs.arguments import is_number
from ..results.dry_run import Forecast
from ..runtime import cell
from ..runtime.cell_run import CellRun
from .budgets import Budget, Limit, SoftLimit
from .cell_limit import CellLimit
from .process_budget import process_budget

DEFAULT_CAP = 8192
_LEAST_CAP = 16
_SHORT_ANSWER = 256
_OUTPUT_PARAMS = {"n", "best_of", "candidatecount", "maxtokens", "maxcompletiontokens", "maxoutputtokens"}


def limit_for(budget: float | Budget | None, running: CellRun | None = None) -> Limit:
    """The user's budget, or else the soft limit of the cell, which outside IPython is the whole process."""
    if budget is not None:
        return budget if isinstance(budget, Budget) else Budget(budget)
    running = running or cell.current()
    limit: CellLimit = running.soft_limit or CellLimit(running.token)
    running.soft_limit = limit
    limit.refresh()
    return limit


class Rate:
    """Spaces things out evenly, at so many a minute."""

    def __init__(self, name: str, per_minute: float) -> None:
        if not is_number(per_minute) or not per_minute > 0:
            raise InputError(f"{name} is a number above 0, not {per_minute!r}.")
        self._spacing, self._free_at = 60 / per_minute, 0.0

    async def take(self, amount: float) -> None:
        while (early := self._free_at - monotonic()) > 0:
            await asyncio.sleep(early)
        # Counting from a moment ago makes up for a timer that fired late.
        self._free_at = max(self._free_at, monotonic() - 0.005) + amount * self._spacing

    def correct(self, amount: float) -> None:
        self._free_at += amount * self._spacing


class Limiter:
    """Limits on money and rate. `check_stopped` is called before each attempt, and may forbid it by raising.

    A job's limiter is `bulk`. It is told its `usual_input`, which saves counting each row, and `share_done`
    gives the share of its requests that have been made. `shares` is how many requests with no output cap
    divide what is left of a budget.
    """

    def __init__(
        self,
        limit: Limit,
        *,
        rpm: float | Rate | None = None,
        tpm: float | Rate | None = None,
        bulk: bool = False,
        shares: int = 1,
        check_stopped: Callable[[], None] | None = None,
        share_done: Callable[[], float] | None = None,
    ) -> None:
        self.bulk, self.check_stopped, self._shares, self._share_done = (
            bulk,
            check_stopped,
            shares,
            share_done,
        )
        whole = process_budget()
        self.soft_limit = limit if whole is None and isinstance(limit, SoftLimit) else None
        self.budgets = [] if self.soft_limit else _finite_budgets(limit, whole)
        self.budget = self.budgets[0] if self.budgets else None
        self.limits: Sequence[Limit] = [self.soft_limit] if self.soft_limit else self.budgets
        self.rpm = rpm if rpm is None or isinstance(rpm, Rate) else Rate("rpm", rpm)
        self.tpm = tpm if tpm is None or isinstance(tpm, Rate) else Rate("tpm", tpm)
        self.usual_input = self.last_output = 0
        self.spent = 0.0
        self._usual: tuple[tuple[Model, int, int | None], Usage, float] | None = None
        # A request waits for a rate ceiling while it holds a place at the endpoint, which other jobs share.
        # The line lets only one request of this job do so at a time.
        self.line = asyncio.Lock() if self.rpm or self.tpm else None

    @property
    def room(self) -> float:
        """The dollars that are left under the budgets."""
        return min([budget.left for budget in self.budgets], default=math.inf)

    @property
    def unreserved(self) -> float:
        """The same, less what requests in flight have reserved."""
        return min([budget.unreserved for budget in self.budgets], default=math.inf)

    def ahead(self) -> float:
        """What the rest of the job will cost at the rate so far."""
        done = self._share_done() if self._share_done else 0
        return self.spent * (1 - done) / done if done else 0.0

    def estimate(self, model: Model, request: CompletionRequest) -> tuple[Usage, float]:
        """The tokens that an attempt is likely to take, and the dollars to reserve for it."""
        cap, input_tokens = (
            request.max_tokens,
            (not self.tpm and self.usual_input) or estimate_tokens(request),
        )
        if not (usual := self._usual) or usual[0] != (model, input_tokens, cap):
            worth = SoftLimit.worth(model, Usage(input_tokens, cap or DEFAULT_CAP))
            usual = self._usual = (model, input_tokens, cap), Usage(input_tokens, cap or 0), worth
        return usual[1], (model.info.most_cost(request, cap or 0) or 0.0) if self.budget else usual[2]

    def charge(self, name: str, most: float, likely: float) -> None:
        """Count as spent what is too long in coming to wait for, such as a batch. A name's last charge stands."""
        for limit in self.limits:
            limit.charge(name, likely if limit is self.soft_limit else most)

    async def confirm_estimate(self, work: Sequence[Forecast], details: str = "") -> None:
        if self.soft_limit:
            await self.soft_limit.confirm_estimate(work, details)

    def capped(self, model: Model, request: CompletionRequest) -> CompletionRequest:
        """Under a budget, a request must have an output cap. One without gets what the budget can pay for."""
        info = model.info
        if not self.budget or not info.prices or not info.prices.output:
            return request
        if name := _output_param(request.additional_params):
            raise InputError(
                f"The parameter {name!r} would escape the budget. Use max_tokens or repeat instead."
            )
        if request.max_tokens:
            return request
        left, for_input = self.room, info.most_cost(request, 0) or 0.0
        per_token = ((info.most_cost(request, 1) or 0.0) - for_input) * 1.001
        affordable = int((left / self._shares - for_input) / per_token)
        # Where it can, it leaves half for a second attempt, or for another request at the same time.
        cap = min(affordable, max(int((left / 2 - for_input) / per_token), _SHORT_ANSWER))
        cap = max(min(cap, info.output_tokens or DEFAULT_CAP), _LEAST_CAP)
        return replace(request, max_tokens=cap, added=request.added | {"max_tokens"})


def _finite_budgets(*limits: Limit | None) -> list[Budget]:
    return [each for each in limits if isinstance(each, Budget) and each.limit < math.inf]


def _output_param(params: dict[str, Any]) -> str | None:
    for name, value in params.items():
        if name.replace("_", "").lower() in _OUTPUT_PARAMS and value != 1:
            return name
        if isinstance(value, dict) and (inner := _output_param(value)):
            return inner
    return None
