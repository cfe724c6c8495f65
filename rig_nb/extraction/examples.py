"""Worked examples: the rows of a frame as the answers that a model should have given."""

from __future__ import annotations

import json
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any

from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.messages import Json

from ..frames.columns import Columns
from ..frames.parsing import CellParser
from ..hints import clipped, listed
from ..inputs.values import cell_text
from ..schemas import Field, InvalidAnswer, Schema
from ..schemas.fields import WHOLE
from .quotes import Source
from .records import Records

if TYPE_CHECKING:
    import pandas as pd


class _ExampleParser(CellParser):
    def datetime(self, written: str) -> str:
        """ISO 8601 text, as typed if it was typed so: an example's text is part of the keys of stored answers."""
        with suppress(ValueError):
            if "T" in (typed := written.replace(" ", "T", 1)) and datetime.fromisoformat(typed):
                return typed
        return str(super().datetime(written).isoformat())


def example_answers(records: Records, frame: pd.DataFrame, sources: list[str]) -> list[str]:
    """The JSON answer for each row. With `many`, rows of equal text each get all of their records."""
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
    parsers = [_ExampleParser(field, values[field]) for field in fields]
    unfilled = [not any(cell_text(cell).strip() for cell in row) for row in frame.to_numpy(object)]
    answers: list[Json | None] = []
    for row, (label, source, status) in enumerate(
        zip(frame.index, sources, cells("rig_status"), strict=True)
    ):
        if unfilled[row] and not source:  # an empty line of a spreadsheet, which is never sent
            answers.append(None)
            continue
        try:
            leaves = {parser.field: _leaf(parser, values[parser.field][row]) for parser in parsers}
            blank = all(leaf is None for leaf in leaves.values())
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
    exact = next((name for name in names if name in columns), None)
    return exact or next(filter(None, map(columns.near, names)), None)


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


def _leaf(parser: CellParser, cell: Any) -> Any:
    try:
        return _json_value(parser.field, parser.parse(cell))
    except ValueError as reason:
        raise InvalidAnswer(f"{parser.field.name}: {clipped(cell_text(cell))!r} is {reason}.") from None


def _json_value(field: Field, value: Any) -> Any:
    """A parsed value as JSON. Its exact text is part of the key of every answer that follows the example."""
    match None if value is None else field.kind:
        case "float":
            whole = isinstance(value, int) or (value == int(value) and abs(value) < 1e21)
            return int(value) if whole else float(value)
        case "date":
            return value.isoformat()
        case "list" if field.items[0].path:
            return [
                _nested({leaf: _json_value(leaf, item[leaf.name]) for leaf in field.items}) for item in value
            ]
        case "list":
            return [_json_value(field.items[0], item) for item in value]
    return value
