"""The record of one call to an agent. It fills in as the call goes on, and reading it never costs anything."""

from __future__ import annotations

from dataclasses import dataclass, field
from time import perf_counter
from typing import TYPE_CHECKING, Any, Literal

from rig_nb_providers.types.errors import ProviderError
from rig_nb_providers.types.events import Progress
from rig_nb_providers.types.messages import Image, Json, Message, Reasoning, Text, ToolCall, ToolResult
from rig_nb_providers.types.response import CompletionResponse, Usage
from rig_nb_widgets.fences import code_blocks

from ..limits.budgets import may_be_billed

if TYPE_CHECKING:
    import pandas as pd

RunStatus = Literal["running", "ok", "pending", "stopped", "interrupted", "failed"]
ToolStatus = Literal[
    "queued", "asking", "running", "ok", "error", "denied", "skipped", "pending", "interrupted"
]
_PYTHON = ("", "python", "python3", "py", "ipython")


@dataclass(slots=True)
class ToolUse:
    """One tool call and what came of it. `cut` says that the result was too long to send whole."""

    call: ToolCall
    status: ToolStatus = "queued"
    result: ToolResult | None = None
    duration_s: float | None = None
    cut: bool = False


@dataclass(slots=True)
class Turn:
    """One answer of a model.

    A replayed turn has `stored_at`, costs nothing, and keeps its first latency and `first_cost_usd`.
    `rejected` says why the model was asked again; `broken` is set when the answer never finished.
    """

    model: str
    response: CompletionResponse
    cost_usd: float | None
    latency_s: float
    first_token_s: float | None = None
    stored_at: float | None = None
    first_cost_usd: float | None = None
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
    """The answer that is arriving now."""

    model: str
    started: float
    first_token_s: float | None = None
    text: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    progress: Progress | None = None
    retrying: str | None = None

    def begin(self) -> None:
        """An attempt is about to be sent. Latency leaves out downloads, queueing and failed attempts."""
        self.started, self.progress = perf_counter(), None

    def so_far(self) -> CompletionResponse:
        reasoning, text = "".join(self.reasoning), "".join(self.text)
        return CompletionResponse((Reasoning(reasoning), Text(text)) if reasoning else (Text(text),), "other")


@dataclass(slots=True, repr=False, eq=False)
class Run:
    """An answer, with how it was reached.

    `messages` is the conversation as committed, without the system text. `pending` lists calls that the
    caller must run and pass to `Agent.resume`, and `state` is then all that is needed for it, as JSON values.
    """

    model: str
    prompt: str = ""
    system: str | None = None
    id: str = ""
    started: float = 0.0
    status: RunStatus = "running"
    value: Any = None
    error: BaseException | None = None
    turns: list[Turn] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)
    pending: list[ToolCall] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    schema: Any = None
    state: Json | None = None
    draft: Draft | None = None

    @property
    def text(self) -> str:
        return self.turns[-1].response.text if self.turns else ""

    @property
    def reasoning(self) -> str:
        return "\n\n".join(filter(None, [turn.reasoning for turn in self.turns]))

    @property
    def code(self) -> str:
        """The answer's fenced Python code."""
        return "\n".join(code for language, code in code_blocks(self.text) if language in _PYTHON).strip("\n")

    @property
    def images(self) -> list[Image]:
        return [image for turn in self.turns for image in turn.response.images]

    @property
    def finish_reason(self) -> str | None:
        return self.turns[-1].finish_reason if self.turns else None

    @property
    def usage(self) -> Usage:
        return sum([turn.response.usage for turn in self.turns], Usage())

    @property
    def cost_usd(self) -> float | None:
        """What this call spent: nothing for replayed turns, and None if any turn's cost is unknown."""
        if (
            isinstance(self.error, ProviderError)
            and may_be_billed(self.error)
            and self.finish_reason != "cut"
        ):
            return None
        costs = [turn.cost_usd for turn in self.turns]
        return None if None in costs else sum(filter(None, costs), 0.0)

    @property
    def latency_s(self) -> float:
        """Seconds spent waiting for the model."""
        return sum([turn.latency_s for turn in self.turns], 0.0)

    @property
    def cached(self) -> bool:
        return bool(self.turns) and all(turn.cached for turn in self.turns)

    def to_frame(self) -> pd.DataFrame:
        """A row for each turn."""
        from ..api.runs import turns_frame

        return turns_frame(self)

    def __str__(self) -> str:
        return self.text

    __rig_text__ = __str__

    def __repr__(self) -> str:
        text = self.text if len(self.text) <= 60 else self.text[:59] + "…"
        return f"<Run {self.model} {self.status} {text!r}>"

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        from ..display.answers import run_bundle

        return run_bundle(self)
