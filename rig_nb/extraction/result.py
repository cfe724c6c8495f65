"""The frame that an extraction returns: the input's rows, a typed column for each field, and their status."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rig_nb_providers.types.messages import well_formed
from rig_nb_widgets.wording import count

from ..frames.arrays import column_of, strings
from ..frames.columns import Columns, tidy
from ..hints import listed
from ..jobs.outcomes import Detail
from ..results.tables import Row
from .records import Checked, Records

SOURCES = "rig_sources"
_DETAIL_DTYPES: tuple[Any, ...] = ("string", "Int64", "Int64", "Float64", "Float64", "Float64", "boolean")


@dataclass(slots=True, kw_only=True)
class Built:
    """A result's parts. `columns` gives each field's column, and `notes` are sentences for the summary.

    `new` has a cell for each record, and `origins` each record's row in `source`, where a row may have several.
    `extras` has a cell for each row. That stands on the row's first record only, so that costs add up.
    """

    source: pd.DataFrame
    new: dict[str, Any]
    extras: dict[str, Any]
    columns: dict[str, str]
    notes: list[str]
    origins: np.ndarray | None = None

    @property
    def names(self) -> list[str]:
        return [*self.new, *self.extras]

    @property
    def frame(self) -> pd.DataFrame:
        """The source's columns, less any `rig_` ones that are written again, and then the new ones."""
        frame, extras, origins = self.source, self.extras, self.origins
        if origins is not None:
            firsts = np.where(np.diff(origins, prepend=-1) > 0, origins, -1)
            extras = {name: cells.take(firsts, allow_fill=True) for name, cells in extras.items()}
            frame = frame.set_flags(allows_duplicate_labels=True).take(origins)
        added, names = self.new | extras, Columns(frame).names
        kept = [position for position, name in enumerate(names) if name not in added]
        return _beside(frame if len(kept) == len(names) else frame.iloc[:, kept], added)


def build(
    frame: pd.DataFrame,
    records: Records,
    values: list[Any],
    statuses: list[str],
    errors: list[str | None],
    *,
    prefix: str = "",
    details: Mapping[str, Any] | None = None,
) -> Built:
    """The result for `frame`. The lists have an entry for each row; `values` come from `records.read`."""
    extras = {
        prefix + name: cells if hasattr(cells, "dtype") else pd.array(cells)
        for name, cells in (details or {}).items()
    }
    origins = None
    if records.many:
        groups = [group or [None] for group in values]
        counts = np.fromiter(map(len, groups), "intp", len(groups))
        origins = np.repeat(np.arange(len(groups)), counts)
        values = [record for group in groups for record in group]
        statuses, errors = [statuses[n] for n in origins], [errors[n] for n in origins]

    own = [
        prefix + name for name in ("rig_status", "rig_error", *(["rig_verified"] if records.evidence else []))
    ]
    namer = Namer(frame, [*own, *extras], [prefix + field.name for field in records.schema.columns])
    remarks = _Remarks(errors)
    checked: list[Checked | None] = values if records.needs_source else []
    if records.needs_source:
        values = [record and record.value for record in checked]
        remarks.add_quotes(checked)

    new: dict[str, Any] = {}
    columns = {}
    evidenced = {field.name for field in records.evidenced}
    for field in records.schema.columns:
        name = columns[field.name] = namer.for_field(prefix + field.name)
        column = column_of(field, field.values_in(values))
        new[name] = column.array
        remarks.add_misfits(field.name, column.misfits)
        if column.moved_to_utc:
            remarks.notes.append(f"Times in {name} that came with an offset were converted to UTC.")
        if field.name in evidenced:
            quotes = [record and record.quotes.get(field.name) for record in checked]
            new[namer.free(f"{name}_evidence")] = strings(quotes)
    marks = [pd.array([_verified(record) for record in checked], dtype="boolean")] if records.evidence else []
    new.update(zip(own, [strings(statuses), strings(remarks.errors), *marks], strict=True))
    notes = namer.notes + remarks.notes
    return Built(source=frame, new=new, extras=extras, columns=columns, notes=notes, origins=origins)


