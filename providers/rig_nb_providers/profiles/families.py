"""From a model's name to its family's profile. A later version is taken to be like the latest."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

from ..types.spec import ProviderSpec
from .profile import Profile

type Version = tuple[int, int]

_LATEST = (99, 0)
_EFFORTS: tuple[tuple[str, dict[str, str] | None], ...] = (
    (r"gpt-5-pro", {"off": "high", "low": "high", "medium": "high"}),
    (r"gpt-.*-pro", {"off": "medium", "low": "medium"}),
    (r"gpt-5(-|$)(?!codex)", {"off": "minimal"}),
    (r"gpt-6(\.\d)?-(luna|terra)|gpt-6-sol", {}),
    (r"mistral-large-([4-9](?!\d)|latest)", {"off": "low"}),
    (r"gpt-(oss|[6-9]|.*codex)|(^|[/.])o\d($|-)|^sonar|gemini-(?!2.*flash)", {"off": "low"}),
    (r"grok-3-mini|kimi-k[3-9]|glm-(5\.[3-9]|[6-9])", {"off": "low", "medium": "high"}),
    (r"grok-([23]|4($|-|\.20)|code)|llama-?[234]|gemma-?[23]|smollm2|command-(r|a-03|a-vision)", None),
    (r"(magi|mini|code|dev)stral|(pix|vox|mix)tral|mistral(:|$|-large-2|-nemo|-7b)", None),
    (r"kimi-k2(-thinking|\.7-code)", None),
    (r"grok-4\.3", {}),
    (r"grok", {"off": "low"}),
    (r"mistral", {"low": "high", "medium": "high"}),
)

_REASONS = re.compile(
    r"gpt-oss|gpt-(5|6)(?![\d.]*-chat)(?!\d)|gemini-([3-9]|[a-z-]*latest)|gemma-?[4-9](?![\db])|grok-(3-mini|[4-9]|code)"
    r"|kimi-k([3-9]|2[.p][5-9])|glm-(4[.p][5-9]|[5-9])|minimax-m|mistral-large-([4-9](?!\d)|latest)|magistral"
    r"|qwen-?[3-9]|qwq|deepseek-(r1|v[4-9])|mimo-|-thinking|-reason"
)
_NEVER_REASONS = re.compile(r"non-reasoning|qwen.*(instruct|coder)|embed|rerank")
_PERPLEXITY_NAMES = {
    "sonar": "perplexity/sonar",
    "sonar-pro": "preset/low",
    "sonar-reasoning": "preset/medium",
    "sonar-reasoning-pro": "preset/medium",
    "sonar-deep-research": "preset/high",
}


@lru_cache(maxsize=1024)
def profile_of(name: str) -> Profile:
    name = name.lower()
    common = Profile(
        efforts=next((efforts for pattern, efforts in _EFFORTS if re.search(pattern, name)), {}),
        effort_by_name="gpt-oss" in name,
        reasons=bool(_REASONS.search(name)) and not _NEVER_REASONS.search(name),
        responses_only_at=("azure", "copilot") if "codex" in name else (),
        cache_marks="nova" in name,
        hosted="grok" in name,
        bedrock_thinking="nova" if "nova-2" in name else "flat" if "gpt-" in name else None,
        flags_tool_errors="nova" in name,
        streams_tool_calls="meta." not in name and "mistral." not in name,
    )
    for pattern, rules in _MAKERS:
        if found := re.search(pattern, name):
            major, minor = [*map(int, filter(None, found.groups())), 0, 0][:2]
            return rules(common, name, (major, minor) if major else _LATEST)
    return common


def protocol_for(spec: ProviderSpec, name: str, url: str | None) -> str:
    """The protocol that we choose for a model at this provider and URL."""
    if spec.name == "openai" and url != spec.base_url:
        return "openai-chat"  # few of the servers that stand in for OpenAI have Responses
    return "openai-responses" if spec.name in profile_of(name).responses_only_at else spec.protocol


def at_perplexity(name: str) -> str:
    """The Agent API's name for a model. Presets have taken the place of the larger Sonars."""
    return _PERPLEXITY_NAMES.get(name, name)


def _claude(common: Profile, name: str, version: Version) -> Profile:
    always_thinks = version >= ((5, 6) if "haiku" in name else (5, 5)) or "fable" in name or "mythos" in name
    return replace(
        common,
        maker="claude",
        temperature="never" if version >= (4, 7) else "always",
        efforts={"off": "low"} if always_thinks else common.efforts,
        thinking="level" if version >= (4, 6) else "budget" if version >= (3, 7) else "none",
        schema=version >= (4, 5),
        cache_marks=version >= (3, 7),
        default_max_tokens=32_000 if version >= (3, 7) else 4096,
        thinks_by_default=version >= (5, 0),
        schema_limits=version < (5, 6) or "haiku" in name,
        bedrock_schema="fable" not in name,
        hides_thinking=version >= (4, 7),
        binds_thinking=version >= (5, 1),
        flags_tool_errors=True,
    )


def _gemini(common: Profile, name: str, version: Version) -> Profile:
    pro, third = "pro" in name, version >= (3, 0)
    least_level = "LOW" if pro or version >= (3, 7) else "MINIMAL"
    return replace(
        common,
        maker="gemini",
        thinking="level" if third else "budget" if version >= (2, 5) else "none",
        schema_with_tools=third,
        least_thinking=least_level if third else 128 if pro else 0,
        levels={"medium": "high"} if pro and version == (3, 0) else {},
        signs_calls=third,
        search_with_tools=third,
        one_search_fee=not third,
    )


def _gemma(common: Profile, name: str, version: Version) -> Profile:
    if version < (4, 0):
        return replace(common, thinking="none")
    return replace(
        common, thinking="level", least_thinking="MINIMAL", levels={"low": "high", "medium": "high"}
    )


def _gpt(common: Profile, name: str, version: Version) -> Profile:
    if version < (5, 0):
        return replace(common, maker="gpt", efforts=None, hosted=True)
    efforts = None if "-chat" in name else common.efforts
    only_at = (
        ("azure", "copilot")
        if version >= (6, 0) or "-pro" in name
        else ("copilot",)
        if version >= (5, 6)
        else ()
    )
    off_by_default = (5, 1) <= version <= (5, 4) and efforts == {}
    return replace(
        common,
        maker="gpt",
        temperature="unless_thinking" if off_by_default else "if_told_not_to_think",
        efforts=efforts,
        cache_marks=version >= (5, 6),
        openai_reasoner=True,
        thinks_with_chat_tools=version < (5, 4),
        responses_only_at=only_at or common.responses_only_at,
        bedrock_thinking="nested" if version >= (5, 6) else "flat",
        hosted=True,
    )


def _o_series(common: Profile, name: str, version: Version) -> Profile:
    return replace(
        common, maker="o", streams="-pro" not in name, temperature="never", openai_reasoner=True, hosted=True
    )


_MAKERS: tuple[tuple[str, Callable[[Profile, str, Version], Profile]], ...] = (
    (r"claude-(?:[a-z]+-)?(\d+)(?:[-.](\d{1,2})(?!\d))?|claude", _claude),
    (r"gemini-(\d+)(?:\.(\d+))?|gemini", _gemini),
    (r"gemma-?(\d)(?![\db])", _gemma),
    (r"gpt-([345])(\d)(?!\d)|gpt-(\d+)(?:\.(\d+))?", _gpt),  # Azure writes gpt-35 and gpt-41
    (r"(?:^|[/.])o(\d)()(?:$|-)", _o_series),
)
