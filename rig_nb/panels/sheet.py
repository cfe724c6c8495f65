"""An extraction's frame, read back by what its `attrs` say of it."""

from __future__ import annotations

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.messages import Media

from ..extraction.description import Description
from ..frames.columns import label_text
from ..hints import listed
from ..inputs.attachments import attachment, is_picture
from ..inputs.values import cell_text
from ..schemas import Field
from ..store.corrections import row_key
from .typed import typed_column

_ATTACHED = "[attached]"


class Sheet:
    """Rows are taken by position and columns by name, so the frame may have been filtered or sorted."""

    def __init__(self, frame: pd.DataFrame) -> None:
        if (description := Description.of(frame)) is None:
            raise InputError(
                "This frame does not say which of its columns were extracted; CSV files and merges drop that. "
                "Run the extraction again (stored rows are free), or copy it back: frame.attrs = result.attrs."
            )
        self.frame, self.description, self.many = frame, description, description.many
        self._keys: dict[tuple[str, ...], list[bytes]] = {}
        self._firsts: dict[tuple[str, ...], dict[bytes, list[int]]] = {}
        self._positions = {
            name: position
            for position, label in enumerate(frame.columns)
            for name in (str(label), label_text(label))
        }
        if absent := [name for name in description.source if name not in self._positions]:
            raise InputError(f"A review needs the text that was read. Put back the column {listed(absent)}.")
        self.source = frame.iloc[:, [self._positions[name] for name in description.source]]
        self.columns = {
            name: column for name, column in description.columns.items() if column in self._positions
        }
        if not self.columns:
            names = listed(list(description.columns.values()))
            raise InputError(f"The frame has none of its extracted columns ({names}). Put them back.")
        self.fields = [Field(f.name, f.kind, f.choices) for f in description.fields if f.name in self.columns]
        # A frame that was extracted from twice has a status column for each prefix.
        prefixes = [
            name.removesuffix("rig_status") for name in self._positions if name.endswith("rig_status")
        ]
        name, column = next(iter(self.columns.items()))
        self._prefix = max((p for p in prefixes if column.startswith(p + name)), key=len, default="")

    def texts(self, position: int) -> dict[str, str]:
        """What the row's source columns say."""
        cells = [self.source.iat[position, column] for column in range(self.source.shape[1])]
        texts = [_ATTACHED if _is_file(cell) else cell_text(cell) for cell in cells]
        return dict(zip(map(label_text, self.source.columns), texts, strict=True))

    def values(self, position: int) -> dict[str, str]:
        return {name: self._cell(column, position) for name, column in self.columns.items()}

    def quotes(self, position: int) -> dict[str, str]:
        """Each field's evidence, or the reason that a judge gave for it."""
        quoted = {field.name for field in self.fields if field.kind == "quote"}
        return {
            name: self._cell(column if name in quoted else self._support(name, column), position)
            for name, column in self.columns.items()
        }

    def _support(self, name: str, column: str) -> str:
        added = [each for each in self.description.added if each not in self.description.columns.values()]
        return next((each for each in added if each.startswith(f"{name}_reason")), f"{column}_evidence")

    def status(self, position: int) -> str:
        return self._cell(f"{self._prefix}rig_status", position)

    def error(self, position: int) -> str:
        return self._cell(f"{self._prefix}rig_error", position)

    def failures(self) -> list[int]:
        if (column := self._positions.get(f"{self._prefix}rig_status")) is None:
            return []
        positions: list[int] = self.frame.iloc[:, column].isin(["failed"]).to_numpy().nonzero()[0].tolist()
        return positions

    def has_values(self, position: int) -> bool:
        return any(self.values(position).values())

    def searchable(self, position: int) -> str:
        """The text in which a quote must stand, which is blank for a row of attachments alone."""
        return "\n".join(text for text in self.texts(position).values() if text != _ATTACHED)

    def identities(self, columns: Sequence[str]) -> list[list[str]]:
        """The cells of these columns, in the form from which a row's key is made."""
        return [list(map(_identity, self.frame.iloc[:, self._positions[name]].tolist())) for name in columns]

    def key(self, position: int) -> bytes:
        """What tells a row's text from others, wherever it stands."""
        return self._keys_of(tuple(self.description.source))[position]

    def rows_of_text(self, position: int) -> list[int]:
        """The rows that hold the many records of one text, or else this row alone."""
        return self._records[position] if self.many else [position]

    def firsts_by_key(self, columns: tuple[str, ...]) -> Mapping[bytes, list[int]]:
        """The first row of each text, by the key that it has under a template that reads these columns.

        That template may have read fewer or more of the frame's columns than this result did, or known the
        same ones by other names.
        """
        if columns not in self._firsts:
            source = self.description.source
            nested = set(columns) <= set(source) or set(source) <= set(columns) <= self._positions.keys()
            own = columns if nested else tuple(source) if len(columns) == len(source) else None
            found = self._firsts[columns] = defaultdict(list)
            for position, key in enumerate(self._keys_of(own) if own else ()):
                if self.rows_of_text(position)[0] == position:
                    found[key].append(position)
        return self._firsts[columns]

    def with_values(
        self, positions: Sequence[int], origins: Sequence[int], values: Mapping[int, Mapping[str, Any]]
    ) -> pd.DataFrame:
        """A frame with a copy of the row at each origin, which has the values of its position in place.

        A position that is not its own origin is an added record, and has none of what the model gave.
        """
        frame = self.frame.iloc[list(origins)].copy()
        checked = {row: values[position] for row, position in enumerate(positions) if position in values}
        added = [row for row in checked if positions[row] != origins[row]]
        for name, column in self._positions.items() if added else ():
            if self._is_the_models(name) and name != f"{self._prefix}rig_status":
                frame.isetitem(column, frame.iloc[:, column].mask(np.isin(range(len(frame)), added)).array)
        for field in self.fields:
            column = self._positions[self.columns[field.name]]
            typed = {row: fields[field.name] for row, fields in checked.items() if field.name in fields}
            cells = frame.iloc[:, column].array.copy()
            cells[list(typed)] = pd.Series(typed_column(field, list(typed.values()))).array
            frame.isetitem(column, cells)
        whole = [len(checked.get(row, ())) == len(self.fields) for row in range(len(frame))]
        frame[f"{self._prefix}rig_reviewed"] = np.array(whole, dtype=bool)
        return frame

    def _is_the_models(self, name: str) -> bool:
        return (
            name.startswith(f"{self._prefix}rig_") or name.removesuffix("_evidence") in self.columns.values()
        )

    def _keys_of(self, columns: tuple[str, ...]) -> list[bytes]:
        if columns not in self._keys:
            rows = zip(*self.identities(columns), strict=True)
            self._keys[columns] = [row_key(c if any(c) else self._blanks(at)) for at, c in enumerate(rows)]
        return self._keys[columns]

    def _blanks(self, position: int) -> list[str]:
        """Rows with no text have nothing in common, so each is known by its label and its first other cell."""
        return ["", *self._labels[position]]

    @cached_property
    def _labels(self) -> list[tuple[str, ...]]:
        unread = [
            n for n in self._positions if n not in self.description.source and not self._is_the_models(n)
        ]
        labels = zip(map(cell_text, self.frame.index), *self.identities(unread[:1]), strict=True)
        seen: Counter[tuple[str, ...]] = Counter()
        numbered = []
        for label in labels:
            numbered.append((*label, str(seen[label])))
            seen[label] += 1
        return numbered

    @cached_property
    def _records(self) -> list[list[int]]:
        """Records repeat their row's label, unless the index has been reset."""
        index = self.frame.index
        labels = [""] * len(index) if index.is_unique else map(cell_text, index)
        texts: dict[tuple[str, bytes], list[int]] = defaultdict(list)
        records = [texts[label, self.key(position)] for position, label in enumerate(labels)]
        for position, rows in enumerate(records):
            rows.append(position)
        return records

    def _cell(self, column: str, position: int) -> str:
        return (
            cell_text(self.frame.iat[position, self._positions[column]]) if column in self._positions else ""
        )


def _is_file(cell: Any) -> bool:
    return isinstance(cell, Media | bytes) or is_picture(cell)


def _identity(cell: Any) -> str:
    """A cell without the differences that saving it makes."""
    if not isinstance(cell, str | int | float) and _is_file(cell):
        return cell.hex() if isinstance(cell, bytes) else attachment(cell).uri
    return unicodedata.normalize("NFC", cell_text(cell)).replace("\r\n", "\n").strip()
