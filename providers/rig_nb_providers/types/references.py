"""Finding one's way in a JSON Schema: the schemas within it, and what a `$ref` points to."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from .base_errors import InputError
from .messages import Json

DEFINITIONS = ("$defs", "definitions")
NAMED_CHILDREN = frozenset({"properties", "patternProperties", "dependentSchemas", *DEFINITIONS})

_DATA = frozenset({"const", "default", "enum", "examples"})


def walk(node: Any) -> Iterator[Json]:
    """Every schema within a schema, itself included. References are not followed."""
    if isinstance(node, list):
        for child in node:
            yield from walk(child)
    elif isinstance(node, dict):
        yield node
        for key, child in node.items():
            if key in NAMED_CHILDREN and isinstance(child, dict):
                yield from walk(list(child.values()))
            elif key not in _DATA:
                yield from walk(child)


def find(ref: Any, root: Json) -> Json | bool | None:
    """The schema that a `$ref` points to, or None if `root` does not hold it."""
    if not isinstance(ref, str) or ref.partition("/")[0] != "#":
        return None
    node: Any = root
    try:
        for step in unquote(ref).split("/")[1:]:
            node = node[int(step) if isinstance(node, list) else step.replace("~1", "/").replace("~0", "~")]
    except LookupError, TypeError, ValueError:
        return None
    return node if isinstance(node, dict | bool) else None


def resolve(ref: str, root: Json) -> Json | bool:
    """The schema that a `$ref` points to. Raises `InputError` if `root` does not hold it."""
    if (node := find(ref, root)) is not None:
        return node
    shown = repr(ref if len(ref) <= 80 else ref[:79] + "…")
    if ref.partition("/")[0] == "#":
        raise InputError(f"The schema refers to {shown}, which it does not define.")
    raise InputError(
        f"The schema refers to {shown}, and nothing is fetched. "
        "Put that part under $defs and refer to it as #/$defs/Name."
    )


def follow(node: Json | bool, root: Json) -> Json:
    """`node` with the keywords of what its `$ref` points to in place of that. Its own keywords win."""
    if isinstance(node, bool):
        return {}
    if not isinstance(found := find(node.get("$ref"), root), dict):
        return node
    return found | {key: value for key, value in node.items() if key != "$ref"}
