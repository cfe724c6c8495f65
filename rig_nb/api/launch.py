"""Starting jobs: in the foreground or in the background, with their progress on show."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Iterable, Sequence
from importlib.util import find_spec
from typing import Any
from weakref import WeakKeyDictionary

import pandas as pd

from rig_nb_providers.types.errors import InputError, ProviderError
from rig_nb_widgets.wording import count

from ..display.jobs import JobScreen
from ..errors import ExtractionStopped, NotStored
from ..extraction.frame_task import FrameTask
from ..extraction.options import alternatives
from ..jobs.background import Background
from ..jobs.executor import Executor
from ..jobs.job import Job
from ..jobs.running import dry_run, interrupt, raise_if_failed, run_jobs
from ..results.dry_run import DryRun
from ..results.partial import Kind, keep_partial
from ..runtime import bridge, caller, cell
from ..runtime.bridge import Work
from ..runtime.cell_run import CellRun
from ..store.database import database

_started_in: WeakKeyDictionary[Background, CellRun] = WeakKeyDictionary()


def snapshot(data: Any) -> Any:
    """The data as it is now, for a job that goes on while the user may change it."""
    return data.copy() if isinstance(data, pd.DataFrame | pd.Series | list) else data


def dry_run_work(executors: Sequence[Executor]) -> Work[DryRun]:
    return Work(lambda: dry_run(executors, alternatives))


def lazy_work(
    task_type: type[FrameTask], data: Any, asked: dict[str, Any], options: dict[str, Any]
) -> Work[Any]:
    if not find_spec("distributed"):
        raise InputError('Dask frames need an extra. In your checkout of rig-nb, run: pip install ".[dask]"')
    from ..dask.graph import lazy_result

    return bridge.ready(lazy_result(task_type, data, asked, options))


def jobs_work(
    executors: Sequence[Executor],
    result: Callable[[], Any],
    name: Kind,
    *,
    show: bool,
    background: bool = False,
    then: Iterable[Sequence[Executor]] = (),
) -> Work[Any]:
    """Run jobs, and give `result()`. If they end early, the error has it as its attribute `name`.

    `then` yields further rounds of jobs. Each is asked for only when the round before it has ended.
    """
    _stop_earlier_runs_of_cell()
    jobs = [executor.job for executor in executors]
    handle = Background(result, any(map(_calls_back, jobs))) if background else None
    screen = JobScreen(jobs, show or background, handle.stop if handle else None)
    built: list[Any] = []
    db, closed = database(), threading.Event()

    def gather() -> None:
        db.flush()
        built.append(result())

    async def go() -> Any:
        # Off the event loop, which other work shares.
        aside: Callable[[Callable[[], Any]], Any] = asyncio.to_thread if background else caller.on_caller
        latest, later = executors, iter(then)
        while True:
            await run_jobs(latest, alternatives)
            if closed.is_set():  # the caller left at an interrupt, and the last answers have now landed
                return None
            stopped = _stopped([executor.job for executor in latest])
            if stopped or not then or not (latest := await aside(lambda: next(later, ()))):
                break
            jobs.extend(executor.job for executor in latest)
        await aside(gather)
        if stopped:
            raise stopped
        raise_if_failed(jobs)
        return built[0]

    def close(error: BaseException | None) -> None:
        closed.set()
        value = None
        try:
            if not built and not isinstance(error, Exception):
                built.append(result())
            value = built[0] if built else None
            keep_partial(error, name, value)
            if error is not None:
                vars(error)["answered"] = sum(job.outcomes.ok - job.outcomes.replayed for job in jobs)
            screen.close(value, error)
        except Exception as failure:
            error = failure
            if handle is None:
                raise
        finally:
            if handle:
                handle.settle(value, error)

    work = Work(go, screen.draw, close, stop=lambda: interrupt(jobs))
    if handle is None:
        return work
    screen.draw()
    handle.start(work)
    _started_in[handle] = cell.current()
    return bridge.ready(handle)


def _calls_back(job: Job) -> bool:
    return bool(job.context.toolbox or job.context.hooks or job.task.runs_user_code)


def _stop_earlier_runs_of_cell() -> None:
    """A cell that is run again loses the output, and so the Stop button, of the job that it started before."""
    running = cell.current()
    for handle, started_in in list(_started_in.items()):
        if running.name and started_in.name == running.name and started_in is not running and not handle.done:
            handle.stop()


def _stopped(jobs: list[Job]) -> ExtractionStopped | None:
    """A fault that is one model's own does not fail the call if another model got through."""
    some_finished = any(job.status == "done" for job in jobs)
    for reason in filter(None, (job.stop_reason for job in jobs)):
        if not (some_finished and isinstance(reason, ProviderError | InputError | NotStored)):
            done = sum(job.outcomes.ok for job in jobs)
            kept = f" Kept: {count(done, 'finished row')}. Running again sends only the rest." if done else ""
            error = ExtractionStopped(f"{reason}{kept}")
            error.__cause__ = reason
            return error
    return None
