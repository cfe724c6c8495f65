"""Typed text as a field's value: the one parser of examples, labels and corrections.

A ValueError says what a text is instead, in words that follow "'x' is".
"""

from __future__ import annotations

import ast
import json
import math
import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import lru_cache
from typing import Any

from ..hints import closest
from ..inputs.values import as_text, cell_text, instance_of
from ..schemas import Field
from .columns import tidy

_BOOLEANS = dict.fromkeys(("true", "yes", "y", "1"), True) | dict.fromkeys(("false", "no", "n", "0"), False)
_STRAIGHT = str.maketrans("\u2018\u2019\u201c\u201d\u2212", "''\"\"-")
_ZERO_DECIMALS = re.compile(r"-?\d+\.0+")
_JOINERS = re.compile(r"(?<=\w)[ _-]+(?=\w)")
_NUMBER = re.compile(r"[+-]?(\d{1,400}\.?\d{0,400}|\.\d{1,400})(e[+-]?\d{1,3})?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([,.' ])\d{3}(\1\d{3})*(?!\1)([.,]\d+)?")
_CLOCK = re.compile(r"(.+?)[ t](\d\d?):(\d\d)(?::(\d\d))? ?([ap]m)?")
_DAY_PARTS = re.compile(r"(\d+)(?:st|nd|rd|th)?|([a-z]+)")
_DAY_FORMATS = (
    "%Y %m %d",
    *(
        f"{day} {year}"
        for day in ("%d %m", "%m %d", "%d %b", "%b %d", "%d %B", "%B %d")
        for year in ("%Y", "%y")
    ),
)
_MAX_SUGGESTIONS = 20


class CellParser:
    """Reads the cells that people fill in for one field."""

    def __init__(self, field: Field) -> None:
        self.field = field
        self._items = [CellParser(item) for item in field.items]
        self._choices = {cell_text(choice): choice for choice in field.choices}
        self._alike: dict[str, list[Any]] = {}
        for text, choice in self._choices.items():
            for form in {comparable(text), _JOINERS.sub(" ", comparable(text))}:
                self._alike.setdefault(form, []).append(choice)
        self._refused = 0

    def parse(self, cell: Any) -> Any:
        """The cell's value, or None for a blank. An object in a list is a dict by its fields' dotted names."""
        kind = self.field.kind
        if isinstance(cell, set | frozenset):
            cell = sorted(cell, key=str)
        if kind == "list" and (isinstance(cell, list | tuple) or instance_of(cell, "numpy", "ndarray")):
            return [self._item(item) for item in cell]
        if not (written := unicodedata.normalize("NFC", cell_text(cell)).strip()):
            return None
        match kind:
            case "int":
                if (value := number(folded(written), whole=True)) != int(value):
                    raise ValueError("not a whole number")
                return int(value)
            case "float":
                if not math.isfinite(real := float(number(folded(written), whole=False))):
                    raise ValueError("too large")
                return real
            case "bool":
                if (truth := _BOOLEANS.get(comparable(written))) is None:
                    raise ValueError("neither true nor false")
                return truth
            case "date":
                return moment(folded(written)).date()
            case "datetime":
                return moment(folded(written))
            case "choice":
                return self._choice(written)
            case "list":
                return [self._item(item) for item in _list_items(written)]
            case "json":
                return _literal(written)
        return written

    def _choice(self, written: str) -> Any:
        if written in self._choices:
            return self._choices[written]
        text = comparable(written)
        spaced = _JOINERS.sub(" ", text)
        near = self._alike.get(text) or self._alike.get(spaced) or self._alike.get(spaced.removesuffix("."))
        if not near and (value := plain_number(text)) is not None:
            near = [choice for name, choice in self._choices.items() if plain_number(name) == value]
        if not near and (truth := _BOOLEANS.get(text)) is not None and len(self._choices) == 2:
            near = [choice for name, choice in self._choices.items() if _BOOLEANS.get(folded(name)) is truth]
        if near and len(near) == 1:
            return near[0]
        self._refused += 1  # Looking for a near choice is slow, and only the first few are reported.
        slip = self._refused <= _MAX_SUGGESTIONS and closest(written, self._choices)
        raise ValueError("not one of the choices" + (f" (did you mean {slip}?)" if slip else ""))

    def _item(self, item: Any) -> Any:
        if not self._items:
            return item
        if not self.field.items[0].path:
            return self._items[0]._in_list(item)
        if not isinstance(item, Mapping) and not isinstance(item := _literal(as_text(item)), Mapping):
            raise ValueError("not a list of objects")
        return {
            leaf.field.name: leaf._in_list(item.get(leaf.field.name, leaf.field.values_in([item])[0]))
            for leaf in self._items
        }

    def _in_list(self, item: Any) -> Any:
        try:
            return self.parse(item)
        except ValueError as reason:
            raise ValueError(f"a list in which {cell_text(item).strip()!r} is {reason}") from None


