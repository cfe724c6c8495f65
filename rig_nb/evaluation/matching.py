"""When two values of a field are the same: each gets a number, and equal values get equal numbers."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..frames.dates import in_utc
from ..frames.numbers import plain_number
from ..frames.parsing import CellParser, comparable, folded
from ..inputs.values import cell_text
from ..schemas import Field
from .statistics import Array

ABSENT = 0


@dataclass(slots=True)
class Coded:
    """A column. Row n holds `distinct[places[n]]`, whose number is `codes[n]`. The last of `distinct` is None."""

    distinct: Array
    places: Array
    codes: Array

    def values(self, rows: Array) -> Array:
        values: Array = self.distinct[np.where(self.codes[rows] == ABSENT, -1, self.places[rows])]
        return values

    def take(self, rows: Array) -> Coded:
        return Coded(self.distinct, self.places[rows], self.codes[rows])


class Vocabulary:
    """The values seen of one field. `names` has the first form of each, by number.

    With `numeric`, texts that are numbers compare as numbers: labels read as numbers have lost their zeros.
    The `column` of labels settles a date or number that has two readings.
    """

    def __init__(self, field: Field, numeric: bool = False, column: Iterable[Any] = ()) -> None:
        self.field, self._numeric, self._parser = field, numeric, CellParser(field, column)
        self.names: list[Any] = [None, *((True, False) if field.kind == "bool" else field.choices)]
        self._numbers: dict[Hashable, int] = {name: code for code, name in enumerate(self.names)}
        self._by_text: dict[str, int] = {}
        self.misfits: dict[int, str] = {}

    def code(self, column: pd.Series[Any]) -> Coded:
        """Number a column. What the field cannot hold is compared as text, and explained in `misfits`."""
        places, distinct = _factorized(column)
        codes = np.fromiter(map(self._code, distinct), "intp", len(distinct))
        return Coded(distinct, places, codes[places])

    def _code(self, cell: Any) -> int:
        if type(cell) is str and (known := self._by_text.get(cell)) is not None:
            return known
        try:
            is_parsed = type(cell) is int and self.field.kind == "int" and abs(cell) < 1 << 63
            key = cell if is_parsed else self._key(self.field, self._parser.parse(cell))
            code = self._numbers.setdefault(key, len(self.names))
        except ValueError as reason:
            code = self._numbers.setdefault(("misfit", folded(cell_text(cell))), len(self.names))
            self.misfits[code] = str(reason)
        if code == len(self.names):
            self.names.append(cell)
        if type(cell) is str:
            self._by_text[cell] = code
        return code

    def _key(self, field: Field, value: Any) -> Hashable:
        """What equal values share. A list's order does not count, and an empty one is an absent value."""
        match None if value is None else field.kind:
            case "float":
                return f"{float(value) + 0:.12g}"
            case "datetime":
                return in_utc(value)
            case "list":
                keys = Counter(self._item_key(field, item) for item in value)
                del keys[None]
                return frozenset(keys.items()) or None
            case "json":
                return folded(json.dumps(value, sort_keys=True, ensure_ascii=False))
            case "str" | "quote":
                text = comparable(value)
                number = plain_number(text) if self._numeric else None
                return (text or None) if number is None else number
        plain: Hashable = value
        return plain

    def _item_key(self, field: Field, item: Any) -> Hashable:
        if not field.items[0].path:
            return self._key(field.items[0], item)
        return tuple(self._key(leaf, item[leaf.name]) for leaf in field.items)


def _factorized(column: pd.Series[Any]) -> tuple[Array, Array]:
    """Each row's place among the column's distinct values, and those. A missing one is the last, at -1."""
    if column.dtype.kind == "f" and getattr(column.dtype, "itemsize", 8) < 8:
        column = column.astype("string").astype("Float64")  # Widened directly, 0.1 would be 0.10000000149.
    try:
        places, uniques = pd.factorize(column)
        distinct = uniques.tolist()
    except TypeError, NotImplementedError:  # lists and dicts cannot be hashed
        cells = [cell.tolist() if isinstance(cell, np.ndarray) else cell for cell in column.tolist()]
        places = pd.factorize(np.array(list(map(repr, cells)), object))[0]
        distinct = [cells[first] for first in np.unique(places, return_index=True)[1]]
    return places, np.fromiter([*distinct, None], object, len(distinct) + 1)
