"""A schema's leaves: what becomes one column each."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.messages import Json

from .nodes import MAX_DEPTH, allows_null, branches, choices_of

type Kind = Literal["str", "int", "float", "bool", "date", "datetime", "choice", "quote", "list", "json"]

MAX_FIELDS = 2_000
WHOLE = "value"
# Keywords of our own, which are taken out of a schema before it is sent.
QUOTE_MARK, DECIMAL_MARK, NAMES_MARK = MARKS = "x-quote", "x-decimal", "x-member-names"

_TYPES: dict[str, Kind] = {"string": "str", "integer": "int", "number": "float", "boolean": "bool"}
_FORMATS: dict[str, Kind] = {"date": "date", "date-time": "datetime"}


@dataclass(frozen=True, slots=True)
class Field:
    """One leaf. Kind "json" is whatever has no single type: a union, a free-form dict, a recursive part.

    `path` leads to it in a parsed value and `keys` in the JSON; aliases make them differ.
    A list has the leaves of one element in `items`. An `exact` float is a Decimal.
    A `computed` leaf is a pydantic `@computed_field`, which the model is not asked for.
    """

    name: str
    kind: Kind
    choices: tuple[Any, ...] = ()
    required: bool = False
    path: tuple[str, ...] = ()
    keys: tuple[str, ...] = ()
    items: tuple[Field, ...] = ()
    exact: bool = False
    computed: bool = False

    def values_in(self, values: list[Any]) -> list[Any]:
        """This leaf of each parsed value, or None where it or a parent is missing."""
        read = _computed if self.computed else getattr
        for step in self.path:
            if set(map(type, values)) == {dict}:
                values = [value.get(step) for value in values]
            else:
                values = [v.get(step) if isinstance(v, dict) else read(v, step, None) for v in _bare(values)]
        return _bare(values)

    def set_in(self, value: Any, leaf: Any) -> Any:
        """The parsed value with this leaf changed in place, unvalidated."""
        if not self.path:
            return leaf
        [owner] = Field("", "json", path=self.path[:-1]).values_in([value])
        if isinstance(owner, dict):
            owner[self.path[-1]] = leaf
        else:
            object.__setattr__(owner, self.path[-1], leaf)
        return value


def _computed(owner: Any, name: str, default: None) -> Any:
    """A property's value, or what it raised: that spoils only its own cell."""
    try:
        return owner if owner is None or isinstance(owner, Exception) else getattr(owner, name)
    except Exception as error:
        return error


def _bare(values: list[Any]) -> list[Any]:
    """A pydantic RootModel is invisible in its schema, so paths skip it."""
    boxes = {kind for kind in set(map(type, values)) if getattr(kind, "__pydantic_root_model__", False)}
    return _bare([v.root if type(v) in boxes else v for v in values]) if boxes else values


def flatten(schema: Json, unaliased: Json) -> tuple[Field, ...]:
    """The leaves of a JSON Schema. `unaliased` is the same schema, with attribute names for keys."""
    count = -1  # the root is not a field

    def leaves(
        node: Any,
        unaliased_node: Any,
        path: tuple[str, ...],
        keys: tuple[str, ...],
        required: bool,
        above: list[int],
    ) -> Iterator[Field]:
        nonlocal count
        count += 1
        if count > MAX_FIELDS or len(above) > MAX_DEPTH:
            raise InputError(
                f"A schema can have {MAX_FIELDS:,} fields, nested {MAX_DEPTH} deep; this has more."
            )
        options = branches(node, schema)
        required = required and not any(map(allows_null, options))
        options = _not_null(options)
        only = options[0] if len(options) == 1 else {}
        inside = only.get("properties") or (only.get("items") if "prefixItems" not in only else None)
        name = ".".join(path) or WHOLE
        if inside and id(inside) in above:
            yield Field(name, "json", (), required, path, keys)
        elif only.get("properties"):
            attributes = _not_null(branches(unaliased_node, unaliased))[0]["properties"]
            for (key, child), attribute in zip(only["properties"].items(), attributes, strict=True):
                needed = required and key in only.get("required", ())
                within = [*above, id(inside)]
                yield from leaves(
                    child, attributes[attribute], (*path, attribute), (*keys, key), needed, within
                )
        elif only.get("type") == "array":
            element = _not_null(branches(unaliased_node, unaliased))[0].get("items") if inside else None
            items = tuple(leaves(inside, element, (), (), True, [*above, id(inside)]))
            yield Field(name, "list", (), required, path, keys, items)
        else:
            yield Field(name, *_scalar(options), required, path, keys, exact=DECIMAL_MARK in only)

    fields = tuple(leaves(schema, unaliased, (), (), True, []))
    if len({field.name for field in fields}) < len(fields):
        raise InputError("Two of the schema's fields have the same dotted name. Rename one.")
    return fields


def with_computed(fields: tuple[Field, ...], written: tuple[Field, ...]) -> tuple[Field, ...]:
    """`fields`, then the leaves that a value has only when it is written out."""
    extra = {field.path: field for field in written}
    merged = []
    for field in fields:
        same = extra.pop(field.path, field)
        merged.append(replace(field, items=with_computed(field.items, same.items)) if field.items else field)
    inner = {field.path[:depth] for field in fields for depth in range(len(field.path))}
    # A custom serialiser may write a part in another shape, which makes no new leaf.
    new = [
        field
        for path, field in extra.items()
        if path not in inner and not any(path[: len(known.path)] == known.path for known in fields)
    ]
    return (*merged, *(replace(field, required=False, computed=True) for field in new))


def _not_null(options: list[Json]) -> list[Json]:
    return [option for option in options if option.get("type") != "null" and choices_of(option) != [None]]


def _scalar(options: list[Json]) -> tuple[Kind, tuple[Any, ...]]:
    if options and all(choices_of(option) for option in options):
        choices = [choice for option in options for choice in choices_of(option) or () if choice is not None]
        types = set(map(type, choices))
        if types == {bool}:
            return "bool", ()
        if types == {str} or (types <= {int, float} and max(map(abs, choices), default=0) < 2**63):
            return "choice", tuple(dict.fromkeys(choices))
        return "json", ()
    kinds = set(map(_kind, options))
    if kinds == {"int", "float"}:
        return "float", ()
    return (kinds.pop() if len(kinds) == 1 else "json"), ()


def _kind(option: Json) -> Kind:
    if option.get(QUOTE_MARK):
        return "quote"
    kind = _TYPES.get(option.get("type", ""), "json")
    return _FORMATS.get(option.get("format", ""), kind) if kind == "str" else kind
