"""Dates as people and spreadsheets write them. Texts are folded, and a ValueError says what one is instead."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, time
from functools import lru_cache

_CLOCK = re.compile(r"(.+?)(?:,? at |,? |t)(\d\d?):(\d\d)(?::(\d\d))? ?(?:([ap])\.?m\.?)?")
_PARTS = re.compile(r"(\d+)(?:st|nd|rd|th)?|([a-z]+)")
_FILLER = re.compile(r"of|(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?")
# Each format, and whether it has the day before the month where both are numbers.
_FORMATS: dict[str, bool | None] = {"%Y %m %d": None, "%Y %b %d": None} | {
    f"{day} {year}": day_first
    for day, day_first in {
        "%d %m": True,
        "%m %d": False,
        **dict.fromkeys(("%d %b", "%b %d", "%d %B", "%B %d")),
    }.items()
    for year in ("%Y", "%y")
}
_MAX_CHARACTERS = 100


def moment(text: str, day_first: Callable[[], bool | None] = lambda: None) -> datetime:
    """A date and time. `day_first` is asked only about a text that can be read both ways."""
    with suppress(ValueError):
        return datetime.fromisoformat(text.upper())
    day, clock = _split(text)
    readings = _readings(day)
    if not readings:
        raise ValueError("not a date" + " (give the spreadsheet's cell a date format)" * text.isdigit())
    if len(set(readings.values())) > 1:
        if (order := day_first()) is None:
            raise ValueError("ambiguous, as the day or the month may come first (write YYYY-MM-DD)")
        return datetime.combine(readings[order], _time(clock))
    return datetime.combine(next(iter(readings.values())), _time(clock))


def day_first_in(texts: Iterable[str]) -> bool | None:
    """Whether a column has the day first, if its dates that can be read in only one way agree."""
    all_readings = (_readings(_split(text)[0]) for text in texts)
    orders = {order for readings in all_readings if len(readings) == 1 for order in readings} - {None}
    return orders.pop() if len(orders) == 1 else None


def in_utc(value: datetime) -> datetime:
    """As extraction holds times: converted if they have an offset, and without one."""
    return value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value


def _split(text: str) -> tuple[str, re.Match[str] | None]:
    if len(text) > _MAX_CHARACTERS:
        return "", None
    return (clock[1], clock) if (clock := _CLOCK.fullmatch(text)) else (text, None)


def _time(clock: re.Match[str] | None) -> time:
    if clock is None:
        return time()
    hour = int(clock[2]) % 12 + 12 * (clock[5] == "p") if clock[5] else int(clock[2])
    try:
        return time(hour, int(clock[3]), int(clock[4] or 0))
    except ValueError:
        raise ValueError("not a time of day") from None


@lru_cache(4096)
def _readings(text: str) -> dict[bool | None, date]:
    parts = [digits or word for digits, word in _PARTS.findall(text) if not _FILLER.fullmatch(word)]
    spaced = " ".join("sep" if part == "sept" else part for part in parts)
    readings = {}
    for form, day_first in _FORMATS.items() if len(parts) == 3 else ():
        with suppress(ValueError):
            readings[day_first] = datetime.strptime(spaced, form).date()
    return readings
