"""What a model's name says of the settings that it takes. A later version is taken to be like the latest."""

from __future__ import annotations

import re

from ..types.request import Effort

_MAKERS = (
    ("claude", re.compile(r"claude-(?:[a-z]+-)?(\d+)(?:[-.](\d{1,2})(?!\d))?|claude")),
    ("gemini", re.compile(r"gemini-(\d+)(?:\.(\d+))?|gemini")),
    ("gpt", re.compile(r"gpt-([345])(\d)(?!\d)|gpt-(\d+)(?:\.(\d+))?")),  # Azure: gpt-35, gpt-41
    ("o", re.compile(r"(?:^|[/.])o(\d)()(?:$|-)")),
)
_LATEST = (99, 0)

# Models that take only some efforts: the nearest for each of ours, or None if no effort may be named.
_EFFORTS: tuple[tuple[str, dict[str, str] | None], ...] = (
    (r"gpt-5-pro", {"off": "high", "low": "high", "medium": "high"}),
    (r"gpt-.*-pro", {"off": "medium", "low": "medium"}),
    (r"gpt-5(-|$)(?!codex)", {"off": "minimal"}),
    (r"gpt-(oss|[6-9]|.*codex)|(^|[/.])o\d($|-)|^sonar|gemini-(?!2.*flash)", {"off": "low"}),
    (r"grok-3-mini|kimi-k[3-9]|glm-(5\.[3-9]|[6-9])", {"off": "low", "medium": "high"}),
    (r"grok-([23]|4($|-|\.20)|code)|llama-?[234]|gemma-?[23]|smollm2|command-(r|a-03|a-vision)", None),
    (r"(magi|mini|code|dev)stral|(pix|vox|mix)tral|mistral(:|$|-large-(2|latest)|-nemo|-7b)", None),
    (r"kimi-k2(-thinking|\.7-code)", None),
    (r"grok-4\.3", {}),
    (r"grok", {"off": "low"}),
    (r"mistral", {"low": "high", "medium": "high"}),
)


class Family:
    def __init__(self, name: str) -> None:
        self.name = name = name.lower()
        self.maker, self.version = "", (0, 0)
        for maker, pattern in _MAKERS:
            if found := pattern.search(name):
                major, minor = [*map(int, filter(None, found.groups())), 0, 0][:2]
                self.maker, self.version = maker, (major, minor) if major else _LATEST
                break
        self.claude = self.maker == "claude"
        self.openai = self.maker in ("gpt", "o")
        self.openai_reasoner = self.maker == "o" or (self.maker == "gpt" and self.version >= (5, 0))
        self.streams = not (self.maker == "o" and "-pro" in name)
        self._efforts = next((efforts for pattern, efforts in _EFFORTS if re.search(pattern, name)), {})
        if self.maker == "gpt" and (not self.openai_reasoner or "-chat" in name):
            self._efforts = None
        first_to_always_think = (5, 6) if "haiku" in name else (5, 5)
        if self.claude and (self.version >= first_to_always_think or "fable" in name or "mythos" in name):
            self._efforts = {"off": "low"}
        self.always_thinks = "off" in (self._efforts or ())

    def effort(self, asked: Effort | None, reasons: bool | None, dropped: list[str]) -> str | None:
        """The word for `asked` on OpenAI's scale, which others have taken up. `reasons`: the model can."""
        if asked is None:
            return None
        if reasons is False or self._efforts is None:
            if asked != "off" or reasons:
                dropped.append("reasoning")
            return None
        effort = self._efforts.get(asked, "none" if asked == "off" else asked)
        if effort not in (asked, "none", "minimal"):
            dropped.append("reasoning")
        return effort

    def takes_temperature(self, effort: str | None) -> bool:
        """OpenAI's reasoning models take one only while they do not reason, and new Claudes never."""
        if not self.openai_reasoner:
            return not (self.claude and self.version >= (4, 7))
        if effort:
            return effort == "none"
        return self.maker == "gpt" and (5, 1) <= self.version <= (5, 4) and self._efforts == {}
