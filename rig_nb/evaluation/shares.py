"""`Shares`: how common each label is, as counted and as corrected."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rig_nb_providers.types.errors import InputError
from rig_nb_widgets import elements as el
from rig_nb_widgets.elements import View
from rig_nb_widgets.shares import ShareRow, shares_view
from rig_nb_widgets.wording import count

from ..inputs.arguments import is_number
from ..inputs.values import cell_text
from .share_estimates import Stratum, estimate, labels_needed

UNLABELLED = -1
type Codes = NDArray[np.intp]


class Shares(pd.DataFrame):
    """A row for each label, with the columns `counted`, `share`, `low` and `high`.

    `counted` is the share of rows that the model gave the label. `share` is that share corrected by the true
    labels, and `low` and `high` are the ends of its 95% interval. Any selection from it is a plain DataFrame.
    """

    _metadata: ClassVar[list[str]] = ["_strata", "_notes"]
    _strata: list[tuple[float, list[Stratum]]]  # of each row: its group's part of all rows, and its strata
    _notes: list[str]

    def labels_needed(self, margin: float) -> int:
        """How many more rows to label at random, for every interval to reach about `margin` either way.

        Parameters
        ----------
        margin : float
            Half the width of the widest interval, as a share: 0.02 is two points.

        Returns
        -------
        int
            An estimate, which takes the model's rates of error to be those seen so far.

        Examples
        --------
        >>> rows = pd.DataFrame({"mood": ["good", "bad"] * 500, "true": ["good", "bad"] * 20 + [None] * 960})
        >>> rig.shares(rows, "mood", truth="true").labels_needed(0.02) > 0
        True
        """
        if not is_number(margin) or not 0 < margin < 1:
            raise InputError(
                f"margin is a share between 0 and 1, such as 0.02 for two points; not {margin!r}."
            )
        more = [
            (labels_needed(strata, 2 * margin) - sum(stratum.labelled for stratum in strata)) / part
            for part, strata in self._strata
        ]
        left = {(part, sum(s.rows - s.labelled for s in strata)) for part, strata in self._strata}
        return round(min(max(more), max(unlabelled / part for part, unlabelled in left)))

    def plot(self) -> View:  # type: ignore[override]
        """Each label's counted share against its corrected one, with the interval.

        Returns
        -------
        View
            The chart, which a notebook shows.

        Examples
        --------
        >>> rows = pd.DataFrame({"mood": ["good", "bad"] * 50, "true": ["good", "bad"] * 20 + [None] * 60})
        >>> chart = rig.shares(rows, "mood", truth="true").plot()
        """
        grouped = self.index.nlevels > 1
        rows = [
            ShareRow(
                group=" · ".join(map(cell_text, key[:-1])) if grouped else "",
                label=cell_text(key[-1] if grouped else key) or "(no value)",
                counted=counted,
                share=None if pd.isna(share) else share,
                low=low,
                high=high,
            )
            for key, counted, share, low, high in self[["counted", "share", "low", "high"]].itertuples()
        ]
        return shares_view(rows, [*self._notes, *self._advice()])

    def _advice(self) -> list[str]:
        widest = float((self["high"] - self["low"]).max()) / 2
        margin = next((step for step in (0.1, 0.05, 0.03, 0.02, 0.01, 0.005) if step < widest * 0.8), None)
        if margin is None:
            return []
        more = count(self.labels_needed(margin), "more label")
        return [
            f"The widest interval is ±{widest * 100:.1f} points. About {more} would bring it to ±{margin * 100:g}."
        ]

    def _repr_html_(self) -> str | None:
        as_made = list(self.columns) == ["counted", "share", "low", "high"] and hasattr(self, "_strata")
        return el.page(self.plot().html) if as_made else pd.DataFrame(self)._repr_html_()  # type: ignore[operator]


def corrected_shares(
    labels: Sequence[Any],
    said: Codes,
    true: Codes,
    groups: pd.DataFrame | None,
    name: Hashable,
    notes: list[str],
) -> Shares:
    """`said` and `true` are positions in `labels`, for each row. A row with no true label is UNLABELLED."""
    parts: dict[Any, Any] = {(): np.arange(len(said))}
    if groups is not None:
        parts = groups.groupby(list(groups.columns), dropna=False, observed=True).indices
    keys, figures, all_strata = [], [], []
    for group, rows in parts.items():
        strata = _strata(said[rows], true[rows], len(labels))
        found = list(map(estimate, strata))
        total = sum(each.share for each in found) if (true[rows] != UNLABELLED).any() else np.nan
        for label, own, each in zip(labels, strata, found, strict=True):
            share = each.share / total  # each was estimated alone, so they add up to only about 1
            keys.append((*(group if isinstance(group, tuple) else [group]), label))
            figures.append(
                (own[0].rows / len(rows), share, np.fmin(each.low, share), np.fmax(each.high, share))
            )
            all_strata.append((len(rows) / len(said), own))
    names = [name] if groups is None else [*groups.columns, name]
    index = pd.MultiIndex.from_tuples(keys, names=names) if len(names) > 1 else pd.Index(labels, name=name)
    shares = Shares(figures, index, ["counted", "share", "low", "high"])
    shares._strata, shares._notes = all_strata, notes
    return shares


def _strata(said: Codes, true: Codes, labels: int) -> list[list[Stratum]]:
    """For each label, the rows that the model gave it and all the others."""
    known = true != UNLABELLED
    given, checked, truly, rightly = (
        np.bincount(codes, minlength=labels).tolist()
        for codes in (said, said[known], true[known], said[known & (said == true)])
    )
    rows, labelled = len(said), int(known.sum())
    return [
        [
            Stratum(rows=given[code], labelled=checked[code], hits=rightly[code], guess=1),
            Stratum(
                rows=rows - given[code],
                labelled=labelled - checked[code],
                hits=truly[code] - rightly[code],
                guess=0,
            ),
        ]
        for code in range(labels)
    ]
