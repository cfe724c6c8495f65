"""Amounts of money that may be unknown."""

from __future__ import annotations

from collections.abc import Iterable


def total_cost(costs: Iterable[float | None]) -> float | None:
    """The sum, which is unknown (None) if any part is."""
    total = 0.0
    for cost in costs:
        if cost is None:
            return None
        total += cost
    return total
