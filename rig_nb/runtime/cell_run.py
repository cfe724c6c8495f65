"""One run of one cell."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple


@dataclass(eq=False, slots=True)
class CellRun:
    """One run of one cell. `samples` counts its identical calls, which share `soft_limit` once one needs it."""

    id: str | None = None
    soft_limit: Any = None
    samples: dict[bytes, int] = field(default_factory=dict)


class CellFailure(NamedTuple):
    source: str
    error: Exception
