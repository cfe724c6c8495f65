"""`rig.extract`: text in, typed columns out."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from rig_nb_providers.types.errors import InputError, RigError
from rig_nb_providers.types.messages import Json
from rig_nb_providers.types.model import Model
from rig_nb_providers.types.request import Effort

from ..agents.config import AgentConfig
from ..agents.hooks import Hook
from ..agents.plan import MAX_TURNS
from ..agents.toolbox import Approve
from ..agents.tools import ToolLike
from ..extraction.options import JOB_KEYWORDS, executor_for, take
from ..extraction.splitting import SplitTask
from ..extraction.task import ExtractTask
from ..frames.convert import like
from ..inputs.values import is_lazy
from ..jobs.job import Errors, Job, JobOptions, PackSize
from ..limits.budgets import Budget
from ..limits.limiter import limit_for
from ..runtime.bridge import Work, wait
from ..runtime.public import awaitable, public
from .launch import dry_run_work, jobs_work, lazy_work, snapshot

TASK_KEYWORDS = ("many", "evidence", "dedupe", "attach", "variables", "prefix")


@public
def extract(
    data: Any,
    schema: Any,
    template: str | None = None,
    *,
    model: str | Model | None = None,
    sample: int | None = None,
    examples: Any = None,
    many: bool = False,
    evidence: bool = False,
    details: bool = False,
    prefix: str = "",
    dedupe: bool = True,
    attach: Any = (),
    variables: Mapping[str, Any] | None = None,
    split: bool | int = False,
    pack: PackSize = None,
    batch: bool = False,
    distill: float | None = None,
    distill_model: str | None = None,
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
    """Ask a model about each row, and return the rows with a typed column for each field.

    Answers are stored, so running it again sends only the rows that have none.

    Parameters
    ----------
    data : DataFrame, Series, list or str
        The rows. One text gives one object instead of a frame, and a Dask frame gives a lazy result.
    schema : str, dict or class
        The fields: the compact form (``"product, stars int"``), a dict of field to type, a pydantic
        model, a dataclass or a JSON Schema.
    template : str, optional
        One row's prompt, such as ``"Review: {text}"``. A single column needs none.
    model : str or Model, optional
        By default, the model that `rig.configure` names.
    sample : int, optional
        Take only this many rows, the same ones each time.
    examples : DataFrame, optional
        Worked examples, with the template's columns and a column for each field.
    many : bool
        Take any number of records from each row. The row repeats for each.
    evidence : bool
        Add a quote for each value, checked against the row's text.
    details : bool
        Add each row's model, tokens, cost and latency.
    prefix : str
        Goes before the name of every new column.
    dedupe : bool
        Ask equal rows once.
    attach : str, Path or list
        Files to send with every row, or columns that name a file for each row.
    variables : mapping, optional
        Values for the names in the template that are not columns.
    split : bool or int
        Take a row that is too long for the model in overlapping pieces, and join their answers. A number
        is the most tokens in a piece.
    pack : int or "auto", optional
        Ask about this many rows in each request, which costs much less. ``"auto"`` tries a sample both
        ways, and takes the largest size that changes the answers no more than asking twice does.
    batch : bool
        Use the provider's batch API, which costs half and may take a day. An interrupt leaves the batch
        running, and the same call collects it later.
    distill : float, optional
        Let a classifier learn from the model's answers and fill in most rows, so that with 95% confidence
        at least this share of all rows has the model's answer. It is for choice and yes/no fields, and
        adds ``rig_source``.
    distill_model : str, optional
        The local embedding model that the classifier reads through: ``"local/minilm"``, or
        ``"local/minilm-multilingual"`` for languages other than English.
    retry : bool
        Ask again for the rows whose paid attempts failed. Otherwise those failures are replayed.
    errors : {"keep", "raise"}
        Whether a failed row is only marked so, or raises `ExtractionStopped` once the job has ended.
    search : bool
        Let the provider search the web for each row, and add ``rig_sources``, a list of the pages' URLs.
    concurrency, rpm, tpm : number, optional
        Ceilings on requests at once, requests a minute and tokens a minute. The job finds its own pace
        below them.
    fresh : bool
        Ask again although answers are stored.
    dry_run : bool
        Send nothing, and return a `DryRun` with the first prompts and the likely cost.
    background : bool
        Return a `Background` at once, and go on while the kernel is free.
    show : bool
        Always show the progress, the summary and the table.
    system, documents, tools, tool_choice, approve, max_turns, fallback, hooks
        As for `Agent`.
    temperature, max_tokens, reasoning, params, budget
        As for `Agent`. The budget covers the whole job.

    Returns
    -------
    DataFrame
        Every row, in order, then the fields, ``rig_status`` and ``rig_error``.

    Raises
    ------
    ExtractionStopped
        When every row would fail, as with a bad key or a spent budget. Its ``frame`` has the rows so far.

    Examples
    --------
    >>> import pandas as pd
    >>> reviews = pd.DataFrame({"text": ["The kettle leaks. Two stars."]})
    >>> tagged = rig.extract(reviews, "product, stars int", "Review: {text}")
    >>> list(tagged.columns)
    ['text', 'product', 'stars', 'rig_status', 'rig_error']
    """
    return wait(_extract(**locals()))


def _extract(data: Any, show: bool, **options: Any) -> Work[Any]:
    asked = take(options, "schema", "template", "sample", "examples", *TASK_KEYWORDS)
    task_type: type[ExtractTask] = ExtractTask
    if split := options.pop("split"):
        if isinstance(data, str):
            raise InputError("split gives its pieces' places in a frame. Pass the text in a list: [text].")
        task_type, asked["split"] = SplitTask, split
    if is_lazy(data):
        return lazy_work(task_type, data, asked, options)
    dry_run, background = options.pop("dry_run"), options.pop("background")
    if single := isinstance(data, str):
        data, asked["template"] = _as_row(data, asked["template"])
    job_options, agent = JobOptions(**take(options, *JOB_KEYWORDS)), AgentConfig(**options)
    task = task_type(snapshot(data) if background else data, **asked, agent=agent)
    executor = executor_for(task, agent, limit_for(agent.budget), job_options)
    if dry_run:
        return dry_run_work([executor])
    if single:
        return jobs_work([executor], lambda: _only_value(task, executor.job), "value", show=show)
    return jobs_work(
        [executor], lambda: like(task.result(executor.job), data), "frame", show=show, background=background
    )


aextract = awaitable(extract, _extract)


def _as_row(text: str, template: str | None) -> tuple[pd.DataFrame, str]:
    if not text.strip():
        raise InputError("The text is empty, so there is nothing to extract from.")
    return pd.DataFrame({"text": pd.Series([text], dtype=object)}), template or "{text}"


def _only_value(task: ExtractTask, job: Job) -> Any:
    if job.outcomes.failed:
        raise RigError(job.outcomes.errors[0])
    task.result(job)
    return task.records.value_of(job.outcomes.values[0]) if job.outcomes.ok else None
