"""How long an attempt may go without progress.

A model may think for many minutes before its first word, and a request that is cut off is still billed. So the
wait for an answer to begin is long, unless the other answers of the same job show that this one has hung.
"""

from __future__ import annotations

import asyncio
from contextvars import Context
from time import monotonic
from weakref import WeakKeyDictionary

from ..types.errors import ProviderError

STALL_SECONDS = 600  # without a new part of an answer that has begun
THINKING_SECONDS = 3600  # for an answer to begin
HUNG_SECONDS = 60  # no request counts as hung sooner
_HUNG_FACTOR = 20  # times the job's slowest answer
_FEW = (
    0.2  # as a share of the job's answers; if more requests than this are late, they are probably just slow
)
_MANY_LATE_SECONDS = 1200
_CONFIRM_SECONDS = 0.02


class Latencies:
    """What one job has seen of one model."""

    __slots__ = ("answers", "largest_request", "slowest")

    def __init__(self) -> None:
        self.answers, self.largest_request, self.slowest = 0, 1, 0.0


class Timers:
    """The timers of the attempts that are under way at one model. One alarm on the loop serves them all."""

    def __init__(self) -> None:
        self.running: set[Timer] = set()
        self.last_answer = float("-inf")
        self._alarm: asyncio.TimerHandle | None = None
        self._due = float("inf")
        self._jobs: WeakKeyDictionary[object, Latencies] = WeakKeyDictionary()

    def latencies(self, job: object) -> Latencies:
        return self._jobs.get(job) or self._jobs.setdefault(job, Latencies())

    def check_by(self, due: float) -> None:
        if due < self._due:
            if self._alarm:
                self._alarm.cancel()
            self._due = due
            # An empty context, so that the alarm keeps nothing of the call that happened to set it.
            self._alarm = asyncio.get_running_loop().call_later(
                due - monotonic(), self._check, context=Context()
            )

    def _check(self) -> None:
        self._alarm, self._due, now = None, float("inf"), monotonic()
        if dues := [timer.check(now) for timer in list(self.running)]:
            self.check_by(max(min(dues), now + _CONFIRM_SECONDS))

    def any_since(self, moment: float) -> bool:
        """Whether an attempt has been under way since before that moment."""
        return any(timer.started < moment for timer in self.running)


class Timer:
    """Cancels the current task when its attempt is overdue. Whoever catches that calls `raise_if_expired`.

    `timeout` is the user's own limit. `latencies` is given if the attempt may be judged as hung.
    """

    __slots__ = (
        "_due",
        "_error",
        "_is_suspect",
        "_latencies",
        "_size",
        "_task",
        "_timeout",
        "_timers",
        "answering",
        "since",
        "started",
    )

    def __init__(self, timers: Timers, timeout: float | None, latencies: Latencies | None, size: int) -> None:
        self._timers, self._timeout, self._latencies, self._size = timers, timeout, latencies, size
        self.started = self.since = monotonic()
        self.answering = False
        self._error: ProviderError | None = None
        task = asyncio.current_task()
        assert task is not None
        self._task = task
        self._due, self._is_suspect = self.started + (timeout or HUNG_SECONDS), False
        timers.check_by(self._due)
        timers.running.add(self)

    def stop(self) -> None:
        self._timers.running.discard(self)

    def answered(self, latencies: Latencies | None) -> float:
        """Record the attempt's success, and give the seconds that it took."""
        self._timers.last_answer = now = monotonic()
        seconds = now - self.started
        if latencies:
            latencies.answers += 1
            if seconds > latencies.slowest:
                latencies.slowest = seconds
            if self._size > latencies.largest_request:
                latencies.largest_request = self._size
        return seconds

    def raise_if_expired(self) -> None:
        """Turn this timer's cancellation into its error. A cancellation by anyone else goes on."""
        error, self._error = self._error, None
        if error and not self._task.uncancel():
            raise error from None

    def overdue(self, now: float) -> ProviderError | None:
        """The error, if the attempt has gone too long without progress."""
        idle = now - self.since
        if self._timeout:
            if idle > self._timeout:
                return _timed_out(f"{self._timeout:g} s", retryable=True)
        elif idle >= HUNG_SECONDS:
            if (self.answering and idle > STALL_SECONDS) or self._is_hung(now, idle):
                return _timed_out(f"{idle:.0f} s", retryable=True)
            # A server that is answering others may have this request in its queue.
            if now - max(self.since, self._timers.last_answer) > THINKING_SECONDS:
                return _timed_out(f"{idle / 60:.0f} minutes", retryable=False)
        return None

    def _is_hung(self, now: float, idle: float) -> bool:
        job = self._latencies
        if not (job and job.answers):
            return False
        if idle < _HUNG_FACTOR * job.slowest * max(self._size / job.largest_request, 1):
            return False
        late = sum(other._latencies is job and now - other.since > idle / 2 for other in self._timers.running)
        return late <= _FEW * job.answers or idle > _MANY_LATE_SECONDS

    def check(self, now: float) -> float:
        """Cancel the task if it is overdue, and say when to look again."""
        if now < self._due:
            return self._due
        error = self.overdue(now)
        if error is None:
            self._due = self.since + self._timeout if self._timeout else now + HUNG_SECONDS / 12
        elif self._is_suspect:
            self._error, self._due = error, float("inf")
            self._task.cancel()
        # Otherwise it gets one more look: if the loop was held up, the answer may be waiting to be read.
        self._is_suspect = error is not None
        return self._due


def _timed_out(waited: str, retryable: bool) -> ProviderError:
    message = f"The server did not answer in time: nothing came for {waited}. Try again, or raise timeout=."
    return ProviderError("timeout", message, retryable=retryable)
