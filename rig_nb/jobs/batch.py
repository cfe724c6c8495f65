"""The sender that uses a provider's batch API, which answers within a day at half the price."""

from __future__ import annotations

import asyncio
from collections import Counter, deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from hashlib import blake2b
from math import ceil
from typing import cast

from rig_nb_providers.batches.base import NEVER_RAN
from rig_nb_providers.catalog.batch_apis import batch_api, has_batch_api
from rig_nb_providers.remote.images import fit_images
from rig_nb_providers.remote.model import RemoteModel
from rig_nb_providers.transport.classify import classify
from rig_nb_providers.types.costs import total_cost
from rig_nb_providers.types.errors import InputError, ProviderError
from rig_nb_providers.types.jsontext import parse_json
from rig_nb_providers.types.request import MAX_PAUSES, CompletionRequest
from rig_nb_providers.types.response import CompletionResponse

from ..results.dry_run import Forecast
from ..store import batches
from ..store.batches import Sent
from ..store.keys import KEY_BYTES, Keys, request_key
from .batch_life import BatchKeeper
from .batch_queue import BatchQueue
from .executor import Request, Sender
from .job import Job
from .live import Live

MOST_TRIES = 3  # batches that one request may expire or fail in
_AT_ONCE = 32  # requests that are being written or read
_SLOW_SECONDS = 2


type Answer = tuple[CompletionResponse, float | None]


def sender_for(job: Job, batch: bool) -> Sender:
    if batch:
        return BatchSender(job)
    if has_batch_api(job.model) and batches.any_awaited(job.context.replay.db, job.model.id):
        return BatchSender(job, Live(job))
    return Live(job)


class _Parked(BaseException):
    """Ends a request that is waiting for its first answer. It is begun again when that is back."""


@dataclass(slots=True, eq=False)
class _Ticket:
    """One pass of a request. `key` is what it waits for, and `idle` is done while it waits or has ended."""

    request: Request
    key: bytes = b""
    answers: int = 0
    received: list[Sent] = field(default_factory=list)
    idle: asyncio.Future[None] | None = None
    wake: asyncio.Future[None] | None = None

    def rest(self) -> None:
        if self.idle and not self.idle.done():
            self.idle.set_result(None)


