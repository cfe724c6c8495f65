"""Turns, tool calls and waits, as the states that the widgets draw."""

from __future__ import annotations

import json
from collections.abc import Iterable
from datetime import datetime

from rig_nb_providers.types import events
from rig_nb_providers.types.messages import Content, Image
from rig_nb_widgets.answer import progress_view
from rig_nb_widgets.elements import View
from rig_nb_widgets.state import (
    CallState,
    CallStatus,
    Progress,
    TurnState,
)

from .turn import ToolUse, Turn

CALL_STATUS: dict[str, CallStatus] = {
    "queued": "running",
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
    )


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
