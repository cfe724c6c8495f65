"""Splitting a magic's line into flags and words.

shlex eats the backslashes of Windows paths and fails on `don't`; IPython's splitter cuts `--s="a b"` in two.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

from rig_nb_providers.types.errors import InputError

from ..hints import clipped
from ..inputs.references import is_reference

MAX_CHARACTERS = 1_000_000
MAX_WORDS = 500

# Word processors turn -- into a dash, and straight quotes into curly ones.
_DASHES = "-‐‑‒–—−"
_FLAG = re.compile(rf"[{_DASHES}]{{1,2}}([A-Za-z][\w{_DASHES[1:]}-]*+)(?=[=\s]|$)")
_SPACE = re.compile(r"[\s\u200b\ufeff]*+")
_BARE = re.compile(r"[^\s\u200b\ufeff]*+")
_KEY = re.compile(r"""[^\s=\"'“”„‘’{\[]++=""")
# For each opening quote: its own closers, then those of a pair that was only half converted.
_CLOSERS = {
    '"': ('"', "”"),
    "'": ("'", "’"),
    **dict.fromkeys("“”„", ("”“", '"')),
    **dict.fromkeys("‘’", ("’", "'")),
}
_BRACKETS = re.compile(r'"(?:[^"\\]|\\.)*+"?|[][{}]')


@dataclass(frozen=True, slots=True)
class Word:
    """`text` is without the quotes that `typed` may have."""

    text: str
    typed: str

    @property
    def reference(self) -> str | None:
        """The variable, if the word is exactly `{name}`."""
        braced = self.text.startswith("{") and self.text.endswith("}")
        return self.text[1:-1] if braced and is_reference(self.text[1:-1]) else None


class Line:
    """A line that is read from left to right, so that whatever is not read stays as it was typed."""

    def __init__(self, text: str) -> None:
        if len(text) > MAX_CHARACTERS:
            raise InputError(f"The line is over {MAX_CHARACTERS:,} characters. Pass long values as {{name}}.")
        self._text = text
        self._position = 0
        self._words = 0

    def rest(self) -> str:
        return self._text[self._start() :]

    def at_end(self) -> bool:
        """Whether nothing but a comment is left."""
        start = self._start()
        return self._text[start : start + 2].rstrip() in ("", "#")

    def at_flag(self) -> bool:
        return _FLAG.match(self._text, self._start()) is not None

    def at_space(self) -> bool:
        return self._start() > self._position

    def flag(self) -> str | None:
        """Take the next flag, if one is next, and give its name without the dashes."""
        match = _FLAG.match(self._text, self._start())
        if match is None:
            return None
        self._position = match.end()
        return re.sub(f"[{_DASHES}]", "-", match[1])

    def skip(self, mark: str) -> bool:
        found = self._text.startswith(mark, self._position)
        self._position += found * len(mark)
        return found

    def word(self) -> Word:
        """Take the next word. Quotes and brackets group only from its start, or from after its `key=`."""
        self._words += 1
        if self._words > MAX_WORDS:
            raise InputError(f"The line has more than {MAX_WORDS} values. Pass long lists as {{name}}.")
        start = self._start()
        key = _KEY.match(self._text, start)
        value = key.end() if key else start
        opener = self._text[value : value + 1]
        if opener in _CLOSERS:
            self._position = self._after_quotes(value)
            inner = self._text[value + 1 : self._position - 1].replace(f"\\{opener}", opener)
            return Word(self._text[start:value] + inner, self._text[start : self._position])
        self._position = _end(
            _BARE, self._text, self._after_brackets(value) if opener in ("{", "[") else value
        )
        return Word(self._text[start : self._position], self._text[start : self._position])

    def _start(self) -> int:
        return _end(_SPACE, self._text, self._position)

    def _after_quotes(self, start: int) -> int:
        """A quote closes where a space follows, so apostrophes and quotes inside a value need no escape."""
        text, opener, escaped = self._text, self._text[start], 0
        for closers in _CLOSERS[opener]:
            for match in re.compile(rf"[{closers}](?=[\s\u200b]|$)").finditer(text, start + 1):
                if text[match.start() - 1] != "\\":
                    return match.end()
                escaped = match.end()
        if escaped:  # The backslash ends a Windows path.
            return escaped
        raise InputError(
            f"The quote that opens {clipped(text[start:], 40)} is not closed before a space or the end."
        )

    def _after_brackets(self, start: int) -> int:
        depth = 0
        for match in _BRACKETS.finditer(self._text, start):
            depth += (match[0] in "{[") - (match[0] in "}]")
            if depth == 0:
                return match.end()
        raise InputError(f"The bracket that opens {clipped(self._text[start:], 40)} is not closed.")


def _end(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    return match.end() if match else position