def folded(text: str) -> str:
    """A text without its case, its spacing, or its way of encoding accents and quotation marks."""
    if text.isascii():
        return " ".join(text.lower().split())
    return tidy(tidy(text).casefold()).translate(_STRAIGHT)


def comparable(text: str) -> str:
    """A folded text, without the ".0" that a column with gaps gives its whole numbers."""
    text = folded(text)
    return text.partition(".")[0] if text[-1:] == "0" and _ZERO_DECIMALS.fullmatch(text) else text


def _list_items(text: str) -> list[Any]:
    if isinstance(items := _literal(text), list):
        return items
    if text[0] == "[" and "]" not in text:
        raise ValueError("not a whole list")
    return [item.strip() for item in re.split("[,;|\n]", text) if item.strip()]


def _literal(text: str) -> Any:
    """JSON, or a Python literal as to_csv writes a list; otherwise the text."""
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    if text.startswith(("[", "{")):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            # numpy prints no commas, and Python would read ['a' 'b'] as one string.
            return json.loads(as_text(ast.literal_eval(re.sub(r"""(?<=[^,\[]['"])\s+(?=['"])""", ",", text))))
    return text


def plain_number(text: str) -> Decimal | None:
    return Decimal(text) if _NUMBER.fullmatch(text) else None


def number(text: str, whole: bool) -> Decimal:
    """A folded text's number, which may have a currency sign, grouped digits or a decimal comma."""
    text = text.strip("$€£¥ ")
    if (plain := plain_number(text)) is not None:
        return plain
    if grouped := _GROUPED.fullmatch(text):
        if grouped[1] == "," and not (whole or grouped[2] or grouped[3]):
            raise ValueError("ambiguous, as the comma may mark thousands or decimals")
        text = text.replace(grouped[1], "")
    if (value := plain_number(text.replace(",", "."))) is None:
        raise ValueError("not a number")
    return value


def moment(text: str) -> datetime:
    """A folded text's date and time."""
    with suppress(ValueError):
        return datetime.fromisoformat(text.upper())
    if not (clock := _CLOCK.fullmatch(text)):
        return datetime.combine(_day(text), time())
    day, hour = _day(clock[1]), int(clock[2])
    if clock[5]:
        hour = hour % 12 + 12 * (clock[5] == "pm")
    return datetime.combine(day, time(hour, int(clock[3]), int(clock[4] or 0)))


def in_utc(value: datetime) -> datetime:
    """As extraction holds times: converted if they have an offset, and without one."""
    return value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value


@lru_cache(4096)
def _day(text: str) -> date:
    parts = " ".join(digits or word for digits, word in _DAY_PARTS.findall(text))
    readings = set()
    for form in _DAY_FORMATS if parts.count(" ") == 2 else ():
        with suppress(ValueError):
            readings.add(datetime.strptime(parts, form).date())
    if len(readings) > 1:
        raise ValueError("ambiguous, as the day or the month may come first (write YYYY-MM-DD)")
    if not readings:
        raise ValueError("not a date")
    return readings.pop()
