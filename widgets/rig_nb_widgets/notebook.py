"""Drawing in a notebook, through outputs that are updated by their display id."""

from __future__ import annotations

import threading
import uuid
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from IPython.core.getipython import get_ipython
from IPython.display import publish_display_data

from . import elements as el
from .answer import DRAFT_CHARS, closing_view, reasoning_view, turn_usage_view, turn_view, turns_view
from .elements import Html, View
from .excerpts import excerpt, last_break
from .state import AnswerState, TurnState
from .views import Drawable, render

_PAGE_CHARS = DRAFT_CHARS - 1000
_MAX_PAGES = 40  # JupyterLab hides a cell's outputs after the fiftieth
_RESEND_SECONDS = 5
_BLANK = View(Html(), "")


def in_kernel() -> bool:
    return getattr(get_ipython(), "kernel", None) is not None


class NotebookScreen:
    """One output, and more while a long answer streams.

    What is finished stays behind in an output of its own and is not sent again, so the reader can open a fold
    there and it stays open. A long text fills several outputs; once it ends, the first gets the whole text and
    the others are emptied.
    """

    def __init__(self, *, paged: bool = True) -> None:
        self._paged = paged
        self._outputs: list[_Output] = []
        self._rewind()

    def _rewind(self) -> None:
        self._pages = 0  # how many outputs are left behind
        self._settled = 0  # how many of those are final, unlike the pages of a text that goes on
        self._turn = 0  # the turn in which they end
        self._reasoning = self._text = ""  # and how much of it they hold

    def draw(self, state: Drawable) -> int:
        """Send a draft, and return its size."""
        if self._paged and isinstance(state, AnswerState):
            return self._send(self._turn_pages(state))
        self._rewind()
        return self._send(render(state, draft=True))

    def finish(self, state: Drawable) -> None:
        if isinstance(state, AnswerState) and self._still_holds(state.turns):
            self._rejoin_text()
            self._send(el.stack([turns_view(state, self._rest(state.turns)), closing_view(state)]))
        else:
            self._rewind()
            self._send(render(state))

    def _turn_pages(self, answer: AnswerState) -> View:
        """Leave behind what is finished, and return the draft of the rest."""
        turns = list(answer.turns)
        if not self._still_holds(turns):
            self._rewind()  # a retry has taken back what was shown
        while self._turn < len(turns) - 1 and self._settled < _MAX_PAGES:
            self._rejoin_text()
            self._settle(
                el.stack([turn_view(self._rest(turns)[0]), turn_usage_view(answer, turns[self._turn])])
            )
            self._turn, self._reasoning = self._turn + 1, ""

        if turns and self._pages < _MAX_PAGES:
            turn, start = turns[self._turn], len(self._text)
            if turn.reasoning and not self._reasoning and (turn.text or turn.calls):
                self._settle(reasoning_view(turn.reasoning))
                self._reasoning = turn.reasoning
            if len(turn.text) - start > _PAGE_CHARS:
                end = last_break(turn.text, start + _PAGE_CHARS // 2, len(turn.text))
                self._leave(turn_view(TurnState(text=excerpt(turn.text, start, end))))
                self._text = turn.text[:end]
        return el.stack([turns_view(answer, self._rest(turns), draft=True), closing_view(answer)])

    def _still_holds(self, turns: list[TurnState]) -> bool:
        """Whether what was left behind is still how the answer begins."""
        if self._turn >= len(turns):
            return False
        turn = turns[self._turn]
        reasoning_holds = turn.reasoning.strip() == self._reasoning.strip() if self._reasoning else True
        came_late = bool(turn.reasoning and self._text and not self._reasoning)
        return reasoning_holds and not came_late and turn.text.startswith(self._text)

    def _rest(self, turns: list[TurnState]) -> list[TurnState]:
        """The turns without what was left behind."""
        rest = turns[self._turn :]
        if rest:
            reasoning = "" if self._reasoning else rest[0].reasoning
            rest[0] = replace(rest[0], reasoning=reasoning, text=excerpt(rest[0].text, len(self._text)))
        return rest

    def _leave(self, view: View) -> None:
        self._send(view)
        self._pages += 1

    def _settle(self, view: View) -> None:
        self._leave(view)
        self._settled = self._pages

    def _rejoin_text(self) -> None:
        self._pages, self._text = self._settled, ""

    def _send(self, view: View) -> int:
        if self._pages == len(self._outputs):
            self._outputs.append(_Output())
        current, *later = self._outputs[self._pages :]
        for output in later:
            output.send(_BLANK._repr_mimebundle_())
        return len(view.html) if current.send(view._repr_mimebundle_()) else 0


class StoppableScreen:
    """Work that outlives its cell, in a widget with a Stop button. It ends as a plain output.

    A page that was reloaded meanwhile no longer gets updates of plain outputs. It keeps the widget, which is
    therefore left showing the last state.
    """

    def __init__(self, on_stop: Callable[[], object]) -> None:
        import ipywidgets

        from .markup import Markup, SavedCopy

        self._on_stop = on_stop
        self._plain, self._controls = _Output(), _Output()
        self._markup, self._copy = Markup(), SavedCopy()
        self._button = ipywidgets.Button(description="Stop", layout={"width": "80px"})
        self._button.on_click(self._clicked)
        self._widget = ipywidgets.VBox([self._copy.hider, self._markup, self._button])

    def draw(self, state: Drawable) -> int:
        view = render(state, draft=True)
        self._markup.show(view.html)
        self._plain.send(self._copy.view(view, "Run the cell again to go on.")._repr_mimebundle_())
        self._controls.send(self._widget._repr_mimebundle_() | _BLANK._repr_mimebundle_())
        return 2 * len(view.html)

    def finish(self, state: Drawable) -> None:
        view = render(state)
        self._plain.send(view._repr_mimebundle_())
        self._controls.send(_BLANK._repr_mimebundle_())
        self._markup.show(view.html)
        self._button.layout.display = "none"
        self._on_stop = lambda: None  # the widget lives on, and must not keep the work's data alive
        # A page that is loading just now can miss an update, and no later one would put that right.
        timer = threading.Timer(_RESEND_SECONDS, self._resend)
        timer.daemon = True
        timer.start()

    def _resend(self) -> None:
        self._markup.send_state("value")
        self._button.layout.send_state("display")

    def _clicked(self, _: object) -> None:
        self._button.description, self._button.disabled = "Stopping…", True
        self._on_stop()


class _Output:
    def __init__(self) -> None:
        self._id = uuid.uuid4().hex
        self._shown: dict[str, Any] | None = None

    def send(self, bundle: dict[str, Any]) -> bool:
        """Show a bundle unless it is on show already, and say which."""
        if bundle == self._shown:
            return False
        publish_display_data(bundle, transient={"display_id": self._id}, update=self._shown is not None)
        self._shown = bundle
        return True
