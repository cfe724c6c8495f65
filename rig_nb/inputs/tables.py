"""Tables of other libraries than pandas: polars, Arrow, DuckDB, Dask, Hugging Face and more, by narwhals."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from rig_nb_providers.types.errors import InputError

from ..hints import extra, listed

if TYPE_CHECKING:
    import pandas as pd

# By package and class name, so that nothing is imported to tell.
_TABLES = {
    "polars": ("DataFrame", "LazyFrame"),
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
    frame = _wrapped(table)
    frame = frame if rows is None else frame.head(rows)
    if frame.implementation.is_duckdb():
        return frame.collect("pyarrow").to_native()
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

    frame = _wrapped(table)
    return int(frame.select(narwhals.len()).collect().item() if hasattr(frame, "collect") else len(frame))


def dtypes_of(table: Any) -> dict[str, Any]:
    return dict(_wrapped(table).collect_schema())


def _wrapped(table: Any) -> Any:
    import narwhals

    with extra("frames", f"A {type(table).__name__} of {library_of(table)}"):
        import pyarrow

    match library_of(table), type(table).__name__:
        case "datasets", "DatasetDict":
            raise InputError(f"This dataset has splits ({listed(list(table))}). Give one of them.")
        case "datasets", _:
            table = table.with_format("arrow")[:]
        case "pyarrow", "RecordBatch":
            table = pyarrow.Table.from_batches([table])
        case "dask", "Series":
            table = table.to_frame()
    return narwhals.from_native(table)