def lists(cells: list[Any]) -> Any:
    return pd.Series(np.fromiter(cells, object, len(cells)), dtype=object).array


def detail_columns(details: Sequence[Row]) -> dict[str, Any]:
    return {
        f"rig_{name}": pd.array([detail[at] for detail in details], dtype=_DETAIL_DTYPES[at])
        for at, name in enumerate(Detail._fields)
    }


def _verified(record: Checked | None) -> bool | None:
    return None if record is None else not record.unverified


def _beside(frame: pd.DataFrame, new: dict[str, Any]) -> pd.DataFrame:
    """Joined by position, since aligning on an index with duplicates would fail or multiply rows."""
    # An explicit dtype stops pandas from guessing one for a column of lists that are all missing.
    added = pd.DataFrame(
        {name: pd.Series(array, dtype=array.dtype, copy=False) for name, array in new.items()}
    )
    if (levels := frame.columns.nlevels) > 1:
        added.columns = pd.MultiIndex.from_tuples([(name, *[""] * (levels - 1)) for name in new])
    result = pd.concat([frame.reset_index(drop=True), added], axis=1)
    result.index = frame.index
    result.columns.names = frame.columns.names
    result.attrs = dict(frame.attrs)
    return result


class Namer:
    """Gives new columns names that no other column has."""

    def __init__(
        self, frame: pd.DataFrame, own: Iterable[str], wanted: Iterable[str], suffix: str = "extracted"
    ) -> None:
        self._taken = {*Columns(frame).names, *map(str, filter(None, frame.index.names)), *own}
        self._suffix = suffix
        self._wanted = set(map(tidy, wanted))
        self.notes: list[str] = []

    def for_field(self, name: str) -> str:
        self._wanted.discard(tidy(name))
        return self.free(name)

    def free(self, name: str) -> str:
        given, attempt = name, 0
        while tidy(given) in self._taken or tidy(given) in self._wanted:
            attempt += 1
            given = f"{name}_{self._suffix}" + (f"_{attempt}" if attempt > 1 else "")
        self._taken.add(tidy(given))
        if attempt:
            self.notes.append(f"The name {name} is taken, so the new column is {given}.")
        return given


class _Remarks:
    """What went wrong with single values: said in each row's error, and counted for the summary."""

    def __init__(self, errors: list[str | None]) -> None:
        self.errors = [error and well_formed(error) for error in errors]
        self.notes: list[str] = []

    def add_quotes(self, records: list[Checked | None]) -> None:
        missing: Counter[str] = Counter()
        unverified: Counter[str] = Counter()
        for position, record in enumerate(records):
            if record and record.missing:
                missing.update(record.missing)
                self._add(position, f"Quote not found in the text, so left missing: {_each(record.missing)}.")
            if record and record.unverified:
                unverified.update(record.unverified)
                self._add(position, f"Unverified quote from an attachment: {_each(record.unverified)}.")
        if missing:
            self.notes.append(
                f"{count(missing.total(), 'value')} left missing, quote not found: {_tally(missing)}."
            )
        if unverified:
            total = count(unverified.total(), "quote")
            self.notes.append(f"{total} from attachments kept unverified: {_tally(unverified)}.")

    def add_misfits(self, name: str, misfits: dict[int, str]) -> None:
        for position, value in misfits.items():
            self._add(position, f"{name} does not fit its column: {value}")
        if misfits:
            self.notes.append(
                f"{count(len(misfits), 'value')} of {name} did not fit the column; see rig_error."
            )

    def _add(self, position: int, remark: str) -> None:
        self.errors[position] = f"{self.errors[position]} {remark}" if self.errors[position] else remark


def _each(names: tuple[str, ...]) -> str:
    return ", ".join(dict.fromkeys(names))


def _tally(counts: Counter[str]) -> str:
    return listed([f"{name} ({total:,})" for name, total in counts.items()], 10)
