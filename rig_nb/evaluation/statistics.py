"""Intervals and tests for accuracies. Arrays have a line for each field and a column for each row."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]

_Z95 = 1.959963984540054
_MOST_OUTCOMES = 1_000_000


def ratio(part: Any, whole: Any) -> float:
    return float(part / whole) if whole else math.nan


def retrieval(found: Any, given: Any, wanted: Any) -> dict[str, float]:
    """The scores of giving so many values, of which some were `found` among those that were `wanted`."""
    return {
        "precision": ratio(found, given),
        "recall": ratio(found, wanted),
        "f1": ratio(2 * found, given + wanted),
    }


def wilson(share: float, size: float) -> tuple[float, float]:
    """Wilson's 95% interval for a share of so many trials."""
    pull = _Z95**2 / size
    centre = (share + pull / 2) / (1 + pull)
    reach = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return max(0.0, min(share, centre - reach)), min(1.0, max(share, centre + reach))


def mean_accuracy(right: Array, labelled: Array) -> tuple[float, float, float]:
    """The mean of the fields' accuracies, and its 95% interval.

    A row's fields tend to be wrong together, so they are worth fewer trials than they number. The interval
    is Wilson's for as many independent trials as would vary as much. With one field, those are the rows.
    """
    sizes = labelled.sum(axis=1, keepdims=True)
    shares = right.sum(axis=1, keepdims=True) / sizes
    mean = float(shares.mean())
    variance = float((((right - shares * labelled) / sizes).mean(axis=0) ** 2).sum())
    trials = min(mean * (1 - mean) / variance, sizes.sum()) if variance > 1e-18 else sizes.max()
    return mean, *wilson(mean, float(trials))


def row_leads(first: Array, second: Array, labelled: Array) -> Array:
    """What each row adds to the first model's lead in mean accuracy, scaled so that a field is about 1."""
    sizes = labelled.sum(axis=1, keepdims=True)
    leads: Array = ((first.astype(float) - second) * (sizes.max() / sizes)).sum(axis=0).round(9)
    return leads


def chance_of_lead(leads: Array) -> float:
    """The two-sided p-value of the total, were each row's lead as likely to have gone the other way.

    This is the paired permutation test, and McNemar's exact test when all leads are of one size.
    """
    sizes, counts = np.unique(np.abs(leads[leads != 0]), return_counts=True)
    total = abs(float(leads.sum()))
    if len(sizes) > 1 and np.log(counts + 1).sum() > math.log(_MOST_OUTCOMES):
        return math.erfc(total / math.sqrt(2 * (leads**2).sum()))
    totals: Array = np.zeros(1)
    chances: Array = np.ones(1)
    for size, count in zip(sizes, counts.tolist(), strict=True):
        totals = np.add.outer(totals, size * np.arange(-count, count + 1, 2)).ravel()
        chances = np.multiply.outer(chances, _coin_tosses(count)).ravel()
    return min(1.0, float(chances[np.abs(totals) >= total - 1e-4].sum()))


def _coin_tosses(count: int) -> Array:
    """The chance of each number of heads."""
    log_factorials = np.append(0, np.log(np.arange(1, count + 1)).cumsum())
    chances: Array = np.exp(log_factorials[-1] - log_factorials - log_factorials[::-1] - count * math.log(2))
    return chances
