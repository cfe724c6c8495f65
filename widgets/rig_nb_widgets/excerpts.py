"""Cutting long Markdown into parts that each read as they would in the whole."""

from __future__ import annotations

import re

from .fences import open_fence
from .formulas import MAX_CHARS
from .markdown import is_json

_TABLE_HEAD = re.compile(r"^[^\n]*+\n(?=[^\n|]*+\|)(?=[^\n-]*+-)[-|: ]++\n", re.MULTILINE)
_MAX_HEAD_CHARS = 1000


def excerpt(text: str, start: int, end: int | None = None) -> str:
    """Part of some Markdown. If it begins inside code or a table, it gets the fence or the table's head."""
    return (_reopening(text, start) if start else "") + text[start:end]


def last_break(text: str, start: int, end: int) -> int:
    """The least jarring place to cut between two offsets: after a paragraph, a line or a word.

    A displayed formula is not cut, so the place may be before `start`.
    """
    for gap in ("\n\n", "\n", " "):
        if (found := text.rfind(gap, start, end)) >= 0:
            return _outside_formula(text, found + len(gap))
    return end


def _outside_formula(text: str, cut: int) -> int:
    paragraph = text[max(0, cut - MAX_CHARS // 2) : cut].rpartition("\n\n")[2]
    if paragraph.count("$$") % 2:
        return cut - len(paragraph) + paragraph.rfind("$$")
    if paragraph.rfind("\\[") > paragraph.rfind("\\]"):
        return cut - len(paragraph) + paragraph.rfind("\\[")
    return cut


def _reopening(text: str, start: int) -> str:
    if is_json(text):
        return "````json\n"
    if fence := open_fence(text[:start]):
        return fence[:_MAX_HEAD_CHARS] + "\n"
    paragraph = text.rfind("\n\n", 0, start) + 1
    head = _TABLE_HEAD.search(text, paragraph, min(start, paragraph + _MAX_HEAD_CHARS))
    return head[0] if head else ""
