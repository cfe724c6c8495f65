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
from .matching import ABSENT
from .plan import EvaluationPlan
from .statistics import Array, chance_of_lead, ratio, row_leads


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
    def __init__(self, plan: EvaluationPlan, candidates: list[Candidate]) -> None:
        self._labels, self._candidates = plan.labels, candidates
        self._keys = ["model"] if None in plan.tasks else ["model", "variant"]
        self.source, self.notes = plan.source, plan.notes
        self.source_columns = list(
            dict.fromkeys(c for task in plan.tasks.values() for c in task.rows.columns)
        )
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
        """
        baselines = [labels.baseline for labels in self._labels.values()]
        rows = [
            {
                **self._key(candidate),
                "accuracy": candidate.accuracy,
                "accuracy_low": candidate.low,
                "accuracy_high": candidate.high,
                "baseline": ratio(sum(baselines), len(baselines)),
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
        return table if self._labels else table.loc[:, "rows":]

    def fields(self) -> pd.DataFrame:
        """A row for each model and labelled field. Each mistake is missed, invented, wrong or failed."""
        self._need_labels()
        rows = [
            {**self._key(candidate), "field": name, **candidate.field_scores(name, labels)}
            for candidate in self._candidates
            for name, labels in self._labels.items()
        ]
        return pd.DataFrame(rows).set_index([*self._keys, "field"])

    def confusion(self, field: str, model: str | None = None) -> pd.DataFrame:
        """Counts of rows, with labels down and answers across. The default model is the most accurate."""
        self._need_labels()
        if field not in self._labels:
            raise InputError(f"{field!r} is not a field with labels.{did_you_mean(field, self._labels)}")
        candidate = self._named(model) if model is not None else (self._ranked or self._candidates)[0]
        labels, marks = self._labels[field], candidate.marks[field]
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
        self._need_labels()
        named = [self._named(name) for name in (first, second) if name is not None]
        pair = [*named, *(candidate for candidate in self._ranked if candidate not in named)][:2]
        if len(pair) < 2 or not all(candidate.finished for candidate in pair):
            raise InputError("A difference needs two models, or variants, that finished every row.")
        one, other = pair
        leads = row_leads(one.right, other.right, np.array([x.known for x in self._labels.values()]))
        wins, losses = int((leads > 0).sum()), int((leads < 0).sum())
        return Difference(
            one.name, other.name, one.accuracy - other.accuracy, wins, losses, chance_of_lead(leads)
        )

    def to_frame(self) -> pd.DataFrame:
        """A row for each model, field and row: the `answer`, and with labels the `label` and its `mark`."""
        everything = np.arange(len(self.source))
        return self._tidy(self._candidates[0].answers, lambda *_: everything).drop(columns="position")

    def errors(self) -> pd.DataFrame:
        """The rows of `to_frame` that count as wrong, beside the text that was sent."""
        self._need_labels()
        return self._with_source(
            self._tidy(self._labels, lambda marks: np.flatnonzero((marks >= MISSED) & (marks <= FAILED)))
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

    def _need_labels(self) -> None:
        if not self._labels:
            raise InputError('This needs labels: pass truth={"field": "column"}, or see .disagreements().')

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
                part |= {"answer": _objects(candidate.answers[name].values(rows)), **self._label(name, rows)}
                if self._labels:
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
