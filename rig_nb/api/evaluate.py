"""`rig.evaluate`: which model is good enough, and what it costs."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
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
from ..evaluation.candidates import Candidate, NamedJob, vocabularies_of
from ..evaluation.plan import plan_evaluation
from ..evaluation.result import Evaluation
from ..evaluation.truth import Blank, Match
from ..extraction.options import JOB_KEYWORDS, executor_for, take
from ..inputs.arguments import as_list
from ..jobs.job import Errors, JobOptions, PackSize
from ..limits.budgets import Budget
from ..limits.limiter import limit_for
from ..results.comparison import labels
from ..runtime.bridge import Work, wait
from ..runtime.public import awaitable, public
from .extract import TASK_KEYWORDS
from .launch import dry_run_work, jobs_work


@public
def evaluate(
    data: Any,
    schema: Any,
    template: str | Mapping[str, str] | None = None,
    *,
    models: Sequence[str | Model | None] | str | Model | None = None,
    truth: Mapping[str, Any] | str | None = None,
    match: Match | Mapping[str, Match] | None = None,
    blank: Blank = "absent",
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
    budget: float | Budget | None = None,
) -> Evaluation | Any:
    """Extract with each of several models or templates, and score their answers.

    A model that cannot run is marked so, and spoils no other.

    Parameters
    ----------
    data, schema
        As for `extract`.
    template : str or dict, optional
        One row's prompt, or a dict of named variants, each of which every model is given.
    models : list of str or Model, optional
        The models to compare.
    truth : dict or str, optional
        The column of labels for each field, as in ``{"topic": "true_topic"}``. Without it, the models'
        agreement is scored.
    match : callable or dict, optional
        A function of an answer and a label that says whether they match, or a dict of field to function.
    blank : {"absent", "unlabelled"}
        Whether a blank label means that the value is absent, or that the row is not to be scored.
    sample, examples, many, evidence, details, prefix, dedupe, attach, variables
        As for `extract`.
    pack, distill, distill_model, retry, errors, concurrency, rpm, tpm, fresh, dry_run, background, show
        As for `extract`.
    system, documents, tools, tool_choice, approve, max_turns, fallback, hooks
        As for `Agent`.
    temperature, max_tokens, reasoning, params, budget
        As for `Agent`. The budget covers all models together.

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
    job_options = JobOptions(details=True, **take(options, *JOB_KEYWORDS))
    agents = [AgentConfig(model, **options) for model in ([None] if models is None else as_list(models))]
    if not agents:
        raise InputError("An evaluation needs at least one model.")
    plan = plan_evaluation([data] if isinstance(data, str) else data, **asked)
    limit = limit_for(options["budget"])
    executors, named = [], []
    for name, agent in zip(labels([agent.model for agent in agents]), agents, strict=True):
        first = None
        for variant, task in plan.tasks.items():
            executors.append(executor := executor_for(task, agent, limit, job_options, rates_of=first))
            first = first or executor.job
            executor.job.notes += [] if variant is None else [f"Variant: {variant}"]
            named.append(NamedJob(model=name, variant=variant, job=executor.job))
    if dry_run:
        executors[0].job.notes += plan.notes
        return dry_run_work(executors)
    vocabularies, scoring = vocabularies_of(plan), threading.Lock()

    def result() -> Evaluation:
        with scoring:  # a background job's caller may ask while the job itself does
            candidates = [Candidate(each, plan, vocabularies, details) for each in named]
        return Evaluation(plan, candidates)

    return jobs_work(executors, result, "evaluation", show=show, background=background)


aevaluate = awaitable(evaluate, _evaluate)
