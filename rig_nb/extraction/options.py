"""From a verb's keywords to the job and executor that they describe."""

from __future__ import annotations

from dataclasses import fields
from typing import Any

from ..agents.config import AgentConfig
from ..jobs.executor import Executor
from ..jobs.job import Job, JobOptions
from ..jobs.live import Live
from ..jobs.single import Single
from ..jobs.task import Task
from ..limits.budgets import Limit

JOB_KEYWORDS = tuple(field.name for field in fields(JobOptions))


def take(keywords: dict[str, Any], *names: str) -> dict[str, Any]:
    """Remove and return those of the named keywords that are there."""
    return {name: keywords.pop(name) for name in names if name in keywords}


def executor_for(task: Task, agent: AgentConfig, limit: Limit, options: JobOptions) -> Executor:
    job = Job(task, agent, limit, options)
    return Single(job, Live(job))
