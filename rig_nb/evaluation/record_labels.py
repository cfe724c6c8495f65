"""Labels for `many`, where a text has any number of records, and the matching of answers to them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from rig_nb_providers.types.errors import InputError

from ..frames.columns import Columns, label_text
from ..frames.parsing import CellParser
from ..hints import clipped
from ..inputs.values import cell_text
from ..schemas import Field
from .matching import ABSENT, Coded
from .statistics import Array
from .truth import Blank, Labels, Match

_JSON = CellParser(Field("", "json"))


def as_list_field(field: Field) -> Field:
    """With many records a row, a row's value for a field is the list of its records' values."""
    return Field(field.name, "list", items=(replace(field, path=()),))


def _items(cell: Any) -> list[Any] | None:
    """The list in a cell, which a CSV file holds as text."""
    if isinstance(cell, str) and cell.lstrip().startswith("["):
        cell = _JSON.parse(cell)
    return list(cell) if isinstance(cell, list | tuple | np.ndarray) else None


def _listed(cells: pd.Series[Any], field: Field) -> list[list[Any] | None] | None:
    """Each row's values of this field, if the column holds lists of records or of values. None is a blank."""
    lists = list(map(_items, cells.tolist()))
    found = [items for items in lists if items is not None]
    has_records = any(isinstance(item, Mapping) for items in found for item in items)
    if not found or (field.kind in ("list", "json") and not has_records):
        return None
    for cell, items in zip(cells.tolist(), lists, strict=True):
        if items is None and cell_text(cell).strip():
            raise InputError(
                f"{label_text(cells.name)} holds lists, but {clipped(cell_text(cell))!r} is not one."
            )
    return [
        items and [_value(item, field) if isinstance(item, Mapping) else item for item in items]
        for items in lists
    ]


def _value(record: Mapping[str, Any], field: Field) -> Any:
    return record.get(field.name, field.values_in([dict(record)])[0])


def fields_in(frame: pd.DataFrame, column: str, fields: Sequence[Field]) -> dict[str, str]:
    """What `truth` means by one column of records: the fields that any of them gives."""
    cells = frame.iloc[:, Columns(frame).position(column)].tolist()
    records = [item for cell in cells for item in _items(cell) or () if isinstance(item, Mapping)]
    named = [f.name for f in fields if any(f.name in r or _value(r, f) is not None for r in records)]
    if not named and len(fields) > 1:
        raise InputError(
            f'{column} has no lists of records, such as [{{"{fields[0].name}": ...}}]. With a row for each record, '
            f'name the column of each field: truth={{"{fields[0].name}": "true_{fields[0].name}"}}.'
        )
    return dict.fromkeys(named or [fields[0].name], column)


def by_text(
    frame: pd.DataFrame, columns: Mapping[Field, pd.Series[Any]], sent: Sequence[Any]
) -> tuple[pd.DataFrame, dict[Field, pd.Series[Any]]]:
    """A row for each text, and for each field the list of its labels there, in the order of the records.

    The labels come as lists already, or with a row for each record, whose rows repeat the text.
    """
    listed = {field: _listed(cells, field) for field, cells in columns.items()}
    if any(lists is not None for lists in listed.values()):
        lengths = {tuple(len(x or ()) for x in lists) if lists else None for lists in listed.values()}
        if len(lengths) > 1:
            raise InputError(
                "The labels of a row's records must be lists of one length, with None for a gap."
            )
        return frame, {f: pd.Series(listed[f], dtype=object, name=cells.name) for f, cells in columns.items()}
    places = Columns(frame)
    keys = [list(map(cell_text, frame.iloc[:, places.position(name)].tolist())) for name in sent]
    keys += [] if frame.index.is_unique else [list(map(cell_text, frame.index))]
    values = {field: cells.tolist() for field, cells in columns.items()}
    groups: dict[tuple[str, ...], tuple[int, list[int]]] = {}
    for row, key in enumerate(zip(*keys, strict=True)):
        _, records = groups.setdefault(key, (row, []))
        if any(cell_text(cells[row]).strip() for cells in values.values()):
            records.append(row)
    return frame.take([first for first, _ in groups.values()]), {
        field: pd.Series(
            [[cells[row] for row in records] or None for _, records in groups.values()],
            dtype=object,
            name=columns[field].name,
        )
        for field, cells in values.items()
    }


