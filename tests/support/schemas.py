"""Schemas with code of the user's own."""

import sqlite3

import pydantic


def schema_that_queries():
    """A connection that only this thread may use, and a schema whose validator fails until it has a table `known`."""
    connection = sqlite3.connect(":memory:")

    class Known(pydantic.BaseModel):
        n: int

        @pydantic.field_validator("n")
        @classmethod
        def look_up(cls, n):
            return n + connection.execute("SELECT count(*) FROM known").fetchone()[0]

    return connection, Known
