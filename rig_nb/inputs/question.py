"""What the user asks, once its template is filled in."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from .arguments import as_list
from .templates import fill


class Question(NamedTuple):
    text: Any
    attach: Any
    notes: Sequence[str] = ()

    @classmethod
    def of(cls, text: Any, attach: Any, variables: Mapping[str, Any] | None) -> Question:
        notes = []
        if variables is not None:
            filled = fill(text, variables)
            text, attach = filled.text, [*as_list(attach), *filled.attachments]
            if filled.filled:
                notes.append(f"Filled in: {', '.join(filled.filled)}")
        return cls(text, attach, notes)
