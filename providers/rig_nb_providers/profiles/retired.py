"""Models that their makers have retired or will soon retire, and the current model of the same class."""

from __future__ import annotations

from .limits import fits

_SUCCESSORS = (
    (r"gpt-3-5-turbo.*|gpt-(4o|4-1|5)-(mini|nano).*|o[134]-mini", "gpt-6-luna"),
    (r"gpt-4(-turbo|-0613|-1106-preview|-32k)?|(chat)?gpt-4o|gpt-4-[15]|gpt-5|o[13]", "gpt-6.1-terra"),
    (r"gpt-5(-[1-3])?-(chat|codex.*)", "gpt-6.1-terra"),
    (r"(gpt-5|o[13])-pro", "gpt-6-astra"),
    (r"claude-(3(-5)?-haiku|instant.*)", "claude-haiku-5-5"),
    (r"claude-(3(-[57])?-sonnet|sonnet-4(-[05])?|2(-[01])?)", "claude-sonnet-5-6"),
    (r"claude-(3-opus|opus-4(-[015])?)", "claude-opus-5-6"),
    (r"gemini-[12]-[05]-flash.*", "gemini-3.8-flash"),
    (r"gemini-[12]-[05]-pro.*", "gemini-pro-latest"),
)
_HOSTED = {
    ("chatgpt", "gpt-5.6-sol"): "gpt-6.1-terra",
    ("fireworks", "accounts/fireworks/models/gpt-oss-120b"): "accounts/fireworks/models/glm-5p3-flash",
    ("together", "openai/gpt-oss-120b"): "zai-org/GLM-5.3-Flash",
}


def successor_of(provider: str, name: str) -> str | None:
    """The model to use in place of a retired one, under its maker's name for it."""
    return _HOSTED.get((provider, name)) or next((new for old, new in _SUCCESSORS if fits(old, name)), None)
