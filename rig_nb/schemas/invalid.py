"""The error for an answer that does not fit its schema."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from rig_nb_providers.types.errors import RigError

from ..hints import clipped

Location = Sequence[str | int]


class InvalidAnswer(RigError, ValueError):
    """An answer does not fit its schema. The message is short enough to send back to the model."""

    @classmethod
    def at(cls, problems: Iterable[tuple[Location, str]]) -> InvalidAnswer:
        """The first few problems, each after the place where it was found."""
        lines = [
            (f"{clipped('.'.join(map(str, where)))}: " if where else "") + clipped(problem, 300).rstrip(".")
            for where, problem in list(problems)[:5]
        ]
        return cls("; ".join(lines) + ".")
