"""`rig.review`: checking extracted values against their text, and keeping the corrections."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import pandas as pd

from rig_nb_providers.types.errors import InputError
from rig_nb_widgets.panels.review import ReviewField, ReviewPanel, ReviewRow

from ..inputs.values import cell_text, instance_of
from ..jobs.background import Background
from ..store import corrections
from .notebook import open_store
from .sheet import Sheet
from .typed import choices_of, typed_column, value_of

if TYPE_CHECKING:
    from ..evaluation.result import Evaluation


def review(result: pd.DataFrame | Evaluation | Background) -> Review:
    """A panel to page through extracted rows beside their text, and confirm or correct their values.

    Corrections are kept in the store under the row's text and the field's name, so they follow a row into
    another sample, order or kernel. The panel's `.corrections` has them as a frame.
    """
    found: Any = result.frame if isinstance(result, Background) else result
    if isinstance(found, pd.DataFrame):
        return Review({"": Sheet(found)})
    if instance_of(found, "rig_nb.evaluation.result", "Evaluation"):
        sheets = {name: Sheet(frame) for name, frame in found.frames.items()}
        return Review(sheets, _disagreements(found, list(sheets.values())))
    raise InputError(f"review takes what extract or evaluate returned, not a {type(found).__name__}.")


def _disagreements(evaluation: Evaluation, sheets: Sequence[Sheet]) -> list[int]:
    try:
        labels = evaluation.disagreements()["row"]
    except InputError:  # fewer than two models have answers
        return []
    index = evaluation.source.index.to_flat_index()
    positions: list[int] = index.isin(labels).nonzero()[0].tolist()
    if index.is_unique:
        return positions
    return [at for at in positions if any(sheet.values(at) != sheets[0].values(at) for sheet in sheets[1:])]


class Review(ReviewPanel):
    """The first sheet's values are the ones to correct, and the others' are shown where they differ."""

    def __init__(self, sheets: Mapping[str, Sheet], disagreements: Sequence[int] = ()) -> None:
        self._db = open_store()
        self._sheets = sheets
        self._sheet = next(iter(sheets.values()))
        self._identities = self._sheet.identities()
        filters: dict[str, Sequence[int]] = {
            "Failures": sorted({position for sheet in sheets.values() for position in sheet.failures()})
        }
        if len(sheets) > 1:
            filters["Disagreements"] = disagreements
        total = len(self._identities)
        if reviewed := self._reviewed():
            filters["Reviewed before"] = list(reviewed)
            filters["Left to review"] = [position for position in range(total) if position not in reviewed]
        kept = "kept in the store" if self._db.path else "kept only until this kernel ends"
        whose = f"The values are those of {next(iter(sheets))}. " if len(sheets) > 1 else ""
        super().__init__(
            total,
            [ReviewField(field.name, choices_of(field)) for field in self._sheet.fields],
            get_row=self._row,
            on_save=self._save,
            filters=filters,
            hint=f"{whose}Reviewed rows are {kept}. This panel's `.corrections` has them, and `.corrected` "
            "has the whole result.",
        )

    @property
    def corrections(self) -> pd.DataFrame:
        """The reviewed rows: their source columns, then `true_FIELD` for each field.

        It serves as `examples=`, or as the data of an evaluation with `truth={"FIELD": "true_FIELD"}`.
        """
        reviewed = self._reviewed()
        positions = self._whole_rows(reviewed) if self._sheet.many else list(reviewed)
        frame = self._sheet.source.iloc[positions].copy()
        frame.attrs = {}
        for field in self._sheet.fields:
            frame[f"true_{field.name}"] = typed_column(field, [reviewed[at][field.name] for at in positions])
        return frame

    @property
    def corrected(self) -> pd.DataFrame:
        """The whole result with the corrections in place, and a boolean column `rig_reviewed`."""
        return self._sheet.with_values(self._reviewed())

    def _reviewed(self) -> dict[int, dict[str, Any]]:
        """By position, the rows with a value for every field: a field left unchecked is no label."""
        stored = corrections.load(self._db)
        keys = map(corrections.row_key, self._identities) if stored else ()
        rows = {at: self._fitting(at, stored[key]) for at, key in enumerate(keys) if key in stored}
        return {at: values for at, values in rows.items() if len(values) == len(self._sheet.fields)}

    def _whole_rows(self, reviewed: Mapping[int, object]) -> list[int]:
        """The records of texts that have all of theirs reviewed, or an example would teach leaving some out."""
        width, labels = self._sheet.source.shape[1], self._sheet.frame.index
        texts = [identity[:width] for identity in self._identities]
        unfinished = {text for position, text in enumerate(texts) if position not in reviewed}
        firsts = {texts[position]: labels[position] for position in reversed(list(reviewed))}
        return [at for at in reviewed if texts[at] not in unfinished and labels[at] == firsts[texts[at]]]

    def _fitting(self, position: int, stored: Mapping[str, str]) -> dict[str, Any]:
        """The stored values that fit the fields as they are now. Another schema may have used their names."""
        values = {}
        for field in self._sheet.fields:
            with suppress(KeyError, InputError):
                values[field.name] = value_of(field, stored[field.name], self._text(position))
        return values

    def _text(self, position: int) -> str:
        return "\n".join(self._identities[position][: self._sheet.source.shape[1]])

    def _row(self, position: int) -> ReviewRow:
        sheet, key = self._sheet, corrections.row_key(self._identities[position])
        texts = sheet.texts(position)
        saved = self._fitting(position, corrections.load(self._db, key).get(key, {}))
        errors = {name: other.error(position) for name, other in self._sheets.items()}
        return ReviewRow(
            cell_text(sheet.frame.index[position]),
            "\n\n".join(f"{name}: {text}" if len(texts) > 1 else text for name, text in texts.items()),
            sheet.values(position),
            sheet.quotes(position),
            {name: other.values(position) for name, other in self._sheets.items() if name},
            sheet.status(position),
            "\n".join(f"{name}: {error}" if name else error for name, error in errors.items() if error),
            {name: cell_text(value) for name, value in saved.items()} or None,
        )

    def _save(self, position: int, typed: dict[str, str] | None) -> None:
        key, fields = corrections.row_key(self._identities[position]), self._sheet.fields
        if typed is None:
            corrections.forget(self._db, key, [field.name for field in fields])
        else:
            values = {f.name: value_of(f, typed[f.name], self._text(position)) for f in fields}
            corrections.save(self._db, key, {name: cell_text(value) for name, value in values.items()})
