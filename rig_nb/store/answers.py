"""Stored answers, by key."""

from __future__ import annotations

import json
import time
from collections.abc import Iterable, Sequence
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

from rig_nb_providers.types.costs import total_cost
from rig_nb_providers.types.errors import ProviderError, RigError
from rig_nb_providers.types.messages import Content, Text, from_data, text_of, to_data
from rig_nb_providers.types.response import CompletionResponse, Usage

from ..errors import InvalidOutput
from ..results.tables import Row, usage_row
from ..results.turn import Turn
from .database import Database
from .rows import placeholders

FAILED = "failed"
_BATCH = 2000

used_keys = bytearray()  # of every answer that this kernel made or replayed, end to end, for export


class StoredAnswer(NamedTuple):
    """A row of the table `answers`. `content` is None when the answer is only its text; otherwise it is the
    parts as JSON, or a vector's bytes. A request whose paid attempts all failed is kept too, with the
    `finish_reason` FAILED, its last text, and the error as its `content`."""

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

    @property
    def failure(self) -> RigError | None:
        """The error that the request ended in, if it did."""
        if self.finish_reason != FAILED:
            return None
        category, message = json.loads(self.content)
        return ProviderError(category, message, retryable=False) if category else InvalidOutput(message)

    def as_turn(self) -> Turn | None:
        """None if the row is damaged: such an answer is a missing one."""
        failed = self.finish_reason == FAILED
        try:
            parts = None if failed or not self.content else json.loads(self.content)
            content = tuple(map(from_data, parts)) if parts else (Text(self.text),)
        except ValueError, LookupError, TypeError:
            return None
        return Turn(
            model=self.model,
            response=CompletionResponse(content, "stop" if failed else self.finish_reason, self.usage),
            cost_usd=0.0,
            latency_s=self.latency_s or 0.0,
            first_token_s=self.first_token_s,
            stored_at=self.created,
            first_cost_usd=self.cost_usd,
        )


_as_answer = partial(tuple.__new__, StoredAnswer)  # also of a row that was not read whole


def save(
    db: Database,
    key: bytes,
    content: Sequence[Content],
    turns: Sequence[Turn],
    failure: RigError | None = None,
) -> None:
    """Keep an answer or a failure, with what all the turns that led to it took."""
    last = turns[-1]
    usage, cost, latency = last.response.usage, last.first_cost_usd, last.latency_s
    finish: str = last.broken or last.response.finish_reason
    for turn in turns[:-1]:
        usage, latency = usage + turn.usage, latency + turn.latency_s
        cost = total_cost((cost, turn.first_cost_usd))
    parts: str | None = None
    if failure:
        # Only a whole text is kept: it is checked again at each replay, as a validator may have changed.
        text = text_of(content) if finish == "stop" else ""
        parts, finish = json.dumps([getattr(failure, "category", None), str(failure)]), FAILED
    elif len(content) == 1 and type(content[0]) is Text:
        text = content[0].text
    else:
        text, parts = text_of(content), json.dumps([to_data(part) for part in content])
    made = (key, last.model, time.time(), text, parts, finish)
    keep(db, (*made, cost, latency or None, last.first_token_s, *usage_row(usage)))


def keep(db: Database, *answers: Row) -> None:
    """Each has the fields of a `StoredAnswer`. As a plain tuple, it is no work for the garbage collector."""
    db.put_answers(answers)
    for answer in answers:
        used_keys.extend(answer[0])


def is_missing(db: Database, key: bytes) -> bool:
    """Whether it is known at once that there is no such answer."""
    db.adopt_answers()
    return key not in db.unwritten["answers"] and db.lacks(key)


async def load(
    db: Database, keys: Iterable[bytes | None], *, whole: bool = True
) -> dict[bytes, StoredAnswer]:
    """The answers that exist, by key. Unless `whole`, those in the file are read only as far as `finish_reason`."""
    wanted = sorted(set(filter(None, keys)))
    db.adopt_answers()
    unwritten = db.unwritten["answers"]
    # Looked at first: a row that is written meanwhile leaves `unwritten` only once it is in the file.
    newest = [row for row in map(unwritten.get, wanted) if row] if unwritten else []
    columns = "*" if whole else "key, model, created, text, content, finish_reason"
    rows = []
    for start in range(0, len(wanted), _BATCH):
        batch = wanted[start : start + _BATCH]
        rows += await db.aread(
            f"SELECT {columns} FROM answers WHERE key IN ({placeholders(len(batch))})", batch
        )
    if not (rows or newest):
        return {}
    rows += newest
    found = dict(zip(map(itemgetter(0), rows), map(_as_answer, rows), strict=True))
    used_keys.extend(b"".join(found))
    return found
