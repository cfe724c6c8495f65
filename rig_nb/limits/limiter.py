"""Every request of a call or job passes one limiter, which holds it to the user's limits on money and rate."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from time import monotonic
from typing import Any

from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.events import Event, Listener, Retrying
from rig_nb_providers.types.model import CallOptions, Model
from rig_nb_providers.types.request import CompletionRequest
from rig_nb_providers.types.response import CompletionResponse, Usage
from rig_nb_providers.types.tokens import estimate_tokens, most_tokens

from ..inputs.arguments import is_number
from ..results.dry_run import Forecast
from ..results.run import may_be_billed
from ..runtime import cell
from .budgets import Budget, Limit, SoftLimit

_DEFAULT_CAP = 8192
_LEAST_CAP = 16
_SHORT_ANSWER = 256
_OUTPUT_PARAMS = {"n", "best_of", "candidatecount", "maxtokens", "maxcompletiontokens", "maxoutputtokens"}


def limit_for(budget: float | Budget | None) -> Limit:
    """The user's budget, or else the cell's soft limit. Outside IPython each call has its own."""
    if budget is not None:
        return budget if isinstance(budget, Budget) else Budget(budget)
    running = cell.current()
    if running.soft_limit is None and cell.shell() is not None:
        running.soft_limit = SoftLimit()
    return running.soft_limit or SoftLimit()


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

    A job's limiter is `bulk`, and is told its `usual_input`, which saves counting each row. `shares` is how
    many requests with no output cap divide what is left of a budget.
    """

    def __init__(
        self,
        limit: Limit,
        *,
        rpm: float | None = None,
        tpm: float | None = None,
        bulk: bool = False,
        shares: int = 1,
        check_stopped: Callable[[], None] = lambda: None,
    ) -> None:
        self.bulk, self._shares = bulk, shares
        self.budget = limit if isinstance(limit, Budget) and limit.limit < math.inf else None
        self.soft_limit = limit if isinstance(limit, SoftLimit) else None
        self.rpm = None if rpm is None else Rate("rpm", rpm)
        self.tpm = None if tpm is None else Rate("tpm", tpm)
        self.check_stopped = check_stopped
        self.usual_input = self.last_output = 0
        # A request waits for these limits while it holds a place at the endpoint, which other jobs share.
        # The line lets only one request of this job do so at a time.
        self.line = asyncio.Lock() if self.budget or self.rpm or self.tpm else None

    async def confirm_estimate(self, work: Sequence[Forecast]) -> None:
        if self.soft_limit:
            await self.soft_limit.confirm_estimate(work)

    def capped(self, model: Model, request: CompletionRequest) -> CompletionRequest:
        """Under a budget, a request must have an output cap. One without gets what the budget can pay for."""
        prices = model.info.prices
        if not self.budget or not prices or not prices.output:
            return request
        if name := _output_param(request.additional_params):
            raise InputError(
                f"The parameter {name!r} would escape the budget. Use max_tokens or repeat instead."
            )
        if request.max_tokens:
            return request
        left, for_input = self.budget.limit - self.budget.spent, _most(model, request, 0)
        per_token = (_most(model, request, 1) - for_input) * 1.001
        affordable = int((left / self._shares - for_input) / per_token)
        # Where it can, it leaves half for a second attempt, or for another request at the same time.
        cap = min(affordable, max(int((left / 2 - for_input) / per_token), _SHORT_ANSWER))
        return replace(
            request, max_tokens=max(min(cap, model.info.output_tokens or _DEFAULT_CAP), _LEAST_CAP)
        )

    async def complete(
        self,
        model: Model,
        request: CompletionRequest,
        on_event: Listener,
        streamed: bool,
        on_attempt: Callable[[], None],
    ) -> tuple[CompletionResponse, float | None]:
        """The model's response, and its cost."""
        ticket = _Ticket(self, model, request, on_event, on_attempt)
        if not self.bulk:
            await self.confirm_estimate(
                [Forecast(model, Usage(ticket.input_tokens, request.max_tokens or 0))]
            )
        if self.line:
            await self.line.acquire()
            ticket.in_line = True
        try:
            response = await model.complete(
                request, CallOptions(ticket.hear, streamed, ticket.admit, self.bulk)
            )
        except BaseException as error:
            ticket.failed(error)
            raise
        cost = model.info.cost(response.usage)
        ticket.answered(response.usage, cost)
        return response, cost


class _Ticket:
    """What one attempt at a request holds of a limiter's limits."""

    def __init__(
        self,
        limiter: Limiter,
        model: Model,
        request: CompletionRequest,
        on_event: Listener,
        on_attempt: Callable[[], None],
    ) -> None:
        self._limiter, self._model, self._request = limiter, model, request
        self._on_event, self._on_attempt = on_event, on_attempt
        self.input_tokens = limiter.usual_input or estimate_tokens(request)
        self._reserved: float | None = None
        self._tokens = 0
        self.in_line = False

    async def admit(self) -> None:
        limiter = self._limiter
        limiter.check_stopped()
        if limiter.line:
            await self._wait_in_line()
        if limiter.soft_limit:
            most = SoftLimit.worth(
                self._model, Usage(self.input_tokens, self._request.max_tokens or _DEFAULT_CAP)
            )
            await limiter.soft_limit.reserve(self._model, most)
            self._reserved = most
        limiter.check_stopped()
        self._on_attempt()

    async def _wait_in_line(self) -> None:
        limiter, request = self._limiter, self._request
        if limiter.budget:
            most = _most(self._model, request, request.max_tokens or 0)
            await limiter.budget.reserve(self._model, most)
            self._reserved = most
        if limiter.tpm:
            self._tokens = estimate_tokens(request) + limiter.last_output
            await limiter.tpm.take(self._tokens)
        if limiter.rpm:
            await limiter.rpm.take(1)
        self._leave_line()

    def hear(self, event: Event) -> None:
        # Settled now, not at the next attempt: those who wait for the money may hold every place till then.
        if type(event) is Retrying:
            self.failed(event.error)
        self._on_event(event)

    def answered(self, usage: Usage, cost: float | None) -> None:
        limiter = self._limiter
        if limiter.tpm and usage.input_tokens:
            limiter.tpm.correct(usage.total_tokens - self._tokens)
            limiter.last_output = usage.output_tokens
        if limiter.soft_limit and cost is None:
            counted = usage if usage.input_tokens else Usage(self.input_tokens, self._request.max_tokens or 0)
            cost = SoftLimit.worth(self._model, counted)
        self._release(cost)

    def failed(self, error: BaseException) -> None:
        """An attempt that broke off may have been billed, so a budget keeps what was reserved for it."""
        self._release(None if self._limiter.budget and may_be_billed(error) else 0.0)

    def _release(self, cost: float | None) -> None:
        limit, reserved, self._reserved = (
            self._limiter.budget or self._limiter.soft_limit,
            self._reserved,
            None,
        )
        if limit and reserved is not None:
            limit.settle(reserved, reserved if cost is None else cost)
        if self.in_line:
            self._leave_line()

    def _leave_line(self) -> None:
        if self.in_line and self._limiter.line:
            self.in_line = False
            self._limiter.line.release()


def _most(model: Model, request: CompletionRequest, output_tokens: int) -> float:
    assert model.info.prices
    return model.info.prices.most(most_tokens(request, model.info.context_tokens), output_tokens)


def _output_param(params: dict[str, Any]) -> str | None:
    for name, value in params.items():
        if name.replace("_", "").lower() in _OUTPUT_PARAMS and value != 1:
            return name
        if isinstance(value, dict) and (inner := _output_param(value)):
            return inner
    return None
