"""Starting jobs: as a dry run, in the foreground or in the background."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Any

from rig_nb_providers.collector import fewer_collections
from rig_nb_providers.types.errors import InputError, ProviderError, RigError
from rig_nb_widgets.wording import count

from ..display.jobs import JobScreen
from ..display.watch import keep_on
from ..errors import ExtractionStopped, NotStored
from ..limits.estimates import DryRun
from ..runtime import bridge, caller
from ..runtime.bridge import Work
from ..store.database import database
from .background import Background
from .job import Job


async def run_jobs(jobs: list[Job]) -> None:
    """Run jobs side by side. The user is asked once, about what they are likely to cost together."""
    error: BaseException | None = None
    try:
        for job in jobs:
            await job.prepare()
        try:
            await jobs[0].limiter.confirm_estimate([job.forecast() for job in jobs if job.is_foreseeable])
        except RigError as refusal:
            for job in jobs:
                job.limiter.closed = refusal if job.outcomes.pending else None
        # Models that take one request at a time share the processor, and are quicker one after another.
        alone = [job for job in jobs if job.model.max_concurrency == 1]
        async with asyncio.TaskGroup() as group:
            for job in jobs:
                if job not in alone:
                    group.create_task(job.send())
            for job in alone:
                await job.send()
    except BaseException as caught:
        error = caught
        raise
    finally:
        for job in jobs:
            if job.status == "running":
                job.finish(error)


def dry_run_work(jobs: list[Job]) -> Work[DryRun]:
    async def go() -> DryRun:
        estimates = []
        for job in jobs:
            await job.prepare()
            estimates.append(job.estimate())
        return DryRun(estimates)

    return Work(go)


def jobs_work(
    jobs: list[Job], result: Callable[[], Any], name: str, *, show: bool, background: bool = False
) -> Work[Any]:
    """Run jobs, and give `result()`. If they end early, the error has it as its attribute `name`."""
    handle = Background(result, not jobs[0].survey.settles_stored_rows) if background else None
    screen = JobScreen(jobs, show or background, handle.stop if handle else None)
    built: list[Any] = []
    db = database()

    def gather() -> None:
        db.flush()
        built.append(result())

    async def go() -> Any:
        with fewer_collections():
            await run_jobs(jobs)
            # Off the event loop, which other work shares.
            await (asyncio.to_thread(gather) if background else caller.on_caller(gather))
        _raise_if_stopped(jobs)
        return built[0]

    def close(error: BaseException | None) -> None:
        if not built and not isinstance(error, Exception):
            built.append(result())
        value = built[0] if built else None
        keep_on(error, name, value)
        screen.close(value, error)
        if handle:
            handle.settle(value, error)

    work = Work(go, screen.draw, close)
    if handle is None:
        return work
    screen.draw()
    handle.start(work)
    return bridge.ready(handle)


def _raise_if_stopped(jobs: list[Job]) -> None:
    """A fault that is one model's own does not fail the call if another model got through."""
    some_finished = any(job.status == "done" for job in jobs)
    for reason in filter(None, (job.limiter.closed for job in jobs)):
        if not (some_finished and isinstance(reason, ProviderError | InputError | NotStored)):
            done = sum(job.outcomes.ok for job in jobs)
            kept = f" Kept: {count(done, 'finished row')}. Running again sends only the rest." if done else ""
            raise ExtractionStopped(f"{reason}{kept}") from reason
