"""The pass before any request: which rows are empty, stored, or the same as another, and which must be asked."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.messages import Message
from rig_nb_providers.types.request import CompletionRequest
from rig_nb_providers.types.tokens import BYTES_PER_TOKEN, estimate_tokens

from ..agents.runner import Context
from ..extraction.task import Task, message_for
from ..schemas import InvalidAnswer
from ..store import answers
from ..store.answers import COST, CREATED, LATENCY, MODEL, TEXT, USAGE
from ..store.database import Row
from ..store.keys import Keys, sample_key
from .outcomes import Detail, Outcomes

_ROWS_AT_ONCE = 2000
_FILES_AT_ONCE = 8

Question = tuple[bytes, int, str]  # a row's key, position and text


class JobPlan:
    """`to_ask` maps each missing answer's key to its first row, and `duplicates` that row to the equal ones."""

    def __init__(self, task: Task, context: Context, keys: Keys, outcomes: Outcomes) -> None:
        self._task, self._context, self._keys, self._outcomes = task, context, keys, outcomes
        self._step = _FILES_AT_ONCE if task.rows.has_attachments else _ROWS_AT_ONCE
        self._seen: Counter[bytes] = Counter()
        self._taken_to, self._taken_from = -1, len(task.rows)
        self.to_ask: dict[bytes, int] = {}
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
            self._look_at(start, min(start + self._step, len(rows)))
            await asyncio.sleep(0)

    def _look_at(self, start: int, stop: int) -> None:
        rows, context, outcomes = self._task.rows, self._context, self._outcomes
        texts = rows.texts(start, stop)
        keys = self._file_keys(texts, start) if rows.has_attachments else self._keys.of_texts(texts)
        if not self._task.dedupe:
            keys = [key and self._next_sample(key, position) for position, key in enumerate(keys, start)]
        stored = (
            answers.load_many(context.db, keys, whole=outcomes.details is not None) if context.replays else {}
        )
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
            elif (first := to_ask.setdefault(key, position)) != position:
                self.duplicates.setdefault(first, []).append(position)
            elif key in stored and not self.settles_stored_rows:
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
                    keys[offset] = self._keys.of(message)
                    files = Message.user([part for part in message.content if not hasattr(part, "text")])
                    self.row_tokens += estimate_tokens(CompletionRequest([files]))
        return keys

    def _next_sample(self, key: bytes, position: int) -> bytes:
        if sample := self._seen[key]:
            self.samples[position] = sample
        self._seen[key] += 1
        return sample_key(key, sample)

    def _replay(self, stored: dict[bytes, Row], keys: list[bytes | None], start: int) -> None:
        rows, records, outcomes = self._task.rows, self._task.records, self._outcomes
        sources = rows.sources(start, start + len(keys)) if records.needs_source else [None] * len(keys)
        read, attached, own, before = records.read, rows.has_attachments, self._context.model.id, outcomes.ok
        for position, (key, source) in enumerate(zip(keys, sources, strict=True), start):
            row = stored.get(key) if key else None
            if row is None or (row[MODEL] != own and not self._context.may_replay(row[MODEL])):
                continue
            try:
                outcomes.succeed(
                    position, read(row[TEXT], source, True, attached and bool(rows.attachments(position)))
                )
            except InvalidAnswer:
                continue
            if row[MODEL] != own:
                outcomes.by_fallback += 1
            if outcomes.details is not None:
                outcomes.details[position] = Detail(
                    row[MODEL], row[USAGE], row[USAGE + 1], 0.0, row[COST], row[LATENCY], True
                )
        outcomes.replayed += outcomes.ok - before
        oldest = min([row[CREATED] for row in stored.values()])
        self.oldest_replay = min(oldest, self.oldest_replay or oldest)

    def questions(self) -> Iterator[Question]:
        """The rows to ask, in order. Texts are filled in only as they are needed."""
        rows = self._task.rows
        for chunk, members in groupby(self.to_ask.items(), lambda item: item[1] // self._step):
            start = chunk * self._step
            texts = rows.texts(start, min(start + self._step, len(rows)))
            for key, position in members:
                if position >= self._taken_from:
                    return
                self._taken_to = position
                yield key, position, texts[position - start] or ""

    def last_questions(self) -> Iterator[Question]:
        """The same rows from the other end. Each row comes from only one of the two."""
        for key, position in reversed(self.to_ask.items()):
            if position <= self._taken_to:
                return
            self._taken_from = position
            yield key, position, self._task.rows.texts(position, position + 1)[0] or ""
