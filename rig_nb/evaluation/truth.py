"""The user's labels: which columns hold them, and whether they can be scored."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from rig_nb_providers.types.errors import InputError
from rig_nb_widgets.wording import count

from ..frames.columns import Columns, label_text
from ..hints import clipped, did_you_mean, listed
from ..inputs.values import cell_text
from ..schemas import Field
from .matching import ABSENT, Coded, Vocabulary
from .statistics import Array

type Match = Callable[[Any, Any], Any]
type Blank = Literal["absent", "unlabelled"]

_READ_AS_MISSING = ("None", "NA", "N/A", "n/a", "null", "NULL")
_MISFITS_SHOWN = 3


@dataclass(slots=True)
class Labels:
    """One field's labels. `known` marks the rows that are scored."""

    vocabulary: Vocabulary
    column: Any
    coded: Coded
    known: Array
    match: Match | None

    @classmethod
    def of(
        cls, field: Field, cells: pd.Series[Any], blank: Blank, match: Match | None, numeric: bool = False
    ) -> Labels:
        vocabulary = Vocabulary(field, numeric or cells.dtype.kind in "iuf", cells)
        coded = vocabulary.code(cells)
        known = coded.codes != ABSENT if blank == "unlabelled" else np.ones(len(cells), bool)
        if blank == "unlabelled" and field.kind == "list":  # [] is a label: it says that there are none
            known = np.array([bool(cell_text(cell).strip()) for cell in coded.distinct])[coded.places]
        return cls(vocabulary, cells.name, coded, known, match)

    def take(self, rows: Array) -> Labels:
        return Labels(self.vocabulary, self.column, self.coded.take(rows), self.known[rows], self.match)

    @property
    def baseline(self) -> float:
        """The accuracy of always giving the commonest value, which may be none."""
        return float(np.bincount(self.coded.codes[self.known]).max() / self.known.sum())

    def check(self) -> None:
        """Refuse labels that no answer could match."""
        field, column, codes = self.vocabulary.field, label_text(self.column), self.coded.codes
        if not self.known.any():
            raise InputError(f"The column {column} has no labels in these rows. Leave it out of truth.")
        if self.match:
            return
        misfit = np.isin(codes, list(self.vocabulary.misfits))
        if misfit.any():
            shown = "; ".join(
                f"{clipped(cell_text(self.vocabulary.names[code]))!r} is {self.vocabulary.misfits[code]}"
                for code in pd.unique(codes[misfit])[:_MISFITS_SHOWN]
            )
            raise InputError(
                f"{count(int(misfit.sum()), 'label')} in {column} can never match {field.name}: {shown}.\n"
                "Nothing was sent. Correct the labels, change the field's type, or pass a match function."
            )
        for code, choice in enumerate(field.choices, 1):
            if choice in _READ_AS_MISSING and (self.coded.places < 0).any() and code not in codes:
                raise InputError(
                    f"{column} has missing labels and never {choice!r}, which pandas reads as missing.\n"
                    f"Read the file with keep_default_na=False, or fill the gaps with {choice!r} or ''."
                )
        blanks = int((self.known & (codes == ABSENT)).sum())
        if blanks and field.required and field.kind not in ("list", "json"):
            raise InputError(
                f"{count(blanks, 'blank label')} in {column} can never match {field.name}, which is required.\n"
                'Let the field be missing, drop those rows, or pass blank="unlabelled".'
            )

    def same(self, answers: Coded) -> Array:
        """Where the answers match. The user's function sees each distinct pair of present values once."""
        same: Array = answers.codes == self.coded.codes
        if self.match is None:
            return same
        both = np.flatnonzero((answers.codes != ABSENT) & (self.coded.codes != ABSENT))
        width = len(self.coded.distinct)
        places, pairs = pd.factorize(answers.places[both] * width + self.coded.places[both])
        verdicts = []
        for answer, label in zip(
            answers.distinct[pairs // width], self.coded.distinct[pairs % width], strict=True
        ):
            try:
                verdicts.append(bool(self.match(answer, label)))
            except Exception as error:
                raise InputError(
                    f"match({clipped(repr(answer))}, {clipped(repr(label))}) for {self.vocabulary.field.name} "
                    f"raised {error!r}.\nCorrect it and run again: stored answers are not paid for twice."
                ) from error
        same[both] = np.array(verdicts, bool)[places]
        return same


def label_columns(
    frame: pd.DataFrame, fields: Iterable[Field], truth: Mapping[str, Any] | str | None
) -> dict[Field, pd.Series[Any]]:
    """The column of labels of each field that has one, in the schema's order."""
    by_name, columns = {field.name: field for field in fields}, Columns(frame)
    if isinstance(truth, str) and len(by_name) == 1:
        truth = dict.fromkeys(by_name, truth)
    truth = {} if truth is None else truth
    if not isinstance(truth, Mapping) or not all(map(pd.api.types.is_hashable, truth.values())):
        first = next(iter(by_name))
        raise InputError(f'truth names the column of labels for each field: {{"{first}": "true_{first}"}}.')
    for name, column in truth.items():
        if name not in by_name:
            swapped = column in by_name and name in columns
            advice = f" Did you mean {column}={name}?" if swapped else did_you_mean(str(name), by_name)
            raise InputError(
                f"truth names {name!r}, which is not a field.{advice} The fields are: {listed(list(by_name))}."
            )
    return {
        field: frame.iloc[:, columns.position(truth[name])]
        for name, field in by_name.items()
        if name in truth
    }


def read_matches(match: Match | Mapping[str, Match] | None, labelled: list[str]) -> Mapping[str, Match]:
    if match is None:
        return {}
    if not labelled:
        raise InputError("match compares answers with labels, so it needs truth.")
    matches = match if isinstance(match, Mapping) else dict.fromkeys(labelled, match)
    for name, function in matches.items():
        if name not in labelled:
            raise InputError(
                f"match names {name!r}, which is not in truth.{did_you_mean(str(name), labelled)}"
            )
        if not callable(function):
            raise InputError("match is a function of an answer and a label, or a dict of field to function.")
    return matches