def by_record(examples: pd.DataFrame, truth: Mapping[Field, Any]) -> pd.DataFrame | None:
    """Examples whose labels are lists, with a row for each record. None if they have that already."""
    columns = Columns(examples)
    listed = {
        f"true_{field.name}": lists
        for field, column in truth.items()
        if column in columns and (lists := _listed(examples.iloc[:, columns.position(column)], field))
    }
    cells = {
        name: pd.Series([x or [None] for x in lists], dtype=object).array for name, lists in listed.items()
    }
    return examples.assign(**cells).explode(list(cells)) if cells else None


def flattened(lists: Coded) -> tuple[pd.Series[Any], Array]:
    """The values in every row's list, one after another, and how many each row has."""
    rows = [cell or () for cell in lists.distinct[lists.places]]
    values = pd.Series([value for row in rows for value in row], dtype=object)
    return values.astype(object).where(values.notna(), None), np.fromiter(map(len, rows), "intp", len(rows))


@dataclass(slots=True)
class Tally:
    """By row, how many values or records were `given`, how many the labels have, and how many are the same."""

    given: Array
    wanted: Array
    found: Array

    def totals(self, rows: Array) -> tuple[int, int, int]:
        return int(self.found[rows].sum()), int(self.given[rows].sum()), int(self.wanted[rows].sum())


@dataclass(slots=True)
class RecordLabels:
    """`labels` have an element for each record, and `counts` says how many of those each row has."""

    labels: dict[str, Labels]
    counts: Array

    @classmethod
    def of(cls, lists: Mapping[str, Labels], blank: Blank, matches: Mapping[str, Match]) -> RecordLabels:
        labels = {}
        for name, column in lists.items():
            values, counts = flattened(column.coded)
            numeric = pd.api.types.infer_dtype(values) in ("integer", "floating", "mixed-integer-float")
            field = column.vocabulary.field.items[0]
            labels[name] = Labels.of(field, values.rename(column.column), blank, matches.get(name), numeric)
        return cls(labels, counts)

    def tally(self, answers: Mapping[str, Coded]) -> tuple[dict[str, Tally], Tally]:
        """How a candidate's records compare with the labels: in each field, and as wholes."""
        given: dict[str, Coded] = {}
        for name, labels in self.labels.items():
            values, counts = flattened(answers[name])
            given[name] = labels.vocabulary.code(values)
        rows = len(counts)
        row_of_given, row_of_true = (np.repeat(np.arange(rows), each) for each in (counts, self.counts))
        # Every pair of a given record and a labelled one of the same row.
        others = self.counts[row_of_given]
        left = np.repeat(np.arange(len(row_of_given)), others)
        right = np.arange(len(left)) + np.repeat(self.counts.cumsum()[row_of_given] - others.cumsum(), others)
        same = np.array([x.take(right).same(given[name].take(left)) for name, x in self.labels.items()])
        known = np.array([x.known[right] for x in self.labels.values()])
        hits = same & np.array([x.coded.codes[right] != ABSENT for x in self.labels.values()])
        whole = (same | ~known).all(axis=0)
        pairs = _best_pairs(left, right, hits.sum(axis=0) + whole * len(self.labels))

        def per_row(of: Array) -> Array:
            return np.bincount(of, minlength=rows)

        fields = {}
        for number, (name, labels) in enumerate(self.labels.items()):
            counted = given[name].codes != ABSENT
            counted[left[pairs[~known[number, pairs]]]] = False
            fields[name] = Tally(
                per_row(row_of_given[counted]),
                per_row(row_of_true[labels.coded.codes != ABSENT]),
                per_row(row_of_true[right[pairs[hits[number, pairs]]]]),
            )
        return fields, Tally(counts, self.counts, per_row(row_of_true[right[pairs[whole[pairs]]]]))


def _best_pairs(left: Array, right: Array, scores: Array) -> Array:
    """The places of the pairs to keep, best first, so that no record is in two."""
    kept, taken_left, taken_right = [], set(), set()
    order = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores)]
    for place, one, other in zip(order.tolist(), left[order].tolist(), right[order].tolist(), strict=True):
        if one not in taken_left and other not in taken_right:
            kept.append(place)
            taken_left.add(one)
            taken_right.add(other)
    return np.array(kept, "intp")
