"""Reading the values of a reply, in the loose forms in which servers write them."""

from __future__ import annotations

from math import inf
from typing import Any

from ..types.messages import Json, well_formed

_COUNT_LIMIT = 1 << 40
_TEXT_FIELDS = ("text", "value", "thinking", "reasoning", "summary", "content")


def is_blank(value: Any) -> bool:
    """Whether a value holds nothing. Servers written in Go send every unused field, with empty values."""
    if not value:
        return True
    if isinstance(value, dict | list):
        return all(map(is_blank, value.values() if isinstance(value, dict) else value))
    return False


def has_error(payload: Json) -> bool:
    return "error" in payload and not is_blank(payload["error"])


def text_in(value: Any) -> str:
    """The text of a string, of a part that holds text, or of a list of these."""
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return "".join(map(text_in, value))
    if isinstance(value, dict):
        return next(filter(None, (text_in(value.get(name)) for name in _TEXT_FIELDS)), "")
    return ""


def label(value: Any) -> str:
    """An id or a name as text that can be stored, whatever the server sent."""
    return well_formed(str(value)) if value else ""


def count_in(value: Any) -> int:
    """A count, or 0 if the value cannot be one."""
    return int(value) if type(value) in (int, float) and 0 <= value < _COUNT_LIMIT else 0


def amount_in(value: Any) -> float | None:
    """An amount of money, or None if the value cannot be one."""
    return float(value) if type(value) in (int, float) and 0 <= value < inf else None


def object_in(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def listed(value: Any) -> list[Any]:
    """A list, or the one item that stands in its place."""
    return value if isinstance(value, list) else [value] if value else []
