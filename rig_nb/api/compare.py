"""`rig.compare`: prompts, models and samples, all at once."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from rig_nb_providers.transport.pacing import FIRST_WINDOW
from rig_nb_providers.types.errors import InputError, RigError
from rig_nb_providers.types.messages import Json
from rig_nb_providers.types.model import Model
from rig_nb_providers.types.request import Effort

from ..agents.call import run_call
from ..agents.config import AgentConfig
from ..agents.hooks import Hook
from ..agents.memory import DEFAULT_USER, MemoryStorage
from ..agents.plan import MAX_TURNS
from ..agents.runner import Runner
from ..agents.toolbox import Approve
from ..agents.tools import ToolLike
from ..display.watch import watch
from ..inputs.arguments import as_list, whole_number
from ..inputs.question import Question
from ..limits.budgets import Budget
from ..limits.limiter import Limiter, limit_for
from ..results.comparison import Card, Comparison, labels
from ..results.dry_run import DryRun, estimate, forecast
from ..runtime.bridge import Work, ready, wait
from ..runtime.public import awaitable, public


@public
def compare(
    prompts: Any,
    models: Sequence[str | Model | None] | str | Model | None = None,
    *,
    repeat: int = 1,
    schema: Any = None,
    attach: Any = (),
    error: bool = False,
    variables: Mapping[str, Any] | None = None,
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
    fresh: bool = False,
    dry_run: bool = False,
    show: bool = False,
) -> Comparison | DryRun:
    """Put one or several prompts to several models at once. A model that fails spoils no other's answer.

    Parameters
    ----------
    prompts : str or list of str
        What to ask.
    models : list of str or Model, optional
        Whom to ask. By default, the configured model.
    repeat : int
        How many samples to take of each prompt from each model.
    schema : str, type or dict, optional
        The answer's type: the compact form ("name, age int"), a class or a JSON Schema. `run.value` is then
        the validated object.
    attach : path, URL, figure or a list of them
        Files to send with the prompt.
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
    budget : float, optional
        The most that all the answers together may cost, in US dollars.
    fresh : bool
        Ask again although the answer is stored, and replace it.
    dry_run : bool
        Send nothing, and return a `DryRun` with the likely cost.
    show : bool
        Stream the answer into the cell or terminal.

    Returns
    -------
    Comparison
        A run for each prompt, model and sample. `dry_run` gives a `DryRun`.

    Examples
    --------
    >>> answers = rig.compare("What is a p-value?", ["gpt-6-luna", "gpt-6.1-terra"])
    >>> answers.to_frame()["model"].tolist()
    ['openai/gpt-6-luna', 'openai/gpt-6.1-terra']
    """
    result: Comparison | DryRun = wait(compare_work(**locals()))
    return result


def compare_work(
    prompts: Any,
    models: Any,
    *,
    repeat: int = 1,
    schema: Any = None,
    attach: Any = (),
    error: bool = False,
    variables: Mapping[str, Any] | None = None,
    fresh: bool = False,
    dry_run: bool = False,
    show: bool = False,
    **options: Any,
) -> Work[Any]:
    repeat = whole_number("repeat", repeat)
    questions = [Question.of(text, attach, variables, error) for text in as_list(prompts)]
    configs = [AgentConfig(model, **options) for model in ([None] if models is None else as_list(models))]
    total = len(questions) * len(configs) * repeat
    if not total:
        raise InputError("A comparison needs at least one prompt and one model.")
    limiter = Limiter(limit_for(options.get("budget")), bulk=total > FIRST_WINDOW, shares=total)
    contexts = [config.context(limiter, fresh=fresh, streamed=True) for config in configs]
    names = labels([config.model for config in configs])
    runners: list[Runner] = []
    cards: list[Card] = []
    samples: Counter[tuple[str, str]] = Counter()
    for question in questions:
        for config, context, name in zip(configs, contexts, names, strict=True):
            for _ in range(repeat):
                runners.append(config.runner(context, question.text, schema=schema, attach=question.attach))
                run = runners[-1].run
                samples[run.prompt, name] += 1
                cards.append(Card(prompt=run.prompt, model=name, sample=samples[run.prompt, name], run=run))
    notes = list(dict.fromkeys(note for question in questions for note in question.notes))
    if dry_run:
        shares = [[runner.first_request for runner in runners if runner.context is c] for c in contexts]
        return ready(DryRun([estimate(c.model, r, notes) for c, r in zip(contexts, shares, strict=True)]))
    comparison = Comparison(cards, notes)
    return watch(partial(_run_all, runners, limiter, comparison), comparison, show)


acompare = awaitable(compare, compare_work)


async def _run_all(runners: list[Runner], limiter: Limiter, comparison: Comparison) -> Comparison:
    async def one(runner: Runner) -> None:
        with suppress(RigError):
            await run_call(runner, kind="compare")

    try:
        await limiter.confirm_estimate(
            [
                forecast(each.context.model, [each.first_request])
                for each in runners
                if not await each.is_stored()
            ]
        )
        outcomes = await asyncio.gather(*map(one, runners), return_exceptions=True)
    except BaseException as error:
        for run in comparison:
            if run.status == "running":  # it never began
                run.status, run.error = (
                    ("failed", error) if isinstance(error, Exception) else ("interrupted", None)
                )
        raise
    for unexpected in filter(None, outcomes):
        raise unexpected
    return comparison
