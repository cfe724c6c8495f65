"""When two values of a field are the same: each gets a number, and equal values get equal numbers."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd

from ..extraction.examples import TRUTHS, list_items, literal
from ..frames.parsing import folded, in_utc, moment, number, plain_number
from ..hints import closest
from ..inputs.values import cell_text
from ..schemas import Field
from .statistics import Array

ABSENT = 0

_ZERO_DECIMALS = re.compile(r"-?\d+\.0+")
_JOINERS = re.compile(r"(?<=\w)[ _-]+(?=\w)")


@dataclass(slots=True)
class Coded:
    """A column. Row n holds `distinct[places[n]]`, whose number is `codes[n]`. The last of `distinct` is None."""

    distinct: Array
    places: Array
    codes: Array

    def values(self, rows: Array) -> Array:
        values: Array = self.distinct[np.where(self.codes[rows] == ABSENT, -1, self.places[rows])]
        return values


class Vocabulary:
    """The values seen of one field. `names` has the first spelling of each, by number.

    With `numeric`, texts that are numbers compare as numbers: labels read as numbers have lost their zeros.
    """

    def __init__(self, field: Field, numeric: bool = False) -> None:
        self.field, self._numeric = field, numeric
        self._choices: dict[str, Hashable] = {cell_text(choice): choice for choice in field.choices}
        self._near: dict[str, list[Hashable]] = {}
        for text, choice in self._choices.items():
            self._near.setdefault(_JOINERS.sub(" ", self._text(text)), []).append(choice)
        self._items = [Vocabulary(item) for item in field.items]
        self.names: list[Any] = [None, *((True, False) if field.kind == "bool" else field.choices)]
        self._numbers: dict[Hashable, int] = {name: code for code, name in enumerate(self.names)}
        self._spelled: dict[str, int] = {}
        self.misfits: dict[int, str] = {}

    def code(self, column: pd.Series[Any]) -> Coded:
        """Number a column. What the field cannot hold is compared as text, and explained in `misfits`."""
        places, distinct = _factorized(column)
        codes = np.fromiter(map(self._code, distinct), "intp", len(distinct))
        return Coded(distinct, places, codes[places])

    def _code(self, cell: Any) -> int:
        if type(cell) is str and (known := self._spelled.get(cell)) is not None:
            return known
        try:
            code = self._numbers.setdefault(self._key(cell), len(self.names))
        except ValueError as reason:
            code = self._numbers.setdefault(("misfit", folded(cell_text(cell))), len(self.names))
            self.misfits[code] = str(reason)
        if code == len(self.names):
            self.names.append(cell)
        if type(cell) is str:
            self._spelled[cell] = code
        return code

    def _key(self, cell: Any) -> Hashable:
        kind = self.field.kind
        if kind == "list" and isinstance(cell, list | tuple | set | frozenset):
            return self._bag(cell)
        if kind in ("date", "datetime") and isinstance(cell, datetime) and cell is not pd.NaT:
            return cell.date() if kind == "date" else in_utc(cell)
        written = cell if type(cell) is str else cell_text(cell)
        if not (text := self._text(written)):
            return None
        match kind:
            case "int":
                if (value := number(text, whole=True)) != int(value):
                    raise ValueError("not a whole number")
                return value
            case "float":
                return f"{float(number(text, whole=False)) + 0:.12g}"
            case "bool":
                if text not in TRUTHS:
                    raise ValueError("neither true nor false")
                return TRUTHS[text]
            case "date" | "datetime":
                return self._key(moment(text))
            case "choice":
                return self._choice(written.strip(), text)
            case "list":
                listed = written.strip()
                return self._bag(list_items(cell, listed if "[" in listed else re.sub("[;|\n]", ",", listed)))
            case "json":
                return folded(json.dumps(literal(written.strip()), sort_keys=True, ensure_ascii=False))
        return as_number if self._numeric and (as_number := plain_number(text)) is not None else text

    @staticmethod
    def _text(written: str) -> str:
        text = folded(written)
        return text.partition(".")[0] if text[-1:] == "0" and _ZERO_DECIMALS.fullmatch(text) else text

    def _choice(self, written: str, text: str) -> Hashable:
        if written in self._choices:
            return self._choices[written]
        spaced = _JOINERS.sub(" ", text)
        near = self._near.get(spaced) or self._near.get(spaced.removesuffix("."), [])
        if not near and (value := plain_number(text)) is not None:
            near = [choice for name, choice in self._choices.items() if plain_number(name) == value]
        if not near and text in TRUTHS and len(self._choices) == 2:
            near = [
                choice for name, choice in self._choices.items() if TRUTHS.get(folded(name)) is TRUTHS[text]
            ]
        if len(near) != 1:
            # Looking for a near choice is slow, and only the first few misfits are reported.
            slip = len(self.misfits) < 20 and closest(written, self._choices)
            raise ValueError("not one of the choices" + (f" (did you mean {slip}?)" if slip else ""))
        return near[0]

    def _bag(self, items: Any) -> Hashable:
        """A list's items in any order. An empty list is an absent value."""
        keys = Counter(map(self._item, items))
        del keys[None]
        return frozenset(keys.items()) or None

    def _item(self, item: Any) -> Hashable:
        if not self.field.items[0].path:
            return self._leaf(self._items[0], item)
        if not isinstance(item, Mapping):
            raise ValueError("not a list of objects")
        return tuple(
            self._leaf(leaf, item.get(leaf.field.name, leaf.field.values_in([item])[0]))
            for leaf in self._items
        )

    @staticmethod
    def _leaf(vocabulary: Vocabulary, item: Any) -> int | None:
        if (code := vocabulary._code(item)) in vocabulary.misfits:
            raise ValueError(f"a list in which {cell_text(item).strip()!r} is {vocabulary.misfits[code]}")
        return code or None


def _factorized(column: pd.Series[Any]) -> tuple[Array, Array]:
    """Each row's place among the column's distinct values, and those. A missing one is the last, at -1."""
    if column.dtype.kind == "f" and getattr(column.dtype, "itemsize", 8) < 8:
        column = column.astype("string").astype("Float64")  # Widened directly, 0.1 would be 0.10000000149.
    try:
        places, uniques = pd.factorize(column)
        distinct = uniques.tolist()
    except (TypeError, NotImplementedError):  # lists and dicts cannot be hashed
        cells = [cell.tolist() if isinstance(cell, np.ndarray) else cell for cell in column.tolist()]
        places = pd.factorize(np.array(list(map(repr, cells)), object))[0]
        distinct = [cells[first] for first in np.unique(places, return_index=True)[1]]
    return places, np.fromiter([*distinct, None], object, len(distinct) + 1)
