"""What we forgive in an answer before it is validated, and what we refuse though a validator would not."""

from __future__ import annotations

import copy
import json
import math
import unicodedata
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from rig_nb_providers.types.messages import Json, well_formed

from ..hints import clipped, listed
from .fields import DECIMAL_MARK, NAMES_MARK
from .invalid import InvalidAnswer, Location
from .nodes import MAX_BRANCHES, allows_null, branches, choices_of
from .placeholders import CONTROL, NOTHING, NOTHING_UNLESS_TEXT, NULL, InSource, bare
from .reading import LongNumber

MAX_ANSWER_DEPTH = 100

_JOINERS = dict.fromkeys(map(ord, " _-"))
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
        self._keys_alike: dict[str, list[str]] = {}
        for key in self._keys:
            self._keys_alike.setdefault(_letters(key), []).append(key)
        self._takes_extras = any(option.get("additionalProperties") for option in self._objects)
        self._closed = bool(self._keys) and all(map(_has_only_named_keys, self._objects))
        self._default = next((option["default"] for option in options if "default" in option), None)
        self._types = {option.get("type") for option in options}
        formats = {option.get("format") for option in options}
        self._calendar = _CALENDAR.get(formats.pop() or "") if len(formats) == 1 else None
        self._choices: dict[str, list[Any]] = {}
        self._names: dict[str, list[Any]] = {}
        if all(map(choices_of, options)):
            for choice in (choice for option in options for choice in choices_of(option) or ()):
                if choice is not None and choice not in self._choices.setdefault(_folded(choice), []):
                    self._choices[_folded(choice)].append(choice)
            for name, choice in (pair for option in options for pair in option.get(NAMES_MARK, ())):
                self._names.setdefault(_letters(name), []).append(choice)
        self._is_text = "string" in self._types and not (self._choices or self._calendar)
        self._is_exact = all(DECIMAL_MARK in option for option in options)
        # A list that must have several items, as one for each of three aspects, may need its repeats.
        self._is_set = all("prefixItems" not in o and o.get("minItems", 0) < 2 for o in self._arrays)
        hints = [str(node.get("description", "")) for node in (*nodes, *options) if isinstance(node, dict)]
        self._hint = " ".join(hints).lower()
        self._children: dict[str | int | None, Coercer] = {}

    def coerce(self, value: Any, where: Location, in_source: InSource) -> Any:
        if len(where) > MAX_ANSWER_DEPTH:
            raise InvalidAnswer("The JSON is nested too deeply.")
        if isinstance(value, dict):
            return self._object(value, where, in_source)
        if isinstance(value, list):
            return self._array(value, where, in_source)
        if value is None or self._means_nothing(value, self._nullable, in_source):
            return None
        try:
            if isinstance(value, str):
                value = _intact(value, in_source)
            return self._choice(value) if self._choices else self._scalar(value)
        except ValueError as expected:
            given = clipped(json.dumps(value, ensure_ascii=False))
            raise InvalidAnswer.at([(where, f"got {given}, but expected {expected}")]) from None

    def _means_nothing(self, value: Any, may_be_missing: bool, in_source: InSource) -> bool:
        """Whether a value is a placeholder. Where text is required, "unknown" is the best answer there is."""
        if not isinstance(value, str) or (word := bare(value)) not in NOTHING_UNLESS_TEXT:
            return False
        if not self._is_text:
            if word == "nan":  # for a number it may mean a sum that went wrong
                return False
            is_choice = (
                word in self._choices or _folded(value) in self._choices or _letters(word) in self._names
            )
            return may_be_missing and not is_choice and (bool(self._choices) or None not in self._types)
        if word not in (NOTHING if may_be_missing else NULL):
            return False
        asked_for = word not in NULL and any(f"{mark}{word}" in self._hint for mark in " '\"")
        return not word or not (asked_for or in_source(word))

    def _object(self, value: Json, where: Location, in_source: InSource) -> Json:
        if self._closed and not self._keys.keys() >= value.keys():
            value = self._with_known_keys(value, where)
        coerced = {}
        for key, item in value.items():
            child, key = self._property(key), well_formed(key)
            needed = all(key in option.get("required", ()) for option in self._objects)
            if not (needed or child._is_text) and child._means_nothing(item, True, in_source):
                continue
            item = child.coerce(item, (*where, key), in_source)
            # Providers that enforce a schema send every key, with null for those they would leave out.
            if item is not None or child._nullable:
                coerced[key] = item
            elif needed:
                coerced[key] = copy.deepcopy(child._default)
        return coerced

    def _with_known_keys(self, value: Json, where: Location) -> Json:
        """The object with "First Name" as first_name. Any other stray key may hold an absent field's value."""
        renamed, strays, conflict = {key: item for key, item in value.items() if key in self._keys}, {}, False
        for key, item in value.items():
            if key in self._keys:
                continue
            if len(alike := self._keys_alike.get(_letters(key), [])) != 1:
                strays[key] = item
            elif renamed.get(alike[0]) is None:
                renamed[alike[0]] = item
            else:
                conflict |= item not in (None, renamed[alike[0]])
        whole = any(renamed.keys() >= option["properties"].keys() for option in self._objects)
        lost = not (whole or self._takes_extras) and any(item is not None for item in strays.values())
        if conflict or lost or not renamed:
            raise InvalidAnswer.at([(where, f"Use exactly the keys {listed(list(self._keys))}")])
        return renamed | strays

    def _array(self, value: list[Any], where: Location, in_source: InSource) -> list[Any]:
        first = self._element(0)
        if self._is_set and len(value) == 1 and first._means_nothing(value[0], True, in_source):
            return []
        items = [self._element(n).coerce(item, (*where, n), in_source) for n, item in enumerate(value)]
        is_labels = first._choices and all(type(item) in (str, int, float) for item in items)
        return list(dict.fromkeys(items)) if self._is_set and is_labels else items

    def _choice(self, value: Any) -> Any:
        near = self._choices.get(_folded(value)) or self._names.get(_letters(str(value)), [])
        if len(near) == 1:
            return near[0]
        if value in near:
            return value
        choices = [choice for group in self._choices.values() for choice in group]
        raise ValueError(f"one of {listed(choices, 12)}")

    def _scalar(self, value: Any) -> Any:
        if self._calendar and self._types == {"string"}:
            return _moment(value, *self._calendar)
        if isinstance(value, LongNumber):
            if self._is_exact:
                return value.digits
            exact = Decimal(value.digits)
            value = int(exact) if self._types == {"integer"} and exact == int(exact) else float(value)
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


