"""One model's answers to one variant of the template, with what they cost and how they were marked."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from rig_nb_widgets.wording import dotted

from ..extraction.description import Description
from ..frames.columns import Columns
from ..jobs.job import Job
from ..jobs.outcomes import Detail
from ..schemas import Field
from .matching import ABSENT, Coded, Vocabulary
from .plan import EvaluationPlan
from .statistics import Array, mean_accuracy, ratio, wilson
from .truth import Labels

MOST_CLASSES = 1000  # of a confusion table, with "missing" and "failed"
MARKS = ("right", "missed", "invented", "wrong", "failed", "pending", "unlabelled")
RIGHT, MISSED, INVENTED, WRONG, FAILED, PENDING, UNLABELLED = range(len(MARKS))


@dataclass(slots=True, kw_only=True)
class NamedJob:
    """A job under the names that the results give it."""

    model: str
    variant: str | None
    job: Job


class Candidate:
    """A job as it stood at one moment. Arrays have an element for each row that is evaluated."""

    def __init__(
        self,
        named: NamedJob,
        plan: EvaluationPlan,
        vocabularies: dict[str, Vocabulary],
        details: bool,
    ) -> None:
        job, task = named.job, plan.tasks[named.variant]
        self.model, self.variant, self.name = (
            named.model,
            named.variant,
            dotted(named.model, named.variant or ""),
        )
        self.stopped, spent = str(job.stop_reason or ""), job.entry.total.cost_usd
        self.spent_usd = math.nan if spent is None else spent
        self.by_fallback, self.replayed = job.outcomes.by_fallback, job.outcomes.replayed
        frame = task.result(job)
        columns, origins = Columns(frame), frame.index.to_numpy()
        firsts = np.flatnonzero(np.diff(origins, prepend=-1))

        def own(name: str) -> pd.Series[Any]:
            return frame.iloc[firsts, columns.position(f"{task.prefix}rig_{name}")]

        self.status, self.errors = own("status").array, own("error").array
        self.ok, self.failed, self.pending = (
            np.asarray(self.status == name, bool) for name in ("ok", "failed", "pending")
        )
        self.finished = not self.pending.any()
        answered = own("model").notna().to_numpy()
        costs, latencies = (
            own(name).to_numpy(float, na_value=math.nan)[answered] for name in ("first_cost_usd", "latency_s")
        )
        self.cost_per_1000 = ratio(1000 * costs.sum(), len(costs))
        latencies = latencies[~np.isnan(latencies)]
        self.latency = self.latency_p95 = math.nan
        if len(latencies):
            self.latency, self.latency_p95 = map(float, np.percentile(latencies, [50, 95]))

        self.answers: dict[str, Coded] = {}
        description = Description.of(frame)
        assert description is not None
        for name, column in description.columns.items():
            cells = frame.iloc[:, columns.position(column)]
            self.answers[name] = vocabularies[name].code(_per_row(cells, firsts) if task.many else cells)
        self.marks = {name: self._marked(labels, self.answers[name]) for name, labels in plan.labels.items()}
        self.right = np.array([marks == RIGHT for marks in self.marks.values()])
        self.accuracy = self.low = self.high = math.nan
        if self.marks and self.finished:
            known = np.array([labels.known for labels in plan.labels.values()])
            self.accuracy, self.low, self.high = mean_accuracy(self.right, known)

        unwanted = (
            () if details else {columns.position(f"{task.prefix}rig_{name}") for name in Detail._fields}
        )
        self.frame = frame.iloc[:, [n for n in range(frame.shape[1]) if n not in unwanted]]
        self.frame.index = plan.source.index.take(origins)

    def _marked(self, labels: Labels, answers: Coded) -> Array:
        cases = {
            UNLABELLED: ~labels.known,
            PENDING: self.pending,
            FAILED: self.failed,
            RIGHT: labels.same(answers),
            MISSED: answers.codes == ABSENT,
            INVENTED: labels.coded.codes == ABSENT,
        }
        return np.select(list(cases.values()), list(cases), WRONG)

    def field_scores(self, name: str, labels: Labels) -> dict[str, Any]:
        """Precision is the share of given values that are right, and recall that of labelled values found."""
        marks, rows = self.marks[name], int(labels.known.sum())
        counts = np.bincount(marks, minlength=len(MARKS)).tolist()
        present = labels.coded.codes != ABSENT
        found = int(((marks == RIGHT) & present).sum())
        accuracy = counts[RIGHT] / rows
        shares = {
            "accuracy": accuracy,
            **dict(zip(("accuracy_low", "accuracy_high"), wilson(accuracy, rows), strict=True)),
            "precision": ratio(found, found + counts[WRONG] + counts[INVENTED]),
            "recall": ratio(found, present.sum()),
        }
        return {
            **(shares if self.finished else dict.fromkeys(shares, math.nan)),
            "baseline": labels.baseline,
            "rows": rows,
            **{MARKS[mark]: counts[mark] for mark in (MISSED, INVENTED, WRONG, FAILED, PENDING)},
        }


def vocabularies_of(plan: EvaluationPlan) -> dict[str, Vocabulary]:
    """With many records a row, a row's value for a field is the list of its records' values."""
    task = next(iter(plan.tasks.values()))
    own = {
        field.name: Vocabulary(
            Field(field.name, "list", items=(replace(field, path=()),)) if task.many else field
        )
        for field in task.schema.fields
    }
    return own | {name: labels.vocabulary for name, labels in plan.labels.items()}


def _per_row(cells: pd.Series[Any], firsts: Array) -> pd.Series[Any]:
    groups = np.split(cells.astype(object).where(cells.notna(), None).to_numpy(), firsts[1:])
    return pd.Series([group.tolist() for group in groups], dtype=object)
