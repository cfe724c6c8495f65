"""`rig.extract`: text in, typed columns out."""

from __future__ import annotations

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any, Unpack

import pandas as pd

from rig_nb_providers.types.errors import InputError, RigError
from rig_nb_providers.types.model import Model

from ..agents.agent import Agent, ModelOptions
from ..extraction.task import Task
from ..inputs.values import is_lazy
from ..jobs.job import Job
from ..jobs.launch import dry_run_work, jobs_work
from ..limits.limiter import limit_for
from ..runtime import bridge
from ..runtime.bridge import Work


def extract_work(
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
    concurrency: int | None = None,
    rpm: float | None = None,
    tpm: float | None = None,
    fresh: bool = False,
    dry_run: bool = False,
    background: bool = False,
    show: bool = False,
    **options: Unpack[ModelOptions],
) -> Work[Any]:
    """Ask a model about each row, and return the rows with a typed column per field, `rig_status` and `rig_error`.

    data: a DataFrame, a Series or a list of texts. One text gives one object, not a frame.
    schema: the compact form ("product, stars int"), a class, a JSON Schema or a dict of field to type.
    template: a row's prompt, such as "Review: {text}". `variables` fill in names that are not columns.
    sample: only this many rows, the same ones each time.
    examples: a frame with the template's columns and a column per field.
    many: any number of records a row. evidence: a checked quote for each value.
    details: each row's tokens, cost and latency. prefix: goes before every new column's name.
    dedupe: ask equal rows once. attach: files, or columns of them.
    concurrency, rpm, tpm: ceilings on a pace that is otherwise found by itself.
    fresh: ask again although answers are stored. dry_run: send nothing, and return a `DryRun`.
    background: return a `Background` at once. show: always show progress, the summary and the table.

    The other keywords (system, temperature, budget, fallback and so on) are those of `Agent`.
    Raises `ExtractionStopped`, which has the `.frame` so far, when every row would fail.
    """
    if is_lazy(data):
        keywords = {name: value for name, value in locals().items() if name not in ("data", "options")}
        if not find_spec("distributed"):
            raise InputError(
                'Dask frames need an extra. In your checkout of rig-nb, run: pip install ".[dask]"'
            )
        from ..dask.graph import extract_lazily

        return bridge.ready(extract_lazily(data, **keywords, **options))
    for name in options.keys() & {"memory", "segments", "user", "session"}:
        raise InputError(
            f"Extraction takes no {name}. Put what every row should know in system or documents."
        )
    single = isinstance(data, str)
    if single:
        data, template = _as_row(data, template)
    task = Task(
        data.copy() if background and hasattr(data, "copy") else data,
        schema,
        template,
        sample=sample,
        examples=examples,
        many=many,
        evidence=evidence,
        attach=attach,
        dedupe=dedupe,
        variables=variables,
    )
    agent = Agent(model, **options)
    limit = limit_for(agent.budget)
    job = Job(
        task,
        agent,
        limit,
        fresh=fresh,
        details=details,
        prefix=prefix,
        concurrency=concurrency,
        rpm=rpm,
        tpm=tpm,
    )
    if dry_run:
        return dry_run_work([job])
    if single:
        return jobs_work([job], lambda: _only_value(job), "value", show=show)
    return jobs_work([job], lambda: _frame(job), "frame", show=show, background=background)


extract, aextract = bridge.blocking(extract_work), bridge.awaitable(extract_work)


def _as_row(text: str, template: str | None) -> tuple[pd.DataFrame, str]:
    if not text.strip():
        raise InputError("The text is empty, so there is nothing to extract from.")
    return pd.DataFrame({"text": pd.Series([text], dtype=object)}), template or "{text}"


def _frame(job: Job) -> pd.DataFrame:
    frame, job.result_notes = job.to_frame()
    return frame


def _only_value(job: Job) -> Any:
    if job.outcomes.failed:
        raise RigError(job.outcomes.errors[0])
    job.result_notes = job.to_frame()[1]
    return job.task.records.value_of(job.outcomes.values[0]) if job.outcomes.ok else None
