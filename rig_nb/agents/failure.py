"""The failing cell that `--error` asks about."""

from __future__ import annotations

import re
import traceback
from typing import Any

from rig_nb_providers.auth.scrubber import scrub
from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.messages import well_formed

from ..inputs.question import Question
from ..runtime import cell
from ..runtime.cell_run import CellFailure
from ..runtime.front_end import Request
from ..store import notes
from ..store.database import database

_KIND = "asked failure"


def about_failure(question: Question) -> Question:
    """The question, led by the last failure.

    Once that is fixed, or the kernel restarted, a cell asks again what it asked before. So Run All goes on,
    and the answer replays.
    """
    failure, request, db = cell.last_failure(), Request.of(cell.shell()), database()
    is_current = failure is not None and (failure.shown or failure.cell_id == request.cell_id)
    if not is_current and request.keys and (asked := notes.get(db, _KIND, request.keys[0])):
        report, note = (
            asked.value,
            "No cell is failing now, so this asks about the same failure as last time.",
        )
    elif failure is not None:
        report, note = _report(failure), "Included the last failing cell and its traceback."
        for key in request.keys:
            notes.put(db, _KIND, key, report)
    else:
        raise InputError("No cell has failed with a Python error yet, so there is no traceback to include.")
    text = str(question.text).strip() or "Why did this fail, and how do I fix it?"
    return Question(f"{report}\n\n{text}", question.attach, [*question.notes, note])


def _report(failure: CellFailure) -> str:
    """The failing code and its traceback, which names no variable's value, no folder and no key."""
    report = "".join(
        traceback.format_exception(type(failure.error), failure.error, _own_frames(failure.error))
    )
    # Cells are compiled under paths that change with each kernel, and would defeat the store.
    report = re.sub(r'File "(?:[^"]*ipykernel_\d+[^"]*|<ipython-input[^"]*)"', "Cell", report)
    report = re.sub(r'File "[^"]*[/\\]([^"/\\]+[/\\][^"/\\]+)"', r'File "\1"', report)
    text = f"This cell failed:\n\n````python\n{failure.source.strip()}\n````\n\n````\n{report}````"
    return scrub(well_formed(text), guess=True)


def _own_frames(error: BaseException) -> Any:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith("IPython."):
        frames = frames.tb_next
    return frames
