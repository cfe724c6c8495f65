"""Telling apart the ways in which people give a schema."""

from __future__ import annotations

import json
import re
from collections.abc import Hashable, Iterable, Mapping
from functools import lru_cache, partial
from typing import Any

from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.messages import well_formed

from ..hints import clipped, did_you_mean
from ..inputs.references import is_reference, look_up
from ..inputs.values import instance_of, is_missing
from .classes import version_of
from .compact import looks_like_type, read_compact, read_type
from .nodes import MAX_DEPTH
from .schema import Schema
from .shapes import NAMED_TYPES, FieldSpec, choice_of, is_annotation, list_of, record_of

MAX_CHARACTERS = 1_000_000

_JSON_TYPES = ("object", "array", "string", "integer", "number", "boolean")
_WHOLE_TYPES = ("str", "int", "float", "bool")
_LIST = re.compile(r"list\[(.*)\]")


def as_schema(spec: Any, variables: Mapping[str, Any] | None = None) -> Schema:
    """The Schema for a class or other type, a JSON Schema, the compact form or a dict of fields.

    With `variables`, text may name one of them, or take a field's choices from one: `topic {labels}`.
    """
    try:
        return _schema(spec, variables)
    except RecursionError:
        raise InputError(f"The schema is nested more than {MAX_DEPTH} deep, or contains itself.") from None


def _schema(spec: Any, variables: Mapping[str, Any] | None) -> Schema:
    if isinstance(spec, Schema):
        return spec
    if isinstance(spec, str):
        return _from_text(well_formed(spec).strip().lstrip("\ufeff"), variables)
    if isinstance(spec, Mapping):
        return _given(_dumped(spec)) if _is_json_schema(spec) else _typed(_record(spec, 0))
    if is_annotation(spec):
        return _typed(spec)
    raise InputError(
        f"A {type(spec).__name__} is not a schema. Give a class (not an instance), a JSON Schema, "
        'text such as "product, stars int", or a dict such as {"topic": labels}.'
    )


def _from_text(text: str, variables: Mapping[str, Any] | None) -> Schema:
    _check_size(text)
    if text.startswith("{"):
        if variables is not None and text.endswith("}") and is_reference(text[1:-1]):
            return _from_variable(text[1:-1], variables)
        try:
            return _schema(json.loads(text), None)
        except json.JSONDecodeError as error:
            raise InputError(f"The schema starts with {{ but is not valid JSON: {error}.") from None
    if text in _WHOLE_TYPES:
        return _typed(NAMED_TYPES[text])
    if inner := _LIST.fullmatch(text):
        if variables is not None and is_reference(inner[1]) and inner[1].lower() not in NAMED_TYPES:
            return _typed(list_of(_variable_type(variables, "value", inner[1])))
        return _typed(read_type("value", text, partial(_variable_type, variables)))
    if variables is not None and is_reference(text) and _names_a_schema(text, variables):
        return _from_variable(text, variables)
    return _typed(read_compact(text, partial(_variable_type, variables))) if "{" in text else _compact(text)


def _names_a_schema(name: str, variables: Mapping[str, Any]) -> bool:
    """Whether a lone word is a variable, and not the name of the only field."""
    root = re.split(r"[.\[]", name)[0]
    if root not in variables:
        if root[0].isupper() or "schema" in root:
            raise InputError(
                f"The schema {name} is not defined.{did_you_mean(root, variables)} "
                f'Run the cell that defines it, or write "{name} str" for one field of that name.'
            )
        return False
    value = look_up(name, variables)
    if is_annotation(value):
        return value not in NAMED_TYPES.values()
    return isinstance(value, Schema | Mapping | str) or root[0].isupper()


def _from_variable(name: str, variables: Mapping[str, Any]) -> Schema:
    value = look_up(name, variables)
    if isinstance(value, list | tuple | set) and all(isinstance(item, str) for item in value):
        raise InputError(
            f'{name} holds choices, not a schema. Give them a field: --schema "topic {{{name}}}".'
        )
    try:
        if isinstance(value, str) and is_reference(value.strip()):
            raise InputError(f"It holds just the word {value!r}; add a type to make that a field.")
        return _schema(value, variables)
    except InputError as error:
        raise InputError(
            f'The variable {name} is not a schema (for one field of that name, write "{name} str").\n{error}'
        ) from None


