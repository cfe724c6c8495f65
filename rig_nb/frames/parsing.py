"""Texts, numbers and dates as people type them. A ValueError says what a text is instead."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import lru_cache

from .columns import tidy

_STRAIGHT = str.maketrans("\u2018\u2019\u201c\u201d\u2212", "''\"\"-")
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


def folded(text: str) -> str:
    """A text without its case, its spacing, or its way of encoding accents and quotation marks."""
    if text.isascii():
        return " ".join(text.lower().split())
    return tidy(tidy(text).casefold()).translate(_STRAIGHT)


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
