"""Whatever holds rows, as a pandas frame, and a result as the kind of table that it came from."""

from __future__ import annotations

import os
import weakref
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from typing import Any

import pandas as pd

from rig_nb_providers.types.errors import InputError

from ..inputs.tables import is_other_table, library_of, to_pandas
from ..inputs.values import instance_of, is_lazy
from .arrow import arrow_column

# Only pandas has `attrs`, in which a result says what was extracted. Other results' are kept here, by id.
_attrs: dict[int, dict[Hashable, Any]] = {}


def as_frame(data: Any) -> pd.DataFrame:
    """A DataFrame as it is, or one made from another library's table, a Series, or a list."""
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, pd.Series):
        return data.to_frame("text" if data.name is None else data.name)
    if is_lazy(data):
        raise InputError(
            "This needs the rows at hand, not a Dask frame. Take some with .head(1000), or .compute()."
        )
    if is_other_table(table := _as_table(data)):
        frame = to_pandas(table)
        frame.attrs = dict(_attrs.get(id(data), {}))
        return frame
    if isinstance(data, os.PathLike):
        raise InputError("For one file, give [path]. For its pages, or a folder's, give rig.read(path).")
    is_flat = isinstance(data, Iterable) and getattr(data, "ndim", 1) == 1
    if not is_flat or isinstance(data, str | bytes | Mapping | set | type):
        raise InputError(
            f"Give a DataFrame, a Series, or a list of strings or dicts, not a {type(data).__name__}."
        )
    return _from_list(data.to_pylist() if hasattr(type(data), "to_pylist") else list(data))


def like(result: pd.DataFrame, data: Any) -> Any:
    """`result` as a polars or Arrow table if `data` was one, and otherwise as it is."""
    data = _as_table(data)
    if (library := library_of(data)) not in ("polars", "pyarrow"):
        return result
    import narwhals
    import pyarrow

    table = pyarrow.table({str(name): arrow_column(column) for name, column in result.items()})
    if library == "pyarrow":  # The given fields have metadata of their own.
        given = {field.name: field for field in data.schema}
        fields = [
            given[f.name] if f.name in given and given[f.name].type == f.type else f for f in table.schema
        ]
        table = table.cast(pyarrow.schema([field.with_nullable(True) for field in fields]))
    else:
        table = narwhals.from_arrow(table, backend="polars").to_native()
        # Arrow has no place for the list of an Enum's members.
        kinds = {name: kind for name, kind in data.collect_schema().items() if name in result}
        table = table.cast({name: kind for name, kind in kinds.items() if _is_arrow(result[name])})
        table = table.lazy() if instance_of(data, "polars", "LazyFrame") else table
    _attrs[id(table)] = dict(result.attrs)
    weakref.finalize(table, _attrs.pop, id(table))
    return table


def _is_arrow(column: pd.Series[Any]) -> bool:
    return isinstance(column.dtype, pd.ArrowDtype)


def _as_table(data: Any) -> Any:
    return data.to_frame(data.name or "text") if instance_of(data, "polars", "Series") else data


def _from_list(items: list[Any]) -> pd.DataFrame:
    records = sum(isinstance(item, dict) for item in items)
    if 0 < records < len(items):
        raise InputError("The list mixes dicts with other values. Give only strings or only dicts.")
    frame = pd.DataFrame(items if records else {"text": items}, dtype=object)
    for name, column in frame.items():
        # Integers beside a gap would become floats and lose digits; Arrow strings refuse a lone surrogate.
        if not (column.hasnans and pd.api.types.infer_dtype(column) == "integer"):
            with suppress(UnicodeEncodeError):
                frame[name] = column.infer_objects()
    return frame
