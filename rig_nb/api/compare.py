"""`rig.compare`: prompts, models and samples, all at once."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from rig_nb_providers.transport.pacing import FIRST_WINDOW
from rig_nb_providers.types.errors import InputError, RigError
from rig_nb_providers.types.messages import Json
from rig_nb_providers.types.model import Model
from rig_nb_providers.types.request import Effort

from ..agents.call import call_work
from ..agents.config import AgentConfig
from ..agents.failure import about_failure
from ..agents.hooks import Hook, sees_requests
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
from ..results.dry_run import HOOKS_NOT_RUN, DryRun, estimate, forecast
from ..results.run import Run
from ..runtime import cell
from ..runtime.bridge import Work, wait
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
    questions = [Question.of(text, attach, variables) for text in as_list(prompts)]
    questions = list(map(about_failure, questions)) if error else questions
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
        return Work(partial(estimate_all, runners, notes))
    # A few answers that the user is watching are cut off by an interrupt. Many are left to land.
    lands = total > FIRST_WINDOW or not (show or cell.current().name is None)
    return watch(_together(runners, limiter, Comparison(cards, notes), lands), show)


acompare = awaitable(compare, compare_work)


async def estimate_all(runners: list[Runner], notes: Sequence[str]) -> DryRun:
    """Each model's share of these questions. Those that are stored cost nothing."""
    estimates = []
    for context in {id(runner.context): runner.context for runner in runners}.values():
        own = [runner for runner in runners if runner.context is context]
        missing = [runner.first_request for runner in own if not await runner.is_stored()]
        stored = [f"Stored, and so free: {len(own) - len(missing):,} of {len(own):,}."] * (
            len(missing) < len(own)
        )
        hooked = [HOOKS_NOT_RUN] * any(map(sees_requests, context.hooks))
        whole = estimate(context.model, [runner.first_request for runner in own], [*notes, *stored, *hooked])
        estimates.append(replace(whole, forecast=forecast(context.model, missing)))
    for runner in runners:
        runner.give_back_sample()
    return DryRun(estimates)


def _together(
    runners: list[Runner], limiter: Limiter, comparison: Comparison, lands: bool
) -> Work[Comparison]:
    calls = [call_work(runner, kind="compare", lands=lands) for runner in runners]
    tasks: list[asyncio.Task[None]] = []

    async def one(call: Work[Run]) -> None:
        with suppress(RigError):
            await call.run()

    async def go() -> Comparison:
        try:
            missing = [runner for runner in runners if not await runner.is_stored()]
            await limiter.confirm_estimate(
                [forecast(each.context.model, [each.first_request]) for each in missing]
            )
            tasks.extend([asyncio.create_task(one(call)) for call in calls])
            outcomes = await asyncio.gather(*tasks, return_exceptions=True)
        except BaseException as error:
            never_began(error)
            raise
        for unexpected in filter(None, outcomes):
            raise unexpected
        return comparison

    def never_began(error: BaseException | None) -> None:
        for runner in runners:
            if (run := runner.run).status == "running":
                runner.give_back_sample()
                run.status, run.error = (
                    ("failed", error) if isinstance(error, Exception) else ("interrupted", None)
                )

    def stop() -> bool:
        landing = [call.stop and call.stop() for call in calls]
        if not any(landing):
            return False
        for task, is_landing in zip(tasks, landing, strict=True):
            if not is_landing:
                task.cancel()
        never_began(None)
        return True

    return Work(go, so_far=comparison, stop=stop)
