"""Finding a frame's columns by the names that people type."""

from __future__ import annotations

import unicodedata
from typing import TYPE_CHECKING, Any

from rig_nb_providers.types.errors import InputError

from ..hints import did_you_mean, listed
from ..inputs.values import cell_text

if TYPE_CHECKING:
    import pandas as pd

_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b"))


def label_text(label: Any) -> str:
    """A column's label as text. The levels of a MultiIndex are joined by dots."""
    return ".".join(filter(None, map(cell_text, label))) if isinstance(label, tuple) else cell_text(label)


def tidy(name: str) -> str:
    """A name without the differences that nobody can see."""
    return " ".join(unicodedata.normalize("NFKC", name).translate(_INVISIBLE).split())


def _plain(name: str) -> str:
    return name.casefold().replace(" ", "_")


class Columns:
    def __init__(self, frame: pd.DataFrame) -> None:
        self._exact = [label_text(label) for label in frame.columns]
        self.names = [tidy(name) for name in self._exact]
        self._positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.names):
            self._positions.setdefault(name, []).append(position)

    def __contains__(self, label: Any) -> bool:
        return tidy(label_text(label)) in self._positions

    def position(self, label: Any) -> int:
        name = label_text(label)
        if name not in self:
            raise InputError(f"There is no column {name!r}.{self.advice(name)}")
        alike = self._positions[tidy(name)]
        found = [position for position in alike if self._exact[position] == name] or alike
        if len(found) > 1:
            raise InputError(
                f"The frame has {len(found)} columns named {tidy(name)!r}. Rename or drop all but one."
            )
        return found[0]

    def near(self, name: str) -> str | None:
        """The only column whose name differs from this in case, or in spaces for underscores."""
        found = [each for each in self.names if _plain(each) == _plain(tidy(name))]
        return found[0] if len(found) == 1 else None

    def advice(self, name: str = "") -> str:
        """What to append to a message about a name that is not a column."""
        if len(self._exact) == 1 and (separators := [mark for mark in ";\t|" if mark in self._exact[0]]):
            return f" The only column is {listed(self.names)}; read the file with sep={separators[0]!r}."
        return f"{did_you_mean(name, self.names) if name else ''} The columns are: {listed(self.names)}."
