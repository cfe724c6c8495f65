"""Reasoning that a model writes into its answer, between think tags."""

from __future__ import annotations

import re

from ..types.events import Event, ReasoningDelta, TextDelta

_CLOSINGS = {
    **{f"<{name}>": f"</{name}>" for name in ("think", "thinking", "thought", "reasoning")},
    "<seed:think>": "</seed:think>",
    "<mm:think>": "</mm:think>",  # MiniMax
    "<|channel>thought": "<channel|>",  # Gemma
    "<|channel|>analysis<|message|>": "<|end|><|start|>assistant<|channel|>final<|message|>",  # gpt-oss
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|START_THINKING|>": "<|END_THINKING|>",  # Cohere
    "[THINK]": "[/THINK]",  # Mistral
    "◁think▷": "◁/think▷",  # Kimi
}
_OPENING = re.compile(rf"\s*({'|'.join(map(re.escape, _CLOSINGS))})")
# Some chat templates put one of these opening tags in the prompt, so that only the closing one comes.
_IN_TEMPLATES = ("<think>", "<mm:think>", "<|channel>thought")
_PLAIN_WORDS = ("<thought>", "<reasoning>")  # a prompt may ask for these as parts of the answer
_MOST_HELD = 64


def _opening(text: str, prompt: bytes) -> re.Match[str] | None:
    found = _OPENING.match(text)
    return None if found and found[1] in _PLAIN_WORDS and found[1].encode() in prompt else found


def _may_open(text: str) -> bool:
    return any(tag.startswith(text.lstrip()) for tag in _CLOSINGS)


def may_hold_thoughts(text: str) -> bool:
    return "<" in text or _OPENING.match(text) is not None


def split_thinking(
    text: str, prompt: bytes, unfinished: bool, may_lack_opening: bool
) -> tuple[str, str] | None:
    """The reasoning and the answer, or None if the text is all answer.

    `unfinished` says that the model had more to say: it ran out of tokens, or went on to call a tool.
    """
    if opening := _opening(text, prompt):
        thought, closed, answer = text[opening.end() :].partition(_CLOSINGS[opening[1]])
        return (thought.strip(), answer.lstrip()) if closed or unfinished else None
    for tag in _IN_TEMPLATES if may_lack_opening and "<" in text else ():
        thought, closed, answer = text.partition(_CLOSINGS[tag])
        if closed and (unfinished or answer.strip()) and not (tag in thought or _mentioned(thought, answer)):
            return thought.strip(), answer.lstrip()
    return None


def _mentioned(before: str, after: str) -> bool:
    """Whether the closing tag between these is quoted, in code, or a word in a sentence."""
    if before.count("```") % 2 or before.count("~~~") % 2:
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

    def __init__(self, prompt: bytes) -> None:
        self._prompt = prompt
        self._state, self._held, self._closing, self._trim = "start", "", "", False

    def feed(self, piece: str, last: bool) -> list[Event]:
        text, self._held = self._held + piece, ""
        events: list[Event] = []
        if self._state == "start":
            if opening := _opening(text, self._prompt):
                self._state, self._closing, self._trim = "thought", _CLOSINGS[opening[1]], True
                text = text[opening.end() :]
            elif not last and len(text) < _MOST_HELD and _may_open(text):
                self._held = text
                return events
            else:
                self._state = "answer"
        if self._state == "thought":
            thought, closed, text = self._trimmed(text).partition(self._closing)
            if closed or last:
                thought = thought.rstrip()
            else:
                begun = next(
                    n for n in reversed(range(len(self._closing))) if thought.endswith(self._closing[:n])
                )
                sure = thought[: len(thought) - begun]
                keep = max(len(sure.rstrip()), len(sure) - _MOST_HELD)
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
