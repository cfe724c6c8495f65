"""Several models' texts for the same rows, as one table: inputs down, models across."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import pandas as pd

from rig_nb_providers.types.messages import well_formed

from ..frames.arrays import strings
from ..jobs.job import Job
from .frame_task import row_columns
from .generation import GenerateTask
from .result import SOURCES, Built, Namer

_WORST_FIRST = ("pending", "failed", "ok", "empty")
_ALWAYS = {"rig_first_cost_usd": "cost_usd", "rig_latency_s": "latency_s", SOURCES: "sources"}


def side_by_side(task: GenerateTask, jobs: Mapping[str, Job], *, details: bool) -> pd.DataFrame:
    """A row is `ok` if every model answered it. A cost is what the answer cost when it was made."""
    values, statuses, errors = zip(*(job.outcomes.snapshot() for job in jobs.values()), strict=True)
    said = [
        well_formed(" ".join(f"{name}: {error}" for name, error in zip(jobs, row, strict=True) if error))
        or None
        for row in zip(*errors, strict=True)
    ]
    worst = [min(row, key=_WORST_FIRST.index) for row in zip(*statuses, strict=True)]
    extras = {f"{task.prefix}rig_status": strings(worst), f"{task.prefix}rig_error": strings(said)}
    namer = Namer(task.frame, extras, [], suffix="generated")
    columns = {name: namer.free(task.prefix + name) for name in jobs}
    new: dict[str, Any] = {columns[name]: strings(texts) for name, texts in zip(jobs, values, strict=True)}
    for name, job in jobs.items():
        for detail, cells in row_columns(job).items():
            if details or detail in _ALWAYS:
                new[namer.free(f"{columns[name]} {_ALWAYS.get(detail, detail)}")] = cells
    built = Built(source=task.frame, new=new, extras=extras, columns=columns, notes=namer.notes)
    return task.described(built, next(iter(jobs.values())))
