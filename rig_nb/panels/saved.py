"""A panel's work in the store, from which its cell brings it back in any later kernel."""

from __future__ import annotations

import json
import os
import re
from collections import Counter
from collections.abc import Hashable, Sequence
from functools import cache
from typing import Any, cast

from pydantic import ConfigDict, TypeAdapter, ValidationError

from rig_nb_providers.auth.scrubber import scrub

from ..runtime import cell, notices
from ..runtime.cell_run import CellRun
from ..runtime.front_end import Request
from ..store import notes
from ..store.corrections import row_key
from .notebook import open_store

_KIND = "panel"
_RANDOM_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f-]{27})?")
_opened: dict[CellRun, Counter[str]] = {}  # the panels of the running cell


def place_of(label: str) -> str | None:
    """What names a panel that the running cell is opening. Outside a kernel, nothing does."""
    request = Request.of(cell.shell())
    if not request.source:
        return None
    run = cell.current()
    if run not in _opened:
        _opened.clear()
    counts = _opened.setdefault(run, Counter())
    counts[label] += 1
    # A random id follows its cell when the notebook is moved. Any other could be in several notebooks.
    notebook = "" if _RANDOM_ID.fullmatch(run.id or "") else os.environ.get("JPY_SESSION_NAME") or os.getcwd()
    return row_key([notebook, run.id or request.source, label, str(counts[label])]).hex()


class Saved[T]:
    """A list of dataclasses of one type. Each has a note of its own, so a long chat writes only what is new."""

    def __init__(self, place: str | None, kind: type[T]) -> None:
        self._db, self._place, self._kind = open_store(), place, cast(Hashable, kind)
        self._written: list[T] = []

    def load(self) -> list[T]:
        parts: list[T] = []
        try:
            while self._place and (note := notes.get(self._db, _KIND, f"{self._place} {len(parts)}")):
                parts += _adapter(self._kind).validate_json(note.value)
        except ValidationError:
            notices.post(
                "Some of this panel's earlier work could not be read. `%rig runs` still has its answers."
            )
            notices.show_waiting()
        self._written = list(parts)
        return parts

    def save(self, parts: Sequence[T]) -> None:
        """A part counts as changed when it is another object."""
        if self._place is None:
            return
        for number in range(max(len(parts) + 1, len(self._written))):
            if number >= len(parts):
                notes.put(self._db, _KIND, f"{self._place} {number}", None)
            elif number >= len(self._written) or parts[number] is not self._written[number]:
                values = _adapter(self._kind).dump_python([parts[number]], mode="json")
                notes.put(self._db, _KIND, f"{self._place} {number}", scrub(json.dumps(values)))
        self._written = list(parts)


@cache
def _adapter(kind: Any) -> TypeAdapter[list[Any]]:
    return TypeAdapter(list[kind], config=ConfigDict(ser_json_bytes="base64", val_json_bytes="base64"))
