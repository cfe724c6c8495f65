"""Facts that outlast a conversation, and where they are kept."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

from ..store.database import database

DEFAULT_USER = "default"


@dataclass(frozen=True, slots=True)
class Fact:
    """`session` is "" for a fact about the user in every session. `handle` is unique within a scope."""

    user: str
    session: str
    handle: str
    text: str


class MemoryStorage(Protocol):
    """Where an agent's facts are kept. Any object with these three methods will do."""

    def facts(self, user: str) -> list[Fact]:
        """The user's facts in all scopes, oldest first."""

    def put(self, fact: Fact) -> None:
        """Add a fact, or replace the text of the one that has its scope and handle, in place."""

    def remove(self, fact: Fact) -> None: ...


class InMemoryStorage:
    """Facts that are kept off the disk, and last as long as this object."""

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
