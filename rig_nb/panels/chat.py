"""`rig.chat_panel`: a conversation by clicks."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeGuard, Unpack

from rig_nb_providers import registry
from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.messages import Media, Message, ToolCall
from rig_nb_providers.types.model import Model
from rig_nb_widgets.panels.chat import ChatMessage, ChatPanel, Upload
from rig_nb_widgets.state import AnswerState
from rig_nb_widgets.wording import count

from ..agents.call import run_call
from ..agents.config import AgentConfig, AgentOptions
from ..inputs.arguments import as_list
from ..inputs.attachments import attachment
from ..inputs.question import Question
from ..limits.budgets import Budget
from ..results.run import Run
from ..runtime import bridge, cell
from ..schemas import as_schema
from .models import Menu
from .notebook import free_name, namespace, open_store
from .transcripts import exchange_state, exchanges_in

_LEFT_OUT = "This message is not part of the conversation. Retry sends it again."


def chat_panel(
    model: str | Model | Sequence[str | Model] | None = None,
    *,
    history: list[Message] | None = None,
    into: str | None = None,
    schema: Any = None,
    attach: Any = (),
    variables: Mapping[str, Any] | None = None,
    fresh: bool = False,
    **options: Unpack[AgentOptions],
) -> Chat:
    """A chat panel. Nothing is sent until you send a message.

    model: the model picked at first. Several all go into the picker.
    history: a list of messages to go on from. It gains each exchange, and is the panel's `.messages`.
    into: the variable that holds that list. A conversation that is already in it goes on.
    attach: files, URLs or figures for the first message.
    variables: fill in `{name}` from these. Without them a message is sent as it is.
    approve: True asks with buttons before each tool call.

    The other keywords are those of `rig.prompt`. A `budget` covers the whole conversation.
    """
    if history is None:
        earlier = namespace().get(into or "")
        history = earlier if _is_conversation(earlier) else []
    if not _is_conversation(history):
        raise InputError("history is a list of rig.Message, such as [] or an earlier run's messages.")
    name = into or free_name("chat")
    panel = Chat(Menu(as_list(model)), history, name, schema, attach, variables, fresh, options)
    namespace()[name] = history
    return panel


def _is_conversation(value: Any) -> TypeGuard[list[Message]]:
    return isinstance(value, list) and all(isinstance(item, Message) for item in value)


@dataclass(slots=True)
class _Exchange:
    """A question, and the messages that it has `added` to the conversation."""

    question: Question
    added: list[Message] = field(default_factory=list)
    answer: AnswerState = field(default_factory=lambda: AnswerState(""))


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
        variable: str,
        schema: Any,
        attach: Any,
        variables: Mapping[str, Any] | None,
        fresh: bool,
        options: AgentOptions,
    ) -> None:
        if (budget := options.get("budget")) is not None and not isinstance(budget, Budget):
            options["budget"] = Budget(budget)
        AgentConfig(
            menu.model(menu.chosen[0]), **options
        )  # a bad option fails in the cell, not at the first click
        open_store()
        self.messages = messages
        self.run: Run | None = None
        self._menu, self._variables, self._fresh, self._options = menu, variables, fresh, options
        self._schema = None if schema is None else as_schema(schema, variables)
        self._opening_files = [attachment(item) for item in as_list(attach)]
        self._approvals = _Approvals()
        self._task: bridge.LoopTask[Run] | None = None
        earlier = exchanges_in(messages)
        shown = [exchange_state(exchange) for exchange in earlier]
        self._exchange = _Exchange(Question(earlier[-1][0], ()), earlier[-1], shown[-1][1]) if shown else None
        super().__init__(
            menu.choices,
            menu.chosen[0],
            on_send=self._ask,
            on_retry=self._ask_again,
            on_stop=lambda: self._task.cancel() if self._task else None,
            on_approve=lambda approved: self._approvals.decide(approved),
            history=shown,
            suggestions=registry.known_model_names(),
            variable=variable,
        )
        if self._opening_files:
            self.notify(f"{count(len(self._opening_files), 'attachment')} will go with the first message.")

    def _ask(self, message: ChatMessage) -> None:
        files = [*self._opening_files, *map(_uploaded, message.uploads)]
        question = Question.of(message.text, files, self._variables, False)
        self._answer(question, message.model, None)

    def _ask_again(self, message: ChatMessage) -> None:
        assert self._exchange is not None
        if (added := self._exchange.added) and self.messages[-len(added) :] != added:
            raise InputError("The conversation has changed since that answer. Send a new message instead.")
        self._answer(self._exchange.question, message.model, self._exchange)

    def _answer(self, question: Question, model: str, replacing: _Exchange | None) -> None:
        end = len(self.messages)
        start = end - len(replacing.added) if replacing else end
        options, approvals, exchange = self._options.copy(), _Approvals(), _Exchange(question)
        if options.get("approve") is True:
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
        run = runner.run

        def commit(_: Run) -> None:
            exchange.added = self.messages[start:end] = run.messages[start:]
            self._opening_files = []

        def draw() -> None:
            # Only `close` may free the panel: the status changes a moment before the messages are in.
            self.update(replace(run.view(), status="running"))

        def close(_: BaseException | None) -> None:
            approvals.next.cancel()
            if replacing and replacing.added and not exchange.added:
                self._exchange = replacing
                self.notify(f"{run.error or 'Stopped.'} The earlier answer stays.", "warning")
                self.update(replacing.answer)
                return
            exchange.answer = run.view()
            if not exchange.added:
                exchange.answer.notes.append(_LEFT_OUT)
            self.update(exchange.answer)

        self.run, self._exchange, self._approvals = run, exchange, approvals
        self._task = bridge.detach(
            bridge.Work(partial(run_call, runner, kind="chat", on_commit=commit), draw, close)
        )


def _uploaded(upload: Upload) -> Media:
    try:
        return replace(attachment(upload.data), name=upload.name)
    except InputError as error:
        raise InputError(f"{upload.name}: {error}") from None
