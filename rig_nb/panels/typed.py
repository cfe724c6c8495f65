"""Reading a correction, as it was typed, by its field's type."""

from __future__ import annotations

import json
import math
from datetime import date, datetime
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from rig_nb_providers.types.errors import InputError

from ..extraction.quotes import Source
from ..frames.arrays import column_of
from ..hints import clipped
from ..inputs.values import cell_text
from ..schemas import Field

_ADAPTERS: dict[str, TypeAdapter[Any]] = {kind.__name__: TypeAdapter(kind) for kind in (int, float, bool)}
_WANTED = {
    "int": "a whole number",
    "float": "a number, such as 2.5",
    "bool": "True or False",
    "date": "a date, such as 2027-01-31",
    "datetime": "a date and time, such as 2027-01-31 14:30",
    "choice": "one of its choices",
    "quote": "words copied from the text",
    "list": 'a list, such as a, b or ["a", "b"]',
}


def choices_of(field: Field) -> list[str]:
    return ["True", "False"] if field.kind == "bool" else [cell_text(choice) for choice in field.choices]


def value_of(field: Field, text: str, source: str) -> Any:
    """None for a blank. Raises InputError if the field cannot hold it."""
    try:
        return _read(field, text, source) if text.strip() else None
    except (ValueError, RecursionError):
        raise InputError(f"{field.name} is {_WANTED[field.kind]}, or blank; not {clipped(text)!r}.") from None


def typed_column(field: Field, values: list[Any]) -> Any:
    """The values with the dtype that extraction gives this field."""
    return (
        np.fromiter(values, object, len(values)) if field.kind == "list" else column_of(field, values).array
    )


def _read(field: Field, typed: str, source: str) -> Any:
    text = typed.strip()
    match field.kind:
        case "int" | "float" | "bool":
            value = _ADAPTERS[field.kind].validate_python(text)
            if column_of(field, [value]).misfits or not math.isfinite(value):
                raise ValueError
            return value
        case "date":
            return date.fromisoformat(text)
        case "datetime":
            return datetime.fromisoformat(text)
        case "choice":
            return field.choices[choices_of(field).index(typed)]
        case "quote":
            # A row that is only an attachment has no text to look in.
            if (words := Source(source).find(text) if source else text) is None:
                raise ValueError
            return words
        case "list":
            return json.loads(text) if text[0] == "[" else [*filter(None, map(str.strip, text.split(",")))]
    return text
