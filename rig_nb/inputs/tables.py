"""Tables of other libraries than pandas: polars, Arrow, DuckDB, Dask, Hugging Face and more."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rig_nb_providers.types.errors import InputError

from ..hints import extra, listed

if TYPE_CHECKING:
    import pandas as pd

# By package and class name, so that nothing is imported to tell.
_TABLES = {
    "polars": ("DataFrame", "LazyFrame", "Series"),
    "pyarrow": ("Table", "RecordBatch"),
    "duckdb": ("DuckDBPyRelation",),
    "datasets": ("Dataset", "DatasetDict"),
    "dask": ("DataFrame", "Series"),
    "narwhals": ("DataFrame", "LazyFrame"),
    "ibis": ("Table",),
    "pyspark": ("DataFrame",),
    "modin": ("DataFrame",),
}


def library_of(value: Any) -> str | None:
    """The library whose table this is, if it is a table and not pandas'."""
    for kind in type(value).__mro__:
        package = str(kind.__module__).partition(".")[0].lstrip("_")
        if kind.__name__ in _TABLES.get(package, ()):
            return package
    return None


def is_other_table(value: Any) -> bool:
    return library_of(value) is not None


def to_arrow(table: Any, rows: int | None = None) -> Any:
    """The table's rows, or only the first of them. A lazy table is computed."""
    with extra("frames", f"A {type(table).__name__} of {library_of(table)}"):
        import pyarrow

    match library_of(table), type(table).__name__:
        case "datasets", "DatasetDict":
            raise InputError(f"This dataset has splits ({listed(list(table))}). Give one of them.")
        case "datasets", _:
            return table.with_format("arrow")[:rows]
        case "duckdb", _:
            return pyarrow.table(table if rows is None else table.limit(rows))
        case "dask", kind:
            with warnings.catch_warnings(action="ignore"):  # that there are fewer rows than were asked for
                frame = table.compute() if rows is None else table.head(rows, npartitions=-1 if rows else 1)
            frame = frame.to_frame() if kind == "Series" else frame
            return pyarrow.Table.from_pandas(frame, preserve_index=frame.index.name is not None)
    frame = _wrapped(table) if rows is None else _wrapped(table).head(rows)
    return (frame.collect() if hasattr(frame, "collect") else frame).to_arrow()


def to_pandas(table: Any, rows: int | None = None) -> pd.DataFrame:
    """The rows with Arrow's dtypes, which copy nothing and keep integers exact beside a gap."""
    import pandas as pd

    arrow = to_arrow(table, rows)
    frame: pd.DataFrame = arrow.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)
    for name, feature in table.features.items() if library_of(table) == "datasets" else ():
        if type(feature).__name__ in ("Image", "Audio", "Video", "Pdf"):
            files = [cell and (cell["bytes"] or Path(cell["path"])) for cell in arrow[name].to_pylist()]
            frame[name] = pd.Series(files, dtype=object)
    return frame


def row_count(table: Any) -> int:
    import narwhals

    if hasattr(type(table), "__len__"):
        return len(table)
    return int(_wrapped(table).select(narwhals.len()).lazy().collect().item())


def dtypes_of(table: Any) -> list[tuple[str, str]]:
    return [(field.name, str(field.type).removeprefix("large_")) for field in to_arrow(table, 0).schema]


def _wrapped(table: Any) -> Any:
    import narwhals
    import pyarrow

    if isinstance(table, pyarrow.RecordBatch):
        table = pyarrow.Table.from_batches([table])
    wrapped = narwhals.from_native(table, allow_series=True)
    return (
        wrapped.alias(wrapped.name or "value").to_frame() if isinstance(wrapped, narwhals.Series) else wrapped
    )
