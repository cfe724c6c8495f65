"""A frame's rows as prompts."""

from __future__ import annotations

import os
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np
import pandas as pd

from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.messages import Media, well_formed

from ..hints import closest
from ..inputs.attachments import attachment, is_file
from ..inputs.references import follow, is_reference, root_of
from ..inputs.templates import Filler, Placeholder, escape_advice, split
from ..inputs.values import as_text, cell_text, is_missing
from .columns import Columns

_FORMATTED = re.compile(r"([^:!]+)(?:![rsa]|:[<>^+,_\d.]*[dfeg%s,]|:[<>^]\d+|:%[A-Za-z].*)")
_ONLY_ATTACHED = "See the attachment."


@dataclass(frozen=True, slots=True)
class _Slot:
    """A column in the template. `reference` is set where it goes on into the cell: {meta["lang"]}."""

    position: int
    reference: str = ""


class Rows:
    """The prompt, source text and attachments of each row of a frame, by position."""

    def __init__(
        self,
        frame: pd.DataFrame,
        template: str | None,
        *,
        variables: Mapping[str, Any] | None = None,
        attach: Iterable[Any] = (),
    ) -> None:
        self._frame = frame
        self._names = Columns(frame)
        self._variables = variables or {}
        self._filler = Filler(self._variables)
        self._attached: dict[int, Any] = {}
        self.constant_attachments: list[Media] = []
        for item in attach:
            self._attach(item)
        if template is None:
            parts = self._only_column()
        else:
            braced = [name for name in self._names.names if "{" in name or "}" in name]
            parts = [self._part(part) for part in split(template, self._names.__contains__, braced)]
        self._parts = _joined(parts)
        # Arrays are sliced far faster than frames, and a job slices once for each batch of rows.
        self._slots = {part: self._array(part.position) for part in parts if isinstance(part, _Slot)}
        if not self._slots and not self._attached:
            example = f"{{{self._names.names[0]}}}" if self._names.names else "{text}"
            raise InputError(
                f"The template uses no column, so every row would be asked the same. "
                f"Name one in braces, as in {example}.{self._names.advice()}"
            )
        self.constant_attachments += self._filler.attachments
        self.has_attachments = bool(self._attached)
        used = dict.fromkeys([*(slot.position for slot in self._slots), *self._attached])
        self.columns: list[Any] = [frame.columns[position] for position in used]
        self.filled = self._filler.filled

    def __len__(self) -> int:
        return len(self._frame)

    @property
    def affixes(self) -> tuple[str, str]:
        """The template's own text before its first column, and after its last."""
        first, last = self._parts[0], self._parts[-1] if self._slots else ""
        return first if isinstance(first, str) else "", last if isinstance(last, str) else ""

    @property
    def filled_template(self) -> str:
        """The template with its variables filled in, and only the columns left in braces."""
        names = self._names.names
        return "".join(
            part if isinstance(part, str) else f"{{{part.reference or names[part.position]}}}"
            for part in self._parts
        )

    def texts(self, start: int, stop: int) -> list[str | None]:
        """The filled-in prompts of a slice of rows, with None for a row that has nothing to read."""
        start, stop, _ = slice(start, stop).indices(len(self))
        cells = {slot: self._cells(slot, start, stop) for slot in self._slots}
        pieces = [
            repeat(part, stop - start) if isinstance(part, str) else cells[part] for part in self._parts
        ]
        texts: list[str | None] = list(map("".join, zip(*pieces, strict=True)))
        if all("" in column for column in cells.values()):
            files = [
                [bool(_files(cell)) for cell in column[start:stop]] for column in self._attached.values()
            ]
            present = map(any, zip(*cells.values(), *files, strict=True))
            texts = [text if found else None for text, found in zip(texts, present, strict=True)]
        return texts

    def sources(self, start: int, stop: int) -> list[str]:
        """Each row's own text, a line for each cell, without the template's words."""
        start, stop, _ = slice(start, stop).indices(len(self))
        cells = [self._cells(slot, start, stop) for slot in self._slots]
        return list(map("\n".join, zip(*cells, strict=True))) if cells else [""] * (stop - start)

    def attachments(self, position: int) -> list[Media]:
        """What this row's own cells attach. The constant attachments are not among them."""
        return [attachment(item) for column in self._attached.values() for item in _files(column[position])]

    def _array(self, position: int) -> Any:
        return self._frame.iloc[:, position].array

    def _attach(self, item: Any) -> None:
        if isinstance(item, str | int | tuple) and item in self._names:
            position = self._names.position(item)
            self._attached[position] = self._array(position)
            return
        bare = isinstance(item, str) and not any(mark in item for mark in "./\\")
        try:
            self.constant_attachments.append(attachment(self._variables.get(item, item) if bare else item))
        except InputError as error:
            if bare and item not in self._variables:
                raise InputError(f"There is no column or file {item!r}.{self._names.advice(item)}") from error
            raise

    def _only_column(self) -> list[str | _Slot]:
        if len(self._names.names) != 1:
            raise InputError(
                f"Give a template that names the columns to read, in braces.{self._names.advice()}"
            )
        return [_ONLY_ATTACHED if self._attached else self._column(0)]

    def _part(self, part: str | Placeholder) -> str | _Slot:
        if isinstance(part, str):
            return part
        inner, root = part.inner, root_of(part.reference)
        if inner.strip() and inner in self._names:
            return self._column(self._names.position(inner))
        if is_reference(inner) and root in self._names:
            slot = _Slot(self._names.position(root), inner)
            first = None if "[" in inner else self._first(slot.position)
            # Tried on one cell, since a mistyped attribute would otherwise blank every row.
            if not isinstance(first, Mapping | None) and callable(follow(inner, first)):
                raise InputError(f"{{{inner}}} is a method. Put its results in a column, and name that.")
            return slot
        if (formatted := _FORMATTED.fullmatch(inner)) and formatted[1] in self._names:
            raise InputError(
                f"{{{inner}}} would be sent as it is: a template takes no format. "
                f"Write {{{formatted[1]}}}, or format the column first."
            )
        if is_reference(part.reference):
            mistyped = root not in self._variables
        else:
            mistyped = not set(inner) & set("\"':") and closest(inner, self._names.names, 0.85) is not None
        if mistyped and (header := self._names.near(inner)):
            return self._column(self._names.position(header))
        if mistyped:
            raise InputError(
                f"{{{inner}}} is neither a column nor a variable.{self._names.advice(inner)}\n"
                + escape_advice(inner)
            )
        return self._filler.text(part)

    def _column(self, position: int) -> _Slot:
        array = self._array(position)
        if isinstance(array, pd.arrays.NumpyExtensionArray) and array.dtype.name == "object":
            cells = list({type(cell): cell for cell in np.asarray(array)[::-1]}.values())  # one of each type
        else:
            cells = [self._first(position)]
        if any(is_file(item) or isinstance(item, os.PathLike) for cell in cells for item in _files(cell)):
            self._attached[position] = array
        elif position not in self._attached:
            try:
                as_text(cells, strict=True)
            except InputError as error:
                raise InputError(f"Cannot send the column {self._names.names[position]}: {error}") from None
        return _Slot(position)

    def _first(self, position: int) -> Any:
        return next((cell for cell in self._array(position) if not is_missing(cell)), None)

    def _cells(self, slot: _Slot, start: int, stop: int) -> list[str]:
        array = self._slots[slot][start:stop]
        cells = _python_values(array)
        if slot.reference:
            cells = [_inside(cell, slot.reference) for cell in cells]
        elif slot.position in self._attached:
            cells = [cell if isinstance(cell, str) else "[attached]" * bool(_files(cell)) for cell in cells]
        return [
            cell if type(cell) is str and cell.isascii() and cell.strip() is cell else _cleaned(cell)
            for cell in cells
        ]


