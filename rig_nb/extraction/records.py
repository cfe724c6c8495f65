"""What one row's answer looks like: one record or many, with or without a quote for each value."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from rig_nb_providers.types.messages import Json, well_formed

from ..hints import listed
from ..schemas import Field, InvalidAnswer, Schema
from ..schemas.invalid import Location
from ..schemas.nodes import object_of, split_definitions
from ..schemas.placeholders import unseen_source
from ..schemas.reading import find_json
from .quotes import Source

RECORDS = "records"
type RowText = str | Callable[[], str] | None
"""A row's own text, or a function that gives it: most answers are read without it."""


@dataclass(slots=True)
class Checked:
    """A record whose quotes were looked for.

    `missing` names a field for each value that was taken out of it, and `unverified` for each quote that
    could only have come from an attachment.
    """

    value: Any
    quotes: dict[str, str]
    missing: tuple[str, ...] = ()
    unverified: tuple[str, ...] = ()


class _Row:
    """What the model read for one answer."""

    def __init__(self, source: RowText, attached: bool) -> None:
        self._source, self.attached = source, attached

    @cached_property
    def text(self) -> Source:
        return Source(self._source() if callable(self._source) else self._source or "")

    def has(self, words: str) -> bool:
        return ((self.attached or self._source is None) and unseen_source(words)) or self.text.has(words)


class Records:
    """`read` gives the schema's value, a `Checked` one if `needs_source`, and a list of these if `many`."""

    def __init__(self, schema: Schema, *, many: bool = False, evidence: bool = False) -> None:
        self.schema, self.many, self.evidence = schema, many, evidence
        self.quoted = [field for field in schema.fields if _holds_quotes(field)]
        self.evidenced = [field for field in schema.fields if evidence and not _holds_quotes(field)]
        self.needs_source = bool(self.quoted or evidence)
        self.is_plain = not (many or self.needs_source)

        self.evidence_key = "evidence"
        while any(field.keys[:1] == (self.evidence_key,) for field in schema.fields):
            self.evidence_key += "_quotes"
        self.json_schema = self.prompt_schema = self._whole(schema.json_schema)
        if schema.prompt_schema is not schema.json_schema:
            self.prompt_schema = self._whole(schema.prompt_schema)

    def read(
        self, answer_text: str, source: RowText = None, final: bool = True, attached: bool = False
    ) -> Any:
        """Raises InvalidAnswer, also for a value without evidence unless this is the `final` attempt."""
        if self.is_plain:
            return self.schema.parse(answer_text, lambda words: _Row(source, attached).has(words))
        return self.read_data(find_json(answer_text), source, final, attached)

    def read_data(self, data: Any, source: RowText = None, final: bool = True, attached: bool = False) -> Any:
        """`read`, for an answer that is already decoded."""
        row = _Row(source, attached)
        if not self.many:
            return self._record(data, (), row, final)
        items = data.get(RECORDS, data) if isinstance(data, dict) else data
        if items is None and data is not None:
            return []
        if not isinstance(items, list):
            raise InvalidAnswer(f'Reply as {{"{RECORDS}": [...]}}, with an empty list if there are none.')
        return [self._record(item, (RECORDS, n), row, final) for n, item in enumerate(items)]

    def value_of(self, answer: Any) -> Any:
        """What `read` gave, as only the schema's values: for an answer that does not go into a frame."""
        if not self.needs_source:
            return answer
        return [record.value for record in answer] if self.many else answer.value

    def _whole(self, one: Json) -> Json:
        """The schema of a row's answer, from that of one record."""
        record, definitions = split_definitions(one)
        if self.evidenced:
            record = self._with_evidence(record)
        if self.many:
            about = "One entry for each that the text has, in order; empty if it has none."
            record = object_of({RECORDS: {"type": "array", "description": about, "items": record}})
        return one if self.is_plain else {**record, **definitions}

    def _with_evidence(self, record: Json) -> Json:
        quotes = object_of(
            {field.name: {"anyOf": [{"type": "string"}, {"type": "null"}]} for field in self.evidenced}
        )
        quotes["description"] = (
            "For each value, a few exact words from the text that show it; null where the value is null."
        )
        return {
            **record,
            "properties": {**record.get("properties", {}), self.evidence_key: quotes},
            "required": [*record.get("required", ()), self.evidence_key],
        }

    def _record(self, data: Any, where: Location, row: _Row, final: bool) -> Any:
        quotes = data.pop(self.evidence_key, None) if self.evidenced and isinstance(data, dict) else None
        given = self.schema.coerced(data, where, row.has)
        value = self.schema.checked(given, where)
        if not self.needs_source:
            return value
        record = self._with_quotes(value, row)
        unproven = []
        for field in self.evidenced:
            # A default that the user's class put in is not the model's claim, and needs no quote.
            claim = _at(given, field.keys)
            if (
                claim in (None, "", [])
                or _at(data, field.keys, absent=claim) is None
                or field.values_in([record.value])[0] is None
            ):
                continue
            quote = quotes.get(field.name, _at(quotes, field.keys)) if isinstance(quotes, dict) else None
            if isinstance(quote, str) and quote.strip():
                words = _look_for(quote, field, record, row)
            else:
                # Small models do not repeat words that they have just copied. A number or a choice that
                # stands in the text may be there for another reason, so it still needs its quote.
                words = row.text.find(claim) if field.kind == "str" and isinstance(claim, str) else None
            if words is None:
                unproven.append(field)
            else:
                record.quotes[field.name] = words
        if unproven and not final:
            problem = (
                f"The text does not contain the quote for {listed([field.name for field in unproven], 10)}. "
                "Copy exact words from the text, or give null for a value that it does not state"
            )
            raise InvalidAnswer.at([((*where, self.evidence_key), problem)])
        for field in unproven:
            record.value = field.set_in(record.value, None)
            record.missing += (field.name,)
        return record

    def _with_quotes(self, value: Any, row: _Row) -> Checked:
        record = Checked(value, {})

        def checked(leaf: Any, shape: Field, field: Field) -> Any:
            if shape.kind == "quote" and leaf is not None:
                words = _look_for(leaf, field, record, row)
                if words is None and leaf.strip():
                    record.missing += (field.name,)
                return words
            for item in filter(_holds_quotes, shape.items if leaf else ()):
                pairs = zip(leaf, item.values_in(leaf), strict=True)
                leaf = [
                    each if old is None else item.set_in(each, checked(old, item, field))
                    for each, old in pairs
                ]
                leaf = [each for each in leaf if each is not None]
            return leaf

        for field in self.quoted:
            if (leaf := field.values_in([record.value])[0]) is not None:
                record.value = field.set_in(record.value, checked(leaf, field, field))
        return record


def _holds_quotes(field: Field) -> bool:
    return field.kind == "quote" or any(map(_holds_quotes, field.items))


def _look_for(quote: str, field: Field, record: Checked, row: _Row) -> str | None:
    words = row.text.find(quote)
    if words is None and row.attached and quote.strip():
        record.unverified += (field.name,)
        return well_formed(quote.strip())
    return words


def _at(data: Any, keys: tuple[str, ...], absent: Any = None) -> Any:
    for key in keys:
        if not isinstance(data, dict) or key not in data:
            return absent
        data = data[key]
    return data
