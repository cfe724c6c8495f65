"""Handing a magic's result to the notebook."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from ..inputs.values import is_lazy
from ..results.dry_run import DryRun
from ..results.partial import partial_of
from ..results.run import Run


def deliver(shell: InteractiveShell, into: str | None, produce: Callable[[], Any]) -> Any:
    """Bind what `produce` has already shown, or make it the cell's value. What it did before an error or an
    interrupt is bound too."""
    try:
        result = produce()
    except BaseException as error:
        partial = kept.value if (kept := partial_of(error)) and kept.kind != "value" else None
        # A run that never got a word is not worth the variable's earlier value.
        if partial is not None and (not isinstance(partial, Run) or partial.turns):
            _bind(shell, into, partial)
        raise
    if isinstance(result, DryRun):
        return result
    if into:
        _bind(shell, into, result)
        return None
    return result if is_lazy(result) else shown_already(shell, result)


def _bind(shell: InteractiveShell, into: str | None, value: Any) -> None:
    if into:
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
