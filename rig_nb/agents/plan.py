"""The constant part of a run's requests, and how a typed answer is asked for."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from rig_nb_providers.types.info import ModelInfo
from rig_nb_providers.types.messages import Json, Media, Message, from_data, to_data
from rig_nb_providers.types.request import CompletionRequest, Effort, JsonSchema, ToolDefinition

from ..store.keys import Keys

type OutputMode = Literal["native", "tool", "prompt"]
MAX_TURNS = 10
ANY_ROW = [Message.user("")]
_ADDED: dict[tuple[bool, bool], frozenset[str]] = {
    (False, False): frozenset(),
    (True, False): frozenset({"max_tokens"}),
    (False, True): frozenset({"temperature"}),
    (True, True): frozenset({"max_tokens", "temperature"}),
}


@dataclass(slots=True)
class _ConstantPart:
    """What a plan's requests share, for one model, on the opening turn or after it."""

    info: ModelInfo
    opening: bool
    prefix: list[Message]
    tools: Sequence[ToolDefinition]
    choice: str | None
    schema: JsonSchema | None
    added: frozenset[str]
    like: CompletionRequest | None = None  # a request with one message of its own, to copy


@dataclass(slots=True)
class Plan:
    """`described` says that `system` already explains the schema. With `own_cap`, `max_tokens` is our
    choice and not the user's, so an answer that it cuts short may be asked for again with more room.
    `own_temperature` says the same of `temperature`, and `reuse_prefix` that many rows share this plan."""

    system: str | None = None
    examples: Sequence[Message] = ()
    documents: Sequence[Media] = ()
    tools: Sequence[ToolDefinition] = ()
    tool_choice: str | None = None
    schema: JsonSchema | None = None
    described: bool = False
    temperature: float | None = None
    max_tokens: int | None = None
    own_cap: bool = False
    reasoning: Effort | None = None
    params: Json = field(default_factory=dict)
    max_turns: int = MAX_TURNS
    reuse_prefix: bool = False
    own_temperature: bool = False
    search: bool = False
    schema_v1: Json | None = (
        None  # the schema as version 1 of the store's format keyed it, where that differs
    )
    _constant: _ConstantPart | None = field(default=None, init=False, repr=False, compare=False)
    _keys: tuple[str, Keys] | None = field(default=None, init=False, repr=False, compare=False)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy leaves out what is only remembered."""
        return Plan, tuple(getattr(self, item.name) for item in fields(self) if item.init)

    @property
    def output_tool(self) -> str:
        name, taken = "final_answer", {tool.name for tool in self.tools}
        while name in taken:
            name += "_"
        return name

    def output_mode(self, info: ModelInfo) -> OutputMode:
        forbidden = self.tool_choice == "none"
        if info.schema is not False and (not self.tools or info.schema_with_tools or forbidden):
            return "native"
        takes_tools = info.tools or (info.tools is None and self.tools)
        return "tool" if takes_tools and not forbidden else "prompt"

    def as_chosen(self, messages: Sequence[Message], *, opening: bool) -> CompletionRequest:
        """The request with nothing of ours in it, which is what its key is made from."""
        return CompletionRequest(
            messages=[*self._prefix(self.system), *messages],
            documents=self.documents,
            tools=self.tools,
            tool_choice=self._choice(opening),
            temperature=None if self.own_temperature else self.temperature,
            max_tokens=None if self.own_cap else self.max_tokens,
            output_schema=self.schema,
            reasoning=self.reasoning,
            additional_params=self.params,
            search=self.search,
        )

    def keys(self, identity: str) -> Keys:
        """For opening requests that have one message of their own."""
        if self._keys is None or self._keys[0] != identity:
            self._keys = identity, Keys.like(identity, self.as_chosen(ANY_ROW, opening=True))
        return self._keys[1]

    def _prefix(self, system: str | None) -> list[Message]:
        return [Message("system", system), *self.examples] if system else [*self.examples]

    def _choice(self, opening: bool) -> str | None:
        """A forced call binds the opening turn only, or the model could never answer."""
        return self.tool_choice if opening or self.tool_choice == "none" else None

    def request(
        self, info: ModelInfo, messages: Sequence[Message], *, opening: bool, max_tokens: int | None
    ) -> CompletionRequest:
        """The request as it is sent to a model that can do what `info` says."""
        constant = self._constant
        if constant is None or constant.info is not info or constant.opening != opening:
            constant = self._constant = self._constant_part(info, opening)
        if len(messages) != 1:
            return self._request(constant, messages, max_tokens)
        if not (like := constant.like) or like.max_tokens != max_tokens:
            like = constant.like = self._request(constant, ANY_ROW, max_tokens)
        return like.with_last(messages[0])

    def _request(
        self, constant: _ConstantPart, messages: Sequence[Message], max_tokens: int | None
    ) -> CompletionRequest:
        return CompletionRequest(
            [*constant.prefix, *messages],
            self.documents,
            constant.tools,
            constant.choice,
            self.temperature,
            max_tokens,
            constant.schema,
            self.reasoning,
            self.params,
            self.reuse_prefix or len(messages) > 1,
            shared_messages=len(constant.prefix) if self.reuse_prefix else None,
            search=self.search,
            added=constant.added,
        )

    def _constant_part(self, info: ModelInfo, opening: bool) -> _ConstantPart:
        choice, added = self._choice(opening), _ADDED[self.own_cap, self.own_temperature]
        system, tools, native = self.system, self.tools, None
        if self.schema is not None:
            mode = self.output_mode(info)
            if mode == "tool":
                tools = [*tools, ToolDefinition(self.output_tool, "Give your final answer.", self.schema)]
                system = _joined(system, f"Give your final answer by calling {self.output_tool}.")
                # Several providers switch reasoning off when a call is forced.
                may_force = info.tool_choice is not False and self.reasoning in (None, "off")
                if may_force and choice in (None, "auto"):
                    choice, added = "required", added | {"tool_choice"}
            elif mode == "native":
                native = self.schema
            # Many servers enforce a schema without showing it to the model.
            unseen = mode == "native" and not self.described and not info.shows_schema
            if mode == "prompt" or unseen:
                system = _joined(system, self.schema.adapted(describe))
        return _ConstantPart(info, opening, self._prefix(system), tools, choice, native, added)

    def to_data(self) -> Json:
        data = {item.name: getattr(self, item.name) for item in fields(self) if item.init}
        data["examples"] = [to_data(message) for message in self.examples]
        data["documents"] = [to_data(document) for document in self.documents]
        data["tools"] = [[tool.name, tool.description, dict(tool.parameters)] for tool in self.tools]
        data["schema"] = self.schema and dict(self.schema)
        return data

    @classmethod
    def from_data(cls, data: Json) -> Plan:
        plan = cls(**data)
        plan.examples = [from_data(message) for message in data["examples"]]
        plan.documents = [from_data(document) for document in data["documents"]]
        plan.tools = [ToolDefinition(*tool) for tool in data["tools"]]
        plan.schema = JsonSchema.of(data["schema"]) if data["schema"] else None
        return plan


def describe(schema: Json) -> str:
    written = json.dumps(schema, ensure_ascii=False)
    return f"Answer with one JSON object, and nothing else, that fits this JSON Schema:\n{written}"


def _joined(system: str | None, more: str) -> str:
    return f"{system}\n\n{more}" if system else more