class BatchSender(Sender):
    """Runs each request as a live sender would, up to where it would be sent, and puts it in a batch instead.

    Given a `live` sender it makes no batch: it collects the requests that are in one already, so that they
    are not bought twice, and hands the others on.
    """

    needs_keys = True

    def __init__(self, job: Job, live: Sender | None = None) -> None:
        batch_api(job.model)  # refuses a model that has none
        self._job, self._live, self._db = job, live, job.context.replay.db
        if self._db.path is None:
            raise InputError(
                "A batch must be recorded on disk to be found again, and the store is only in memory."
            )
        self._keeper = BatchKeeper(self._db, cast(RemoteModel, job.model))
        self._queue = BatchQueue(job, self._keeper)
        self._rows_under_way = {key for sent in self._queue.awaited() for key in sent.row_keys}
        # To begin again would run hooks and tools twice, and they might then ask something else.
        self._parks = not (job.context.hooks or job.context.toolbox)
        self._tries: Counter[bytes] = Counter()
        self._cured: dict[str | None, set[str]] = {}
        self._ready: deque[_Ticket] = deque()
        self._waiting: list[_Ticket] = []
        self._for_live: list[Request] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._delivered: list[Sent] = []
        self._faults: list[BaseException] = []
        self._turn = asyncio.Lock()

    def forecast(self, live: Forecast) -> Forecast:
        """Rows that are in a batch already are paid for."""
        keys = self._job.plan.to_ask.values()
        share = sum(key not in self._rows_under_way for key in keys) / max(len(keys), 1)
        return live._replace(requests=ceil(round(live.requests * share, 6)), batch=self._live is None)

    async def under_way(self, keys: Collection[bytes]) -> list[tuple[bytes, ...]]:
        groups = dict.fromkeys(sent.row_keys for sent in await asyncio.to_thread(self._queue.awaited))
        return [group for group in groups if any(key in keys for key in group)]

    async def send(self, requests: Sequence[Request]) -> None:
        if not requests or self._job.stop_reason:
            return
        async with self._turn:
            wanted = {b"".join(request.keys) for request in requests}
            earlier = [sent for sent in await asyncio.to_thread(self._queue.awaited) if sent.rows in wanted]
            await self._queue.attach(earlier)
            if self._live is None:
                await self._send(requests)
            else:
                await self._collect(requests, {sent.rows for sent in earlier}, self._live)

    async def _collect(self, requests: Sequence[Request], sent: set[bytes], live: Sender) -> None:
        await live.send([each for each in requests if b"".join(each.keys) not in sent])
        if sent:
            self._job.notes.append("Some rows were in a batch already, so their answers come from it.")
            await self._send([each for each in requests if b"".join(each.keys) in sent])
            left, self._for_live = self._for_live, []
            await live.send(left)

    async def _send(self, requests: Sequence[Request]) -> None:
        job, queue = self._job, self._queue
        self._ready.extend(map(_Ticket, requests))
        try:
            while not job.stop_reason and (self._ready or self._waiting or self._tasks):
                await self._run_ready()
                await queue.send(all=True)
                await asyncio.to_thread(self._mark_delivered)
                if self._waiting or self._tasks:
                    await queue.wait()
                waiting, self._waiting = self._waiting, []
                for ticket in waiting:
                    (self._waiting if ticket.key in queue.batch_of else self._ready).append(ticket)
            await self._run_ready()  # what a cancelled batch had answered is paid for
        finally:
            job.activity = None
            queue.close()
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
            if queue.watched:
                job.notes.append(
                    f"The batches at {job.model.provider} go on. Run this again to collect them, or cancel them "
                    'with rig.batches(cancel="all").'
                )
            await asyncio.to_thread(self._mark_delivered)

    def _mark_delivered(self) -> None:
        delivered, self._delivered = self._delivered, []
        if delivered:
            batches.mark_delivered(self._db, delivered)

    async def _run_ready(self) -> None:
        """Take each request as far as it can go, a few at a time, so that few rows' files are in memory."""
        loop = asyncio.get_running_loop()
        while self._ready:
            idle = []
            for _ in range(min(_AT_ONCE, len(self._ready))):
                ticket = self._ready.popleft()
                if self._job.stop_reason and ticket.key not in self._queue.results:
                    continue
                idle.append(future := loop.create_future())
                ticket.idle = future
                if ticket.wake and ticket.wake.cancelled():
                    ticket.rest()
                elif ticket.wake:
                    ticket.wake.set_result(None)
                else:
                    self._tasks.add(task := loop.create_task(self._run(ticket)))
                    task.add_done_callback(self._tasks.discard)
            while idle:
                # One that is slow may be waiting for another, which is waiting for its batch to be sent.
                done, slow = await asyncio.wait(idle, timeout=_SLOW_SECONDS)
                idle = list(slow) if done or not self._queue.holds_money else []
            await asyncio.sleep(0)
            if self._faults:
                raise self._faults.pop()
            await self._queue.send(all=False)

    async def _run(self, ticket: _Ticket) -> None:
        job = self._job
        try:
            if await ticket.request.send(replace(job.context, substitute=partial(self._carry, ticket))):
                job.policy.answered()
            # A request that was cut short is run again one day, and then needs the same replies.
            # So does a pack that has answers for some other job's rows.
            is_owed = job.context.replay.reads and ticket.request.has_gaps
            if ticket.key not in self._queue.batch_of and not is_owed:
                self._delivered += ticket.received
        except _Parked:
            pass
        except Exception as fault:
            self._faults.append(fault)
        finally:
            ticket.rest()

    async def _carry(self, ticket: _Ticket, request: CompletionRequest) -> Answer | None:
        """The response to one of a request's turns and its cost, or None if it is to be sent live."""
        answer = await self._answer(ticket, request)
        for _ in range(MAX_PAUSES):
            if answer and answer[0].paused:
                rest = await self._answer(ticket, request.resumed(answer[0]))
                answer = rest and (answer[0].joined(rest[0]), total_cost([answer[1], rest[1]]))
        if answer and answer[0].paused:
            raise ProviderError("bad_response", f"{self._job.model.id} paused its answer again and again.")
        return answer

    async def _answer(self, ticket: _Ticket, request: CompletionRequest) -> Answer | None:
        queue, model, rows = self._queue, self._keeper.model, b"".join(ticket.request.keys)
        key = ticket.key = self._key(rows, ticket.answers, request)
        while True:
            if result := queue.take(key):
                try:
                    response, cost = self._read(ticket, result, request)
                except ProviderError as error:
                    self._tries[key] += 1
                    if self._tries[key] >= MOST_TRIES or not self._may_work(error, result, request):
                        raise
                else:
                    ticket.answers += 1
                    self._job.entry.delivered.add(response.usage, cost)
                    return response, cost
            parks = self._parks and not ticket.answers
            if self._job.stop_reason:
                raise _Parked
            if key in queue.batch_of:
                pass
            elif ticket.request.has_gaps:  # its rows go in other packs; this one lacks some texts
                raise _Parked
            elif self._live is None:
                queue.add(key, rows, await fit_images(request, model.provider, model.like or model.name))
            elif parks:
                self._for_live.append(ticket.request)
                raise _Parked
            else:
                return None
            self._waiting.append(ticket)
            if parks:
                raise _Parked
            ticket.wake = asyncio.get_running_loop().create_future()
            ticket.rest()
            await ticket.wake

    def _may_work(self, error: ProviderError, result: Sent, request: CompletionRequest) -> bool:
        """Whether to send a failed request again. What one refusal teaches holds for all that were sent before."""
        if error.retryable or result.batch in self._cured.get(error.provider_message, ()):
            return True
        if learned := self._keeper.model.learn(error, request):
            self._cured[error.provider_message] = {result.batch, *self._queue.watched}
        return learned

    def _key(self, rows: bytes, turn: int, request: CompletionRequest) -> bytes:
        """A turn is known by its rows and its number, so it is found again whatever has become of our wording."""
        digest = blake2b(
            b"%s %d %s" % (self._keeper.model.protocol.encode(), turn, rows), digest_size=KEY_BYTES
        )
        if not self._parks and len(rows) == KEY_BYTES:  # a hook or a tool may say something else each time
            digest.update(request_key("", replace(request, max_tokens=None)))
        elif self._job.task.rows.has_attachments:  # and a file may have changed
            digest.update(Keys("").of(request.messages[-1]))
        return digest.digest()

    def _read(
        self, ticket: _Ticket, result: Sent, request: CompletionRequest
    ) -> tuple[CompletionResponse, float | None]:
        provider, reply = self._job.model.provider, result.reply or b"null"
        if result.status == 200:
            ticket.received.append(result._replace(reply=None))
            return self._keeper.read(reply, request)
        if result.status == NEVER_RAN:
            message = f"{provider} did not get to this request in time, in any of {MOST_TRIES} batches."
            raise ProviderError("timeout", message, may_be_billed=False)
        raise classify(provider, result.status or 500, parse_json(reply), {})
