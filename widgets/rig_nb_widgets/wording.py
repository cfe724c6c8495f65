"""Text and figures as every view writes them."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from rig_nb_providers.auth.scrubber import scrub, scrub_piece
from rig_nb_providers.types.costs import dollars as dollars

if TYPE_CHECKING:
    from rig_nb_providers.types.response import Usage

# Colour codes go whole; other escape sequences are harmless once their control characters are gone.
_CONTROLS = re.compile(r"\x1b\[[0-9;]{0,40}m|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202d\u202e]")
_LONGEST_KEY = 4000
_SURROGATES = re.compile(r"[\ud800-\udfff]")


def clean(text: str) -> str:
    """Text that holds no key, cannot steer a terminal or reverse its neighbours, and that UTF-8 can encode."""
    if text.replace("\n", " ").isprintable():  # most text, and far quicker to tell
        return scrub_piece(text)
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    return scrub_piece(_SURROGATES.sub("\ufffd", _CONTROLS.sub("", text)))


def clip(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return scrub(text[: limit + _LONGEST_KEY])[: limit - 1] + "…"  # a key that is cut would not be recognised


def one_line(text: str, limit: int) -> str:
    return " ".join(clip(text, limit).split())


def dotted(*parts: str) -> str:
    return " · ".join(filter(None, parts))


def lines(*parts: str) -> str:
    return "\n".join(filter(None, parts))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def tokens(usage: Usage | None) -> str:
    if usage is None or not (usage.input_tokens or usage.output_tokens):
        return ""
    cached = f" ({usage.cache_read_tokens:,} cached)" if usage.cache_read_tokens else ""
    reasoning = f" ({usage.reasoning_tokens:,} reasoning)" if usage.reasoning_tokens else ""
    return f"{usage.input_tokens:,} tokens in{cached}, {usage.output_tokens:,} out{reasoning}"
