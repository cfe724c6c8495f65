"""Reasoning that a model writes into its answer, between think tags."""

from __future__ import annotations

import re

from ..types.events import Event, ReasoningDelta, TextDelta

_TAGS = ("<think>", "<thinking>")
_OPENING = re.compile(r"\s*<(think|thinking)>")
_CLOSING = "</think>"
_MOST_HELD = 64


def split_thinking(text: str, unfinished: bool, may_lack_opening: bool) -> tuple[str, str] | None:
    """The reasoning and the answer, or None if the text is all answer.

    `unfinished` says that the model had more to say: it ran out of tokens, or went on to call a tool.
    """
    if opening := _OPENING.match(text):
        thought, closed, answer = text[opening.end() :].partition(f"</{opening[1]}>")
        return (thought.strip(), answer.lstrip()) if closed or unfinished else None
    # Some chat templates put the opening tag in the prompt.
    thought, closed, answer = text.partition(_CLOSING)
    if may_lack_opening and closed and (unfinished or answer.strip()) and not _mentioned(thought, answer):
        return thought.strip(), answer.lstrip()
    return None


def _mentioned(before: str, after: str) -> bool:
    """Whether the closing tag between these is quoted, in code, or a word in a sentence."""
    if "<think>" in before or before.count("```") % 2 or before.count("~~~") % 2:
        return True
    line = before.rpartition("\n")[2]
    if not line:
        return after[:1] == " "
    if line[-1] == " ":
        return not (line.rstrip().endswith((".", "!", "?")) and after[:1] == "\n")
    quotes = re.sub(r"\\.", "", line).count('"')
    quoted = quotes % 2 or line.count("`") % 2 or re.search(r"(?<!\w)'[^']*$", line)
    return bool(quoted) or line[-1] in "(*“‘«>"


class LeadingThoughts:
    """Sorts the start of a streamed answer into reasoning and text, holding back what may be part of a tag.

    A missing opening tag shows only when the closing one comes, so that reasoning streams as text.
    """

    def __init__(self) -> None:
        self._state, self._held, self._closing, self._trim = "start", "", "", False

    def feed(self, piece: str, last: bool) -> list[Event]:
        text, self._held = self._held + piece, ""
        events: list[Event] = []
        if self._state == "start":
            if opening := _OPENING.match(text):
                self._state, self._closing, self._trim = "thought", f"</{opening[1]}>", True
                text = text[opening.end() :]
            elif not last and len(text) < _MOST_HELD and any(tag.startswith(text.lstrip()) for tag in _TAGS):
                self._held = text
                return events
            else:
                self._state = "answer"
        if self._state == "thought":
            thought, closed, text = self._trimmed(text).partition(self._closing)
            if closed or last:
                thought = thought.rstrip()
            else:
                start = thought.rfind("<")
                sure = (
                    thought[:start] if start >= 0 and self._closing.startswith(thought[start:]) else thought
                )
                keep = max(len(sure.rstrip()), len(thought) - _MOST_HELD)
                thought, self._held = thought[:keep], thought[keep:]
            if thought:
                events.append(ReasoningDelta(thought))
            if not closed:
                return events
            self._state, self._trim = "answer", True
        if text := self._trimmed(text):
            events.append(TextDelta(text))
        return events

    def _trimmed(self, text: str) -> str:
        if self._trim:
            text = text.lstrip()
            self._trim = not text
        return text
