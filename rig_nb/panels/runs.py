"""`rig.runs_panel`: the run log, to browse."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import pandas as pd

from rig_nb_widgets.answer import system_view
from rig_nb_widgets.panels.runs import RunsPanel
from rig_nb_widgets.state import Question
from rig_nb_widgets.views import Drawable
from rig_nb_widgets.wording import dollars

from ..api.runs import When, runs, turns_of
from .transcripts import logged_state

_LISTED = ("time", "kind", "model", "status", "prompt", "cost_usd")
_FACETS = ("kind", "model", "status")
_FORMATS: dict[str, Callable[[Any], str]] = {
    "time": lambda time: f"{time.to_pydatetime().astimezone():%Y-%m-%d %H:%M}",
    "cost_usd": lambda cost: "unknown" if pd.isna(cost) else dollars(cost),
}


def runs_panel(*, since: When | None = None) -> RunsPanel:
    """A panel to filter the run log, read a run and export. `since` is as in `rig.runs`; the newest is first."""
    log = runs(since=since).iloc[::-1]

    def transcript(position: int) -> Drawable:
        [entry] = _records(log.iloc[[position]])
        answer = logged_state(entry, _records(turns_of(entry["run"])))
        return [system_view(entry["system"] or ""), Question(entry["prompt"]), answer]

    return RunsPanel(log, columns=_LISTED, facets=_FACETS, formats=_FORMATS, transcript=transcript)


def _records(frame: pd.DataFrame) -> list[dict[Any, Any]]:
    return frame.astype(object).where(frame.notna(), None).to_dict("records")
