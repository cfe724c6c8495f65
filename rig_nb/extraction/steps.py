"""A frame that is itself a result: of an earlier step, or of an earlier run of this one."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from ..frames.columns import label_text
from ..hints import listed
from ..inputs.values import cell_text
from .description import ATTRIBUTE, Description

STATUS, ERROR = "rig_status", "rig_error"
EARLIER_STEP = "earlier_step"
_OWN_FAILURE = re.compile(rf"(?!{EARLIER_STEP}:)[a-z_]+: ")  # a job's errors begin with their kind


def without_earlier_run(frame: pd.DataFrame, step: Description) -> pd.DataFrame:
    """The frame as it was before an unfinished or identical run of this step added its columns.

    If that run wrote over the status of a step before it, the failures that it took over are kept.
    """
    names = list(map(label_text, frame.columns))
    steps = _steps(frame)
    earlier = next((each for each in steps if _is_run_again(frame, names, each, step)), None)
    if earlier is None or (earlier.many and earlier is not steps[0]):
        return frame
    # A later step with the same prefix has taken over the status columns.
    later = {name for each in steps[: steps.index(earlier)] for name in each.added}
    step_status, step_error = f"{step.prefix}{STATUS}", f"{step.prefix}{ERROR}"
    dropped = set(earlier.added) - later
    if _holds_only_record(names, earlier, steps) and {step_status, step_error} <= dropped.intersection(names):
        inherited = frame.iloc[:, names.index(step_error)].map(cell_text).str.startswith(f"{EARLIER_STEP}: ")
        if inherited.any():
            dropped -= {step_status, step_error}
            frame = frame.copy(deep=False)
            frame.isetitem(names.index(step_status), np.where(inherited, "failed", "ok"))
    frame = frame.iloc[:, [n for n, name in enumerate(names) if name not in dropped]]
    if earlier.many:
        frame = frame.iloc[_first_records(frame)]
    frame = frame.copy(deep=False)
    frame.attrs = {name: value for name, value in frame.attrs.items() if name != ATTRIBUTE}
    others = None
    for each in reversed(steps):
        others = others if each is earlier else replace(each, earlier=others)
    if others:
        others.attach_to(frame)
    return frame


def _is_run_again(frame: pd.DataFrame, names: list[str], earlier: Description, step: Description) -> bool:
    status, reviewed = f"{step.prefix}{STATUS}", f"{step.prefix}rig_reviewed"
    if earlier.prefix != step.prefix or set(step.source) & set(earlier.added) or reviewed in names:
        return False
    if not earlier.columns.keys() <= {field.name for field in step.fields}:
        return False
    if (earlier.template, earlier.model, earlier.system) == (step.template, step.model, step.system):
        return True
    return status in names and bool(frame.iloc[:, names.index(status)].isin(["pending"]).any())


def _holds_only_record(names: list[str], run: Description, steps: list[Description]) -> bool:
    """Whether the run's status is all that is left of the status of the step before it."""
    before = steps[steps.index(run) + 1 :]
    return any(each.prefix == run.prefix for each in before) or sum(n.endswith(STATUS) for n in names) == 1


def _first_records(frame: pd.DataFrame) -> np.ndarray:
    """The positions of the rows that do not repeat the one before, in index and in every cell."""
    first = np.arange(len(frame)) == 0
    for cells in (frame.index.to_flat_index(), *(frame.iloc[:, n] for n in range(frame.shape[1]))):
        texts = np.array([repr(cell) for cell in cells.tolist()], object)
        first[1:] |= texts[1:] != texts[:-1]
    return np.flatnonzero(first)


def failed_before(frame: pd.DataFrame, step: Description) -> dict[int, str]:
    """By position, why each row that an earlier step did not finish cannot pass this one.

    That holds where this step would write over the earlier status, or reads the earlier step's columns.
    A step that asks for the same fields again is a second try, and takes every row. Whatever the step, a
    row stays failed if it lacks a cell that the step reads and that was lost before the earlier step began,
    as the text of a damaged file is.
    """
    names, failures = list(map(label_text, frame.columns)), {}
    for position, name in enumerate(names):
        if not name.endswith(STATUS):
            continue
        prefix = name.removesuffix(STATUS)
        earlier = next((each for each in _steps(frame) if each.prefix in (prefix, None)), None)
        columns = list(earlier.columns.values()) if earlier else [n for n in names if n.startswith(prefix)]
        asked = {f"{step.prefix}{field.name}" for field in step.fields}
        reads_it = bool(set(step.source) & set(columns))
        is_second_try = bool(asked & set(columns)) and not (earlier and reads_it)
        depends = not is_second_try and (prefix == step.prefix or (reads_it and bool(earlier or prefix)))
        what = f"the step that gave {listed(list(earlier.columns))}" if earlier else "an earlier step"
        errors = frame.iloc[:, names.index(prefix + ERROR)] if prefix + ERROR in names else None
        statuses = frame.iloc[:, position]
        if depends:
            suspects = statuses.isin(["failed", "pending"]).to_numpy(bool)
        else:
            source = frame.iloc[:, [n for n, each in enumerate(names) if each in step.source]]
            suspects = statuses.isin(["failed"]).to_numpy(bool) & source.isna().any(axis=1).to_numpy(bool)
        for row in np.flatnonzero(suspects).tolist():
            error = "" if errors is None else cell_text(errors.iat[row])
            if depends or (error and not _OWN_FAILURE.match(error)):
                failures[row] = _reason(what, statuses.iat[row] == "failed", error)
    return failures


def _reason(step: str, failed: bool, error: str) -> str:
    if error.startswith(f"{EARLIER_STEP}: "):  # it already names the step at fault
        return error.removeprefix(f"{EARLIER_STEP}: ")
    return f"This row {'failed in' if failed else 'was not reached by'} {step}. {error}".strip()


def _steps(frame: pd.DataFrame) -> list[Description]:
    """The steps that made the frame, last first."""
    steps, step = [], Description.of(frame)
    while step:
        steps.append(step)
        step = step.earlier
    return steps
