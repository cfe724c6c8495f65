"""`rig.runs_panel`: the run log, to browse."""

from __future__ import annotations

import re
from collections.abc import Callable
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
_EARLIER = "This kernel has made none. For earlier ones, run %rig runs --since all."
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
    unfinished = (log["status"] != "ok") & log["rows"].notna()
    outcomes = list(
        map(_outcome, *(log.loc[unfinished, name] for name in ("status", "rows", "text")), strict=True)
    )
    listed = log[list(_LISTED)].assign(
        time=_each_once(
            log["time"].dt.floor("min"), lambda at: f"{at.to_pydatetime().astimezone():%Y-%m-%d %H:%M}"
        ),
        status=log["status"].mask(unfinished, pd.Series(outcomes, log.index[unfinished], dtype=object)),
        cost_usd=_each_once(log["cost_usd"], lambda cost: "unknown" if pd.isna(cost) else dollars(cost)),
    )

    def transcript(position: int) -> Drawable:
        [entry] = _records(log.iloc[[position]])
        answer = logged_state(entry, _records(turns_of(entry["run"])))
        return [system_view(entry["system"] or ""), Question(entry["prompt"]), answer]

    return RunsPanel(
        log,
        listed=listed,
        numeric=["cost_usd"],
        facets=_FACETS,
        total=_total,
        transcript=transcript,
        if_empty=_EARLIER if since is None else "",
    )


def _each_once(column: pd.Series[Any], write: Callable[[Any], str]) -> Any:
    places, distinct = pd.factorize(column, use_na_sentinel=False)
    return pd.array(list(map(write, distinct)), dtype="string").take(places)


def _outcome(status: str, rows: Any, text: str) -> str:
    """A job that lacks some rows is told by its counts, since "failed" would hide those that it has."""
    if not (counts := _COUNTS.match(text)):
        return status
    done = sum(int(number.replace(",", "")) for number in counts.groups())
    return f"{done:,} of {count(int(rows), 'row')}" if done else status


def _total(log: pd.DataFrame) -> str:
    unknown = int(log["cost_usd"].isna().sum())
    known = f"{dollars(float(log['cost_usd'].sum()))} in all" if unknown < len(log) else ""
    return dotted(known, f"{count(unknown, 'run')} of unknown cost" if unknown else "")


def _records(frame: pd.DataFrame) -> list[dict[Any, Any]]:
    return frame.astype(object).where(frame.notna(), None).to_dict("records")
