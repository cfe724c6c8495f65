"""What the panels share: their frame, their controls and their manners."""

from __future__ import annotations

import threading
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
from ..markup import Markup, SavedCopy, style_sheet
from ..notebook import in_kernel
from ..wording import clean, lines

DOUBLE_CLICK_SECONDS = 0.5
_RESTING = "rig-nb-resting"
_RULES = (
    f".{_RESTING}{{pointer-events:none;opacity:0.6}}"
    # ipywidgets draws a menu's arrow in black, which a dark theme hides. The browser's own follows the text.
    ".rig-nb-panel .widget-dropdown>select{appearance:auto!important;background-image:none!important}"
)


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
    plain output before it, which shows once the widget has gone.
    """

    instead: str  # what to do in a terminal

    def __init__(self, title: str) -> None:
        self._title = title
        self._message = Markup()
        self._copy = SavedCopy()
        self._copy_output: Live | None = None
        self._resting = False
        self._single_clicks: list[w.Button] = []
        layout = {"border": el.RULE, "padding": "8px 12px", "margin": "4px 20px 4px 0"}
        self.widget = w.VBox(layout=layout).add_class("rig-nb-panel")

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
        self._copy_output = Live(background=True)
        self._keep_copy()
        publish_display_data(self.widget._repr_mimebundle_() | {"text/html": "", "text/plain": ""})

    def _keep_copy(self) -> None:
        if self._copy_output is not None:
            view = el.stack([View(el.heading(self._title), self._title), self.snapshot()])
            self._copy_output.update(
                self._copy.view(view, "Run the cell for any later work, and to use the panel.")
            )

    def _lay_out(self, *children: w.Widget) -> None:
        self.widget.children = [*children, self._copy.hider, style_sheet(_RULES)]

    def _header(self, *controls: w.Widget) -> w.Widget:
        return row(Markup(el.heading(self._title), grow=True), *controls)

    def _button(self, label: str, action: Callable[[], object], *, primary: bool = False) -> w.Button:
        button = _plain_button(label, primary)
        button.on_click(self._handler(action))
        return button

    def _single_click_button(
        self, label: str, action: Callable[[], object], *, primary: bool = False
    ) -> w.Button:
        """A button whose click changes what is on show, so that a second one would act on something unseen.

        After a click, all such buttons of the panel rest for the length of a double click. They are not
        disabled, which would take the keyboard's focus away.
        """

        def act(_: object) -> None:
            if not self._resting:
                self._handler(action)(None)
                self._rest()

        button = _plain_button(label, primary)
        button.on_click(act)
        self._single_clicks.append(button)
        return button

    def _rest(self) -> None:
        def wake() -> None:
            self._resting = False
            for button in self._single_clicks:
                button.remove_class(_RESTING)

        if DOUBLE_CLICK_SECONDS:
            self._resting = True
            for button in self._single_clicks:
                button.add_class(_RESTING)
            timer = threading.Timer(DOUBLE_CLICK_SECONDS, wake)
            timer.daemon = True
            timer.start()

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


def _plain_button(label: str, primary: bool) -> w.Button:
    layout = {"width": "auto", "flex": "0 0 auto", "padding": "0 14px"}
    return w.Button(description=label, button_style="primary" if primary else "", layout=layout)


def row(*children: w.Widget, **layout: Any) -> w.Box:
    return w.Box(children, layout={"flex_flow": "row wrap", "align_items": "center", **layout})


def grid(*children: w.Widget, least: int) -> w.GridBox:
    """As many columns of at least `least` pixels as fit."""
    columns = f"repeat(auto-fit, minmax({least}px, 1fr))"
    return w.GridBox(children, layout={"grid_template_columns": columns, "grid_gap": "0 12px"})


def text_box(kind: type[w.Widget], placeholder: str, *, width: str = "auto", **options: Any) -> Any:
    # Sent once, on leaving the box, a value always reaches the kernel before the click that follows it.
    return kind(placeholder=placeholder, continuous_update=False, layout={"width": width}, **options)
