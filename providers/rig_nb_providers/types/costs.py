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


def dollars(cost: float | None) -> str:
    """A cost, which reads as zero only when it is."""
    if cost is None:
        return "cost unknown"
    if cost == 0:
        return "$0"
    if cost < 0.0001:
        return "<$0.0001"
    return f"${cost:.4f}".rstrip("0").ljust(5, "0") if cost < 0.1 else f"${cost:,.2f}"
