"""CSV that is safe to open in a spreadsheet."""

from __future__ import annotations

import csv
import re
from pathlib import Path
from typing import TYPE_CHECKING

from rig_nb_providers.types.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

# Where the list separator is a semicolon, a spreadsheet also starts a cell after each of those.
_FORMULA = re.compile(r"""(^[\s"\x00-\x1f]*+|;[ "]*+)(?=[-=+@＝＋－＠])""")


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Write a new file, in which text that would be read as a formula has an apostrophe before it."""
    from pandas.api.types import is_datetime64_any_dtype, is_numeric_dtype

    safe = frame.copy(deep=False)
    for position, dtype in enumerate(frame.dtypes):
        if not (is_numeric_dtype(dtype) or is_datetime64_any_dtype(dtype)):
            safe.isetitem(
                position, frame.iloc[:, position].astype(object).map(_defuse, na_action="ignore").array
            )
    header = [_defuse(str(name)) for name in frame.columns]
    try:
        # Excel reads a file as UTF-8 only if it has a byte order mark.
        with path.open("x", encoding="utf-8-sig", errors="replace", newline="") as file:
            csv.writer(file).writerow(header)
            safe.to_csv(file, header=False, index=False, lineterminator="\r\n")
    except FileExistsError:
        raise InputError(f"{path} already exists. Choose another name.") from None
    except FileNotFoundError, NotADirectoryError:
        raise InputError(f"There is no folder {path.parent.resolve()}. Make it, or choose another.") from None
    except OSError as error:
        raise InputError(f"{path} could not be written ({error.strerror}). Choose another place.") from None


def _defuse(value: object) -> object:
    if isinstance(value, int | float):
        return value
    return _FORMULA.sub(
        lambda found: f";'{found[0][1:]}" if found[0][:1] == ";" else f"'{found[0]}", str(value)
    )
