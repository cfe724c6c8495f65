"""Reading a correction, as it was typed, by its field's type."""

from __future__ import annotations

from typing import Any

import numpy as np

from rig_nb_providers.types.errors import InputError

from ..extraction.quotes import Source
from ..frames.arrays import column_of
from ..frames.parsing import CellParser
from ..hints import clipped
from ..inputs.values import cell_text
from ..schemas import Field


def choices_of(field: Field) -> list[str]:
    return ["True", "False"] if field.kind == "bool" else [cell_text(choice) for choice in field.choices]


def value_of(field: Field, text: str, source: str) -> Any:
    """None for a blank. Raises InputError if the field cannot hold it."""
    try:
        value = CellParser(field).parse(text)
        if value is None or field.kind == "json":
            return text.strip() or None
        # A row that is only an attachment has no text to look in.
        if field.kind == "quote" and source and (value := Source(source).find(value)) is None:
            raise ValueError("not in the text")
        if field.kind == "int" and column_of(field, [value]).misfits:
            raise ValueError("too large")
    except ValueError as reason:
        raise InputError(f"The value of {field.name} is refused: {clipped(text)!r} is {reason}.") from None
    return value


def typed_column(field: Field, values: list[Any]) -> Any:
    """The values with the dtype that extraction gives this field."""
    return (
        np.fromiter(values, object, len(values)) if field.kind == "list" else column_of(field, values).array
    )
