"""Fenced code as models write it."""

from __future__ import annotations

import re

LIST_MARKER = r"(?:[-*+]|\d{1,9}[.)]) {1,4}"  # may stand before an opening fence
_OPENING = re.compile(r"( {0,24}(?:" + LIST_MARKER + r")?)(`{3,}(?=[^`]*$)|~{3,})")


def aligned(text: str) -> str:
    """Markdown in which code is indented as far as its opening fence.

    Models often indent only the fence under a list item. Markdown would then end the block at once, read
    the code as prose, and take the closing fence to open another block.
    """
    if "```" not in text and "~~~" not in text:
        return text
    lines, at = text.split("\n"), 0
    while at < len(lines):
        opening, at = _OPENING.match(lines[at]), at + 1
        if opening is None:
            continue
        depth, fence = len(opening[1]), opening[2]
        end = next((n for n in range(at, len(lines)) if _closes(lines[n], fence, depth)), len(lines))
        least = min((_indent(line) for line in lines[at:end] if line.strip()), default=depth)
        lines[at:end] = [" " * (depth - least) + line if line else "" for line in lines[at:end]]
        if end < len(lines):
            lines[end] = " " * depth + lines[end].lstrip()
        at = end + 1
    return "\n".join(lines)


def open_fence(text: str) -> str:
    """The fence, with its language, of the code block in which the text ends; blank if it ends in none."""
    if "```" not in text and "~~~" not in text:
        return ""
    opening = None
    for line in text.split("\n"):
        if opening is None:
            opening = _OPENING.match(line)
        elif _closes(line, opening[2], len(opening[1])):
            opening = None
    return opening.string[opening.start(2) :] if opening else ""


def _closes(line: str, fence: str, depth: int) -> bool:
    mark = line.strip()
    return mark.startswith(fence) and not mark.strip(fence[0]) and _indent(line) < depth + 4


def _indent(line: str) -> int:
    return len(line[: len(line) - len(line.lstrip(" \t"))].expandtabs(4))
