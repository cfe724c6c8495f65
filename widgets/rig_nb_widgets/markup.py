"""A view inside a widget, and the copy of it that a saved notebook keeps. This imports ipywidgets.

A widget finds its kernel again after the page is reloaded, which a plain output does not. A plain output is
saved with the notebook, which a widget is not. So what must do both is shown twice, and the widget hides the
copy for as long as the widget itself is there.
"""

from __future__ import annotations

import uuid
from datetime import datetime

import ipywidgets as w

from . import elements as el
from .elements import Html, View
from .wording import lines

_LOST_WIDGET = ".jp-OutputArea-output.jupyter-widgets:not(:has(*))"


class Markup(w.HTMLMath):  # type: ignore[misc]
    """A widget that shows a view's HTML, and takes no room when there is none."""

    def __init__(self, html: str = "", *, grow: bool = False) -> None:
        fills = {"display": "grid", "grid_template_columns": "minmax(0,1fr)", "align_items": "stretch"}
        flex = "1 1 0" if grow else "0 0 auto"
        super().__init__(layout={"margin": "0 2px", "min_width": "0", "flex": flex, **fills})
        self.show(html)

    def show(self, html: str) -> None:
        # Without the grid, a long line or a wide table would widen the widget instead of fitting in it.
        style = "display:grid;grid-template-columns:minmax(0,1fr);height:100%"
        self.value = el.tag("div", el.page(html), style=style) if html else ""


class SavedCopy:
    """`hider` goes among the widget's children, and `view` makes the output that stands before the widget."""

    def __init__(self) -> None:
        self._class = f"rig-nb-copy-{uuid.uuid4().hex[:12]}"
        self.hider = style_sheet(f".{self._class},.jp-OutputArea-child:has(.{self._class}){{display:none}}")

    def view(self, view: View, advice: str) -> View:
        now = datetime.now()
        note = f"As it stood on {now.day} {now:%b %Y at %H:%M}. {advice}"
        # Where the kernel has gone, Jupyter puts an error in place of the widget. The note says more.
        rule = f".jp-OutputArea-child:has(.{self._class})+* {_LOST_WIDGET}{{display:none}}"
        html = el.tag("div", view.html, el.muted(note), Html(f"<style>{rule}</style>"), class_=self._class)
        return View(html, lines(view.text, note))


def style_sheet(rules: str) -> w.HTML:
    """A widget that shows nothing, and whose rules hold while it is on the page."""
    return w.HTML(f"<style>{rules}</style>", layout={"display": "none"})


def set_visible(widget: w.Widget, visible: bool) -> None:
    widget.layout.display = None if visible else "none"
