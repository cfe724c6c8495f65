"""What we forgive in an answer before it is validated, and what we refuse though a validator would not."""

from __future__ import annotations

import copy
import json
import math
import unicodedata
from datetime import date, datetime
from typing import Any

from rig_nb_providers.types.messages import Json, well_formed

from ..hints import clipped, listed
from .invalid import InvalidAnswer, Location
from .nodes import MAX_BRANCHES, allows_null, branches, choices_of

MAX_ANSWER_DEPTH = 100

_CALENDAR: dict[str, tuple[type[date], str]] = {
    "date": (date, "a date as YYYY-MM-DD"),
    "date-time": (datetime, "a date and time as YYYY-MM-DDTHH:MM:SS"),
}


class Coercer:
    """Coerces answers to one part of a schema. Its children are made as answers reach them."""

    def __init__(self, nodes: list[Any], root: Json) -> None:
        self._root = root
        # The members of a recursive union share nodes, which would otherwise double at each level.
        distinct = {id(node): node for node in nodes}.values()
        options = [option for node in distinct for option in branches(node, root)]
        if not 0 < len(options) <= MAX_BRANCHES:
            options = [{}]
        self._nullable = any(map(allows_null, options))
        options = [option for option in options if option.get("type") != "null"]
        self._objects = [option for option in options if option.get("type", "object") == "object"]
        self._arrays = [option for option in options if option.get("type") == "array"]
        self._keys = dict.fromkeys(key for option in self._objects for key in option.get("properties", ()))
        self._closed = bool(self._keys) and all(map(_has_only_named_keys, self._objects))
        self._default = next((option["default"] for option in options if "default" in option), None)
        self._types = {option.get("type") for option in options}
        formats = {option.get("format") for option in options}
        self._calendar = _CALENDAR.get(formats.pop() or "") if len(formats) == 1 else None
        self._choices: dict[str, list[Any]] = {}
        if all(map(choices_of, options)):
            for choice in (choice for option in options for choice in choices_of(option) or ()):
                if choice is not None and choice not in self._choices.setdefault(_folded(choice), []):
                    self._choices[_folded(choice)].append(choice)
        self._children: dict[str | int | None, Coercer] = {}

    def coerce(self, value: Any, where: Location = ()) -> Any:
        if len(where) > MAX_ANSWER_DEPTH:
            raise InvalidAnswer("The JSON is nested too deeply.")
        if isinstance(value, dict):
            return self._object(value, where)
        if isinstance(value, list):
            return [self._element(n).coerce(item, (*where, n)) for n, item in enumerate(value)]
        if value is None:
            return None
        if isinstance(value, str):
            value = well_formed(value)
        try:
            return self._choice(value) if self._choices else self._scalar(value)
        except ValueError as expected:
            given = clipped(json.dumps(value, ensure_ascii=False))
            raise InvalidAnswer.at([(where, f"got {given}, but expected {expected}")]) from None

    def _object(self, value: Json, where: Location) -> Json:
        if value and self._closed and self._keys.keys().isdisjoint(value):
            raise InvalidAnswer.at([(where, f"Use the keys {listed(list(self._keys))}")])
        coerced = {}
        for key, item in value.items():
            child = self._property(key)
            needed = all(key in option.get("required", ()) for option in self._objects)
            # Providers that enforce a schema send every key, with null for those they would leave out.
            if item is not None or child._nullable:
                coerced[well_formed(key)] = child.coerce(item, (*where, well_formed(key)))
            elif needed:
                coerced[key] = copy.deepcopy(child._default)
        return coerced

    def _choice(self, value: Any) -> Any:
        near = self._choices.get(_folded(value), [])
        if len(near) == 1:
            return near[0]
        if value in near:
            return value
        choices = [choice for group in self._choices.values() for choice in group]
        raise ValueError(f"one of {listed(choices, 12)}")

    def _scalar(self, value: Any) -> Any:
        if self._calendar and self._types == {"string"}:
            return _moment(value, *self._calendar)
        numeric = not self._types.isdisjoint(("integer", "number"))
        if numeric and isinstance(value, bool) and self._types.isdisjoint(("boolean", None)):
            raise ValueError("a number")
        if "number" in self._types and self._types.isdisjoint(("string", None)) and not _is_finite(value):
            raise ValueError("a finite number")
        return value

    def _property(self, key: str) -> Coercer:
        name = key if key in self._keys else None
        if name not in self._children:
            nodes = [
                option["properties"][key] for option in self._objects if key in option.get("properties", ())
            ]
            others = [option.get("additionalProperties") for option in self._objects]
            self._children[name] = Coercer(nodes or others, self._root)
        return self._children[name]

    def _element(self, position: int) -> Coercer:
        position = min(
            position, max((len(option.get("prefixItems", ())) for option in self._arrays), default=0)
        )
        if position not in self._children:
            nodes = [
                [*option.get("prefixItems", ())[position:], option.get("items")][0] for option in self._arrays
            ]
            self._children[position] = Coercer(nodes, self._root)
        return self._children[position]


def _moment(value: Any, kind: type[date], expected: str) -> str:
    """ISO 8601 only, as pydantic would read a number, or a string of digits, as seconds since 1970."""
    try:
        moment = datetime.fromisoformat(value.strip())
    except (AttributeError, ValueError):
        raise ValueError(expected) from None
    if kind is date and moment.time() != datetime.min.time():
        raise ValueError(expected)
    if kind is date or value.strip().isdigit():
        return (moment.date() if kind is date else moment).isoformat()
    return str(value.strip())


def _is_finite(value: Any) -> bool:
    try:
        return math.isfinite(float(value))
    except (OverflowError, ValueError):
        return False


def _has_only_named_keys(option: Json) -> bool:
    typed_extras = isinstance(option.get("additionalProperties"), dict) or "patternProperties" in option
    return "properties" in option and not typed_extras


def _folded(choice: Any) -> str:
    if isinstance(choice, float) and choice.is_integer():
        choice = int(choice)
    return unicodedata.normalize("NFC", str(choice)).strip().casefold()
