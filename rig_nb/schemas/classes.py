"""The classes that an annotation is made of. `%autoreload` changes these in place."""

from __future__ import annotations

from annotationlib import Format, get_annotations
from collections.abc import Hashable
from typing import Any, get_args

from .shapes import declared_types


def classes_in(annotation: Any) -> list[type]:
    """Each class in an annotation, and in those classes' fields, that is not built in."""
    found: dict[type, None] = {}
    waiting = [annotation]
    while waiting:
        each = waiting.pop()
        waiting += [*get_args(each), *declared_types(each)]
        if isinstance(each, type) and each.__module__ != "builtins" and each not in found:
            found[each] = None
            waiting += _field_types(each).values()
    return list(found)


def version_of(annotation: Any) -> Hashable:
    """What changes when one of an annotation's classes is defined anew."""
    return tuple(
        (
            vars(kind).get("__pydantic_validator__"),
            *getattr(kind, "__dataclass_fields__", {}).values(),
            *((name, id(hint)) for name, hint in _field_types(kind).items()),
            *((name, id(member)) for name, member in getattr(kind, "_member_map_", {}).items()),
        )
        for kind in classes_in(annotation)
    )


def _field_types(kind: type) -> dict[str, Any]:
    if (fields := getattr(kind, "__pydantic_fields__", None)) is not None:
        return {name: field.annotation for name, field in fields.items()}
    return {
        name: hint
        for base in kind.__mro__[::-1]
        for name, hint in get_annotations(base, format=Format.FORWARDREF).items()
    }
