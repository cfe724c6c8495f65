"""Taking jobs from their plan to their end, or only as far as an estimate."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from itertools import islice

from rig_nb_providers.types.errors import RigError

from ..errors import ExtractionStopped
from ..results.dry_run import HOOKS_NOT_RUN, SHOWN_PROMPTS, DryRun, Estimate, options_view
from . import savings
from .batch import sender_for
from .executor import Executor
from .job import Job
from .savings import Alternatives
from .task import thinking_tokens

_RECORD_EVERY = 0.2  # seconds


async def run_jobs(executors: Sequence[Executor], alternatives: Alternatives | None = None) -> None:
    """Run jobs side by side. The user is asked once, about what they are likely to cost together."""
    jobs = [executor.job for executor in executors]
    error: BaseException | None = None
    try:
        for executor in executors:
            await executor.job.prepare(read_files_late=executor.reads_files_late)
        try:
            await _confirm(executors, alternatives)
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
    except ExceptionGroup as errors:  # whose own message names no cause
        error = errors.exceptions[0]
        raise error from error.__cause__
    except BaseException as caught:
        error = caught
        raise
    finally:
        for job in jobs:
            if job.status == "running":
                job.finish(error)


def interrupt(jobs: Sequence[Job]) -> bool:
    """Stop the jobs, and return whether answers are still on their way. Those land in the store."""
    for job in jobs:
        if job.status == "running":
            job.finish(KeyboardInterrupt())
            if waiting := len(job.awaiting_answers):
                job.notes.append(f"Answers on their way ({waiting:,}) will be stored, and their cost logged.")
            replays = job.context.replay.mode == "on" and not job.options.fresh
            if replays and job.outcomes.ok and job.outcomes.pending:
                job.notes.append("Run this again to go on. The rows that are done will cost nothing.")
    return any(job.awaiting_answers for job in jobs)


async def _confirm(executors: Sequence[Executor], alternatives: Alternatives | None) -> None:
    """Ask before a cost that the user may not expect, and show what would lower it."""
    if (limit := executors[0].job.limiter.soft_limit) is None:
        return
    # Hooks may change each request, so what is stored cannot be told beforehand.
    foreseeable = [
        each for each in executors if each.job.plan.settles_stored_rows or not each.job.context.hooks
    ]
    forecasts, table = [executor.forecast() for executor in foreseeable], ""
    if (
        alternatives
        and sum(limit.worth(each.model, each.each) * each.requests for each in forecasts) > limit.left
    ):
        table = options_view(
            [option for each in foreseeable for option in savings.options(each, alternatives)]
        ).text
    await limit.confirm_estimate(forecasts, table)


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
        except RigError as error:
            job.stop(error)
        finally:
            recorder.cancel()
        job.policy.conclude()
    job.finish()


def raise_if_failed(jobs: Sequence[Job]) -> None:
    """For `errors="raise"`. It waits for the job's end, so the other rows are answered and stored."""
    for job in jobs:
        outcomes = job.outcomes
        if job.options.errors == "raise" and (outcomes.failed or outcomes.pending):
            first = next(filter(None, outcomes.errors), job.stop_reason)
            raise ExtractionStopped(
                f"{outcomes.failed + outcomes.pending:,} of {len(outcomes.statuses):,} rows failed with "
                f"{job.model.id}, and errors is 'raise'. The first: {first}"
            )


async def dry_run(executors: Sequence[Executor], alternatives: Alternatives) -> DryRun:
    return DryRun([await _estimate(executor, alternatives) for executor in executors])


async def _estimate(executor: Executor, alternatives: Alternatives) -> Estimate:
    job = executor.job
    await job.prepare()
    outcomes, notes = job.outcomes, list(job.notes)
    repeated = sum(map(len, job.plan.duplicates.values()))
    alone, thinking = job.forecast(), thinking_tokens(job.request_plan, job.model)
    free = {
        "stored": outcomes.ok,
        "waiting in a batch": alone.requests - sender_for(job, job.options.batch).forecast(alone).requests,
        "empty": outcomes.empty,
        "repeated": repeated,
        "failed": outcomes.failed,
    }
    if any(free.values()):
        notes.append(
            "Rows that need no request: " + ", ".join(f"{n:,} {kind}" for kind, n in free.items() if n)
        )
    if job.plan.keys_may_change:
        notes.append(HOOKS_NOT_RUN)
    if job.chosen.search:
        notes.append(
            "Searches, and the pages that they find, cost more on top. Try a sample to see how much."
        )
    if job.plan.typical:
        notes.append("The estimate is from the tokens and time that the stored rows really took.")
    elif alone.requests and 0 < thinking < alone.each.output_tokens:
        notes.append(
            f"This model reasons, so the estimate allows {thinking:,} tokens a request for that. "
            "A lower `--reasoning` may cost much less, and `--sample 20` measures the real figure."
        )
    return Estimate(
        forecast=executor.forecast(),
        prompts=[job.plan.text(position) for position in islice(job.plan.to_ask, SHOWN_PROMPTS)],
        system=job.request_plan.system or "",
        notes=notes,
        options=savings.options(executor, alternatives) if job.plan.to_ask else (),
    )
