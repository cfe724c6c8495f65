"""A label's true share of all rows, from the model's answers on all of them and true labels on a random few.

The rows are split by whether the model gave the label, and the true rate in each part is estimated from its
labelled rows (post-stratification, a form of prediction-powered inference). The parts' Wilson intervals are
joined by Zou and Donner's method of variance estimates recovery.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from .statistics import wilson

# Wilson's lower limit is too high for so few hits. These are Poisson limits on the expected number of them.
_FEW_HITS = {1: 0.051, 2: 0.355, 3: 0.818}


class Stratum(NamedTuple):
    """Of these `rows`, some are `labelled`, and `hits` of those truly have the label. `guess` is the model's rate."""

    rows: int
    labelled: float
    hits: float
    guess: float

    @property
    def rate(self) -> float:
        return self.hits / self.labelled if self.labelled else self.guess

    def interval(self) -> tuple[float, float]:
        if not self.labelled:
            return 0.0, 1.0
        rate, unseen = self.rate, self.rows - self.labelled
        if unseen <= 0:
            return rate, rate
        low, high = wilson(rate, self.labelled)
        if self.hits in _FEW_HITS:
            low = min(low, _FEW_HITS[int(self.hits)] / self.labelled)
        if (misses := self.labelled - self.hits) in _FEW_HITS:
            high = max(high, 1 - _FEW_HITS[int(misses)] / self.labelled)
        # Only the rows without a label are in doubt. A forecast may have labelled less than one whole row.
        shrink = math.sqrt(unseen / max(self.rows - 1, unseen))
        return rate - (rate - low) * shrink, rate + (high - rate) * shrink


class Share(NamedTuple):
    share: float
    low: float
    high: float


def estimate(strata: Sequence[Stratum]) -> Share:
    """The share and its 95% interval."""
    total = sum(stratum.rows for stratum in strata)
    share = below = above = 0.0
    for stratum in strata:
        weight, rate, (low, high) = stratum.rows / total, stratum.rate, stratum.interval()
        share += weight * rate
        below += (weight * (rate - low)) ** 2
        above += (weight * (high - rate)) ** 2
    return Share(share, max(share - math.sqrt(below), 0.0), min(share + math.sqrt(above), 1.0))


def labels_needed(strata: Sequence[Stratum], width: float) -> int:
    """How many labels in all would narrow the interval to `width`, if the rates so far hold."""
    total = sum(stratum.rows for stratum in strata)
    enough, too_few = total, int(sum(stratum.labelled for stratum in strata))
    if (now := estimate(strata)).high - now.low <= width:
        return too_few
    while enough - too_few > 1:
        size = (enough + too_few) // 2
        grown = [
            s._replace(labelled=s.rows * size / total, hits=s.rate * s.rows * size / total) for s in strata
        ]
        then = estimate(grown)
        enough, too_few = (size, too_few) if then.high - then.low <= width else (enough, size)
    return enough
