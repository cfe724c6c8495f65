"""Jobs and dry runs, as the states that show them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import datetime
from time import monotonic
from typing import TYPE_CHECKING, Any

from rig_nb_widgets.state import Failure, JobState
from rig_nb_widgets.wording import count

from ..extraction.description import Description
from ..inputs.values import as_text, is_table
from ..results.states import download_view, dropped_note, progress_state
from ..results.viewable import Viewable
from ..runtime import cell
from .watch import Screen

if TYPE_CHECKING:
    from rig_nb_widgets.views import Drawable

    from ..jobs.job import Job

_QUIET_SECONDS = 0.5
_FEW_COLUMNS = 6
_ORIGIN = ("file", "page")  # the columns of `rig.read` that say where a row is from


class JobScreen:
    """Unless it is `wanted`, it shows only what the user should not miss: a notebook's long wait, a download,
    and an outcome other than plain success."""

    def __init__(self, jobs: Sequence[Job], wanted: bool, on_stop: Callable[[], None] | None) -> None:
        self._jobs, self._wanted, self._opened = jobs, wanted, monotonic()
        in_background = on_stop is not None
        self._shows_progress = cell.shell() is not None or (wanted and not in_background)
        self._screen = Screen(wanted and not in_background, background=in_background, on_stop=on_stop)

    def draw(self) -> None:
        slow = self._shows_progress and (self._wanted or monotonic() - self._opened > _QUIET_SECONDS)
        if slow:
            states = [job_state(job) for job in self._jobs]
            self._screen.update(states[0] if len(states) == 1 else states)
        elif progress := next(filter(None, (job.progress for job in self._jobs)), None):
            self._screen.update(download_view(progress))

    def close(self, result: Any, error: BaseException | None) -> None:
        notable = [job for job in self._jobs if _is_notable(job)]
        worth_seeing = error is None or any(job.outcomes.ok for job in self._jobs)
        # A result with a view of its own already tells what went well.
        cards = notable if worth_seeing and isinstance(result, Viewable) else self._jobs
        if self._wanted and self._shows_progress:
            self._screen.close([*map(job_state, cards), _result_view(result) if worth_seeing else ()])
        elif (self._screen.is_open and self._shows_progress) or (
            notable and not isinstance(error, Exception)
        ):
            self._screen.close([job_state(job) for job in cards])


def _is_notable(job: Job) -> bool:
    outcomes = job.outcomes
    return bool(
        outcomes.failed
        or outcomes.by_fallback
        or outcomes.columns
        or job.options.pack == "auto"
        or job.result_notes
        or job.dropped
        or job.stop_reason
    )


def _result_view(result: Any) -> Drawable:
    from rig_nb_widgets.elements import View, code_block
    from rig_nb_widgets.frame import frame_view

    if is_table(result):
        return frame_view(result, hidden=_unread(result))
    if isinstance(result, Viewable):
        return result.view()
    text = "" if result is None else as_text(result)
    return View(code_block(text), text) if text else ()


def _unread(frame: Any) -> set[int]:
    """In a wide result, the columns that were not sent, which would push the new ones off the screen."""
    description = Description.of(frame)
    if description is None or frame.shape[1] <= _FEW_COLUMNS or frame.columns.nlevels > 1:
        return set()
    names = [str(label) for label in frame.columns]
    new = set(description.columns.values())
    first_new = next((at for at, name in enumerate(names) if name in new), 0)
    return {at for at in range(first_new) if names[at] not in {*description.source, *_ORIGIN}}


def job_state(job: Job) -> JobState:
    outcomes, total = job.outcomes, job.entry.total
    notes = [*job.notes, *job.result_notes]
    if outcomes.replayed and job.plan.oldest_replay:
        day = datetime.fromtimestamp(job.plan.oldest_replay)
        notes.append(
            f"{count(outcomes.replayed, 'row')} replayed at no cost, the oldest from {day.day} {day:%b %Y}."
        )
    if outcomes.replayed_failures:
        failed = count(outcomes.replayed_failures, "row")
        notes.append(
            f"{failed} failed in an earlier run, and cost nothing now. To ask again: --retry (retry=True)."
        )
    if outcomes.by_fallback:
        notes.append(f"The fallback answered {count(outcomes.by_fallback, 'row')}.")
    if job.dropped:
        notes.append(dropped_note(job.dropped.copy()))
    failures = dict(outcomes.failures)
    return JobState(
        model=job.model.id,
        total=len(outcomes.statuses),
        status=job.status,
        ok=outcomes.ok,
        empty=outcomes.empty,
        failed=outcomes.failed,
        replayed=outcomes.replayed,
        failures={kind: Failure(rows, outcomes.example_of[kind]) for kind, rows in failures.items()},
        usage=total.usage,
        cost=None if total.in_flight and job.status != "running" else total.cost_usd,
        elapsed=(job.ended or monotonic()) - job.began,
        time_left=job.time_left,
        progress=progress_state(job.progress),
        notes=notes,
        verb=job.task.verb,
        activity=job.activity or "",
        stop_reason=str(job.stop_reason or ""),
    )
