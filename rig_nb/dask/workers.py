"""One partition of a Dask frame, extracted on a worker within its share of the limits."""

from __future__ import annotations

import socket
import threading
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from typing import Any

import dask.config
import pandas as pd
from dask.system import CPU_COUNT
from distributed import get_client, get_worker

from rig_nb_providers.types.errors import InputError, ProviderError

from ..agents.config import AgentConfig
from ..errors import BudgetExceeded, ExtractionStopped
from ..extraction.frame_task import FrameTask
from ..extraction.options import executor_for
from ..jobs.executor import Executor
from ..jobs.job import JobOptions
from ..jobs.running import raise_if_failed, run_jobs
from ..limits.budgets import Limit, SoftLimit
from ..runtime import bridge, notices, settings
from ..store.database import database
from .job_spec import JobSpec, this_process
from .partition_budget import PartitionBudget
from .portable import Recipe

_own_home = cache(settings.home)
_configuring = threading.Lock()
_turns: dict[str, threading.Lock] = {}


def extract_partition(part: pd.DataFrame | pd.Series[Any], spec: JobSpec, number: int) -> pd.DataFrame:
    # Ceilings are divided among processes, and a process's threads take turns at its share. So they hold
    # however many threads there are, which Dask's threaded scheduler does not tell its tasks.
    with _turns.setdefault(spec.id, threading.Lock()) if spec.ceilings else nullcontext():
        task, executor = _prepared(part, spec, number)
        # Trouble with a worker's store belongs in its log. Nobody is there to read anything else.
        bridge.wait(
            bridge.Work(lambda: _run(executor), close=lambda _: notices.show_waiting(only_warnings=True))
        )
    if isinstance(budget := executor.job.limiter.budget, PartitionBudget):
        budget.close()
    database().flush()
    frame = task.result(executor.job)
    try:
        if reason := executor.job.stop_reason:
            said = f"Partition {number + 1} of {spec.partitions} stopped. {reason}{_advice(reason)}"
            raise ExtractionStopped(said) from reason
        raise_if_failed([executor.job])
    except ExtractionStopped as error:
        error.frame = frame
        raise
    return frame


def task_on(part: Any, task_type: type[FrameTask], asked: dict[str, Any], agent: AgentConfig) -> FrameTask:
    """Dask keeps `attrs` on some partitions and not on others, and all must get the same columns."""
    part = part.copy(deep=False)
    part.attrs = {}
    return task_type(part, **asked, agent=agent)


def _prepared(part: Any, spec: JobSpec, number: int) -> tuple[FrameTask, Executor]:
    ceilings = divided(spec.ceilings, _processes(spec)) if spec.ceilings else {}
    run_prefix = f"{spec.id}-{number}-"
    with _configuring:  # a job reads the settings once, as it is made
        if spec.client != this_process():
            _adopt_settings(spec)
        options: dict[str, Any] = {
            name: value.build() if isinstance(value, Recipe) else value for name, value in spec.agent.items()
        }
        job_options = JobOptions(**spec.job, **ceilings, run_prefix=run_prefix)
        agent = AgentConfig(**options)
        task = task_on(part, spec.task_type, spec.task, agent)
        return task, executor_for(task, agent, _limit(spec, run_prefix), job_options)


async def _run(executor: Executor) -> None:
    await run_jobs([executor])
    for rate in filter(None, (executor.job.limiter.rpm, executor.job.limiter.tpm)):
        await rate.take(0)  # the next partition starts with a clean slate, so this one waits out its debt


def _adopt_settings(spec: JobSpec) -> None:
    """The client's store folder means something only on its host; that it wants none holds everywhere."""
    own: str | Path | None = _own_home()
    home = spec.settings["home"]
    if home is not None and spec.host != socket.gethostname():
        home = own
    settings.update({**spec.settings, "home": home})


def _processes(spec: JobSpec) -> int:
    """How many processes may be working on the job at once."""
    if spec.client == this_process():
        return 1
    try:
        get_worker()
    except ValueError:  # the multiprocessing scheduler
        count = dask.config.get("num_workers", None) or CPU_COUNT
    else:  # a worker that is restarting is not listed, but will be back
        count = max(len(get_client().nthreads()), spec.workers)
    return min(int(count), spec.partitions)


def divided(ceilings: dict[str, float], processes: int) -> dict[str, Any]:
    if ceilings.get("concurrency", processes) < processes:
        raise InputError(
            f"concurrency={ceilings['concurrency']} cannot be divided among {processes} workers. "
            f"Give at least {processes}, or use fewer workers."
        )
    return {
        name: value // processes if name == "concurrency" else value / processes
        for name, value in ceilings.items()
    }


def _limit(spec: JobSpec, run_prefix: str) -> Limit:
    if spec.budget is None:
        return SoftLimit(shares=spec.partitions, may_ask=False)
    return PartitionBudget(spec.budget / spec.partitions, run_prefix)


def _advice(reason: Exception) -> str:
    if isinstance(reason, BudgetExceeded):
        return "\nEach partition has an equal share of the limit. Stored answers are not paid for again."
    if isinstance(reason, ProviderError) and reason.category in ("missing_key", "bad_key"):
        return "\nWorkers read the key from their own environment; `%rig login` does not reach them."
    return ""
