"""What the panels share: their frame, their controls and their manners."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import ipywidgets as w
from IPython.display import publish_display_data

from rig_nb_providers.types.errors import RigError

from .. import elements as el
from ..elements import Html, Tone, View
from ..live import Live
from ..notebook import in_kernel
from ..wording import clean, lines


@dataclass(frozen=True, slots=True)
class ModelChoice:
    """A model to offer. One that is not `ready` has no key, and is marked so."""

    name: str
    ready: bool = True

    @property
    def label(self) -> str:
        return self.name if self.ready else f"{self.name} (no key)"


class Panel:
    """Controls in a frame. Display the panel itself, not its `widget`.

    Callbacks run on the thread that handles clicks, so they must return at once. One that raises has its
    message shown in the panel. Widgets die with their kernel, so what matters in a panel is also kept in a
    folded output of plain HTML beneath it.
    """

    instead: str  # what to do in a terminal

    def __init__(self, title: str) -> None:
        self._title = title
        self._message = Markup()
        self._copy: Live | None = None
        layout = {"border": el.RULE, "padding": "8px 12px", "margin": "4px 20px 4px 0"}
        self.widget = w.VBox(layout=layout)

    def notify(self, text: str, tone: Tone = "info") -> None:
        """Show a line in the panel until the user's next action. Safe from any thread."""
        self._message.show(el.callout(tone, el.message(text)) if text else Html())

    def snapshot(self) -> View:
        """What a saved notebook keeps of the panel."""
        raise NotImplementedError

    def _ipython_display_(self) -> None:
        if not in_kernel():
            print(lines(f"{self._title}: this panel needs a notebook. {self.instead}", self.snapshot().text))
            return
        note = f"{self._title}: run the cell to use this panel."
        publish_display_data(self.widget._repr_mimebundle_() | View(el.muted(note), note)._repr_mimebundle_())
        self._copy = Live(background=True)
        self._keep_copy()

    def _keep_copy(self) -> None:
        if self._copy is not None:
            view = self.snapshot()
            summary = el.tag("span", "Copy kept in the notebook", style=el.SMALL)
            self._copy.update(View(view.html and el.fold(summary, view.html), view.text))

    def _header(self, *controls: w.Widget) -> w.Widget:
        return row(Markup(el.heading(self._title), grow=True), *controls)

    def _button(self, label: str, action: Callable[[], object], *, primary: bool = False) -> w.Button:
        button = w.Button(description=label, button_style="primary" if primary else "", layout=_SNUG)
        button.on_click(self._handler(action))
        return button

    def _model_box(self, placeholder: str, suggestions: Sequence[str], add: Callable[[str], object]) -> Any:
        """A box for the name of a model that is not on offer."""
        box = text_box(w.Combobox, placeholder, width="170px", options=list(suggestions))

        def take() -> None:
            if name := clean(box.value).strip():
                add(name)
                box.value = ""

        self._on_change(box, take)
        return box

    def _on_change(self, control: w.Widget, action: Callable[[], object]) -> None:
        control.observe(self._handler(action), "value")

    def _handler(self, action: Callable[[], object]) -> Callable[[object], None]:
        def handle(_: object) -> None:
            self.notify("")
            with self._reporting():
                action()

        return handle

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        # ipywidgets would send the exception to a log that nobody is looking at.
        try:
            yield
        except Exception as error:
            self.notify(
                str(error) if isinstance(error, RigError) else f"{type(error).__name__}: {error}", "error"
            )


_SNUG = {"width": "auto", "flex": "0 0 auto", "padding": "0 14px"}


class Markup(w.HTML):  # type: ignore[misc]
    """A widget that shows a view's HTML, and takes no room when there is none."""

    def __init__(self, html: str = "", *, grow: bool = False) -> None:
        super().__init__(
            layout={"margin": "0 2px", "min_width": "0", "flex": "1 1 0" if grow else "0 0 auto"}
        )
        self.show(html)

    def show(self, html: str) -> None:
        # Without the grid, a long line or a wide table would widen the widget instead of fitting in it.
        style = "display:grid;grid-template-columns:minmax(0,1fr);height:100%"
        self.value = el.tag("div", el.page(html), style=style) if html else ""


def row(*children: w.Widget, **layout: Any) -> w.Box:
    return w.Box(children, layout={"flex_flow": "row wrap", "align_items": "center", **layout})


def grid(*children: w.Widget, least: int) -> w.GridBox:
    """As many columns of at least `least` pixels as fit."""
    columns = f"repeat(auto-fit, minmax({least}px, 1fr))"
    return w.GridBox(children, layout={"grid_template_columns": columns, "grid_gap": "0 12px"})


def text_box(kind: type[w.Widget], placeholder: str, *, width: str = "auto", **options: Any) -> Any:
    # Sent once, on leaving the box, a value always reaches the kernel before the click that follows it.
    return kind(placeholder=placeholder, continuous_update=False, layout={"width": width}, **options)


def set_visible(widget: w.Widget, visible: bool) -> None:
    widget.layout.display = None if visible else "none"
