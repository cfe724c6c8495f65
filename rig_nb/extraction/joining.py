"""Joining the answers for a long row's pieces into the answer for the row."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rig_nb_widgets.wording import count, one_line

from ..hints import listed
from ..inputs.values import cell_text, is_missing
from .result import Built


class Piece(NamedTuple):
    """A task's row at `position` that is `text[start:stop]`. A row that was not cut is one piece with no text."""

    position: int
    text: str = ""
    start: int = 0
    stop: int = 0


def joined(by_piece: Built, rows: list[list[Piece]], *, many: bool, prefix: str) -> Built:
    """`by_piece` has a line for each piece, or for each of its records. The result has them for each row."""
    join = _Join(by_piece, prefix, sum(map(len, rows)))
    for row, pieces in enumerate(rows):
        if not join.add_unfinished(row, pieces):
            (join.add_records if many else join.add_record)(row, pieces)
    new = {name: join.column(name) for name in by_piece.new}
    if many:
        places = {"rig_piece": join.numbers, "rig_start": join.starts, "rig_end": join.stops}
    else:
        places = {"rig_pieces": [len(pieces) for pieces in rows]}
    new |= {prefix + name: pd.array(cells, dtype="Int64") for name, cells in places.items()}
    notes = list(by_piece.notes)
    if join.disputes:
        fields = listed([f"{name} ({total:,})" for name, total in join.disputes.items()], 10)
        notes.append(f"{count(join.disputes.total(), 'value')} left missing, as pieces disagree: {fields}.")
    return replace(by_piece, new=new, origins=np.array(join.origins, "intp") if many else None, notes=notes)


