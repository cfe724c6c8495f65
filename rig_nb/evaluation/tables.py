"""An evaluation's scores, as tables."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rig_nb_providers.types.errors import InputError

from ..frames.columns import Columns, label_text
from ..hints import did_you_mean, listed
from ..inputs.values import cell_text
from .candidates import FAILED, MARKS, MISSED, MOST_CLASSES, PENDING, RIGHT, UNLABELLED, Candidate
from .classes import class_scores
from .judging import Verdicts
from .matching import ABSENT
from .plan import EvaluationPlan
from .statistics import Array, chance_of_lead, ratio, row_leads
from .truth import Labels


@dataclass(frozen=True, slots=True)
class Difference:
    """`lead` is the first's accuracy less the second's. `wins` and `losses` count the first's rows."""

    first: str
    second: str
    lead: float
    wins: int
    losses: int
    p_value: float

    @property
    def significant(self) -> bool:
        """Whether chance alone would give such a lead less than one time in twenty."""
        return self.p_value < 0.05


class ScoreTables:
    def __init__(self, plan: EvaluationPlan, candidates: list[Candidate], verdicts: Verdicts | None) -> None:
        self._labels, self._candidates, self._keys, self._verdicts = (
            plan.labels,
            candidates,
            plan.keys,
            verdicts,
        )
        self.source, self.source_columns = plan.source, plan.source_columns
        self.notes = [*plan.notes, *(verdicts.notes if verdicts else ())]
        self.criteria = verdicts.criteria if verdicts else {}
        self.judged = verdicts.frame if verdicts else None
        self.judge_spent_usd = verdicts.spent_usd if verdicts else 0.0
        self._scored: dict[str, Labels | None] = {**plan.labels, **dict.fromkeys(self.criteria)}
        for number, candidate in enumerate(candidates):
            if verdicts:
                candidate.add_verdicts(verdicts, number)
            candidate.score()
        self.frames = {candidate.name: candidate.frame for candidate in candidates}
        scored = [candidate for candidate in candidates if not math.isnan(candidate.accuracy)]
        self._ranked = sorted(
            scored, key=lambda e: (-round(e.accuracy, 12), np.nan_to_num(e.cost_per_1000, nan=math.inf))
        )
        self._compared = [candidate for candidate in candidates if candidate.finished and candidate.ok.any()]

    @property
    def complete(self) -> bool:
        """Whether every model got through every row."""
        return all(candidate.finished for candidate in self._candidates)

    def summary(self) -> pd.DataFrame:
        """A row for each model, or model and variant. `accuracy` is the mean of the fields' accuracies.

        `cost_per_1000_usd` is at what the answers cost when they were made; `spent_usd` is this run's bill.
        Neither includes a judge, whose criteria count as fields and whose name is in `judged_by`.
        """
        baselines = [labels.baseline for labels in self._labels.values()]
        rows = [
            {
                **self._key(candidate),
                "accuracy": candidate.accuracy,
                "accuracy_low": candidate.low,
                "accuracy_high": candidate.high,
                "baseline": math.nan if self.criteria else ratio(sum(baselines), len(baselines)),
                **candidate.record_scores(),
                **({"judged_by": self._verdicts.model} if self._verdicts else {}),
                "rows": len(self.source),
                "failed": int(candidate.failed.sum()),
                "pending": int(candidate.pending.sum()),
                "cost_per_1000_usd": candidate.cost_per_1000,
                "spent_usd": candidate.spent_usd,
                "latency_median_s": candidate.latency,
                "latency_p95_s": candidate.latency_p95,
                "error": candidate.stopped or None,
            }
            for candidate in self._candidates
        ]
        table = pd.DataFrame(rows).set_index(self._keys)
        return table if self._scored else table.loc[:, "rows":]

    def fields(self) -> pd.DataFrame:
        """A row for each model and labelled field or criterion. A mistake is missed, invented, wrong or failed."""
        self._need_scores()
        rows = [
            {**self._key(candidate), "field": name, **candidate.field_scores(name, labels)}
            | ({"judged_by": None if labels else self._verdicts.model} if self._verdicts else {})
            for candidate in self._candidates
            for name, labels in self._scored.items()
        ]
        return pd.DataFrame(rows).set_index([*self._keys, "field"])

    def classes(self, field: str) -> pd.DataFrame:
        """A row for each model and label: `precision`, `recall`, `f1`, and its rows in the labels as `support`.

        In a list field, or with `many`, each item counts for its own label.
        """
        scores = class_scores(field, self._labels_of(field), self._candidates)
        rows = [
            {**self._key(candidate), **row}
            for candidate, own in zip(self._candidates, scores, strict=True)
            for row in own
        ]
        columns = [*self._keys, "label", "precision", "recall", "f1", "support"]
        return pd.DataFrame(rows, columns=columns).set_index([*self._keys, "label"])

    def confusion(self, field: str, model: str | None = None) -> pd.DataFrame:
        """Counts of rows, with labels down and answers across. The default model is the most accurate."""
        labels = self._labels_of(field)
        candidate = self._named(model) if model is not None else (self._ranked or self._candidates)[0]
        marks = candidate.marks[field]
        names = [*labels.vocabulary.names, "(failed)"]
        names[ABSENT] = "(missing)"
        scored = marks < PENDING
        down = labels.coded.codes[scored]
        across = np.where(marks == FAILED, len(names) - 1, candidate.answers[field].codes)[scored]
        choices = np.arange(1, len(labels.vocabulary.field.choices) + 1)
        seen = np.unique(np.concatenate([choices, down, across]))
        if len(seen) > MOST_CLASSES:
            raise InputError(f"{field} has {len(seen):,} values, too many for a table. See .errors().")
        places = np.searchsorted(seen, down) * len(seen) + np.searchsorted(seen, across)
        counts = np.bincount(places, minlength=len(seen) ** 2).reshape(len(seen), len(seen))
        axis = pd.Index(
            [cell_text(n) if np.ndim(n) else n for n in map(names.__getitem__, seen)], dtype=object
        )
        table = pd.DataFrame(counts, axis.rename("label"), axis.rename(candidate.name))
        order = np.argsort(np.where(seen == ABSENT, len(names) - 1.5, seen))
        return table.take(order[seen[order] != len(names) - 1]).take(order, axis=1)

    def difference(self, first: str | None = None, second: str | None = None) -> Difference:
        """Whether two models differ by more than chance, row by row. By default, the best two."""
        self._need_scores()
        named = [self._named(name) for name in (first, second) if name is not None]
        pair = [*named, *(candidate for candidate in self._ranked if candidate not in named)][:2]
        if len(pair) < 2 or not all(candidate.finished for candidate in pair):
            raise InputError("A difference needs two models, or variants, that finished every row.")
        one, other = pair
        leads = row_leads(one.right, other.right, one.known)
        wins, losses = int((leads > 0).sum()), int((leads < 0).sum())
        return Difference(
            one.name, other.name, one.accuracy - other.accuracy, wins, losses, chance_of_lead(leads)
        )

    def to_frame(self) -> pd.DataFrame:
        """A row for each model, field and row: the `answer`, and with labels the `label` and its `mark`.

        A criterion's rows have the judge's `reason`.
        """
        everything = np.arange(len(self.source))
        names = [*self._candidates[0].answers, *self.criteria]
        return self._tidy(names, lambda *_: everything).drop(columns="position")

    def errors(self) -> pd.DataFrame:
        """The rows of `to_frame` that count as wrong, beside the text that was sent."""
        self._need_scores()
        return self._with_source(
            self._tidy(self._scored, lambda marks: np.flatnonzero((marks >= MISSED) & (marks <= FAILED)))
        ).drop(columns="correct")

    def agreement(self) -> pd.DataFrame:
        """For each field, the share of rows on which all models give the same value, or none.

        `when_given` leaves out the rows on which none gives a value. Only rows that all answered count.
        """
        answered, rows = self._answered(), {}
        for name in self._candidates[0].answers:
            codes = self._codes(name)[:, answered]
            same, given = (codes == codes[0]).all(axis=0), (codes != ABSENT).any(axis=0)
            rows[name] = {
                "agreement": ratio(same.sum(), len(same)),
                "when_given": ratio((same & given).sum(), given.sum()),
                "rows": len(same),
                "disagreements": int((~same).sum()),
            }
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("field")

    def disagreements(self) -> pd.DataFrame:
        """A row for each row and field on which the models differ, with the text and a column for each."""
        answered, parts = self._answered(), []
        for name in self._candidates[0].answers:
            codes = self._codes(name)
            rows = np.flatnonzero(answered & (codes != codes[0]).any(axis=0))
            answers = {
                candidate.name: _objects(candidate.answers[name].values(rows)) for candidate in self._compared
            }
            parts.append(
                pd.DataFrame({**self._place(rows), "field": name, **self._label(name, rows), **answers})
            )
        return self._with_source(pd.concat(parts))

    def _key(self, candidate: Candidate) -> dict[str, Any]:
        return {key: getattr(candidate, key) for key in self._keys}

    def _need_scores(self) -> None:
        if not self._scored:
            raise InputError(
                'This needs labels or a judge: pass truth={"field": "column"}, or see .disagreements().'
            )

    def _labels_of(self, field: str) -> Labels:
        self._need_scores()
        if field not in self._labels:
            raise InputError(f"{field!r} is not a field with labels.{did_you_mean(field, self._labels)}")
        return self._labels[field]

    def _named(self, name: str) -> Candidate:
        found = [candidate for candidate in self._candidates if candidate.name == name] or [
            candidate
            for candidate in self._candidates
            if name in (candidate.model, candidate.variant, candidate.name.partition("/")[2])
        ]
        if len(found) != 1:
            raise InputError(
                f"Name one of: {listed(list(self.frames))}.{did_you_mean(str(name), self.frames)}"
            )
        return found[0]

    def _answered(self) -> Array:
        if len(self._compared) < 2:
            raise InputError("Agreement needs two models, or variants, that finished and gave answers.")
        answered: Array = np.all([candidate.ok for candidate in self._compared], axis=0)
        return answered

    def _codes(self, field: str) -> Array:
        return np.array([candidate.answers[field].codes for candidate in self._compared])

    def _place(self, rows: Array) -> dict[str, Any]:
        return {"position": rows, "row": self.source.index.to_flat_index().take(rows)}

    def _label(self, field: str, rows: Array) -> dict[str, Any]:
        if field in self._labels:
            return {"label": _objects(self._labels[field].coded.values(rows))}
        return {"label": _objects(np.full(len(rows), None))} if self._labels else {}

    def _tidy(self, fields: Iterable[str], choose: Callable[[Array], Array]) -> pd.DataFrame:
        parts, unlabelled = [], np.full(len(self.source), UNLABELLED)
        for candidate in self._candidates:
            for name in fields:
                marks = candidate.marks.get(name, unlabelled)
                rows = choose(marks)
                part = {**self._place(rows), **self._key(candidate), "field": name}
                part |= {"answer": _objects(candidate.answer(name, rows)), **self._label(name, rows)}
                if self.criteria:
                    part["reason"] = (
                        _objects(candidate.reasons[name][rows]) if name in self.criteria else None
                    )
                if self._scored:
                    part["correct"] = pd.arrays.BooleanArray(marks[rows] == RIGHT, marks[rows] >= PENDING)
                    part["mark"] = pd.Categorical.from_codes(marks[rows], pd.Index(MARKS))
                parts.append(
                    pd.DataFrame(part | {"status": candidate.status[rows], "error": candidate.errors[rows]})
                )
        return pd.concat(parts, ignore_index=True)

    def _with_source(self, table: pd.DataFrame) -> pd.DataFrame:
        """In the source's order, with its columns after `row`."""
        table = table.sort_values("position", kind="stable", ignore_index=True)
        positions, columns = table.pop("position").to_numpy(), Columns(self.source)
        for place, column in enumerate(self.source_columns, 1):
            name = label_text(column)
            while name in table.columns:
                name += "_source"
            table.insert(place, name, self.source.iloc[positions, columns.position(column)].array)
        return table


def _objects(values: Array) -> pd.Series[Any]:
    """Fields of every type share a column, so pandas must not choose a dtype for one of them."""
    return pd.Series(values, dtype=object)
