"""The constant part of a run's requests, and how a typed answer is asked for."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Literal

from rig_nb_providers.types.info import FREE, ModelInfo
from rig_nb_providers.types.messages import Json, Media, Message, from_data, to_data
from rig_nb_providers.types.request import CompletionRequest, Effort, JsonSchema, ToolDefinition

OutputMode = Literal["native", "tool", "prompt"]
MAX_TURNS = 10


@dataclass(slots=True)
class Plan:
    """`described` says that `system` already explains the schema. With `own_cap`, `max_tokens` is our
    choice and not the user's, so an answer that it cuts short may be asked for again with more room."""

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

    def request(
        self, info: ModelInfo, messages: Sequence[Message], *, opening: bool, max_tokens: int | None
    ) -> CompletionRequest:
        # A forced call binds the opening turn only, or the model could never answer.
        choice = self.tool_choice if opening or self.tool_choice == "none" else None
        system, tools, native = self.system, self.tools, None
        if self.schema is not None:
            mode = self.output_mode(info)
            if mode == "tool":
                tools = [*tools, ToolDefinition(self.output_tool, "Give your final answer.", self.schema)]
                system = _joined(system, f"Give your final answer by calling {self.output_tool}.")
                # Several providers switch reasoning off when a call is forced.
                may_force = info.tool_choice is not False and self.reasoning in (None, "off")
                if may_force and choice in (None, "auto"):
                    choice = "required"
            elif mode == "native":
                native = self.schema
            # Servers on the user's machine enforce a schema without showing it to the model.
            unseen = mode == "native" and not self.described and (info.schema is None or info.prices == FREE)
            if mode == "prompt" or unseen:
                system = _joined(system, self.schema.adapted(describe))
        return CompletionRequest(
            [Message("system", system), *self.examples, *messages] if system else [*self.examples, *messages],
            self.documents,
            tools,
            choice,
            self.temperature,
            max_tokens,
            native,
            self.reasoning,
            self.params,
            self.reuse_prefix or len(messages) > 1,
        )

    def to_data(self) -> Json:
        data = {item.name: getattr(self, item.name) for item in fields(self)}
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
    return f"Answer with one JSON object, and nothing else, that fits this JSON Schema:\n{json.dumps(schema)}"


def _joined(system: str | None, more: str) -> str:
    return f"{system}\n\n{more}" if system else more
