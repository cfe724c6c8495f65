"""A DataFrame as a table. Only the rows on show are read, so its length hardly matters."""

from __future__ import annotations

import reprlib
from collections.abc import Collection
from datetime import datetime, time
from typing import TYPE_CHECKING, Any

from . import elements as el
from .elements import Tone, View
from .wording import clean, clip, count, dotted, lines, one_line

if TYPE_CHECKING:
    import pandas as pd

_STATUS = "rig_status"
_TONES: dict[str, Tone] = {"failed": "error", "pending": "warning"}
_MAX_COLUMNS = 30
_EXTRA_FAILURES = 5
_SHORT_CHARS = 24

_brief = reprlib.Repr()
_brief.maxlevel, _brief.maxlist, _brief.maxdict, _brief.maxstring, _brief.maxother = 3, 12, 12, 80, 80


def frame_view(
    frame: pd.DataFrame,
    *,
    max_rows: int = 10,
    max_chars: int = 160,
    index: bool = True,
    hidden: Collection[int] = (),
) -> View:
    """The first and last rows, and the first few of those between them whose `rig_status` is "failed".

    `hidden` has the positions of columns to leave out.
    """
    from pandas.api.types import is_bool_dtype, is_numeric_dtype

    wanted = [column for column in range(frame.shape[1]) if column not in hidden]
    rows, columns = _ends(len(frame), max_rows), [wanted[at] for at in _ends(len(wanted), _MAX_COLUMNS)]
    names = list(frame.columns)
    tones: dict[int, Tone | None] = {}
    failures = 0
    if _STATUS in names:
        status = frame.iloc[:, names.index(_STATUS)]
        failed = status.isin(["failed"]).to_numpy(dtype=bool).nonzero()[0]
        failures = len(failed)
        rows = sorted({*rows, *failed[:_EXTRA_FAILURES].tolist()})
        tones = {row: _TONES.get(str(status.iloc[row])) for row in rows}

    part = frame.iloc[rows, columns]
    header = [cell_text(name, max_chars) or "" for name in part.columns]
    numeric = [is_numeric_dtype(dtype) and not is_bool_dtype(dtype) for dtype in part.dtypes]
    if index:
        header.insert(0, ", ".join(str(name) for name in part.index.names if name is not None))
        numeric.insert(0, False)

    body: list[list[str | None]] = []
    row_tones: list[Tone | None] = []
    previous = -1
    above: list[str | None] = []
    for row, values in zip(rows, part.itertuples(name=None), strict=True):
        if row > previous + 1:
            body.append(["⋮"] * len(header))
            row_tones.append(None)
        texts = [cell_text(value, max_chars) for value in values]
        # The records of one row share its label and its text, which need not be read again for each.
        again = row == previous + 1 and texts[:1] == above[:1]
        shown = [_shortened(text) if again and text == above[at] else text for at, text in enumerate(texts)]
        body.append(shown[0 if index else 1 :])
        above = texts
        row_tones.append(tones.get(row))
        previous = row

    caption = dotted(
        f"{count(len(frame), 'row')} × {count(len(names), 'column')}",
        f"{failures:,} failed" if failures else "",
        f"{len(rows):,} rows shown" if len(rows) < len(frame) else "",
        f"{count(len(columns), 'column')} shown" if len(columns) < len(names) else "",
    )
    cells = ([_cell(text, quiet=index and i == 0) for i, text in enumerate(row)] for row in body)
    html = el.join([el.table(header, cells, numeric=numeric, tones=row_tones), el.muted(caption)])
    plain = [[_plain(text) for text in header], *([_plain(text) for text in row] for row in body)]
    return View(html, lines(el.text_table(plain), caption))


def cell_text(value: Any, limit: int) -> str | None:
    """A value as a short text, or None if it is missing."""
    import numpy as np
    import pandas as pd

    if pd.isna(value) is True:
        return None
    if isinstance(value, np.ndarray):
        value = value[: _brief.maxlist + 1].tolist() if value.ndim else value.item()
    if isinstance(value, tuple):  # a label of a multi-level index
        return clip(", ".join(cell_text(item, limit) or "–" for item in value[:limit]), limit)
    if isinstance(value, float | np.floating):
        return f"{value:.6g}" if abs(float(value)) < 1000 else f"{value:.12g}"
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d}" if value.time() == time() else value.isoformat(" ", "seconds")
    return clip(_brief.repr(value) if isinstance(value, list | dict | set | bytes) else str(value), limit)


def _ends(length: int, limit: int) -> list[int]:
    if length <= limit:
        return list(range(length))
    return [*range(limit - limit // 2), *range(length - limit // 2, length)]


def _shortened(text: str | None) -> str | None:
    return text and one_line(text, _SHORT_CHARS)


def _plain(text: str | None) -> str:
    return "–" if text is None else one_line(clean(text), 40)


def _cell(text: str | None, *, quiet: bool) -> str:
    if text is None or text == "⋮":
        return el.tag("span", text or "–", style="opacity:0.45")
    if len(text) > _SHORT_CHARS:
        return el.tag("div", text, style="min-width:180px;max-width:420px;overflow-wrap:break-word")
    return el.tag("span", text, style="white-space:nowrap" + (";opacity:0.65" if quiet else ""))
