"""Errors that are the user's slips, and are shown without a traceback."""

from __future__ import annotations


def brief[E: BaseException](error: E) -> E:
    """It still fails the cell, so that Run All stops, but IPython shows only its message."""
    from rig_nb_widgets.wording import clean

    is_interrupt = isinstance(error, KeyboardInterrupt)
    text = "Interrupted." if is_interrupt else f"{type(error).__name__}: {clean(str(error))}"
    vars(error)["_render_traceback_"] = text.splitlines
    return error
