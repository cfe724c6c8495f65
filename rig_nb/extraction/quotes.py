"""Finding a model's quote in the text that it read."""

from __future__ import annotations

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

type Numbers = NDArray[np.int64]

_MARKS = "\"'`´‘’‚‛“”„‟«»‹›′″"
_DASHES = "‐‑‒–—―−"
_MAX_TRIES = 1_000
# Scanning is quicker for a few quotes, and an index keeps many quotes in a long text linear.
_SCANS_BEFORE_INDEX, _MIN_INDEXED = 64, 5_000
_TOKEN = re.compile(r"a+|0+|[^ ]")


class _Folding(dict[int, str]):
    """Maps each character to exactly one, so that positions in the folded text hold in the original."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        folded = " " if character.isspace() else (character.upper().lower()[0] if character != "ß" else "ß")
        self[code] = folded
        return folded


class _Classes(dict[int, str]):
    """Maps a character to "a" if it is a letter with case, "0" if a digit, " " if a space, and otherwise "."."""

    def __missing__(self, code: int) -> str:
        # Most scripts without case put no spaces between words, so each of their letters stands alone.
        each = chr(code)
        self[code] = (
            "a" if each.lower() != each.upper() else "0" if each.isdigit() else " " if each == " " else "."
        )
        return self[code]


_FOLDING = _Folding(dict.fromkeys(map(ord, _MARKS), "'") | dict.fromkeys(map(ord, _DASHES), "-"))
_CLASSES = _Classes()


class Source:
    """A row's text, in which quotes are looked for. `text` has it in NFC, and spans count in that."""

    def __init__(self, text: str) -> None:
        self.text = unicodedata.normalize("NFC", text)
        self._spans: dict[str, tuple[int, int] | None] = {}

    def find(self, quote: str) -> str | None:
        """The source's own words for a quote, forgiving case, white space and typographic marks."""
        span = self.span(quote)
        return span and self.text[span[0] : span[1]]

    def span(self, quote: str) -> tuple[int, int] | None:
        """Where those words start and end: the first exact match, or else the first loose one."""
        if quote not in self._spans:
            words = unicodedata.normalize("NFC", quote).strip()
            self._spans[quote] = self._span(words) or self._span(words.strip(_MARKS).strip())
        return self._spans[quote]

    def has(self, words: str) -> bool:
        return self.span(words) is not None if words.isprintable() else words in self.text

    def _span(self, quote: str) -> tuple[int, int] | None:
        indexed = len(self._spans) >= _SCANS_BEFORE_INDEX and len(self.text) >= _MIN_INDEXED
        if quote and not indexed and (start := next(_scan(self.text, quote), None)) is not None:
            return start, start + len(quote)
        if not (wanted := " ".join(quote.translate(_FOLDING).split())):
            return None
        first = None
        for start in self._look_up(wanted) if indexed else islice(_scan(self._squeezed, wanted), 1):
            span = self._unsqueezed(start), self._unsqueezed(start + len(wanted) - 1) + 1
            if self.text.startswith(quote, span[0]):
                return span
            first = first or span
        return first

    def _look_up(self, wanted: str) -> Iterator[int]:
        """What `_scan` finds in the squeezed text, by way of the quote's rarest pair of words."""
        (hashes, offsets), (known, places) = _terms(wanted), self._index
        firsts, lasts = known.searchsorted(hashes), known.searchsorted(hashes, "right")
        rarest = (lasts - firsts).argmin()
        starts = (places[firsts[rarest] : lasts[rarest]][:_MAX_TRIES] - offsets[rarest]).tolist()
        text = self._squeezed
        return (
            at for at in starts if at >= 0 and text.startswith(wanted, at) and _is_whole(text, at, wanted)
        )

    @cached_property
    def _index(self) -> tuple[Numbers, Numbers]:
        """The text's terms, sorted by their hashes."""
        hashes, starts = _terms(self._squeezed)
        order = hashes.argsort(kind="stable")
        return hashes[order], starts[order]

    @cached_property
    def _squeezed(self) -> str:
        """The folded text, with each run of spaces as one."""
        return re.sub("  +", " ", self.text.translate(_FOLDING))

    @cached_property
    def _gaps(self) -> tuple[list[int], list[int]]:
        """Where each run of spaces ends in the squeezed text, and how many were left out up to there."""
        ends, removed = [0], [0]
        for run in re.finditer(r"\s\s+", self.text):
            removed.append(removed[-1] + len(run[0]) - 1)
            ends.append(run.end() - removed[-1])
        return ends, removed

    def _unsqueezed(self, position: int) -> int:
        ends, removed = self._gaps
        return position + removed[bisect_right(ends, position) - 1]


def _terms(text: str) -> tuple[Numbers, Numbers]:
    """The hash of each word, number or other character, then of each pair of neighbours; and where each starts."""
    spans = map(re.Match.span, _TOKEN.finditer(text.translate(_CLASSES)))
    starts, ends = np.fromiter(chain.from_iterable(spans), np.int64).reshape(-1, 2).T
    starts, ends = np.concatenate([starts, starts[:-1]]), np.concatenate([ends, ends[1:]])
    terms = map(text.__getitem__, map(slice, starts.data, ends.data, strict=True))
    return np.fromiter(map(hash, terms), np.int64, len(starts)), starts


def _scan(text: str, quote: str) -> Iterator[int]:
    start = -1
    for _ in range(_MAX_TRIES):
        if (start := text.find(quote, start + 1)) < 0:
            return
        if _is_whole(text, start, quote):
            yield start


def _is_whole(text: str, start: int, quote: str) -> bool:
    """Whether a match neither starts nor ends inside a word or a number: 3 is not in 13."""
    edges = (text[at - 1 : at + 1].translate(_CLASSES) for at in (start, start + len(quote)) if at)
    return not any(edge in ("aa", "00") for edge in edges)
