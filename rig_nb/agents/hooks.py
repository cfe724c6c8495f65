"""Watching and steering a run from outside."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.messages import ToolCall, ToolResult
from rig_nb_providers.types.request import CompletionRequest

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
        """Before each request, replayed ones too. What is returned is sent, and is the store's key."""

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


async def call_hook(hook: Hook, point: str, *arguments: Any) -> Any:
    method = getattr(hook, point, None)
    return None if method is None else await on_caller(partial(method, *arguments))
