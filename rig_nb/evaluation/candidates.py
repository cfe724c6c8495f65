"""One model's answers to one variant of the template, with what they cost and how they were marked."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from rig_nb_widgets.wording import dotted

from ..extraction.description import Description
from ..frames.columns import Columns
from ..jobs.job import Job
from ..jobs.outcomes import Detail
from .judging import AWAITED, PASS, UNJUDGED, Verdicts
from .matching import ABSENT, Coded, Vocabulary
from .plan import EvaluationPlan, NamedJob
from .record_labels import Tally, as_list_field
from .statistics import Array, mean_accuracy, ratio, retrieval, wilson
from .truth import Labels

MOST_CLASSES = 1000  # of a confusion table, with "missing" and "failed"
MARKS = ("right", "missed", "invented", "wrong", "failed", "pending", "unlabelled")
RIGHT, MISSED, INVENTED, WRONG, FAILED, PENDING, UNLABELLED = range(len(MARKS))


class Candidate:
    """A job as it stood at one moment. Arrays have an element for each row that is evaluated."""

    def __init__(
        self, named: NamedJob, plan: EvaluationPlan, vocabularies: dict[str, Vocabulary], details: bool
    ) -> None:
        job, task = named.job, plan.tasks[named.variant]
        self.model, self.variant, self.name = (
            named.model,
            named.variant,
            dotted(named.model, named.variant or ""),
        )
        self.stopped, spent = str(job.stop_reason or ""), job.entry.total.cost_usd
        self.spent_usd = math.nan if spent is None else spent
        self.model_id = job.model.id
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
            lists = _per_row(cells, firsts, named.job) if task.many else cells
            self.answers[name] = vocabularies[name].code(lists)
        self.tallies: dict[str, Tally] = {}
        self.records: Tally | None = None
        if plan.records:
            self.tallies, self.records = plan.records.tally(self.answers)
        self.marks = {name: self._marked(name, labels) for name, labels in plan.labels.items()}
        self.reasons: dict[str, Array] = {}
        self.accuracy = self.low = self.high = math.nan
        self.awaited = 0  # answers that the judge has yet to read

        unwanted = (
            () if details else {columns.position(f"{task.prefix}rig_{name}") for name in Detail._fields}
        )
        self.frame = frame.iloc[:, [n for n in range(frame.shape[1]) if n not in unwanted]]
        self.frame.index = plan.source.index.take(origins)

    def _marked(self, name: str, labels: Labels) -> Array:
        cases = {UNLABELLED: ~labels.known, PENDING: self.pending, FAILED: self.failed}
        if tally := self.tallies.get(name):
            none_extra, none_missed = tally.found == tally.given, tally.found == tally.wanted
            cases |= {RIGHT: none_extra & none_missed, MISSED: none_extra, INVENTED: none_missed}
        else:
            answers = self.answers[name]
            cases |= {
                RIGHT: labels.same(answers),
                MISSED: answers.codes == ABSENT,
                INVENTED: labels.coded.codes == ABSENT,
            }
        return np.select(list(cases.values()), list(cases), WRONG)

    def answer(self, name: str, rows: Array) -> Array:
        """A field's values in these rows. A criterion is about the whole answer: its text, or a dict of fields."""
        if name in self.answers or len(self.answers) == 1:
            return self.answers.get(name, next(iter(self.answers.values()))).values(rows)
        records = zip(*(coded.values(rows) for coded in self.answers.values()), strict=True)
        return np.fromiter(
            (dict(zip(self.answers, each, strict=True)) for each in records), object, len(rows)
        )

    def add_verdicts(self, verdicts: Verdicts, number: int) -> None:
        """Each criterion is marked as a field is. `number` is this candidate's place among the verdicts."""
        for name, found, reasons in zip(
            verdicts.criteria, verdicts.marks[number], verdicts.reasons[number], strict=True
        ):
            cases = {
                UNLABELLED: found == UNJUDGED,
                PENDING: found == AWAITED,
                FAILED: self.failed,
                RIGHT: found == PASS,
            }
            self.marks[name], self.reasons[name] = (
                np.select(list(cases.values()), list(cases), WRONG),
                reasons,
            )
        if self.finished:
            self.awaited = int((verdicts.marks[number] == AWAITED).any(axis=0).sum())
            self.finished = not self.awaited

    def score(self) -> None:
        """Take the mean of all the marks."""
        marks = np.array(list(self.marks.values()))
        self.right, self.known = marks == RIGHT, marks != UNLABELLED
        if self.marks and self.finished and self.known.any(axis=1).all():
            self.accuracy, self.low, self.high = mean_accuracy(self.right, self.known)

    def field_scores(self, name: str, labels: Labels | None) -> dict[str, Any]:
        """Precision is the share of given values that are right, and recall that of labelled values found.

        A criterion has no `labels`, and so neither of those.
        """
        marks = self.marks[name]
        counts = np.bincount(marks, minlength=len(MARKS)).tolist()
        rows = len(marks) - counts[UNLABELLED]
        found = given = wanted = 0
        if labels and (tally := self.tallies.get(name)):
            found, given, wanted = tally.totals(labels.known)
        elif labels:
            present = labels.coded.codes != ABSENT
            found, wanted = int(((marks == RIGHT) & present).sum()), int(present.sum())
            given = found + counts[WRONG] + counts[INVENTED]
        accuracy = ratio(counts[RIGHT], rows)
        shares = {
            "accuracy": accuracy,
            **dict(zip(("accuracy_low", "accuracy_high"), wilson(accuracy, rows or 1), strict=True)),
            "precision": ratio(found, given),
            "recall": ratio(found, wanted),
        }
        return {
            **(shares if self.finished and rows else dict.fromkeys(shares, math.nan)),
            "baseline": labels.baseline if labels else math.nan,
            "rows": rows,
            **{MARKS[mark]: counts[mark] for mark in (MISSED, INVENTED, WRONG, FAILED, PENDING)},
        }

    def record_scores(self) -> dict[str, float]:
        """With `many`, the precision, recall and F1 of whole records."""
        if self.records is None:
            return {}
        found, given, wanted = self.records.totals(self.known[0]) if self.finished else (0, 0, 0)
        return {f"record_{name}": score for name, score in retrieval(found, given, wanted).items()}


def vocabularies_of(plan: EvaluationPlan) -> dict[str, Vocabulary]:
    many = next(iter(plan.tasks.values())).many
    own = {field.name: Vocabulary(as_list_field(field) if many else field) for field in plan.fields}
    return own | {name: labels.vocabulary for name, labels in plan.labels.items()}


def _per_row(cells: pd.Series[Any], firsts: Array, job: Job) -> pd.Series[Any]:
    """Each row's list of values. A row with no record has one blank line in the frame, and an empty list here."""
    values = cells.astype(object).where(cells.notna(), None).tolist()
    bounds = pairwise([*firsts.tolist(), len(values)])
    lists = [values[a:b] if given else [] for (a, b), given in zip(bounds, job.outcomes.values, strict=True)]
    return pd.Series(lists, dtype=object)
