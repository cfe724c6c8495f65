"""`rig.Agent`: a model with its instructions, tools and memory."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.events import Done
from rig_nb_providers.types.messages import Json, Message, ToolResult
from rig_nb_providers.types.response import CompletionResponse

from ..agents.call import call_work
from ..agents.config import AgentConfig, typed
from ..agents.loop import Loop
from ..agents.runner import Runner
from ..agents.snapshot import restored_run
from ..agents.toolbox import as_result
from ..display.watch import watch
from ..inputs.arguments import as_list
from ..results.run import Run
from ..results.turn import ToolUse
from ..runtime import state
from ..runtime.bridge import EventStream, Work, wait
from ..runtime.public import awaitable, public
from ..store.log import new_run_id


@dataclass(slots=True)
class Finished(Done):
    """The last event of `Agent.stream`."""

    run: Run


class Agent(AgentConfig):
    """A model with its instructions, tools and memory, for asking several questions with the same settings.

    Parameters
    ----------
    model : str or Model, optional
        A name such as "gpt-6-luna" or "anthropic/claude-sonnet-5-6", or a `rig.model`. By default, the
        configured model.
    system : str, optional
        The system prompt.
    segments : list of str
        More system text, which follows the remembered facts.
    documents : list of str, Path or Document
        Background that leads the first user message. A string is a text, never a path.
    tools : list of function or Tool
        What the model may call.
    data : dict, optional
        Frames by name, which the model may query in SQL. `run.frame` is the last result.
    tool_choice : str, optional
        "auto", "none", "required" or a tool's name. A forced call binds the opening turn only.
    approve : bool or function
        True asks before each tool call. A function is given the call, and decides.
    max_turns : int
        The most answers that the model may give in one call.
    memory : bool or MemoryStorage
        Let the model record facts that outlast the conversation.
    user : str
        Whose facts those are.
    session : str, optional
        The scope of the facts that hold in one session only.
    fallback : str or Model, optional
        The model that takes over after a refusal or an outage.
    hooks : list of Hook
        Objects that watch or steer each request, turn and tool call.
    temperature : float, optional
        From 0 to 2. By default, the provider's own.
    max_tokens : int, optional
        The most tokens in each answer, reasoning included.
    reasoning : {"off", "low", "medium", "high"}, optional
        How much the model is to think.
    params : dict, optional
        Further fields for the provider's request body.
    search : bool
        Let the model search the web. `run.citations` then has its sources.
    stream : bool
        False asks for each answer whole, for a server whose streams are faulty.
    budget : float, optional
        The most that all this agent's calls together may cost, in US dollars.

    Examples
    --------
    >>> agent = rig.Agent("gpt-6-luna", system="Be brief.", budget=1)
    >>> agent.prompt("What is a p-value?").status
    'ok'
    """

    @public
    def prompt(
        self, text: Any, *, schema: Any = None, attach: Any = (), fresh: bool = False, show: bool = False
    ) -> Run:
        """Ask once, with no history.

        Parameters
        ----------
        text : str or Message
            The prompt.
        schema : str, type or dict, optional
            The answer's type: the compact form ("name, age int"), a class or a JSON Schema. `run.value` is
            then the validated object.
        attach : path, URL, figure or a list of them
            Files to send with the prompt.
        fresh : bool
            Ask again although the answer is stored, and replace it.
        show : bool
            Stream the answer into the cell or terminal.

        Returns
        -------
        Run
            The answer, with its turns, usage and cost.

        Examples
        --------
        >>> run = rig.Agent("gpt-6-luna").prompt("Ada is 36.", schema="name, age int")
        """
        return wait(Agent._work(**locals()))

    @public
    def chat(
        self,
        text: Any,
        history: list[Message],
        *,
        schema: Any = None,
        attach: Any = (),
        fresh: bool = False,
        show: bool = False,
    ) -> Run:
        """Ask after a history.

        Parameters
        ----------
        text : str or Message
            The prompt.
        history : list of Message
            The conversation so far. The list gains the messages that the run commits.
        schema : str, type or dict, optional
            The answer's type: the compact form ("name, age int"), a class or a JSON Schema. `run.value` is
            then the validated object.
        attach : path, URL, figure or a list of them
            Files to send with the prompt.
        fresh : bool
            Ask again although the answer is stored, and replace it.
        show : bool
            Stream the answer into the cell or terminal.

        Returns
        -------
        Run
            The answer, with its turns, usage and cost.

        Examples
        --------
        >>> history = []
        >>> run = rig.Agent("gpt-6-luna").chat("Hello", history)
        >>> len(history)
        2
        """
        return wait(Agent._work(**locals()))

    @public
    def stream(
        self,
        text: Any,
        history: list[Message] | None = None,
        *,
        schema: Any = None,
        attach: Any = (),
        fresh: bool = False,
    ) -> EventStream[Any]:
        """Ask, and follow the answer with `for` or `async for`.

        Parameters
        ----------
        text : str or Message
            The prompt.
        history : list of Message
            The conversation so far. The list gains the messages that the run commits.
        schema : str, type or dict, optional
            The answer's type: the compact form ("name, age int"), a class or a JSON Schema. `run.value` is
            then the validated object.
        attach : path, URL, figure or a list of them
            Files to send with the prompt.
        fresh : bool
            Ask again although the answer is stored, and replace it.

        Returns
        -------
        EventStream
            The model's events, each `Turn` and `ToolUse` as it completes, and last `Finished`, with the run.

        Examples
        --------
        >>> events = rig.Agent("gpt-6-luna").stream("Hello")
        >>> text = "".join(event.text for event in events if isinstance(event, rig.TextDelta))
        """

        def prepare(tell: Callable[[Any], None]) -> Work[None]:
            work = self._work(text, history, schema=schema, attach=attach, fresh=fresh, listener=tell)

            async def go() -> None:
                run = await work.run()
                tell(Finished(run.turns[-1].response if run.turns else CompletionResponse(), run))

            return Work(go)

        return EventStream(prepare)

    @public
    def resume(
        self,
        run: Run | Json,
        results: Mapping[str, Any] | Sequence[Any],
        *,
        schema: Any = None,
        show: bool = False,
    ) -> Run:
        """Carry on after `run.pending`. In another process, give the `schema` again if there was one.

        Parameters
        ----------
        run : Run or dict
            The paused run, or in another process its `state`.
        results : dict or list
            The result of each pending call, by the call's id or in order.
        schema : str, type or dict, optional
            The answer's type: the compact form ("name, age int"), a class or a JSON Schema. `run.value` is
            then the validated object.
        show : bool
            Stream the answer into the cell or terminal.

        Returns
        -------
        Run
            The answer, with its turns, usage and cost.

        Examples
        --------
        >>> model = rig.FakeModel([rig.ToolCall("1", "ask_manager"), "It is approved."])
        >>> agent = rig.Agent(model, tools=[rig.ToolDefinition("ask_manager")])
        >>> agent.resume(agent.prompt("May I refund this?"), ["Yes"]).text
        'It is approved.'
        """
        return wait(Agent._resume_work(**locals()))

    def _work(
        self,
        text: Any,
        history: list[Message] | None = None,
        *,
        schema: Any,
        attach: Any,
        fresh: bool,
        show: bool = False,
        listener: Callable[[Any], None] | None = None,
    ) -> Work[Run]:
        messages = [] if history is None else history
        if not isinstance(messages, list) or not all(isinstance(message, Message) for message in messages):
            raise InputError("history is a list of rig.Message, such as [] or an earlier run's messages.")
        context = self.context(fresh=fresh, streamed=show or bool(listener), listener=listener)
        runner, known = self.runner(context, text, messages, schema=schema, attach=attach), len(messages)
        kind = "prompt" if history is None else "chat"
        work = call_work(runner, kind=kind, on_commit=lambda run: messages.extend(run.messages[known:]))
        return watch(work, show)

    def _resume_work(self, run: Run | Json, results: Any, *, schema: Any, show: bool) -> Work[Run]:
        saved = run.state if isinstance(run, Run) else run
        if not isinstance(saved, dict) or "loop" not in saved:
            raise InputError("Only a run with pending calls, or its state, can be resumed.")
        if schema is None and isinstance(run, Run):
            schema = run.schema
        wire_schema = saved["loop"]["plan"]["schema"]
        loop = Loop.from_data(
            saved["loop"], wire_schema and typed(wire_schema if schema is None else schema, ())[1]
        )
        resumed = restored_run(saved, id=new_run_id(), schema=schema)
        given = _matched({at: resumed.turns[-1].tools[at] for at, _ in loop.open_calls}, results)
        runner = Runner(self.context(streamed=show), loop, resumed, sample=saved["sample"])
        on_commit = state.current.paused.pop(restored_run(saved).id, None)
        return watch(call_work(runner, on_commit=on_commit, results=given), show)

    aprompt, achat, aresume = (
        awaitable(prompt, _work),
        awaitable(chat, _work),
        awaitable(resume, _resume_work),
    )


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