def _joined(parts: list[str | _Slot]) -> list[str | _Slot]:
    """The parts with each run of text as one string."""
    runs: list[list[str] | _Slot] = []
    for part in parts:
        if isinstance(part, _Slot):
            runs.append(part)
        elif runs and isinstance(runs[-1], list):
            runs[-1].append(part)
        elif part:
            runs.append([part])
    return [run if isinstance(run, _Slot) else well_formed("".join(run)) for run in runs] or [_ONLY_ATTACHED]


def _python_values(array: Any) -> Sequence[Any]:
    if array.dtype.kind == "f" and getattr(array.dtype, "itemsize", 8) < 8:
        # Widened to a double, 0.1 would be 0.10000000149.
        return list(array.to_numpy("float32", na_value=float("nan")))
    return list(np.asarray(array.astype(object)))


def _cleaned(cell: Any) -> str:
    """A cell's text without what the program that saved it may have added."""
    text = unicodedata.normalize("NFC", cell_text(cell)).replace("\r\n", "\n")
    bare = text.strip()
    return text.rstrip() if "\n" in bare else bare  # A first line's indentation can matter, as in code.


def _inside(cell: Any, reference: str) -> Any:
    with suppress(InputError):
        return None if is_missing(cell) else follow(reference, cell)
    return None


def _files(cell: Any) -> list[Any]:
    """The attachments that a cell names: none, one or a list."""
    several = isinstance(cell, list | tuple) or (isinstance(cell, np.ndarray) and cell.ndim == 1)
    items = cell if several else [cell]
    return [item for item in items if not (is_missing(item) or (isinstance(item, str) and not item.strip()))]
