"""Attempts at one request: each takes its turn, and a transient failure gets another."""

from __future__ import annotations

import asyncio
import logging
import random
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import NamedTuple

from ..types.errors import ProviderError
from ..types.events import Retrying
from ..types.model import CallOptions
from .pacing import Pacer
from .pool import Host, current_pool
from .timeouts import Timer

log = logging.getLogger("rig_nb")

FIRST_DELAY = 0.25
LONGEST_DELAY = 120  # a server that asks for more is not waited for
THROTTLE_PATIENCE = 150  # seconds for which a job puts up with a model that turns every request away
OUTAGE_PATIENCE = 20  # the same, for a server that has just gone down
_DOWN = (None, 502, 503, 504)
_SLOW_SECONDS = 30  # a gateway that gives up after this long has probably cut off a slow answer


class Route(NamedTuple):
    """Where attempts go, and the user's limits on them."""

    origin: str
    max_retries: int
    timeout: float | None


class KeyRenewed(Exception):
    """An attempt's key was refused, and there is a new one to try at once."""

    def __init__(self, refusal: ProviderError) -> None:
        self.refusal = refusal


async def retry[T](
    attempt: Callable[[Host, Timer], Awaitable[T]],
    route: Route,
    size: int,
    pacer: Pacer,
    options: CallOptions,
) -> T:
    """The result of the first attempt that succeeds. `size` is that of the request's body."""
    failures: _Failures | None = None
    pool, bulk, began = current_pool(), options.bulk, monotonic()
    latencies = None if options.job is None else pacer.timers.latencies(options.job)
    while True:
        if not pacer.enter(bulk):
            await pacer.wait(bulk)
        host = None
        try:
            host = pool.enter(route.origin, size) or await pool.wait(route.origin, size, urgent=not bulk)
            if options.admit:
                await options.admit()
            # A request that seemed hung once may simply be slow, so it is not judged by the others again.
            judged_by = None if failures and failures.timeouts else latencies
            timer = Timer(pacer.timers, route.timeout, judged_by, size)
            try:
                result = await attempt(host, timer)
            except KeyRenewed as renewed:
                event = Retrying(error=renewed.refusal, delay=0)
            except ProviderError as error:
                failures = failures or _Failures(pacer, route.max_retries, bulk, began)
                if (delay := failures.delay_after(error, timer.started)) is None:
                    raise
                event = Retrying(error=error, delay=delay)
            else:
                pacer.answered(timer.answered(latencies))
                return result
            finally:
                timer.stop()
        finally:
            if host:
                pool.leave(host, size)
            pacer.leave(bulk)
        log.info("Trying again in %.2f s after %s", event.delay, event.error.category)
        if options.on_event:
            options.on_event(event)
        await asyncio.sleep(event.delay)


class _Failures:
    """What has gone wrong with one request so far.

    A rejection says that the server has no room, which is no fault of the request. A job's request does not
    count those against `max_retries`.
    """

    def __init__(self, pacer: Pacer, max_retries: int, bulk: bool, began: float) -> None:
        self._pacer, self._max_retries, self._began = pacer, max_retries, began
        self._outwaits = bulk and max_retries > 0
        self._first = monotonic()
        self._faults = self._rejections = self.timeouts = 0

    def delay_after(self, error: ProviderError, started: float) -> float | None:
        """The seconds to wait before another attempt, or None if there is to be none."""
        if not error.retryable or (error.retry_after or 0) > LONGEST_DELAY:
            return None
        error.overloaded = error.overloaded or self._suggests_overload(error, started)
        if error.category == "rate_limit" or error.overloaded:
            return self._after_rejection(error)
        self._faults += 1
        if error.status == 503 and self._faults == 1:
            self._pacer.count_rejection()
        if error.category == "timeout" and error.may_be_billed:
            self.timeouts += error.status is None or monotonic() - started > _SLOW_SECONDS
        tries = self._faults + (0 if self._outwaits else self._rejections)
        if self.timeouts > 1 or (tries > self._max_retries and not self._may_be_restarting(error)):
            return None
        return _delay(error, min(2 ** min(self._faults - 1, 8), 32))

    def _after_rejection(self, error: ProviderError) -> float | None:
        pacer = self._pacer
        self._rejections += 1
        if self._outwaits:
            if pacer.has_given_up(self._began, THROTTLE_PATIENCE):
                return None
            delay = _delay(error, min(2 ** min(self._rejections - 1, 8), 32))
        elif self._faults + self._rejections > self._max_retries:
            return None
        else:  # 1, 4, 16 and 45 s: the default four retries outlast a limit that is counted by the minute
            delay = _delay(error, min(4 ** min(self._rejections, 4), 180))
        pacer.count_rejection()
        # An overloaded provider turns away a share of everyone's requests, and a small share is no sign of ours.
        if error.category != "unavailable" or pacer.rejected_share > 0.5:
            if error.retry_after is not None:
                pacer.throttled(delay)
            else:
                pacer.throttled(FIRST_DELAY * _probe_steps(error, pacer.probes), is_guess=True)
        return delay

    def _suggests_overload(self, error: ProviderError, started: float) -> bool:
        """Whether a server that works, and gives no reason, is short of room."""
        pacer = self._pacer
        answers = monotonic() - pacer.timers.last_answer < THROTTLE_PATIENCE
        if error.category == "timeout" and not error.may_be_billed:  # it took no more connections
            return answers or pacer.timers.any_since(started - FIRST_DELAY / 2)
        return error.status == 503 and answers and pacer.rejected_share > 0.25

    def _may_be_restarting(self, error: ProviderError) -> bool:
        """Whether the server was answering until just now, and now answers nobody."""
        return (
            self._outwaits
            and error.category == "unavailable"
            and error.status in _DOWN
            and abs(self._first - self._pacer.timers.last_answer) < 2
            and monotonic() - self._first < OUTAGE_PATIENCE
        )


def _probe_steps(error: ProviderError, probes: int) -> int:
    """How many first delays to wait between probes of a model that rejects everything and names no delay."""
    if error.category != "rate_limit":
        return 1 << min(probes, 3)
    # Rejected requests may count against the limit. If a minute of probes finds no room, a minute of silence follows.
    return min(1 << probes, 60) if probes < 10 else 240


def _delay(error: ProviderError, steps: int) -> float:
    """The server's own delay, or else so many times the first delay, spread out a little."""
    if error.retry_after is not None:
        return max(error.retry_after, 0.01)
    return FIRST_DELAY * steps * random.uniform(0.95, 1.25)
