"""An agent's settings."""

from __future__ import annotations

import inspect
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from operator import is_, itemgetter
from typing import TYPE_CHECKING, Any

from rig_nb_providers.remote.model import RemoteModel
from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.messages import Document, Json, Media, Message, Text, ToolResult, well_formed
from rig_nb_providers.types.model import Model
from rig_nb_providers.types.request import Effort, JsonSchema, check_settings

from ..inputs.arguments import as_list, is_number, whole_number
from ..inputs.attachments import attachment
from ..inputs.values import as_text
from ..limits.budgets import Budget
from ..limits.limiter import Limiter, limit_for
from ..limits.process_budget import SharedBudget
from ..results.run import Run
from ..runtime import cell, settings
from ..runtime.cell_run import CellRun
from ..store.log import JobEntry, new_run_id
from ..store.samples import Samples
from .context import Context
from .hooks import Hook, checked
from .loop import Check, Loop
from .memory import DEFAULT_USER, MemoryStorage, SQLiteStorage
from .memory_tool import MemoryTool
from .plan import MAX_TURNS, Plan
from .replay import Replay
from .runner import Runner
from .toolbox import Approve, Toolbox
from .tools import ToolLike

if TYPE_CHECKING:
    from ..schemas import Schema


class AgentConfig:
    """A model with its instructions, tools and memory, checked and ready to make contexts and runners."""

    def __init__(
        self,
        model: str | Model | None = None,
        *,
        system: str | None = None,
        segments: Sequence[str] = (),
        documents: Sequence[Any] = (),
        tools: Sequence[ToolLike] = (),
        data: Mapping[str, Any] | None = None,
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
        search: bool = False,
        stream: bool = True,
        budget: float | Budget | None = None,
    ) -> None:
        max_tokens = None if max_tokens is None else whole_number("max_tokens", max_tokens)
        temperature = (
            float(temperature) if temperature is not None and is_number(temperature) else temperature
        )
        check_settings(temperature, max_tokens, reasoning)
        if params is not None and not isinstance(params, Mapping):
            raise InputError(f"params is a dict, such as {{'seed': 1}}; not {type(params).__name__}.")
        if isinstance(system, Mapping | list):
            raise InputError(
                "system is one text. To compare several, give rig.evaluate an Agent for each. "
                "To send data, pass json.dumps(it)."
            )
        self.model = settings.resolve(model)
        self.fallback = None if fallback is None else settings.resolve(fallback)
        self.budget = budget if budget is None or isinstance(budget, Budget) else SharedBudget(budget)
        self._segments = list(map(_text, as_list(segments)))
        self._hooks = checked(as_list(hooks))
        self._streams = stream
        self._memory_tool = None
        offered = as_list(tools)
        if data is not None:
            from .data_tool import DataTool

            tables = DataTool(data)
            offered.append(tables.tool)
            self._segments.append(tables.instructions)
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
            search=bool(search),
            max_turns=whole_number("max_turns", max_turns),
        )

    def context(
        self,
        limiter: Limiter | None = None,
        *,
        chosen: Plan | None = None,
        task: str = "",
        v1: Plan | None = None,
        retry: bool | None = None,
        entry: JobEntry | None = None,
        checks_on_caller: bool = False,
        fresh: bool = False,
        streamed: bool = False,
        listener: Callable[[Any], None] | None = None,
        running: CellRun | None = None,
    ) -> Context:
        """What the runs of one call or job share. A job gives its `entry`, and what `Replay` asks for."""
        running, model, fallback = running or cell.current(), self.model, self.fallback
        limiter = limiter or Limiter(limit_for(self.budget, running))
        if limiter.budget:
            for each in filter(None, (model, fallback)):
                limiter.budget.check_priced(each)
        if fallback is None and (name := model.info.fallback):
            declared = model.sibling(name)
            if declared and (declared.info.prices or not limiter.budget):
                fallback = declared
        replay = Replay(model, fallback, fresh=fresh, chosen=chosen, task=task, v1=v1, retry=retry)
        return Context(
            model=model,
            fallback=fallback,
            toolbox=self._toolbox,
            hooks=self._hooks,
            limiter=limiter,
            replay=replay,
            streamed=streamed and self._streams,
            account=entry.account if entry else None,
            samples=None if chosen else Samples(replay.db, running, self.plan.temperature),
            checks_on_caller=checks_on_caller,
            listener=listener,
        )

    def standing_plan(self) -> Plan:
        """The plan, with the facts that are remembered now and the segments in its system text."""
        if not (self._memory_tool or self._segments):
            return self.plan
        parts = [self.plan.system, self._memory_tool.block() if self._memory_tool else "", *self._segments]
        return replace(self.plan, system=well_formed("\n\n".join(filter(None, parts))) or None)

    def runner(
        self,
        context: Context,
        text: Any,
        history: Sequence[Message] = (),
        *,
        schema: Any = None,
        attach: Any = (),
        notes: Sequence[str] = (),
    ) -> Runner:
        """A runner for one question. Nothing has been sent."""
        plan, check, on_caller, question = self.standing_plan(), None, False, _question(text, attach)
        if schema is not None:
            shape, check = typed(schema, [*history, question])
            differs = shape.prompt_schema is not shape.json_schema
            plan = replace(
                plan,
                schema=JsonSchema.of(shape.prompt_schema),
                schema_v1=shape.json_schema if differs else None,
            )
            on_caller = shape.runs_user_code
        run = Run(
            model=self.model.id,
            prompt=question.text,
            system=plan.system,
            id=new_run_id(),
            started=time.time(),
            notes=list(notes),
            schema=schema,
        )
        return Runner(
            context,
            Loop(plan, [*history, question], check),
            run,
            checks_on_caller=on_caller,
        )

    def __repr__(self) -> str:
        return f"<Agent {self.model.id}>"


_KEYWORDS = tuple(inspect.signature(AgentConfig).parameters)
_PLAIN = ("system", "max_turns", "temperature", "max_tokens", "reasoning", "search", "stream")
_PLAIN_TYPES = {str, int, float, bool, type(None)}
_OTHER = [name for name in _KEYWORDS if name not in ("model", *_PLAIN)]
_OTHER_DEFAULTS = [inspect.signature(AgentConfig).parameters[name].default for name in _OTHER]
_plain_values, _other_values = itemgetter(*_PLAIN), itemgetter(*_OTHER)


def config_from(options: Mapping[str, Any]) -> AgentConfig:
    """From a mapping that has every keyword. Calls with the same few plain settings share one."""
    plain = _plain_values(options)
    if _PLAIN_TYPES.issuperset(map(type, plain)) and all(
        map(is_, _other_values(options), _OTHER_DEFAULTS, strict=True)
    ):
        model = settings.resolve(options["model"])
        if type(model) is RemoteModel:  # a class of the user's own may not be hashable
            return _shared_config(model, *plain)
    return AgentConfig(**{name: options[name] for name in _KEYWORDS})


@lru_cache(maxsize=8, typed=True)
def _shared_config(model: Model, *plain: Any) -> AgentConfig:
    return AgentConfig(model, **dict(zip(_PLAIN, plain, strict=True)))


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


def typed(spec: Any, messages: Sequence[Message]) -> tuple[Schema, Check]:
    """The schema that `spec` stands for, and the check of an answer to these messages."""
    from ..schemas import as_schema

    def in_source(words: str) -> bool:
        return any(words.casefold() in message.text.casefold() for message in messages)

    schema = as_schema(spec)
    return schema, lambda text, _: schema.parse(text, in_source)
