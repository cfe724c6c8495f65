"""Keeping the user informed while work goes on."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

from ..runtime import cell
from ..runtime.bridge import Work
from .notice import StandardError

if TYPE_CHECKING:
    from rig_nb_widgets.live import Live
    from rig_nb_widgets.views import Drawable

    from ..api.compare import Comparison
    from ..results.run import Run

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


def watch_run(go: Callable[[], Awaitable[T]], run: Run, show: bool) -> Work[T]:
    def state() -> Drawable:
        from .answers import answer_state

        return answer_state(run)

    return _watched(go, [run], state, show, "run", run)


def watch_comparison(go: Callable[[], Awaitable[T]], comparison: Comparison, show: bool) -> Work[T]:
    def state() -> Drawable:
        from .answers import comparison_state

        return comparison_state(comparison)

    return _watched(go, comparison.runs, state, show, "comparison", comparison)


def _watched(
    go: Callable[[], Awaitable[T]],
    runs: Sequence[Run],
    state: Callable[[], Drawable],
    show: bool,
    name: str,
    result: object,
) -> Work[T]:
    """Unless asked to `show`, only a download is worth the user's eye, and only while it lasts."""
    screen = Screen(show)

    def draw() -> None:
        if show:
            screen.update(state())
        elif progress := next(
            (draft.progress for run in runs if (draft := run.draft) and draft.progress), None
        ):
            from .answers import download_view

            screen.update(download_view(progress))
        elif screen.is_open:
            screen.update(())

    def close(error: BaseException | None) -> None:
        keep_on(error, name, result)
        # A failure that left nothing to read is told by its error alone.
        if show and (len(runs) > 1 or runs[0].turns or not isinstance(error, Exception)):
            screen.close(state())
        elif screen.is_open:
            screen.close(())

    return Work(go, draw, close, result)


def keep_on(error: BaseException | None, name: str, result: object) -> None:
    """Let whoever catches an interrupt have what was done by then."""
    if error is not None:
        with suppress(AttributeError):
            setattr(error, name, result)