def _variable_type(variables: Mapping[str, Any] | None, field: str, name: str) -> Any:
    if variables is None:
        raise InputError(f'In Python, give the choices as a dict: schema={{"{field}": {name}}}.')
    value = look_up(name, variables)
    if isinstance(value, str):
        raise InputError(
            f"{name} is a string. The choices for {field} must be a list, or a dict of descriptions."
        )
    return _annotation(field, value, 0)


def _record(spec: Mapping[Any, Any], depth: int) -> Any:
    if depth > MAX_DEPTH:
        raise RecursionError
    entries = []
    for key, value in spec.items():
        if not isinstance(key, str) or not (name := well_formed(key).removesuffix("!")):
            raise InputError(f"A schema's field names must be strings that are not empty, unlike {key!r}.")
        required, hint = key.endswith("!"), ""
        if isinstance(value, str):
            kind, _, hint = (part.strip() for part in well_formed(value).partition(":"))
            required |= kind.endswith("!")
            annotation = read_type(name, kind.removesuffix("!") or "str", partial(_variable_type, None))
        else:
            annotation = _annotation(name, value, depth)
        entries.append(FieldSpec(name, annotation, required, hint))
    return record_of(entries)


def _annotation(name: str, value: Any, depth: int) -> Any:
    if is_annotation(value):
        return value
    if isinstance(value, Mapping):
        if isinstance(value.get("type"), str) and value["type"] in _JSON_TYPES:
            raise InputError('A JSON Schema has its fields inside {"type": "object", "properties": {...}}.')
        texts = [item for item in value.values() if not is_missing(item)]
        described = all(isinstance(item, str) for item in texts)
        typed = described and texts and all(looks_like_type(item.removesuffix("!")) for item in texts)
        return choice_of(name, value) if described and not typed else _record(value, depth + 1)
    if (
        isinstance(value, list)
        and len(value) == 1
        and (is_annotation(value[0]) or type(value[0]) in (list, dict))
    ):
        return list_of(_annotation(name, value[0], depth + 1))
    if isinstance(value, Iterable) and not (
        isinstance(value, bytes) or instance_of(value, "pandas", "DataFrame")
    ):
        return choice_of(name, value)
    raise InputError(f"The field {name} needs a type or a list of choices, not a {type(value).__name__}.")


def _is_json_schema(spec: Mapping[Any, Any]) -> bool:
    """JSON Schema's keywords are good field names too, so what they hold decides."""
    kind, properties = spec.get("type"), spec.get("properties")
    only_types = len(spec) > 1 and all(map(_is_type, spec.values()))
    parts = [spec.get(key) for key in ("anyOf", "oneOf", "allOf")]
    return (
        any(key in spec for key in ("$schema", "$ref", "$defs"))
        or (isinstance(kind, str) and kind in _JSON_TYPES and not only_types)
        or (
            isinstance(properties, Mapping) and any(isinstance(node, Mapping) for node in properties.values())
        )
        or any(isinstance(part, list) and all(isinstance(node, Mapping) for node in part) for part in parts)
    )


def _is_type(value: Any) -> bool:
    return is_annotation(value) or (isinstance(value, str) and value in NAMED_TYPES)


def _dumped(spec: Mapping[Any, Any]) -> str:
    try:
        text = json.dumps(dict(spec), allow_nan=False, ensure_ascii=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"A JSON Schema can hold only JSON values: {clipped(str(error), 200)}.") from None
    _check_size(text)
    return text


def _check_size(text: str) -> None:
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"The schema has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}.")


@lru_cache(maxsize=128)
def _compact(text: str) -> Schema:
    return _typed(read_compact(text, partial(_variable_type, None)))


@lru_cache(maxsize=128)
def _given(text: str) -> Schema:
    from .given import GivenSchema

    return GivenSchema(text)


def _typed(annotation: Any) -> Schema:
    try:
        hash(annotation)
    except TypeError:
        return _built.__wrapped__(annotation, "", ())
    return _built(annotation, repr(annotation), version_of(annotation))


@lru_cache(maxsize=128)
def _built(annotation: Any, written: str, version: Hashable) -> Schema:
    """`written` keeps apart the annotations that compare equal in any order, such as Literals."""
    from .typed import TypedSchema

    return TypedSchema(annotation)
