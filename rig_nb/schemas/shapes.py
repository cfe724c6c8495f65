"""The types that compact and dict schemas are made of, as annotations that pydantic understands.

They stand in for Literal and TypedDict. typing treats Literals that differ only in order as one, so the
order of choices, and with it the cache key, would depend on what the process had seen before.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date, datetime
from enum import Enum
from typing import Annotated, Any, get_origin

from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.messages import Json, well_formed

from ..hints import clipped
from ..inputs.values import instance_of, is_missing
from .fields import MAX_FIELDS, QUOTE_MARK
from .nodes import object_of

MAX_CHOICES = 10_000


class _Quote:
    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> Json:
        return {"type": "string", "description": "Exact words copied from the text.", QUOTE_MARK: True}

    def __reduce__(self) -> str:
        return "_QUOTE"


_QUOTE = _Quote()

NAMED_TYPES: dict[str, Any] = {
    "str": str,
    "int": int,
    "float": float,
    "bool": bool,
    "date": date,
    "datetime": datetime,
    "quote": Annotated[str, _QUOTE],
    "list": list[str],
    "string": str,
    "integer": int,
    "number": float,
    "boolean": bool,
}


@dataclass(frozen=True)
class _Choices:
    labels: tuple[Any, ...]
    legend: str

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        return core_schema.literal_schema(list(self.labels))

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> Json:
        described = {key: value for key, value in handler(schema).items() if key != "const"}
        return {
            **described,
            "enum": list(self.labels),
            **({"description": self.legend} if self.legend else {}),
        }


def choice_of(name: str, labels: Iterable[Any]) -> Any:
    """One of the labels, which come as any collection or as a mapping to descriptions."""
    meanings = labels if isinstance(labels, Mapping) else {}
    if isinstance(labels, set | frozenset):
        labels = sorted(labels, key=str)
    distinct: dict[Any, None] = {}
    try:
        for label in labels:
            if not is_missing(label):
                distinct[label] = None
            if len(distinct) > MAX_CHOICES:
                break
    except TypeError:
        raise InputError(f"The choices for {name} must be a flat list of strings or numbers.") from None
    if not distinct:
        raise InputError(f"{name} has 0 choices. Give it at least one.")
    if len(distinct) > MAX_CHOICES:
        raise InputError(f"{name} has more than {MAX_CHOICES:,} choices. Is that the right column?")
    plain = {_label(name, label): meanings.get(label) for label in distinct}
    legend = "\n".join(f"{label}: {text}" for label, text in plain.items() if not is_missing(text) and text)
    return Annotated[Any, _Choices(tuple(plain), well_formed(legend))]


def _label(name: str, label: Any) -> Any:
    if isinstance(label, Enum):
        label = label.value
    elif instance_of(label, "numpy", "number", "str_", "bool_"):
        label = label.item()
    if isinstance(label, str):
        return well_formed(label)
    if not isinstance(label, int | float) or abs(label) >= 2**63:
        raise InputError(f"The choices for {name} must be strings or numbers, not {clipped(repr(label))}.")
    return int(label) if isinstance(label, float) and label.is_integer() else label


@dataclass(frozen=True)
class FieldSpec:
    """A field as the user declared it."""

    name: str
    annotation: Any
    required: bool = False
    hint: str = ""


@dataclass(frozen=True)
class _Record:
    entries: tuple[FieldSpec, ...]

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        fields = {}
        for entry in self.entries:
            schema = handler.generate_schema(entry.annotation)
            if not entry.required:
                schema = core_schema.with_default_schema(core_schema.nullable_schema(schema), default=None)
            fields[entry.name] = core_schema.typed_dict_field(schema, required=entry.required)
        return core_schema.typed_dict_schema(fields)

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> Json:
        """Every key is asked for, null if need be: small models drop the keys that they are allowed to."""
        properties = handler(schema)["properties"]
        for entry in self.entries:
            node = properties[entry.name]
            node.pop("default", None)
            notes = [entry.hint, *(part.pop("description", "") for part in (node, *node.get("anyOf", ())))]
            if any(notes):
                node["description"] = "\n".join(filter(None, notes))
        return object_of(properties)


def record_of(entries: list[FieldSpec]) -> Any:
    """A dict with these entries, in which one that is not required may be None."""
    if not 0 < len(entries) <= MAX_FIELDS:
        raise InputError(f'A schema needs 1 to {MAX_FIELDS:,} fields, such as "product, stars int".')
    seen = set()
    for entry in entries:
        if entry.name in seen:
            raise InputError(f"The schema has the field {entry.name} twice.")
        seen.add(entry.name)
    return Annotated[Any, _Record(tuple(entries))]


def declared_types(marker: Any) -> list[Any]:
    """The annotations of a record's fields, given what `record_of` annotates with. Anything else has none."""
    return [entry.annotation for entry in marker.entries] if isinstance(marker, _Record) else []


def list_of(annotation: Any) -> Any:
    return list[annotation]


def is_annotation(spec: Any) -> bool:
    return isinstance(spec, type) or get_origin(spec) is not None or hasattr(spec, "__value__")
