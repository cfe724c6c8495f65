"""Turns, tool calls and waits, as the states that the widgets draw."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from datetime import datetime

from rig_nb_providers.types import events
from rig_nb_providers.types.messages import (
    Citation,
    Content,
    Image,
    Media,
    Message,
    Search,
    Text,
    ToolCall,
    ToolResult,
    cited_pages,
)
from rig_nb_widgets.answer import progress_view
from rig_nb_widgets.elements import View
from rig_nb_widgets.state import (
    CallState,
    CallStatus,
    Progress,
    SearchState,
    SourceLink,
    TurnState,
)

from .turn import ToolUse, Turn

CALL_STATUS: dict[str, CallStatus] = {
    "queued": "queued",
    "asking": "awaiting_approval",
    "running": "running",
    "ok": "done",
    "error": "failed",
    "denied": "denied",
    "skipped": "denied",
    "pending": "pending",
    "interrupted": "interrupted",
}


def remarks_on(turns: list[Turn]) -> list[str]:
    dropped = {name for turn in turns for name in turn.response.dropped}
    remarks = [dropped_note(dropped)] if dropped else []
    return remarks + [f"Asked again: {turn.rejected}" for turn in turns[:-1] if turn.rejected]


def dropped_note(settings: set[str]) -> str:
    return f"Left out or adapted, as this model does not take it as given: {', '.join(sorted(settings))}"


def indented(text: str) -> str:
    try:
        return json.dumps(json.loads(text), indent=2, ensure_ascii=False)
    except ValueError:
        return text


def turn_state(turn: Turn) -> TurnState:
    return TurnState(
        model=turn.model,
        reasoning=turn.reasoning,
        text=turn.text,
        images=_pictures(turn.response.content),
        calls=[_call_state(use) for use in turn.tools],
        usage=turn.usage,
        cost=turn.cost_usd,
        latency=turn.latency_s,
        finish_reason=turn.finish_reason,
        replayed_on=None if turn.stored_at is None else datetime.fromtimestamp(turn.stored_at),
        searches=[_search_state(search) for search in turn.response.searches],
        sources=_sources(turn.response.citations),
    )


def _search_state(search: Search) -> SearchState:
    found = [SourceLink(str(page.get("url") or ""), str(page.get("title") or "")) for page in search.sources]
    return SearchState(list(search.queries), found, search.error or "", on_google=bool(search.suggestions))


def _sources(citations: Sequence[Citation]) -> list[SourceLink]:
    pages = {page.url: SourceLink(page.url, page.title) for page in cited_pages(citations)}
    for citation in citations:
        if citation.end is not None:
            pages[citation.url].ends.append(citation.end)
    return list(pages.values())


def history_of(messages: Sequence[Message]) -> list[tuple[str, str]]:
    """The speaker and text of each message before the last prompt."""
    prompts = (
        at for at, message in enumerate(messages) if message.role == "user" and not _has_results(message)
    )
    return [(_speaker(message), _summary(message)) for message in messages[: max(prompts, default=0)]]


def _has_results(message: Message) -> bool:
    return any(isinstance(part, ToolResult) for part in message.content)


def _speaker(message: Message) -> str:
    return (
        "Tool" if _has_results(message) else {"user": "You", "assistant": "Model"}.get(message.role, "System")
    )


def _summary(message: Message) -> str:
    parts = []
    for part in message.content:
        if isinstance(part, Text | ToolResult):
            parts.append(part.text)
        elif isinstance(part, ToolCall):
            parts.append(f"[called {part.name}]")
        elif isinstance(part, Media):
            parts.append(f"[{part.name or type(part).__name__.lower()}]")
    return " ".join(parts)


def _call_state(use: ToolUse) -> CallState:
    call, result = use.call, use.result
    whole = call.unparsed is None
    return CallState(
        name=call.name,
        arguments=json.dumps(call.arguments, ensure_ascii=False, default=str)
        if whole
        else call.unparsed or "",
        status=CALL_STATUS[use.status],
        result=result.text if result else "",
        images=_pictures(result.content) if result else [],
        duration=use.duration_s,
        rescued=call.rescued,
        cut=use.cut,
    )


def _pictures(content: Iterable[Content]) -> list[bytes]:
    return [part.data for part in content if isinstance(part, Image) and part.data]


def progress_state(progress: events.Progress | None) -> Progress | None:
    if progress is None or not progress.total:
        return Progress(progress.message) if progress else None
    fraction = progress.done / progress.total
    return Progress(f"{progress.message}: {fraction:.0%}", fraction)


def download_view(progress: events.Progress) -> View:
    return progress_view(progress_state(progress))
