"""Looking after the stored answers: `rig.cache.info()`, `clear`, `export` and `load`."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from rig_nb_providers.types.errors import InputError

from ..errors import StoreError
from ..runtime import processes, settings
from ..runtime.bridge import Work, wait
from ..runtime.public import public
from ..store import answers
from ..store.database import database
from ..store.format import connect, connect_to_copy
from ..store.identity import KEY_NOTES
from ..store.keys import KEY_BYTES
from ..store.rows import TEXT_COLUMNS, insert, placeholders
from .runs import When, moment

_KEYS_AT_ONCE = 10_000
_KEY_NOTES = f"SELECT * FROM notes WHERE kind IN ({placeholders(len(KEY_NOTES))})"


@dataclass(frozen=True, slots=True)
class CacheInfo:
    """`path` is None when nothing is kept on disk."""

    path: Path | None
    size_bytes: int
    answers: int
    by_model: dict[str, int]


@public
def info() -> CacheInfo:
    """The store's place and size, and the number of answers in it.

    Returns
    -------
    CacheInfo
        It has `path`, `size_bytes`, `answers` and `by_model`.

    Examples
    --------
    >>> run = rig.prompt("What is a p-value?", model="gpt-6-luna")
    >>> rig.cache.info().by_model
    {'openai/gpt-6-luna': 1}
    """
    db = database()
    db.flush()
    by_model = {
        row[0]: row[1]
        for row in db.read(
            "SELECT model, count(*) FROM answers WHERE finish_reason != 'failed' GROUP BY model"
        )
    }
    return CacheInfo(db.path, db.path.stat().st_size if db.path else 0, sum(by_model.values()), by_model)


@public
def clear(*, older_than: When | None = None, model: str | None = None, log: bool = False) -> int:
    """Remove stored answers. With no arguments, all of them go.

    Parameters
    ----------
    older_than : str, timedelta or date, optional
        Remove only answers from before this time: a span such as "30d", or a date.
    model : str, optional
        Remove only this model's answers.
    log : bool, default False
        Remove the same runs from the run log too.

    Returns
    -------
    int
        The number of answers removed.

    Examples
    --------
    >>> removed = rig.cache.clear(older_than="30d", model="gpt-6-luna")
    """
    before = float("inf") if older_than in (None, "all") else moment(older_than)
    if model is not None and model not in info().by_model:
        model = settings.resolve(model).id
    values, of_model = (before, model), "model = coalesce(?, model)"
    db = database()
    with db.changing() as connection:
        connection.execute("BEGIN IMMEDIATE")
        removed = connection.execute(f"DELETE FROM answers WHERE created < ? AND {of_model}", values).rowcount
        _clear_log(connection, f"time < ? AND {of_model}", values, whole_rows=log)
        # A batch's reply that no job has taken yet is an answer that is paid for, so it goes only as one.
        of_these = f"SELECT name FROM batches WHERE json_extract(record, '$.created') < ? AND {of_model}"
        connection.execute(
            f"DELETE FROM batch_requests WHERE delivered NOTNULL OR (status NOTNULL AND batch IN ({of_these}))",
            values,
        )
        connection.execute("DELETE FROM samples WHERE NOT EXISTS (SELECT * FROM answers)")
        if model is None:
            kept = f"kind NOT IN ({placeholders(len(KEY_NOTES))}) AND kind NOT LIKE 'spending %'"
            connection.execute(f"DELETE FROM notes WHERE saved < ? AND {kept}", (before, *KEY_NOTES))
    with db.changing() as connection:
        connection.execute("VACUUM")
    return removed


def _clear_log(
    connection: sqlite3.Connection, where: str, values: tuple[Any, ...], *, whole_rows: bool
) -> None:
    """Take the text out of these runs, which keep their counts and costs unless the `whole_rows` go."""
    of_these = f"run IN (SELECT run FROM runs WHERE {where})"
    if whole_rows:
        connection.execute(f"DELETE FROM ledger WHERE {of_these}", values)
        connection.execute(f"DELETE FROM turns WHERE {of_these}", values)
        connection.execute(f"DELETE FROM runs WHERE {where}", values)
    else:
        connection.execute(
            f"UPDATE turns SET reasoning = '', text = '', tool_calls = NULL WHERE {of_these}", values
        )
        connection.execute(
            f"UPDATE runs SET error = NULL, system = NULL, prompt = '', text = '' WHERE {where}", values
        )
    in_use = " UNION ".join(
        f"SELECT {name} FROM {table} WHERE typeof({name}) = 'blob'"
        for table, names in TEXT_COLUMNS.items()
        for name in names
    )
    connection.execute(f"DELETE FROM texts WHERE digest NOT IN ({in_use})")


@public
def export(path: str | os.PathLike[str]) -> int:
    """Save the answers that this kernel made or replayed, so that the notebook can run elsewhere for free.

    Parameters
    ----------
    path : str or Path
        The file to write. If it is an earlier export, the answers are added to it.

    Returns
    -------
    int
        The number of answers saved.

    Examples
    --------
    >>> run = rig.prompt("What is a p-value?")
    >>> rig.cache.export("answers.sqlite")
    1
    """
    db, used, count = database(), bytes(answers.used_keys), 0
    keys = sorted({used[start : start + KEY_BYTES] for start in range(0, len(used), KEY_BYTES)})
    db.flush()
    with _other_store(path, create=True) as target, target:
        target.execute("BEGIN IMMEDIATE")
        insert(target, "notes", db.read(_KEY_NOTES, KEY_NOTES))
        insert(target, "samples", db.read("SELECT * FROM samples WHERE family = ?", (processes.family(),)))
        for start in range(0, len(keys), _KEYS_AT_ONCE):
            rows = wait(Work(partial(answers.load, db, keys[start : start + _KEYS_AT_ONCE])))
            insert(target, "answers", list(rows.values()))
            count += len(rows)
    return count


@public
def load(path: str | os.PathLike[str]) -> int:
    """Import answers that `rig.cache.export` saved.

    They replace your answers to the same requests, as the notebook's later turns would not replay otherwise.

    Parameters
    ----------
    path : str or Path
        The exported file.

    Returns
    -------
    int
        The number of answers in the file.

    Examples
    --------
    >>> run = rig.prompt("What is a p-value?")
    >>> saved = rig.cache.export("answers.sqlite")
    >>> rig.cache.load("answers.sqlite")
    1
    """
    count = 0
    with _other_store(path, create=False) as source:
        with database().changing() as connection:
            connection.executemany(
                "INSERT OR IGNORE INTO notes VALUES (?, ?, ?, ?)", source.execute(_KEY_NOTES, KEY_NOTES)
            )
            insert(connection, "samples", source.execute("SELECT * FROM samples").fetchall())
        database().known.clear()
        cursor = source.execute("SELECT * FROM answers")
        while rows := cursor.fetchmany(_KEYS_AT_ONCE):
            with database().changing() as connection:
                connection.execute("BEGIN IMMEDIATE")
                insert(connection, "answers", rows)
            count += len(rows)
    return count


@contextmanager
def _other_store(path: str | os.PathLike[str], *, create: bool) -> Iterator[sqlite3.Connection]:
    file, own = Path(path).expanduser(), database().path
    if not create and not file.is_file():
        raise InputError(f"There is no file {file}.")
    if own and file.exists() and file.samefile(own):
        raise InputError(f"{file} is the store itself. Name another file.")
    try:
        with closing(connect(file) if create else connect_to_copy(file)) as connection:
            yield connection
    except (OSError, sqlite3.Error, StoreError) as error:
        raise StoreError(f"{file} cannot be {'written' if create else 'imported'}: {error}.") from None
