"""What has become of each row of a job."""

from __future__ import annotations

from collections import Counter
from typing import Any, NamedTuple

import pandas as pd


class Detail(NamedTuple):
    """What one row took. `cost_usd` was spent now; `first_cost_usd` is what its answer cost when it was made."""

    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    first_cost_usd: float | None = None
    latency_s: float | None = None
    cached: bool | None = None


_DETAIL_DTYPES: tuple[Any, ...] = ("string", "Int64", "Int64", "Float64", "Float64", "Float64", "boolean")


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

    def detail_columns(self) -> dict[str, Any]:
        assert self.details is not None
        columns = zip(*self.details, strict=True) if self.details else [()] * len(Detail._fields)
        return {
            f"rig_{name}": pd.array(list(values), dtype=dtype)
            for name, values, dtype in zip(Detail._fields, columns, _DETAIL_DTYPES, strict=True)
        }
