"""The turn loop: a state machine that decides the next step and does no I/O.

    CallModel ── answered ──▶ Finish
       ▲  │ └─── answered (a bad typed answer) ──▶ CallModel
       │  ▼
    CallTools ── resolved

Between any two steps it can be turned into JSON values and carried on elsewhere.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.info import ModelInfo
from rig_nb_providers.types.messages import (
    Content,
    Json,
    Media,
    Message,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    from_data,
    text_of,
    to_data,
)
from rig_nb_providers.types.request import CompletionRequest
from rig_nb_providers.types.response import CompletionResponse

from ..errors import InvalidOutput, TurnLimitExceeded
from ..schemas.invalid import InvalidAnswer
from .plan import Plan, describe
from .text_tool_calls import printed_call

type Step = Literal["call_model", "call_tools", "finish"]
type Check = Callable[[str, bool], Any]
"""From an answer's text, and whether this is its last chance, to its value. Raises InvalidAnswer."""

MAX_REASKS = 2
_STATE_VERSION = 1
_SURELY_COUNTED = 64  # a smaller count of output tokens may be a placeholder


@dataclass(slots=True)
class Verdict:
    """What the loop made of an answer: the content that it kept, or why it did not."""

    content: Sequence[Content]
    rejected: str | None = None


class Loop:
    """`messages` holds only what is committed. A rejected answer and its correction are sent along until
    a good one comes, and are then forgotten, so a replay of the good one leads to the same history."""

    step: Step = "call_model"
    calls: Sequence[ToolCall] = ()
    value: Any = None
    turns = _reasks = 0
    _opening, _at_model_limit = True, False
    _aside: Sequence[Message] = ()

    def __init__(self, plan: Plan, messages: list[Message], check: Check | None = None) -> None:
        self.plan, self.messages, self._check = plan, messages, check
        self.max_tokens = plan.max_tokens
        self._results: dict[int, ToolResult] = {}

    def request(self, info: ModelInfo) -> CompletionRequest:
        """The next request, for a model that can do what `info` says."""
        if self.turns >= self.plan.max_turns:
            raise TurnLimitExceeded(
                f"The model had not finished after {self.turns} turns. Raise max_turns (--max-turns) to let it."
            )
        cap = self.max_tokens
        if cap and self.plan.own_cap and info.output_tokens:
            cap, self._at_model_limit = min(cap, info.output_tokens), cap >= info.output_tokens
        messages = [*self.messages, *self._aside] if self._aside else self.messages
        return self.plan.request(info, messages, opening=self._opening, max_tokens=cap)

    def answered(self, response: CompletionResponse) -> Verdict:
        self.turns += 1
        last_chance = self._reasks >= MAX_REASKS or self.turns >= self.plan.max_turns
        content, calls = self._read(response)
        try:
            self._accept(content, calls, response, last_chance)
        except InvalidAnswer as error:
            self._ask_again(content, response, str(error), last_chance)
            return Verdict(content, str(error))
        return Verdict(content)

    def replayed(self, response: CompletionResponse) -> bool:
        """Take a stored answer, unless it no longer passes. Then nothing changes."""
        try:
            self._accept(*self._read(response), response, True)
        except InvalidAnswer:
            return False
        self.turns += 1
        return True

    def _read(self, response: CompletionResponse) -> tuple[Sequence[Content], list[ToolCall]]:
        """An answer's content and the calls to run. A call of the output tool becomes the answer's text."""
        content, plan = response.content, self.plan
        if response.finish_reason == "stop" and not plan.tools and len(content) == 1:
            return content, []
        calls = response.tool_calls
        thoughts = [part for part in content if isinstance(part, Reasoning)]
        if not calls and plan.tools and plan.tool_choice != "none":
            offered = [tool.name for tool in plan.tools] + ([plan.output_tool] if plan.schema else [])
            if call := printed_call(response.text, offered, f"call_text_{len(self.messages)}"):
                content, calls = (*thoughts, call), [call]
        if calls and response.finish_reason == "length" and calls[-1].unparsed is None:
            # Some providers close the JSON of a call that they cut off, so that it looks whole.
            cut = replace(calls[-1], unparsed=json.dumps(calls[-1].arguments))
            content = tuple(cut if part is calls[-1] else part for part in content)
            calls[-1] = cut
        if plan.schema is not None and calls and all(call.name == plan.output_tool for call in calls):
            given = calls[0]
            text = (
                json.dumps(given.arguments, ensure_ascii=False) if given.unparsed is None else given.unparsed
            )
            return (*thoughts, Text(text)), []
        return content, calls

    def _accept(
        self,
        content: Sequence[Content],
        calls: list[ToolCall],
        response: CompletionResponse,
        last_chance: bool,
    ) -> None:
        if calls:
            self.step, self.calls, self._opening = "call_tools", calls, False
        else:
            truncated = response.finish_reason == "length"
            text = text_of(content)
            if truncated and self._check:
                raise InvalidAnswer("the answer was cut off at the output limit")
            if not text.strip() and not any(isinstance(part, Media) for part in content):
                raise InvalidAnswer("the answer was empty")
            if self._check:
                self.value = self._check(text, last_chance)
            self.step = "finish"
        self.messages.append(Message("assistant", content))
        self._aside, self._reasks = (), 0

    def _ask_again(
        self, content: Sequence[Content], response: CompletionResponse, why: str, last: bool
    ) -> None:
        if response.finish_reason == "length":
            # More room helps only if it was our own cap that the answer ran into.
            written, cap = response.usage.output_tokens, self.max_tokens or 0
            if self.plan.own_cap and (self._at_model_limit or _SURELY_COUNTED <= written < cap / 2):
                raise InvalidOutput(
                    "The answer was cut off at the most that this model writes. Ask for less at once."
                )
            if last or not (self.plan.own_cap and cap):
                when = "" if text_of(content).strip() else ", before any answer came"
                raise InvalidOutput(
                    f"The answer was cut off at the output limit{when}. Raise max_tokens (--max-tokens)."
                )
            self.max_tokens = cap * 4
        elif last:
            raise InvalidOutput(f"No valid answer in {self._reasks + 1} attempts. The last: {why}")
        elif self.plan.schema is not None:
            correction = f"That answer cannot be used: {why}\n{self.plan.schema.adapted(describe)}"
            self._aside = (Message.assistant(text_of(content) or "(no answer)"), Message.user(correction))
        self._reasks += 1

    @property
    def open_calls(self) -> list[tuple[int, ToolCall]]:
        """The calls that still need a result, by position: some servers give several calls one id."""
        return [(position, call) for position, call in enumerate(self.calls) if position not in self._results]

    def resolved(self, position: int, result: ToolResult) -> None:
        self._results[position] = result
        if len(self._results) == len(self.calls):
            self.messages.append(Message("user", [self._results[index] for index in sorted(self._results)]))
            self.step, self.calls, self._results = "call_model", (), {}

    def abandon(self, why: str) -> None:
        """End early, with a history that every provider takes: each call has its result, then an answer."""
        for position, call in self.open_calls:
            self.resolved(position, ToolResult(call.id, call.name, f"No result: {why}.", is_error=True))
        if self.step != "finish":
            self.messages.append(Message.assistant(f"(No answer: {why}.)"))
        self.step = "finish"

    @property
    def has_committed(self) -> bool:
        """Whether any answer of the model has entered the history."""
        return self.step == "finish" or not self._opening

    def to_data(self) -> Json:
        return {
            "version": _STATE_VERSION,
            "plan": self.plan.to_data(),
            "messages": [to_data(message) for message in self.messages],
            "aside": [to_data(message) for message in self._aside],
            "results": [[position, to_data(result)] for position, result in self._results.items()],
            "progress": [self.step, self.turns, self._reasks, self._opening, self.max_tokens],
        }

    @classmethod
    def from_data(cls, data: Json, check: Check | None = None) -> Loop:
        if data.get("version") != _STATE_VERSION:
            raise InputError("This is not the state of a run, or it was saved by another release of rig-nb.")
        loop = cls(Plan.from_data(data["plan"]), [from_data(message) for message in data["messages"]], check)
        loop.step, loop.turns, loop._reasks, loop._opening, loop.max_tokens = data["progress"]
        loop._aside = [from_data(message) for message in data["aside"]]
        loop._results = {position: from_data(result) for position, result in data["results"]}
        if loop.step == "call_tools":
            loop.calls = [part for part in loop.messages[-1].content if isinstance(part, ToolCall)]
        elif loop.step == "finish" and check:
            loop.value = check(loop.messages[-1].text, True)
        return loop
