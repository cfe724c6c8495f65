"""What a result frame says of itself, for a later review or step."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

from ..schemas import Field

if TYPE_CHECKING:
    import pandas as pd

ATTRIBUTE = "rig_nb"


@dataclass(frozen=True, slots=True, kw_only=True)
class Description:
    """`source` names the columns that were sent. `columns` and `hints` have each field's column and description.
    With `many`, a row repeats for each of its records. `added` names every column that the step added, and
    `earlier` describes the step before it.

    It is kept in `frame.attrs` as one JSON string, since pandas copies `attrs` deeply and parquet saves them.
    """

    source: list[str]
    fields: list[Field]
    columns: dict[str, str]
    hints: dict[str, str] = field(default_factory=dict)
    many: bool = False
    template: str = ""
    system: str = ""
    model: str = ""
    prefix: str | None = None
    added: list[str] = field(default_factory=list)
    earlier: Description | None = None

    @classmethod
    def of(cls, frame: pd.DataFrame) -> Description | None:
        try:
            return cls._read(json.loads(frame.attrs[ATTRIBUTE]))
        except KeyError, TypeError, ValueError:
            return None

    @classmethod
    def _read(cls, saved: dict[str, Any]) -> Description:
        if "columns" not in saved:  # frames saved by the first release have a list for each field
            saved["columns"] = {name: column for name, column, *_ in saved["fields"]}
            saved["fields"] = [{"name": n, "kind": k, "choices": c} for n, _, k, c in saved["fields"]]
        saved["fields"] = list(map(_field, saved["fields"]))
        saved["earlier"] = saved.get("earlier") and cls._read(saved["earlier"])
        return cls(**saved)

    def attach_to(self, frame: pd.DataFrame) -> None:
        frame.attrs = {**frame.attrs, ATTRIBUTE: json.dumps(asdict(self), default=str)}


def _field(saved: dict[str, Any]) -> Field:
    values: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value for name, value in saved.items()
    }
    values["items"] = tuple(map(_field, saved.get("items", ())))
    return Field(**values)
