"""One partition of a Dask frame, extracted on a worker within its share of the limits."""

from __future__ import annotations

import os
import socket
import threading
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any
from uuid import uuid4

import dask.config
import pandas as pd
from dask.system import CPU_COUNT
from distributed import get_client, get_worker

from rig_nb_providers.types.errors import InputError, ProviderError

from ..agents.agent import Agent
from ..errors import BudgetExceeded, ExtractionStopped
from ..extraction.task import Task
from ..jobs.job import Job
from ..jobs.launch import run_jobs
from ..limits.budgets import Budget, Limit, SoftLimit
from ..runtime import bridge, notices, settings
from ..store.database import database
from .portable import Recipe

_SALT = uuid4().hex
_own_home = cache(settings.home)
_configuring = threading.Lock()
_turns: dict[str, threading.Lock] = {}


def _process() -> str:
    return f"{_SALT}-{os.getpid()}"


@dataclass(frozen=True, slots=True)
class Order:
    """What every partition of one call of `extract` needs. The dicts are keywords of what they name."""

    task: dict[str, Any]
    agent: dict[str, Any]
    job: dict[str, Any]
    settings: dict[str, Any]
    ceilings: dict[str, float]
    budget: float | None
    partitions: int
    workers: int
    id: str = field(default_factory=lambda: uuid4().hex[:16])
    client: str = field(default_factory=_process)
    host: str = field(default_factory=socket.gethostname)


def extract_partition(part: pd.DataFrame | pd.Series[Any], order: Order, number: int) -> pd.DataFrame:
    # Ceilings are divided among processes, and a process's threads take turns at its share. So they hold
    # however many threads there are, which Dask's threaded scheduler does not tell its tasks.
    with _turns.setdefault(order.id, threading.Lock()) if order.ceilings else nullcontext():
        job = _job(part, order, number)
        # Trouble with a worker's store belongs in its log. Nobody is there to read anything else.
        bridge.wait(bridge.Work(lambda: _run(job), close=lambda _: notices.show_waiting(only_warnings=True)))
    database().flush()
    frame = job.to_frame()[0]
    if reason := job.limiter.closed:
        error = ExtractionStopped(
            f"Partition {number + 1} of {order.partitions} stopped. {reason}{_advice(reason)}"
        )
        error.frame = frame
        raise error from reason
    return frame


def _job(part: pd.DataFrame | pd.Series[Any], order: Order, number: int) -> Job:
    task = Task(part, **order.task)
    ceilings = divided(order.ceilings, _processes(order)) if order.ceilings else {}
    run_prefix = f"{order.id}-{number}-"
    with _configuring:  # a job reads the settings once, as it is made
        if order.client != _process():
            _adopt_settings(order)
        options: dict[str, Any] = {
            name: value.build() if isinstance(value, Recipe) else value for name, value in order.agent.items()
        }
        job = Job(task, Agent(**options), _limit(order, run_prefix), **order.job, **ceilings)
    job.entry.id = run_prefix + job.entry.id
    return job


async def _run(job: Job) -> None:
    await run_jobs([job])
    for rate in filter(None, (job.limiter.rpm, job.limiter.tpm)):
        await rate.take(0)  # the next partition starts with a clean slate, so this one waits out its debt


def _adopt_settings(order: Order) -> None:
    """The client's store folder means something only on its host; that it wants none holds everywhere."""
    own: str | Path | None = _own_home()
    home = order.settings["home"]
    if home is not None and order.host != socket.gethostname():
        home = own
    settings.configure(**{**order.settings, "home": home})


def _processes(order: Order) -> int:
    """How many processes may be working on the order at once."""
    if order.client == _process():
        return 1
    try:
        get_worker()
    except ValueError:  # the multiprocessing scheduler
        count = dask.config.get("num_workers", None) or CPU_COUNT
    else:  # a worker that is restarting is not listed, but will be back
        count = max(len(get_client().nthreads()), order.workers)
    return min(int(count), order.partitions)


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


def _limit(order: Order, run_prefix: str) -> Limit:
    """The partition's share, less what the run log says that earlier attempts at it have spent."""
    if order.budget is None:
        return SoftLimit(shares=order.partitions, may_ask=False)
    budget = Budget(order.budget / order.partitions)
    for (spent,) in database().read("SELECT total(cost_usd) FROM runs WHERE run GLOB ?", [f"{run_prefix}*"]):
        budget.spent = spent
    return budget


def _advice(reason: Exception) -> str:
    if isinstance(reason, BudgetExceeded):
        return "\nEach partition has an equal share of the limit. Stored answers are not paid for again."
    if isinstance(reason, ProviderError) and reason.category in ("missing_key", "bad_key"):
        return "\nWorkers read the key from their own environment; `%rig login` does not reach them."
    return ""
