"""What some attempts have cost."""

from __future__ import annotations

from collections.abc import Iterable

from rig_nb_providers.types.response import NO_USAGE, Usage


class Spend:
    """`requests` counts the attempts that reached a provider. Of those, `unbilled` were turned away,
    `unknown` were or may have been billed at a cost that we cannot tell, and `in_flight` have not yet ended.
    `usage` is kept only in the ledger's accounts, as a run has its tokens in its turns.
    """

    __slots__ = ("in_flight", "known_cost_usd", "requests", "unbilled", "unknown", "usage")

    def __init__(self, requests: int = 0, unbilled: int = 0, unknown: int = 0) -> None:
        self.requests, self.unbilled, self.unknown = requests, unbilled, unknown
        self.in_flight = 0
        self.known_cost_usd = 0.0
        self.usage = NO_USAGE

    def __repr__(self) -> str:
        return f"<Spend of {self.requests} requests, {self.unknown} at an unknown cost, ${self.known_cost_usd:g}>"

    @property
    def cost_usd(self) -> float | None:
        """Of the attempts that have ended."""
        return None if self.unknown else self.known_cost_usd

    def add(self, usage: Usage, cost: float | None, requests: int = 1) -> None:
        """Count requests that were answered."""
        self.requests += requests
        self.usage += usage
        if cost is None:
            self.unknown += requests
        else:
            self.known_cost_usd += cost

    def settle(self, cost: float | None) -> None:
        """An attempt in flight has ended, and was or may have been billed."""
        self.in_flight -= 1
        if cost is None:
            self.unknown += 1
        else:
            self.known_cost_usd += cost

    def include(self, other: Spend) -> None:
        """Add another's attempts and their cost."""
        self.requests += other.requests
        self.known_cost_usd += other.known_cost_usd
        self.unbilled += other.unbilled
        self.unknown += other.unknown
        self.in_flight += other.in_flight

    @classmethod
    def total(cls, parts: Iterable[Spend]) -> Spend:
        total = cls()
        for part in parts:
            total.include(part)
            total.usage += part.usage
        return total
