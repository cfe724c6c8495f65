"""Runs and comparisons, as the states that show them. A run may be changing on another thread meanwhile."""

from __future__ import annotations

import json
from datetime import datetime
from time import perf_counter
from typing import TYPE_CHECKING

from rig_nb_providers.types import events
from rig_nb_providers.types.messages import Content, Image
from rig_nb_widgets.answer import progress_view
from rig_nb_widgets.elements import View
from rig_nb_widgets.state import (
    AnswerState,
    AnswerStatus,
    CallState,
    CallStatus,
    ComparisonState,
    Progress,
    TurnState,
)
from rig_nb_widgets.views import render

from ..results.run import Run, ToolUse, Turn

if TYPE_CHECKING:
    from collections.abc import Iterable

    from ..api.compare import Comparison

_ANSWER_STATUS: dict[str, AnswerStatus] = {
    "running": "running",
    "failed": "failed",
    "interrupted": "interrupted",
}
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


def answer_state(run: Run) -> AnswerState:
    turns = list(run.turns)
    state = AnswerState(
        run.model,
        _ANSWER_STATUS.get(run.status, "done"),
        str(run.error or ""),
        [*run.notes, *_remarks(turns)],
        turns=[_turn_state(turn) for turn in turns],
        prompt=run.prompt,
    )
    if turns:
        state.usage, state.cost, state.latency = run.usage, run.cost_usd, run.latency_s
    if draft := run.draft:
        if draft.text or draft.reasoning:
            state.turns.append(TurnState(draft.model, "".join(draft.reasoning), "".join(draft.text)))
        state.progress = Progress(draft.retrying) if draft.retrying else progress_state(draft.progress)
        state.latency = (state.latency or 0) + perf_counter() - draft.started
    if run.schema is not None:
        for turn in state.turns:
            if turn.text.lstrip().startswith("{"):
                turn.text = f"````json\n{turn.text}\n````"
        if run.status == "ok":
            state.value = _indented(run.text)
    return state


def _remarks(turns: list[Turn]) -> list[str]:
    dropped = {name for turn in turns for name in turn.response.dropped}
    remarks = [dropped_note(dropped)] if dropped else []
    return remarks + [f"Asked again: {turn.rejected}" for turn in turns[:-1] if turn.rejected]


def dropped_note(settings: set[str]) -> str:
    return f"Left out or adapted, as this model does not take it as given: {', '.join(sorted(settings))}"


def _indented(text: str) -> str:
    try:
        return json.dumps(json.loads(text), indent=2, ensure_ascii=False)
    except ValueError:
        return text


def _turn_state(turn: Turn) -> TurnState:
    return TurnState(
        turn.model,
        turn.reasoning,
        turn.text,
        _pictures(turn.response.content),
        [_call_state(use) for use in turn.tools],
        turn.usage,
        turn.cost_usd,
        turn.latency_s,
        turn.finish_reason,
        None if turn.stored_at is None else datetime.fromtimestamp(turn.stored_at),
    )


def _call_state(use: ToolUse) -> CallState:
    call, result = use.call, use.result
    return CallState(
        call.name,
        json.dumps(call.arguments, ensure_ascii=False, default=str)
        if call.unparsed is None
        else call.unparsed,
        CALL_STATUS[use.status],
        result.text if result else "",
        _pictures(result.content) if result else [],
        use.duration_s,
        call.rescued,
        use.cut,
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


def comparison_state(comparison: Comparison) -> ComparisonState:
    sampled = any(entry.sample > 1 for entry in comparison.entries)
    answers = [answer_state(entry.run) for entry in comparison.entries]
    for answer, entry in zip(answers, comparison.entries, strict=True):
        answer.model, answer.label = entry.model, f"sample {entry.sample}" if sampled else ""
    return ComparisonState(answers, comparison.notes)


def run_bundle(run: Run) -> dict[str, str]:
    return render(answer_state(run))._repr_mimebundle_()


def comparison_bundle(comparison: Comparison) -> dict[str, str]:
    return render(comparison_state(comparison))._repr_mimebundle_()
