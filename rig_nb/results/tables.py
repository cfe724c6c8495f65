"""Runs and turns as rows, in the order of the run log's columns, and those rows as DataFrames."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Sequence
from itertools import batched
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from rig_nb_providers.types.response import Usage

from .turn import Turn

if TYPE_CHECKING:
    import pandas as pd

type Row = tuple[Any, ...]

USAGE = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "reasoning_tokens")
RUN_COLUMNS = ["run", "kernel", "time", "kind", "model", "status", "error", "system", "prompt", "text"]
RUN_COLUMNS += ["rows", "turns", "cached", "cost_usd", "latency_s", *USAGE]
TURN_COLUMNS = ["run", "turn", "model", "finish_reason", "reasoning", "text", "tool_calls", "requests"]
TURN_COLUMNS += ["cached", "cost_usd", "latency_s", "first_token_s", *USAGE]
LEDGER_COLUMNS = [
    "entry",
    "model",
    "run",
    "time",
    "requests",
    "unbilled",
    "unknown",
    "known_cost_usd",
    *USAGE,
]
_DTYPES: dict[str, Any] = {
    **dict.fromkeys(["turn", "turns", "requests", "unbilled", "unknown", *USAGE], "int64"),
    **dict.fromkeys(["time", "cost_usd", "known_cost_usd", "latency_s", "first_token_s"], "float64"),
    "rows": "Int64",
    "cached": "bool",
}
_PAGE = 4096


def frame(rows: Iterable[Row], columns: list[str]) -> pd.DataFrame:
    """Made a page at a time, so that the cells of a long log never all exist as Python objects."""
    import pandas as pd

    pages = [_page(page, columns) for page in batched(rows, _PAGE, strict=False)] or [_page((), columns)]
    return pages[0] if len(pages) == 1 else pd.concat(pages, ignore_index=True).infer_objects()


def _page(rows: Sequence[Row], columns: list[str]) -> pd.DataFrame:
    import numpy as np
    import pandas as pd

    cells = np.array(rows, object).reshape(len(rows), len(columns)).T
    table = {}
    for name, column in zip(columns, cells, strict=True):
        dtype = _DTYPES.get(name)
        table[name] = pd.array(column, dtype) if dtype == "Int64" else column.astype(dtype or object)
    return pd.DataFrame(table, copy=False)


usage_row: Callable[[Usage], Row] = attrgetter(*USAGE)


def turn_rows(run_id: str, turns: Sequence[Turn]) -> list[Row]:
    rows = []
    for number, turn in enumerate(turns, 1):
        response = turn.response
        said = (
            turn.finish_reason,
            response.reasoning,
            response.text,
            _tool_calls(turn) if turn.tools else None,
        )
        took = (turn.requests, turn.cached, turn.cost_usd, turn.latency_s, turn.first_token_s)
        rows.append((run_id, number, turn.model, *said, *took, *usage_row(response.usage)))
    return rows


def _tool_calls(turn: Turn) -> str:
    return json.dumps(
        [
            {
                "name": use.call.name,
                "arguments": use.call.arguments,
                "status": use.status,
                "result": use.result and use.result.text,
                "duration_s": use.duration_s,
            }
            for use in turn.tools
        ],
        default=str,
    )
