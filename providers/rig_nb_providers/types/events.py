"""What happens while a model answers. Deltas are provisional; `Done.response` is the answer."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import dataclass

from .errors import ProviderError
from .messages import Citation, Reasoning, Search, Text, ToolCall
from .response import CompletionResponse, Usage


@dataclass(slots=True)
class Start:
    """The model has begun to answer."""

    model: str


@dataclass(slots=True)
class TextDelta:
    """The next piece of the answer's text."""

    text: str


@dataclass(slots=True)
class ReasoningDelta:
    """The next piece of the model's thinking."""

    text: str


@dataclass(slots=True)
class ToolCallDelta:
    """A fragment of the arguments of the answer's `index`th call."""

    index: int
    name: str
    arguments: str


@dataclass(slots=True)
class Done:
    """The last event, which holds the whole answer."""

    response: CompletionResponse


@dataclass(slots=True)
class Retrying:
    """An attempt failed before any content came, and the next starts in `delay` seconds."""

    error: ProviderError
    delay: float


@dataclass(slots=True)
class Progress:
    """Work that comes before an answer, such as a download. `done` and `total` are bytes."""

    message: str
    done: int = 0
    total: int | None = None


type Event = (
    Start
    | TextDelta
    | ReasoningDelta
    | ToolCallDelta
    | ToolCall
    | Search
    | Citation
    | Usage
    | Done
    | Retrying
    | Progress
)
type Listener = Callable[[Event], None]


def closing_events(response: CompletionResponse) -> Iterator[Event]:
    yield from (part for part in response.content if isinstance(part, ToolCall | Search | Citation))
    yield response.usage
    yield Done(response)


def replay(model: str, response: CompletionResponse) -> Iterator[Event]:
    """An answer that is already whole, as the stream that would have brought it."""
    yield Start(model)
    for part in response.content:
        if isinstance(part, Text) and part.text:
            yield TextDelta(part.text)
        elif isinstance(part, Reasoning) and part.text:
            yield ReasoningDelta(part.text)
    yield from closing_events(response)


async def relay[T](work: Callable[[Callable[[T], None]], Awaitable[object]]) -> AsyncIterator[T]:
    """What `work` tells its callback, as a stream. Leaving the stream cancels the work."""
    told: asyncio.Queue[T | None] = asyncio.Queue()
    task = asyncio.ensure_future(work(told.put_nowait))
    task.add_done_callback(lambda _: told.put_nowait(None))
    try:
        while (item := await told.get()) is not None:
            yield item
        await task
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
