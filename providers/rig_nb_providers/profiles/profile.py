"""The rules of one model family: which settings it takes, and in which form."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from ..types.request import Effort


@dataclass(frozen=True, slots=True, kw_only=True)
class Profile:
    """The defaults are those of a model that we do not know."""

    maker: Literal["", "claude", "gemini", "gpt", "o"] = ""
    streams: bool = True
    # "unless_thinking" and "if_told_not_to_think" differ when the request names no effort.
    temperature: Literal["always", "unless_thinking", "if_told_not_to_think", "never"] = "always"
    # The nearest effort for each of ours that the model lacks, or None if no effort may be named.
    efforts: Mapping[str, str] | None = field(default_factory=dict)
    thinking: Literal["none", "budget", "level"] = "budget"  # on Anthropic's and Google's protocols
    effort_by_name: bool = False  # its chat template takes an effort, where others take on or off
    schema: bool = True  # an output schema can be enforced
    schema_with_tools: bool = True
    reasons: bool = False  # it is known to think, wherever it is hosted
    cache_marks: bool = False  # the request marks the end of the prefix to cache

    # OpenAI and xAI
    openai_reasoner: bool = False
    thinks_with_chat_tools: bool = True  # if not, it thinks beside tools only on Responses
    hosted: bool = False  # only its maker serves it, so a schema that is accepted is also enforced
    responses_only_at: tuple[str, ...] = ()  # the providers that serve it fully only on Responses

    # Claude
    default_max_tokens: int = 8192
    thinks_by_default: bool = False
    schema_limits: bool = True  # on the optional properties and unions in a schema
    hides_thinking: bool = False  # unless a summary is asked for
    binds_thinking: bool = False  # it refuses its own thinking once anything before that changes

    # Gemini
    least_thinking: int | str = 0  # the budget or level that stands for "off"
    levels: Mapping[str, str] = field(default_factory=dict)  # the nearest for each that it lacks
    signs_calls: bool = True
    search_with_tools: bool = True
    one_search_fee: bool = False  # a prompt is billed once, however many searches it makes

    # On Bedrock
    bedrock_thinking: Literal["nova", "flat", "nested"] | None = None
    bedrock_schema: bool = True
    flags_tool_errors: bool = False
    streams_tool_calls: bool = True

    @property
    def claude(self) -> bool:
        return self.maker == "claude"

    @property
    def openai(self) -> bool:
        return self.maker in ("gpt", "o")

    @property
    def shows_schema(self) -> bool:
        """Whether its maker's API puts an output schema before the model, as well as enforcing it."""
        return bool(self.maker)

    @property
    def always_thinks(self) -> bool:
        return "off" in (self.efforts or ())

    def effort(self, asked: Effort | None, reasons: bool | None, dropped: list[str]) -> str | None:
        """The word for `asked` on OpenAI's scale, which others have taken up. `reasons`: the model can."""
        if asked is None:
            return None
        if reasons is False or self.efforts is None:
            if asked != "off" or reasons:
                dropped.append("reasoning")
            return None
        effort = self.efforts.get(asked, "none" if asked == "off" else asked)
        if effort not in (asked, "none", "minimal"):
            dropped.append("reasoning")
        return effort

    def takes_temperature(self, effort: str | None) -> bool:
        if self.temperature in ("always", "never"):
            return self.temperature == "always"
        return effort == "none" if effort else self.temperature == "unless_thinking"
