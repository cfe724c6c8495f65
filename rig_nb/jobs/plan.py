"""The pass before any request: which rows are empty, stored, or the same as another, and which must be asked."""

from __future__ import annotations

import asyncio
from collections import Counter
from functools import lru_cache

from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.messages import Message
from rig_nb_providers.types.request import CompletionRequest
from rig_nb_providers.types.tokens import BYTES_PER_TOKEN, estimate_tokens

from ..agents.context import Context
from ..schemas import InvalidAnswer
from ..store.answers import StoredAnswer
from ..store.keys import sample_key
from .outcomes import Detail, Outcomes
from .task import Task, message_for

_ROWS_AT_ONCE = 2000
_FILES_AT_ONCE = 8
_TEXTS_AT_ONCE = 256


class JobPlan:
    """`to_ask` maps the first row of each missing answer to its key, and `duplicates` that row to the equal ones."""

    def __init__(self, task: Task, context: Context, outcomes: Outcomes) -> None:
        self._task, self._context, self._outcomes = task, context, outcomes
        self._step = _FILES_AT_ONCE if task.rows.has_attachments else _ROWS_AT_ONCE
        self._seen: Counter[bytes] = Counter()
        self._first_with: dict[bytes, int] = {}
        self._texts = lru_cache(4)(task.rows.texts)
        self.to_ask: dict[int, bytes] = {}
        self.duplicates: dict[int, list[int]] = {}
        self.samples: dict[int, int] = {}
        self.oldest_replay: float | None = None
        self.row_tokens = 0  # of the rows to pay for, without what they share
        self.begun = 0  # rows to ask whose first turn is stored, and which so are likely to replay whole

    @property
    def settles_stored_rows(self) -> bool:
        """Tools always run, and hooks may change a request: with either, each row takes the turn loop."""
        return not (self._context.toolbox or self._context.hooks)

    async def run(self) -> None:
        rows = self._task.rows
        for start in range(0, len(rows), self._step):
            await self._look_at(start, min(start + self._step, len(rows)))
            await asyncio.sleep(0)

    async def _look_at(self, start: int, stop: int) -> None:
        rows, context, outcomes = self._task.rows, self._context, self._outcomes
        texts = rows.texts(start, stop)
        keys = self._file_keys(texts, start) if rows.has_attachments else context.replay.keys(texts)
        if not self._task.dedupe:
            keys = [key and self._next_sample(key, position) for position, key in enumerate(keys, start)]
        stored = await context.replay.find(keys, whole=outcomes.details is not None)
        if stored and self.settles_stored_rows:
            self._replay(stored, keys, start)
        statuses, to_ask, characters = outcomes.statuses, self.to_ask, 0
        if "pending" not in statuses[start:stop]:
            return
        for position, (key, text) in enumerate(zip(keys, texts, strict=True), start):
            if statuses[position] != "pending":
                continue
            if key is None or text is None:
                outcomes.skip(position)
            elif (first := self._first_with.setdefault(key, position)) != position:
                self.duplicates.setdefault(first, []).append(position)
            else:
                to_ask[position] = key
                if key in stored and not self.settles_stored_rows:
                    self.begun += 1
                else:
                    characters += len(text) if text.isascii() else len(text.encode())
        self.row_tokens += characters // BYTES_PER_TOKEN

    def _file_keys(self, texts: list[str | None], start: int) -> list[bytes | None]:
        keys: list[bytes | None] = [None] * len(texts)
        for offset, text in enumerate(texts):
            if text is not None:
                try:
                    message = message_for(self._task.rows, start + offset, text)
                except InputError as error:
                    self._outcomes.fail(start + offset, "attachment", str(error))
                else:
                    keys[offset] = self._context.replay.keys([message])[0]
                    files = Message.user([part for part in message.content if not hasattr(part, "text")])
                    self.row_tokens += estimate_tokens(CompletionRequest([files]))
        return keys

    def _next_sample(self, key: bytes, position: int) -> bytes:
        if sample := self._seen[key]:
            self.samples[position] = sample
        self._seen[key] += 1
        return sample_key(key, sample)

    def _replay(self, stored: dict[bytes, StoredAnswer], keys: list[bytes | None], start: int) -> None:
        task, rows, outcomes = self._task, self._task.rows, self._outcomes
        sources = rows.sources(start, start + len(keys)) if task.needs_source else [None] * len(keys)
        read, attached, own, before = task.read, rows.has_attachments, self._context.model.id, outcomes.ok
        for position, (key, source) in enumerate(zip(keys, sources, strict=True), start):
            row = stored.get(key) if key else None
            if row is None:
                continue
            try:
                outcomes.succeed(
                    position, read(row.text, source, True, attached and bool(rows.attachments(position)))
                )
            except InvalidAnswer:
                continue
            if row.model != own:
                outcomes.by_fallback += 1
            if outcomes.details is not None:
                outcomes.details[position] = Detail(
                    model=row.model,
                    input_tokens=row.input_tokens,
                    output_tokens=row.output_tokens,
                    cost_usd=0.0,
                    first_cost_usd=row.cost_usd,
                    latency_s=row.latency_s,
                    cached=True,
                )
        outcomes.replayed += outcomes.ok - before
        oldest = min([row.created for row in stored.values()])
        self.oldest_replay = min(oldest, self.oldest_replay or oldest)

    def text(self, position: int) -> str:
        """A row's prompt. Prompts are filled in a slice at a time, and only the last few slices are kept."""
        start = position - position % _TEXTS_AT_ONCE
        return self._texts(start, start + _TEXTS_AT_ONCE)[position - start] or ""
