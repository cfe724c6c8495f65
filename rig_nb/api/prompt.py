"""`rig.prompt`: one question, alone or in a conversation."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Unpack

from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.model import Model

from ..agents.agent import Agent, AgentOptions
from ..display.watch import watch_run
from ..inputs.question import Question
from ..limits.estimates import DryRun, estimate
from ..runtime import bridge, cell
from ..runtime.bridge import Work
from ..runtime.conversations import place_for


def prompt_work(
    text: Any,
    model: str | Model | None = None,
    *,
    schema: Any = None,
    attach: Any = (),
    chat: str | None = None,
    continue_: bool = False,
    repeat: int | None = None,
    error: bool = False,
    variables: Mapping[str, Any] | None = None,
    fresh: bool = False,
    dry_run: bool = False,
    show: bool = False,
    **options: Unpack[AgentOptions],
) -> Work[Any]:
    """Ask a model, and return the `Run`.

    schema: the answer's type; `run.value` is then the validated object.
    attach: files, URLs or figures.
    chat, continue_: go on with the named conversation, or from the last prompt.
    repeat: take this many samples, and return a `Comparison`.
    error: include the last failing cell and its traceback.
    variables: fill in `{name}` from these. Without them the text is sent as it is.
    fresh: ask again although the answer is stored, and replace it.
    dry_run: send nothing, and return a `DryRun`.
    show: stream the answer into the cell or terminal.

    The other keywords (system, tools, temperature, max_tokens, budget and so on) are those of `Agent`.
    """
    if repeat is not None:
        if chat is not None or continue_:
            raise InputError("A conversation takes one answer at a time. Leave out repeat.")
        from .compare import compare_work

        return compare_work(
            [text],
            models=[model],
            repeat=repeat,
            schema=schema,
            attach=attach,
            error=error,
            variables=variables,
            fresh=fresh,
            dry_run=dry_run,
            show=show,
            **options,
        )
    question = Question.of(text, attach, variables, error)
    place = place_for(cell.current(), chat, continue_)
    given = {**options, "model": model} if model else options
    inherited = place.earlier[-1].settings if place.earlier else {"session": chat}
    agent = Agent(**{**inherited, **given})
    context = agent.context(fresh=fresh, streamed=show)
    call = agent.call(question.text, place.history, schema=schema, attach=question.attach, context=context)
    call.run.notes += question.notes
    if dry_run:
        return bridge.ready(DryRun([estimate(agent.model, [call.first_request], question.notes)]))
    if not place.begins:
        call.kind = "chat"
        call.run.notes.append(place.describe(chat))
    kept = {"model": agent.model, "system": agent.plan.system, "documents": agent.plan.documents}
    kept["session"] = options.get("session", inherited["session"])
    call.on_commit = lambda run: place.commit(run.messages, kept)
    return watch_run(call.go, call.run, show)


prompt, aprompt = bridge.blocking(prompt_work), bridge.awaitable(prompt_work)
