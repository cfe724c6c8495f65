"""Words that models write in place of null, and characters that show an answer to be garbled."""

from __future__ import annotations

import re
from collections.abc import Callable

type InSource = Callable[[str], bool]
"""Tells whether the text that the model read has these words, or this character."""

NULL = frozenset({"null", "undefined", "<null>"})
NOTHING = NULL | {
    *("", "n/a", "nan", "nil", "none", "unknown", "unspecified"),
    *("not applicable", "not available", "not found", "not given"),
    *("not mentioned", "not provided", "not specified", "not stated"),
}
# These are text in their own right: NA is Namibia.
NOTHING_UNLESS_TEXT = NOTHING | {"na", "-", "--", "–", "—", "?"}
CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")

_LONGEST = max(map(len, NOTHING)) + 8


def bare(text: str) -> str:
    """A short text as the sets above hold it."""
    return (text.strip().lower().removesuffix(".") or text.strip()) if len(text) <= _LONGEST else text


def unseen_source(words: str) -> bool:
    """What to assume of a source that we cannot read, such as a photo: it may say "none", but not "null"."""
    return not (words in NULL or CONTROL.match(words))


def may_need_source(answer: str) -> bool:
    """A quick look at an answer's JSON text, for a placeholder or a control character."""
    if "\\" in answer and _ESCAPED_CONTROL.search(answer):
        return True
    if not answer.isprintable() and CONTROL.search(answer):
        return True
    return _QUOTED_NOTHING.search(answer.lower()) is not None


_ESCAPED_CONTROL = re.compile(r"\\(?:[bf]|u00(?:[0189]|7[fF]))")
_QUOTED_NOTHING = re.compile(rf'"\s*+(?:(?:{"|".join(sorted(filter(None, NOTHING)))})\.?\s*+)?"')
