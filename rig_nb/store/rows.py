"""Writing rows into the store's tables."""

from __future__ import annotations

import sqlite3
from collections.abc import Sequence
from hashlib import blake2b
from itertools import chain
from typing import Any

from rig_nb_providers.auth.scrubber import scrub
from rig_nb_providers.types.messages import well_formed

from ..results.tables import RUN_COLUMNS, TURN_COLUMNS, Row

# In the run log, a long text stands once in the table `texts`, and these columns hold its digest.
TEXT_COLUMNS = {"runs": ("system", "prompt", "text"), "turns": ("reasoning", "text", "tool_calls")}
_TEXT_POSITIONS = {
    table: [columns.index(name) for name in TEXT_COLUMNS[table]]
    for table, columns in (("runs", RUN_COLUMNS), ("turns", TURN_COLUMNS))
}
_LONG_TEXT = 200
_ROWS_A_STATEMENT = 500


def insert(connection: sqlite3.Connection, table: str, rows: Sequence[Row]) -> None:
    """Add rows, or replace those with the same primary key. No key that we know of is written."""
    # Many rows to a statement: `executemany` would fight the event loop for the GIL after each one.
    for start in range(0, len(rows), _ROWS_A_STATEMENT):
        batch = rows[start : start + _ROWS_A_STATEMENT]
        values, width = _scrubbed(list(chain.from_iterable(batch))), len(batch[0])
        if table in _TEXT_POSITIONS:
            _set_texts_aside(connection, values, width, _TEXT_POSITIONS[table])
        statement = f"INSERT OR {'IGNORE' if table == 'texts' else 'REPLACE'} INTO {table} VALUES "
        statement += ",".join([f"({placeholders(width)})"] * len(batch))
        try:
            connection.execute(statement, values)
        except UnicodeError, OverflowError:
            connection.execute(statement, list(map(_storable, values)))


def _scrubbed(values: list[Any]) -> list[Any]:
    together = "\0".join(filter(str.__instancecheck__, values))
    if scrub(together) == together:
        return values
    return [scrub(value) if type(value) is str else value for value in values]


def _set_texts_aside(
    connection: sqlite3.Connection, values: list[Any], width: int, positions: list[int]
) -> None:
    texts = {}
    for position in positions:
        if max(map(len, filter(None, values[position::width])), default=0) <= _LONG_TEXT:
            continue
        for at in range(position, len(values), width):
            if (text := values[at]) and len(text) > _LONG_TEXT:
                values[at] = blake2b(text.encode(errors="surrogatepass"), digest_size=16).digest()
                texts[values[at]] = text
    insert(connection, "texts", list(texts.items()))


def _storable(value: Any) -> Any:
    if isinstance(value, str):
        return well_formed(value)
    return min(value, 2**62) if isinstance(value, int) else value


def placeholders(count: int) -> str:
    return ("?," * count)[:-1]
