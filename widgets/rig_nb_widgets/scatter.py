"""A plot of shares against a cost or a time, in positioned HTML: untrusted notebooks drop SVG."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from . import elements as el
from .elements import Html, Tone
from .wording import clip

_WIDTH, _HEIGHT, _LEFT, _TOP, _BELOW = 600, 190, 44, 12, 40
_LINE, _LETTER = 15, 6.6
_LOG_ABOVE = 20


@dataclass(frozen=True, slots=True)
class Point:
    """`y` is a share, and `low` and `high` are the ends of its interval."""

    name: str
    x: float
    y: float
    low: float
    high: float
    tone: Tone


def scatter(
    points: Sequence[Point], baseline: float | None, title: str, write: Callable[[float], str]
) -> Html:
    """`title` and `write` label the horizontal axis. A baseline far below the points is left out."""
    across, ticks, is_log = _horizontal([point.x for point in points])
    low, high = min(point.low for point in points), max(point.high for point in points)
    if baseline is not None and baseline <= low - 2 * (high - low):
        baseline = None
    if baseline is not None:
        low, high = min(low, baseline), max(high, baseline)
    step = next(step for step in (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2) if high - low <= 5 * step)
    last = max(math.ceil(high / step - 1e-9), 1)
    first = min(math.floor(low / step + 1e-9), last - 1)

    def down(share: float) -> float:
        return _TOP + _HEIGHT * (last - share / step) / (last - first)

    parts = []
    for share in (n * step for n in range(first, last + 1)):
        parts.append(_box(0, down(share), f"width:100%;border-top:1px solid {el.tint('plain', 0.18)}"))
        style = f"width:{_LEFT - 8}px;margin-left:-{_LEFT}px;text-align:right;opacity:0.65"
        parts.append(_box(0, down(share) - _LINE / 2, style, f"{round(share * 100, 1):g}%"))
    for tick in ticks:
        parts.append(_box(across(tick), _TOP + _HEIGHT, f"height:4px;border-left:{el.RULE}"))
        style = "width:80px;margin-left:-40px;text-align:center;opacity:0.65"
        parts.append(_box(across(tick), _TOP + _HEIGHT + 5, style, write(tick)))
    caption = f"{title} (log scale)" if is_log else title
    parts.append(_box(0, _TOP + _HEIGHT + 23, "width:100%;text-align:center;opacity:0.65", caption))
    if baseline is not None:
        parts.append(_box(0, down(baseline), f"width:100%;border-top:1px dashed {el.tint('warning')}"))
        parts.append(_box(0, down(baseline) - _LINE, "width:100%;text-align:right;opacity:0.65", "baseline"))

    spots = [(across(point.x), down(point.y)) for point in points]
    taken = [(x * _WIDTH - 5, x * _WIDTH + 5, y) for x, y in spots]
    for point, (x, y) in zip(points, spots, strict=True):
        whisker = f"width:2px;margin-left:-1px;height:{down(point.low) - down(point.high):.0f}px"
        parts.append(_box(x, down(point.high), f"{whisker};background:{el.tint(point.tone, 0.45)}"))
        dot = f"width:10px;height:10px;margin-left:-5px;border-radius:5px;background:{el.tint(point.tone)}"
        parts += [_box(x, y - 5, dot), _name(clip(point.name, 40), x, y, taken)]
    style = f"position:relative;height:{_TOP + _HEIGHT + _BELOW}px;max-width:{_WIDTH}px;min-width:{_WIDTH - 150}px"
    area = el.tag("div", *parts, style=f"{style};margin-left:{_LEFT}px;font-size:12px;line-height:{_LINE}px")
    return el.tag("div", area, style=el.SCROLL)


def _box(x: float, y: float, style: str, text: str = "") -> Html:
    return el.tag(
        "div", text, style=f"position:absolute;left:{x:.1%};top:{y:.0f}px;white-space:nowrap;{style}"
    )


def _name(name: str, x: float, y: float, taken: list[tuple[float, float, float]]) -> Html:
    """A point's name in the nearest free place, which is added to `taken` as (left, right, middle)."""
    width = round(len(name) * _LETTER)
    places = [
        (offset, y + shift * _LINE)
        for shift in (0, 1, -1, 2, -2, 3, -3, 4, -4, 5, -5)
        for offset in (10, -10 - width)
        if 0 <= x * _WIDTH + offset <= _WIDTH - width and _TOP - 4 <= y + shift * _LINE <= _TOP + _HEIGHT
    ]

    def overlaps(place: tuple[int, float]) -> int:
        start = x * _WIDTH + place[0]
        return sum(a < start + width and start < b and abs(at - place[1]) < _LINE - 1 for a, b, at in taken)

    offset, middle = min(places, key=overlaps)
    taken.append((x * _WIDTH + offset, x * _WIDTH + offset + width, middle))
    style = f"width:{width}px;margin-left:{offset}px;text-align:{'left' if offset > 0 else 'right'}"
    return _box(x, middle - _LINE / 2, style, name)


def _horizontal(values: list[float]) -> tuple[Callable[[float], float], list[float], bool]:
    """A value's place from 0 to 1, the ticks, and whether the scale is logarithmic."""
    positive = [value for value in values if value > 0] or [1]
    least, most = min(positive), max(positive)
    if most / least <= _LOG_ABOVE:
        unit = 10.0 ** math.floor(math.log10(most / 4))
        step = next(unit * n for n in (1, 2, 5, 10) if most <= 5 * unit * n)
        ticks = [step * n for n in range(math.ceil(most / step) + 1)]
        return (lambda value: 0.04 + 0.9 * value / ticks[-1]), ticks, False
    first, last = math.floor(math.log10(least)), math.ceil(math.log10(most))
    # Zero has no logarithm, so it gets a place of its own before the first tick.
    zero = [0.0] if 0 in values else []
    start = 0.18 if zero else 0.04

    def across(value: float) -> float:
        return start + (0.94 - start) * (math.log10(value) - first) / (last - first) if value else 0.04

    return across, [*zero, *(10.0**power for power in range(first, last + 1))], True
