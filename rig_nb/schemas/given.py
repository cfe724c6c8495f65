"""Schemas that are given as JSON Schema, validated by jsonschema."""

from __future__ import annotations

import json
import re
from itertools import islice
from typing import Any

from jsonschema import Draft3Validator, Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from jsonschema.protocols import Validator
from jsonschema.validators import validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable

from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.messages import Json, well_formed
from rig_nb_providers.types.references import DEFINITIONS, resolve, walk

from ..hints import clipped
from .invalid import InvalidAnswer, Location
from .nodes import branches, split_definitions
from .schema import Schema


class GivenSchema(Schema):
    def __init__(self, text: str) -> None:
        self._text = text
        original = json.loads(text)
        self._validator = validator_of(original)
        described = _movable(json.loads(well_formed(text)))
        super().__init__(original.get("title", ""), described, described)

    def __reduce__(self) -> tuple[Any, ...]:
        return GivenSchema, (self._text,)

    def checked(self, data: Any, where: Location) -> Any:
        try:
            errors = [best_match([error]) for error in islice(self._validator.iter_errors(data), 5)]
        except (Unresolvable, TypeError, re.error) as error:
            raise InputError(f"The JSON Schema cannot be applied: {clipped(str(error), 200)}") from None
        except OverflowError, RecursionError:
            raise InvalidAnswer("The JSON is nested too deeply, or has a number that is too large.") from None
        if errors:
            raise InvalidAnswer.at(((*where, *error.absolute_path), error.message) for error in errors)
        return data


def validator_of(schema: Json) -> Validator:
    """A validator in the dialect that a JSON Schema declares. Raises InputError if it is not valid."""
    declared = validator_for({"$schema": str(schema.get("$schema"))}, default=Draft202012Validator)
    dialect = Draft202012Validator if declared is Draft3Validator else declared
    try:
        dialect.check_schema(schema)
    except SchemaError as error:
        where = "/".join(map(str, error.absolute_path)) or "its root"
        raise InputError(f"The JSON Schema is not valid at {where}: {clipped(error.message, 200)}.") from None
    # With a registry of our own, jsonschema fetches nothing.
    return dialect(schema, registry=Registry())


def _movable(schema: Json) -> Json:
    """The schema with every reference pointing into its definitions, so that it can be nested in another."""
    referring = [node for node in walk(schema) if isinstance(node.get("$ref"), str)]
    for node in referring:
        node["$ref"] = node["$ref"].removeprefix(schema.get("$id", "").rstrip("#")) or "#"
        resolve(node["$ref"], schema)
    for node in referring:
        branches(node, schema)  # Refuses a reference that leads only to itself.
    for key in ("$schema", "$id"):
        schema.pop(key, None)
    if "properties" in schema:
        schema.setdefault("type", "object")
    inside = tuple(f"#/{key}/" for key in DEFINITIONS)
    if strays := [node for node in referring if not node["$ref"].startswith(inside)]:
        body, _ = split_definitions(schema)
        name = "Root"
        while name in schema.setdefault("$defs", {}):
            name += "_"
        schema["$defs"][name] = body
        for node in strays:
            node["$ref"] = f"#/$defs/{name}{node['$ref'][1:]}"
    return schema
