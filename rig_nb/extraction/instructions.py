"""The instructions that go with every row of an extraction.

The first release's keys were made of what `instructions` gives for a model that is not shown the schema. To
change that wording, keep today's for `ExtractTask.plan_v1`, or stored answers will be bought again.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from rig_nb_providers.types.references import follow

type Schema = dict[str, Any]

ONE = "Read the user's text and answer with one JSON object that has these fields:"
MANY = (
    'Read the user\'s text and answer with the JSON object {"records": [...]}: one record for each item '
    "that the text describes, in order, or an empty list if there is none. A record has these fields:"
)
EVIDENCE = "- evidence (object): for each field, the exact words of the text that support it, or null"
NO_CHOICE = "Use null only if none of the choices applies."
# Small models are touchy here, so measure any change. Asking them to copy makes them fill every field,
# and showing them a whole answer of nulls makes them fill none.
MISSING = (
    "Use null for every field that the text does not give, like this: {field}: null. "
    "Never guess or make up a value."
)
ALL_MISSING = " It is fine if most or all fields are null."
SHOWN = "Read the user's text and answer in JSON."
SHOWN_MANY = "Read the user's text and answer in JSON, with one record for each item that it describes."
SHOWN_MISSING = "Use null for whatever the text does not give. Never guess or make up a value."
PACKED_MANY = (
    "A row's answer is a list with one record for each item that its text describes, in order, or none."
)
FORMATS = {"date": "date as YYYY-MM-DD", "date-time": "ISO 8601 date and time", "time": "time as HH:MM:SS"}


def instructions(
    json_schema: Schema, *, many: bool = False, evidence: bool = False, shown: bool = False
) -> str:
    """The system text for extracting `json_schema`, the schema of one record without its evidence.

    A model that is `shown` the schema is not told of the fields a second time.
    """
    heading = (SHOWN_MANY if many else SHOWN) if shown else (MANY if many else ONE)
    return _text(json_schema, heading, many=many, evidence=evidence, shown=shown)


def pack_instructions(
    json_schema: Schema, *, many: bool, evidence: bool, shown: bool, member: str | None
) -> str:
    """The same for a row among others. An answer with only one `member` is that member's value."""
    if many:
        heading = PACKED_MANY + ("" if shown else " A record has these fields:")
    elif member:
        heading = f"A row's answer is its {_literal(member)}" + ("." if shown else ", as a bare value:")
    else:
        heading = "" if shown else "A row's answer is an object with these fields:"
    return _text(
        json_schema, heading, many=many, evidence=evidence, shown=shown, bare=bool(member) and not many
    )


def _text(
    json_schema: Schema, heading: str, *, many: bool, evidence: bool, shown: bool, bare: bool = False
) -> str:
    outline = _Outline(json_schema)
    fields = [*outline.fields(json_schema), *([EVIDENCE] if evidence else [])]
    lines = [json_schema.get("description"), heading, *([] if shown else fields)]
    if not (facts := [name for name, is_choice in outline.nullable if not is_choice]):
        lines.append(NO_CHOICE if outline.nullable else "")
    elif shown or bare:
        lines.append(SHOWN_MISSING)
    else:
        # A record with nothing in it does not belong in a list of records.
        lines.append(MISSING.format(field=_literal(facts[0])) + ("" if many else ALL_MISSING))
    return "\n".join(filter(None, lines))


def hint_of(json_schema: Schema, keys: tuple[str, ...]) -> str:
    """The description of the field that these keys lead to, or nothing."""
    outline, node = _Outline(json_schema), json_schema
    for key in keys:
        node = next(
            (o["properties"][key] for o in outline.options(node) if key in o.get("properties", ())), {}
        )
    return outline.about(node)


class _Outline:
    """Describes a schema as an indented list, a line for each field."""

    def __init__(self, root: Schema) -> None:
        self.root = root
        self.nullable: list[tuple[str, bool]] = []  # each such field's name, and whether it is a choice
        # An object is spelled out once, which ends recursion and keeps the text as short as the schema.
        self.first_seen = {id(root.get("properties")): "the whole record"}
        self.open: set[int] = set()  # the values being described, since a list may hold itself

    def fields(self, schema: Schema, path: tuple[str, ...] = ()) -> Iterator[str]:
        for name, field in schema.get("properties", {}).items():
            below: list[str] = []
            kind = self._kind(field, (*path, name), below)
            options = self.options(field)
            if any(_takes_null(option) for option in options):
                self.nullable.append((name, any("enum" in o or "const" in o for o in options)))
            about = self.about(field)
            yield f"- {name} ({kind})" + (f": {about}".replace("\n", "\n  ") if about else "")
            yield from (f"  {line}" for line in below)

    def about(self, field: Schema) -> str:
        described = [follow(field, self.root), *(each for each in self.options(field) if "const" not in each)]
        return next((each["description"] for each in described if "description" in each), "")

    def _kind(self, schema: Schema | bool, path: tuple[str, ...], below: list[str]) -> str:
        """Name a value's type, adding to `below` whatever needs lines of its own."""
        if id(schema) in self.open:
            return "the same again"
        self.open.add(id(schema))
        kinds = []
        for option in (options := self.options(schema)):
            if "const" in option and "description" in option and len(options) > 1:
                below.append(f"{_literal(option['const'])}: {option['description']}")
            kinds.append(self._one_kind(option, path, below))
        self.open.remove(id(schema))
        return " or ".join(dict.fromkeys(kinds))

    def _one_kind(self, schema: Schema, path: tuple[str, ...], below: list[str]) -> str:
        if "const" in schema:
            return _literal(schema["const"])
        if "enum" in schema:
            return "one of " + ", ".join(map(_literal, schema["enum"]))
        kind = schema.get("type", "object" if "properties" in schema else "any value")
        if isinstance(kind, list):
            return " or ".join(self._one_kind({**schema, "type": each}, path, below) for each in kind)
        if kind == "array":
            items = schema.get("items")
            return (
                f"list of {self._kind(items, path, below)}" if isinstance(items, dict) and items else "list"
            )
        if kind == "object" and (properties := schema.get("properties")):
            if id(properties) in self.first_seen:
                return f"object like {self.first_seen[id(properties)]}"
            self.first_seen[id(properties)] = ".".join(path)
            below.extend(self.fields(schema, path))
        return FORMATS.get(schema.get("format", ""), "string") if kind == "string" else str(kind)

    def options(self, schema: Schema | bool) -> list[Schema]:
        """A value's alternatives, with unions of unions flattened, or the value alone."""
        options, waiting, seen = [], [schema], set()
        while waiting:
            option = follow(waiting.pop(), self.root)
            if not (union := option.get("anyOf") or option.get("oneOf") or option.get("allOf")):
                options.append(option)
            elif id(union) not in seen:
                seen.add(id(union))
                waiting.extend(reversed(union))
        return options


def _takes_null(schema: Schema) -> bool:
    return None in schema["enum"] if "enum" in schema else "null" in schema.get("type", "")


def _literal(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
