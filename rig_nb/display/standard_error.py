"""Progress that nobody asked to see, on a script's standard error."""

from __future__ import annotations

import sys
from time import monotonic
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rig_nb_widgets.views import Drawable

_LINE_SECONDS = 2


class StandardError:
    """Stands in for a live display in a script, whose standard output is not ours to write on."""

    def __init__(self) -> None:
        self._due = 0.0
        self._last = ""

    def update(self, state: Drawable) -> None:
        if monotonic() >= self._due:
            self._due = monotonic() + _LINE_SECONDS
            self.close(state)

    def close(self, state: Drawable) -> None:
        from rig_nb_widgets.views import render

        if (text := render(state).text) and text != self._last:
            self._last = text
            print(text, file=sys.stderr)
