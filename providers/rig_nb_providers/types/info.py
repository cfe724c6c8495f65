"""What is known of a model. None always means unknown."""

from __future__ import annotations

from dataclasses import dataclass, field
from math import inf
from numbers import Real
from time import time
from typing import NamedTuple

from .errors import InputError
from .response import Usage

DAY = 86_400


class Period(NamedTuple):
    """Prices from the Unix time `since` on, for `length` seconds a day, `opens` seconds after 00:00 UTC."""

    prices: Prices
    since: float = 0
    opens: float = 0
    length: float = DAY


@dataclass(frozen=True, slots=True)
class Prices:
    """Dollars per million tokens, and `request` in dollars a request.

    Cache reads and writes without a price of their own cost as input, and reasoning as output. Each of
    `tiers`, in rising order, prices the whole of a request whose input passes its count. The first of
    `periods` that is in force replaces these prices.
    """

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None
    reasoning: float | None = None
    request: float = 0
    tiers: tuple[tuple[int, Prices], ...] = field(default=(), repr=False)
    periods: tuple[Period, ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        optional = (self.cache_read, self.cache_write, self.reasoning)
        for price in (self.input, self.output, self.request, *(price or 0 for price in optional)):
            if not (isinstance(price, Real) and 0 <= float(price) < inf):
                raise InputError(f"A price is a number of dollars per million tokens, not {price!r}.")

    def cost(self, usage: Usage) -> float:
        if self.periods:
            now = time()
            for prices, since, opens, length in self.periods:
                if now >= since and (now - opens) % DAY < length:
                    return prices.cost(usage)
        rates = self
        for above, tier in self.tiers:
            if usage.input_tokens > above:
                rates = tier
        read, written = usage.cache_read_tokens, usage.cache_write_tokens
        millionths = (
            max(usage.input_tokens - read - written, 0) * rates.input
            + read * (rates.input if rates.cache_read is None else rates.cache_read)
            + written * (rates.input if rates.cache_write is None else rates.cache_write)
            + usage.output_tokens * rates.output
        )
        if rates.reasoning is not None:
            millionths += min(usage.reasoning_tokens, usage.output_tokens) * (rates.reasoning - rates.output)
        return millionths / 1e6 + rates.request

    def most(self, input_tokens: int, output_tokens: int) -> float:
        """The most that a request with no more than these counts can cost, at any hour of the coming day."""
        most = (
            input_tokens * max(self.input, self.cache_write or 0, self.cache_read or 0)
            + output_tokens * max(self.output, self.reasoning or 0)
        ) / 1e6 + self.request
        for above, tier in self.tiers:
            if input_tokens > above:
                most = max(most, tier.most(input_tokens, output_tokens))
        for period in self.periods:
            if period.since < time() + DAY:
                most = max(most, period.prices.most(input_tokens, output_tokens))
        return most


FREE = Prices(0, 0)


@dataclass(frozen=True, slots=True)
class ModelInfo:
    """A model's limits, capabilities and prices.

    `tool_choice` says that a call can be forced, and `schema` that an output schema is natively enforced.
    `fallback` names the model at the same provider that takes over after a refusal.
    """

    context_tokens: int | None = None
    output_tokens: int | None = None
    images: bool | None = None
    tools: bool | None = None
    tool_choice: bool | None = None
    reasoning: bool | None = None
    schema: bool | None = None
    schema_with_tools: bool = False
    prices: Prices | None = None
    fallback: str | None = None

    def __post_init__(self) -> None:
        for limit in (self.context_tokens, self.output_tokens):
            if limit is not None and not (type(limit) is int and limit > 0):
                raise InputError(f"A limit is a whole number of tokens above 0, not {limit!r}.")
        if not isinstance(self.prices, Prices | None):
            raise InputError("Give prices as Prices(input, output), in dollars per million tokens.")

    def cost(self, usage: Usage) -> float | None:
        """Dollars, or None when the price is unknown or the provider reported no counts."""
        prices = self.prices
        if prices is None or ((prices.input or prices.output) and not usage.input_tokens):
            return None
        return prices.cost(usage)
