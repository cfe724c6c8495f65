"""From a verb's keywords to the job and executor that they describe."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import fields, replace
from typing import Any

from rig_nb_providers.types.errors import InputError

from ..agents.config import AgentConfig
from ..jobs.batch import sender_for
from ..jobs.executor import Executor
from ..jobs.job import Job, JobOptions
from ..jobs.packed import LIKELY_SIZE, Packed
from ..jobs.single import Single
from ..jobs.task import Task
from ..limits.budgets import Limit
from .distilling import distilled

JOB_KEYWORDS = tuple(field.name for field in fields(JobOptions))
_FEWEST_TO_DISTILL = 1000  # rows


def take(keywords: dict[str, Any], *names: str) -> dict[str, Any]:
    """Remove and return those of the named keywords that are there."""
    return {name: keywords.pop(name) for name in names if name in keywords}


def executor_for(
    task: Task, agent: AgentConfig, limit: Limit, options: JobOptions, rates_of: Job | None = None
) -> Executor:
    return _assembled(Job(task, agent, limit, options, rates_of), options)


def _assembled(job: Job, options: JobOptions) -> Executor:
    if options.distill is not None and job.chosen.search:
        raise InputError("The classifier cannot search the web. Leave out distill, or search.")
    sender = sender_for(job, options.batch)
    executor = Packed(job, sender, options.pack) if options.pack else Single(job, sender)
    return (
        executor
        if options.distill is None
        else distilled(job, executor, options.distill, options.distill_model)
    )


def alternatives(job: Job) -> dict[str, Executor]:
    """The job with each saving that it lacks and can take, with all but the wait for a batch, and with all."""
    savings: dict[str, dict[str, Any]] = {}
    if job.model.provider != "local":  # there, packs are less accurate and no faster
        savings[f"--pack {LIKELY_SIZE}"] = {"pack": LIKELY_SIZE}
    savings["--batch"] = {"batch": True}
    if len(job.plan.to_ask) >= _FEWEST_TO_DISTILL:
        savings["--distill 0.95"] = {"distill": 0.95}
    found: dict[str, Executor] = {}
    for flag, saving in savings.items():
        if not any(getattr(job.options, name) for name in saving):
            with suppress(InputError):
                found[flag] = _assembled(job, replace(job.options, **saving))
    for flags in ([flag for flag in found if flag != "--batch"], list(found)):
        if len(flags) > 1:
            together = {name: value for flag in flags for name, value in savings[flag].items()}
            found[" ".join(flags)] = _assembled(job, replace(job.options, **together))
    return found
