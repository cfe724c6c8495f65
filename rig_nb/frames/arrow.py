"""Any table as a stream of Arrow batches."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..inputs.tables import library_of, to_arrow
from ..inputs.values import cell_text, is_missing, is_table
from .columns import label_text

if TYPE_CHECKING:
    import pandas as pd


def arrow_batches(table: Any, rows: bool = True) -> Any:
    """A reader of the table's batches. Without `rows`, only its schema counts, and nothing lazy is computed."""
    import pyarrow

    if library_of(table) == "duckdb":  # It may be larger than memory.
        return pyarrow.RecordBatchReader.from_stream(table if rows else table.limit(0))
    if not is_table(table):
        return to_arrow(table, None if rows else 0).to_reader()
    frame = table.to_frame("value" if table.name is None else table.name) if table.ndim == 1 else table
    # An index is data where it has a name, or holds something other than row numbers.
    if any(name is not None for name in frame.index.names) or frame.index.dtype.kind not in "iu":
        frame = frame.reset_index(allow_duplicates=True)
    columns = [arrow_column(column) for _, column in frame.items()]
    return pyarrow.table(columns, names=list(map(label_text, frame.columns))).to_reader()


def arrow_column(column: pd.Series[Any]) -> Any:
    """A column as an Arrow array. One that Arrow cannot hold, such as numbers among words, becomes text."""
    import pandas as pd
    import pyarrow

    if not isinstance(column.dtype, pd.PeriodDtype | pd.IntervalDtype):
        try:
            return pyarrow.array(column, from_pandas=True)
        except pyarrow.ArrowException, OverflowError, TypeError, UnicodeError:
            pass
    return pyarrow.array([None if is_missing(cell) else cell_text(cell) for cell in column], "string")
