"""`data=`: a tool with which a model queries the user's frames in SQL, in place of reading them."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import IO, TYPE_CHECKING, Any

from rig_nb_providers.types.errors import InputError, RigError
from rig_nb_providers.types.messages import well_formed
from rig_nb_widgets.wording import count

from ..frames.arrow import arrow_batches
from ..hints import clipped, extra
from ..inputs.tables import is_other_table
from ..inputs.values import as_text, is_table
from . import sql_process
from .tools import Tool

if TYPE_CHECKING:
    import pandas as pd

MAX_SECONDS = 30
MAX_MEMORY_BYTES = 2_000_000_000
MAX_RESULT_ROWS, MAX_RESULT_BYTES = 1_000_000, 500_000_000
ROWS_SHOWN, CHARACTERS_SHOWN = 50, 8_000

# What Python needs to start. No key is among them.
_ENVIRONMENT = ("PATH", "SYSTEMROOT", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "PYTHONHOME", "TZ")


class QueryError(RigError):
    """A query was refused or failed. The model is told why, and may try another."""


@dataclass(frozen=True, slots=True, eq=False)
class QueryResult:
    """A query's whole result as `frame`, and the `text` of its first rows for the model."""

    frame: pd.DataFrame
    text: str

    def __rig_text__(self) -> str:
        return self.text


class DataTool:
    """`tool` runs a query, and `instructions` tell the model the tables' names and types, but no value."""

    def __init__(self, data: Mapping[str, Any]) -> None:
        self._tables = _checked(data)
        self.tool = Tool(self.query, name="query")
        self.instructions = (
            "Answer questions about these tables by calling the query tool with DuckDB SQL. "
            "You cannot see their rows otherwise, so never guess a figure.\n" + _definitions(self._tables)
        )

    def query(self, sql: str) -> QueryResult:
        """Run one SQL query on the tables, and return its result.

        Args:
            sql: One SELECT statement.
        """
        import pyarrow

        # The file has no name, so it is gone even if the kernel is killed.
        with tempfile.TemporaryFile() as given:
            named = [name for name in self._tables if name.casefold() in sql.casefold()]
            spans = {name: _write(self._tables[name], given) for name in named or self._tables}
            result = _run(well_formed(sql), spans, given)
        table = pyarrow.ipc.open_stream(result).read_all()
        try:
            return QueryResult(_as_pandas(table), _shown(table))
        except (ValueError, OverflowError, NotImplementedError) as error:
            raise QueryError(
                f"pandas cannot hold a value of this result ({clipped(str(error), 200)}). Cast it to VARCHAR."
            ) from None


def _checked(data: Any) -> dict[str, Any]:
    if not isinstance(data, Mapping) or not data:
        raise InputError('data names the frames that the model may query: data={"sales": sales}.')
    for name, table in data.items():
        if not (isinstance(name, str) and name.strip() and name.isprintable()):
            raise InputError(f"A table's name is a string, such as 'sales'; not {clipped(repr(name))}.")
        if not (is_table(table) or is_other_table(table)):
            raise InputError(f"{name} is a {type(table).__name__}, and data takes frames.")
    if len({name.casefold() for name in data}) < len(data):
        raise InputError("Two tables' names differ only in case, which SQL cannot tell apart. Rename one.")
    return dict(data)


def _definitions(tables: Mapping[str, Any]) -> str:
    with extra("data", "Querying frames"):
        import duckdb
        import pyarrow

    lines = []
    with duckdb.connect(config={"threads": 1}) as database:
        keywords = database.sql(
            "SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category != 'unreserved'"
        )
        reserved = {word for (word,) in keywords.fetchall()}

        def written(name: str) -> str:
            plain = re.fullmatch(r"[A-Za-z_]\w*", name) and name.lower() not in reserved
            return name if plain else '"' + name.replace('"', '""') + '"'

        for name, table in tables.items():
            try:
                empty = database.from_arrow(
                    pyarrow.Table.from_batches([], arrow_batches(table, rows=False).schema)
                )
            except (duckdb.Error, pyarrow.ArrowException) as error:
                raise InputError(f"{name} cannot be queried: {clipped(str(error), 200)}") from None
            columns = (
                f"{written(column)} {kind}" for column, kind in zip(empty.columns, empty.types, strict=True)
            )
            lines.append(f"TABLE {written(name)} ({', '.join(columns)})")
    return "\n".join(lines)


