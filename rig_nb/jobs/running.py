"""Taking jobs from their plan to their end, or only as far as an estimate."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from itertools import islice

from rig_nb_providers.types.errors import RigError

from ..results.dry_run import SHOWN_PROMPTS, DryRun, Estimate
from .executor import Executor

_RECORD_EVERY = 0.2  # seconds


async def run_jobs(executors: Sequence[Executor]) -> None:
    """Run jobs side by side. The user is asked once, about what they are likely to cost together."""
    jobs = [executor.job for executor in executors]
    error: BaseException | None = None
    try:
        for job in jobs:
            await job.prepare()
        # Hooks may change each request, so what is stored cannot be told beforehand.
        forecasts = [executor.forecast() for executor in executors if not executor.job.context.hooks]
        try:
            await jobs[0].limiter.confirm_estimate(forecasts)
        except RigError as refusal:
            for job in jobs:
                if job.outcomes.pending:
                    job.stop(refusal)
        # Models that take one request at a time share the processor, and are quicker one after another.
        alone = [executor for executor in executors if executor.job.model.max_concurrency == 1]
        async with asyncio.TaskGroup() as group:
            for executor in executors:
                if executor not in alone:
                    group.create_task(_run(executor))
            for executor in alone:
                await _run(executor)
    except BaseException as caught:
        error = caught
        raise
    finally:
        for job in jobs:
            if job.status == "running":
                job.finish(error)


async def _run(executor: Executor) -> None:
    job = executor.job

    async def keep_record() -> None:
        while True:
            await asyncio.sleep(_RECORD_EVERY)
            job.record()

    if not job.stop_reason:
        job.start()
        recorder = asyncio.create_task(keep_record())
        try:
            await executor.run(list(job.plan.to_ask))
        finally:
            recorder.cancel()
        job.policy.conclude()
    job.finish()


async def dry_run(executors: Sequence[Executor]) -> DryRun:
    return DryRun([await _estimate(executor) for executor in executors])


async def _estimate(executor: Executor) -> Estimate:
    job = executor.job
    await job.prepare()
    outcomes, notes = job.outcomes, list(job.notes)
    repeated = sum(map(len, job.plan.duplicates.values()))
    free = {"stored": outcomes.ok, "empty": outcomes.empty, "repeated": repeated, "failed": outcomes.failed}
    if any(free.values()):
        notes.append(
            "Rows that need no request: " + ", ".join(f"{n:,} {kind}" for kind, n in free.items() if n)
        )
    return Estimate(
        forecast=executor.forecast(),
        prompts=[job.plan.text(position) for position in islice(job.plan.to_ask, SHOWN_PROMPTS)],
        system=job.request_plan.system or "",
        notes=notes,
    )
