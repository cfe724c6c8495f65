"""Which cell is running, if a shell is already there. Outside IPython the whole process is one cell."""

from __future__ import annotations

import asyncio
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from hashlib import blake2b
from typing import Any, TypeGuard

from . import front_end, processes, state
from .cell_run import CellFailure, CellRun

_watched: Any = None
_apart: ContextVar[CellRun | None] = ContextVar("apart", default=None)


def shell() -> Any:
    ipython = sys.modules.get("IPython")
    return ipython.get_ipython() if ipython else None


def current() -> CellRun:
    global _watched
    running = shell()
    if running is not None and running is not _watched:
        _watched = running
        running.events.register("pre_run_cell", _begin)
        running.events.register("post_run_cell", _end)
        _begin(None)
    if processes.is_worker() and (told := processes.told("cell")):  # a pool may outlive the cell that made it
        token, _, name = told.partition(" ")
        if token != state.current.cell.token:
            state.current.cell = CellRun(name=name, token=token)
    return _apart.get() or state.current.cell


@contextmanager
def apart() -> Iterator[None]:
    """For calls that belong to no cell, such as a click's: they get their own soft limit and count of samples."""
    token = _apart.set(CellRun(name=None))
    try:
        yield
    finally:
        _apart.reset(token)


def _begin(info: Any) -> None:
    request = getattr(_watched, "parent_header", None) or {}
    cell_id = getattr(info, "cell_id", None) or request.get("metadata", {}).get("cellId")
    source = info.raw_cell if info else request.get("content", {}).get("code") or _watched.user_ns["In"][-1]
    name = cell_id or blake2b(source.encode(errors="replace"), digest_size=8).hexdigest()
    # A forked worker that begins to watch for itself arrives at the same token as its siblings.
    token = request.get("header", {}).get("msg_id") or str(_watched.execution_count)
    state.current.cell = CellRun(id=cell_id, name=name, token=token)
    os.environ[state.CELL_VARIABLE] = f"{token} {name}"
    processes.tell_workers("cell", f"{token} {name}")
    front_end.follow(_watched)


def _end(result: Any) -> None:
    error = result and (result.error_before_exec or result.error_in_exec)
    if _is_bug(error):
        state.current.last_failure = CellFailure(result.info.raw_cell, error, state.current.cell.id)


def _is_bug(error: object) -> TypeGuard[Exception]:
    """Interrupts, and slips in our own magics, are not what `--error` is asked about."""
    return isinstance(error, Exception) and "_render_traceback_" not in vars(error)


def last_failure() -> CellFailure | None:
    """The last cell that raised. One that failed before we were watching is known only by its error."""
    current()
    error = getattr(sys, "last_value", None)
    return state.current.last_failure or (CellFailure("", error) if _is_bug(error) else None)


def terminal_loop() -> asyncio.AbstractEventLoop | None:
    """The loop on which terminal IPython runs top-level `await`; it stands still between such cells."""
    if shell() is None:
        return None
    from IPython.core.async_helpers import get_asyncio_loop

    loop: asyncio.AbstractEventLoop = get_asyncio_loop()
    return None if loop.is_running() else loop


def confirm(question: str) -> bool | None:
    """The user's yes or no, or None when there is no one to ask."""
    if not hasattr(shell(), "kernel") and not (sys.stdin and sys.stdin.isatty()):
        return None
    try:
        return input(f"{question} [y/N] ").strip().lower() in ("y", "yes")
    except EOFError, NotImplementedError:  # a headless kernel raises a subclass of the latter
        return None
