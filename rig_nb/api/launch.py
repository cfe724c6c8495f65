"""Starting jobs: in the foreground or in the background, with their progress on show."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

from rig_nb_providers.types.errors import InputError, ProviderError
from rig_nb_widgets.wording import count

from ..display.jobs import JobScreen
from ..errors import ExtractionStopped, NotStored
from ..jobs.background import Background
from ..jobs.executor import Executor
from ..jobs.job import Job
from ..jobs.running import run_jobs
from ..results.partial import Kind, keep_partial
from ..runtime import bridge, caller
from ..runtime.bridge import Work
from ..store.database import database


def jobs_work(
    executors: Sequence[Executor],
    result: Callable[[], Any],
    name: Kind,
    *,
    show: bool,
    background: bool = False,
) -> Work[Any]:
    """Run jobs, and give `result()`. If they end early, the error has it as its attribute `name`."""
    jobs = [executor.job for executor in executors]
    handle = Background(result, not jobs[0].plan.settles_stored_rows) if background else None
    screen = JobScreen(jobs, show or background, handle.stop if handle else None)
    built: list[Any] = []
    db = database()

    def gather() -> None:
        db.flush()
        built.append(result())

    async def go() -> Any:
        await run_jobs(executors)
        # Off the event loop, which other work shares.
        await (asyncio.to_thread(gather) if background else caller.on_caller(gather))
        _raise_if_stopped(jobs)
        return built[0]

    def close(error: BaseException | None) -> None:
        if not built and not isinstance(error, Exception):
            built.append(result())
        value = built[0] if built else None
        keep_partial(error, name, value)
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
    for reason in filter(None, (job.stop_reason for job in jobs)):
        if not (some_finished and isinstance(reason, ProviderError | InputError | NotStored)):
            done = sum(job.outcomes.ok for job in jobs)
            kept = f" Kept: {count(done, 'finished row')}. Running again sends only the rest." if done else ""
            raise ExtractionStopped(f"{reason}{kept}") from reason
