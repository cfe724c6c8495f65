"""Typed text as a field's value: the one parser of examples, labels and corrections.

A ValueError says what a text is instead, in words that follow "'x' is".
"""

from __future__ import annotations

import ast
import json
import math
import re
import unicodedata
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from typing import Any

from ..hints import closest
from ..inputs.values import as_text, cell_text, instance_of
from ..schemas import Field
from .columns import tidy
from .dates import day_first_in, moment
from .numbers import decimal_mark_of, number, plain_number

# With the words that Excel writes in other languages.
_BOOLEANS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "on", "wahr", "vrai", "verdadero", "vero", "waar"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "off", "falsch", "faux", "falso", "onwaar"), False),
}
_NO_VALUE = ("n/a", "#n/a", "na", "<na>", "nat", "null", "none")
_STRAIGHT = str.maketrans("\u2018\u2019\u201c\u201d\u2212", "''\"\"-")
_ZERO_DECIMALS = re.compile(r"-?\d+\.0+")
_JOINERS = re.compile(r"(?<=\w)[ _-]+(?=\w)")
_MAX_SUGGESTIONS = 20


class CellParser:
    """Reads the cells that people fill in for one field.

    Where a cell alone is ambiguous, as 01/02/2024 or 1,234 is, the rest of its `column` may settle it.
    """

    def __init__(self, field: Field, column: Iterable[Any] = ()) -> None:
        self.field, self._column = field, column
        self._items = [type(self)(item) for item in field.items]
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
        if kind in ("int", "float", "bool", "date", "datetime") and written.lower() in _NO_VALUE:
            return None
        match kind:
            case "int":
                if (value := self._number(cell, written)) != int(value):
                    raise ValueError("not a whole number")
                return int(value)
            case "float":
                if not math.isfinite(value := self._number(cell, written)):
                    raise ValueError("too large")
                if self.field.exact:
                    return value
                return int(value) if abs(value) > 2**53 and written.lstrip("-").isdigit() else float(value)
            case "bool":
                if (truth := _BOOLEANS.get(comparable(written))) is None:
                    raise ValueError("neither true nor false")
                return truth
            case "date":
                return moment(folded(written), lambda: self._day_first).date()
            case "datetime":
                return self.datetime(written)
            case "choice":
                return self._choice(written)
            case "list":
                return [self._item(item) for item in self._list_items(written)]
            case "json":
                return _literal(written)
        return written

    def datetime(self, written: str) -> Any:
        return moment(folded(written), lambda: self._day_first)

    def _number(self, cell: Any, written: str) -> Decimal:
        decimal_mark = (lambda: self._decimal_mark) if isinstance(cell, str) else (lambda: ".")
        return number(folded(written), self.field.kind == "int", decimal_mark)

    @cached_property
    def _decimal_mark(self) -> str | None:
        return decimal_mark_of(self._texts())

    @cached_property
    def _day_first(self) -> bool | None:
        return day_first_in(self._texts())

    def _texts(self) -> set[str]:
        return {folded(cell) for cell in self._column if isinstance(cell, str)}

    def _list_items(self, text: str) -> list[Any]:
        if isinstance(items := _literal(text), list):
            return items
        if text[0] == "[" and "]" not in text:
            raise ValueError("not a whole list")
        if text[0] == "[" and text[-1] == "]" and text.count("[") == 1 and re.search("[,;]", text):
            text = text[1:-1]
        item = self.field.items[0] if self.field.items else None
        if item and text in item.choices:
            return [text]
        # Commas part the items only where nothing else does, since they may stand within one.
        separator = next((mark for mark in "\n;|" if mark in text), ",")
        if item and item.choices and not any("," in str(choice) for choice in item.choices):
            text = text.replace(",", separator)
        return [item.strip() for item in text.split(separator) if item.strip()]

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


def _literal(text: str) -> Any:
    """JSON, or a Python literal as to_csv writes a list; otherwise the text."""
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    if text.startswith(("[", "{")):
        with (
            suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError),
            warnings.catch_warnings(action="ignore"),  # about what would be a slip in code, such as \d
        ):
            # numpy prints no commas, and Python would read ['a' 'b'] as one string.
            return json.loads(as_text(ast.literal_eval(re.sub(r"""(?<=[^,\[]['"])\s+(?=['"])""", ",", text))))
    return text
