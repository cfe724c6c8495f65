"""All that the process remembers between calls, as one object. A test starts afresh by replacing `current`."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from .cell_run import CellFailure, CellRun
from .processes import is_worker

if TYPE_CHECKING:
    from .conversations import Conversations

CELL_VARIABLE = "RIG_NB_CELL_RUN"  # tells a spawned worker which run of which cell it works for


def _first_cell() -> CellRun:
    """Outside IPython the whole program is one run of one cell."""
    token, _, name = os.environ.get(CELL_VARIABLE, "").partition(" ") if is_worker() else ("", "", "")
    return CellRun(name=name, token=token)


class State:
    """`paused` says, by run id, who is to hear when a run with pending calls is resumed and ends. `in_flight`
    has the keys of the requests under way, each with an event once another request waits for it. `samples` has
    this process's claims on them, by key. `spent` is in dollars, and `budget` limits it once one is configured.
    """

    def __init__(self) -> None:
        self.settings: dict[str, Any] = {}
        self.cell = _first_cell()
        self.last_failure: CellFailure | None = None
        self.paused: dict[str, Callable[[Any], None]] = {}
        self.in_flight: dict[bytes, Any] = {}
        self.samples: dict[bytes, Any] = {}
        self.spent = 0.0
        self.budget: Any = None

    @cached_property
    def conversations(self) -> Conversations:
        from .conversations import Conversations  # loading the extension does not wait for this

        return Conversations()

    @property
    def has_conversations(self) -> bool:
        return "conversations" in vars(self)


current = State()


def _forget_the_parents_work() -> None:
    current.in_flight, current.spent, current.budget, current.cell.soft_limit = {}, 0.0, None, None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_the_parents_work)
