"""The default sender: a pool of workers that share a queue of requests."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Sequence
from time import monotonic, thread_time

from rig_nb_providers.transport.pacing import FIRST_WINDOW, GROWTH
from rig_nb_providers.types.errors import ProviderError, RigError

from .executor import Request, Sender
from .job import Job
from .lease import POLL_SECONDS, lease_for

MOST_WORKERS = 512
_SILENCE_SECONDS = 20  # with no answer for this long, check that the server is there
_TICK = 0.1
_MOST_A_SECOND = 16_000  # requests, which is more than one processor can send and read
_RESTFUL = 0.1  # the share of its time below which the event loop can surely take more work
_FEWEST_LEASED, _MOST_LEASED = 64, 8192  # requests at a time
_LEASE_SECONDS = 2  # how long the requests of one lease should last
_WAITING = "Another process is asking about the same rows. Waiting for its answers."


class Live(Sender):
    """Each worker takes the next request when it is free, so no more rows are in hand than there are workers.

    The pool starts small and gains a few workers with each answer, so a dead endpoint is not sent the whole
    frame. How many of them have a request in flight is the endpoint's pacer's decision.

    Requests join the queue a slice at a time, under a lease. Those that another process holds wait until
    last, and then replay its answers.
    """

    needs_keys = False

    def __init__(self, job: Job) -> None:
        self._job, self._concurrency = job, job.options.concurrency
        self._ceiling = min(
            self._concurrency or MOST_WORKERS, job.model.max_concurrency or self._concurrency or MOST_WORKERS
        )
        self._queue: deque[Request] = deque()
        self._unleased: deque[Request] = deque()
        self._held_by_others: list[Request] = []
        self._in_hand: dict[int, Request] = {}  # by the number of the worker
        self._lease, self._leasing = lease_for(job), asyncio.Lock()
        self._slice, self._leased_at = max(_FEWEST_LEASED, self._concurrency or 0), 0.0
        self._lease_at = 0  # the length of the queue at which the next slice is leased
        self._workers: list[asyncio.Task[None]] = []
        self._is_restful = False
        self._probing = asyncio.Lock()

    async def send(self, requests: Sequence[Request]) -> None:
        if not requests or self._job.stop_reason:
            return
        if self._concurrency:
            self._job.model.expect(self._ceiling)
        self._unleased, self._workers = deque(requests), []
        self._spawn(min(self._concurrency or FIRST_WINDOW, self._ceiling, len(requests)))
        watchdog = asyncio.create_task(self._until_dead())
        try:
            await self._oversee(watchdog)
        finally:
            for left in (self._queue, self._unleased, self._held_by_others):
                left.clear()
            # Again and again, since a library may swallow a cancellation that comes as its own wait ends.
            while running := [task for task in (watchdog, *self._workers) if task.cancel()]:
                await asyncio.wait(running, timeout=_TICK)
            self._in_hand.clear()
            self._lease.close()

    def _spawn(self, count: int) -> None:
        self._workers += [asyncio.create_task(self._work(len(self._workers) + n)) for n in range(count)]

    def _wants_workers(self) -> bool:
        """Past what the server's quickest answer calls for, more workers would only wait for the processor,
        and give its garbage collector more to look through."""
        return self._is_restful or len(self._workers) < FIRST_WINDOW + self._job.quickest_s * _MOST_A_SECOND

    async def _work(self, number: int) -> None:
        job, queue, in_hand = self._job, self._queue, self._in_hand
        try:
            while (queue or await self._refill()) and not job.stop_reason:
                if len(queue) == self._lease_at:
                    self._lease_at = 0
                    await self._lease_ahead()
                    continue
                request = in_hand[number] = queue.popleft()
                answered = await request.send(job.context)
                del in_hand[number]
                if answered:
                    job.policy.answered()
                    if (room := self._ceiling - len(self._workers)) and self._wants_workers():
                        self._spawn(min(GROWTH, room, len(queue) + len(self._unleased)))
                elif job.policy.is_widespread:
                    await self._probe()
                # Workers take each step together, and a model that never waits does not starve the loop.
                await asyncio.sleep(0)
        except RigError as error:  # the other workers' answers are paid for, and must still land
            job.stop(error)

    async def _refill(self) -> bool:
        """Lease the next requests. Returns False when none is left."""
        job, unleased, held = self._job, self._unleased, self._held_by_others
        async with self._leasing:
            while not self._queue and (unleased or held) and not job.stop_reason:
                if not unleased:
                    job.activity = _WAITING
                    await asyncio.sleep(POLL_SECONDS)
                    unleased.extend(held)
                    held.clear()
                await self._lease_slice()
        return bool(self._queue)

    async def _lease_ahead(self) -> None:
        """One worker leases the next slice while the others finish this one, so that they need not wait."""
        async with self._leasing:
            if self._unleased:
                await self._lease_slice()

    async def _lease_slice(self) -> None:
        job, unleased = self._job, self._unleased
        wanted = [unleased.popleft() for _ in range(min(self._next_slice(), len(unleased)))]
        free, others = await self._lease.take(wanted, [*self._in_hand.values(), *self._queue])
        self._queue.extend(free)
        self._held_by_others.extend(others)
        self._lease_at = len(free) // 2
        if free and job.activity == _WAITING:
            job.activity = None

    def _next_slice(self) -> int:
        """A quick job leases seldom, and a slow one keeps few rows from other processes."""
        if self._leased_at:
            is_quick = monotonic() - self._leased_at < _LEASE_SECONDS
            self._slice = (
                min(self._slice * 4, _MOST_LEASED) if is_quick else max(self._slice // 2, _FEWEST_LEASED)
            )
        self._leased_at = monotonic()
        return self._slice

    async def _probe(self) -> None:
        """Bad rows often stand together, so one from the far end decides whether to give up."""
        job, policy = self._job, self._job.policy
        async with self._probing:
            if policy.is_widespread and (left := self._unleased or self._queue) and not job.stop_reason:
                if await left.pop().send(job.context):
                    policy.answered()
                elif policy.is_widespread:
                    policy.give_up()

    async def _oversee(self, watchdog: asyncio.Task[None]) -> None:
        while (busy := [worker for worker in self._workers if not worker.done()]) and not watchdog.done():
            if self._job.stop_reason:
                for worker in set(busy) - self._job.awaiting_answers:
                    worker.cancel()
            began, worked = monotonic(), thread_time()
            await asyncio.wait(busy, timeout=_TICK, return_when=asyncio.FIRST_EXCEPTION)
            self._is_restful = thread_time() - worked < _RESTFUL * (monotonic() - began)
        for task in (watchdog, *self._workers):
            if task.done() and not task.cancelled():
                task.result()

    async def _until_dead(self) -> None:
        model, policy = self._job.model, self._job.policy
        answers, since = 0, monotonic()
        while True:
            await asyncio.sleep(_SILENCE_SECONDS / 20)
            if answers == policy.answers:
                if monotonic() - since < _SILENCE_SECONDS:
                    continue
                if not await model.responds() and answers == policy.answers:
                    return self._job.stop(ProviderError("unavailable", f"{model.id} has stopped answering."))
            answers, since = policy.answers, monotonic()
