"""Things to tell the user that belong to no one answer. Any thread posts; the caller's thread shows."""

from __future__ import annotations

import sys
from collections import deque
from contextlib import suppress
from typing import NamedTuple

from . import cell


class Notice(NamedTuple):
    text: str
    is_warning: bool = False


_waiting: deque[Notice] = deque()


def post(text: str, *, is_warning: bool = False) -> None:
    _waiting.append(Notice(text, is_warning))


def show_waiting(*, only_warnings: bool = False) -> None:
    while _waiting:
        with suppress(IndexError):  # another thread took it
            notice = _waiting.popleft()
            if notice.is_warning or not only_warnings:
                show_notice(*notice)


def show_notice(text: str, is_warning: bool) -> None:
    if is_warning or cell.shell() is None:
        print(f"rig-nb: {text}", file=sys.stderr)
    else:
        from rig_nb_widgets.answer import notes_view
        from rig_nb_widgets.live import show

        show(notes_view([text]))
