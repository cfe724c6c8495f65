"""Stored answers, by key."""

from __future__ import annotations

import json
import time
from collections.abc import Iterable, Sequence
from operator import itemgetter

from rig_nb_providers.types.messages import Content, Text, from_data, text_of, to_data
from rig_nb_providers.types.response import CompletionResponse, Usage

from ..results.run import Turn
from .database import Database, Row, placeholders

KEY, MODEL, CREATED, TEXT, CONTENT, FINISH, COST, LATENCY, FIRST_TOKEN, USAGE = range(10)
_BATCH = 2000

used_keys = bytearray()  # of every answer that this kernel made or replayed, end to end, for export


def usage_row(usage: Usage) -> Row:
    return (
        usage.input_tokens,
        usage.output_tokens,
        usage.cache_read_tokens,
        usage.cache_write_tokens,
        usage.reasoning_tokens,
    )


def save(db: Database, key: bytes, content: Sequence[Content], turns: Sequence[Turn]) -> None:
    """Keep an accepted answer, with what all the attempts at it took."""
    last = turns[-1]
    usage, cost, latency = last.response.usage, last.cost_usd, last.latency_s
    for turn in turns[:-1]:
        usage, latency = usage + turn.usage, latency + turn.latency_s
        cost = None if cost is None or turn.cost_usd is None else cost + turn.cost_usd
    if len(content) == 1 and type(content[0]) is Text:
        text, parts = content[0].text, None
    else:
        text, parts = text_of(content), json.dumps([to_data(part) for part in content])
    made = (key, last.model, time.time(), text, parts, last.response.finish_reason)
    keep(db, (*made, cost, latency, last.first_token_s, *usage_row(usage)))


def keep(db: Database, row: Row) -> None:
    db.put("answers", row[KEY], row)
    used_keys.extend(row[KEY])


def load(db: Database, key: bytes) -> Turn | None:
    row = db.unwritten["answers"].get(key) or next(
        iter(db.read("SELECT * FROM answers WHERE key = ?", (key,))), None
    )
    if row is None:
        return None
    used_keys.extend(key)
    try:
        content = tuple(map(from_data, json.loads(row[CONTENT]))) if row[CONTENT] else (Text(row[TEXT]),)
    except (ValueError, LookupError, TypeError):  # a damaged answer is a missing one
        return None
    response = CompletionResponse(content, row[FINISH], Usage(*row[USAGE:]))
    return Turn(row[MODEL], response, 0.0, row[LATENCY], row[FIRST_TOKEN], row[CREATED], row[COST])


def load_many(db: Database, keys: Iterable[bytes | None], *, whole: bool) -> dict[bytes, Row]:
    """The rows that exist, by key. Unless `whole`, they may end after TEXT."""
    wanted = sorted(set(filter(None, keys)))
    unwritten = db.unwritten["answers"]
    # Looked at first: a row that is written meanwhile leaves `unwritten` only once it is in the file.
    newest = [row for row in map(unwritten.get, wanted) if row] if unwritten else []
    columns = "*" if whole else "key, model, created, text"
    rows: list[Row] = []
    for start in range(0, len(wanted), _BATCH):
        batch = wanted[start : start + _BATCH]
        rows += db.read(f"SELECT {columns} FROM answers WHERE key IN ({placeholders(len(batch))})", batch)
    rows += newest
    found = dict(zip(map(itemgetter(KEY), rows), rows, strict=True))
    used_keys.extend(b"".join(found))
    return found
