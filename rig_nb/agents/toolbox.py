"""Running a model's tool calls. Whatever goes wrong goes back to the model as a result."""

from __future__ import annotations

import asyncio
import copy
import inspect
import json
import re
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from time import perf_counter
from typing import Any, TypeAlias

from rig_nb_providers.types.messages import Media, ToolCall, ToolResult

from ..inputs.attachments import attachment, is_picture
from ..inputs.values import as_text
from ..results.turn import ToolStatus, ToolUse
from ..runtime import caller
from .hooks import Hook, Skip, Stop, call_hook
from .tools import BadArguments, Tool, ToolLike, by_name, definition_of

Approve: TypeAlias = bool | Callable[[ToolCall], bool | Awaitable[bool]]

MAX_RESULT_CHARACTERS = 40_000


class Toolbox:
    def __init__(self, tools: Iterable[ToolLike], hooks: Sequence[Hook], approve: Approve) -> None:
        self._tools, self._hooks, self._approve = by_name(tools), hooks, approve
        self.definitions = [definition_of(tool) for tool in self._tools.values()]

    async def use(self, use: ToolUse) -> None:
        """Give `use` its result, or the status "pending" if the call is the caller's to run."""
        call = use.call
        for hook in self._hooks:
            shown = copy.deepcopy(use.call)  # a hook may change it in place; the history must not follow
            changed = await call_hook(hook, "on_tool_call", shown) or shown
            if isinstance(changed, Skip):
                return _refuse(use, "skipped", changed.reason)
            use.call = ToolCall(call.id, changed.name, changed.arguments, call.unparsed, call.rescued)
        tool = self._tools.get(use.call.name)
        if tool is None:
            names = ", ".join(self._tools) or "none"
            return _refuse(
                use, "error", f"There is no tool {use.call.name!r} to run. The tools are: {names}."
            )
        if call.unparsed is not None:
            return _refuse(use, "error", "The call was not run: its arguments were cut off, or are not JSON.")
        try:
            # A copy, so that a tool which changes its arguments does not change the history.
            bound = tool.bind(copy.deepcopy(use.call.arguments)) if isinstance(tool, Tool) else None
        except BadArguments as error:
            return _refuse(use, "error", str(error))
        if self._approve and not await self._approved(use):
            return _refuse(use, "denied", "The user did not allow this call.")
        if bound is None or (isinstance(tool, Tool) and tool.external):
            use.status = "pending"
            return None
        use.status, started = "running", perf_counter()
        outcome = await caller.on_caller(partial(_attempt, bound, use))
        use.duration_s = perf_counter() - started
        return await self.finish(use, outcome)

    async def finish(self, use: ToolUse, result: ToolResult) -> None:
        use.result, use.status = result, "error" if result.is_error else "ok"
        for hook in self._hooks:
            changed = await call_hook(hook, "on_tool_result", use.call, use.result)
            if changed is not None:
                use.result = await caller.on_caller(partial(as_result, use, changed))

    async def _approved(self, use: ToolUse) -> bool:
        use.status = "asking"
        if callable(self._approve):
            return bool(await caller.on_caller(partial(self._approve, use.call)))
        # JSON escapes control characters, so that an argument cannot disguise the question.
        return bool(
            await caller.confirm(f"Run {use.call.name}({json.dumps(use.call.arguments, default=str)})?")
        )


def _refuse(use: ToolUse, status: ToolStatus, why: str) -> None:
    use.result, use.status = ToolResult(use.call.id, use.call.name, why, is_error=True), status


def _attempt(bound: Callable[[], Any], use: ToolUse) -> ToolResult | Awaitable[ToolResult]:
    async def finished(pending: Awaitable[Any]) -> ToolResult:
        try:
            return as_result(use, await pending)
        except (Exception, SystemExit) as error:
            return as_result(use, error)
        except asyncio.CancelledError as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            return as_result(use, error)  # something that the tool awaited was cancelled, not the run

    try:
        value = bound()
        return finished(value) if inspect.isawaitable(value) else as_result(use, value)
    except (Exception, SystemExit) as error:
        return as_result(use, error)


def as_result(use: ToolUse, value: Any) -> ToolResult:
    """What the model is shown of a tool's return value or exception."""
    call = use.call
    if isinstance(value, Stop):
        raise value
    if isinstance(value, ToolResult):
        return ToolResult(call.id, call.name, value.content, value.is_error)
    if isinstance(value, Media) or is_picture(value):
        return ToolResult(call.id, call.name, [attachment(value)])
    failed = isinstance(value, BaseException)
    if failed:  # an address would differ in the next kernel, and end the replay
        text = re.sub(r" at 0x[0-9A-Fa-f]+", "", f"{type(value).__name__}: {value}")
    elif isinstance(value, Iterator):  # each item takes a character or more, so this many fill the result
        text = as_text(list(islice(value, MAX_RESULT_CHARACTERS)))
    else:
        text = "Done." if value is None else as_text(value)
    use.cut = len(text) > MAX_RESULT_CHARACTERS
    if use.cut:
        note = f"[Cut: these are the first {MAX_RESULT_CHARACTERS:,} of {len(text):,} characters.]"
        text = f"{text[:MAX_RESULT_CHARACTERS]}\n{note}"
    return ToolResult(call.id, call.name, text, failed)
