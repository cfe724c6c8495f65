"""`rig.runs_panel`: the run log, to browse."""

from __future__ import annotations

import re
from typing import Any

import pandas as pd

from rig_nb_widgets.answer import system_view
from rig_nb_widgets.panels.runs import RunsPanel
from rig_nb_widgets.state import Question
from rig_nb_widgets.views import Drawable
from rig_nb_widgets.wording import count, dollars, dotted

from ..api.runs import When, runs, turns_of
from ..runtime.public import public
from .transcripts import logged_state

_LISTED = ("time", "kind", "model", "status", "prompt", "cost_usd")
_FACETS = ("kind", "model", "status")
_COUNTS = re.compile(r"([\d,]+) ok, ([\d,]+) empty")


@public
def runs_panel(*, since: When | None = None) -> RunsPanel:
    """A panel to filter the run log, read a run and export it. The newest run is first.

    Parameters
    ----------
    since : str, timedelta or date, optional
        List every kernel's runs from this time on: a span such as "7d" or "12h", a date, or "all".
        By default only this kernel's runs are listed.

    Returns
    -------
    RunsPanel
        The panel.

    Examples
    --------
    >>> run = rig.prompt("What is a p-value?", model="gpt-6-luna")
    >>> panel = rig.runs_panel(since="7d")
    """
    log = runs(since=since).iloc[::-1]
    listed = log[list(_LISTED)].assign(
        time=[f"{time.to_pydatetime().astimezone():%Y-%m-%d %H:%M}" for time in log["time"]],
        status=list(map(_outcome, log["status"], log["rows"], log["text"])),
        cost_usd=["unknown" if pd.isna(cost) else dollars(cost) for cost in log["cost_usd"]],
    )

    def transcript(position: int) -> Drawable:
        [entry] = _records(log.iloc[[position]])
        answer = logged_state(entry, _records(turns_of(entry["run"])))
        return [system_view(entry["system"] or ""), Question(entry["prompt"]), answer]

    return RunsPanel(
        log, listed=listed, numeric=["cost_usd"], facets=_FACETS, total=_total, transcript=transcript
    )


def _outcome(status: str, rows: Any, text: str) -> str:
    """A job that lacks some rows is told by its counts, since "failed" would hide those that it has."""
    if status == "ok" or pd.isna(rows) or not (counts := _COUNTS.match(text)):
        return status
    done = sum(int(number.replace(",", "")) for number in counts.groups())
    return f"{done:,} of {count(int(rows), 'row')}" if done else status


def _total(log: pd.DataFrame) -> str:
    unknown = int(log["cost_usd"].isna().sum())
    known = f"{dollars(float(log['cost_usd'].sum()))} in all" if unknown < len(log) else ""
    return dotted(known, f"{count(unknown, 'run')} of unknown cost" if unknown else "")


def _records(frame: pd.DataFrame) -> list[dict[Any, Any]]:
    return frame.astype(object).where(frame.notna(), None).to_dict("records")
