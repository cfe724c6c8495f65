"""Running a model's tool calls. Whatever goes wrong goes back to the model as a result."""

from __future__ import annotations

import asyncio
import copy
import inspect
import json
import re
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from time import perf_counter
from typing import Any

from rig_nb_providers.auth.scrubber import scrub
from rig_nb_providers.types.messages import Media, Text, ToolCall, ToolResult, well_formed

from ..inputs.attachments import attachment, is_picture
from ..inputs.values import as_text
from ..results.turn import ToolUse
from ..runtime import caller
from .data_tool import QueryResult
from .hooks import Hook, Skip, Stop, call_hook
from .tool_arguments import BadArguments
from .tools import Output, RemoteTool, Tool, ToolLike, by_name, definition_of

type Approve = bool | Callable[[ToolCall], bool | Awaitable[bool]]

type _Run = Callable[[], Awaitable[ToolResult]]

MAX_RESULT_CHARACTERS = 40_000


class Toolbox:
    def __init__(self, tools: Iterable[ToolLike], hooks: Sequence[Hook], approve: Approve) -> None:
        self._tools, self._hooks, self._approve = by_name(tools), hooks, approve
        self.definitions = [definition_of(tool) for tool in self._tools.values()]

    async def use_all(self, uses: Mapping[int, ToolUse], ended: Callable[[int], None]) -> None:
        """Give each of a turn's calls its result, or the status "pending" if it is the caller's to run.

        Calls are approved and begun in order. A sync one ends before the next begins, and the others run together.
        `ended` hears each call's position, also when a hook then stops the run: the tool did run.
        """

        async def see_through(position: int, run: _Run | None) -> None:
            use, started = uses[position], perf_counter()
            try:
                if run:
                    use.status = "running"
                    result = await run()
                    use.duration_s = perf_counter() - started
                    await self.finish(use, result)
            finally:
                ended(position)

        try:
            async with asyncio.TaskGroup() as together:
                for position, use in uses.items():
                    try:
                        run = await self._admit(use)
                    except _Refused as refusal:
                        use.status, why = refusal.args
                        use.result, run = ToolResult(use.call.id, use.call.name, why, is_error=True), None
                    tool = self._tools.get(use.call.name)
                    if isinstance(tool, RemoteTool) or (isinstance(tool, Tool) and tool.is_async):
                        together.create_task(see_through(position, run))
                        await asyncio.sleep(0)  # so that it begins before the next
                    else:
                        await see_through(position, run)
        except BaseExceptionGroup as group:
            raise group.exceptions[0] from group.exceptions[0].__cause__

    async def _admit(self, use: ToolUse) -> _Run | None:
        """How to run the call, once hooks, its arguments and the user allow it."""
        call = use.call
        for hook in self._hooks:
            shown = copy.deepcopy(use.call)  # a hook may change it in place; the history must not follow
            changed = await call_hook(hook, "on_tool_call", shown) or shown
            if isinstance(changed, Skip):
                raise _Refused("skipped", changed.reason)
            use.call = ToolCall(call.id, changed.name, changed.arguments, call.unparsed, call.rescued)
        tool = self._tools.get(use.call.name)
        if tool is None:
            names = ", ".join(self._tools) or "none"
            raise _Refused("error", f"There is no tool {use.call.name!r} to run. The tools are: {names}.")
        if call.unparsed is not None:
            raise _Refused("error", "The call was not run: its arguments were cut off, or are not JSON.")
        try:
            # A copy, so that a tool which changes its arguments does not change the history.
            bound = tool.bind(copy.deepcopy(use.call.arguments)) if isinstance(tool, Tool) else None
        except BadArguments as error:
            raise _Refused("error", str(error)) from None
        if self._approve and not await self._approved(use):
            raise _Refused("denied", "The user did not allow this call.")
        if isinstance(tool, RemoteTool):
            return partial(_ask_server, tool, use)
        if isinstance(tool, Tool) and bound and not tool.external:
            return partial(caller.on_caller, partial(_attempt, bound, use))
        use.status = "pending"
        return None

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


class _Refused(Exception):
    """A call is not run. Its arguments are the call's status, and the reason that the model is given."""


async def _ask_server(tool: RemoteTool, use: ToolUse) -> ToolResult:
    return as_result(use, await tool.call(use.call.arguments))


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
        parts = [
            Text(scrub(p.text, guess=value.is_error)) if isinstance(p, Text) else p for p in value.content
        ]
        return ToolResult(call.id, call.name, parts, value.is_error)
    if isinstance(value, Media) or is_picture(value):
        return ToolResult(call.id, call.name, [attachment(value)])
    output = (
        value if isinstance(value, Output) else Output(_text(value), failed=isinstance(value, BaseException))
    )
    if isinstance(value, QueryResult):
        use.frame = value.frame
    text = scrub(output.text, guess=output.failed)  # before it is cut, which could leave half of a key
    use.cut = len(text) > MAX_RESULT_CHARACTERS
    if use.cut:
        note = f"[Cut: these are the first {MAX_RESULT_CHARACTERS:,} of {len(text):,} characters.]"
        text = f"{text[:MAX_RESULT_CHARACTERS]}\n{note}"
    said = [Text(well_formed(text))] if text or not output.files else []
    return ToolResult(call.id, call.name, [*said, *output.files], output.failed)


def _text(value: Any) -> str:
    if isinstance(value, BaseException):  # an address would differ in the next kernel, and end the replay
        return re.sub(r" at 0x[0-9A-Fa-f]+", "", f"{type(value).__name__}: {value}")
    if isinstance(value, Iterator):  # each item takes a character or more, so this many fill the result
        return as_text(list(islice(value, MAX_RESULT_CHARACTERS)))
    return "Done." if value is None else as_text(value)
