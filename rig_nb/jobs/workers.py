"""Workers that share a queue of rows."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Awaitable, Callable, Iterator
from time import monotonic
from typing import Generic, NamedTuple, TypeVar

from rig_nb_providers.transport.pacing import FIRST_WINDOW
from rig_nb_providers.types.errors import ProviderError
from rig_nb_providers.types.model import Model

from ..inputs.arguments import whole_number
from ..limits.limiter import Limiter
from .failure_policy import FailurePolicy

T = TypeVar("T")

MOST_WORKERS = 512
_SILENCE_SECONDS = 20  # with no answer for this long, check that the server is there
_DRAIN_SECONDS = 30
_TICK = 0.2


class Chore(NamedTuple, Generic[T]):
    """Both iterators draw on the same items. `ask` says whether it got an answer."""

    queue: Iterator[T]
    from_the_end: Iterator[T]
    ask: Callable[[T], Awaitable[bool]]


class WorkerPool:
    """Each worker takes the next row when it is free, so no more rows are in hand than there are workers.

    The crew starts small and gains a worker with each answer, so a dead endpoint is not sent the whole
    frame. How many of them have a request in flight is the endpoint's pacer's decision.
    """

    def __init__(self, model: Model, limiter: Limiter, concurrency: int | None) -> None:
        self._model, self._limiter, self.policy = model, limiter, FailurePolicy(limiter)
        self._concurrency = None if concurrency is None else whole_number("concurrency", concurrency)
        self._ceiling = min(
            self._concurrency or MOST_WORKERS, model.max_concurrency or _sockets(), _sockets()
        )
        self._workers: list[asyncio.Task[None]] = []
        self._scouting = asyncio.Lock()

    async def run(self, chore: Chore[T], tick: Callable[[], None]) -> None:
        """Ask about each item, until none is left or the gate closes."""
        if self._concurrency:
            self._model.expect(self._ceiling)
        self._hire(min(self._concurrency or FIRST_WINDOW, self._ceiling), chore)
        watchdog = asyncio.create_task(self._until_dead())
        try:
            await self._oversee(watchdog, tick)
        finally:
            for task in (watchdog, *self._workers):
                task.cancel()
            await asyncio.gather(watchdog, *self._workers, return_exceptions=True)
        self.policy.conclude()

    def _hire(self, count: int, chore: Chore[T]) -> None:
        self._workers += [asyncio.create_task(self._work(chore)) for _ in range(count)]

    async def _work(self, chore: Chore[T]) -> None:
        policy = self.policy
        for turn, item in enumerate(chore.queue, 1):
            if await chore.ask(item):
                policy.answered()
                if len(self._workers) < self._ceiling:
                    self._hire(1, chore)
            elif policy.is_widespread:
                await self._scout(chore)
            if self._limiter.closed:
                return
            if not turn % 64:  # a transport that never waits would starve the loop
                await asyncio.sleep(0)

    async def _scout(self, chore: Chore[T]) -> None:
        """Bad rows often stand together, so one from the far end decides whether to give up."""
        policy = self.policy
        async with self._scouting:
            if policy.is_widespread and not self._limiter.closed and (item := next(chore.from_the_end, None)):
                if await chore.ask(item):
                    policy.answered()
                elif policy.is_widespread:
                    policy.give_up()

    async def _oversee(self, watchdog: asyncio.Task[None], tick: Callable[[], None]) -> None:
        deadline = float("inf")
        while (
            (busy := [w for w in self._workers if not w.done()])
            and monotonic() < deadline
            and not watchdog.done()
        ):
            await asyncio.wait(busy, timeout=_TICK)
            tick()
            if self._limiter.closed:  # requests in flight are paid for, so their answers are worth a wait
                deadline = min(deadline, monotonic() + _DRAIN_SECONDS)
        for task in (watchdog, *self._workers):
            if task.done():
                task.result()

    async def _until_dead(self) -> None:
        answers, since = 0, monotonic()
        while True:
            await asyncio.sleep(_SILENCE_SECONDS / 20)
            if answers == self.policy.answers:
                if monotonic() - since < _SILENCE_SECONDS:
                    continue
                if not await self._model.responds() and answers == self.policy.answers:
                    dead = ProviderError("unavailable", f"{self._model.id} has stopped answering.")
                    self._limiter.closed = self._limiter.closed or dead
                    return
            answers, since = self.policy.answers, monotonic()


def _sockets() -> int:
    """How many connections may be open, leaving the user half of the process's files."""
    if sys.platform == "win32":
        return 4096
    import resource

    most = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return most // 2 if most > 0 else 4096
