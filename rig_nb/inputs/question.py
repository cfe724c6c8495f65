"""What the user asks, once its template is filled in and its context is added."""

from __future__ import annotations

import re
import traceback
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from rig_nb_providers.types.errors import InputError

from ..runtime import cell
from .arguments import as_list
from .templates import fill


class Question(NamedTuple):
    text: Any
    attach: Any
    notes: Sequence[str] = ()

    @classmethod
    def of(cls, text: Any, attach: Any, variables: Mapping[str, Any] | None, error: bool = False) -> Question:
        notes = []
        if variables is not None:
            filled = fill(text, variables)
            text, attach = filled.text, [*as_list(attach), *filled.attachments]
            if filled.filled:
                notes.append(f"Filled in: {', '.join(filled.filled)}")
        if error:
            text = f"{_last_failure()}\n\n{str(text).strip() or 'Why did this fail, and how do I fix it?'}"
            notes.append("Included the last failing cell and its traceback.")
        return cls(text, attach, notes)


def _last_failure() -> str:
    """The failing code and its traceback, which names no variable's value and no folder."""
    failure = cell.last_failure()
    if failure is None:
        raise InputError("No cell has failed with a Python error yet, so there is no traceback to include.")
    report = "".join(
        traceback.format_exception(type(failure.error), failure.error, _own_frames(failure.error))
    )
    # Cells are compiled under paths that change with each kernel, and would defeat the store.
    report = re.sub(r'File "(?:[^"]*ipykernel_\d+[^"]*|<ipython-input[^"]*)"', "Cell", report)
    report = re.sub(r'File "[^"]*[/\\]([^"/\\]+[/\\][^"/\\]+)"', r'File "\1"', report)
    return f"This cell failed:\n\n````python\n{failure.source.strip()}\n````\n\n````\n{report}````"


def _own_frames(error: BaseException) -> Any:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith("IPython."):
        frames = frames.tb_next
    return frames