def _intact(text: str, in_source: InSource) -> str:
    """Some models lose part of an escape, and write M\\u0000fcnchen for München."""
    if not text.isprintable() and not all(map(in_source, set(CONTROL.findall(text)))):
        raise ValueError("no control characters. Write each letter as itself, and double each backslash")
    return well_formed(text)


def _letters(name: str) -> str:
    """A key or a member's name, without its case and what joins its words."""
    return _folded(name).translate(_JOINERS)


def _moment(value: Any, kind: type[date], expected: str) -> str:
    """ISO 8601 only, as pydantic would read a number, or a string of digits, as seconds since 1970."""
    try:
        moment = datetime.fromisoformat(value.strip())
    except AttributeError, ValueError:
        raise ValueError(expected) from None
    if kind is date and moment.time() != datetime.min.time():
        raise ValueError(expected)
    if kind is date or value.strip().isdigit():
        return (moment.date() if kind is date else moment).isoformat()
    return str(value.strip())


def _is_finite(value: Any) -> bool:
    try:
        return math.isfinite(float(value))
    except OverflowError, ValueError:
        return False


def _has_only_named_keys(option: Json) -> bool:
    typed_extras = isinstance(option.get("additionalProperties"), dict) or "patternProperties" in option
    return "properties" in option and not typed_extras


def _folded(choice: Any) -> str:
    if isinstance(choice, float) and choice.is_integer():
        choice = int(choice)
    return unicodedata.normalize("NFC", str(choice)).strip().casefold()
