"""Facts that outlast a conversation, and where they are kept."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from rig_nb_providers.types.errors import InputError

from ..store.database import database

if TYPE_CHECKING:
    import pandas as pd

DEFAULT_USER = "default"


@dataclass(frozen=True, slots=True)
class Fact:
    """`session` is "" for a fact about the user in every session. `handle` is unique within a scope."""

    user: str
    session: str
    handle: str
    text: str


class MemoryStorage(Protocol):
    def facts(self, user: str) -> list[Fact]:
        """The user's facts in all scopes, oldest first."""

    def put(self, fact: Fact) -> None:
        """Add a fact, or replace the text of the one that has its scope and handle, in place."""

    def remove(self, fact: Fact) -> None: ...


class InMemoryStorage:
    def __init__(self) -> None:
        self._facts: dict[tuple[str, str, str], Fact] = {}

    def facts(self, user: str) -> list[Fact]:
        return [fact for fact in self._facts.values() if fact.user == user]

    def put(self, fact: Fact) -> None:
        self._facts[fact.user, fact.session, fact.handle] = fact

    def remove(self, fact: Fact) -> None:
        self._facts.pop((fact.user, fact.session, fact.handle), None)


class SQLiteStorage:
    """Facts in the store, beside the answers."""

    def facts(self, user: str) -> list[Fact]:
        return [
            Fact(*row)
            for row in database().read("SELECT * FROM facts WHERE user = ? ORDER BY rowid", (user,))
        ]

    def put(self, fact: Fact) -> None:
        with database().changing() as connection:
            connection.execute(
                "INSERT INTO facts VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET text = excluded.text",
                (fact.user, fact.session, fact.handle, fact.text),
            )

    def remove(self, fact: Fact) -> None:
        with database().changing() as connection:
            connection.execute("PRAGMA secure_delete = ON")
            connection.execute(
                "DELETE FROM facts WHERE user = ? AND session = ? AND handle = ?",
                (fact.user, fact.session, fact.handle),
            )


def scope_name(name: object) -> str:
    """A user's or session's name as it is kept. Different names stay different."""
    return str(name).encode(errors="backslashreplace").decode()


def memories(user: str = DEFAULT_USER, *, storage: MemoryStorage | None = None) -> pd.DataFrame:
    """A user's remembered facts. `session` is missing for those that hold in every session."""
    import pandas as pd

    rows = [
        (fact.handle, fact.text, fact.session or None)
        for fact in (storage or SQLiteStorage()).facts(scope_name(user))
    ]
    return pd.DataFrame(rows, columns=["handle", "text", "session"], dtype="string")


def forget(
    *handles: str, everything: bool = False, user: str = DEFAULT_USER, storage: MemoryStorage | None = None
) -> int:
    """Remove the user's facts with these handles, or `everything`, and say how many went."""
    storage = storage or SQLiteStorage()
    facts = storage.facts(scope_name(user))
    for handle in set(handles) - {fact.handle for fact in facts}:
        raise InputError(f"No fact has the handle {handle!r}. `%rig memory` lists them.")
    doomed = [fact for fact in facts if everything or fact.handle in handles]
    for fact in doomed:
        storage.remove(fact)
    return len(doomed)
