"""All that the process remembers between calls, as one object. A test starts afresh by replacing `current`."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from .cell_run import CellFailure, CellRun
from .conversations import Conversations
from .processes import is_worker

CELL_VARIABLE = "RIG_NB_CELL_RUN"  # tells a spawned worker which run of which cell it works for


def _first_cell() -> CellRun:
    """Outside IPython the whole program is one run of one cell."""
    token, _, name = os.environ.get(CELL_VARIABLE, "").partition(" ") if is_worker() else ("", "", "")
    return CellRun(name=name, token=token)


@dataclass(slots=True)
class State:
    """`paused` says, by run id, who is to hear when a run with pending calls is resumed and ends. `in_flight`
    has the keys of the requests under way, each with an event once another request waits for it. `samples` has
    this process's claims on them, by key. `spent` is in dollars, and `budget` limits it once one is configured.
    """

    settings: dict[str, Any] = field(default_factory=dict)
    cell: CellRun = field(default_factory=_first_cell)
    last_failure: CellFailure | None = None
    conversations: Conversations = field(default_factory=Conversations)
    paused: dict[str, Callable[[Any], None]] = field(default_factory=dict)
    in_flight: dict[bytes, Any] = field(default_factory=dict)
    samples: dict[bytes, Any] = field(default_factory=dict)
    spent: float = 0.0
    budget: Any = None


current = State()


def _forget_the_parents_work() -> None:
    current.in_flight, current.spent, current.budget, current.cell.soft_limit = {}, 0.0, None, None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_the_parents_work)
