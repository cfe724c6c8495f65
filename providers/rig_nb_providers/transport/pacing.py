"""How many requests a model takes at once, learnt from its answers and shared by all who use the same key."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from time import monotonic, thread_time, time
from weakref import WeakKeyDictionary

from ..types.durations import parse_duration
from .timeouts import Timers
from .turnstile import Turnstile

FIRST_WINDOW = 16
GROWTH = 5  # places that a prompt answer adds, until the server first pushes back
_WORTH_HURRYING = 0.05  # with quicker answers than this, doubling finds the pace soon enough
_MEMORY = 0.95  # the share of rejections is that of about the last 20 attempts
_SPARE_PLACES = 4
_QUEUEING = 3  # answers this many times slower than at best mean that the server is queueing us
_FLAT_OUT = 0.45  # of a round's span, which counts the last request's time over again
_LONGEST_PAUSE = 60
_RATE_LIMIT_HEADERS = (
    ("x-ratelimit-remaining-requests", "x-ratelimit-reset-requests"),
    ("x-ratelimit-remaining-tokens", "x-ratelimit-reset-tokens"),
    ("x-ratelimit-remaining-tokens-minute", "x-ratelimit-reset-tokens-minute"),
    ("anthropic-ratelimit-requests-remaining", "anthropic-ratelimit-requests-reset"),
    ("anthropic-ratelimit-input-tokens-remaining", "anthropic-ratelimit-input-tokens-reset"),
    ("anthropic-ratelimit-output-tokens-remaining", "anthropic-ratelimit-output-tokens-reset"),
)
_REMAINING = [remaining for remaining, _ in _RATE_LIMIT_HEADERS]


class Pacer:
    """A window of requests in flight.

    The window grows sixfold with each round of answers that stay as quick as at first, and otherwise doubles,
    until the server queues us or pushes back. Each throttled request then takes its own place out of the
    window, which leaves what the server did admit. If that is nothing, everyone waits out the server's delay;
    if it names none, one request at a time probes it. Growth resumes a little later, one place at first.
    """

    def __init__(self) -> None:
        self.window = FIRST_WINDOW
        self.in_flight = 0
        self.timers, self.turnstile = Timers(), Turnstile()
        self.rejected_share = 0.0
        self.probes = 0
        self._in_jobs = self._most_in_flight = 0
        self._bulk: deque[asyncio.Future[None]] = deque()
        self._interactive: deque[asyncio.Future[None]] = deque()
        self._step = FIRST_WINDOW
        self._before_push = FIRST_WINDOW
        self._hold_until = self._paused_until = 0.0
        self._answers, self._seconds, self._best = 0, 0.0, float("inf")
        self._round_began, self._round_size = (0.0, 0.0), FIRST_WINDOW
        self._quickest = float("inf")
        self._last_rejection = self._gave_up = float("-inf")
        self._rejecting_since: float | None = None
        self._resuming: asyncio.TimerHandle | None = None

    def enter(self, bulk: bool) -> bool:
        """Take a place if one is free now."""
        if self._paused_until or self._interactive or (bulk and self._bulk):
            return False
        if self.in_flight >= self.window and not self._has_room(bulk):
            return False
        self._take(bulk)
        return True

    async def wait(self, bulk: bool) -> None:
        """Take a place, in turn."""
        turn = asyncio.get_running_loop().create_future()
        (self._bulk if bulk else self._interactive).append(turn)
        self._admit()
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.leave(bulk)
            raise

    def leave(self, bulk: bool) -> None:
        self.in_flight -= 1
        self._in_jobs -= bulk
        if self._bulk or self._interactive:
            self._admit()

    def _has_room(self, bulk: bool) -> bool:
        """Someone who waits for one answer does not queue behind a job's slow rows."""
        return self.in_flight < self.window + (0 if bulk else min(self._in_jobs, _SPARE_PLACES))

    def _take(self, bulk: bool) -> None:
        if not self.in_flight:  # what comes after a rest may be other work, whose answers take longer
            self._quickest = float("inf")
        self.in_flight += 1
        self._in_jobs += bulk
        if self.in_flight > self._most_in_flight:
            self._most_in_flight = self.in_flight

    def expect(self, concurrency: int) -> None:
        if monotonic() > self._hold_until:
            self.window = max(self.window, concurrency)

    def answered(self, seconds: float) -> None:
        self.rejected_share *= _MEMORY
        self._rejecting_since = None
        if self.probes:
            self.probes, self.window = 0, max(self.window, self._before_push // 2)
        if seconds < self._quickest:
            self._quickest = seconds
        # Answers often come in a burst, before the next requests are there to wait. So this follows past use.
        prompt = _WORTH_HURRYING < seconds < 2 * self._quickest and not self._hold_until
        if prompt and self.window < (1 + GROWTH) * self._most_in_flight:
            self.window += GROWTH
        if not (self._bulk or self._interactive) or (now := monotonic()) < self._hold_until:
            return
        if not self._answers:
            self._round_began, self._round_size = (now, thread_time()), self.window
        self._answers += 1
        self._seconds += seconds
        if self._answers < self._round_size:
            return
        mean, self._answers, self._seconds = self._seconds / self._answers, 0, 0.0
        # The best creeps up, so that a quick job does not hold back a slower one after it.
        self._best = min(self._best * 1.02, mean)
        # When this thread never rests, more requests at once would only wait for it.
        began, worked = self._round_began
        flat_out = thread_time() - worked > _FLAT_OUT * (now - began + seconds)
        if mean < self._best * _QUEUEING and not flat_out:
            self.window = max(self.window, self._round_size + self._step)
            self._step = min(self._step * 2, self.window)

    def count_rejection(self) -> None:
        self.rejected_share = self.rejected_share * _MEMORY + 1 - _MEMORY

    def has_given_up(self, began: float, patience: float) -> bool:
        """Whether a rejected request, first made at `began`, is to fail: nothing was answered for too long.

        All who were waiting then give up together, and a later request starts afresh.
        """
        now = monotonic()
        if began < self._gave_up:
            return True
        if self._rejecting_since is None or now - self._last_rejection > patience:
            self._rejecting_since = now
        self._last_rejection = now
        if now - self._rejecting_since < patience:
            return False
        self._gave_up, self._rejecting_since, self.probes, self.window = now, None, 0, FIRST_WINDOW
        self._resume()
        return True

    def throttled(self, delay: float, *, is_guess: bool = False) -> None:
        """A request was rejected. `delay` is the wait that the server asked for, or a guess at it."""
        now = monotonic()
        if now > self._hold_until and not self.probes:
            self._before_push = self.window = min(self.window, self.in_flight)
        self._hold_until = now + min(2 * max(delay, 0.25), delay + 2, _LONGEST_PAUSE)
        self._step, self._answers, self._seconds = 1, 0, 0.0
        if self._paused_until:
            return
        self.window -= 1
        if self.window < 1:
            self.probes += is_guess
            self.window = 1 if is_guess else max(self._before_push // 2, 1)
            self._pause(delay)

    def read_rate_limits(self, headers: Mapping[str, str]) -> None:
        """Wait for the reset when a rate-limit header says that a limit is used up."""
        for remaining, reset in _RATE_LIMIT_HEADERS if "0" in map(headers.get, _REMAINING) else ():
            if headers.get(remaining) == "0":
                with suppress(ValueError):
                    self._pause(_seconds_until(headers.get(reset, "")))

    def _pause(self, seconds: float) -> None:
        if self._paused_until or seconds <= 0:
            return
        seconds = min(seconds, _LONGEST_PAUSE)
        self._paused_until = monotonic() + seconds
        self._resuming = asyncio.get_running_loop().call_later(seconds, self._resume)

    def _resume(self) -> None:
        if self._resuming:
            self._resuming.cancel()
        self._resuming, self._paused_until = None, 0.0
        self._admit()

    def _admit(self) -> None:
        for bulk, line in ((False, self._interactive), (True, self._bulk)):
            while line and not self._paused_until and self._has_room(bulk):
                if not (turn := line.popleft()).done():
                    self._take(bulk)
                    turn.set_result(None)


def _seconds_until(reset: str) -> float:
    """OpenAI writes a span such as "6m0s", Cerebras bare seconds, and Anthropic a time in RFC 3339."""
    if "T" in reset:
        return datetime.fromisoformat(reset).timestamp() - time()
    return parse_duration(reset) or float(reset)


_pacers: WeakKeyDictionary[asyncio.AbstractEventLoop, dict[object, Pacer]] = WeakKeyDictionary()


def pacer_for(key: object) -> Pacer:
    loop = asyncio.get_running_loop()
    pacers = _pacers.get(loop) or _pacers.setdefault(loop, {})
    return pacers.get(key) or pacers.setdefault(key, Pacer())
