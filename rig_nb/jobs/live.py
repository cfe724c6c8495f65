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

MOST_WORKERS = 512
_SILENCE_SECONDS = 20  # with no answer for this long, check that the server is there
_TICK = 0.1
_MOST_A_SECOND = 8000  # requests, which is more than one processor can send and read
_RESTFUL = 0.1  # the share of its time below which the event loop can surely take more work


class Live(Sender):
    """Each worker takes the next request when it is free, so no more rows are in hand than there are workers.

    The pool starts small and gains a few workers with each answer, so a dead endpoint is not sent the whole
    frame. How many of them have a request in flight is the endpoint's pacer's decision.
    """

    needs_keys = False

    def __init__(self, job: Job) -> None:
        self._job, self._concurrency = job, job.options.concurrency
        self._ceiling = min(
            self._concurrency or MOST_WORKERS, job.model.max_concurrency or self._concurrency or MOST_WORKERS
        )
        self._queue: deque[Request] = deque()
        self._workers: list[asyncio.Task[None]] = []
        self._is_restful = False
        self._probing = asyncio.Lock()

    async def send(self, requests: Sequence[Request]) -> None:
        if not requests or self._job.stop_reason:
            return
        if self._concurrency:
            self._job.model.expect(self._ceiling)
        self._queue, self._workers = deque(requests), []
        self._spawn(min(self._concurrency or FIRST_WINDOW, self._ceiling, len(requests)))
        watchdog = asyncio.create_task(self._until_dead())
        try:
            await self._oversee(watchdog)
        finally:
            self._queue.clear()
            # Again and again, since a library may swallow a cancellation that comes as its own wait ends.
            while running := [task for task in (watchdog, *self._workers) if task.cancel()]:
                await asyncio.wait(running, timeout=_TICK)

    def _spawn(self, count: int) -> None:
        self._workers += [asyncio.create_task(self._work()) for _ in range(count)]

    def _wants_workers(self) -> bool:
        """Past what the server's quickest answer calls for, more workers would only wait for the processor,
        and give its garbage collector more to look through."""
        return self._is_restful or len(self._workers) < FIRST_WINDOW + self._job.quickest_s * _MOST_A_SECOND

    async def _work(self) -> None:
        job, queue, sent = self._job, self._queue, 0
        try:
            while queue and not job.stop_reason:
                if await queue.popleft().send(job.context):
                    job.policy.answered()
                    if (room := self._ceiling - len(self._workers)) and self._wants_workers():
                        self._spawn(min(GROWTH, room, len(queue)))
                elif job.policy.is_widespread:
                    await self._probe()
                if not (sent := sent + 1) % 64:  # a transport that never waits would starve the loop
                    await asyncio.sleep(0)
        except RigError as error:  # the other workers' answers are paid for, and must still land
            job.stop(error)

    async def _probe(self) -> None:
        """Bad rows often stand together, so one from the far end decides whether to give up."""
        job, policy = self._job, self._job.policy
        async with self._probing:
            if policy.is_widespread and self._queue and not job.stop_reason:
                if await self._queue.pop().send(job.context):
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
