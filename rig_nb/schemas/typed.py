"""Schemas that are Python types, validated by pydantic."""

from __future__ import annotations

import json
import re
import sys
import typing
from contextlib import suppress
from typing import Any

import typing_extensions
from pydantic import PydanticUndefinedAnnotation, PydanticUserError, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import SchemaError, core_schema

from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.messages import Json
from rig_nb_providers.types.references import walk

from ..hints import clipped
from .invalid import InvalidAnswer, Location
from .schema import Schema

# What pydantic takes even when strict: numbers that are not finite, true for the choice 1, digits for a date.
_NOT_FINITE = r"NaN|Infinity|\d[eE]\+?\d{3}|\d{300}"
_BOOLEAN = r"true|false"
_TIMESTAMP = r'"[-+]?[\d.]+"'


class TypedSchema(Schema):
    def __init__(self, annotation: Any) -> None:
        self._annotation = annotation
        name = annotation.__name__ if isinstance(annotation, type) else "answer"
        try:
            adapter: TypeAdapter[Any] = TypeAdapter(_portable(annotation))
            described = adapter.json_schema(schema_generator=_Generator)
            unaliased = adapter.json_schema(schema_generator=_Generator, by_alias=False)
        except (PydanticUserError, PydanticUndefinedAnnotation, SchemaError, NameError) as error:
            reason = str(error).strip().splitlines()[0].split(". ")[0]
            raise InputError(
                f"This schema cannot be described as JSON: {clipped(reason, 200)}. "
                "Use a pydantic model, dataclass or TypedDict with fields such as str, int, date and list."
            ) from None
        super().__init__(name, described, unaliased)
        self._validate_json = adapter.validator.validate_json
        nodes = list(walk(described))
        loopholes = "|".join(sorted({pattern for node in nodes for pattern in _loopholes(node)}))
        self._loophole = re.compile(loopholes).search if loopholes else None
        keeps_extras = any("properties" in node and node.get("additionalProperties") for node in nodes)
        self._quick = not (self.wrapped or keeps_extras)

    def __reduce__(self) -> tuple[Any, ...]:
        return TypedSchema, (self._annotation,)

    def parse(self, text: str) -> Any:
        # Nearly every answer is flawless, and pydantic reads those in one step.
        if self._quick and not (self._loophole and self._loophole(text)):
            try:
                return self._validate_json(text, strict=True, extra="forbid")
            except Exception:
                pass
        return super().parse(text)

    def _checked(self, data: Any, where: Location) -> Any:
        try:
            return self._validate_json(json.dumps(data))
        except ValidationError as error:
            problems = error.errors(include_url=False)
            raise InvalidAnswer.at(((*where, *each["loc"]), each["msg"]) for each in problems) from None
        except Exception as error:
            # A user's validator may trip over an odd value in any way, and that must fail only this answer.
            raise InvalidAnswer.at([(where, f"Validation raised {type(error).__name__}: {error}")]) from error


def _loopholes(node: Json) -> list[str]:
    """Patterns for the text that could slip past strict validation at this node."""
    kind = node.get("type")
    untyped = not node.keys() & {"type", "anyOf", "oneOf", "$ref"}
    free = untyped or node.get("additionalProperties") is True
    choices = node.get("enum") or [node.get("const")]
    applies = {
        _NOT_FINITE: kind == "number" or free,
        _BOOLEAN: 0 in choices or 1 in choices,
        _TIMESTAMP: node.get("format") in ("date", "date-time"),
    }
    return [pattern for pattern, possible in applies.items() if possible]


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False  # A title that repeats its key only costs tokens.

    def decimal_schema(self, schema: core_schema.DecimalSchema) -> JsonSchemaValue:
        return dict(super().decimal_schema(schema)["anyOf"][0])

    def encode_default(self, dft: Any) -> Any:
        # A set's order changes from process to process, and the schema is part of the cache key.
        return super().encode_default(sorted(dft, key=repr) if isinstance(dft, set | frozenset) else dft)


def _portable(annotation: Any) -> Any:
    """Before Python 3.12, pydantic takes only the TypedDict of typing_extensions."""
    if sys.version_info >= (3, 12):
        return annotation
    if typing.is_typeddict(annotation):
        hints = typing.get_type_hints(annotation, include_extras=True)
        fields = {
            key: _portable(hint)
            if key in annotation.__required_keys__
            else typing.NotRequired[_portable(hint)]
            for key, hint in hints.items()
        }
        make: Any = typing_extensions.TypedDict
        return make(annotation.__name__, fields)
    arguments = typing.get_args(annotation)
    if (changed := tuple(map(_portable, arguments))) == arguments:
        return annotation
    with suppress(TypeError):
        return typing.get_origin(annotation)[changed]
    return typing.Union[changed]  # noqa: UP007
