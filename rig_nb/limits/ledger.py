"""The one place where every attempt of every verb is admitted, reserved and settled.

An attempt ends as billed, not billed or perhaps billed. The last is counted at an unknown cost, and a budget
keeps all that was reserved for it.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Protocol

from rig_nb_providers.types.errors import ProviderError, RigError
from rig_nb_providers.types.events import Event, Listener, Retrying
from rig_nb_providers.types.info import FREE
from rig_nb_providers.types.model import CallOptions, Model
from rig_nb_providers.types.request import MAX_PAUSES, CompletionRequest
from rig_nb_providers.types.response import CompletionResponse, Usage

from ..results.dry_run import Forecast
from ..results.spend import Spend
from ..runtime import state
from ..store.log import Account
from .budgets import SoftLimit
from .limiter import Limiter


class _Counted(Protocol):
    @property
    def usage(self) -> Usage: ...


class _NoRoom(Exception):
    """A retry needs money that others hold. It gives up its place at the endpoint to wait, as they may need that."""


class Attempts:
    """All the attempts at one request. `spend` has their count and cost, and `account` their tokens too.

    `on_attempt` is called as each is sent, and may forbid it by raising.
    """

    __slots__ = (
        "_account",
        "_in_line",
        "_likely",
        "_limiter",
        "_model",
        "_most",
        "_on_attempt",
        "_on_event",
        "_reserved",
        "_tokens",
        "_total",
        "spend",
    )

    def __init__(
        self,
        limiter: Limiter,
        account: Account,
        model: Model,
        on_event: Listener | None = None,
        on_attempt: Callable[[], None] | None = None,
    ) -> None:
        self._limiter, self._account, self._model = limiter, account, model
        self._on_event, self._on_attempt = on_event, on_attempt
        self._reserved = self._in_line = False
        self.spend = Spend()

    def complete(self, request: CompletionRequest, *, streamed: bool) -> Awaitable[CompletionResponse]:
        likely, most = self._limiter.estimate(self._model, request)
        return self.send(partial(self._model.complete, request), likely, most, streamed)

    async def resume(
        self, request: CompletionRequest, answer: CompletionResponse, *, streamed: bool
    ) -> CompletionResponse:
        """The whole of an answer that the provider paused. Each part is billed alone."""
        for _ in range(MAX_PAUSES):
            answer = answer.joined(await self.complete(request.resumed(answer), streamed=streamed))
            if not answer.paused:
                return answer
        raise ProviderError(
            "bad_response", f"{self._model.id} paused its answer more than {MAX_PAUSES} times."
        )

    async def send[T: _Counted](
        self,
        call: Callable[[CallOptions], Awaitable[T]],
        likely: Usage,
        most: float,
        streamed: bool = False,
    ) -> T:
        """Carry out `call`, each attempt of which takes about `likely` tokens and costs `most` dollars at most."""
        limiter, model = self._limiter, self._model
        self._likely, self._most = likely, most
        job = limiter if limiter.bulk else None
        if not job and limiter.soft_limit and most > limiter.soft_limit.left:
            await limiter.confirm_estimate([Forecast(model, likely)])
        options = CallOptions(self._hear, streamed, self._admit, limiter.bulk, job)
        while True:
            try:
                if limiter.check_stopped:
                    limiter.check_stopped()
                if not self._try_reserve():
                    await self._reserve()
                if limiter.line:
                    await limiter.line.acquire()
                    self._in_line = True
                if not model.awaits_admit:
                    await self._admit()
                result = await call(options)
            except _NoRoom:
                continue
            except BaseException as error:
                self._failed(error)
                raise
            else:
                if self.spend.in_flight:  # a model may need no request
                    usage = result.usage
                    if limiter.tpm and usage.input_tokens:
                        limiter.tpm.correct(usage.total_tokens - self._tokens)
                        limiter.last_output = usage.output_tokens
                    self._billed(usage, model.info.cost(usage, getattr(result, "billing", None)))
                return result
            finally:
                if self._reserved:
                    self._release(0.0)
                if self._in_line:
                    self._leave_line()

    def _try_reserve(self) -> bool:
        limits = self._limiter.limits
        for limit in limits:
            if not limit.try_reserve(self._most):
                for other in limits[: limits.index(limit)]:
                    other.settle(self._most, 0.0)
                return False
        self._reserved = True
        return True

    async def _reserve(self) -> None:
        limits, held = self._limiter.limits, 0
        try:
            for limit in limits:
                await limit.reserve(self._model, self._most, self._limiter.ahead)
                held += 1
        except BaseException:
            for limit in limits[:held]:
                limit.settle(self._most, 0.0)
            raise
        self._reserved = True

    async def _admit(self) -> None:
        limiter = self._limiter
        if self.spend.in_flight:  # admitted already, for a model that then passes the options on to another
            return
        if not (self._reserved or self._try_reserve()):
            raise _NoRoom
        if limiter.line:
            self._tokens = self._likely.input_tokens + limiter.last_output
            if limiter.tpm:
                await limiter.tpm.take(self._tokens)
            if limiter.rpm:
                await limiter.rpm.take(1)
            self._leave_line()
        if limiter.check_stopped:
            limiter.check_stopped()
        if self._on_attempt:
            self._on_attempt()
        self._total = self._account.of(self._model.id)
        for spend in (self.spend, self._total):
            spend.requests += 1
            spend.in_flight += 1
        self._account.changed()

    def _hear(self, event: Event) -> None:
        if type(event) is Retrying:
            self._failed(event.error)
        if self._on_event:
            self._on_event(event)

    def _failed(self, error: BaseException) -> None:
        """An attempt that was not billed keeps its reservation for the next."""
        if not self.spend.in_flight:
            return
        if error.may_be_billed if isinstance(error, ProviderError) else not isinstance(error, RigError):
            self._billed(Usage(), 0.0 if self._model.info.prices == FREE else None)
            return
        reached = getattr(error, "status", None) is not None
        for spend in (self.spend, self._total):
            spend.in_flight -= 1
            spend.unbilled += reached
            spend.requests -= not reached
        self._account.changed()

    def _billed(self, usage: Usage, cost: float | None) -> None:
        self.spend.settle(cost)
        self._total.settle(cost)
        self._total.usage += usage
        self._account.changed()
        if cost is None and self._limiter.budget:
            cost = self._most
        elif cost is None:
            cost = SoftLimit.worth(self._model, usage if usage.input_tokens else self._likely)
        self._limiter.spent += cost
        if self._model.info.prices:
            state.current.spent += cost
        self._release(cost)

    def _release(self, cost: float) -> None:
        if self._reserved:
            self._reserved = False
            for limit in self._limiter.limits:
                limit.settle(self._most, cost)

    def _leave_line(self) -> None:
        if self._in_line and self._limiter.line:
            self._in_line = False
            self._limiter.line.release()
