"""Each label's share, as counted and as corrected, in positioned HTML: untrusted notebooks drop SVG."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from . import elements as el
from .elements import Html, View
from .wording import count, lines, one_line

_MOST_ROWS = 100
_TRACK = "position:relative;width:340px;height:18px"
_RING = f"width:8px;height:8px;margin-left:-5px;top:4px;border-radius:5px;border:1px solid {el.tint('plain')}"
_DOT = f"width:10px;height:10px;margin-left:-5px;top:4px;border-radius:5px;background:{el.tint('info')}"
_GRID = f"top:-4px;height:27px;border-left:1px solid {el.tint('plain', 0.18)}"
_LEGEND = "A ring is the share as counted. A dot is the corrected share, and its line the 95% interval."


@dataclass(frozen=True, slots=True, kw_only=True)
class ShareRow:
    """`share` is None for a group that has no true label."""

    group: str
    label: str
    counted: float
    share: float | None
    low: float
    high: float


def shares_view(rows: Sequence[ShareRow], notes: Sequence[str]) -> View:
    shown, grouped = rows[:_MOST_ROWS], any(row.group for row in rows)
    reach = max(
        [row.counted if row.share is None else max(row.counted, row.high) for row in shown], default=1
    )
    step = next(step for step in (0.01, 0.02, 0.05, 0.1, 0.2, 0.25) if reach <= 4 * step)
    ticks = [number * step for number in range(max(math.ceil(reach / step - 1e-9), 1) + 1)]
    header = ["Group"] * grouped + ["Label", "Counted", "Corrected", "95% interval"]
    cells = [[one_line(row.group, 40)] * grouped + [one_line(row.label, 50), *_figures(row)] for row in shown]
    axis = [
        _mark(
            tick / ticks[-1],
            "width:40px;margin-left:-20px;text-align:center;font-weight:normal",
            f"{tick:.0%}",
        )
        for tick in ticks
    ]
    table = el.table(
        [*header, el.tag("div", *axis, style=f"{_TRACK};margin:0 12px;{el.SMALL}")],
        [[*line, _track(row, ticks)] for line, row in zip(cells, shown, strict=True)],
        numeric=[False] * (1 + grouped) + [True] * 3,
    )
    more = [f"The frame has {count(len(rows) - len(shown), 'more row')}."] * (len(rows) > len(shown))
    html = el.join([table, *(el.tag("div", note, style=el.SMALL) for note in [_LEGEND, *more, *notes])])
    return View(html, lines(el.text_table([header, *cells]), *more, *notes))


def _figures(row: ShareRow) -> list[str]:
    if row.share is None:
        return [f"{row.counted:.1%}", "no labels", ""]
    return [f"{row.counted:.1%}", f"{row.share:.1%}", f"{row.low * 100:.1f} to {row.high:.1%}"]


def _track(row: ShareRow, ticks: Sequence[float]) -> Html:
    end = ticks[-1]
    marks = [_mark(tick / end, _GRID) for tick in ticks]
    if row.share is not None:
        line = f"top:8px;height:2px;width:{(row.high - row.low) / end:.1%};background:{el.tint('info', 0.6)}"
        marks += [_mark(row.low / end, line), _mark(row.share / end, _DOT)]
    return el.tag("div", *marks, _mark(row.counted / end, _RING), style=f"{_TRACK};margin:0 12px")


def _mark(at: float, style: str, text: str = "") -> Html:
    return el.tag("div", text, style=f"position:absolute;left:{at:.1%};{style}")
