"""Gathering one job's requests into batches that fit the provider and the budget, and waiting for them."""

from __future__ import annotations

import asyncio
import os
import weakref
from collections.abc import Iterable
from dataclasses import dataclass, field
from time import monotonic, time
from typing import NamedTuple, cast

from rig_nb_providers.batches.base import Draft
from rig_nb_providers.types.billing import Billing
from rig_nb_providers.types.costs import dollars
from rig_nb_providers.types.errors import Category, ProviderError, RigError
from rig_nb_providers.types.request import CompletionRequest
from rig_nb_providers.types.response import Usage
from rig_nb_providers.types.tokens import estimate_tokens

from ..errors import BudgetExceeded
from ..results.dry_run import Forecast
from ..results.spend import Spend
from ..store import batches
from ..store.batches import BatchRecord, Change, Sent
from .batch_life import BatchKeeper, request_id
from .job import Job

FIRST_POLL, LAST_POLL = 0.5, 60.0  # seconds between looks at a batch, which grow from one to the other
_OFFLINE_PATIENCE = 1800
_MOST_UNSENT = 3
_TICK = 0.1
_IN_BATCH = Billing(batch=True)

_queues: weakref.WeakSet[BatchQueue] = weakref.WeakSet()


class _Line(NamedTuple):
    sent: Sent
    text: bytes
    most_usd: float


@dataclass(slots=True)
class _Outbox:
    """A batch that is still being filled."""

    record: BatchRecord
    path: str
    headers: dict[str, str]
    lines: list[_Line] = field(default_factory=list)
    size: int = 0
    input_tokens: int = 0


