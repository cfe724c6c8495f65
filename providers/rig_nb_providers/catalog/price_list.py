"""Finding a model's prices and context window in the price list."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from time import time
from typing import Any

from ..types.info import DAY, ModelInfo, Period, Prices
from ..types.messages import Json
from . import price_file

_COMPACT_DATE = re.compile(r"-(20\d\d)(0[1-9]|1[0-2])([0-3]\d)(?=$|[-:])")
# Groq's flex tier has no discount, and Anthropic's priority tier is capacity that was bought beforehand.
_AT_STANDARD_PRICES = {"groq": "flex", "anthropic": "priority"}
_CLAUSES: dict[str, Callable[[Any, str], Any]] = {
    "equals": lambda text, name: name == text.lower(),
    "starts_with": lambda text, name: name.startswith(text.lower()),
    "ends_with": lambda text, name: name.endswith(text.lower()),
    "contains": lambda text, name: text.lower() in name,
    "regex": re.search,
    "or_": lambda clauses, name: any(_matches(clause, name) for clause in clauses),
    "and_": lambda clauses, name: all(_matches(clause, name) for clause in clauses),
}


def look_up(seller: str, name: str) -> ModelInfo:
    """The prices and context of a model. `seller` is a provider's id in genai-prices."""
    name = name.lower()
    for spelling in dict.fromkeys((name, _COMPACT_DATE.sub(r"-\1-\2-\3", name))):
        for entry in _entries(seller):
            if _matches(entry["match"], spelling):
                return ModelInfo(entry["context"], prices=_scheduled(entry, seller))
    return ModelInfo()


def names(seller: str) -> list[str]:
    """The seller's current models, by names that it answers to."""
    found = []
    for entry in price_file.seller(seller)["models"]:
        match, name = entry["match"], entry["id"]
        if not entry["deprecated"]:
            found.append(
                name if _matches(match, name.lower()) else match.get("or_", [match])[0].get("equals")
            )
    return list(filter(None, found))


def _entries(seller: str) -> Iterator[Json]:
    listed = price_file.seller(seller)
    yield from listed["models"]
    for lender in listed["lenders"]:
        yield from price_file.seller(lender)["models"]


def _matches(clause: Json, name: str) -> bool:
    ((kind, operand),) = clause.items()
    return kind in _CLAUSES and bool(_CLAUSES[kind](operand, name))


def _scheduled(entry: Json, seller: str) -> Prices | None:
    """Of several prices the last whose condition holds wins, or else the first."""
    periods = []
    prices = None
    for listed in reversed(entry["prices"]):
        if (prices := _tiered(listed["rates"])) is None:
            return None
        variants = _variants(entry["variants"], listed["rates"], max(listed["period"][0], time()))
        if seller in _AT_STANDARD_PRICES:
            variants.setdefault(_AT_STANDARD_PRICES[seller], prices)
        prices = replace(prices, variants=tuple(variants.items()))
        period = Period(prices, *listed["period"])
        if period.length == DAY and period.since <= time():
            break
        periods.append(period)
    return prices and replace(prices, periods=tuple(periods))


def _variants(variants: list[Json], standard: Json, moment: float) -> dict[str, Prices]:
    """The prices of each service tier. For each unit the first variant in force wins, or else the standard."""
    rates: dict[str, Json] = {}
    for variant in reversed(variants):
        (kind, name), *others = variant["when"].items()
        if kind in ("service_tier", "processing", "speed") and not others and variant["since"] <= moment:
            rates[name] = rates.get(name, standard) | variant["rates"]
    return {name: prices for name, each in rates.items() if (prices := _tiered(each))}


def _tiered(rates: Json) -> Prices | None:
    if rates and not rates.keys() & {"input_mtok", "requests_kcount"}:
        return None  # sold by the hour or the page; a model with no rates at all is free

    def above(tokens: int) -> Prices:
        rate = {
            unit: max(step for step in steps if step[0] <= tokens)[1] for unit, steps in rates.items()
        }.get
        return Prices(
            rate("input_mtok", 0),
            rate("output_mtok", 0),
            rate("cache_read_mtok"),
            rate("cache_write_mtok"),
            rate("output_reasoning_mtok"),
            rate("requests_kcount", 0) / 1000,
            input_audio=rate("input_audio_mtok"),
            input_image=rate("input_image_mtok"),
            input_video=rate("input_video_mtok"),
            output_audio=rate("output_audio_mtok"),
            output_image=rate("output_image_mtok"),
            cache_read_audio=rate("cache_audio_read_mtok"),
            cache_write_1h=rate("cache_write_1h_mtok"),
            search=rate("web_searches_kcount", 0) / 1000 if "web_searches_kcount" in rates else None,
        )

    starts = sorted({start for steps in rates.values() for start, _ in steps[1:]})
    return replace(above(-1), tiers=tuple((start, above(start)) for start in starts))
