"""What is known of a model. None always means unknown."""

from __future__ import annotations

from dataclasses import dataclass, fields
from math import inf
from numbers import Real
from time import time
from typing import NamedTuple

from .base_errors import InputError
from .billing import Billing
from .request import CompletionRequest
from .response import Usage
from .tokens import dearest_billing, most_tokens

DAY = 86_400
# What a tier costs, as a multiple of the standard prices, where the price list does not say.
_USUAL_MULTIPLES = {"batch": 0.5, "flex": 0.5, "priority": 2.0, "fast": 2.0}
_DEAREST_SEARCH = 0.035  # of any provider that publishes a price
_PLAIN = Billing()


class Period(NamedTuple):
    """Prices from the Unix time `since` on, for `length` seconds a day, `opens` seconds after 00:00 UTC."""

    prices: Prices
    since: float = 0
    opens: float = 0
    length: float = DAY


@dataclass(frozen=True, slots=True, repr=False)
class Prices:
    """Dollars per million tokens. `request` and `search` are in dollars each.

    A kind of token without a price of its own costs as plain input or output. Each of `tiers`, in rising
    order, prices the whole of a request whose input passes its count. The first of `periods` that is in
    force replaces these prices. `variants` are the prices of each service tier and of "batch"; without
    them, "batch" and "flex" cost half and "priority" double.
    """

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None
    reasoning: float | None = None
    request: float = 0
    tiers: tuple[tuple[int, Prices], ...] = ()
    periods: tuple[Period, ...] = ()
    variants: tuple[tuple[str, Prices], ...] = ()
    input_audio: float | None = None
    input_image: float | None = None
    input_video: float | None = None
    output_audio: float | None = None
    output_image: float | None = None
    cache_read_audio: float | None = None
    cache_write_1h: float | None = None
    search: float | None = None

    def __post_init__(self) -> None:
        for price in (
            self.input,
            self.output,
            self.request,
            *(getattr(self, name) or 0 for name in _OPTIONAL),
        ):
            if not (isinstance(price, Real) and 0 <= float(price) < inf):
                raise InputError(f"A price is a number of dollars per million tokens, not {price!r}.")

    def __repr__(self) -> str:
        optional = [f", {name}={price}" for name in _OPTIONAL if (price := getattr(self, name)) is not None]
        request = f", request={self.request}" if self.request else ""
        return f"Prices(input={self.input}, output={self.output}{''.join(optional)}{request})"

    def cost(self, usage: Usage, billing: Billing | None = None) -> float:
        """The dollars that one request costs now."""
        if self.periods:
            now = time()
            for prices, since, opens, length in self.periods:
                if now >= since and (now - opens) % DAY < length:
                    return prices.cost(usage, billing)
        rates, multiple = (self, 1.0) if billing is None else self._variant(_tier_of(billing))
        for above, tier in rates.tiers:
            if usage.input_tokens > above:
                rates = tier
        read, written = usage.cache_read_tokens, usage.cache_write_tokens
        plain = usage.input_tokens - read - written
        millionths = plain * rates.input if plain > 0 else 0.0
        if read:
            millionths += read * (rates.input if rates.cache_read is None else rates.cache_read)
        if written:
            millionths += written * (rates.input if rates.cache_write is None else rates.cache_write)
        millionths += usage.output_tokens * rates.output
        if rates.reasoning is not None:
            millionths += min(usage.reasoning_tokens, usage.output_tokens) * (rates.reasoning - rates.output)
        if billing is None:
            return millionths / 1e6 + rates.request
        millionths += rates._surcharge(usage, billing)
        return millionths * multiple / 1e6 + rates.request + billing.searches * (rates.search or 0)

    def _variant(self, name: str) -> tuple[Prices, float]:
        """The prices of a service tier, and what they must be multiplied by."""
        for listed, prices in self.variants:
            if listed == name:
                return prices, 1.0
        return self, _USUAL_MULTIPLES.get(name, 1.0)

    def _surcharge(self, usage: Usage, billing: Billing) -> float:
        """What the tokens with prices of their own cost beyond plain ones, in millionths of a dollar."""
        uncached = max(usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens, 0)
        cached_audio = billing.cache_read_audio_tokens
        parts = (
            (min(billing.input_audio_tokens - cached_audio, uncached), self.input_audio, self.input),
            (min(billing.input_image_tokens, uncached), self.input_image, self.input),
            (min(billing.input_video_tokens, uncached), self.input_video, self.input),
            (min(billing.output_audio_tokens, usage.output_tokens), self.output_audio, self.output),
            (min(billing.output_image_tokens, usage.output_tokens), self.output_image, self.output),
            (cached_audio, self.cache_read_audio, self.cache_read or self.input),
            (billing.cache_write_1h_tokens, self.cache_write_1h, self.cache_write or self.input),
        )
        return sum(count * (own - plain) for count, own, plain in parts if count > 0 and own is not None)

    def most(self, input_tokens: int, output_tokens: int, billing: Billing = _PLAIN) -> float:
        """The most that a request with no more than these counts can cost, at any hour of the coming day.

        Any kind of input that `billing` counts may be the whole input. Where it names no service tier, the
        user's project at the provider may have priority as its default.
        """
        if (name := _tier_of(billing)) in ("", "auto"):
            choices = [
                (self, 1.0),
                *((prices, 1.0) for listed, prices in self.variants if listed == "priority"),
            ]
        else:
            choices = [self._variant(name)]
        most = max(
            rates._most(input_tokens, output_tokens, billing, multiple)
            for prices, multiple in choices
            for rates in (prices, *(tier for above, tier in prices.tiers if input_tokens > above))
        )
        for period in self.periods:
            if period.since < time() + DAY:
                most = max(most, period.prices.most(input_tokens, output_tokens, billing))
        return most

    def _most(self, input_tokens: int, output_tokens: int, billing: Billing, multiple: float) -> float:
        per_input = max(
            self.input,
            self.cache_write or 0,
            self.cache_read or 0,
            billing.input_audio_tokens and (self.input_audio or 0),
            billing.input_image_tokens and (self.input_image or 0),
            billing.input_video_tokens and (self.input_video or 0),
            billing.cache_write_1h_tokens and (self.cache_write_1h or 0),
        )
        per_output = max(self.output, self.reasoning or 0, self.output_audio or 0, self.output_image or 0)
        searches = billing.searches * (_DEAREST_SEARCH if self.search is None else self.search)
        return (
            (input_tokens * per_input + output_tokens * per_output) * multiple / 1e6 + self.request + searches
        )


