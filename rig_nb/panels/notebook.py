"""How a panel stands to the notebook: its variables and its store."""

from __future__ import annotations

from itertools import count
from typing import Any

from ..runtime import cell, notices
from ..store.database import Database, database


def namespace() -> dict[str, Any]:
    """The notebook's variables. Outside IPython there are none, and what is bound here goes nowhere."""
    variables: dict[str, Any] = getattr(cell.shell(), "user_ns", {})
    return variables


def free_name(wanted: str) -> str:
    """A name that holds nothing of the user's."""
    names = (wanted if number == 1 else f"{wanted}_{number}" for number in count(1))
    return next(name for name in names if name not in namespace())


def open_store() -> Database:
    """Open the store while a cell is running: what it has to say would be lost after a click."""
    db = database()
    notices.show_waiting()
    return db
