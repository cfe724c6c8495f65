"""Limits and capabilities of the model families whose makers document them.

A fact that is left out is unknown, and a context that is left out comes from the price list. Only released
versions have limits, so that tomorrow's model is never refused for the limits of today's.
"""

from __future__ import annotations

import re
from functools import partial
from typing import Any

from ..types.info import ModelInfo


def _limits(context: int | None = None, output: int | None = None, **facts: Any) -> ModelInfo:
    return ModelInfo(context_tokens=context, output_tokens=output, **facts)


_able = partial(_limits, images=True, tools=True, tool_choice=True, schema=True, schema_with_tools=True)
_thinker = partial(_able, reasoning=True)
_no_schema = partial(_able, schema=False, schema_with_tools=False)
_no_tools = partial(_limits, tools=False, tool_choice=False)
_gemini = partial(_thinker, 1_048_576, 65_536)
_deepseek = partial(_limits, 1_000_000, tools=True, reasoning=True)

_FAMILIES = (
    (r"gpt-3-5-turbo(-0125|-1106)?", _no_schema(None, 4_096, images=False, reasoning=False)),
    (r"gpt-4(-0613)?", _no_schema(None, 8_192, images=False, reasoning=False)),
    (r"gpt-4-turbo|gpt-4o-2024-05-13", _no_schema(None, 4_096, reasoning=False)),
    (r"gpt-4o(-mini)?", _able(None, 16_384, reasoning=False)),
    (r"gpt-4-1(-mini|-nano)?", _able(1_047_576, 32_768, reasoning=False)),
    (r"o3-mini", _thinker(None, 100_000, images=False)),
    (r"o1(-pro)?|o3(-pro)?|o4-mini", _thinker(None, 100_000)),
    (r"gpt-5(-[1-6])?(-mini|-nano|-codex(-mini|-max)?|-sol|-terra|-luna)?", _thinker(None, 128_000)),
    (r"gpt-6(-\d)?-(astra|sol|terra|luna)", _thinker()),
    (r"claude-3-(haiku|sonnet|opus)", _no_schema(None, 4_096, reasoning=False)),
    (r"claude-3-5-(haiku|sonnet)", _no_schema(None, 8_192, reasoning=False)),
    (r"claude-3-7-sonnet", _no_schema(None, 64_000, reasoning=True)),
    (r"claude-sonnet-4(-0)?", _no_schema(1_000_000, 64_000, reasoning=True)),
    (r"claude-opus-4(-0)?", _no_schema(None, 32_000, reasoning=True)),
    (r"claude-opus-4-1", _thinker(None, 32_000)),
    (r"claude-(haiku|opus)-4-5", _thinker(None, 64_000)),
    (r"claude-sonnet-4-5", _thinker(1_000_000, 64_000)),
    (r"claude-((sonnet|opus)-(4-[678]|5)|haiku-5-5)", _thinker(None, 128_000)),
    (r"claude-fable-5", _thinker(None, 128_000, fallback="claude-opus-4-8")),
    (r"claude-(opus-5-5|sonnet-5-[56]|fable-5-1)", _thinker(None, 128_000, tool_choice=False)),
    (r"claude-(haiku|sonnet|opus|fable|mythos)-5(-\d)?", _thinker(tool_choice=None)),
    (r"gemini-2-0-flash(-lite)?(-001)?", _able(1_048_576, 8_192, reasoning=False, schema_with_tools=False)),
    (r"gemini-2-5-(pro|flash|flash-lite)", _gemini(schema_with_tools=False)),
    (r"gemini-3(-[1-8])?-(pro|flash|flash-lite)(-preview)?", _gemini()),
    (r"gemini-2-5-flash-image", _no_tools(32_768, 32_768, images=True)),
    (r"gemini-embedding-001", _no_tools(2_048)),
    (r"gemini-embedding-2(-preview)?", _no_tools(8_192)),
    (r"deepseek-flash", _deepseek(images=True)),
    (r"deepseek-(chat|reasoner|v4-flash|v4-pro)", _deepseek()),
    (r"kimi-k2(-.*)?", ModelInfo(tool_choice=False)),
    (r"moonshot-v1-.*", ModelInfo(tool_choice=False)),
)
_VENDOR = re.compile(r".*/|^([a-z-]+\.)?anthropic\.")
_SNAPSHOT = r"([-@]\d{8}|-\d{4}-\d\d-\d\d|-latest)?(-v\d(:\d)?)?"


def limits_of(name: str) -> ModelInfo:
    """The facts of the first family that fits, however a cloud or gateway spells the model's name."""
    return next((info for pattern, info in _FAMILIES if fits(pattern, name, by_initial=True)), ModelInfo())


def fits(pattern: str, name: str, *, by_initial: bool = False) -> bool:
    """Whether a name fits, without its vendor and date and with hyphens for dots.

    `by_initial` compares the first letters first, which saves compiling most patterns.
    """
    plain = _VENDOR.sub("", name.lower()).replace(".", "-")
    return (not by_initial or plain[:1] == pattern[0]) and bool(
        re.fullmatch(f"({pattern}){_SNAPSHOT}", plain)
    )


def has_open_weights(name: str) -> bool:
    """Gateways have other hosts run these models, on other terms than their makers'."""
    return any(maker in name.lower() for maker in ("deepseek", "kimi", "moonshot"))
