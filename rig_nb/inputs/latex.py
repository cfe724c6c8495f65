"""Which braces in a template belong to a formula."""

from __future__ import annotations

import re

# Pandoc's rule for dollars: no space inside them, and no digit after, so that prices are left alone.
_MATH = re.compile(
    r"\$\$[^$]++\$\$|\$(?!\s)[^$\n]++(?<!\s)\$(?!\d)"
    r"|\\[(\[](?:[^\\]|\\[^()\[\]])++\\[)\]]"
    r"|\\begin\{(?:[^\\]|\\(?!begin\{|end\{))++"
)
_LINE_WITH_COMMAND = re.compile(r"^.*?(?<![\w:.\\])\\[A-Za-z]{2,}+[{_^].*", re.MULTILINE)
# Commands whose argument may follow a space. After others, as in `\le {n}`, braces are a placeholder.
_SPACED = r"[dt]?frac|binom|sqrt|(?:wide)?(?:hat|tilde)|bar|d?dot|vec|overline|boldsymbol|operatorname|math[a-z]+|text"
_TOKEN = re.compile(
    r"""(?<![^\s"'(])[A-Z]:\\\S*+|"""  # a Windows path, in which nothing is a command
    rf"(?P<command>\\(?:(?:{_SPACED}) +(?=\{{)|(?![nrt]\{{)[A-Za-z]++\*?(?:\[[^\[\]\n]{{0,80}}+\])?))"
    r"|\\.|[{}_^]"
)


def latex_arguments(text: str) -> set[int]:
    """The position of each brace that opens a command's argument, or a subscript or superscript in a formula."""
    if not any(mark in text for mark in "\\$"):
        return set()
    in_math = bytearray(len(text))
    for formula in (*_MATH.finditer(text), *_LINE_WITH_COMMAND.finditer(text)):
        in_math[formula.start() : formula.end()] = b"\1" * len(formula[0])
    found: set[int] = set()
    opened: list[int] = []
    expected = -1  # where an argument would begin
    for token in _TOKEN.finditer(text):
        start, end = token.span()
        if token[0] == "{":
            opened.append(start)
            if start == expected:
                found.add(start)
        elif token[0] == "}":
            if opened and (opening := opened.pop()) in found:
                spaced = text.endswith(("frac ", "binom ", "frac", "binom"), 0, opening)
                expected = end + (spaced and text.startswith(" {", end))
        elif token["command"] or (token[0] in "_^" and in_math[start]):
            expected = end
    return found
