"""What a model answers."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Literal

from .billing import Billing
from .messages import Citation, Content, Image, Message, Reasoning, Search, ToolCall, text_of

type FinishReason = Literal["stop", "length", "tool_calls", "content_filter", "other"]


@dataclass(slots=True)
class Usage:
    """Token counts. Input includes cache reads and writes, output includes reasoning; zero is not reported."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cache_read_tokens + other.cache_read_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            self.reasoning_tokens + other.reasoning_tokens,
        )

    def __radd__(self, other: int) -> Usage:
        """Lets `sum` start from its default of 0."""
        return self if other == 0 else NotImplemented


NO_USAGE = Usage()  # shared, so never changed in place


@dataclass(slots=True)
class CompletionResponse:
    """One whole answer.

    `raw` is the provider's parsed reply, or the list of a stream's events. `dropped` names the
    settings that this model could not take. `refusal` holds the words of a refusal, kept out of `text`.
    `billing` is None when the counts in `usage` say all. A `paused` answer is unfinished: send
    `request.resumed(response)` for the rest, and put the two together with `joined`.
    """

    content: tuple[Content, ...] = ()
    finish_reason: FinishReason = "stop"
    usage: Usage = field(default_factory=Usage)
    raw: Any = field(default=None, repr=False, compare=False)
    message_id: str | None = None
    response_id: str | None = None
    provider_request_id: str | None = None
    refusal: str = ""
    dropped: tuple[str, ...] = ()
    _: KW_ONLY
    billing: Billing | None = None
    paused: bool = False

    def __post_init__(self) -> None:
        if self.finish_reason == "stop" or self.finish_reason == "tool_calls":
            if self.refusal:
                self.finish_reason = "content_filter"
            else:
                self.finish_reason = "tool_calls" if ToolCall in map(type, self.content) else "stop"

    @property
    def text(self) -> str:
        return text_of(self.content)

    @property
    def reasoning(self) -> str:
        return "".join([part.text for part in self.content if type(part) is Reasoning])

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [part for part in self.content if type(part) is ToolCall]

    @property
    def images(self) -> list[Image]:
        return [part for part in self.content if type(part) is Image]

    @property
    def citations(self) -> list[Citation]:
        return [part for part in self.content if type(part) is Citation]

    @property
    def searches(self) -> list[Search]:
        return [part for part in self.content if type(part) is Search]

    def joined(self, rest: CompletionResponse) -> CompletionResponse:
        """This paused answer and its continuation as one. Each was billed alone, so price them apart."""
        shift = len(self.text)
        moved = [
            replace(part, start=part.start + shift, end=part.end + shift)
            if type(part) is Citation and part.start is not None and part.end is not None
            else part
            for part in rest.content
        ]
        searches = sum(part.billing.searches for part in (self, rest) if part.billing)
        return replace(
            rest,
            content=(*self.content, *moved),
            usage=self.usage + rest.usage,
            dropped=tuple(dict.fromkeys(self.dropped + rest.dropped)),
            billing=Billing(searches=searches) if searches else None,
        )

    @property
    def message(self) -> Message:
        """The answer as a turn of history."""
        return Message("assistant", self.content)
