"""The run log: filter it, read a transcript, export it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import ipywidgets as w
import numpy as np
import pandas as pd

from .. import elements as el
from ..answer import notes_view
from ..elements import Html, View
from ..frame import cell_text, frame_view
from ..markup import Markup
from ..views import Drawable, render
from ..wording import clean, count, dotted
from .base import Panel, row, text_box
from .export import write_csv

_PAGE = 10
_LONG = 25
_LONG_AT_LEAST = 8  # characters that a column of long values keeps when there is little room
_BUTTON_WIDTH = "64px"
_CELL = "box-sizing:content-box;padding:5px 6px;overflow:hidden;white-space:nowrap;text-overflow:ellipsis"


class RunsPanel(Panel):
    """Pages through a log, in the frame's order.

    - `transcript(position)` returns what to show for that row of `frame`: any state, view or list of them,
      such as `[Question(...), AnswerState(...)]`.

    - `total(rows)` sums up the rows that match, in a few words. `if_empty` is said of a log with no rows.

    `listed` has the same rows as they are to be shown, with its `numeric` columns aligned right. `facets` are
    the columns of `frame` that get a menu of their values. The search box looks in all that is listed and in
    every column of text, and an export has every column of the rows that match. Column names are unique.
    """

    instead = "Here, rig.runs() gives the log as a frame."

    def __init__(
        self,
        frame: pd.DataFrame,
        *,
        listed: pd.DataFrame,
        numeric: Sequence[str] = (),
        facets: Sequence[str] = (),
        total: Callable[[pd.DataFrame], str] = lambda _: "",
        transcript: Callable[[int], Drawable],
        if_empty: str = "",
    ) -> None:
        super().__init__("Runs")
        self._frame, self._listed, self._transcript = frame, listed, transcript
        self._numeric, self._total_of, self._total = numeric, total, total(frame)
        self._matches = np.arange(len(frame))
        self._nothing = f"No runs to show. {if_empty if frame.empty else ''}".strip()
        self._start = 0
        self._opened: int | None = None
        self._layout: list[str] = []

        self._search = text_box(w.Text, "Search, then Enter", width="220px")
        self._menus = {name: _menu(frame[name]) for name in facets}
        for control in (self._search, *self._menus.values()):
            self._on_change(control, self._filter)
        self._rows = [self._row(self._button("Open", partial(self._open, place))) for place in range(_PAGE)]
        header = self._row(w.Box())
        self._titles = header.children[1]
        self._table = w.VBox([header, *self._rows], layout={"flex": "1 0 0"})
        self._previous = self._button("Previous", lambda: self._turn(-_PAGE))
        self._next = self._button("Next", lambda: self._turn(_PAGE))
        self._path = text_box(w.Text, "File name", width="160px", value="runs.csv")
        self._count, self._detail = Markup(grow=True), Markup()

        self._lay_out(
            self._header(self._search, *self._menus.values()),
            w.Box([self._table], layout={"margin": "6px 0"}),
            row(
                self._previous, self._next, self._count, self._path, self._button("Export CSV", self._export)
            ),
            self._message,
            self._detail,
        )
        self._draw()

    def snapshot(self) -> View:
        return el.stack([frame_view(self._listed, index=False), notes_view([self._total_of(self._frame)])])

    def _row(self, first: w.Widget) -> w.HBox:
        first.layout = {"flex": f"0 0 {_BUTTON_WIDTH}", "margin": "2px"}
        return w.HBox([first, Markup(grow=True)], layout={"align_items": "center", "border_bottom": el.RULE})

    def _line(self, cells: Iterable[str], *, opened: bool = False) -> Html:
        divs = (
            el.tag("div", cell, style=f"{_CELL};{own}") for cell, own in zip(cells, self._layout, strict=True)
        )
        background = el.tint("info", 0.15 if opened else 0)
        return el.tag("div", *divs, style=f"display:flex;font-size:13px;background:{background}")

    def _filter(self) -> None:
        keep = np.ones(len(self._frame), dtype=bool)
        for name, menu in self._menus.items():
            if menu.index:
                keep &= self._frame[name].isin([menu.value]).to_numpy(dtype=bool)
        if query := self._search.value.strip():
            found = np.zeros_like(keep)
            for _, column in (*self._frame.items(), *self._listed.items()):
                if column.dtype.kind in "OU":
                    hits = column.astype("string").str.contains(query, case=False, regex=False, na=False)
                    found |= hits.to_numpy(dtype=bool)
            keep &= found
        self._matches, self._start = keep.nonzero()[0], 0
        self._total = self._total_of(self._frame.iloc[self._matches])
        self._draw()

    def _turn(self, step: int) -> None:
        if 0 <= self._start + step < len(self._matches):
            self._start += step
            self._draw()

    def _open(self, place: int) -> None:
        position = int(self._matches[self._start + place])
        opened = None if position == self._opened else position
        self._detail.show("" if opened is None else el.card(render(self._transcript(opened)).html))
        self._opened = opened
        self._draw()

    def _export(self) -> None:
        path, matches = Path(self._path.value.strip() or "runs.csv").expanduser(), self._matches

        def write() -> None:
            with self._reporting():
                write_csv(self._frame.iloc[matches], path)
                self.notify(f"Wrote {count(len(matches), 'row')} to {path.resolve()}", "good")

        self.notify("Writing…")
        threading.Thread(target=write, name="rig-nb export").start()

    def _draw(self) -> None:
        positions = self._matches[self._start : self._start + _PAGE]
        page = self._listed.iloc[positions]
        self._layout = [_column_style(page[name], name in self._numeric) for name in page]
        # On a narrow screen the table scrolls sideways rather than squeeze its columns.
        widths = (_longest(column) for _, column in page.items())
        needed = sum((width if width < _LONG else _LONG_AT_LEAST) + 3 for width in widths)
        self._table.layout.min_width = f"calc({needed}ch + {_BUTTON_WIDTH})"
        self._titles.show(self._line(map(el.strong, page.columns)))
        records = page.itertuples(index=False, name=None)
        for line, position, values in zip(self._rows, positions, records, strict=False):
            button, markup = line.children
            button.description = "Close" if position == self._opened else "Open"
            markup.show(self._line(map(_cell, values), opened=position == self._opened))
        for place, line in enumerate(self._rows):
            line.layout.display = None if place < len(positions) else "none"
        end = self._start + len(positions)
        shown = dotted(f"{self._start + 1:,}–{end:,} of {len(self._matches):,}", self._total)
        self._count.show(el.muted("\u2002", shown if end else self._nothing))
        self._previous.disabled, self._next.disabled = self._start == 0, end >= len(self._matches)


def _cell(value: object) -> str:
    text = cell_text(value, 200)
    if text == "failed":
        return el.badge(text, "error")
    return el.tag("span", "–", style="opacity:0.45") if text is None else text


def _longest(column: pd.Series[Any]) -> int:
    return max([len(str(column.name)), *(len(cell_text(value, _LONG) or "") for value in column)])


def _column_style(column: pd.Series[Any], numeric: bool) -> str:
    """Short values get the width that they need, and long ones share the rest."""
    longest = _longest(column)
    width = f"flex:0 0 {longest + 1}ch" if longest < _LONG else "flex:1 1 0"
    return width + (";text-align:right" if numeric else "")


def _menu(column: pd.Series[Any]) -> w.Dropdown:
    values = column.value_counts().index[:200]
    options = [(f"Any {column.name}", ""), *((clean(str(value)), value) for value in values)]
    return w.Dropdown(options=options, tooltip=str(column.name), layout={"width": "auto"})
