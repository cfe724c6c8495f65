"""The run log, as DataFrames."""

from __future__ import annotations

import re
import time
from datetime import date, datetime, timedelta
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from rig_nb_providers.types.errors import InputError

from ..store import log
from ..store.database import Database, database
from ..store.format import USAGE

if TYPE_CHECKING:
    from ..results.run import Run

When = str | timedelta | date

_RUN = [
    "run",
    "kernel",
    "time",
    "kind",
    "model",
    "status",
    "error",
    "system",
    "prompt",
    "text",
    "rows",
    "turns",
]
_RUN += ["cached", "cost_usd", "latency_s", *USAGE]
_TURN = ["run", "turn", "model", "finish_reason", "reasoning", "text", "tool_calls", "requests"]
_TURN += ["cached", "cost_usd", "latency_s", "first_token_s", *USAGE]
_DTYPES: dict[str, Any] = {
    **dict.fromkeys(["turn", "turns", "requests", *USAGE], "int64"),
    **dict.fromkeys(["time", "cost_usd", "latency_s", "first_token_s"], "float64"),
    "rows": "Int64",
    "cached": "bool",
}
_SPAN = re.compile(r"(\d+(?:\.\d+)?)\s*(s|sec|second|m|min|minute|h|hr|hour|d|day|w|week)s?", re.IGNORECASE)
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def runs(by: Literal["run", "turn"] = "run", *, since: When | None = None) -> pd.DataFrame:
    """This kernel's runs, oldest first; with `since` ("7d", "12h", a date or "all"), every kernel's.

    A job is one run. `cost_usd` is what was spent: nothing for a replay, missing when it is unknown.
    """
    if by not in ("run", "turn"):
        raise InputError(f"by is 'run' or 'turn', not {by!r}.")
    db = database()
    db.flush()
    where, value = ("kernel = ?", log.kernel_id()) if since is None else ("time >= ?", moment(since))
    frame = _table(db, "runs", _RUN, where, value)
    frame = frame[frame["kernel"] == value if since is None else frame["time"] >= value]
    frame = frame.sort_values("time", kind="stable", ignore_index=True).drop(columns="kernel")
    frame["time"] = pd.to_datetime(frame["time"], unit="s", utc=True).dt.floor("ms")
    if by == "run":
        return frame
    turns = _table(db, "turns", _TURN, f"run IN (SELECT run FROM runs WHERE {where})", value)
    return frame[["run", "time", "kind"]].merge(turns.sort_values("turn", kind="stable"), on="run")


def turns_of(run_id: str) -> pd.DataFrame:
    turns = _table(database(), "turns", _TURN, "run = ?", run_id)
    return turns[turns["run"] == run_id].sort_values("turn", ignore_index=True)


def turns_frame(run: Run) -> pd.DataFrame:
    return _frame(log.turn_rows(run), _TURN)


def cost(since: When = "30d") -> pd.DataFrame:
    """The spend by day (in local time) and model. Where any cost is unknown, so is `cost_usd`, and
    `known_cost_usd` sums the rest."""
    turns = runs("turn", since=since)
    turns = turns[turns["requests"] > 0]
    day = pd.Series(
        [moment.to_pydatetime().astimezone().date() for moment in turns["time"]], turns.index, name="day"
    )
    grouped = turns.groupby([day, "model"])
    sums = grouped[["requests", "input_tokens", "output_tokens", "cost_usd"]].sum()
    sums["known_cost_usd"] = sums["cost_usd"]
    sums["cost_usd"] = sums["cost_usd"].where(grouped["cost_usd"].count() == grouped.size())
    return sums.reset_index()


def moment(when: When) -> float:
    """A point in the past, as seconds since the epoch."""
    if isinstance(when, timedelta):
        return time.time() - when.total_seconds()
    text = str(when).strip()
    if text == "all":
        return 0.0
    if span := _SPAN.fullmatch(text):
        return time.time() - float(span[1]) * _SECONDS[span[2][0].lower()]
    try:
        return datetime.fromisoformat(text).timestamp()
    except ValueError:
        raise InputError(
            f"Give a span such as 7d or 12h, a date such as 2027-01-31, or all; not {when!r}."
        ) from None


def _table(db: Database, table: str, columns: list[str], where: str, value: object) -> pd.DataFrame:
    """The matching rows in the file, and all that could not be written to it."""
    unwritten = list(db.unwritten[table].copy().values())
    frame = _frame(db.read(f"SELECT * FROM {table} WHERE {where}", (value,)) + unwritten, columns)
    return frame.drop_duplicates(columns[: 1 if table == "runs" else 2], keep="last") if unwritten else frame


def _frame(rows: list[tuple[Any, ...]], columns: list[str]) -> pd.DataFrame:
    frame = pd.DataFrame.from_records(rows, columns=columns)
    return frame.astype({name: _DTYPES[name] for name in columns if name in _DTYPES})
