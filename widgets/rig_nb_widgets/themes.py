"""Themes, each with its share of the rows that it was tried on and a few of those rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from . import elements as el
from .answer import notes_view
from .elements import Html, View
from .wording import count, lines, one_line

_EXAMPLE_LENGTH = 140


@dataclass(frozen=True, slots=True, kw_only=True)
class ThemeRow:
    """`share` is None for a theme that has not been tried. `other` marks the rows that fit no theme."""

    label: str
    description: str
    share: float | None = None
    examples: Sequence[str] = ()
    other: bool = False


def themes_view(about: str, rows: Sequence[ThemeRow], tried_on: int, notes: Sequence[str]) -> View:
    title = count(sum(not row.other for row in rows), "theme") + (f", by {about}" if about else "")
    rough = f"Shares are a model's count of {count(tried_on, 'row')}, so they are rough."
    footer = notes_view([" ".join([*[rough] * bool(tried_on), *notes])] if tried_on or notes else [])
    largest = max((row.share or 0 for row in rows), default=0) or 1
    heading = el.heading(title, aside=".rename(label, to) · .merge(labels, to) · .to_frame()")
    html = el.card(heading, *(_line(row, largest) for row in rows), footer.html)
    table = el.text_table([(row.label, _share(row), row.description) for row in rows]) if rows else ""
    return View(html, lines(title, table, footer.text))


def _share(row: ThemeRow) -> str:
    return "untried" if row.share is None else f"{row.share:.0%}"


def _line(row: ThemeRow, largest: float) -> Html:
    bar = el.bar(((row.share or 0) / largest, "plain" if row.other else "info"))
    parts: dict[str, Sequence[str]] = {
        "flex:1 1 220px": [el.strong(row.label), el.tag("div", row.description)],
        "flex:0 0 48px;text-align:right": [_share(row)],
        "flex:0 0 100px;padding-top:1px": [bar],
        f"flex:1.3 1 260px;{el.SMALL}": [
            el.tag("div", f"“{one_line(text, _EXAMPLE_LENGTH)}”") for text in row.examples
        ],
    }
    return el.tag(
        "div",
        *(el.tag("div", *children, style=f"min-width:0;{style}") for style, children in parts.items()),
        style=f"display:flex;flex-wrap:wrap;column-gap:12px;padding:6px 0;font-size:13px;border-top:{el.RULE}",
    )
