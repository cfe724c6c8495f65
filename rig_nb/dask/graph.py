"""A job on a Dask frame: checked here and now, and sent by the workers when it is computed."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import dask.dataframe as dd
from distributed import default_client

from rig_nb_providers.auth import allowed
from rig_nb_providers.fake import FakeModel
from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.model import Model

from ..agents.config import AgentConfig
from ..extraction.frame_task import FrameTask
from ..extraction.options import JOB_KEYWORDS, executor_for, take
from ..extraction.task import ExtractTask
from ..frames.columns import Columns
from ..inputs.arguments import as_list
from ..jobs.job import JobOptions
from ..limits.budgets import Budget
from ..limits.limiter import limit_for
from ..runtime import settings
from .job_spec import JobSpec
from .portable import portable_model, portable_template
from .sealed import SealedJob
from .workers import divided, task_on

_NOT_LAZY = {
    "sample": "sample needs all rows at hand. Try the template on ddf.head(100), or use ddf.sample(frac=...).",
    "dry_run": "dry_run needs the rows at hand. Estimate on ddf.head(1000), and scale that up.",
    "background": "A Dask frame runs only when it is computed. For the background, use .persist() on a cluster.",
    "distill": "distill learns from all the rows at once, so it needs them at hand. Use ddf.compute().",
    "fresh": "fresh would pay again each time that Dask computes a partition. Clear the answers: %rig cache.",
}


def lazy_result(
    task_type: type[FrameTask], data: Any, asked: dict[str, Any], options: dict[str, Any]
) -> dd.DataFrame:
    """`asked` has the keywords of the task, and `options` those of the job and its agent."""
    _refuse_what_cannot_be_lazy(data, {**asked, **options})
    take(options, "dry_run", "background")
    ceilings = {
        name: value for name, value in take(options, "concurrency", "rpm", "tpm").items() if value is not None
    }
    job_options = take(options, *JOB_KEYWORDS)

    # The same job on no rows finds every mistake, and its result has the columns and dtypes.
    agent = AgentConfig(**options)
    task = task_on(data._meta, task_type, asked, agent)
    executor = executor_for(task, agent, limit_for(agent.budget), JobOptions(**job_options, **ceilings))
    meta = task.result(executor.job)
    budget = options.pop("budget", None)
    for name, model in (("model", agent.model), ("fallback", agent.fallback)):
        if model is not None:
            options[name] = portable_model(model)
            _check_may_ask(model, budget)
    limiter = executor.job.limiter
    budget = None if budget is None else min(budget, max(limiter.room, 0))
    options["documents"] = agent.plan.documents

    # Optimising may merge partitions, and the limits are divided among those that really run.
    data = data.optimize()
    workers = _workers()
    divided(ceilings, max(min(workers, data.npartitions), 1))
    spec = JobSpec(
        task_type=type(task),
        task={**asked, **_portable_inputs(task, asked)},
        agent=options,
        job=job_options,
        settings=_settings() | ({"budget": None} if workers else {}),  # which is charged below, in advance
        ceilings=ceilings,
        budget=budget,
        partitions=data.npartitions,
        workers=workers,
    )
    if workers and budget is not None and budget < math.inf:
        # A cluster does not report what it spends, so the kernel's own budget gives up all that it may.
        limiter.charge(spec.id, budget, 0)
    # In a graph of our own each partition has one fixed key. With `map_partitions`, the optimiser would
    # make a second task for a partition that is also selected alone, as by `head`, and both would pay.
    name, sealed = f"rig-{task.kind}-{spec.id}", SealedJob.of(spec)
    tasks = {(name, number): (sealed, key, number) for number, key in enumerate(data.__dask_keys__())}
    frame: dd.DataFrame = dd.from_graph({**data.dask, **tasks}, meta, data.divisions, list(tasks), task.kind)
    return frame


def _refuse_what_cannot_be_lazy(data: Any, options: dict[str, Any]) -> None:
    if not isinstance(data, dd.DataFrame | dd.Series) or isinstance(data, dd.Index):
        raise InputError(f"A job takes a Dask DataFrame or Series, not a Dask {type(data).__name__}.")
    for name, reason in _NOT_LAZY.items():
        value = options.get(name)
        if value is not None and value is not False:
            raise InputError(reason)
    if options.get("batch"):
        raise InputError("A batch does its work at the provider, so it needs no Dask. Pass ddf.compute().")
    if options.get("pack") == "auto":
        raise InputError(
            'pack="auto" would try sizes in every partition. Try it on ddf.head(2000), and give its size.'
        )
    if options.get("approve") is True:
        raise InputError("Nobody is at a Dask worker to approve a tool call. Give approve a function.")
    if isinstance(options.get("budget"), Budget):
        raise InputError("Dask's workers cannot share a Budget object. Give budget as an amount in dollars.")


def _check_may_ask(model: Model, budget: float | None) -> None:
    if settings.cache_mode() == "only":
        return
    if not isinstance(model, FakeModel):
        allowed.require_allowed(model.provider)
    if budget is None and model.info.prices and model.info.prices.most(1, 1):
        raise InputError(
            f"{model.id} costs money, and Dask's workers cannot ask before they spend. "
            "Give a budget in dollars (budget=25, or --budget 25); it is divided among the partitions."
        )


def _portable_inputs(task: FrameTask, asked: dict[str, Any]) -> dict[str, Any]:
    """The task's schema, template and attachments, with variables filled in and the client's files read."""
    columns, template = Columns(task.frame), task.template
    texts: dict[str, str] = {}
    if template is not None:
        template, texts = portable_template(template, columns, asked["variables"] or {})
    attached = [
        item for item in as_list(asked["attach"]) if isinstance(item, str | int | tuple) and item in columns
    ]
    return {
        **({"schema": task.schema} if isinstance(task, ExtractTask) else {}),
        "template": template,
        "variables": texts,
        "attach": [*attached, *task.rows.constant_attachments],
    }


def _settings() -> dict[str, Any]:
    home = settings.home()
    return {
        "cache": settings.cache_mode(),
        "home": home and Path(home).expanduser().absolute(),
        "allow_providers": allowed.allowed_providers(),
    }


def _workers() -> int:
    try:
        return len(default_client().nthreads())
    except ValueError:  # there is no cluster yet
        return 0
