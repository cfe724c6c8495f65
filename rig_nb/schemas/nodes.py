"""Reading the nodes of a JSON Schema."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count
from typing import Any

from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.messages import Json
from rig_nb_providers.types.references import DEFINITIONS, resolve

MAX_DEPTH = 32
MAX_BRANCHES = 1_000


def branches(node: Any, root: Json) -> list[Json]:
    """The alternatives that a node allows, each with at most one type and no references or combinators.

    They describe the node and may allow more than it does; a validator has the last word.
    """
    return _branches(node, root, 0, count())


def _branches(node: Any, root: Json, depth: int, visits: Iterator[int]) -> list[Json]:
    if not isinstance(node, dict):
        return [{}]
    if depth > MAX_DEPTH or next(visits) > 2 * MAX_BRANCHES:
        raise InputError("The schema has a $ref that leads back to itself, or combines too many parts.")
    own = {key: value for key, value in node.items() if key not in ("$ref", "allOf", "anyOf", "oneOf")}
    found = [{**own, "type": name} for name in own["type"]] if isinstance(own.get("type"), list) else [own]
    demands = [[part] for part in node.get("allOf", ())]
    demands += [node[key] for key in ("anyOf", "oneOf") if key in node]
    if "$ref" in node:
        demands.append([resolve(node["$ref"], root)])
    for options in demands:
        others = [branch for option in options for branch in _branches(option, root, depth + 1, visits)]
        if len(found) * len(others) > MAX_BRANCHES:
            raise InputError(f"A part of the schema has more than {MAX_BRANCHES:,} alternatives.")
        found = [_merged(one, other) for one in found for other in others]
    return found


def _merged(one: Json, other: Json) -> Json:
    both = {**other, **one}
    if "properties" in one and "properties" in other and one["properties"] is not other["properties"]:
        both["properties"] = dict(one["properties"])
        for key, node in other["properties"].items():
            mine = both["properties"].get(key)
            both["properties"][key] = node if mine is None else {"allOf": [mine, node]}
    if "required" in one and "required" in other:
        both["required"] = [*one["required"], *other["required"]]
    return both


def choices_of(branch: Json) -> list[Any] | None:
    return [branch["const"]] if "const" in branch else branch.get("enum")


def allows_null(branch: Json) -> bool:
    choices = choices_of(branch)
    return branch.get("type", "null") == "null" and (choices is None or None in choices)


def object_of(properties: Json) -> Json:
    """An object that has exactly these properties."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def split_definitions(schema: Json) -> tuple[Json, Json]:
    """A schema without its definitions, and those: they must stay at the root when it is nested."""
    definitions = {key: schema[key] for key in DEFINITIONS if key in schema}
    return {key: value for key, value in schema.items() if key not in definitions}, definitions
