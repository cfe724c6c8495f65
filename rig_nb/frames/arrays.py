"""A field's values as a typed column, whose dtype depends on the field alone."""

from __future__ import annotations

import json
from dataclasses import dataclass
from dataclasses import field as attribute
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum
from typing import Any

import numpy as np
import pandas as pd
from pydantic_core import to_jsonable_python

from rig_nb_providers.types.messages import well_formed

from ..schemas import Field

_INT64 = range(-(2**63), 2**63)
_NONE = type(None)
_NATIVE: dict[str, type] = {"str": str, "quote": str, "int": int, "float": float, "bool": bool, "date": date}
_MASKED: dict[str, tuple[Any, str]] = {
    "int": (pd.arrays.IntegerArray, "int64"),
    "float": (pd.arrays.FloatingArray, "float64"),
    "bool": (pd.arrays.BooleanArray, "bool"),
}


@dataclass(slots=True)
class Column:
    """`misfits` has, by position, the JSON of each value that the dtype cannot hold."""

    array: Any = None
    misfits: dict[int, str] = attribute(default_factory=dict)
    moved_to_utc: bool = False


def column_of(field: Field, values: list[Any]) -> Column:
    column = Column()
    types = set(map(type, values)) - {_NONE}
    if types <= {str if field.kind == "choice" else Decimal if field.exact else _NATIVE.get(field.kind)}:
        try:
            return Column(_array(field, values))
        except OverflowError, KeyError, UnicodeError:
            pass
    converter, cells = _Converter(column), []
    for position, value in enumerate(values):
        try:
            cells.append(converter.cell(field, value))
        except ArithmeticError, TypeError, ValueError:
            cells.append(None)
            column.misfits[position] = _json(value)
    column.array = _array(field, cells)
    return column


def strings(values: list[Any]) -> Any:
    return pd.array(values, dtype="string")


def _array(field: Field, cells: list[Any]) -> Any:
    if field.kind == "choice":
        codes = {choice: code for code, choice in enumerate(field.choices)} | {None: -1}
        numbers = np.fromiter(map(codes.__getitem__, cells), "int32", len(cells))
        return pd.Categorical.from_codes(numbers, categories=pd.Index(field.choices))
    if field.kind == "list" or field.exact:
        return np.fromiter(cells, object, len(cells))
    if field.kind in _MASKED:
        kind, dtype = _MASKED[field.kind]
        absent = np.array([cell is None for cell in cells], "bool")
        return kind(np.array([0 if cell is None else cell for cell in cells], dtype), absent)
    if field.kind in ("date", "datetime"):
        return pd.array(np.array(cells, "datetime64[us]"))  # Nanoseconds reach only from 1677 to 2262.
    return strings(cells)


class _Converter:
    """Brings values to the one Python type of their field, which a user's validator may have left."""

    def __init__(self, column: Column) -> None:
        self._column = column
        self._choices: dict[int, set[Any]] = {}

    def cell(self, field: Field, value: Any) -> Any:
        if isinstance(value, Enum):
            value = value.value
        if value is None:
            return None
        _only_if(not isinstance(value, Exception), value)
        match field.kind:
            case "choice":
                if id(field) not in self._choices:
                    self._choices[id(field)] = set(field.choices)
                return _only_if(value in self._choices[id(field)], value)
            case "int":
                return _only_if(int(value) == value and int(value) in _INT64, int(value))
            case "float":
                return Decimal(str(value)) if field.exact else float(value)
            case "bool":
                return _only_if(isinstance(value, bool), value)
            case "date" | "datetime":
                moment = self._moment(value)
                return moment.date() if field.kind == "date" else moment
            case "list":
                return self._list(field, value)
        return _json(value)

    def _moment(self, value: Any) -> datetime:
        moment = datetime.fromisoformat(value.isoformat() if isinstance(value, date) else value)
        if moment.utcoffset():
            moment = moment.astimezone(UTC)
            self._column.moved_to_utc = True
        return moment.replace(tzinfo=None)

    def _list(self, field: Field, value: Any) -> list[Any]:
        _only_if(not isinstance(value, str | dict), value)
        elements = sorted(value, key=str) if isinstance(value, set | frozenset) else list(value)
        leaves = {
            item.name: [self.cell(item, leaf) for leaf in item.values_in(elements)] for item in field.items
        }
        if not field.items[0].path:
            return leaves[field.items[0].name]
        return [dict(zip(leaves, row, strict=True)) for row in zip(*leaves.values(), strict=True)]


def _only_if(fits: bool, value: Any) -> Any:
    if not fits:
        raise ValueError
    return value


def _json(value: Any) -> str:
    """A string as it is, and anything else as JSON text."""
    if isinstance(value, Exception):
        value = f"computing it raised {value!r}"
    if not isinstance(value, str):
        try:
            value = to_jsonable_python(value, by_alias=False, fallback=str)
        except ValueError:
            value = repr(value)
    return well_formed(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
