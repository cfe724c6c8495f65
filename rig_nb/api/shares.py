"""`rig.shares`: how common each label is, corrected for the model's mistakes."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from rig_nb_providers.types.errors import InputError
from rig_nb_widgets.wording import count

from ..evaluation.shares import UNLABELLED, Shares, corrected_shares
from ..extraction.description import Description
from ..frames.columns import Columns
from ..frames.convert import as_frame
from ..frames.parsing import CellParser
from ..hints import clipped
from ..inputs.values import cell_text
from ..runtime.public import public
from ..schemas import Field

MAX_LABELS = 1000


@public
def shares(
    data: Any, column: Hashable, *, truth: Any, by: Hashable | Sequence[Hashable] | None = None
) -> Shares:
    """Estimate each label's true share of the rows, with a 95% interval.

    Counting a model's answers is biased wherever the model leans one way. True labels on a random sample of the
    rows measure that lean, and correct it.

    Parameters
    ----------
    data : DataFrame
        All the rows, with the model's labels, such as what `rig.extract` returned.
    column : str
        The column of the model's labels.
    truth : str or review panel
        A column of true labels that is blank where a row has none, or `rig.review(data, sample=...)`. The
        labelled rows must have been drawn at random.
    by : str or list of str, optional
        Columns to group the rows by. The shares then add up to 1 within each group.

    Returns
    -------
    Shares
        A DataFrame with a row for each label, and the columns `counted`, `share`, `low` and `high`. A notebook
        shows it as a chart.

    Examples
    --------
    >>> rows = pd.DataFrame({"mood": ["good", "bad"] * 50, "true": ["good", "bad"] * 20 + [None] * 60})
    >>> rig.shares(rows, "mood", truth="true")["share"].tolist()
    [0.5, 0.5]
    """
    frame = as_frame(data)
    columns, description = Columns(frame), Description.of(frame)
    if description and description.many:
        raise InputError(
            "The records of one text are not independent, so shares needs one row for each text."
        )
    answers = frame.iloc[:, columns.position(column)]
    field = _field(answers, column)
    given, note = _true_labels(frame, column, truth)
    # A column of plain text does not list its labels, so a true one may be one that the model never gave.
    allow_new = field.kind == "choice" and not isinstance(answers.dtype, pd.CategoricalDtype)
    said, true = _read(field, answers), _read(field, given, allow_new=allow_new).set_axis(given.index)
    true = true.dropna() if note else true  # in a panel, a blank says that no label applies
    status = f"{(description and description.prefix) or ''}rig_status"
    kept = np.ones(len(frame), bool)
    if status in columns:
        kept = (frame.iloc[:, columns.position(status)] != "empty").to_numpy(bool, na_value=True)
    labelled = true.index[kept[true.index]]
    if labelled.empty:
        raise InputError(
            "No row has a true label yet. Label some with rig.review(data, sample=200, blind=True)."
        )

    codes, labels = pd.factorize(pd.concat([said[kept], true[labelled]]), use_na_sentinel=False)
    rows = int(kept.sum())
    true_codes = np.full(len(frame), UNLABELLED)
    true_codes[labelled] = codes[rows:]
    # The commonest come first, and a choice that nobody gave is still listed.
    order = np.argsort(-np.bincount(codes[:rows], minlength=len(labels)), kind="stable")
    ranked = [None if pd.isna(label) else label for label in labels[order]]
    ranked += [choice for choice in field.choices if choice not in ranked]
    rank = np.append(np.argsort(order), UNLABELLED)
    names = [] if by is None else list(by) if isinstance(by, list) else [by]
    groups = frame.iloc[kept, [columns.position(name) for name in names]] if names else None
    notes = [f"{count(rows, 'row')}, corrected with {count(len(labelled), 'true label')}. {note}".strip()]
    return corrected_shares(ranked, rank[codes[:rows]], rank[true_codes[kept]], groups, column, notes)


def _field(answers: pd.Series[Any], column: Hashable) -> Field:
    """The kind of value that the column holds, by which true labels are read."""
    if isinstance(answers.dtype, pd.CategoricalDtype):
        return Field(name=str(column), kind="choice", choices=tuple(answers.cat.categories))
    kind = pd.api.types.infer_dtype(answers)
    if kind not in ("string", "boolean", "integer", "floating", "empty") or answers.nunique() > MAX_LABELS:
        raise InputError(f"{column} does not hold one label a row. shares takes up to {MAX_LABELS:,} labels.")
    if kind == "string":
        return Field(name=str(column), kind="choice", choices=tuple(answers.dropna().unique()))
    return Field(name=str(column), kind="bool" if kind == "boolean" else "float")


def _read(field: Field, cells: pd.Series[Any], *, allow_new: bool = False) -> pd.Series[Any]:
    """Each cell's label, or None for a blank."""
    codes, distinct = pd.factorize(cells)
    parser, values = CellParser(field, distinct), []
    for cell in distinct:
        try:
            values.append(cell if cell in field.choices and cell_text(cell).strip() else parser.parse(cell))
        except ValueError as error:
            text = cell_text(cell).strip()
            if not allow_new:
                raise InputError(f"{clipped(text)!r} in {cells.name} is {error}. Correct it.") from None
            values.append(text)
    return pd.Series(np.array([*values, None], object)[codes], dtype=object)


def _true_labels(frame: pd.DataFrame, column: Hashable, truth: Any) -> tuple[pd.Series[Any], str]:
    """The true labels by the positions of their rows, and what the reader should know of them."""
    if hasattr(type(truth), "random_labels"):
        given = truth.random_labels(column)
        if not truth.corrected.index.equals(frame.index):
            raise InputError(
                "This panel is of other rows. Give shares the same frame that was given to rig.review."
            )
        return given, ""
    if not pd.api.types.is_hashable(truth) or truth is None:
        raise InputError(f"truth is a column's name or a review panel, not {type(truth).__name__}.")
    labels = frame.iloc[:, Columns(frame).position(truth)].reset_index(drop=True)
    return labels, f"The intervals hold only if the rows with a label in {truth!r} were drawn at random."
