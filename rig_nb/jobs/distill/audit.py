"""The exact test behind a distilled job's bound.

The classifier is frozen, and the rows that it could fill are ranked from the most doubtful to the least. The
model then answers a random sample of them. The count of disagreements in the sample is hypergeometric, which
gives an upper bound on the count among all those rows.

If the sample shows too many, the most doubtful rows go to the model, down to a cut past which it shows few
enough. Choosing the cut after seeing the sample costs no confidence, because the sets past the cuts are nested:
if any set with too many errors passes, so does the smallest such set, and that one was fixed beforehand.
"""

from __future__ import annotations

from bisect import bisect_left

import numpy as np
from numpy.typing import NDArray
from scipy.stats import hypergeom  # type: ignore[import-untyped]

RISK = 0.05


def risk_of_look(look: int) -> float:
    """The risk that the first, second and later audits may each take. Together they stay under `RISK`."""
    return RISK * 0.5 ** (look + 1)


def tolerated(rows: int, allowed: int, sample: int, risk: float) -> int:
    """The most errors that a sample may show, and still prove that `rows` hold at most `allowed`. -1 if none."""
    if allowed >= rows:
        return sample
    chances = _chances(min(sample, allowed + 1), rows, allowed + 1, sample)
    return int(np.searchsorted(chances, risk, side="right")) - 1


def most_errors(rows: int, sample: int, seen: int, risk: float) -> int:
    """The upper confidence bound on the errors among `rows`, when a sample of them showed `seen`."""
    counts = range(rows + 1)
    return bisect_left(counts, True, key=lambda errors: _chances(seen, rows, errors, sample)[-1] <= risk) - 1


def _chances(most: int, rows: int, errors: int, sample: int) -> NDArray[np.float64]:
    """The chances that the sample shows at most 0, 1, ... `most` errors. scipy's own `cdf` is slow on many rows."""
    chances: NDArray[np.float64] = np.exp(
        hypergeom.logpmf(np.arange(most + 1), rows, errors, sample)
    ).cumsum()
    return chances


def cut_for(error_ranks: NDArray[np.intp], most: int) -> int:
    """The lowest rank from which on at most `most` of the sample's errors lie."""
    return 0 if len(error_ranks) <= most else int(np.sort(error_ranks)[-most - 1]) + 1
