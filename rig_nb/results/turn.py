"""One answer of a model, finished or on its way, and the tool calls that it made."""

from __future__ import annotations

from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, Literal

from rig_nb_providers.types.events import Progress
from rig_nb_providers.types.messages import Reasoning, Text, ToolCall, ToolResult
from rig_nb_providers.types.response import CompletionResponse, Usage

type ToolStatus = Literal[
    "queued", "asking", "running", "ok", "error", "denied", "skipped", "pending", "interrupted"
]


@dataclass(slots=True)
class ToolUse:
    """One tool call and what came of it. `cut` says that the result was too long to send whole."""

    call: ToolCall
    status: ToolStatus = "queued"
    result: ToolResult | None = None
    duration_s: float | None = None
    cut: bool = False
    frame: Any = None  # a query's whole result


@dataclass(slots=True, kw_only=True)
class Turn:
    """One answer of a model.

    A replayed turn has `stored_at`, costs nothing, and keeps its first latency and `first_cost_usd`.
    `requests` counts the attempts at it. `rejected` says why the model was asked again;
    `broken` is set when the answer never finished.
    """

    model: str
    response: CompletionResponse
    cost_usd: float | None
    latency_s: float
    first_token_s: float | None = None
    stored_at: float | None = None
    first_cost_usd: float | None = None
    requests: int = 0
    tools: tuple[ToolUse, ...] = ()
    rejected: str | None = None
    broken: Literal["cut", "interrupted"] | None = None

    @property
    def text(self) -> str:
        return self.response.text

    @property
    def reasoning(self) -> str:
        return self.response.reasoning

    @property
    def tool_calls(self) -> list[ToolCall]:
        return self.response.tool_calls

    @property
    def usage(self) -> Usage:
        return self.response.usage

    @property
    def finish_reason(self) -> str:
        return self.broken or self.response.finish_reason

    @property
    def cached(self) -> bool:
        return self.stored_at is not None


@dataclass(slots=True)
class Draft:
    """The answer that is arriving now. It is `on_wire` while an attempt is with the provider."""

    model: str
    started: float
    first_token_s: float | None = None
    text: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    progress: Progress | None = None
    retrying: str | None = None
    on_wire: bool = False

    def begin(self) -> None:
        """An attempt is about to be sent. Latency leaves out downloads, queueing and failed attempts."""
        self.started, self.progress, self.on_wire = perf_counter(), None, True

    def so_far(self) -> CompletionResponse:
        reasoning, text = "".join(self.reasoning), "".join(self.text)
        return CompletionResponse((Reasoning(reasoning), Text(text)) if reasoning else (Text(text),), "other")
