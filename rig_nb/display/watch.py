"""Keeping the user informed while work goes on."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

from ..results.partial import Kind, keep_partial
from ..results.run import Run
from ..runtime import cell
from ..runtime.bridge import Work
from .standard_error import StandardError

if TYPE_CHECKING:
    from rig_nb_widgets.live import Live
    from rig_nb_widgets.views import Drawable

    from ..results.comparison import Comparison

T = TypeVar("T")


class Screen:
    """A display that comes into being with the first thing to show."""

    __slots__ = ("_live", "_options", "_wanted")

    def __init__(self, wanted: bool, **options: Any) -> None:
        self._wanted, self._options = wanted, options
        self._live: Live | StandardError | None = None

    @property
    def is_open(self) -> bool:
        return self._live is not None

    def _open(self) -> Live | StandardError:
        if self._live is None and (self._wanted or cell.shell()):
            from rig_nb_widgets.live import Live

            self._live = Live(**self._options)
        self._live = self._live or StandardError()
        return self._live

    def update(self, state: Drawable) -> None:
        self._open().update(state)

    def close(self, state: Drawable) -> None:
        self._open().close(state)


def watch(work: Work[T], show: bool) -> Work[T]:
    """Unless asked to `show`, only a download is worth the user's eye, and only while it lasts."""
    result: Run | Comparison = work.so_far
    screen, state = Screen(show), result.view
    kind: Kind = "run" if isinstance(result, Run) else "comparison"
    runs = [result] if isinstance(result, Run) else result.runs

    def draw() -> None:
        if show:
            screen.update(state())
        elif progress := next(
            (draft.progress for run in runs if (draft := run.draft) and draft.progress), None
        ):
            from ..results.states import download_view

            screen.update(download_view(progress))
        elif screen.is_open:
            screen.update(())

    def close(error: BaseException | None) -> None:
        keep_partial(error, kind, result)
        is_raised = isinstance(error, Exception)
        # A failure that left nothing to read or to pay is told by its error alone.
        if show and (len(runs) > 1 or runs[0].turns or runs[0].spend.unknown or not is_raised):
            screen.close(
                replace(result.view(), error_is_raised=is_raised) if isinstance(result, Run) else state()
            )
        elif screen.is_open:
            screen.close(())

    work.draw, work.close = draw, close
    return work