def _write(table: Any, file: IO[bytes]) -> tuple[int, int]:
    """Add a table to the file as an Arrow stream, and give where that starts and stops."""
    import pyarrow

    start, batches = file.tell(), arrow_batches(table)
    with pyarrow.ipc.new_stream(file, batches.schema) as stream:
        for batch in batches:
            stream.write_batch(batch)
    return start, file.tell()


def _run(sql: str, spans: dict[str, tuple[int, int]], given: IO[bytes]) -> bytes:
    limits = {
        "seconds": MAX_SECONDS,
        "memory": MAX_MEMORY_BYTES,
        "rows": MAX_RESULT_ROWS,
        "bytes": MAX_RESULT_BYTES,
    }
    position = given.tell()
    given.write(json.dumps({"sql": sql, "tables": spans, **limits}).encode())
    given.flush()
    environment = {name: os.environ[name] for name in _ENVIRONMENT if name in os.environ}
    environment |= {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-P", sql_process.__file__, str(position)]
    try:
        done = subprocess.run(command, stdin=given, capture_output=True, env=environment, timeout=MAX_SECONDS)
    except subprocess.TimeoutExpired:
        raise QueryError(f"The query was stopped after {MAX_SECONDS} seconds. Make it simpler.") from None
    said = done.stderr.decode(errors="replace").strip()
    if done.returncode == sql_process.REFUSED:
        raise QueryError(clipped(said, 1_000))
    if done.returncode:
        last_line = clipped(said.rpartition("\n")[2], 300)
        raise QueryError(f"The query crashed, most likely for want of memory. {last_line}".strip())
    return done.stdout


def _as_pandas(table: Any) -> pd.DataFrame:
    """With pandas' nullable dtypes. DuckDB sums integers into 128 bits, which are narrowed where they fit."""
    import pandas as pd
    import pyarrow

    for position, field in enumerate(table.schema):
        if pyarrow.types.is_decimal(field.type) and field.type.scale == 0:
            with suppress(pyarrow.ArrowInvalid):
                table = table.set_column(position, field.name, table[position].cast("int64"))
        elif pyarrow.types.is_interval(field.type):  # DuckDB too counts a month as 30 days.
            spans = [
                each and timedelta(30 * each.months + each.days, microseconds=each.nanoseconds // 1000)
                for each in table[position].to_pylist()
            ]
            table = table.set_column(position, field.name, pyarrow.array(spans, pyarrow.duration("us")))
    nullable = {
        pyarrow.int64(): pd.Int64Dtype(),
        pyarrow.int32(): pd.Int32Dtype(),
        pyarrow.bool_(): pd.BooleanDtype(),
    }
    # Arrow finds a column's type by its name, which two columns of a result may share.
    numbered = table.rename_columns(list(map(str, range(table.num_columns))))
    frame: pd.DataFrame = numbered.to_pandas(types_mapper=nullable.get)
    return frame.set_axis(table.column_names, axis="columns")


def _shown(table: Any) -> str:
    """As many of the first rows as fit, as CSV, and what was left out."""
    rows = min(len(table), ROWS_SHOWN)
    while len(text := as_text(_as_pandas(table.slice(0, rows)))) > CHARACTERS_SHOWN and rows > 1:
        rows //= 2
    if len(text) > CHARACTERS_SHOWN:
        text = f"{text[:CHARACTERS_SHOWN]}\n[This row is cut short.]"
    if rows < len(table):
        return f"{text}\n[The first {rows} of {count(len(table), 'row')}. The user has them all.]"
    return text if rows else f"{text}\n[No rows.]"
