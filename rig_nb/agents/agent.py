"""A model with its instructions, tools and memory."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypedDict

from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.events import Done
from rig_nb_providers.types.messages import Document, Json, Media, Message, Text, ToolResult, well_formed
from rig_nb_providers.types.model import Model
from rig_nb_providers.types.request import Effort, JsonSchema, check_settings
from rig_nb_providers.types.response import CompletionResponse

from ..display.watch import watch_run
from ..inputs.arguments import as_list, is_number, whole_number
from ..inputs.attachments import attachment
from ..inputs.values import as_text
from ..limits.budgets import Budget
from ..limits.limiter import Limiter, limit_for
from ..results.run import Run, ToolUse
from ..runtime import bridge, cell, settings
from ..runtime.bridge import Work
from ..store.database import database
from ..store.log import new_run_id
from .call import Call, paused
from .hooks import Hook, checked
from .loop import Check, Loop
from .memory import DEFAULT_USER, MemoryStorage, SQLiteStorage
from .memory_tool import MemoryTool
from .plan import MAX_TURNS, Plan
from .runner import Context, Runner
from .snapshot import restored_run
from .toolbox import Approve, Toolbox, as_result
from .tools import ToolLike


class ModelOptions(TypedDict, total=False):
    """The keywords of `Agent` that extraction takes too."""

    system: str | None
    documents: Sequence[Any]
    tools: Sequence[ToolLike]
    tool_choice: str | None
    approve: Approve
    max_turns: int
    fallback: str | Model | None
    hooks: Sequence[Hook]
    temperature: float | None
    max_tokens: int | None
    reasoning: Effort | None
    params: Json | None
    budget: float | Budget | None


class AgentOptions(ModelOptions, total=False):
    segments: Sequence[str]
    memory: bool | MemoryStorage
    user: str
    session: str | None


@dataclass(slots=True)
class Finished(Done):
    """The last event of `Agent.stream`."""

    run: Run


class Agent:
    """A model with its instructions, tools and memory.

    The system prompt is `system`, then remembered facts, then `segments`. `documents` (texts, `Path`s or
    `Document`s) lead the first user message. `approve` is True to ask before each tool call, or a function
    that decides. `params` go to the provider as they are. `budget` caps, in dollars, all calls together.
    """

    def __init__(
        self,
        model: str | Model | None = None,
        *,
        system: str | None = None,
        segments: Sequence[str] = (),
        documents: Sequence[Any] = (),
        tools: Sequence[ToolLike] = (),
        tool_choice: str | None = None,
        approve: Approve = False,
        max_turns: int = MAX_TURNS,
        memory: bool | MemoryStorage = False,
        user: str = DEFAULT_USER,
        session: str | None = None,
        fallback: str | Model | None = None,
        hooks: Sequence[Hook] = (),
        temperature: float | None = None,
        max_tokens: int | None = None,
        reasoning: Effort | None = None,
        params: Json | None = None,
        budget: float | Budget | None = None,
    ) -> None:
        max_tokens = None if max_tokens is None else whole_number("max_tokens", max_tokens)
        temperature = (
            float(temperature) if temperature is not None and is_number(temperature) else temperature
        )
        check_settings(temperature, max_tokens, reasoning)
        if params is not None and not isinstance(params, Mapping):
            raise InputError(f"params is a dict, such as {{'seed': 1}}; not {type(params).__name__}.")
        self.model = settings.resolve(model)
        self.fallback = None if fallback is None else settings.resolve(fallback)
        self.budget = budget if budget is None or isinstance(budget, Budget) else Budget(budget)
        self._segments = list(map(_text, as_list(segments)))
        self._hooks = checked(as_list(hooks))
        self._memory_tool = None
        offered = as_list(tools)
        if memory is not False and memory is not None:
            self._memory_tool = MemoryTool(SQLiteStorage() if memory is True else memory, user, session)
            offered.append(self._memory_tool.tool)
        self._toolbox = Toolbox(offered, self._hooks, approve) if offered else None
        self.plan = Plan(
            system=None if system is None else _text(system),
            documents=[_document(item) for item in as_list(documents)],
            tools=self._toolbox.definitions if self._toolbox else (),
            tool_choice=tool_choice,
            temperature=temperature,
            max_tokens=max_tokens,
            reasoning=reasoning,
            params=dict(params or {}),
            max_turns=whole_number("max_turns", max_turns),
        )

    def context(
        self, limiter: Limiter | None = None, *, fresh: bool = False, streamed: bool = False
    ) -> Context:
        limiter = limiter or Limiter(limit_for(self.budget))
        mode = settings.cache_mode()
        return Context(
            self.model, database(), limiter, mode, fresh, self.fallback, self._toolbox, self._hooks, streamed
        )

    def call(
        self,
        text: Any,
        history: Sequence[Message] = (),
        *,
        schema: Any = None,
        attach: Any = (),
        context: Context,
    ) -> Call:
        """A call that is ready to go. Nothing has been sent."""
        plan, check = self.plan, None
        if self._memory_tool or self._segments:
            parts = [plan.system, self._memory_tool.block() if self._memory_tool else "", *self._segments]
            plan = replace(plan, system=well_formed("\n\n".join(filter(None, parts))) or None)
        if schema is not None:
            json_schema, check = _typed(schema)
            plan = replace(plan, schema=json_schema)
        question = _question(text, attach)
        loop = Loop(plan, [*history, question], check)
        run = Run(self.model.id, question.text, plan.system, new_run_id(), time.time(), schema=schema)
        return Call(context, loop, run, Runner(context, loop, run, cell.current().samples))

    def prompt_work(
        self, text: Any, *, schema: Any = None, attach: Any = (), fresh: bool = False, show: bool = False
    ) -> Work[Run]:
        """Ask once, with no history. With a `schema`, `run.value` is the validated answer."""
        call = self.call(text, schema=schema, attach=attach, context=self.context(fresh=fresh, streamed=show))
        return watch_run(call.go, call.run, show)

    def chat_work(
        self,
        text: Any,
        history: list[Message],
        *,
        schema: Any = None,
        attach: Any = (),
        fresh: bool = False,
        show: bool = False,
    ) -> Work[Run]:
        """Ask after `history`, a list that gains the messages which the run commits."""
        call = self._chat_call(text, history, schema, attach, self.context(fresh=fresh, streamed=show))
        return watch_run(call.go, call.run, show)

    def stream(
        self,
        text: Any,
        history: list[Message] | None = None,
        *,
        schema: Any = None,
        attach: Any = (),
        fresh: bool = False,
    ) -> bridge.Stream[Any]:
        """A run's events, for `for` or `async for`: the model's own, each `Turn` and `ToolUse` as it
        completes, and last `Finished`, which has the run."""

        def prepare(tell: Callable[[Any], None]) -> Work[None]:
            context = self.context(fresh=fresh, streamed=True)
            context.listener = tell
            call = self._chat_call(text, history, schema, attach, context)

            async def go() -> None:
                run = await call.go()
                tell(Finished(run.turns[-1].response if run.turns else CompletionResponse(), run))

            return Work(go)

        return bridge.Stream(prepare)

    def resume_work(
        self,
        run: Run | Json,
        results: Mapping[str, Any] | Sequence[Any],
        *,
        schema: Any = None,
        show: bool = False,
    ) -> Work[Run]:
        """Carry on after `run.pending`, given those calls' results by call id or in order.

        In another process, pass `run.state` in place of the run, and the `schema` again if there was one.
        """
        state = run.state if isinstance(run, Run) else run
        if not isinstance(state, dict) or "loop" not in state:
            raise InputError("Only a run with pending calls, or its state, can be resumed.")
        if schema is None and isinstance(run, Run):
            schema = run.schema
        wire_schema = state["loop"]["plan"]["schema"]
        loop = Loop.from_data(
            state["loop"], wire_schema and _typed(wire_schema if schema is None else schema)[1]
        )
        resumed, context = restored_run(state), self.context(streamed=show)
        call = Call(context, loop, resumed, Runner(context, loop, resumed), logged=len(resumed.turns))
        call.runner.sample = state["sample"]
        call.results = _matched({at: resumed.turns[-1].tools[at] for at, _ in loop.open_calls}, results)
        call.on_commit, resumed.id, resumed.schema = paused.pop(resumed.id, None), new_run_id(), schema
        return watch_run(call.go, resumed, show)

    prompt, aprompt = bridge.blocking(prompt_work), bridge.awaitable(prompt_work)
    chat, achat = bridge.blocking(chat_work), bridge.awaitable(chat_work)
    resume, aresume = bridge.blocking(resume_work), bridge.awaitable(resume_work)

    def _chat_call(
        self, text: Any, history: list[Message] | None, schema: Any, attach: Any, context: Context
    ) -> Call:
        if history is None:
            return self.call(text, schema=schema, attach=attach, context=context)
        if not isinstance(history, list) or not all(isinstance(message, Message) for message in history):
            raise InputError("history is a list of rig.Message, such as [] or an earlier run's messages.")
        call, known = self.call(text, history, schema=schema, attach=attach, context=context), len(history)
        call.kind, call.on_commit = "chat", lambda run: history.extend(run.messages[known:])
        return call

    def __repr__(self) -> str:
        return f"<Agent {self.model.id}>"


def _text(value: Any) -> str:
    return well_formed(
        value if isinstance(value, str) else value.text if isinstance(value, Message) else as_text(value)
    )


def _document(item: Any) -> Any:
    """A string is the document's text and never a path: it may come from anywhere, and must not name a file."""
    return Document.from_text(item) if isinstance(item, str) else attachment(item)