class _Join:
    """Collects the result's lines. `picks` has, for each column, the line of `by_piece` that a cell comes from."""

    def __init__(self, by_piece: Built, prefix: str, pieces: int) -> None:
        self._new, self._columns = by_piece.new, by_piece.columns
        self._status, self._error = f"{prefix}rig_status", f"{prefix}rig_error"
        self._verified = f"{prefix}rig_verified"
        self._statuses = list(self._new[self._status])
        self._errors = list(map(cell_text, self._new[self._error]))
        origins = np.arange(pieces) if by_piece.origins is None else by_piece.origins
        self._first_line = np.searchsorted(origins, np.arange(pieces + 1)).tolist()
        self._cells = {name: list(self._new[column]) for name, column in self._columns.items()}
        self._picks: dict[str, list[int]] = {name: [] for name in self._new}
        self._written: dict[str, dict[int, Any]] = {name: {} for name in self._new}
        self.origins: list[int] = []
        self.numbers: list[int | None] = []
        self.starts: list[int | None] = []
        self.stops: list[int | None] = []
        self.disputes: Counter[str] = Counter()

    def _lines(self, piece: Piece) -> range:
        return range(self._first_line[piece.position], self._first_line[piece.position + 1])

    def _add(self, row: int, line: int, number: int | None = None, piece: Piece | None = None) -> int:
        for picks in self._picks.values():
            picks.append(line)
        self.origins.append(row)
        self.numbers.append(number)
        self.starts.append(piece.start if piece and piece.text else None)
        self.stops.append(piece.stop if piece and piece.text else None)
        return len(self.origins) - 1

    def column(self, name: str) -> Any:
        cells = pd.api.extensions.take(self._new[name], np.array(self._picks[name], "intp"), allow_fill=True)
        if cells.dtype == object:
            cells[np.array(self._picks[name], "intp") < 0] = None
        for line, value in self._written[name].items():
            cells[line] = value
        return cells

    def add_unfinished(self, row: int, pieces: list[Piece]) -> bool:
        """A row stands or falls with all of its pieces: the values of some would pass for those of the whole."""
        for status in ("failed", "pending"):
            for number, piece in enumerate(pieces, 1):
                if self._statuses[line := self._lines(piece)[0]] == status:
                    at = self._add(row, line)
                    if status == "failed" and len(pieces) > 1:
                        self._written[self._error][at] = (
                            f"{self._errors[line]} (piece {number} of {len(pieces)})"
                        )
                    return True
        return False

    def add_record(self, row: int, pieces: list[Piece]) -> None:
        """Each field takes the value of the pieces that give one, and a list takes the items of all."""
        lines = [self._lines(piece)[0] for piece in pieces]
        at = self._add(row, next((line for line in lines if self._statuses[line] == "ok"), lines[0]))
        if len(lines) == 1:
            return
        remarks = [self._errors[line] for line in lines]
        for name, column in self._columns.items():
            cells = self._cells[name]
            given = {n: line for n, line in enumerate(lines, 1) if not _is_blank(cells[line])}
            pick = next(iter(given.values()), lines[0])
            if isinstance(cells[pick], list):
                items = {_plain(item): item for line in given.values() for item in cells[line]}
                self._written[column][at] = list(items.values())
            elif len({_plain(cells[line]) for line in given.values()}) > 1:
                first_with = {one_line(cell_text(cells[line]), 60): n for n, line in reversed(given.items())}
                said = [
                    f"{value} (piece {n})"
                    for value, n in sorted(first_with.items(), key=lambda item: item[1])
                ]
                remarks.append(f"Pieces disagree on {name}, so it is left missing: {'; '.join(said[:10])}.")
                self.disputes[name] += 1
                pick = -1
            for each in {column, f"{column}_evidence"} & self._picks.keys():
                self._picks[each][at] = pick
        self._written[self._error][at] = " ".join(filter(None, dict.fromkeys(remarks))) or None
        if self._verified in self._new:
            self._written[self._verified][at] = all(map(bool, self._new[self._verified][lines].dropna()))

    def add_records(self, row: int, pieces: list[Piece]) -> None:
        """Every piece's records, less those that the piece before had already read in their overlap."""
        if len(pieces) == 1:
            for line in self._lines(pieces[0]):
                self._add(row, line, 1 if self._values(line) else None)
            return
        kept: dict[int, tuple[int, Piece]] = {}
        before: list[int] = []
        for number, piece in enumerate(pieces, 1):
            lines = [line for line in self._lines(piece) if self._values(line)]
            kept |= dict.fromkeys(lines, (number, piece))
            overlap = piece.text[piece.start : pieces[number - 2].stop] if number > 1 else ""
            for line in self._doubles(before, lines, overlap, piece.text[piece.start : piece.stop]):
                kept.pop(line, None)
            before = lines
        for line, (number, piece) in kept.items():
            self._add(row, line, number, piece)
        if not kept:
            firsts = [self._lines(piece)[0] for piece in pieces]
            self._add(row, next((line for line in firsts if self._statuses[line] == "ok"), firsts[0]))

    def _doubles(self, before: list[int], lines: list[int], overlap: str, text: str) -> list[int]:
        """Of each two records that are one thing in the overlap, the later, or the one that a cut left partial."""
        overlap, text, doubles = _plain(overlap), _plain(text), []
        unmatched = {line: self._values(line) for line in reversed(before)}
        taken: Counter[frozenset[tuple[str, str]]] = Counter()
        for line in lines:
            values = self._values(line)
            other = next((n for n, each in unmatched.items() if each == values), None)
            if other is None:
                other = next((n for n, each in unmatched.items() if each < values or values < each), None)
            if other is None:
                continue
            # Equal records may also stand apart. Where their words are in the text, the overlap must have them.
            shared = values & unmatched[other]
            room = min((_times(words, overlap) for _, words in shared if _times(words, text)), default=1)
            if taken[shared] < room:
                taken[shared] += 1
                doubles.append(other if unmatched.pop(other) < values else line)
        return doubles

    def _values(self, line: int) -> frozenset[tuple[str, str]]:
        return frozenset(
            (name, _plain(cells[line])) for name, cells in self._cells.items() if not _is_blank(cells[line])
        )


def _is_blank(cell: Any) -> bool:
    return not cell if isinstance(cell, list) else is_missing(cell)


def _plain(cell: Any) -> str:
    return " ".join(cell_text(cell).casefold().split())


def _times(words: str, text: str) -> int:
    return len(re.findall(rf"(?<![a-z0-9]){re.escape(words)}(?![a-z0-9])", text)) if words in text else 0
