"""What one row's answer looks like: one record or many, with or without a quote for each value."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from rig_nb_providers.types.messages import Json, well_formed

from ..hints import listed
from ..schemas import Field, InvalidAnswer, Schema
from ..schemas.invalid import Location
from ..schemas.nodes import object_of, split_definitions
from ..schemas.reading import find_json
from .examples import example_answers
from .quotes import Source

if TYPE_CHECKING:
    import pandas as pd

RECORDS = "records"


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


class Records:
    """`read` gives the schema's value, a `Checked` one if `needs_source`, and a list of these if `many`."""

    def __init__(self, schema: Schema, *, many: bool = False, evidence: bool = False) -> None:
        self.schema, self.many, self.evidence = schema, many, evidence
        self.quoted = [field for field in schema.fields if _holds_quotes(field)]
        self.evidenced = [field for field in schema.fields if evidence and not _holds_quotes(field)]
        self.needs_source = bool(self.quoted or evidence)
        self._plain = not (many or self.needs_source)

        record, definitions = split_definitions(schema.json_schema)
        self.evidence_key = "evidence"
        while any(field.keys[:1] == (self.evidence_key,) for field in schema.fields):
            self.evidence_key += "_quotes"
        if self.evidenced:
            record = self._with_evidence(record)
        if many:
            about = "One entry for each that the text has, in order; empty if it has none."
            record = object_of({RECORDS: {"type": "array", "description": about, "items": record}})
        self.json_schema: Json = schema.json_schema if self._plain else {**record, **definitions}

    def read(
        self, answer_text: str, source: str | None = None, final: bool = True, attached: bool = False
    ) -> Any:
        """Raises InvalidAnswer, also for a value without evidence unless this is the `final` attempt."""
        if self._plain:
            return self.schema.parse(answer_text)
        text = Source(source or "")
        if not (self.many or self.evidence):
            return self._with_quotes(self.schema.parse(answer_text), text, attached)
        data = find_json(answer_text)
        if not self.many:
            return self._record(data, (), text, final, attached)
        items = data.get(RECORDS, data) if isinstance(data, dict) else data
        if items is None and data is not None:
            return []
        if not isinstance(items, list):
            raise InvalidAnswer(f'Reply as {{"{RECORDS}": [...]}}, with an empty list if there are none.')
        return [self._record(item, (RECORDS, n), text, final, attached) for n, item in enumerate(items)]

    def value_of(self, answer: Any) -> Any:
        """What `read` gave, as only the schema's values: for an answer that does not go into a frame."""
        if not self.needs_source:
            return answer
        return [record.value for record in answer] if self.many else answer.value

    def examples(self, frame: pd.DataFrame, sources: list[str]) -> list[str]:
        """The JSON answer for each row. With `many`, rows of equal text each get all of their records."""
        return example_answers(self, frame, sources)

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

    def _record(self, data: Any, where: Location, text: Source, final: bool, attached: bool) -> Any:
        quotes = data.pop(self.evidence_key, None) if self.evidenced and isinstance(data, dict) else None
        value = self.schema.validate(data, where)
        if not self.needs_source:
            return value
        record = self._with_quotes(value, text, attached)
        given = self.schema.unwrapped(data)
        unproven = []
        for field in self.evidenced:
            # A default that the user's class put in is not the model's claim, and needs no quote.
            claim = _at(given, field.keys)
            if claim in (None, "", []) or field.values_in([record.value])[0] is None:
                continue
            quote = quotes.get(field.name, _at(quotes, field.keys)) if isinstance(quotes, dict) else None
            if isinstance(quote, str) and quote.strip():
                words = _look_for(quote, field, record, text, attached)
            else:
                # Small models do not repeat words that they have just copied. A number or a choice that
                # stands in the text may be there for another reason, so it still needs its quote.
                words = text.find(claim) if field.kind == "str" and isinstance(claim, str) else None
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

    def _with_quotes(self, value: Any, text: Source, attached: bool) -> Checked:
        record = Checked(value, {})

        def checked(leaf: Any, shape: Field, field: Field) -> Any:
            if shape.kind == "quote" and leaf is not None:
                words = _look_for(leaf, field, record, text, attached)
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


def _look_for(quote: str, field: Field, record: Checked, text: Source, attached: bool) -> str | None:
    words = text.find(quote)
    if words is None and attached and quote.strip():
        record.unverified += (field.name,)
        return well_formed(quote.strip())
    return words


def _at(data: Any, keys: tuple[str, ...]) -> Any:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data
