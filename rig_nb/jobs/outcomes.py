"""The last stage of a job: what has become of each row."""

from __future__ import annotations

from collections import Counter
from typing import Any, NamedTuple

from ..results.run import Run


class Detail(NamedTuple):
    """What one row took. `cost_usd` was spent now; `first_cost_usd` is what its answer cost when it was made."""

    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    first_cost_usd: float | None = None
    latency_s: float | None = None
    cached: bool | None = None

    @classmethod
    def of(cls, run: Run) -> Detail:
        usage, firsts = run.usage, [turn.first_cost_usd for turn in run.turns]
        return cls(
            model=run.model,
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cost_usd=run.cost_usd,
            first_cost_usd=None if None in firsts else sum(filter(None, firsts), 0.0),
            latency_s=run.latency_s,
            cached=run.cached,
        )


class Outcomes:
    """Lists by row position. Every row starts as pending, so none can go missing."""

    def __init__(self, size: int, details: bool) -> None:
        self.values: list[Any] = [None] * size
        self.statuses = ["pending"] * size
        self.errors: list[str | None] = [None] * size
        self.details = [Detail()] * size if details else None
        self.ok = self.empty = self.failed = self.replayed = self.by_fallback = 0
        self.failures: Counter[str] = Counter()
        self.example_of: dict[str, str] = {}

    @property
    def pending(self) -> int:
        return len(self.statuses) - self.ok - self.empty - self.failed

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
