"""`rig.chat_panel`: a conversation by clicks."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from typing import Any, TypeGuard

from rig_nb_providers import registry
from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.messages import Json, Media, Message, ToolCall
from rig_nb_providers.types.model import Model
from rig_nb_providers.types.request import Effort
from rig_nb_widgets.panels.chat import ChatMessage, ChatPanel
from rig_nb_widgets.panels.uploader import Upload
from rig_nb_widgets.wording import count

from ..agents.call import call_work
from ..agents.config import AgentConfig
from ..agents.hooks import Hook
from ..agents.memory import DEFAULT_USER, MemoryStorage
from ..agents.plan import MAX_TURNS
from ..agents.toolbox import Approve
from ..agents.tools import ToolLike
from ..inputs.arguments import as_list
from ..inputs.attachments import MAX_BYTES, attachment
from ..inputs.question import Question
from ..limits.budgets import Budget
from ..results.run import Run
from ..runtime import bridge, cell
from ..runtime.public import public
from ..schemas import as_schema
from .models import Menu
from .notebook import free_name, namespace
from .saved import Saved, place_of
from .transcripts import Exchange, exchanges_in

_LEFT_OUT = "This message is not part of the conversation. Retry sends it again."
_shown: dict[str | None, list[Message]] = {}  # by place, the list that a panel of this kernel last showed


@public
def chat_panel(
    model: str | Model | Sequence[str | Model] | None = None,
    *,
    history: list[Message] | None = None,
    into: str | None = None,
    schema: Any = None,
    attach: Any = (),
    variables: Mapping[str, Any] | None = None,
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
    fresh: bool = False,
) -> Chat:
    """A chat panel. Nothing is sent until you send a message.

    The conversation is kept in the store, and running the panel's cell again brings it back.

    Parameters
    ----------
    model : str, Model or a list of them, optional
        The model picked at first. Several all go into the picker.
    history : list of Message, optional
        A conversation to go on from. The list gains each exchange, and is the panel's `.messages`.
    into : str, optional
        The variable that holds that list. A conversation that is already in it goes on.
    schema : str, type or dict, optional
        The answer's type: the compact form ("name, age int"), a class or a JSON Schema.
    attach : path, URL, figure or a list of them
        Files to send with the first message.
    variables : dict, optional
        Values for each `{name}` in the text. Without them the text is sent as it is.
    approve : bool or function
        True asks with buttons before each tool call. A function is given the call, and decides.
    budget : float, optional
        The most that the messages sent from this panel may cost together, in US dollars.
    system, segments, documents, tools, tool_choice, max_turns, memory, user
        As in `rig.prompt`.
    session, fallback, hooks, temperature, max_tokens, reasoning, params, fresh
        As in `rig.prompt`.
    data, search, stream
        As in `rig.prompt`.

    Returns
    -------
    Chat
        The panel. Its `.messages` is the conversation, and `.run` the latest answer.

    Examples
    --------
    >>> panel = rig.chat_panel("gpt-6-luna", system="Answer briefly.")
    >>> panel.messages
    []
    """
    return _open(**locals())


def _open(model: Any, history: list[Message] | None, into: str | None, attach: Any, **options: Any) -> Chat:
    held = namespace().get(into or "", [])
    if not _is_conversation(held) and held is not None:
        raise InputError(
            f"{into} holds a {type(held).__name__}, which the conversation would replace. Choose another name."
        )
    if history is not None and not _is_conversation(history):
        raise InputError("history is a list of rig.Message, such as [] or an earlier run's messages.")
    place = place_of(f"chat {into or ''}")
    earlier = _shown.get(place) if place else None
    if history is None:
        history = held if into in namespace() and held is not None else earlier or []
    saved = Saved(place, Exchange)
    stored = saved.load()
    # A list that the panel has shown before is as the user has left it. A new one catches up with the store.
    kept = [message for exchange in stored for message in exchange.messages]
    if history is not earlier and kept[: len(history)] == history:
        history += kept[len(history) :]
    exchanges = stored if history == kept else exchanges_in(history)
    own = (name for name, value in namespace().items() if value is earlier and not name.startswith("_"))
    name = into or (earlier is not None and next(own, None)) or free_name("chat")
    panel = Chat(Menu(as_list(model)), history, exchanges, saved, name, [] if stored else attach, **options)
    namespace()[name] = _shown[place] = history
    return panel


def _is_conversation(value: Any) -> TypeGuard[list[Message]]:
    return isinstance(value, list) and all(isinstance(item, Message) for item in value)


class _Approvals:
    """Takes clicks to the tool calls of one answer. A click may come before its call has begun to wait."""

    def __init__(self) -> None:
        self.next: Future[bool] = Future()

    async def ask(self, _: ToolCall) -> bool:
        approved = await asyncio.wrap_future(self.next)
        self.next = Future()
        return approved

    def decide(self, approved: bool) -> None:
        if not self.next.done():
            self.next.set_result(approved)


class Chat(ChatPanel):
    """`messages` is the conversation, and `run` the latest answer."""

    def __init__(
        self,
        menu: Menu,
        messages: list[Message],
        exchanges: list[Exchange],
        saved: Saved[Exchange],
        variable: str,
        attach: Any,
        *,
        schema: Any,
        variables: Mapping[str, Any] | None,
        fresh: bool,
        **options: Any,
    ) -> None:
        # A bad option fails in the cell, and not at the first click. All messages share the one budget.
        options["budget"] = AgentConfig(menu.model(menu.chosen[0]), **options).budget
        self.messages = messages
        self.run: Run | None = None
        self._exchanges, self._saved = exchanges, saved
        self._menu, self._variables, self._fresh, self._options = menu, variables, fresh, options
        self._schema = None if schema is None else as_schema(schema, variables)
        self._opening_files = [attachment(item) for item in as_list(attach)]
        self._approvals = _Approvals()
        self._task: bridge.LoopTask[Run] | None = None
        super().__init__(
            menu.choices,
            menu.chosen[0],
            on_send=self._ask,
            on_retry=self._ask_again,
            on_stop=lambda: self._task.cancel() if self._task else None,
            on_approve=lambda approved: self._approvals.decide(approved),
            on_clear=self._forget,
            check_upload=_uploaded,
            max_upload_bytes=MAX_BYTES,
            name_of=menu.name_of,
            history=[(exchange.asked(), exchange.answer) for exchange in exchanges],
            suggestions=registry.known_model_names(),
            variable=variable,
        )
        if self._opening_files:
            self.notify(f"{count(len(self._opening_files), 'attachment')} will go with the first message.")

    def _ask(self, message: ChatMessage) -> None:
        files = [*self._opening_files, *map(_uploaded, message.uploads)]
        self._answer(Question.of(message.text, files, self._variables), message.model, None)

    def _ask_again(self, message: ChatMessage) -> None:
        last = self._exchanges[-1]
        if (added := last.messages) and self.messages[-len(added) :] != added:
            raise InputError("The conversation has changed since that answer. Send a new message instead.")
        self._answer(Question(last.question, ()), message.model, last)

    def _forget(self) -> None:
        self.messages.clear()
        self._exchanges = []
        self._saved.save([])

    def _keep(self, exchange: Exchange, replacing: Exchange | None) -> None:
        exchanges = [*self._exchanges[: -1 if replacing else None], exchange]
        if [message for each in exchanges for message in each.messages] != self.messages:
            # The list was changed from a cell, and is what the model gets.
            earlier = self.messages[: len(self.messages) - len(exchange.messages)]
            exchanges = [*exchanges_in(earlier), exchange]
        self._exchanges = exchanges
        self._saved.save(exchanges)

    def _answer(self, question: Question, model: str, replacing: Exchange | None) -> None:
        end = len(self.messages)
        start = end - len(replacing.messages) if replacing else end
        options, approvals = self._options.copy(), _Approvals()
        if options["approve"] is True:
            options["approve"] = approvals.ask
        agent = AgentConfig(self._menu.model(model), **options)
        with cell.apart():
            context = agent.context(fresh=self._fresh or replacing is not None, streamed=True)
            runner = agent.runner(
                context,
                question.text,
                self.messages[:start],
                schema=self._schema,
                attach=question.attach,
                notes=question.notes,
            )
        run, asked = runner.run, runner.loop.messages[start]
        added: list[Message] = []

        def commit(_: Run) -> None:
            added[:] = self.messages[start:end] = run.messages[start:]
            self._opening_files = []

        def draw() -> None:
            # Only `close` may free the panel: the status changes a moment before the messages are in.
            self.update(replace(run.view(), status="running"))

        def close(_: BaseException | None) -> None:
            approvals.next.cancel()
            if replacing and replacing.messages and not added:
                self.notify(f"{run.error or 'Stopped.'} The earlier answer stays.", "warning")
                self.update(replacing.answer)
                return
            answer = replace(run.view(), history=[])
            if not added:
                answer.notes.append(_LEFT_OUT)
            with self._reporting():
                self._keep(Exchange.of(added or [asked], answer, is_kept=bool(added)), replacing)
            self.update(answer)

        self.run, self._approvals = run, approvals
        work = call_work(runner, kind="chat", on_commit=commit)
        self._task = bridge.detach(replace(work, draw=draw, close=close))


def _uploaded(upload: Upload) -> Media:
    try:
        return replace(attachment(upload.data), name=upload.name)
    except InputError as error:
        raise InputError(f"{upload.name}: {error}") from None
