"""All that the process remembers between calls, as one object. A test starts afresh by replacing `current`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from .cell_run import CellFailure, CellRun
from .conversations import Conversations


@dataclass(slots=True)
class State:
    """`paused` says, by run id, who is to hear when a run with pending calls is resumed and ends."""

    settings: dict[str, Any] = field(default_factory=dict)
    cell: CellRun = field(default_factory=CellRun)
    last_failure: CellFailure | None = None
    conversations: Conversations = field(default_factory=Conversations)
    paused: dict[str, Callable[[Any], None]] = field(default_factory=dict)


current = State()
