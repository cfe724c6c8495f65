"""The run log, as DataFrames."""

from __future__ import annotations

import time
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from itertools import chain
from typing import Literal

import pandas as pd

from rig_nb_providers.types.durations import parse_duration
from rig_nb_providers.types.errors import InputError

from ..results import tables
from ..results.tables import LEDGER_COLUMNS, RUN_COLUMNS, TURN_COLUMNS
from ..runtime.public import public
from ..store import log
from ..store.database import Database, database
from ..store.rows import TEXT_COLUMNS

type When = str | timedelta | date

_COSTS = ("run", "requests", "unknown", "known_cost_usd")


@public
def runs(by: Literal["run", "turn"] = "run", *, since: When | None = None) -> pd.DataFrame:
    """The run log, oldest first.

    Parameters
    ----------
    by : {"run", "turn"}, default "run"
        Whether a row is a whole call or one answer of a model. A job over many rows is one run.
    since : str, timedelta or date, optional
        List every kernel's runs from this time on: a span such as "7d" or "12h", a date, or "all".
        By default only this kernel's runs are listed.

    Returns
    -------
    DataFrame
        Its `cost_usd` is what was spent. That is zero for a replay, and missing when it is unknown.

    Examples
    --------
    >>> run = rig.prompt("What is a p-value?")
    >>> rig.runs()["prompt"].tolist()
    ['What is a p-value?']
    """
    if by not in ("run", "turn"):
        raise InputError(f"by is 'run' or 'turn', not {by!r}.")
    db = database()
    db.flush()
    where, value = ("kernel = ?", log.kernel_id()) if since is None else ("time >= ?", moment(since))
    frame = _table(db, "runs", RUN_COLUMNS, where, value)
    frame = frame[frame["kernel"] == value if since is None else frame["time"] >= value]
    frame = frame.sort_values("time", kind="stable", ignore_index=True).drop(columns="kernel")
    frame["time"] = pd.to_datetime(frame["time"], unit="s", utc=True).dt.floor("ms")
    of_these = f"run IN (SELECT run FROM runs WHERE {where})"
    if by == "turn":
        turns = _table(db, "turns", TURN_COLUMNS, of_these, value)
        return frame[["run", "time", "kind"]].merge(turns.sort_values("turn", kind="stable"), on="run")
    # The ledger also has what landed after a run had ended.
    spent = _table(db, "ledger", LEDGER_COLUMNS, of_these, value, _COSTS).groupby("run", sort=False)
    sums = (
        spent[["requests", "unknown", "known_cost_usd"]]
        .sum()
        .reindex(frame["run"], fill_value=0)
        .reset_index()
    )
    frame["cost_usd"] = sums["known_cost_usd"].where(sums["unknown"] == 0)
    frame.insert(list(frame.columns).index("cached"), "requests", sums["requests"])
    return frame


def turns_of(run_id: str) -> pd.DataFrame:
    turns = _table(database(), "turns", TURN_COLUMNS, "run = ?", run_id)
    return turns[turns["run"] == run_id].sort_values("turn", ignore_index=True)


@public
def cost(since: When = "30d") -> pd.DataFrame:
    """What was spent, by day and model.

    Parameters
    ----------
    since : str, timedelta or date, default "30d"
        How far back to look: a span such as "7d" or "12h", a date, or "all".

    Returns
    -------
    DataFrame
        A row for each day, in local time, and model. Where any cost is unknown, `cost_usd` is missing and
        `known_cost_usd` sums the rest. `requests` counts every attempt that reached a provider, and no replay.
        Of those, `unbilled` were turned away, and `unknown` were or may have been billed at an unknown cost.

    Examples
    --------
    >>> run = rig.prompt("What is a p-value?", model="gpt-6-luna")
    >>> rig.cost(since="7d")["model"].tolist()
    ['openai/gpt-6-luna']
    """
    db, start = database(), moment(since)
    db.flush()
    spent = _table(db, "ledger", LEDGER_COLUMNS, "time >= ?", start)
    spent = spent[(spent["time"] >= start) & (spent["requests"] > 0)]
    day = pd.Series(list(map(date.fromtimestamp, spent["time"])), spent.index, name="day", dtype=object)
    counts = ["requests", "input_tokens", "output_tokens", "known_cost_usd", "unbilled", "unknown"]
    sums = spent.groupby([day, "model"])[counts].sum()
    sums.insert(3, "cost_usd", sums["known_cost_usd"].where(sums["unknown"] == 0))
    return sums.reset_index()


def moment(when: When) -> float:
    """A point in the past, as seconds since the epoch."""
    if isinstance(when, timedelta):
        return time.time() - when.total_seconds()
    text = str(when).strip()
    if text == "all":
        return 0.0
    if (seconds := parse_duration(text)) is not None:
        return time.time() - seconds
    try:
        return datetime.fromisoformat(text).timestamp()
    except ValueError:
        raise InputError(
            f"Give a span such as 7d or 12h, a date such as 2027-01-31, or all; not {when!r}."
        ) from None


def _table(
    db: Database, table: str, columns: list[str], where: str, value: object, only: Sequence[str] = ()
) -> pd.DataFrame:
    """The matching rows in the file, and all that could not be written to it. Only some columns may be wanted."""
    unwritten = list(db.unwritten[table].copy().values())
    texts = TEXT_COLUMNS.get(table, ())
    if only and not unwritten:
        columns = list(only)
    selected = [
        f"iif(typeof({name}) = 'blob', (SELECT text FROM texts WHERE digest = {table}.{name}), {name})"
        if name in texts
        else name
        for name in columns
    ]
    query = f"SELECT {', '.join(selected)} FROM {table} WHERE {where}"
    frame = db.read_into(lambda rows: tables.frame(chain(rows, unwritten), columns), query, (value,))
    return frame.drop_duplicates(columns[: 1 if table == "runs" else 2], keep="last") if unwritten else frame