_OPTIONAL = [item.name for item in fields(Prices) if item.default is None]


def _tier_of(billing: Billing) -> str:
    """Gemini writes "flex" as "FLEX" and Vertex AI as "ON_DEMAND_FLEX"."""
    return "batch" if billing.batch else (billing.service_tier or "").lower().rpartition("_")[2]


FREE = Prices(0, 0)


@dataclass(frozen=True, slots=True)
class ModelInfo:
    """A model's limits, capabilities and prices.

    `tool_choice` says that a call can be forced, and `schema` that an output schema is natively enforced.
    `fallback` names the model at the same provider that takes over after a refusal. `shows_schema` says that
    the provider also shows an enforced schema to the model.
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
    shows_schema: bool | None = None

    def __post_init__(self) -> None:
        for limit in (self.context_tokens, self.output_tokens):
            if limit is not None and not (type(limit) is int and limit > 0):
                raise InputError(f"A limit is a whole number of tokens above 0, not {limit!r}.")
        if not isinstance(self.prices, Prices | None):
            raise InputError("Give prices as Prices(input, output), in dollars per million tokens.")

    def cost(self, usage: Usage, billing: Billing | None = None) -> float | None:
        """Dollars, or None when a price is unknown or the provider reported no counts."""
        if billing and billing.stated_cost is not None:
            return billing.stated_cost
        prices = self.prices
        if prices is None or ((prices.input or prices.output) and not usage.input_tokens):
            return None
        if billing and billing.searches and prices.search is None and not prices.request:
            return None
        return prices.cost(usage, billing)

    def most_cost(
        self, request: CompletionRequest, output_tokens: int, *, batch: bool = False
    ) -> float | None:
        """The most dollars that one attempt can cost if it writes no more than this; None with no prices."""
        if self.prices is None:
            return None
        input_tokens = most_tokens(request, self.context_tokens)
        return self.prices.most(input_tokens, output_tokens, dearest_billing(request, batch))
