"""What is asked of a model."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Literal, get_args

from .base_errors import InputError
from .messages import Document, Json, Media, Message, ToolResult
from .response import CompletionResponse

type Effort = Literal["off", "low", "medium", "high"]
TOOL_MODES = ("auto", "none", "required")
MAX_PAUSES = 10  # how often one turn may be resumed
_ONLY_MESSAGES = {Message}
_TOOL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")


class JsonSchema(dict[str, Any]):
    """A private copy of a JSON Schema, which remembers its translations: a job adapts it once, not per row."""

    def __init__(self, schema: Json) -> None:
        super().__init__(schema)
        self._adapted: dict[Callable[[Json], Any], Any] = {}

    @classmethod
    def of(cls, schema: Any) -> JsonSchema:
        if isinstance(schema, cls):
            return schema
        if hasattr(schema, "model_json_schema"):
            schema = schema.model_json_schema()
        if not isinstance(schema, dict):
            raise InputError(f"Expected a JSON Schema as a dict, not {type(schema).__name__}.")
        try:
            return cls(json.loads(json.dumps(schema, allow_nan=False)))
        except (TypeError, ValueError, RecursionError) as error:
            raise InputError(f"The schema is not valid JSON: {error}.") from None

    def adapted[T](self, adapt: Callable[[Json], T]) -> T:
        """`adapt(self)`, worked out once. `adapt` must not change its argument."""
        if adapt not in self._adapted:
            self._adapted[adapt] = adapt(self)
        result: T = self._adapted[adapt]
        return result


@dataclass(slots=True, init=False)
class ToolDefinition:
    """A tool as a model sees it: its name, what it does, and a JSON Schema of its arguments."""

    name: str
    description: str
    parameters: JsonSchema

    def __init__(self, name: str, description: str = "", parameters: Json | None = None) -> None:
        if not _TOOL_NAME.fullmatch(name):
            raise InputError(f"A tool's name is up to 64 ASCII letters, digits, _ or -, not {name!r}.")
        self.name, self.description = name, description
        self.parameters = JsonSchema.of(parameters or {"type": "object", "properties": {}})


@dataclass(slots=True)
class CompletionRequest:
    """One request, checked on construction.

    `tool_choice` is "auto", "none", "required" or a tool's name. `additional_params` is merged into the
    provider's request body. `reuse_prefix` says that all before the last message will be sent again,
    so a provider whose prompt cache must be asked for should be asked. With `shared_messages`, only that many
    leading messages will be, as in a job. `search` lets the model search the web.

    `added` names those of "max_tokens", "temperature", "reasoning" and "tool_choice" that we chose and the
    user did not. Only these may be lowered or left out when a server refuses them. `resumes` is set by `resumed`.
    """

    messages: Sequence[Message]
    documents: Sequence[Media | str] = ()
    tools: Sequence[ToolDefinition] = ()
    tool_choice: str | None = None
    temperature: float | None = None
    max_tokens: int | None = None
    output_schema: Json | None = None
    reasoning: Effort | None = None
    additional_params: Json = field(default_factory=dict)
    reuse_prefix: bool = False
    _: KW_ONLY
    shared_messages: int | None = None
    search: bool = False
    added: frozenset[str] = frozenset()
    resumes: bool = False

    def __post_init__(self) -> None:
        messages = self.messages
        if not isinstance(messages, (list, tuple)) or {*map(type, messages)} != _ONLY_MESSAGES:
            raise InputError("A request needs a list of messages, such as [Message.user('Hi')].")
        if messages[-1].role == "system" and all(message.role == "system" for message in messages):
            raise InputError("A request needs a user message as well as system text.")
        if self.tools or self.tool_choice:
            self._check_tools()
        if self.output_schema is not None and type(self.output_schema) is not JsonSchema:
            self.output_schema = JsonSchema.of(self.output_schema)
        check_settings(self.temperature, self.max_tokens, self.reasoning)

    def _check_tools(self) -> None:
        self.tools = [ToolDefinition(**tool) if isinstance(tool, dict) else tool for tool in self.tools]
        if not all(isinstance(tool, ToolDefinition) for tool in self.tools):
            raise InputError("A request's tools are ToolDefinitions. To offer functions, use rig.prompt.")
        names = [tool.name for tool in self.tools]
        if len(set(names)) < len(names):
            raise InputError(f"Two tools are named {max(names, key=names.count)!r}.")
        if self.tool_choice == "required" and not names:
            raise InputError("tool_choice is 'required', but there are no tools.")
        if self.tool_choice not in (None, *TOOL_MODES, *names):
            choices = ", ".join([*TOOL_MODES, *names])
            raise InputError(f"tool_choice is one of {choices}; not {self.tool_choice!r}.")

    def with_last(self, message: Message) -> CompletionRequest:
        """A copy with another last message. It is quick, as the rest has been checked already."""
        new = object.__new__(CompletionRequest)
        new.messages = [*self.messages[:-1], message]
        new.documents, new.tools, new.tool_choice = self.documents, self.tools, self.tool_choice
        new.temperature, new.max_tokens, new.reasoning = self.temperature, self.max_tokens, self.reasoning
        new.output_schema, new.additional_params = self.output_schema, self.additional_params
        new.reuse_prefix, new.shared_messages = self.reuse_prefix, self.shared_messages
        new.search, new.added, new.resumes = self.search, self.added, self.resumes
        return new

    def resumed(self, paused: CompletionResponse) -> CompletionRequest:
        """The request that has the model go on with its paused answer to this one."""
        return replace(self, messages=[*self.messages, paused.message], resumes=True)

    @property
    def schema(self) -> JsonSchema | None:
        return None if self.output_schema is None else JsonSchema.of(self.output_schema)

    @property
    def conversation(self) -> Sequence[Message]:
        """The messages to send: documents lead the first user message, where a prompt cache can hold them."""
        if not self.documents:
            return self.messages
        documents = [item if isinstance(item, Media) else Document.from_text(item) for item in self.documents]
        messages = list(self.messages)
        at = next(index for index, message in enumerate(messages) if message.role != "system")
        first = messages[at]
        if first.role == "user" and ToolResult not in map(type, first.content):
            messages[at] = Message.user(documents, first.content)
        else:
            messages.insert(at, Message.user(documents))
        return messages


_EFFORTS = get_args(Effort.__value__)


def check_settings(temperature: Any, max_tokens: Any, reasoning: Any) -> None:
    if temperature is not None and not (isinstance(temperature, (float, int)) and 0 <= temperature <= 2):
        raise InputError(f"temperature is a number from 0 to 2, not {temperature!r}.")
    if max_tokens is not None and not (type(max_tokens) is int and max_tokens > 0):
        raise InputError(f"max_tokens is a whole number above 0, not {max_tokens!r}.")
    if reasoning is not None and reasoning not in _EFFORTS:
        raise InputError(f"reasoning is off, low, medium or high, not {reasoning!r}.")
