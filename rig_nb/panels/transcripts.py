"""Earlier exchanges, from their messages or from the run log, as the states that show them."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

from rig_nb_providers.types.messages import Media, Message, ToolCall, ToolResult
from rig_nb_providers.types.response import CompletionResponse, Usage
from rig_nb_widgets.panels.chat import ChatMessage, Upload
from rig_nb_widgets.state import AnswerState

from ..results.run import Run
from ..results.tables import USAGE
from ..results.turn import ToolUse, Turn


def exchanges_in(messages: Sequence[Message]) -> list[list[Message]]:
    """Each of the user's own messages, with all that answered it."""
    exchanges: list[list[Message]] = []
    for message in messages:
        if message.role == "user" and not any(isinstance(part, ToolResult) for part in message.content):
            exchanges.append([])
        if exchanges:
            exchanges[-1].append(message)
    return exchanges


def exchange_state(exchange: Sequence[Message]) -> tuple[ChatMessage, AnswerState]:
    question = exchange[0]
    results = {p.call_id: p for message in exchange for p in message.content if isinstance(p, ToolResult)}
    run = Run(model="", status="ok")
    for message in exchange:
        if message.role == "assistant":
            turn = Turn(model="", response=CompletionResponse(message.content), cost_usd=None, latency_s=0.0)
            for call in turn.tool_calls:
                result = results.get(call.id)
                turn.tools += (ToolUse(call, "ok" if result and not result.is_error else "error", result),)
            run.turns.append(turn)
    answer = run.view()
    for state in (answer, *answer.turns):  # messages do not say what they took
        state.usage = state.cost = state.latency = None  # type: ignore[attr-defined]
    files = [Upload(p.name or type(p).__name__, b"") for p in question.content if isinstance(p, Media)]
    return ChatMessage(question.text, "", tuple(files)), answer


def logged_state(entry: Mapping[Any, Any], turns: Sequence[Mapping[Any, Any]]) -> AnswerState:
    """A run from its row in the log and those of its turns, in which a missing value is None."""
    run = Run(model=entry["model"], status="interrupted" if entry["status"] == "interrupted" else "ok")
    for row in turns:
        usage = Usage(**{name: row[name] for name in USAGE})
        turn = Turn(
            model=row["model"],
            response=CompletionResponse(usage=usage),
            cost_usd=row["cost_usd"],
            latency_s=row["latency_s"],
        )
        turn.tools = tuple(map(_logged_use, json.loads(row["tool_calls"] or "[]")))
        run.turns.append(turn)
    answer = run.view()
    for state, row in zip(answer.turns, turns, strict=True):
        state.reasoning, state.text, state.finish_reason = row["reasoning"], row["text"], row["finish_reason"]
    answer.latency = entry["latency_s"] if turns else None
    if entry["error"]:
        answer.status, answer.error = "failed", entry["error"]
    if entry["cached"]:
        answer.notes.append("Replayed from the store.")
    if entry["status"] == "running":
        answer.notes.append("It had not ended when this was logged.")
    return answer


def _logged_use(use: Mapping[str, Any]) -> ToolUse:
    result = ToolResult("", use["name"], use["result"] or "")
    return ToolUse(ToolCall("", use["name"], use["arguments"]), use["status"], result, use["duration_s"])
