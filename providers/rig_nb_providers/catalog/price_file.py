"""The price list of genai-prices as plain data, with a copy on disk for each version of that package.

Importing it brings in pydantic and a second HTTP client, which would add a third to the time to a first
answer. So only the first process to need a version imports it, and later ones read the copy.
"""

from __future__ import annotations

import json
import os
import sys
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, date, datetime, time
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from ..types.info import DAY
from ..types.messages import Json

_FORMAT = 2  # part of the folder's name: raise it when the plain form changes
_UNLISTED: Json = {"models": [], "lenders": []}


def seller(name: str) -> Json:
    """A seller's `models`, and the `lenders` whose prices hold for other models that it sells."""
    if "genai_prices" not in sys.modules:  # whoever imported it may also have fetched newer prices
        with suppress(OSError, ValueError):
            return _read(name)
        _write(_imported())
    return _imported().get(name, _UNLISTED)


def _folder() -> Path:
    return user_cache_path("rig-nb", appauthor=False) / "prices" / f"{version('genai-prices')}-{_FORMAT}"


@cache
def _read(name: str) -> Json:
    folder = _folder()
    listed = name in json.loads((folder / "index.json").read_bytes())
    return dict(json.loads((folder / f"{name}.json").read_bytes())) if listed else _UNLISTED


def _write(sellers: dict[str, Json]) -> None:
    with suppress(OSError):  # a read-only home costs only time
        (folder := _folder()).mkdir(parents=True, exist_ok=True)
        for name, content in {**sellers, "index": list(sellers)}.items():
            (draft := folder / f"{name}.{os.getpid()}.tmp").write_text(json.dumps(content), encoding="utf-8")
            draft.replace(folder / f"{name}.json")


def _imported() -> dict[str, Json]:
    from genai_prices.data_snapshot import get_snapshot

    return _plain_snapshot(get_snapshot().timestamp)


@cache
def _plain_snapshot(_taken: datetime) -> dict[str, Json]:
    from genai_prices.data_snapshot import get_snapshot

    return {
        each.id: {"models": list(map(_model, each.models)), "lenders": each.fallback_model_providers or []}
        for each in get_snapshot().providers
    }


def _model(model: Any) -> Json:
    listed = model.prices
    pairs = [(each.prices, each.constraint) for each in listed] if type(listed) is list else [(listed, None)]
    return {
        "id": model.id,
        "match": asdict(model.match),
        "context": model.context_window or None,
        "deprecated": model.deprecated,
        "prices": [{"rates": _rates(prices), "period": _period(when)} for prices, when in pairs],
        "variants": [
            {"when": each.when, "rates": _rates(each.prices), "since": _period(each.constraint)[0]}
            for each in model.price_variants or ()
        ],
    }


def _rates(prices: Any) -> Json:
    """For each unit, its price above each count of input tokens. The base price is that above -1."""
    return {
        unit: [
            [-1, float(getattr(rate, "base", rate))],
            *([tier.start, float(tier.price)] for tier in getattr(rate, "tiers", ())),
        ]
        for unit, rate in vars(prices).items()
        if rate is not None
    }


def _period(constraint: Any) -> list[float]:
    """The `since`, `opens` and `length` of a `Period`."""
    if constraint is None:
        return [0, 0, DAY]
    if hasattr(constraint, "start_date"):
        return [_unix(constraint.start_date, time()), 0, DAY]
    opens, closes = (_unix(date(1970, 1, 2), at) for at in (constraint.start_time, constraint.end_time))
    return [0, opens % DAY, (closes - opens) % DAY]


def _unix(day: date, at: time) -> float:
    return datetime.combine(day, at, at.tzinfo or UTC).timestamp()
