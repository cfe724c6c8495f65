"""One run of one cell."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import Any, NamedTuple


@dataclass(eq=False, slots=True)
class CellRun:
    """One run of one cell, whose calls share `soft_limit` once one needs it.

    `id` is the front end's. `name` is the same for each run of the cell, also with no `id`, and is None for
    calls that belong to no cell. `token` tells this run from the others, also in a worker process.
    """

    id: str | None = None
    name: str | None = ""
    token: str = field(default_factory=lambda: os.urandom(6).hex())
    soft_limit: Any = None


class CellFailure(NamedTuple):
    """It is `shown` until its cell is run again or deleted."""

    source: str
    error: Exception
    cell_id: str | None = None
    shown: bool = True
