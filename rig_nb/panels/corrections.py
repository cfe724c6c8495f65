"""The stored corrections, laid over the rows of one result."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import Any

from rig_nb_providers.auth.scrubber import scrub
from rig_nb_providers.types.errors import InputError

from ..inputs.values import cell_text
from ..store import corrections as store
from ..store.corrections import Correction, FieldQuestion
from ..store.database import Database
from .questions import is_same_question
from .sheet import Sheet
from .typed import value_of

_Record = dict[str, Correction]  # the latest correction of each field


class Corrections:
    """A row is known by its position in the result. Records that the result lacks get the positions after its end.

    `others` has the corrections of these rows that were made under another question, and so do not apply.
    """

    def __init__(self, db: Database, sheet: Sheet) -> None:
        self._db, self._sheet = db, sheet
        self._fields = {field.name: field for field in sheet.fields}
        about = sheet.description
        wording = scrub(f"{about.system}\n{about.template}".strip())
        self._questions = {
            name: FieldQuestion(
                name, scrub(about.hints.get(name, "")), wording, tuple(about.source), about.many
            )
            for name in self._fields
        }
        self._origins: list[int] = []  # for each position after the end, the first row of its text
        self._record_at: dict[int, int] = {}  # kept between readings, so that equal records do not swap
        self._held: dict[int, list[Correction]] = {}
        self._parsed: dict[tuple[str, str, int | None], Any] = {}
        self.others: dict[FieldQuestion, list[Correction]] = {}
        self._claim()
        self.read()

    def read(self) -> None:
        """Read the store again, since another panel or kernel may have changed it."""
        by_text: dict[int, dict[int, list[Correction]]] = defaultdict(lambda: defaultdict(list))
        others: dict[FieldQuestion, list[Correction]] = defaultdict(list)
        foreign: list[tuple[int, Correction]] = []
        for correction in store.load(self._db, list(self._fields)):
            question = correction.question
            for first in self._sheet.firsts_by_key(question.columns).get(correction.row, ()):
                if question.many == self._sheet.many and self._fits(first, correction):
                    if is_same_question(question, self._questions[question.field]):
                        by_text[first][correction.record].append(correction)
                    else:
                        foreign.append((first, correction))
        for first, correction in foreign:
            own = [each for record in by_text.get(first, {}).values() for each in record]
            if all(each.question.field != correction.question.field for each in own):
                others[correction.question].append(correction._replace(row=self._sheet.key(first)))
        self.others, self._held = others, {}
        for first, records in by_text.items():
            places = self._place(first, records) if self._sheet.many else {first: 0}
            self._held |= {position: records[record] for position, record in places.items()}

    @property
    def positions(self) -> list[int]:
        """The rows with a correction, in the order of the result."""
        return sorted(self._held, key=lambda position: (self.origin(position), position))

    def origin(self, position: int) -> int:
        """The row of the result that has this position's text."""
        length = len(self._sheet.frame)
        return position if position < length else self._origins[position - length]

    def records_beside(self, position: int) -> list[int]:
        """All the records of this position's text, itself included."""
        rows = self._sheet.rows_of_text(self.origin(position))
        return [
            *rows,
            *(at for at, first in enumerate(self._origins, len(self._sheet.frame)) if first == rows[0]),
        ]

    def added(self) -> list[int]:
        return [position for position in self.positions if position >= len(self._sheet.frame)]

    def values(self, position: int) -> dict[str, Any]:
        """The fields that the user has checked. A removed record stays removed when it gains a field."""
        record = _latest(self._held.get(position, ()))
        values = {name: self._parse(position, name, each.value) for name, each in record.items()}
        return dict.fromkeys(self._fields) if self._sheet.many and _is_removed(record) else values

    def is_removed(self, position: int) -> bool:
        return self._sheet.many and _is_removed(_latest(self._held.get(position, ())))

    def is_whole(self, position: int) -> bool:
        return position in self._held and len(self.values(position)) == len(self._fields)

    def add(self, beside: int) -> int:
        """The position of a new, blank record of the same text. Nothing is stored until it is saved."""
        self._origins.append(self._sheet.rows_of_text(self.origin(beside))[0])
        return len(self._sheet.frame) + len(self._origins) - 1

    def save(self, position: int, typed: Mapping[str, str]) -> None:
        """Raises InputError, and saves nothing, if a value does not fit its field."""
        store.save(self._db, self._corrections(position, typed))
        self.read()

    def forget(self, position: int) -> None:
        store.forget(self._db, self._held.get(position, ()))
        self.read()

    def adopt(self, questions: Iterable[FieldQuestion]) -> None:
        """Take over some of `others`. The questions that they were made under keep them too."""
        taken = [each for question in questions for each in self.others.get(question, ())]
        store.save(self._db, [each._replace(question=self._questions[each.question.field]) for each in taken])
        self.read()

    def _corrections(self, position: int, typed: Mapping[str, str]) -> list[Correction]:
        texts = {name: cell_text(self._parse(position, name, text)) for name, text in typed.items()}
        if self._sheet.many and position not in self._record_at:
            self._record_at[position] = max(
                [time.time_ns(), *(known + 1 for known in self._record_at.values())]
            )
        extracted = self._sheet.values(position) if position < len(self._sheet.frame) else {}
        key, record = self._sheet.key(self.origin(position)), self._record_at.get(position, 0)
        return [
            Correction(self._questions[n], key, record, extracted.get(n), text) for n, text in texts.items()
        ]

    def _parse(self, position: int, name: str, text: str) -> Any:
        field = self._fields[name]
        row = self.origin(position) if field.kind == "quote" else None
        if (name, text, row) not in self._parsed:
            source = "" if row is None else self._sheet.searchable(row)
            self._parsed[name, text, row] = value_of(field, text, source)
        return self._parsed[name, text, row]

    def _fits(self, position: int, correction: Correction) -> bool:
        return self._can_hold(position, correction.question.field, correction.value)

    def _can_hold(self, position: int, name: str, text: str) -> bool:
        """The field's type or choices may have changed since."""
        try:
            self._parse(position, name, text)
        except InputError:
            return False
        return True

    def _place(self, first: int, stored: Mapping[int, Sequence[Correction]]) -> dict[int, int]:
        """Which of a text's records each stored one is about, from the surest sign to the weakest."""
        left = {record: _latest(stored[record]) for record in sorted(stored)}
        places = {
            at: self._record_at[at] for at in self.records_beside(first) if self._record_at.get(at) in left
        }
        for record in places.values():
            del left[record]
        free = {at: self._sheet.values(at) for at in self._sheet.rows_of_text(first) if at not in places}
        for likeness in (_as_extracted, _as_corrected, _in_part):
            for record, fields in list(left.items()):
                scores = {at: likeness(fields, values) for at, values in free.items()}
                if any(scores.values()):
                    best = max(scores, key=scores.__getitem__)
                    places[best] = record
                    del free[best], left[record]
        # The user has said that these are in the text, although the model does not give them.
        places |= {self.add(first): record for record, fields in left.items() if not _is_removed(fields)}
        self._record_at |= places
        return places

    def _claim(self) -> None:
        """Give this question the corrections of these rows that the first version of the store kept without one.

        Their key is the row's source and, with many records, the record. A column or field may be newer.
        """
        if not (unclaimed := store.unclaimed(self._db, list(self._fields))):
            return
        sheet, width = self._sheet, len(self._sheet.description.source)
        columns = sheet.identities(
            [*sheet.description.source, *(sheet.columns.values() if sheet.many else ())]
        )
        everything = tuple(range(len(columns)))
        choices = [everything, *(c for c in combinations(everything, len(columns) - 1) if c and c[0] < width)]
        firsts = sheet.firsts_by_key(tuple(sheet.description.source))
        found: list[Correction] = []
        claimed: list[tuple[bytes, str]] = []
        for position, cells in enumerate(zip(*columns, strict=True)):
            keys = (store.row_key(cells[at] for at in choice) for choice in choices)
            if key := next((key for key in keys if key in unclaimed), None):
                typed = {n: text for n, text in unclaimed[key].items() if self._can_hold(position, n, text)}
                first = firsts[sheet.key(position)][0]
                if position in sheet.rows_of_text(
                    first
                ):  # a repeated text shares its first row's corrections
                    found += self._corrections(position, typed)
                    claimed += [(key, name) for name in typed]
        if found:
            store.save(self._db, found, claimed)


def _latest(corrections: Iterable[Correction]) -> _Record:
    return {correction.question.field: correction for correction in corrections}


def _is_removed(record: _Record) -> bool:
    return bool(record) and not any(correction.value for correction in record.values())


def _as_extracted(record: _Record, values: Mapping[str, str]) -> int:
    return all(correction.extracted == values[name] for name, correction in record.items())


def _as_corrected(record: _Record, values: Mapping[str, str]) -> int:
    return all(correction.value == values[name] for name, correction in record.items())


def _in_part(record: _Record, values: Mapping[str, str]) -> int:
    """How many fields agree, if at least half do. A record that was added or removed must agree wholly."""
    if _is_removed(record) or any(correction.extracted is None for correction in record.values()):
        return 0
    agreeing = sum(
        bool(values[n]) and values[n] in (each.value, each.extracted) for n, each in record.items()
    )
    return agreeing if 2 * agreeing >= len(record) else 0
