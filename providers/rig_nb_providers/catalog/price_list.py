"""Prices and context windows from genai-prices.

Importing that package brings in pydantic and a second HTTP client, which is a third of the time to a first
answer. Its data module is only nested constructor calls, so it is run here with plain namespaces standing in
for the classes. All below reads either form through `vars`.
"""

from __future__ import annotations

import builtins
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, date, datetime
from datetime import time as TimeOfDay
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec
from time import time
from types import SimpleNamespace
from typing import Any

from ..types.info import DAY, ModelInfo, Period, Prices

_COMPACT_DATE = re.compile(r"-(20\d\d)(0[1-9]|1[0-2])([0-3]\d)(?=$|[-:])")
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
            if _matches(entry.match, spelling):
                return ModelInfo(vars(entry).get("context_window") or None, prices=_scheduled(entry.prices))
    return ModelInfo()


def names(seller: str) -> list[str]:
    """The seller's current models, by names that it answers to."""
    found = []
    for entry in _entries(seller, borrowed=False):
        spellings = [vars(clause).get("equals") for clause in vars(entry.match).get("or_", [entry.match])]
        if not vars(entry).get("deprecated"):
            found.append(entry.id if _matches(entry.match, entry.id.lower()) else spellings[0])
    return list(filter(None, found))


def _entries(seller: str, borrowed: bool = True) -> Iterator[Any]:
    for provider in _providers():
        if provider.id == seller:
            yield from provider.models
            for lender in (borrowed and vars(provider).get("fallback_model_providers")) or ():
                yield from _entries(lender, borrowed=False)


def _providers() -> list[Any]:
    # Whoever has imported the package may also have fetched newer prices with it.
    if "genai_prices" not in sys.modules:
        with suppress(Exception):  # a release that lays its data out differently is imported in full
            return _bundled()
    from genai_prices.data_snapshot import get_snapshot

    return get_snapshot().providers


@cache
def _bundled() -> list[Any]:
    package: Any = find_spec("genai_prices")
    module: Any = PathFinder.find_spec("genai_prices.data", package.submodule_search_locations)
    code = module.loader.get_code(module.name)

    def absolute_only(name: str, _globals: Any, _locals: Any, wanted: Any, level: int) -> Any:
        return SimpleNamespace() if level else __import__(name, fromlist=wanted)

    scope: dict[str, Any] = {name: SimpleNamespace for name in code.co_names if name[0].isupper()}
    scope["__builtins__"] = {**vars(builtins), "__import__": absolute_only}
    exec(code, scope)
    return list(scope["providers"])


def _matches(clause: Any, name: str) -> bool:
    ((kind, operand),) = vars(clause).items()
    return kind in _CLAUSES and bool(_CLAUSES[kind](operand, name))


def _scheduled(listed: Any) -> Prices | None:
    """Of several prices the last whose condition holds wins, or else the first."""
    if not isinstance(listed, list):
        return _tiered(listed)
    periods = []
    for conditional in reversed(listed):
        prices = _tiered(conditional.prices)
        if prices is None:
            return None
        period = _period(prices, vars(conditional).get("constraint"))
        if period.length == DAY and period.since <= time():
            break
        periods.append(period)
    return prices and replace(prices, periods=tuple(periods))


def _period(prices: Prices, constraint: Any) -> Period:
    if constraint is None:
        return Period(prices)
    if hasattr(constraint, "start_date"):
        return Period(prices, since=_unix(constraint.start_date, TimeOfDay()))
    opens, closes = (_unix(date(1970, 1, 2), at) for at in (constraint.start_time, constraint.end_time))
    return Period(prices, opens=opens % DAY, length=(closes - opens) % DAY)


def _unix(day: date, at: TimeOfDay) -> float:
    return datetime.combine(day, at, at.tzinfo or UTC).timestamp()


def _tiered(listed: Any) -> Prices | None:
    rates = {unit: rate for unit, rate in vars(listed).items() if rate is not None}
    if rates and not rates.keys() & {"input_mtok", "requests_kcount"}:
        return None  # sold by the hour or the page; a model with no rates at all is free

    def above(tokens: int) -> Prices:
        rate = {unit: _rate(listed, tokens) for unit, listed in rates.items()}.get
        return Prices(
            rate("input_mtok", 0),
            rate("output_mtok", 0),
            rate("cache_read_mtok"),
            rate("cache_write_mtok"),
            rate("output_reasoning_mtok"),
            rate("requests_kcount", 0) / 1000,
        )

    starts = sorted({tier.start for rate in rates.values() for tier in getattr(rate, "tiers", ())})
    return replace(above(-1), tiers=tuple((start, above(start)) for start in starts))


def _rate(listed: Any, tokens: int) -> float:
    passed = [(tier.start, tier.price) for tier in getattr(listed, "tiers", ()) if tier.start <= tokens]
    return float(max(passed)[1] if passed else getattr(listed, "base", listed))
