"""Numbers as people and spreadsheets write them. Texts are folded, and a ValueError says what one is instead."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from decimal import Decimal

_NUMBER = re.compile(r"[+-]?(\d{1,400}+\.?\d{0,400}|\.\d{1,400})(e[+-]?\d{1,3})?")
# In threes, or as in India in twos and a last three.
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([,.' _])(?:\d\d\1)*\d{3}(?:\1\d{3})*(?!\1)(?:[.,]\d+)?")
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}([,.])\d{3}")
_CURRENCY = r"(?:[a-z]{0,2}[$€£¥₹₩₽]|usd|eur|gbp|jpy|chf|cad|aud|inr|cny|kr\.?|zł)"
_AMOUNT = re.compile(rf"([+-]?) ?(?:{_CURRENCY} ?)?([+-]?[\d.,][\d.,' _e+-]*?) ?(?:{_CURRENCY})?(-?)")
_MAX_CHARACTERS = 1_000


def plain_number(text: str) -> Decimal | None:
    return Decimal(text) if _NUMBER.fullmatch(text) else None


def number(text: str, whole: bool, decimal_mark: Callable[[], str | None] = lambda: None) -> Decimal:
    """A number, which may have a currency, grouped digits, a decimal comma or an accountant's brackets.

    `decimal_mark` is asked only about a text that can be read both ways, such as 1,234.
    """
    if text.endswith("%"):
        raise ValueError("a percentage, which can mean 12 or 0.12 (write the plain number)")
    text = _bare(text)
    if either := _EITHER_WAY.fullmatch(text):
        groups = _marks_thousands(either[1], whole, decimal_mark())
        text = text.replace(either[1], "" if groups else ".")
    elif grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped[1], "")
    if (value := plain_number(text.replace(",", "."))) is None:
        raise ValueError("not a number")
    return value


def decimal_mark_of(texts: Iterable[str]) -> str | None:
    """The decimal mark on which a column's other numbers agree."""
    marks = set()
    for text in map(_bare, texts):
        if _EITHER_WAY.fullmatch(text):
            continue
        if (grouped := _GROUPED.fullmatch(text)) and grouped[1] in ",.":
            marks.add("," if grouped[1] == "." else ".")
        elif decimals := re.fullmatch(r"[+-]?[\d' ]*([.,])\d+", text):
            marks.add(decimals[1])
    return marks.pop() if len(marks) == 1 else None


def _marks_thousands(mark: str, whole: bool, decimal_mark: str | None) -> bool:
    if decimal_mark:
        return mark != decimal_mark
    if mark == "." and not whole:
        return False
    if mark == "," and whole:
        return True
    raise ValueError(
        f"ambiguous, as the {'comma' if mark == ',' else 'point'} may mark thousands or decimals"
    )


def _bare(text: str) -> str:
    """Only the sign and the digits, with their marks."""
    if len(text) > _MAX_CHARACTERS:
        return ""
    if text[:1] == "(" and text[-1:] == ")":
        text = f"-{text[1:-1].strip()}"
    amount = _AMOUNT.fullmatch(text.removeprefix("'"))
    return amount[3] + amount[1] + amount[2] if amount else text