class BatchQueue:
    """`batch_of` names the batch of each request that is under way, and `results` has those that are back.

    Batches that an earlier run or another kernel sent are waited for like the job's own.
    """

    def __init__(self, job: Job, keeper: BatchKeeper) -> None:
        self._job, self._keeper, self._db = job, keeper, job.context.replay.db
        self._since = time()
        self.batch_of: dict[bytes, str] = {}
        self.results: dict[bytes, Sent] = {}
        self.watched: dict[str, BatchRecord] = {}
        self._used: dict[bytes, str] = {}
        self._filling: dict[object, _Outbox] = {}
        self._full: list[_Outbox] = []
        self._seen_running: set[str] = set()
        self._most_requests, self._one_at_a_time = keeper.api.most_requests, False
        self._unsent = self._shown = 0
        self._reached: float | None = None
        self._budget_is_full = self._said_budget = False
        _queues.add(self)

    def awaited(self) -> list[Sent]:
        """This model's requests that are in a batch, or whose result nobody has taken."""
        return batches.awaited(self._db, self._keeper.model.id, self._since)

    async def attach(self, requests: Iterable[Sent]) -> None:
        """Wait for these requests, which were sent before. Their batches count against the budget at once."""
        wanted = {each.key: each.batch for each in requests if each.key not in self._used}
        self.batch_of.update(wanted)
        for name in set(wanted.values()) - self.watched.keys():
            record = await asyncio.to_thread(batches.load, self._db, name)
            if record and record.is_for(self._keeper.model):
                self._watch(record)
            else:
                self._forget(name)

    def _watch(self, record: BatchRecord) -> None:
        self.watched[record.name] = record
        self._charge(record)
        self._show_open_cost()

    def _show_open_cost(self) -> None:
        """While requests are at the provider the job's cost is unknown, and must not read as zero."""
        more = sum(record.requests for record in self.watched.values() if not record.has_ended) - self._shown
        self._job.entry.delivered.include(Spend(requests=more, unknown=more))
        self._shown += more

    def _charge(self, record: BatchRecord) -> None:
        self._job.limiter.charge(record.name, record.most_usd, record.likely_usd)

    def _forget(self, name: str) -> None:
        self.batch_of = {key: batch for key, batch in self.batch_of.items() if batch != name}

    def take(self, key: bytes) -> Sent | None:
        if result := self.results.pop(key, None):
            self._used[key] = result.batch
        return result

    def add(self, key: bytes, rows: bytes, request: CompletionRequest) -> str | None:
        """Put a request in a batch, and give its name; or None if it must wait until another batch ends."""
        if self._budget_is_full or (self._one_at_a_time and (self.watched or self._full)):
            return None
        model, api = self._keeper.model, self._keeper.api
        most = (
            model.info.most_cost(request, request.max_tokens or model.info.output_tokens or 0, batch=True)
            or 0
        )
        if most > (room := self._job.limiter.unreserved):
            self._hold_for_budget(most, room)
            return None
        encoded = model.encode(request)
        headers = dict(encoded.headers or {})
        kind = encoded.path, *headers.items()
        outbox = self._filling.get(kind) or self._open(kind, encoded.path, headers)
        text = api.line(request_id(outbox.record.name, key), encoded)
        if len(text) > api.most_bytes:
            message = f"This request has {len(text):,} bytes, and a batch holds {api.most_bytes:,}."
            raise ProviderError("context_length", message)
        if outbox.size + len(text) > api.most_bytes:
            self._full.append(self._filling.pop(kind))
            return self.add(key, rows, request)
        record = outbox.record
        outbox.lines.append(_Line(Sent(key, record.name, rows), text, most))
        outbox.size += len(text) + 1
        record.most_usd += most
        outbox.input_tokens += (tokens := estimate_tokens(request))
        record.likely_usd += model.info.cost(Usage(tokens), _IN_BATCH) or 0
        self._charge(record)
        if len(outbox.lines) >= self._most_requests:
            self._full.append(self._filling.pop(kind))
        self.batch_of[key] = record.name
        return record.name

    def _open(self, kind: object, path: str, headers: dict[str, str]) -> _Outbox:
        model = self._keeper.model
        record = BatchRecord(
            name=f"rig-nb-{os.urandom(6).hex()}",
            run=self._job.entry.id,
            model=model.id,
            base_url=model.endpoint.base_url,
            protocol=model.protocol,
            prices=repr(model.info.prices),
        )
        return self._filling.setdefault(kind, _Outbox(record, path, headers))

    def _hold_for_budget(self, most: float, room: float) -> None:
        """A batch costs less than was reserved for it, so there may be room when one ends, here or in another job."""
        if not any(queue.holds_money for queue in _queues):
            raise BudgetExceeded(
                f"The next request could cost {dollars(most)}, and {dollars(max(room, 0))} is left of the budget. "
                "Raise the budget to go on."
            )
        self._budget_is_full = True
        if not self._said_budget:
            self._said_budget = True
            self._job.notes.append(
                "The budget does not cover the most that all requests could cost, so they go in several "
                "batches, one after another. A larger budget would send them at once."
            )

    @property
    def holds_money(self) -> bool:
        return bool(self.watched or self._full or any(outbox.lines for outbox in self._filling.values()))

    async def send(self, *, all: bool) -> None:
        """Send the batches that are full, or all of them."""
        if all:
            self._full += self._filling.values()
            self._filling.clear()
        while self._full and not self._job.stop_reason:
            try:
                await self._send(self._full[0])
            except RigError as error:
                self._job.stop(error)
            else:
                self._full.pop(0)

    async def _send(self, outbox: _Outbox) -> None:
        held: dict[bytes, str] = {}
        await self._confirm(outbox)

        def claim(change: Change) -> None:
            held.update(change.claim([line.sent for line in outbox.lines], self._used, self._since))
            lines = outbox.lines = [line for line in outbox.lines if line.sent.key not in held]
            ceilings, record = [line.most_usd for line in lines], change.record
            record.requests, record.most_usd, record.dearest_usd = (
                len(lines),
                sum(ceilings),
                max(ceilings, default=0),
            )
            record.likely_usd, record.touched = min(record.likely_usd, record.most_usd), time()

        record = await self._keeper.change(outbox.record, claim)
        self._charge(record)
        if outbox.lines:
            self._job.activity = (
                f"Sending {record.requests:,} requests to {self._keeper.model.provider} as a batch"
            )
            lines = [line.text for line in outbox.lines]
            draft = Draft(name=record.name, path=outbox.path, headers=outbox.headers, lines=lines)
            self._watch(record)
            self._seen_running.add(record.name)
            self._watch(await self._keeper.send(record, draft, self._check_stopped))
            self._reached = monotonic() if self.watched[record.name].id else self._reached
        for key in held:
            self._used.pop(key, None)
        await self.attach(Sent(key, name, b"") for key, name in held.items())

    async def _confirm(self, outbox: _Outbox) -> None:
        """Without a budget the user is asked before a large bill, which the job's estimate may not have foreseen."""
        limiter, count = self._job.limiter, len(outbox.lines)
        if limiter.soft_limit and count:
            limiter.charge(outbox.record.name, 0, 0)
            each = Usage(outbox.input_tokens // count)
            await limiter.confirm_estimate([Forecast(self._keeper.model, each, count, batch=True)])

    def _check_stopped(self) -> None:
        if self._job.stop_reason:
            raise self._job.stop_reason

    def close(self) -> None:
        """Drop what was not sent."""
        for outbox in (*self._full, *self._filling.values()):
            if outbox.record.name not in self.watched:
                self._job.limiter.charge(outbox.record.name, 0, 0)
        _queues.discard(self)

    async def wait(self) -> None:
        """Return when a batch has ended or the job has stopped, or after a while if there is none to wait for."""
        delay, self._budget_is_full = FIRST_POLL, False
        while not self._job.stop_reason and not await self._look():
            until = monotonic() + delay
            while monotonic() < until and not self._job.stop_reason:
                await asyncio.sleep(min(_TICK, delay))
            if not self.watched:
                return
            in_doubt = any(record.state == "sending" for record in self.watched.values())
            delay = min(delay * 1.3, FIRST_POLL * 4 if in_doubt else LAST_POLL)

    async def _look(self) -> bool:
        """Take each batch a step further. Returns whether one has ended."""
        before, problem = len(self.watched), ""
        for record in list(self.watched.values()):
            try:
                now = await self._keeper.advance(record)
            except ProviderError as error:
                self._unreachable(record, error)
                problem = f" (no news: {str(error).splitlines()[0]})"
                continue
            self._reached = monotonic()
            self._watch(now)
            if record.state in ("sending", "running") and not now.has_ended and now.state != "cancelling":
                self._seen_running.add(now.name)
            if now.has_ended:
                await self._ended(now)
        if records := self.watched.values():
            done, total = sum(r.succeeded + r.failed for r in records), sum(r.requests for r in records)
            which = f"{len(records)} batches" if len(records) > 1 else "a batch"
            self._job.activity = (
                f"Waiting for {which} at {self._keeper.model.provider}: {done:,} of {total:,} requests done"
                f"{problem}. You can interrupt, and run this again later."
            )
        return len(self.watched) < before

    def _unreachable(self, record: BatchRecord, error: ProviderError) -> None:
        """A fault that may pass is outwaited, unless the provider has not answered at all in this run."""
        if error.status == 404:
            advice = f"Use the key that sent it, or give it up with rig.batches(cancel={record.name!r})."
            self._job.stop(
                RigError(f"{self._keeper.model.provider} does not show the batch {record.name}. {advice}")
            )
        elif not error.retryable or self._reached is None or monotonic() - self._reached > _OFFLINE_PATIENCE:
            self._job.stop(error)

    async def _ended(self, record: BatchRecord) -> None:
        name = record.name
        for result in await asyncio.to_thread(batches.results, self._db, name, self._since):
            if self.batch_of.get(result.key) == name:
                self.results[result.key] = result
        self._forget(name)
        del self.watched[name]
        if (
            name not in self._seen_running
        ):  # what befell it was not in this run, which asks again for the rest
            return
        error = ProviderError(
            cast(Category, record.error_category or "unavailable"),
            record.error or f"The batch {name} did not reach {self._keeper.model.provider}.",
        )
        if record.state in ("cancelled", "abandoned"):
            self._job.stop(RigError(f"The batch {name} was cancelled."))
        elif record.state in ("failed", "unsent"):
            self._was_refused(record, error)

    def _was_refused(self, record: BatchRecord, error: ProviderError) -> None:
        """A provider's queue may be full, which smaller batches and waiting for one another get round."""
        if error.category in ("rate_limit", "quota") and (self.watched or record.requests > 1):
            if self._one_at_a_time or not self.watched:
                self._most_requests = max(record.requests // 2, 1)
            self._one_at_a_time = True
            return
        self._unsent += 1
        if self._unsent >= _MOST_UNSENT or error.category not in ("unavailable", "timeout", "stream_cut"):
            self._job.stop(error)
