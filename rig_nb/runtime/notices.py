"""Things to tell the user that belong to no one answer. Any thread posts; the caller's thread shows."""

from __future__ import annotations

from collections import deque
from contextlib import suppress
from typing import NamedTuple


class Notice(NamedTuple):
    text: str
    is_warning: bool = False


_waiting: deque[Notice] = deque()


def post(text: str, *, is_warning: bool = False) -> None:
    _waiting.append(Notice(text, is_warning))


def show_waiting(*, only_warnings: bool = False) -> None:
    while _waiting:
        from ..display.notice import show_notice

        with suppress(IndexError):  # another thread took it
            notice = _waiting.popleft()
            if notice.is_warning or not only_warnings:
                show_notice(*notice)
