"""`rig.prompt`: one question, alone or in a conversation."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.messages import Json, Message
from rig_nb_providers.types.model import Model
from rig_nb_providers.types.request import Effort

from ..agents.call import call_work, is_unfinished
from ..agents.config import config_from
from ..agents.failure import about_failure
from ..agents.hooks import Hook
from ..agents.memory import DEFAULT_USER, MemoryStorage
from ..agents.plan import MAX_TURNS
from ..agents.toolbox import Approve
from ..agents.tools import ToolLike
from ..display.watch import watch
from ..inputs.question import Question
from ..limits.budgets import Budget
from ..results.comparison import Comparison
from ..results.dry_run import DryRun
from ..results.run import Run
from ..runtime import cell, state
from ..runtime.bridge import Work, wait
from ..runtime.loops import background
from ..runtime.public import awaitable, public
from .compare import compare_work, estimate_all


@public
def prompt(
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
    dry_run: bool = False,
    show: bool = False,
) -> Run | Comparison | DryRun:
    """Ask a model one question, alone or in a conversation.

    Parameters
    ----------
    text : str or Message
        The prompt.
    model : str or Model, optional
        A name such as "gpt-6-luna" or "anthropic/claude-sonnet-5-6", or a `rig.model`. By default, the
        configured model.
    schema : str, type or dict, optional
        The answer's type: the compact form ("name, age int"), a class or a JSON Schema. `run.value` is then
        the validated object.
    attach : path, URL, figure or a list of them
        Files to send with the prompt.
    chat : str, optional
        Go on with the conversation of this name, or begin it.
    continue_ : bool
        Go on from the last prompt.
    repeat : int, optional
        Take this many samples, and return a `Comparison`.
    error : bool
        Include the last failing cell and its traceback.
    variables : dict, optional
        Values for each `{name}` in the text. Without them the text is sent as it is.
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
        The most that may be spent, in US dollars.
    fresh : bool
        Ask again although the answer is stored, and replace it.
    dry_run : bool
        Send nothing, and return a `DryRun` with the likely cost.
    show : bool
        Stream the answer into the cell or terminal.

    Returns
    -------
    Run
        The answer, with its turns, usage and cost. `repeat` gives a `Comparison`, and `dry_run` a `DryRun`.

    Examples
    --------
    >>> run = rig.prompt("What is a p-value?", model="gpt-6-luna", system="Be brief.")
    >>> run.status
    'ok'
    """
    return wait(_work(locals()))


def _work(arguments: dict[str, Any]) -> Work[Run | Comparison | DryRun]:
    if arguments["repeat"] is None:
        return _one_answer(arguments)
    options = dict(arguments)
    text, model, chat, continue_ = map(options.pop, ("text", "model", "chat", "continue_"))
    if chat is not None or continue_:
        raise InputError("A conversation takes one answer at a time. Leave out repeat.")
    if not options["dry_run"]:
        state.current.conversations.enter_comparison(cell.current())
    return compare_work([text], models=[model], **options)


aprompt = awaitable(prompt, lambda **arguments: _work(arguments))


def _one_answer(arguments: dict[str, Any]) -> Work[Any]:
    conversations, dry_run, show = state.current.conversations, arguments["dry_run"], arguments["show"]
    place = conversations.place_for(cell.current(), arguments["chat"], arguments["continue_"])
    if not dry_run:
        conversations.enter(place)
    question = Question.of(arguments["text"], arguments["attach"], arguments["variables"])
    question = about_failure(question) if arguments["error"] else question
    options = arguments if arguments["model"] else arguments | {"model": None}
    if not place.begins:
        options = options | {
            name: value for name, value in place.settings.items() if _is_left_out(options[name])
        }
    config = config_from(options)
    context = config.context(fresh=arguments["fresh"], streamed=show, running=place.cell)
    background.rouse()
    runner = config.runner(
        context,
        question.text,
        () if place.begins else place.history,
        schema=arguments["schema"],
        attach=question.attach,
        notes=question.notes if place.begins else [*question.notes, place.describe()],
    )
    if dry_run:
        return Work(partial(estimate_all, [runner], question.notes))

    def commit(run: Run) -> None:
        # The model is always passed on, or deleting a cell could send the history to another provider.
        kept: dict[str, Any] = {"model": config.model}
        if arguments["system"] is not None:
            kept["system"] = config.plan.system
        if not _is_left_out(arguments["documents"]):
            kept["documents"] = config.plan.documents
        if arguments["session"] is not None:
            kept["session"] = arguments["session"]
        run.messages = _as_shown(run)
        place.commit(run.messages, kept)

    kind = "prompt" if place.begins else "chat"
    return watch(call_work(runner, kind=kind, on_commit=commit, commits_unfinished=True), show)


def _is_left_out(value: Any) -> bool:
    return value is None or (type(value) is tuple and not value)


def _as_shown(run: Run) -> list[Message]:
    """The run's messages, ending with as much of an answer as the user saw."""
    answered = run.messages[-1].role == "assistant"
    if is_unfinished(run):
        return [*run.messages[: -1 if answered else None], Message.assistant(run.text)]
    return (
        run.messages
        if answered
        else [*run.messages, Message.assistant("(No answer: the run was interrupted.)")]
    )


@public
def conversation(name: str) -> list[Message]:
    """The messages of a named conversation.

    Parameters
    ----------
    name : str
        The name that was given as `chat`, or after `--chat`.

    Returns
    -------
    list of Message
        Its questions and answers in order, without the system text.

    Examples
    --------
    >>> run = rig.prompt("Name one thing to see in Lisbon.", chat="trip")
    >>> [message.role for message in rig.conversation("trip")]
    ['user', 'assistant']
    """
    return state.current.conversations.messages(name)
