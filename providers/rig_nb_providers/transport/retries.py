"""Attempts at one request: each takes its turn at the endpoint, and a transient failure gets another."""

from __future__ import annotations

import asyncio
import logging
import random
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import TypeVar

from ..types.errors import ProviderError
from ..types.events import Retrying
from ..types.model import CallOptions
from .pacing import Pacer

T = TypeVar("T")

log = logging.getLogger("rig_nb")

FIRST_DELAY = 0.25
LONGEST_DELAY = 120  # a server that asks for more is not waited for
THROTTLE_PATIENCE = 40  # seconds without any answer from the endpoint that a bulk request puts up with
OUTAGE_PATIENCE = 20
_DOWN = (None, 502, 503, 504, 529)


async def retry(
    attempt: Callable[[], Awaitable[T]], pacer: Pacer, max_retries: int, options: CallOptions
) -> T:
    failures: _Failures | None = None
    while True:
        if not pacer.enter(options.bulk):
            await pacer.wait(options.bulk)
        try:
            if options.admit:
                await options.admit()
            started = monotonic()
            try:
                result = await attempt()
            except ProviderError as error:
                if not error.retryable:
                    raise
                failures = failures or _Failures(error)
                delay = failures.add(error)
                if delay > LONGEST_DELAY:
                    raise
                if error.category == "rate_limit":
                    pacer.throttled(delay)
                outwaits = options.bulk and max_retries and failures.worth_waiting(pacer.last_answer)
                tries = failures.faults + (
                    0 if options.bulk and error.category != "rate_limit" else failures.throttles
                )
                if not outwaits and tries > max_retries:
                    raise
            else:
                pacer.answered(monotonic() - started)
                return result
        finally:
            pacer.leave(options.bulk)
        log.info("Trying again in %.2f s after %s", delay, failures.last.category)
        if options.on_event:
            options.on_event(Retrying(error=failures.last, delay=delay))
        await asyncio.sleep(delay)


class _Failures:
    """What has gone wrong with one request so far."""

    def __init__(self, first: ProviderError) -> None:
        self.last, self.since = first, monotonic()
        self.faults = self.throttles = 0

    def add(self, error: ProviderError) -> float:
        """Count a failure, and give the seconds to wait after it."""
        self.last = error
        if error.category == "rate_limit":
            count = self.throttles = self.throttles + 1
        else:
            count = self.faults = self.faults + 1
        if error.retry_after is not None:
            return max(error.retry_after, 0.01)
        return float(min(FIRST_DELAY * 2 ** min(count - 1, 8), 8)) * random.uniform(0.75, 1.25)

    def worth_waiting(self, last_answer: float) -> bool:
        now = monotonic()
        if self.last.category == "rate_limit":
            return now - max(last_answer, self.since) < THROTTLE_PATIENCE
        # A server that was answering until just now, and now answers nobody, may be restarting.
        went_down = (
            self.last.category == "unavailable"
            and self.last.status in _DOWN
            and abs(self.since - last_answer) < 2
        )
        return went_down and now - self.since < OUTAGE_PATIENCE
