"""Working a panel by its keys."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import traitlets
from anywidget import AnyWidget

from .. import elements as el


class Keyboard(AnyWidget):
    """A line that takes the focus, and passes on digits, Enter and the sideways arrows.

    Raise `shown` when the panel moves on. A key that was pressed before the browser saw that is dropped.
    """

    _esm = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")
    _css = (
        f".rig-nb-keyboard{{{el.SMALL};color:var(--jp-widgets-color);margin:4px 2px;padding:3px 8px;"
        f"border:{el.RULE};border-radius:4px;cursor:pointer}}"
        f".rig-nb-keyboard:focus{{opacity:1;background:{el.tint('info', 0.15)};outline:1px solid {el.tint('info')}}}"
    )
    legend = traitlets.Unicode().tag(sync=True)
    shown = traitlets.Int().tag(sync=True)

    def __init__(self, legend: str, on_key: Callable[[str], object]) -> None:
        super().__init__(legend=legend)
        self._on_key = on_key
        self.on_msg(lambda _, message, buffers: self.receive(message))

    def receive(self, message: Mapping[str, Any]) -> None:
        if message["shown"] == self.shown:
            self._on_key(message["key"])
