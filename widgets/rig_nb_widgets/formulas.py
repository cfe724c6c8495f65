"""Lifting formulas out of Markdown before it is parsed, as Jupyter does for a Markdown cell.

Left in place, their stars, pipes and leading signs would be read as emphasis, table cells and lists. The rules
that match a formula are those of mdit-py-plugins. This module only rules out prices and shell variables.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from .tex import ENVIRONMENT

if TYPE_CHECKING:
    from collections.abc import Callable

    from markdown_it.rules_inline import StateInline

MAX_CHARS = 4000
# `clean` has removed these control characters from the text, so a placeholder cannot be forged.
PLACEHOLDER = re.compile("\x02([0-9]+)\x03")

_OPENER = re.compile(rf"\$+|\\begin\{{({ENVIRONMENT})\}}|\\.")
_TEX_SIGN = re.compile(r"[\\^_={}+<>]")
_WORD = re.compile(r"(?<!\S)[^\W\d_]{2,}(?!\S)|\s[^\W\d_]{3,}")
_ORDINAL_OR_PLURAL = re.compile(r"(?:th|st|nd|rd|s)\b")
_CELL_EDGE = re.compile(r"^\s*\|\s.*\s\|\s*$|^[\s|]*$|^[),/]|\($")


@dataclass(frozen=True, slots=True)
class Formula:
    """`source` is as it was typed, with its delimiters. `tex` is None for one that is never closed."""

    source: str
    tex: str | None
    display: bool


def lift(text: str) -> tuple[str, list[Formula]]:
    """The text with a placeholder for each formula, and the formulas.

    Code need not be told from prose here: a placeholder that lands in code is written back as its source.
    """
    formulas: list[Formula] = []
    parts, done, at = [], 0, 0
    while opener := _OPENER.search(text, at):
        at = opener.end()
        if (opener[1] or opener[0] in ("$", "$$", "\\(", "\\[")) and (formula := _formula_at(text, opener)):
            parts += [text[done : opener.start()], f"\x02{len(formulas)}\x03"]
            formulas.append(formula)
            done = at = opener.start() + len(formula.source)
    return "".join(parts) + text[done:], formulas


def _formula_at(text: str, opener: re.Match[str]) -> Formula | None:
    start, mark = opener.start(), opener[0]
    lead = text[max(0, start - 200) : start].rpartition("\n")[2]
    display = mark not in ("$", "\\(")
    begins_line = not lead.strip("> \t")
    reach = text[start : start + MAX_CHARS]
    stands_alone = display and begins_line and not reach[len(mark) :].partition("\n")[0].strip()
    # A formula never runs into code, and only one that stands on lines of its own may hold a blank line.
    for barrier in (
        "`",
        "~~~",
        "\n" if mark == "$" or lead.startswith("|") else "" if stands_alone else "\n\n",
    ):
        reach = reach.partition(barrier)[0] if barrier else reach

    if opener[1]:
        body, closer, _ = reach.partition(f"\\end{{{opener[1]}}}")
        found = (body + closer, body + closer) if closer else None
    elif mark == "$":
        found = _between_dollars(lead[-2:], reach)
    else:
        found = _match(mark, reach)
    if found is None:
        # An answer that is still arriving, or was cut, may end inside a formula.
        unclosed = stands_alone and start + len(reach) == len(text) and "\n\n" not in reach
        return Formula(reach, None, True) if unclosed else None
    source, tex = found
    if not tex.strip() or (
        mark[0] == "$" and (_is_prose(tex) or (reach.startswith("$", len(source)) and display))
    ):
        return None
    if quotes := lead.count(">") * lead.lstrip().startswith(">"):
        tex = re.sub(rf"\n(?: *>){{1,{quotes}}}", "\n", tex)
    return Formula(source, tex.strip(), display)


def _between_dollars(before: str, reach: str) -> tuple[str, str] | None:
    """Pandoc's rule, that no space is inside the dollars and no digit outside, unless the text is plainly TeX."""
    if (found := _match("$", reach)) is None:
        return None
    source, tex = found
    if tex.startswith("\\") and not tex[-1].isspace():  # such as 3$\times$4 and $\mu$m
        return found
    if tex[0].isspace() and tex[-1].isspace():
        is_tex = _TEX_SIGN.search(tex) or (len(tex) == 3 and tex[1].isalpha())
        return found if is_tex and not before.rstrip()[-1:].isdigit() else None
    after = reach[len(source) : len(source) + 3]
    if re.match(r"[A-Za-z_{]", after) and not _ORDINAL_OR_PLURAL.match(after) and tex[0] not in "^_":
        return None  # such as $HOME/$USER
    return _match("strict $", before[-1:] + reach, len(before[-1:]))


def _is_prose(tex: str) -> bool:
    """Whether these are words or table cells that happen to lie between dollar signs."""
    return bool(_CELL_EDGE.search(tex) or (" " in tex and _WORD.search(tex) and not _TEX_SIGN.search(tex)))


def _match(rule: str, text: str, start: int = 0) -> tuple[str, str] | None:
    """The source and the TeX of the formula that a rule finds at `start`."""
    new_state, rules = _rules()
    state = new_state(text)
    state.pos = start
    return (text[start : state.pos], state.tokens[-1].content) if rules[rule](state, False) else None


@cache
def _rules() -> tuple[Callable[[str], StateInline], dict[str, Callable[[StateInline, bool], bool]]]:
    from markdown_it import MarkdownIt
    from markdown_it.rules_inline import StateInline
    from mdit_py_plugins.dollarmath.index import math_inline_dollar
    from mdit_py_plugins.texmath.index import make_inline_func, rules

    parser, brackets = MarkdownIt("zero"), rules["brackets"]
    return lambda text: StateInline(text, parser, {}, []), {
        "$": math_inline_dollar(),
        "strict $": math_inline_dollar(allow_space=False, allow_digits=False),
        "$$": math_inline_dollar(allow_double=True),
        "\\(": make_inline_func(brackets["inline"][0]),
        "\\[": make_inline_func(brackets["block"][-1]),
    }
