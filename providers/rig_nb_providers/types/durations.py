"""Durations as people and servers write them: "7d", "6 seconds", "1m3.5s"."""

from __future__ import annotations

import re

_UNITS = (
    ("milliseconds?|ms", 0.001),
    ("seconds?|secs?|s", 1),
    ("minutes?|mins?|m", 60),
    ("hours?|hrs?|h", 3600),
    ("days?|d", 86_400),
    ("weeks?|w", 604_800),
)
_PART = rf"(\d{{1,20}}(?:\.\d{{1,20}})?)\s*(?:{'|'.join(f'({names})' for names, _ in _UNITS)})(?![a-z])"
# For finding a duration inside a longer text, with re.IGNORECASE.
DURATION = rf"(?:{_PART}\s*){{1,6}}"


def parse_duration(text: str) -> float | None:
    """The seconds in a duration, or None if the text is anything else, such as a number with no unit."""
    if not re.fullmatch(DURATION, text := text.strip().lower()):
        return None
    return sum(float(part[1]) * _UNITS[(part.lastindex or 0) - 2][1] for part in re.finditer(_PART, text))
