"""What the views draw: plain, mutable data that the caller fills in.

Throughout, a cost is in US dollars and `None` means unknown; durations are in seconds.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from rig_nb_providers.types.response import Usage

type AnswerStatus = Literal["running", "done", "failed", "interrupted"]
type CallStatus = Literal[
    "queued", "running", "awaiting_approval", "done", "failed", "denied", "pending", "interrupted"
]
type JobStatus = Literal["running", "done", "stopped"]


@dataclass(slots=True)
class Progress:
    """A wait before the first answer, such as a download. Without a fraction there is no bar."""

    text: str
    fraction: float | None = None


@dataclass(slots=True)
class CallState:
    """One tool call. `pending` is a call left for the caller to run."""

    name: str
    arguments: str = ""  # JSON text, which may still be arriving
    status: CallStatus = "running"
    result: str = ""  # the error's text when the call failed
    images: list[bytes] = field(default_factory=list)
    duration: float | None = None
    rescued: bool = False  # the model printed the call as text
    cut: bool = False  # the result was shortened for the model


@dataclass(slots=True)
class SourceLink:
    """A page that an answer cites. `ends` are the offsets in the answer's text of the words that it supports."""

    url: str
    title: str = ""
    ends: list[int] = field(default_factory=list)


@dataclass(slots=True)
class SearchState:
    """A web search that the provider ran. `on_google` asks for each query to link to Google's results."""

    queries: list[str]
    found: list[SourceLink] = field(default_factory=list)
    error: str = ""
    on_google: bool = False


@dataclass(slots=True)
class TurnState:
    """One reply from a model, and the tool calls that it made.

    The view marks the finish reasons "length" (truncated), "content_filter" (refused) and "cut"
    (the stream broke off), and passes over the others.
    """

    model: str = ""
    reasoning: str = ""
    text: str = ""  # Markdown
    images: list[bytes] = field(default_factory=list)  # PNG, JPEG, GIF or WebP
    calls: list[CallState] = field(default_factory=list)
    usage: Usage | None = None
    cost: float | None = None
    latency: float | None = None
    finish_reason: str | None = None
    replayed_on: datetime | None = None
    searches: list[SearchState] = field(default_factory=list)
    sources: list[SourceLink] = field(default_factory=list)


@dataclass(slots=True)
class AnswerState:
    """One model's answer to one prompt. `usage`, `cost` and `latency` are totals over the turns.

    An answer that is known only by its messages has a blank `model`, and says nothing of its cost.
    """

    model: str
    status: AnswerStatus = "running"
    error: str = ""
    notes: list[str] = field(default_factory=list)
    progress: Progress | None = None
    turns: list[TurnState] = field(default_factory=list)
    value: str | None = None  # a typed answer as JSON text, shown in place of the last turn's text
    usage: Usage | None = None
    cost: float | None = None
    latency: float | None = None
    prompt: str = ""  # shown only in a comparison of several prompts, as a group's heading
    label: str = ""  # tells apart cards of one model, such as "sample 2"
    history: list[tuple[str, str]] = field(
        default_factory=list
    )  # speaker and text of what went before the prompt
    was_sent: bool = False  # so its cost is stated, known or not
    error_is_raised: bool = False  # so it follows the output, which need not say it too


@dataclass(slots=True)
class Question:
    """A user's message in a transcript, with the names of its attachments."""

    text: str
    files: list[str] = field(default_factory=list)


@dataclass(slots=True)
class ComparisonState:
    """Answers side by side, grouped by their `prompt`."""

    answers: list[AnswerState] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(slots=True)
class Failure:
    """How many rows failed in one way, and one of their messages."""

    count: int
    example: str


@dataclass(slots=True)
class JobState:
    """An extraction. Rows that are not yet ok, empty or failed are pending."""

    model: str
    total: int
    status: JobStatus = "running"
    ok: int = 0
    empty: int = 0
    failed: int = 0
    replayed: int = 0  # of the rows above, those answered from the store
    failures: dict[str, Failure] = field(default_factory=dict)  # by kind
    usage: Usage | None = None
    cost: float | None = None
    elapsed: float = 0.0
    time_left: float | None = None
    progress: Progress | None = None
    notes: list[str] = field(default_factory=list)
    stop_reason: str = ""  # why the status is "stopped"
    verb: str = "Extracted"  # what was done to the rows
    activity: str = ""  # what it is busy with, other than asking for rows

    @property
    def pending(self) -> int:
        return self.total - self.ok - self.empty - self.failed


@dataclass(slots=True)
class DryRunState:
    """What a cell would send. Token counts and cost are estimates over all the requests."""

    model: str
    prompts: list[str]  # the first few, filled in
    requests: int
    input_tokens: int
    output_tokens: int | None = None
    cost: float | None = None
    system: str = ""
    notes: list[str] = field(default_factory=list)


@dataclass(slots=True)
class Notice:
    """A line or two of plain text."""

    text: str
    tone: Literal["info", "good", "warning", "error"] = "info"


@dataclass(slots=True)
class HelpSection:
    """A heading, then any of: a paragraph, terms with their meanings, and an example."""

    title: str
    text: str = ""
    terms: list[tuple[str, str]] = field(default_factory=list)
    example: str = ""


@dataclass(slots=True)
class Help:
    sections: list[HelpSection]
