"""Keeping the user informed while work goes on."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ..results.partial import keep_partial
from ..results.run import Run
from ..runtime import cell
from ..runtime.bridge import Work
from .standard_error import StandardError

if TYPE_CHECKING:
    from rig_nb_widgets.live import Live
    from rig_nb_widgets.views import Drawable

    from ..results.comparison import Comparison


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


def watch[T](work: Work[T], show: bool) -> Work[T]:
    """Unless asked to `show`, only a download is worth the user's eye, and only while it lasts."""
    watcher = _Watcher(work.so_far, show)
    work.draw, work.close = watcher.draw, watcher.close
    return work


class _Watcher:
    __slots__ = ("_result", "_screen", "_show")

    def __init__(self, result: Run | Comparison, show: bool) -> None:
        self._result, self._show = result, show
        self._screen = Screen(show) if show else None

    @property
    def _runs(self) -> list[Run]:
        return [self._result] if isinstance(self._result, Run) else self._result.runs

    def draw(self) -> None:
        drafts = (run.draft for run in self._runs)
        if self._show and self._screen:
            self._screen.update(self._result.view())
        elif progress := next((draft.progress for draft in drafts if draft and draft.progress), None):
            from ..results.states import download_view

            self._screen = self._screen or Screen(False)
            self._screen.update(download_view(progress))
        elif self._screen:
            self._screen.update(())

    def close(self, error: BaseException | None) -> None:
        result, screen = self._result, self._screen
        if error is not None:
            keep_partial(error, "run" if isinstance(result, Run) else "comparison", result)
        if screen is None:
            return
        runs, is_raised = self._runs, isinstance(error, Exception)
        # A failure that left nothing to read or to pay is told by its error alone.
        if self._show and (len(runs) > 1 or runs[0].turns or runs[0].spend.unknown or not is_raised):
            screen.close(
                replace(result.view(), error_is_raised=is_raised)
                if isinstance(result, Run)
                else result.view()
            )
        elif screen.is_open:
            screen.close(())
