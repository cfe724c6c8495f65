"""`Evaluation`: the tables of scores, and the ways to draw them."""

from __future__ import annotations

from rig_nb_widgets.elements import View
from rig_nb_widgets.scores import plot_view, scores_view

from ..results.viewable import Viewable
from .report import scores_state
from .tables import Difference, ScoreTables

__all__ = ["Difference", "Evaluation"]


class Evaluation(ScoreTables, Viewable):
    """How each model did. A model with rows still pending has no accuracy, and is compared with none.

    `source` has the rows that were evaluated, and `source_columns` those of its columns that were sent.
    `frames` has each model's extraction, under the name "model" or "model · variant".

    With a judge, `criteria` has what it was asked, and `judge_spent_usd` what it cost in this run. `judged` is a
    frame of every answer that it read, with its verdicts and reasons.
    """

    def plot(self) -> View:
        """Accuracy against cost; or against latency, where costs do not tell the models apart."""
        self._need_scores()
        return plot_view(scores_state(self))

    def view(self) -> View:
        return scores_view(scores_state(self))

    def __repr__(self) -> str:
        return self.view().text
