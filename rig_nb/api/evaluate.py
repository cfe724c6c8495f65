"""`rig.evaluate`: which model is good enough, and what it costs."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.messages import Json
from rig_nb_providers.types.model import Model
from rig_nb_providers.types.request import Effort

from ..agents.config import AgentConfig
from ..agents.hooks import Hook
from ..agents.plan import MAX_TURNS
from ..agents.toolbox import Approve
from ..agents.tools import ToolLike
from ..evaluation.agents import ModelLike, candidate_agents, judge_agent
from ..evaluation.candidates import Candidate, vocabularies_of
from ..evaluation.judging import Judge, read_criteria
from ..evaluation.plan import NamedJob, plan_evaluation
from ..evaluation.result import Evaluation
from ..evaluation.truth import Blank, Match
from ..extraction.options import JOB_KEYWORDS, alternatives, executor_for, take
from ..jobs.executor import Executor
from ..jobs.job import Errors, Job, JobOptions, PackSize
from ..jobs.running import dry_run as estimate
from ..jobs.task import Task
from ..limits.budgets import Budget
from ..limits.limiter import Limiter, limit_for
from ..results.dry_run import DryRun
from ..runtime.bridge import Work, wait
from ..runtime.public import awaitable, public
from .extract import TASK_KEYWORDS
from .launch import jobs_work


@public
def evaluate(
    data: Any,
    schema: Any,
    template: str | Mapping[str, str] | None = None,
    *,
    models: Sequence[ModelLike] | Mapping[str, ModelLike] | ModelLike = None,
    truth: Mapping[str, Any] | str | None = None,
    match: Match | Mapping[str, Match] | None = None,
    blank: Blank = "absent",
    judge: Mapping[str, str] | str | None = None,
    judge_model: ModelLike = None,
    sample: int | None = None,
    examples: Any = None,
    many: bool = False,
    evidence: bool = False,
    details: bool = False,
    prefix: str = "",
    dedupe: bool = True,
    attach: Any = (),
    variables: Mapping[str, Any] | None = None,
    pack: PackSize = None,
    batch: bool = False,
    distill: float | None = None,
    distill_model: str | None = None,
    retry: bool = False,
    errors: Errors = "keep",
    concurrency: int | None = None,
    rpm: float | None = None,
    tpm: float | None = None,
    fresh: bool = False,
    dry_run: bool = False,
    background: bool = False,
    show: bool = False,
    system: str | None = None,
    documents: Sequence[Any] = (),
    tools: Sequence[ToolLike] = (),
    tool_choice: str | None = None,
    approve: Approve = False,
    max_turns: int = MAX_TURNS,
    fallback: str | Model | None = None,
    hooks: Sequence[Hook] = (),
    temperature: float | None = None,
    max_tokens: int | None = None,
    reasoning: Effort | None = None,
    params: Json | None = None,
    search: bool = False,
    budget: float | Budget | None = None,
) -> Evaluation | Any:
    """Ask several models or templates about the same rows, and score their answers by labels or by a judge.

    A model that cannot run is marked so, and spoils no other.

    Parameters
    ----------
    data, schema
        As for `extract`. With None for the schema, the answers are free text, as from `generate`.
    template : str or dict, optional
        One row's prompt, or a dict of named variants, each of which every model is given.
    models : list or dict, optional
        The candidates: names of models, models or `Agent`s. A dict gives them names of your own.
    truth : dict or str, optional
        The column of labels for each field, as in ``{"topic": "true_topic"}``. Without it, the models'
        agreement is scored. With `many`, the data has a row for each record, or this names one column that
        holds lists of records.
    match : callable or dict, optional
        A function of an answer and a label that says whether they match, or a dict of field to function.
    blank : {"absent", "unlabelled"}
        Whether a blank label means that the value is absent, or that the row is not to be scored.
    judge : dict or str, optional
        Criteria in words, as in ``{"polite": "The reply is polite."}``. A model passes or fails each answer on
        each of them, and is not told whose answer it reads.
    judge_model : str, Model or Agent, optional
        The judge. By default, the configured model.
    examples : DataFrame or dict, optional
        As for `extract`, or a dict of named sets to compare, as in ``{"none": None, "few": shown}``.
    sample, many, evidence, details, prefix, dedupe, attach, variables
        As for `extract`.
    pack, batch, distill, distill_model, retry, errors, concurrency, rpm, tpm, fresh, dry_run, background, show
        As for `extract`. The judge is never packed or distilled.
    system, documents, tools, tool_choice, approve, max_turns, fallback, hooks
        As for `Agent`.
    temperature, max_tokens, reasoning, params, search, budget
        As for `Agent`. The budget covers all models and the judge together.

    Returns
    -------
    Evaluation
        Each model's accuracy, cost and latency, with the rows behind them.

    Raises
    ------
    ExtractionStopped
        When no model can run, or the budget runs out. Its ``evaluation`` has the scores so far.

    Examples
    --------
    >>> import pandas as pd
    >>> labelled = pd.DataFrame({"text": ["Lovely.", "It broke."], "label": ["good", "bad"]})
    >>> ev = rig.evaluate(labelled, "mood good|bad", "{text}", truth={"mood": "label"})
    >>> ev.summary()["rows"].tolist()
    [2]
    """
    return wait(_evaluate(**locals()))


def _evaluate(
    data: Any, models: Any, details: bool, dry_run: bool, background: bool, show: bool, **options: Any
) -> Work[Any]:
    asked = take(
        options, "schema", "template", "truth", "blank", "match", "sample", "examples", *TASK_KEYWORDS
    )
    criteria, judge_model = options.pop("judge"), options.pop("judge_model")
    job_options = JobOptions(details=True, **take(options, *JOB_KEYWORDS))
    budget = options.pop("budget")
    limit, agents = limit_for(budget), candidate_agents(models, options)
    plan = plan_evaluation([data] if isinstance(data, str) else data, **asked)
    first_on: dict[str, Job] = {}  # a provider's rate limits are on a model, whichever job asks it

    def executor(task: Task, agent: AgentConfig, options: JobOptions) -> Executor:
        made = executor_for(task, agent, agent.budget or limit, options, first_on.get(agent.model.id))
        first_on.setdefault(agent.model.id, made.job)
        return made

    judging = judge = None
    if criteria is not None:
        judging = judge_agent(judge_model, options)
        judge = Judge(read_criteria(criteria), judging.model.id, plan, take(asked, "variables", "attach"))
        judging.context(Limiter(judging.budget or limit))  # a budget refuses a judge with no price now
    elif judge_model is not None:
        raise InputError('judge_model needs criteria: judge={"polite": "The reply is polite."}.')
    if budget is not None and any(a and a.budget not in (None, budget) for a in (*agents.values(), judging)):
        raise InputError("Give a budget to the evaluation or to its Agents, not to both.")

    executors, named = [], []
    for name, agent in agents.items():
        for variant, task in plan.tasks.items():
            executors.append(made := executor(task, agent, job_options))
            made.job.notes += [] if variant is None else [f"Variant: {variant}"]
            named.append(NamedJob(model=name, variant=variant, job=made.job))
    vocabularies, scoring = vocabularies_of(plan), threading.Lock()

    def judge_round() -> Iterator[Sequence[Executor]]:
        if judge and judging and (task := judge.task(named, stand_ins=dry_run)):
            made = executor(task, judging, replace(job_options, details=details, pack=None, distill=None))
            judge.job = made.job
            yield [made]

    async def estimated() -> DryRun:
        executors[0].job.notes += plan.notes
        found = await estimate(executors, alternatives)
        for later in judge_round():
            later[0].job.notes.append("An answer that is not stored yet is shown as filler.")
            found.estimates += (await estimate(later, lambda job: {})).estimates
        return found

    def result() -> Evaluation:
        with scoring:  # a background job's caller may ask while the job itself does
            candidates = [Candidate(each, plan, vocabularies, details) for each in named]
            return Evaluation(plan, candidates, judge.verdicts(named) if judge else None)

    if dry_run:
        return Work(estimated)
    return jobs_work(executors, result, "evaluation", show=show, background=background, then=judge_round())


aevaluate = awaitable(evaluate, _evaluate)
