"""Earlier exchanges, from their messages or from the run log, as the states that show them."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

from rig_nb_providers.types.messages import Json, Media, Message, ToolCall, ToolResult, from_data, to_data
from rig_nb_providers.types.response import CompletionResponse, Usage
from rig_nb_widgets.panels.chat import ChatMessage
from rig_nb_widgets.panels.uploader import Upload
from rig_nb_widgets.state import AnswerState

from ..results.run import Run
from ..results.tables import USAGE
from ..results.turn import ToolUse, Turn


@dataclass(frozen=True)
class Exchange:
    """A question and all that answered it, as messages in their stored form, and as they were shown.

    One that got no answer has only its question, and `is_kept` says that it is not in the conversation.
    """

    data: list[Json]
    answer: AnswerState
    is_kept: bool = True

    @classmethod
    def of(cls, messages: Sequence[Message], answer: AnswerState, *, is_kept: bool = True) -> Exchange:
        return cls([to_data(message) for message in messages], answer, is_kept)

    @cached_property
    def _messages(self) -> list[Message]:
        return [from_data(item) for item in self.data]

    @property
    def messages(self) -> list[Message]:
        """What it adds to the conversation."""
        return self._messages if self.is_kept else []

    @property
    def question(self) -> Message:
        return next((message for message in self._messages if message.role == "user"), self._messages[0])

    def asked(self) -> ChatMessage:
        files = (
            part.name or type(part).__name__ for part in self.question.content if isinstance(part, Media)
        )
        return ChatMessage(self.question.text, "", tuple(Upload(name, b"") for name in files))


def exchanges_in(messages: Sequence[Message]) -> list[Exchange]:
    """Each of the user's own messages, with all that answered it. The first also has any that precede it."""
    starts = [
        position
        for position, message in enumerate(messages)
        if message.role == "user" and not any(isinstance(part, ToolResult) for part in message.content)
    ]
    bounds = [0, *starts[1:], len(messages)] if messages else []
    return [Exchange.of(part, _answer_in(part)) for part in (messages[a:b] for a, b in pairwise(bounds))]


def _answer_in(exchange: Sequence[Message]) -> AnswerState:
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
    return answer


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
