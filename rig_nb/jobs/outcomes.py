"""The last stage of a job: what has become of each row."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple

from rig_nb_providers.types.costs import total_cost
from rig_nb_providers.types.errors import ProviderError
from rig_nb_providers.types.response import Usage

from ..errors import InvalidOutput, TurnLimitExceeded
from ..results.run import Run
from ..results.tables import Row
from ..results.turn import Turn

_KINDS: dict[type, str] = {InvalidOutput: "invalid_answer", TurnLimitExceeded: "turn_limit"}


def kind_of(error: Exception) -> str:
    """The word that begins a failed row's `rig_error`."""
    return (
        error.category if isinstance(error, ProviderError) else _KINDS.get(type(error), type(error).__name__)
    )


def sources_of(run: Run) -> list[str]:
    """The pages that an answer cites. Providers often cite nothing inside JSON, and then it is those found."""
    found = (
        page["url"] for turn in run.turns for search in turn.response.searches for page in search.sources
    )
    return [citation.url for citation in run.citations] or list(dict.fromkeys(found))


class Detail(NamedTuple):
    """What one row took. `cost_usd` was spent now; `first_cost_usd` is what its answer cost when it was made.

    An answer from a batch has no `latency_s`.
    """

    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    first_cost_usd: float | None = None
    latency_s: float | None = None
    cached: bool | None = None

    @classmethod
    def of(cls, run: Run) -> Detail:
        usage = run.usage
        return cls(
            model=run.model,
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cost_usd=run.cost_usd,
            first_cost_usd=total_cost([turn.first_cost_usd for turn in run.turns]),
            latency_s=run.latency_s or None,
            cached=run.cached,
        )

    def plus(self, other: Detail) -> Detail:
        """Both together, for a row that took more than one request."""
        if self.model is None or other.model is None:
            return other if self.model is None else self
        return Detail(
            model=other.model,
            input_tokens=(self.input_tokens or 0) + (other.input_tokens or 0),
            output_tokens=(self.output_tokens or 0) + (other.output_tokens or 0),
            cost_usd=total_cost([self.cost_usd, other.cost_usd]),
            first_cost_usd=total_cost([self.first_cost_usd, other.first_cost_usd]),
            latency_s=(self.latency_s or 0) + (other.latency_s or 0) or None,
            cached=self.cached and other.cached,
        )

    def divided(self, rows: int) -> Detail:
        """Each row's equal share of a request. They all waited for the whole of it."""
        return self._replace(
            input_tokens=round((self.input_tokens or 0) / rows),
            output_tokens=round((self.output_tokens or 0) / rows),
            cost_usd=self.cost_usd and self.cost_usd / rows,
            first_cost_usd=self.first_cost_usd and self.first_cost_usd / rows,
        )

    def as_turn(self, whole: Turn) -> Turn:
        """The turn that a row's share of a request is stored as."""
        response = replace(whole.response, usage=Usage(self.input_tokens or 0, self.output_tokens or 0))
        return replace(whole, response=response, cost_usd=self.cost_usd, first_cost_usd=self.first_cost_usd)


class Outcomes:
    """Lists by row position. Every row starts as pending, so none can go missing.

    `columns` is for an executor that has something to say of each row: a list of texts under a column's name.
    `sources` has the URLs behind each row's answer, in a job that searches the web. `details` has the fields of each
    row's `Detail`, which as a plain tuple is no work for the garbage collector.
    """

    def __init__(self, size: int, details: bool, sources: bool = False) -> None:
        self.values: list[Any] = [None] * size
        self.statuses = ["pending"] * size
        self.errors: list[str | None] = [None] * size
        self.details: list[Row] | None = [Detail()] * size if details else None
        self.sources: list[list[str] | None] | None = [None] * size if sources else None
        self.columns: dict[str, list[str | None]] = {}
        self.ok = self.empty = self.failed = self.replayed = self.by_fallback = 0
        self.replayed_failures = 0
        self._settled_by_plan: int | None = None
        self.failures: Counter[str] = Counter()
        self.example_of: dict[str, str] = {}

    @property
    def pending(self) -> int:
        return len(self.statuses) - self.ok - self.empty - self.failed

    def end_planning(self) -> None:
        self._settled_by_plan = self.ok + self.failed

    @property
    def done(self) -> int:
        """Of the rows that needed a request."""
        return 0 if self._settled_by_plan is None else self.ok + self.failed - self._settled_by_plan

    def share_done(self) -> float:
        return self.done / (self.done + self.pending) if self.done else 0.0

    def succeed(self, position: int, value: Any) -> None:
        self.values[position] = value
        self.statuses[position] = "ok"
        self.ok += 1

    def skip(self, position: int) -> None:
        self.statuses[position] = "empty"
        self.empty += 1

    def fail(self, position: int, kind: str, message: str) -> None:
        self.errors[position] = f"{kind}: {message}"
        self.statuses[position] = "failed"
        self.example_of.setdefault(kind, message)
        self.failures[kind] += 1
        self.failed += 1

    def copy(self, first: int, position: int) -> None:
        """Give a row the outcome of an equal one, if that has one yet."""
        if self.statuses[first] == "ok":
            self.succeed(position, self.values[first])
        elif self.statuses[first] == "failed":
            self.fail(position, *(self.errors[first] or ": ").split(": ", 1))
        if self.sources is not None:
            self.sources[position] = self.sources[first]
        if self.details is not None and (detail := self.detail(first)).model:
            self.details[position] = detail._replace(cost_usd=0.0)

    def detail(self, position: int) -> Detail:
        return Detail._make(self.details[position]) if self.details else Detail()

    def snapshot(self) -> tuple[list[Any], list[str], list[str | None]]:
        """The values, statuses and errors at one moment, while another thread may still be settling rows."""
        # Statuses first: a row's value and error are set before its status, so each copy holds all they claim.
        statuses = self.statuses.copy()
        if "pending" not in statuses:
            return self.values, statuses, self.errors
        values = [
            value if status == "ok" else None for value, status in zip(self.values, statuses, strict=True)
        ]
        errors = [
            error if status == "failed" else None for error, status in zip(self.errors, statuses, strict=True)
        ]
        return values, statuses, errors
