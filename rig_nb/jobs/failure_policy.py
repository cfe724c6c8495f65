"""Telling a row's own fault from one that would fail every row."""

from __future__ import annotations

from collections.abc import Callable

from rig_nb_providers.auth.scrubber import scrub
from rig_nb_providers.types.errors import InputError, ProviderError, RigError

from ..agents.hooks import Stop
from ..agents.runner import OUTAGES
from ..errors import BudgetExceeded, MCPError, NotStored, StoreError
from .outcomes import Outcomes

_FAILS_EVERY_ROW = ("missing_key", "bad_key", "quota", "unknown_model", "rate_limit")
_NOT_THE_ROWS = (Stop, BudgetExceeded, NotStored, StoreError, InputError, MCPError)
_PLAINLY_THE_ROWS = ("context_length", "refusal")
_OUTAGES_IN_A_ROW = 8
_FAULTS_IN_A_ROW = 50


class FailurePolicy:
    """Counts a job's answers and failures, and stops it when the rows left would fail too."""

    def __init__(self, stop_job: Callable[[RigError], None], *, has_budget: bool) -> None:
        self._stop_job, self._has_budget = stop_job, has_budget
        self._proven = False
        self.answers = self._streak = 0
        self._last: Exception | None = None
        self._too_dear: BudgetExceeded | None = None

    def start(self, outcomes: Outcomes) -> None:
        """Stored answers show that the job can work, so that the rows left may be the bad ones. Stored failures
        with no answer, as far as the last row, show that it gave up before, and it does so again for free."""
        self._proven = outcomes.ok > 0
        if outcomes.pending and not outcomes.ok and outcomes.replayed_failures >= _FAULTS_IN_A_ROW:
            last = next(
                row for row in reversed(range(len(outcomes.statuses))) if outcomes.statuses[row] != "empty"
            )
            if outcomes.statuses[last] == "failed":
                self._stop_job(
                    RigError(f"Every row that was tried has failed. The last: {outcomes.errors[last]}")
                )

    def answered(self) -> None:
        self.answers += 1
        self._streak = 0

    def is_the_rows(self, error: Exception) -> bool:
        """Whether the row has failed. If not it stays pending, and the job may have stopped."""
        category = getattr(error, "category", None)
        if isinstance(error, BudgetExceeded) and self._has_budget:
            self._too_dear = error  # a shorter row may still fit
        elif (
            category in _FAILS_EVERY_ROW
            or getattr(error, "overloaded", False)
            or isinstance(error, _NOT_THE_ROWS)
        ):
            self._stop(error)
            return False
        if category not in _PLAINLY_THE_ROWS:
            self._streak, self._last = self._streak + 1, error
        return error is not self._too_dear

    @property
    def is_widespread(self) -> bool:
        """Whether so many rows have failed one after another that the rest are in doubt."""
        if self._streak < _OUTAGES_IN_A_ROW:
            return False
        last = self._last
        if isinstance(last, ProviderError) and last.category in OUTAGES:
            return self._streak >= _FAULTS_IN_A_ROW or not (self._proven and last.status == 500)
        return self._streak >= _FAULTS_IN_A_ROW and (
            last is self._too_dear or not (self.answers or self._proven)
        )

    def give_up(self) -> None:
        assert self._last is not None
        self._stop(self._last)

    def conclude(self) -> None:
        """At the end of the queue: a job that left rows for want of money, or reached no server, has stopped."""
        last = self._last
        if self._too_dear:
            self._stop(self._too_dear)
        elif isinstance(last, ProviderError) and last.category in OUTAGES:
            worked = self.answers or (self._proven and last.status is not None)
            if not worked:
                self._stop(last)

    def _stop(self, error: Exception) -> None:
        if not isinstance(error, RigError):
            said = str(error) or "A hook or tool stopped the job."
            reason = said if isinstance(error, Stop) else f"Row after row raised {error!r}."
            error = RigError(scrub(reason, guess=True))
        self._stop_job(error)
