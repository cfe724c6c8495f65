"""How Python values are written for a model.

A value can only be a DataFrame or an array once its library is loaded, so none is imported here.
"""

from __future__ import annotations

import dataclasses
import inspect
import json
import re
import sys
from collections import deque
from collections.abc import ItemsView, KeysView, Mapping, ValuesView
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from numbers import Number
from types import SimpleNamespace
from typing import Any

from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.messages import well_formed

from .tables import is_other_table, library_of, to_pandas

MAX_DEPTH = 50
MAX_LAZY_ROWS = 1_000_000


def instance_of(value: Any, module: str, *names: str) -> bool:
    """isinstance, for classes of a module that may not be loaded."""
    loaded = sys.modules.get(module)
    return isinstance(value, tuple(getattr(loaded, name) for name in names if hasattr(loaded, name)))


def is_missing(value: Any) -> bool:
    """None, NaN, NaT or pandas' NA."""
    if type(value) is str:
        return False
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return True
    return (isinstance(value, float | Decimal) or instance_of(value, "numpy", "generic")) and bool(
        value != value
    )


def is_lazy(value: Any) -> bool:
    """Whether this is a Dask collection, which is computed if its length or rows are looked at."""
    return hasattr(type(value), "__dask_graph__")


def is_table(value: Any) -> bool:
    return instance_of(value, "pandas", "DataFrame", "Series")


def as_text(value: Any, *, strict: bool = False) -> str:
    """A value in full, never as its clipped display: a table as CSV, a structure as JSON.

    With `strict`, an object that has only a repr is refused, as that seldom holds its content.
    """
    if value is None or type(value) in (str, bool, int, float):
        return well_formed(str(value))
    value = _plain(value, (), strict)
    return well_formed(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def cell_text(value: Any) -> str:
    """One cell's text, whatever dtype its neighbours forced on it: 3.0 is 3, and a missing value is blank."""
    if type(value) is str or type(value) is int:
        return well_formed(str(value))
    if is_missing(value):
        return ""
    if isinstance(value, float) or instance_of(value, "numpy", "floating"):
        return str(int(value)) if value.is_integer() and abs(float(value)) < 1e21 else str(value)
    return str(value) if instance_of(value, "numpy", "bool_") else as_text(value)


def _plain(value: Any, above: tuple[int, ...], strict: bool) -> Any:
    """The value as JSON values. `above` has the containers that it lies in."""
    if isinstance(value, Enum):
        return _plain(value.value, above, strict)
    if is_missing(value):
        return None
    if isinstance(value, str | int | float):
        return value
    if id(value) in above or len(above) > MAX_DEPTH:
        return "..."
    above = (*above, id(value))
    if hasattr(type(value), "__rig_text__"):
        return value.__rig_text__()
    if isinstance(value, date):
        return _moment(value)
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="replace")
    if instance_of(value, "pandas.io.formats.style", "Styler"):
        return _csv(value.data)
    if is_table(value):
        return _csv(value)
    if instance_of(value, "polars", "DataFrame"):
        return value.write_csv().removesuffix("\n")
    if is_other_table(value) and library_of(value) != "pyarrow":
        if len(frame := to_pandas(value, MAX_LAZY_ROWS + 1)) > MAX_LAZY_ROWS:
            raise InputError(f"A table of more than {MAX_LAZY_ROWS:,} rows is too large to write out.")
        return _csv(frame)
    if inspect.isclass(value) or inspect.isroutine(value):
        return _source(value)
    if isinstance(value, BaseException):
        return f"{type(value).__name__}: {value}"
    parts = _parts(value)
    if isinstance(parts, Mapping):
        return {cell_text(key): _plain(item, above, strict) for key, item in parts.items()}
    if isinstance(parts, set | frozenset):
        return sorted((_plain(item, above, strict) for item in parts), key=str)
    if isinstance(parts, list | tuple | deque | KeysView | ValuesView | ItemsView):
        return [_plain(item, above, strict) for item in parts]
    if parts is not value:
        return _plain(parts, above, strict)
    if strict and _has_only_a_repr(value):
        raise InputError(
            f"this {type(value).__name__} has no text of its own. "
            "Give what it holds a name, or its repr(...) if that is what the model should read."
        )
    # An address says nothing, and would give the request a new cache key in each process.
    return re.sub(r" at 0x[0-9a-fA-F]+>", ">", str(value))


def _has_only_a_repr(value: Any) -> bool:
    kind: Any = type(value)
    if isinstance(value, Number | range | SimpleNamespace | re.Pattern):  # their repr is all that they hold
        return False
    return kind.__str__ is object.__str__ or bool(re.fullmatch(r"<.* at 0x\w+>", str(value)))


def _parts(value: Any) -> Any:
    """What an object holds, where its own text may be clipped."""
    kind = type(value)
    if instance_of(value, "numpy", "ndarray", "generic"):
        if value.dtype.kind == "M":
            return value.astype("datetime64[us]").tolist()
        if value.dtype.kind == "f" and value.dtype.itemsize != 8:
            return value.astype(str).astype(float).tolist()  # Widening directly turns 0.1 into 0.10000000149.
        return value.astype(str).tolist() if value.dtype.kind == "m" else value.tolist()
    if instance_of(value, "pydantic.main", "BaseModel"):
        return value.model_dump()
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.repr}
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return value._asdict()
    if hasattr(kind, "tolist"):
        return value.tolist()
    if hasattr(kind, "to_pylist"):
        return value.to_pylist()
    return value


def _moment(value: date) -> str:
    if not isinstance(value, datetime):
        return value.isoformat()
    plain_day = value.tzinfo is None and value.time() == time()
    return value.isoformat(" ").removesuffix(" 00:00:00") if plain_day else value.isoformat(" ")


def _csv(table: Any) -> str:
    index = table.index
    counts_rows = index.names == [None] and index.equals(sys.modules["pandas"].RangeIndex(len(index)))
    if table.ndim == 1:
        table = table.to_frame("value" if table.name is None else table.name)
    table = table.copy(deep=False)
    for position, dtype in enumerate(table.dtypes):
        if dtype.kind == "O":
            cells = [_csv_cell(cell) for cell in table.iloc[:, position]]
            table.isetitem(position, sys.modules["pandas"].array(cells, dtype=object))
    return str(table.to_csv(index=not counts_rows, lineterminator="\n")).removesuffix("\n")


def _csv_cell(cell: Any) -> str:
    return f"[{len(cell):,} bytes]" if isinstance(cell, bytes) and b"\0" in cell else cell_text(cell)


def _source(value: Any) -> str:
    try:
        return inspect.getsource(value).rstrip()
    except OSError, TypeError:
        return str(getattr(value, "__qualname__", type(value).__name__))
