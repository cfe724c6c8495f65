"""`Themes`: labels and their descriptions, with what they caught when they were tried."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from rig_nb_providers.types.errors import InputError
from rig_nb_widgets.elements import View
from rig_nb_widgets.themes import ThemeRow, themes_view

from ..hints import did_you_mean
from ..results.viewable import Viewable

OTHER = "(other)"
_EXAMPLES = 3


@dataclass(frozen=True, slots=True)
class Trial:
    """`texts` has the rows that a model sorted under each of `themes`, and under None those that fit none."""

    themes: dict[str, str]
    texts: dict[str | None, list[str]]

    @property
    def rows(self) -> int:
        return sum(map(len, self.texts.values()))

    def share(self, label: str | None) -> float:
        return len(self.texts[label]) / self.rows

    @property
    def other(self) -> float:
        return self.share(None)


class Themes(dict[str, str], Viewable):
    """A dict of label to description, which serves as a field's choices: ``{"topic": themes}``.

    Edit it as any dict, or with `rename` and `merge`. A notebook shows each theme with its share and examples.
    """

    def __init__(
        self,
        themes: Mapping[str, str],
        *,
        about: str = "",
        trial: Trial | None = None,
        notes: Sequence[str] = (),
    ) -> None:
        super().__init__(themes)
        self.about, self._trial, self._notes = about, trial, notes

    def rename(self, label: str, to: str) -> Themes:
        """A copy in which one theme has another label.

        Parameters
        ----------
        label, to : str
            The label now, and the new one.

        Returns
        -------
        Themes

        Examples
        --------
        >>> list(rig.Themes({"bills": "Charges and refunds."}).rename("bills", "billing"))
        ['billing']
        """
        return self.merge([label], to)

    def merge(self, labels: Sequence[str], to: str, description: str | None = None) -> Themes:
        """A copy in which several themes are one.

        Parameters
        ----------
        labels : list of str
            The themes to join.
        to : str
            The label of the joined theme, which may be one of them.
        description : str, optional
            By default, their descriptions one after another.

        Returns
        -------
        Themes

        Examples
        --------
        >>> themes = rig.Themes({"fees": "Charges.", "refunds": "Money back."})
        >>> dict(themes.merge(["fees", "refunds"], "billing"))
        {'billing': 'Charges.; Money back.'}
        """
        labels = [labels] if isinstance(labels, str) else list(dict.fromkeys(labels))
        for label in labels:
            if label not in self:
                raise InputError(f"There is no theme {label!r}.{did_you_mean(str(label), self)}")
        if not labels or not isinstance(to, str) or not to.strip():
            raise InputError('Name the themes and their new label: merge(["fees", "refunds"], "billing").')
        if to in self and to not in labels:
            raise InputError(
                f"There is already a theme {to!r}. To join them: merge({[*labels, to]}, {to!r})."
            )
        joined = description or "; ".join(filter(None, (self[label] for label in labels)))
        themes = dict((to, joined) if label in labels else (label, text) for label, text in self.items())
        trial = self._trial
        if trial and all(map(self._was_tried, labels)):
            kept = {label: text for label, text in trial.themes.items() if label not in labels}
            texts = {label: rows for label, rows in trial.texts.items() if label not in labels}
            caught = [text for label in labels for text in trial.texts[label]]
            trial = Trial({**kept, to: joined}, {**texts, to: texts.get(to, []) + caught})
        return Themes(themes, about=self.about, trial=trial, notes=self._notes)

    def to_frame(self) -> pd.DataFrame:
        """A row for each theme, the commonest first, and a last one for the rows that fit none.

        Returns
        -------
        DataFrame
            The columns `description`, `share` and `examples`. A theme that was edited after the trial has no share.

        Examples
        --------
        >>> list(rig.Themes({"billing": "Charges and refunds."}).to_frame().columns)
        ['description', 'share', 'examples']
        """
        rows = self._rows()
        return pd.DataFrame(
            [(row.description, math.nan if row.share is None else row.share, row.examples) for row in rows],
            pd.Index([row.label for row in rows], name="theme"),
            ["description", "share", "examples"],
        )

    def _was_tried(self, label: str) -> bool:
        return self._trial is not None and self._trial.themes.get(label) == self[label]

    def _row(self, label: str | None, description: str) -> ThemeRow:
        name, trial = OTHER if label is None else str(label), self._trial
        if trial is None or not (label is None or self._was_tried(label)):
            return ThemeRow(label=name, description=description)
        examples = list(dict.fromkeys(trial.texts[label]))[:_EXAMPLES]
        return ThemeRow(
            label=name,
            description=description,
            share=trial.share(label),
            examples=examples,
            other=label is None,
        )

    def _rows(self) -> list[ThemeRow]:
        rows = [self._row(label, str(description or "")) for label, description in self.items()]
        rows.sort(key=lambda row: -(row.share or 0))
        return [*rows, self._row(None, "Rows that fit no theme.")] if self._trial else rows

    def view(self) -> View:
        trial, notes = self._trial, list(self._notes)
        if trial and trial.themes != self:
            notes.insert(
                0, "Edited since the trial. To try them again: `rig.themes(texts, start=themes, rounds=1)`."
            )
        return themes_view(self.about, self._rows(), trial.rows if trial else 0, notes)
