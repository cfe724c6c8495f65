"""The two errors that messages and other values raise. `errors`, which depends on those values, has the rest."""

from __future__ import annotations

from typing import Any


class RigError(Exception):
    """A failure whose message is written for the user. `run` is what an agent had done by then."""

    run: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        # Subclasses take keyword arguments, which the default pickling of exceptions cannot supply.
        return type(self).__new__, (type(self), *self.args), self.__dict__


class InputError(RigError, ValueError):
    """Something that the caller gave cannot be used."""
