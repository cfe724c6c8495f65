"""Stored answers, by key."""

from __future__ import annotations

import json
import time
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from rig_nb_providers.types.costs import total_cost
from rig_nb_providers.types.messages import Content, Text, from_data, text_of, to_data
from rig_nb_providers.types.response import CompletionResponse, Usage

from ..results.tables import usage_row
from ..results.turn import Turn
from .database import Database, placeholders

_BATCH = 2000

used_keys = bytearray()  # of every answer that this kernel made or replayed, end to end, for export


class StoredAnswer(NamedTuple):
    """A row of the table `answers`. `content` is None when the answer is only its text; otherwise it is the
    parts as JSON, or a vector's bytes."""

    key: bytes
    model: str
    created: float
    text: str
    content: Any = None
    finish_reason: Any = "stop"
    cost_usd: float | None = None
    latency_s: float | None = None
    first_token_s: float | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0

    @property
    def usage(self) -> Usage:
        return Usage(*self[-5:])

    def as_turn(self) -> Turn | None:
        """None if the row is damaged: such an answer is a missing one."""
        try:
            content = tuple(map(from_data, json.loads(self.content))) if self.content else (Text(self.text),)
        except (ValueError, LookupError, TypeError):
            return None
        return Turn(
            model=self.model,
            response=CompletionResponse(content, self.finish_reason, self.usage),
            cost_usd=0.0,
            latency_s=self.latency_s or 0.0,
            first_token_s=self.first_token_s,
            stored_at=self.created,
            first_cost_usd=self.cost_usd,
        )


def save(db: Database, key: bytes, content: Sequence[Content], turns: Sequence[Turn]) -> None:
    """Keep an accepted answer, with what all the attempts at it took."""
    last = turns[-1]
    usage, cost, latency = last.response.usage, last.cost_usd, last.latency_s
    for turn in turns[:-1]:
        usage, cost, latency = usage + turn.usage, total_cost((cost, turn.cost_usd)), latency + turn.latency_s
    if len(content) == 1 and type(content[0]) is Text:
        text, parts = content[0].text, None
    else:
        text, parts = text_of(content), json.dumps([to_data(part) for part in content])
    made = (key, last.model, time.time(), text, parts, last.response.finish_reason)
    keep(db, StoredAnswer(*made, cost, latency, last.first_token_s, *usage_row(usage)))


def keep(db: Database, answer: StoredAnswer) -> None:
    db.put("answers", answer.key, answer)
    used_keys.extend(answer.key)


def load(db: Database, keys: Iterable[bytes | None], *, whole: bool = True) -> dict[bytes, StoredAnswer]:
    """The answers that exist, by key. Unless `whole`, those in the file are read only as far as `text`."""
    wanted = sorted(set(filter(None, keys)))
    unwritten = db.unwritten["answers"]
    # Looked at first: a row that is written meanwhile leaves `unwritten` only once it is in the file.
    newest = [row for row in map(unwritten.get, wanted) if row] if unwritten else []
    columns = "*" if whole else "key, model, created, text"
    rows = []
    for start in range(0, len(wanted), _BATCH):
        batch = wanted[start : start + _BATCH]
        rows += db.read(f"SELECT {columns} FROM answers WHERE key IN ({placeholders(len(batch))})", batch)
    found = {row[0]: StoredAnswer(*row) for row in rows + newest}
    used_keys.extend(b"".join(found))
    return found
