"""An extraction's frame, read back by what its `attrs` say of it."""

from __future__ import annotations

import unicodedata
from collections.abc import Mapping
from typing import Any

import pandas as pd

from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.messages import Media

from ..extraction.description import Description
from ..frames.columns import label_text
from ..hints import listed
from ..inputs.attachments import attachment, is_picture
from ..inputs.values import cell_text
from ..schemas import Field
from .typed import typed_column


class Sheet:
    """Rows are taken by position and columns by name, so the frame may have been filtered or sorted."""

    def __init__(self, frame: pd.DataFrame) -> None:
        if (description := Description.of(frame)) is None:
            raise InputError(
                "This frame does not say which of its columns were extracted; CSV files and merges drop that. "
                "Run the extraction again (stored rows are free), or copy it back: frame.attrs = result.attrs."
            )
        self.frame, self.many = frame, description.many
        self._positions = {
            name: position
            for position, label in enumerate(frame.columns)
            for name in (str(label), label_text(label))
        }
        if absent := [name for name in description.source if name not in self._positions]:
            raise InputError(f"A review needs the text that was read. Put back the column {listed(absent)}.")
        self.source = frame.iloc[:, [self._positions[name] for name in description.source]]
        self._columns = {
            name: column for name, column in description.columns.items() if column in self._positions
        }
        if not self._columns:
            names = listed(list(description.columns.values()))
            raise InputError(f"The frame has none of its extracted columns ({names}). Put them back.")
        self.fields = [
            Field(f.name, f.kind, f.choices) for f in description.fields if f.name in self._columns
        ]
        # A frame that was extracted from twice has a status column for each prefix.
        prefixes = [
            name.removesuffix("rig_status") for name in self._positions if name.endswith("rig_status")
        ]
        name, column = next(iter(self._columns.items()))
        self._prefix = max((p for p in prefixes if column.startswith(p + name)), key=len, default="")

    def texts(self, position: int) -> dict[str, str]:
        """What the row's source columns say."""
        cells = [self.source.iat[position, column] for column in range(self.source.shape[1])]
        texts = ["[attached]" if _is_file(cell) else cell_text(cell) for cell in cells]
        return dict(zip(map(label_text, self.source.columns), texts, strict=True))

    def values(self, position: int) -> dict[str, str]:
        return {name: self._cell(column, position) for name, column in self._columns.items()}

    def quotes(self, position: int) -> dict[str, str]:
        quoted = {field.name for field in self.fields if field.kind == "quote"}
        return {
            name: self._cell(column if name in quoted else f"{column}_evidence", position)
            for name, column in self._columns.items()
        }

    def status(self, position: int) -> str:
        return self._cell(f"{self._prefix}rig_status", position)

    def error(self, position: int) -> str:
        return self._cell(f"{self._prefix}rig_error", position)

    def failures(self) -> list[int]:
        if (column := self._positions.get(f"{self._prefix}rig_status")) is None:
            return []
        positions: list[int] = self.frame.iloc[:, column].isin(["failed"]).to_numpy().nonzero()[0].tolist()
        return positions

    def identities(self) -> list[tuple[str, ...]]:
        """What tells each row from others, wherever it stands: its source, then a repeated row's record."""
        columns = [self.source.iloc[:, column] for column in range(self.source.shape[1])]
        if self.many:
            columns += [self.frame.iloc[:, self._positions[name]] for name in self._columns.values()]
        return list(zip(*(map(_identity, column.tolist()) for column in columns), strict=True))

    def with_values(self, rows: Mapping[int, Mapping[str, Any]]) -> pd.DataFrame:
        """A copy in which the rows at these positions have these values, and are marked as reviewed."""
        frame = self.frame.copy()
        for field in self.fields:
            position = self._positions[self._columns[field.name]]
            cells = frame.iloc[:, position].array.copy()
            cells[list(rows)] = pd.Series(
                typed_column(field, [row[field.name] for row in rows.values()])
            ).array
            frame.isetitem(position, cells)
        frame[f"{self._prefix}rig_reviewed"] = [position in rows for position in range(len(frame))]
        return frame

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
