"""Watching and steering a run from outside."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.messages import ToolCall, ToolResult
from rig_nb_providers.types.request import CompletionRequest, JsonSchema, ToolDefinition

from ..results.turn import Turn
from ..runtime.caller import on_caller

_POINTS = ("on_request", "on_turn", "on_tool_call", "on_tool_result")


class Stop(Exception):
    """Raised by a hook or a tool to end the run. The run is returned, with the status "stopped"."""


@dataclass(slots=True)
class Skip:
    """Returned by `on_tool_call`: the tool does not run, and the model is told `reason`."""

    reason: str = "This call was skipped."


class Hook:
    """Override any of these, sync or async. Returning None changes nothing. Hooks run in the order given."""

    def on_request(self, request: CompletionRequest) -> CompletionRequest | None:
        """Before each request, replayed ones too. What is returned is sent, and its changes are part of the key."""

    def on_turn(self, turn: Turn) -> None:
        """After each answer of the model."""

    def on_tool_call(self, call: ToolCall) -> ToolCall | Skip | None:
        """Before a tool runs."""

    def on_tool_result(self, call: ToolCall, result: ToolResult) -> Any:
        """After a tool ran. Any other value than None is what the model gets instead."""


def checked(hooks: Sequence[Hook]) -> Sequence[Hook]:
    for hook in hooks:
        if isinstance(hook, type) or not any(hasattr(hook, point) for point in _POINTS):
            raise InputError(
                f"A hook is an object with any of the methods {', '.join(_POINTS)}; not {hook!r}."
            )
    return hooks


def sees_requests(hook: Hook) -> bool:
    """Whether it has an `on_request` of its own, without which it cannot change a key."""
    method = getattr(hook, "on_request", None)
    return method is not None and getattr(method, "__func__", None) is not Hook.on_request


async def call_hook(hook: Hook, point: str, *arguments: Any) -> Any:
    method = getattr(hook, point, None)
    return None if method is None else await on_caller(partial(method, *arguments))


_KEYED = ["messages", "documents", "tools", "tool_choice", "temperature", "max_tokens", "output_schema"]
_KEYED += ["reasoning", "additional_params", "search"]
type Edit = Callable[[CompletionRequest], CompletionRequest]


async def through_hooks(
    hooks: Sequence[Hook], request: CompletionRequest
) -> tuple[CompletionRequest, Edit | None]:
    """The request that the hooks want sent and, if they changed it, a function that makes the same changes to
    another form of it. So a key has their changes, and none of our own choices that they left alone."""
    hooked = request
    for hook in hooks:
        if sees_requests(hook):
            hooked = copy.deepcopy(hooked)  # a hook may change it in place; the history must not follow
            hooked = await call_hook(hook, "on_request", hooked) or hooked
    changes = {
        name: getattr(hooked, name) for name in _KEYED if getattr(hooked, name) != getattr(request, name)
    }
    if not changes:
        return request, None
    # A schema remembers its translations, so one that may have been changed in place is made anew.
    if changes.get("output_schema") is not None:
        changes["output_schema"] = JsonSchema.of(dict(changes["output_schema"]))
    if "tools" in changes:
        tools = replace(hooked).tools
        changes["tools"] = [
            ToolDefinition(tool.name, tool.description, dict(tool.parameters)) for tool in tools
        ]
    first = request.messages[0]
    kept_system = first.role == "system" and first in hooked.messages[:1]

    def edit(other: CompletionRequest) -> CompletionRequest:
        if "messages" in changes and kept_system:
            system = [message for message in other.messages[:1] if message.role == "system"]
            return replace(other, **{**changes, "messages": [*system, *hooked.messages[1:]]})
        return replace(other, **changes)

    return replace(request, **changes, added=request.added.difference(changes)), edit