def _question(text: Any, attach: Any) -> Message:
    if isinstance(text, str) and type(attach) is tuple and not attach and text.strip():
        return Message("user", text)
    if isinstance(text, Message) and text.role == "user":
        parts = list(text.content)
    else:
        parts = [
            Text(well_formed(str(item))) if isinstance(item, str | Run) else item for item in as_list(text)
        ]
    for part in parts:
        if not isinstance(part, Text | Media | ToolResult):
            raise InputError(
                f"A prompt is text, not {type(part).__name__}. Put values into it with an f-string."
            )
    parts = [
        *map(attachment, as_list(attach)),
        *(p for p in parts if not isinstance(p, Text) or p.text.strip()),
    ]
    if not parts:
        raise InputError("The prompt is empty.")
    return Message("user", parts)


def _typed(spec: Any) -> tuple[JsonSchema, Check]:
    from ..schemas import as_schema

    schema = as_schema(spec)
    return JsonSchema.of(schema.json_schema), lambda text, _: schema.parse(text)


def _matched(
    waiting: dict[int, ToolUse], results: Mapping[str, Any] | Sequence[Any]
) -> list[tuple[int, ToolResult]]:
    ids = [use.call.id for use in waiting.values()]
    if not isinstance(results, Mapping):
        values = as_list(results)
        if values and all(isinstance(value, ToolResult) for value in values):
            return _matched(waiting, {value.call_id: value for value in values})
    elif results.keys() == set(ids):
        values = [results[call_id] for call_id in ids]
    else:
        values = []
    if len(values) != len(ids):
        raise InputError(
            f"Give one result for each pending call, in order or by these ids: {', '.join(ids)}."
        )
    return [(at, as_result(use, value)) for (at, use), value in zip(waiting.items(), values, strict=True)]
