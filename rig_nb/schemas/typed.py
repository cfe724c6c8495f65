"""Schemas that are Python types, validated by pydantic."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Sequence
from enum import Enum
from itertools import repeat
from typing import Any

from pydantic import BaseModel, PydanticUndefinedAnnotation, PydanticUserError, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import SchemaError, core_schema

from rig_nb_providers.auth.scrubber import scrub
from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.messages import Json
from rig_nb_providers.types.references import walk

from ..hints import clipped
from .classes import classes_in
from .fields import DECIMAL_MARK, NAMES_MARK, flatten, with_computed
from .invalid import InvalidAnswer, Location
from .nodes import branches, choices_of
from .placeholders import InSource, may_need_source, unseen_source
from .reading import FLOAT_DIGITS
from .schema import Schema

# What pydantic takes even when strict: numbers that are not finite, true for the choice 1, digits for a date.
_NOT_FINITE = r"NaN|Infinity|\d[eE]\+?\d{3}|\d{300}"
_BOOLEAN = r"true|false"
_TIMESTAMP = r'"[-+]?[\d.]+"'
_LONG_NUMBER = rf"[\d.]{{{FLOAT_DIGITS + 1}}}"
_SEVERAL_ITEMS = r"^[^\[]*+\[[^,]*+,"
_MAX_QUICK_KEYS = 100
_NOT_CALLED = ("cls", "config", "default", "generic_origin", "metadata", "serialization")
# The ways in which a user's validator trips over an odd value, which must fail only that answer.
_ABOUT_THE_VALUE = (
    ArithmeticError,
    AssertionError,
    AttributeError,
    LookupError,
    RecursionError,
    StopIteration,
    TypeError,
    ValueError,
)


class TypedSchema(Schema):
    def __init__(self, annotation: Any) -> None:
        self._annotation = annotation
        name = annotation.__name__ if isinstance(annotation, type) else "answer"
        try:
            adapter: TypeAdapter[Any] = TypeAdapter(annotation)
            described = adapter.json_schema(schema_generator=_Generator)
            unaliased = adapter.json_schema(schema_generator=_Generator, by_alias=False)
        except (PydanticUserError, PydanticUndefinedAnnotation, SchemaError, NameError) as error:
            reason = str(error).strip().splitlines()[0].split(". ")[0]
            raise InputError(
                f"This schema cannot be described as JSON: {clipped(reason, 200)}. "
                "Use a pydantic model, dataclass or TypedDict with fields such as str, int, date and list."
            ) from None
        super().__init__(name, described, unaliased)
        if any(getattr(kind, "__pydantic_computed_fields__", None) for kind in classes_in(annotation)):
            written = adapter.json_schema(schema_generator=_Generator, by_alias=False, mode="serialization")
            self.columns = with_computed(self.fields, flatten(written, written))
        self.runs_user_code = _runs_user_code(adapter.core_schema)
        is_model = isinstance(annotation, type) and issubclass(annotation, BaseModel)
        self.is_plain_model = is_model and not (
            self.runs_user_code
            or self.columns is not self.fields
            or annotation.__pydantic_root_model__
            or self.wrapped
            or not all(field.path for field in self.fields)
        )
        self._validate_json = adapter.validator.validate_json
        nodes = list(walk(described))
        loopholes = "|".join(sorted({pattern for node in nodes for pattern in _loopholes(node, described)}))
        self._loophole = re.compile(loopholes).search if loopholes else None
        keeps_extras = any("properties" in node and node.get("additionalProperties") for node in nodes)
        self._keys = [f'"{key}"' for key in self.json_schema.get("properties", ())]
        self._quick = not (self.wrapped or keeps_extras) and 0 < len(self._keys) <= _MAX_QUICK_KEYS

    def __reduce__(self) -> tuple[Any, ...]:
        return TypedSchema, (self._annotation,)

    def parse(self, text: str, in_source: InSource = unseen_source) -> Any:
        # Nearly every answer is flawless, and pydantic reads those in one step.
        if self._quick and not self._is_doubtful(text):
            try:
                return self._validate_json(text, strict=True, extra="forbid")
            except Exception:
                pass
        return super().parse(text, in_source)

    def parse_flawless(self, texts: Sequence[str], *, as_dicts: bool) -> list[Any]:
        values: list[Any] = [None] * len(texts)
        if not self._quick or self.runs_user_code or not texts:
            return values
        # One look at them all together usually finds no doubt, and saves a look at each.
        repeats_a_key = any(max(map(str.count, texts, repeat(key))) > 1 for key in self._keys)
        has_doubts = (
            repeats_a_key
            or may_need_source(" ".join(texts))
            or (self._loophole and any(map(self._loophole, texts)))
        )
        validate = self._validate_json
        for at, text in enumerate(texts):
            if text and not (has_doubts and self._is_doubtful(text)):
                try:
                    value = validate(text, strict=True, extra="forbid")
                except Exception:
                    continue
                values[at] = value.__dict__ if as_dicts else value
        return values

    def _is_doubtful(self, text: str) -> bool:
        repeats_a_key = max(map(text.count, self._keys)) > 1
        return repeats_a_key or may_need_source(text) or bool(self._loophole and self._loophole(text))

    def checked(self, data: Any, where: Location) -> Any:
        try:
            return self._validate_json(json.dumps(data))
        except ValidationError as error:
            problems = error.errors(include_url=False)
            raise InvalidAnswer.at(
                ((*where, *each["loc"]), self._without_keys(each["msg"])) for each in problems
            ) from None
        except _ABOUT_THE_VALUE as error:
            said = self._without_keys(f"Validation raised {type(error).__name__}: {error}")
            raise InvalidAnswer.at([(where, said)]) from error
        except Exception as error:
            said = clipped(self._without_keys(str(error)), 200)
            raise InputError(f"The schema's own code raised {type(error).__name__}: {said}") from error

    def _without_keys(self, message: str) -> str:
        """A validator that calls a service may quote its key. This comes before any cut, which could leave half."""
        return scrub(message, guess=True) if self.runs_user_code else message


def _loopholes(node: Json, root: Json) -> list[str]:
    """Patterns for the text that could slip past strict validation at this node."""
    kind = node.get("type")
    untyped = not node.keys() & {"type", "anyOf", "oneOf", "$ref"}
    free = untyped or node.get("additionalProperties") is True
    choices = node.get("enum") or [node.get("const")]
    applies = {
        _NOT_FINITE: kind == "number" or free,
        _BOOLEAN: 0 in choices or 1 in choices,
        _TIMESTAMP: node.get("format") in ("date", "date-time"),
        _LONG_NUMBER: DECIMAL_MARK in node,
        _SEVERAL_ITEMS: kind == "array" and any(map(choices_of, branches(node.get("items"), root))),
    }
    return [pattern for pattern, possible in applies.items() if possible]


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False  # A title that repeats its key only costs tokens.

    def decimal_schema(self, schema: core_schema.DecimalSchema) -> JsonSchemaValue:
        options = super().decimal_schema(schema).get("anyOf", [{"type": "number"}])
        return {**options[0], DECIMAL_MARK: True}

    def enum_schema(self, schema: core_schema.EnumSchema) -> JsonSchemaValue:
        described = super().enum_schema(schema)
        if any(map(_is_code, members := schema["members"])):
            described[NAMES_MARK] = [[member.name, member.value] for member in members]
        return described

    def encode_default(self, dft: Any) -> Any:
        # A set's order changes from process to process, and the schema is part of the cache key.
        return super().encode_default(sorted(dft, key=repr) if isinstance(dft, set | frozenset) else dft)


def _runs_user_code(node: Any) -> bool:
    """Whether a part of pydantic's core schema calls a function that neither it nor Python provides."""
    if isinstance(node, dict):
        if "cls" in node and (node.get("post_init") or node.get("custom_init")):
            return True
        skipped = _NOT_CALLED if isinstance(node.get("type"), str) else ()
        node = [child for key, child in node.items() if key not in skipped]
    if isinstance(node, list | tuple):
        return any(map(_runs_user_code, node))
    package = str(getattr(getattr(node, "func", node), "__module__", "")).partition(".")[0]
    return callable(node) and not (package.startswith("pydantic") or package in sys.stdlib_module_names)


def _is_code(member: Enum) -> bool:
    """Whether a member's value says less than its name, as with CRITICAL = 1 or BUG = "b"."""
    value = member.value
    return len(value) < min(len(member.name), 4) if isinstance(value, str) else isinstance(value, int | float)
