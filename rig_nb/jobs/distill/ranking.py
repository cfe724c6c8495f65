"""Which open texts the model should see first, and the cheapest audit that the rest are likely to pass.

All of this rests on the classifier's own estimates. They decide what a job costs, never whether its bound holds.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import audit, lots
from .classifier import Guesses

RARE_BELOW = 0.1
UNAUDITABLE_BELOW = 0.01  # in a long tail of labels, checking each would cost more than the classifier saves
MAY_MISS = 0.1  # of a rare label's rows
AIM_TO_MISS = 0.03
EXPLORED = 0.2  # of a round
MAX_AUDIT = 20_000
MAX_AUDIT_FOR_RARE = 4_000


class RareLabel(NamedTuple):
    field: int
    label: int
    rows: float  # as estimated


class Prospect(NamedTuple):
    """An audit's size in rows, and how many doubtful texts it is likely to send to the model."""

    sample: int
    to_ask: int


class Ranking:
    """Open texts from the most doubtful to the least. `doubt` is the chance that each guess is wrong.

    They may be a random part of the open texts, in which each stands for `scale`. `answered` has, for each
    field, the rows that the model has given each label. `allowed` is the most rows that may be wrong.
    """

    def __init__(
        self,
        texts: NDArray[np.intp],
        guesses: Guesses,
        doubt: NDArray[np.float64],
        counts: NDArray[np.int64],
        *,
        scale: float,
        answered: list[NDArray[np.float64]],
        allowed: int,
    ) -> None:
        self._scale, self.allowed = scale, allowed
        self.rare = _rare_labels(guesses, counts * scale, answered)
        errors = (1 - np.prod(1 - doubt, axis=1)) * counts
        # A miss takes more of a rare label's allowance than an error takes of the whole job's.
        misses = [
            counts * doubt[:, rare.field] * (guesses.runner_up[:, rare.field] == rare.label)
            for rare in self.rare
        ]
        shares = [each / _aim(rare) for each, rare in zip(misses, self.rare, strict=True)]
        urgency = sum(shares, errors / max(allowed, 1))
        order = np.argsort(-urgency, kind="stable")
        self._urgency, self.margins = urgency[order], guesses.margin[order]
        self.texts, self.labels, self.counts = texts[order], guesses.label[order], counts[order]
        self._errors, self._misses = (
            self._from_each_rank(errors[order]),
            [self._from_each_rank(each[order]) for each in misses],
        )

    def next_round(self, size: int, hashes: lots.Hashes) -> NDArray[np.intp]:
        """The ranks to ask about: the first, and a few drawn from the rest, which test the estimates."""
        first = round(size * (1 - EXPLORED))
        others = lots.draw(
            hashes[self.texts[first:]], size - first, lots.EXPLORING, np.sqrt(self._urgency[first:])
        )
        return np.concatenate([np.arange(first), first + others])

    def prospect(self, risk: float) -> Prospect:
        """The audit that is likely to take the fewest requests, its own and those for doubtful texts."""
        rows = round(self.counts.sum() * self._scale)
        least, rare_cut = 1, 0
        for rare, misses in zip(self.rare, self._misses, strict=True):
            # A sample of this size would hardly ever be free of misses, if too many were missed.
            needed = -math.log(audit.RISK) * rows / max(rare.rows * MAY_MISS, 1)
            least = max(least, min(math.ceil(needed), rows // 4, MAX_AUDIT_FOR_RARE))
            rare_cut = max(rare_cut, self._cut(misses, _aim(rare)))
        options = []
        for sample in np.unique(
            np.geomspace(least, max(least, min(rows, MAX_AUDIT)), 50).astype(int)
        ).tolist():
            most = audit.tolerated(rows, self.allowed, sample, risk)
            if most < 0:
                continue
            # So many errors in all would pass about two audits in three.
            passing = (most + 0.4 - 0.45 * math.sqrt(most)) * rows / sample
            options.append(Prospect(sample, max(self._cut(self._errors, passing), rare_cut)))
            if sample > min(map(sum, options)):
                break
        return min(options, key=sum, default=Prospect(rows, 0))

    def _from_each_rank(self, expected: NDArray[np.floating]) -> NDArray[np.float64]:
        return np.cumsum(expected[::-1], dtype=np.float64)[::-1] * self._scale

    def _cut(self, remaining: NDArray[np.float64], most: float) -> int:
        return round(np.count_nonzero(remaining > most) * self._scale)


def _aim(rare: RareLabel) -> float:
    return max(rare.rows * AIM_TO_MISS, 1)


def _rare_labels(
    guesses: Guesses, rows: NDArray[np.floating], answered: list[NDArray[np.float64]]
) -> list[RareLabel]:
    """Labels so rare that the job could reach its target while missing most of their rows."""
    found = []
    for field, known in enumerate(answered):
        totals = known + np.bincount(guesses.label[:, field], rows, len(known))
        shares = totals / totals.sum()
        rare = shares < min(RARE_BELOW, 0.25 / len(shares))
        if len(shares) > 2:
            rare &= shares >= UNAUDITABLE_BELOW
        found += [RareLabel(field, label, totals[label]) for label in np.flatnonzero(rare).tolist()]
    return found
