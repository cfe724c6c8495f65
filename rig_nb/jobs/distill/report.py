"""What a distilled job found, and how its summary says so."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

type Answer = tuple[Hashable, ...]
"""A label for each field."""

_FEW_LABELS = 12  # of more than this, those with no disagreement are summed up


class LabelAudit(NamedTuple):
    """The classifier gave this label to `filled` rows.

    The model gave it to `audited` rows of the audit, and the classifier did so too for `agreed` of those.
    """

    field: int
    label: Hashable
    filled: int
    audited: int
    agreed: int


@dataclass(frozen=True, kw_only=True)
class Report:
    """With 95% confidence, at least the share `bound` of all the rows have the model's answer.

    `audited` counts the audit's rows that were of the kind left to the classifier.
    """

    bound: float
    audited: int
    disagreed: int
    labels: list[LabelAudit]

    def notes(self, fields: Sequence[str], filled: int, rows: int) -> list[str]:
        bound = math.floor(round(self.bound * 1000, 6)) / 1000
        notes = [
            f"A classifier filled in {filled:,} of {rows:,} rows; see rig_source. With 95% confidence, at least "
            f"{bound:.1%} of all rows have the answer that the model would give. In a random audit, the "
            f"classifier differed on {self.disagreed:,} of {self.audited:,} rows."
        ]
        for field, name in enumerate(fields):
            labels = [each for each in self.labels if each.field == field]
            worst_first = sorted(labels, key=lambda each: each.agreed / each.audited if each.audited else 2)
            audited = [f"{_shown(each)} {each.agreed}/{each.audited}" for each in worst_first if each.audited]
            flawless = [each.audited for each in labels if each.audited and each.agreed == each.audited]
            if len(audited) > _FEW_LABELS and len(flawless) > 1:
                audited[-len(flawless) :] = [
                    f"{sum(flawless):,}/{sum(flawless):,} for {len(flawless)} labels together"
                ]
            unseen = [_shown(each) for each in worst_first if not each.audited]
            notes.append(
                f"Audit of {name}, as rows agreed on / rows that the model gave the label: {', '.join(audited)}."
                + (f" Not in the audit: {', '.join(unseen)}." if unseen else "")
            )
        return notes


def _shown(audit: LabelAudit) -> str:
    return "(missing)" if audit.label is None else str(audit.label)


class Filled(NamedTuple):
    """The classifier's answers, by the index of each text that the model was not asked about, and their proof."""

    answers: dict[int, Answer]
    report: Report
