"""Values that the user has confirmed or corrected, by the question that was asked and the row's own text."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from hashlib import blake2b
from time import time
from typing import NamedTuple

from rig_nb_providers.auth.scrubber import scrub

from .database import Database
from .keys import KEY_BYTES
from .rows import insert, placeholders


@dataclass(frozen=True, slots=True)
class FieldQuestion:
    """What a field was asked to hold: its `hint`, the `wording` around the row, and the row's `columns`."""

    field: str
    hint: str
    wording: str
    columns: tuple[str, ...]
    many: bool

    @property
    def key(self) -> bytes:
        return row_key([self.field, self.hint, self.wording, str(self.many), *self.columns])


class Correction(NamedTuple):
    """One field's value, as text. A blank one says that the row has none.

    `record` tells apart the many records of one text. `extracted` is what the model had given, and is None in
    a record that the user added.
    """

    question: FieldQuestion
    row: bytes
    record: int
    extracted: str | None
    value: str


def row_key(cells: Iterable[str]) -> bytes:
    """The key of a row with these texts. It is part of the store's format."""
    text = "".join([f"{len(cell)}:{cell}" for cell in cells])
    return blake2b(text.encode(errors="surrogatepass"), digest_size=KEY_BYTES).digest()


def save(db: Database, corrections: Sequence[Correction], claimed: Iterable[tuple[bytes, str]] = ()) -> None:
    """`claimed` names the rows and fields of `unclaimed` that these corrections take the place of."""
    keys = {question: question.key for question in {correction.question for correction in corrections}}
    questions = [(key, question.field, json.dumps(asdict(question))) for question, key in keys.items()]
    rows = [
        (keys[question], row, record, extracted and scrub(extracted), scrub(value), time())
        for question, row, record, extracted, value in corrections
    ]
    with db.changing() as connection:
        connection.execute("BEGIN IMMEDIATE")
        insert(connection, "review_questions", questions)
        insert(connection, "reviews", rows)
        connection.executemany("DELETE FROM corrections WHERE row = ? AND field = ?", claimed)


def forget(db: Database, corrections: Iterable[Correction]) -> None:
    with db.changing() as connection:
        connection.execute("BEGIN IMMEDIATE")
        connection.executemany(
            "DELETE FROM reviews WHERE question = ? AND row = ? AND record = ?",
            [(correction.question.key, correction.row, correction.record) for correction in corrections],
        )


def load(db: Database, fields: Sequence[str]) -> list[Correction]:
    """The corrections of fields with these names, under whatever question, oldest first."""
    asked = f"FROM review_questions WHERE field IN ({placeholders(len(fields))})"
    rows = db.read(
        "SELECT question, row, record, extracted, value FROM reviews "
        f"WHERE question IN (SELECT question {asked}) ORDER BY saved, rowid",
        fields,
    )
    questions = {key: _question(about) for key, about in db.read(f"SELECT question, about {asked}", fields)}
    return [Correction(questions[key], *rest) for key, *rest in rows]


def unclaimed(db: Database, fields: Sequence[str]) -> dict[bytes, dict[str, str]]:
    """By row and field, the values that the first version of the store kept without their question."""
    found: dict[bytes, dict[str, str]] = {}
    query = f"SELECT row, field, value FROM corrections WHERE field IN ({placeholders(len(fields))})"
    for key, field, value in db.read(query, fields):
        found.setdefault(key, {})[field] = value or ""
    return found


def _question(about: str) -> FieldQuestion:
    values = json.loads(about)
    return FieldQuestion(**{**values, "columns": tuple(values["columns"])})
