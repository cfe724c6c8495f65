"""`rig.generate`: a text for each row."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.messages import Json
from rig_nb_providers.types.model import Model
from rig_nb_providers.types.request import Effort

from ..agents.config import AgentConfig
from ..agents.hooks import Hook
from ..agents.plan import MAX_TURNS
from ..agents.toolbox import Approve
from ..agents.tools import ToolLike
from ..extraction.generation import GenerateTask
from ..extraction.options import JOB_KEYWORDS, executor_for, take
from ..extraction.side_by_side import side_by_side
from ..frames.convert import like
from ..inputs.arguments import as_list
from ..inputs.values import is_lazy
from ..jobs.job import Errors, JobOptions, PackSize
from ..limits.budgets import Budget
from ..limits.limiter import limit_for
from ..results.comparison import labels
from ..runtime.bridge import Work, wait
from ..runtime.public import awaitable, public
from .launch import dry_run_work, jobs_work, lazy_work, snapshot


@public
def generate(
    data: Any,
    template: str | None = None,
    *,
    model: str | Model | Sequence[str | Model] | None = None,
    column: str = "answer",
    sample: int | None = None,
    examples: Any = None,
    details: bool = False,
    prefix: str = "",
    dedupe: bool = True,
    attach: Any = (),
    variables: Mapping[str, Any] | None = None,
    pack: PackSize = None,
    batch: bool = False,
    retry: bool = False,
    errors: Errors = "keep",
    search: bool = False,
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
) -> pd.DataFrame | Any:
    """Send each row's prompt to a model, and return the rows with a column of the answers.

    The prompt is sent as it is written, and the answer is free text. Answers are stored, so running it again
    sends only the rows that have none.

    Parameters
    ----------
    data : DataFrame, Series or list
        The rows. A Dask frame gives a lazy result.
    template : str, optional
        One row's prompt, such as ``"Translate into German: {text}"``. A single column needs none.
    model : str, Model or list of them, optional
        With several models, each gets a column of answers under its name, and columns for cost and time.
    column : str
        The name of the new column.
    examples : DataFrame, optional
        Worked examples, with the template's columns and their answers in `column`.
    sample, details, prefix, dedupe, attach, variables, pack, batch, retry, errors
        As for `extract`. `pack` takes a number, not ``"auto"``.
    search, concurrency, rpm, tpm, fresh, dry_run, background, show
        As for `extract`.
    system, documents, tools, tool_choice, approve, max_turns, fallback, hooks
        As for `Agent`.
    temperature, max_tokens, reasoning, params, budget
        As for `Agent`. An answer that `max_tokens` cuts short fails its row.

    Returns
    -------
    DataFrame
        Every row, in order, then the answers, ``rig_status`` and ``rig_error``.

    Raises
    ------
    ExtractionStopped
        When every row would fail, as with a bad key or a spent budget. Its ``frame`` has the rows so far.

    Examples
    --------
    >>> german = rig.generate(["Good morning."], "Translate into German: {text}", column="german")
    >>> list(german.columns)
    ['text', 'german', 'rig_status', 'rig_error']
    """
    return wait(_generate(**locals()))


def _generate(data: Any, show: bool, **options: Any) -> Work[Any]:
    asked = take(
        options, "template", "column", "sample", "examples", "dedupe", "attach", "variables", "prefix"
    )
    model = options.pop("model")
    if not (models := [None] if model is None else as_list(model)):
        raise InputError("model is an empty list. Name at least one.")
    if is_lazy(data):
        if len(models) > 1:
            raise InputError("A Dask frame takes one model. Compare models on some rows: ddf.head(100).")
        return lazy_work(GenerateTask, data, asked, {**options, "model": models[0]})
    dry_run, background = options.pop("dry_run"), options.pop("background")
    job_options = take(options, *JOB_KEYWORDS)
    agents = [AgentConfig(model, **options) for model in models]
    only = agents[0] if len(agents) == 1 else None
    names = labels([agent.model for agent in agents])
    task = GenerateTask(
        snapshot(data) if background else data, **asked, agent=agents[0], across=() if only else names
    )
    limit, details = limit_for(options["budget"]), job_options.pop("details")
    shared = JobOptions(**job_options, details=details or only is None)
    executors = [executor_for(task, agent, limit, shared) for agent in agents]
    if dry_run:
        return dry_run_work(executors)
    jobs = dict(zip(names, (each.job for each in executors), strict=True))

    def result() -> Any:
        return like(
            task.result(executors[0].job) if only else side_by_side(task, jobs, details=details), data
        )

    return jobs_work(executors, result, "frame", show=show, background=background)


agenerate = awaitable(generate, _generate)
