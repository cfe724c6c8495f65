"""Telling a question that was refined from another question, so that corrections follow only the first."""

from __future__ import annotations

import re
from functools import lru_cache

from ..store.corrections import FieldQuestion

_PLACEHOLDER = re.compile(r"\{[^{}]*\}")
_SENTENCE = re.compile(r"[^\n.!?。？！]+[?？]?")
_WORD = re.compile(r"\w+|[<>=?？]")
_TURNS_THE_QUESTION = {"?", "？", "not", "no", "never", "non", "except", "instead"}


@lru_cache(256)
def is_same_question(one: FieldQuestion, other: FieldQuestion) -> bool:
    """Whether one only adds to the other: a sentence of guidance, a column, a longer label or a description."""
    return (
        (one.field, one.many) == (other.field, other.many)
        and _one_extends(one.hint, other.hint)
        and _one_extends(one.wording, other.wording)
    )


def _one_extends(first: str, second: str) -> bool:
    one, other = _sentences(first), _sentences(second)
    return _extends(one, other) or _extends(other, one)


def _extends(longer: set[tuple[str, ...]], shorter: set[tuple[str, ...]]) -> bool:
    """A label may gain words at its front, as "Review:" does in "Customer review:"."""
    added = longer - shorter
    for sentence in shorter - longer:
        if sentence[-1] != ":" or not any(other[-len(sentence) :] == sentence for other in added):
            return False
    return not any(_TURNS_THE_QUESTION.intersection(sentence) for sentence in added)


def _sentences(text: str) -> set[tuple[str, ...]]:
    """Each as its words, without case or punctuation. A label keeps its colon."""
    found = _SENTENCE.findall(_PLACEHOLDER.sub("\n", text).casefold())
    return {
        (*words, *":" * sentence.rstrip().endswith(":"))
        for sentence in found
        if (words := _WORD.findall(sentence))
    }
