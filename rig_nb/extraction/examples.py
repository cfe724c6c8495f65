"""Worked examples: the rows of a frame as the answers that a model should have given."""

from __future__ import annotations

import ast
import json
import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.messages import Json

from ..frames.columns import Columns
from ..hints import clipped, listed
from ..inputs.values import as_text, cell_text, instance_of
from ..schemas import Field, InvalidAnswer, Schema
from ..schemas.fields import WHOLE
from .quotes import Source

if TYPE_CHECKING:
    import pandas as pd

    from .records import Records

TRUTHS = dict.fromkeys(("true", "yes", "y", "1"), True) | dict.fromkeys(("false", "no", "n", "0"), False)


def example_answers(records: Records, frame: pd.DataFrame, sources: list[str]) -> list[str]:
    columns, fields = Columns(frame), records.schema.fields
    names = {field: _column_for(field, columns) for field in fields}
    if absent := [field.name for field, name in names.items() if name is None]:
        raise InputError(
            f"The examples need a column for each field, and have none for {listed(absent)}."
            f"{columns.advice(absent[0])}"
        )

    def cells(name: str | None) -> list[Any]:
        return list(frame.iloc[:, columns.position(name)].array) if name in columns else [None] * len(frame)

    values = {field: cells(name) for field, name in names.items()}
    quotes = {field: cells(f"{names[field]}_evidence") for field in records.evidenced}
    answers: list[Json | None] = []
    for row, (label, source, status) in enumerate(
        zip(frame.index, sources, cells("rig_status"), strict=True)
    ):
        leaves = {field: _json_value(field, values[field][row]) for field in fields}
        blank = all(leaf is None for leaf in leaves.values())
        try:
            if blank and cell_text(status) in ("failed", "pending"):
                raise InvalidAnswer(
                    f"its rig_status is {status} and it has no values. Fill it in or drop it."
                )
            given = {field: cell_text(column[row]) for field, column in quotes.items()}
            answers.append(None if blank and records.many else _answer(records, leaves, given, source))
        except InvalidAnswer as error:
            raise InputError(f"The example at index {cell_text(label)} cannot be used: {error}") from None
    if not records.many:
        return [json.dumps(answer, ensure_ascii=False) for answer in answers]
    # A row with only attachments has no text to be grouped by.
    keys = [source or label for source, label in zip(sources, frame.index, strict=True)]
    groups: dict[Any, list[Json]] = {key: [] for key in keys}
    for key, answer in zip(keys, answers, strict=True):
        groups[key] += [] if answer is None else [answer]
    texts = {key: json.dumps({"records": group}, ensure_ascii=False) for key, group in groups.items()}
    return [texts[key] for key in keys]


def _column_for(field: Field, columns: Columns) -> str | None:
    """Labels come first. Beside a suffixed column, the plain name belongs to the input."""
    names = (f"true_{field.name}", f"{field.name}_extracted", field.name, ".".join(field.keys) or WHOLE)
    return next((name for name in names if name in columns), None)


def _answer(records: Records, leaves: dict[Field, Any], quotes: dict[Field, str], source: str) -> Json:
    text = Source(source)
    for field in records.quoted:
        if source and field.kind == "quote" and leaves[field] is not None:
            if (words := text.find(leaves[field])) is None:
                raise InvalidAnswer(
                    f"{field.name} is a quote, but {clipped(leaves[field])!r} is not in its text."
                )
            leaves[field] = words
    answer = _validated(records.schema, leaves)
    if records.evidenced:
        answer[records.evidence_key] = {
            field.name: _evidence(leaves[field], quotes[field], text, source) for field in records.evidenced
        }
    return answer


def _evidence(value: Any, quote: str, text: Source, source: str) -> str | None:
    """The example's own quote; else the value, where the text has it; else the whole text."""
    if value in (None, []):
        return None
    return text.find(quote) or text.find(cell_text(value)) or source.strip() or quote or cell_text(value)


def _validated(schema: Schema, leaves: dict[Field, Any]) -> Json:
    # A nested object with no values may have to be null, or may have to be there.
    with suppress(InvalidAnswer):
        return schema.as_answer(_nested(leaves))
    return schema.as_answer(_nested(leaves, null_if_blank=False))


def _nested(leaves: dict[Field, Any], null_if_blank: bool = True) -> Any:
    def node(group: list[Field], depth: int) -> Any:
        if len(group[0].keys) == depth:
            return leaves[group[0]]
        if depth and null_if_blank and all(leaves[field] is None for field in group):
            return None
        children: dict[str, list[Field]] = {}
        for field in group:
            children.setdefault(field.keys[depth], []).append(field)
        return {key: node(child, depth + 1) for key, child in children.items()}

    return node(list(leaves), 0)


def _json_value(field: Field, cell: Any) -> Any:
    """A cell as JSON of the field's kind. What cannot be converted is left for validation to report."""
    text = unicodedata.normalize("NFC", cell_text(cell)).strip()
    if not text:
        return None
    match field.kind:
        case "int" | "float":
            with suppress(ValueError):
                return int(text)
            with suppress(ValueError):
                return json.loads(cell_text(float(text)))
        case "bool":
            return TRUTHS.get(text.lower(), text)
        case "datetime":
            return text.replace(" ", "T", 1) if len(text) > len("YYYY-MM-DD") else f"{text}T00:00:00"
        case "list":
            return [_element(field, item) for item in list_items(cell, text)]
        case "json":
            return literal(text)
    return text


def list_items(cell: Any, text: str) -> list[Any]:
    if isinstance(cell, list | tuple) or instance_of(cell, "numpy", "ndarray"):
        return list(cell)
    items = literal(text)
    return items if isinstance(items, list) else [item for item in text.split(",") if item.strip()]


def _element(field: Field, item: Any) -> Any:
    if not field.items[0].path:
        return _json_value(field.items[0], item)
    if not isinstance(item, Mapping):
        item = literal(as_text(item))
    flat = item if isinstance(item, Mapping) else {}
    return _nested(
        {leaf: _json_value(leaf, flat.get(leaf.name, leaf.values_in([item])[0])) for leaf in field.items}
    )


def literal(text: str) -> Any:
    """JSON, or a Python literal as to_csv writes a list; otherwise the text."""
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    if text[0] in "[{":
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            # numpy prints no commas, and Python would read ['a' 'b'] as one string.
            return json.loads(as_text(ast.literal_eval(re.sub(r"""(?<=[^,\[]['"])\s+(?=['"])""", ",", text))))
    return text
