"""Handing a magic's result to the notebook."""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import inf
from time import monotonic
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from ..inputs.values import is_lazy, is_table
from ..results.comparison import Comparison
from ..results.dry_run import DryRun
from ..results.partial import partial_of
from ..results.run import Run
from ..runtime.notices import show_notice

_WIND_DOWN = 10  # seconds after an interrupt in which further ones are ignored
_were_jobs: dict[int, str] = {}  # by a background job's result's id, the variable that held the job
_binding = threading.RLock()  # a job ends on another thread, perhaps just as its cell is run again


def deliver(shell: InteractiveShell, into: str | None, produce: Callable[[], Any]) -> Any:
    """Bind what `produce` has already shown, or make it the cell's value. What it did before an error or an
    interrupt is bound too."""
    with _one_interrupt():
        try:
            result = produce()
        except BaseException as error:
            if (partial := _worth_binding(error, into in shell.user_ns)) is not None:
                _bind(shell, into, partial)
            raise
    if isinstance(result, DryRun):
        return result
    if into:
        _bind(shell, into, result)
        if hasattr(type(result), "when_done"):
            _replace_when_done(shell, into, result)
        return None
    return result if is_lazy(result) else shown_already(shell, result)


@contextmanager
def _one_interrupt() -> Iterator[None]:
    """People press Stop several times. The later presses must not cut short the keeping of what was done."""
    handler, last = signal.getsignal(signal.SIGINT), -inf
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return

    def interrupt(number: int, frame: Any) -> None:
        nonlocal last
        if monotonic() - last > _WIND_DOWN:
            last = monotonic()
            handler(number, frame)

    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


def _worth_binding(error: BaseException, replaces: bool) -> object:
    """Work that never got a word from a model is not worth the variable's earlier value."""
    kept = partial_of(error)
    if kept is None or kept.kind == "value":
        return None
    if isinstance(kept.value, Run):
        return kept.value if kept.value.turns else None
    if isinstance(kept.value, Comparison):
        return None if replaces and not any(run.turns for run in kept.value) else kept.value
    return None if replaces and getattr(error, "answered", None) == 0 else kept.value


def _replace_when_done(shell: InteractiveShell, into: str, job: Any) -> None:
    """The name holds a background job while it runs, and then its result, unless it was put to other use."""

    def replace(result: Any) -> None:
        if result is None:
            return
        if is_table(result) and hasattr(result, "__dict__"):
            # The next cell cannot know whether the job has ended, as a replayed one ends at once.
            kept = {name: getattr(job, name) for name in ("result", "stop") if not hasattr(result, name)}
            vars(result).update(kept)
        with _binding:
            if shell.user_ns.get(into) is job:
                _were_jobs[id(result)], shell.user_ns[into] = into, result

    shell.events.register("post_run_cell", _advise_on_ended_job)
    job.when_done(replace)


def _advise_on_ended_job(outcome: Any) -> None:
    error = outcome and outcome.error_in_exec
    of_a_job = isinstance(error, AttributeError) and error.name in (
        "done",
        "error",
        "frame",
        "result",
        "stop",
    )
    if of_a_job and (name := _were_jobs.get(id(error.obj))):
        show_notice(f"The job has ended, and `{name}` is now its result. Use it as it is.", False)


def _bind(shell: InteractiveShell, into: str | None, value: Any) -> None:
    if into:
        with _binding:
            shell.user_ns[into] = value
    else:
        shell.displayhook.update_user_ns(value)


def shown_already(shell: InteractiveShell, value: Any) -> Any:
    """The value, which IPython will record as `_` without displaying it a second time."""
    printers = shell.display_formatter.ipython_display_formatter.singleton_printers  # type: ignore[union-attr]

    def restore(_: object) -> None:
        printers.pop(id(value), None)
        vars(shell.displayhook).pop("write_output_prompt", None)
        shell.events.unregister("post_run_cell", restore)

    if value is not None:
        printers[id(value)] = lambda _: printers.pop(id(value), None)
        vars(shell.displayhook)["write_output_prompt"] = lambda: None  # a terminal's bare "Out[3]:"
        shell.events.register("post_run_cell", restore)
    return value
