"""The pass before any request: which rows are empty, stored, or the same as another, and which must be asked."""

from __future__ import annotations

import asyncio
import random
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache, partial
from itertools import count
from statistics import fmean, median
from typing import NamedTuple

from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.messages import Message
from rig_nb_providers.types.request import CompletionRequest
from rig_nb_providers.types.tokens import BYTES_PER_TOKEN, estimate_tokens

from ..agents.context import Context
from ..agents.hooks import sees_requests
from ..runtime.caller import on_caller
from ..schemas import InvalidAnswer
from ..store.answers import FAILED, StoredAnswer
from ..store.keys import sample_key
from .outcomes import Detail, Outcomes, kind_of
from .task import Task, message_for

_ROWS_AT_ONCE = 2000
_FILES_AT_ONCE = 8
_TEXTS_AT_ONCE = 256
_FILES_SAMPLED = 16
_ANSWERS_SAMPLED = 200


def packed_key(key: bytes, trial_size: int = 0) -> bytes:
    """The key of a row's answer from a pack. A job that does not pack never looks under it."""
    return sample_key(key, -1 - trial_size)


class Typical(NamedTuple):
    """What stored rows really took. `shared_tokens` is their input, less the estimate for their own text."""

    shared_tokens: int
    output_tokens: int
    latency_s: float


class JobPlan:
    """`to_ask` maps the first row of each missing answer to its key, and `duplicates` that row to the equal ones.

    With `packed`, answers that came from a pack serve too.
    """

    def __init__(self, task: Task, context: Context, outcomes: Outcomes, *, packed: bool) -> None:
        self._task, self._context, self._outcomes, self._packed = task, context, outcomes, packed
        self._seen: Counter[bytes] = Counter()
        self._first_with: dict[bytes, int] = {}
        self._texts = lru_cache(4)(task.rows.texts)
        self._stored_sample: dict[bytes, int] = {}  # by key, the likely tokens of the row's own text
        self._reads_late = False
        self.to_ask: dict[int, bytes] = {}
        self.duplicates: dict[int, list[int]] = {}
        self.samples: dict[int, int] = {}
        self.oldest_replay: float | None = None
        self.typical: Typical | None = None
        self.row_tokens = 0  # of the rows to pay for, without what they share
        self.likely_stored = 0  # rows to ask that will probably replay when their turn comes

    @cached_property
    def settles_stored_rows(self) -> bool:
        """Tools always run, hooks may change a request, and a search has sources: then rows take the turn loop."""
        return self._packed or not (self._context.toolbox or self._context.hooks or self._outcomes.sources)

    @cached_property
    def keys_may_change(self) -> bool:
        """Whether only the hooks can tell which rows are stored, when each row's turn comes."""
        return any(map(sees_requests, self._context.hooks))

    async def run(self, *, read_files_late: bool = False) -> None:
        """With `read_files_late`, many rows with files get their keys only when their turn comes."""
        rows = self._task.rows
        await self._context.replay.open()
        for position, reason in self._task.failed_before.items():
            self._outcomes.fail(position, "earlier_step", reason)
        late = read_files_late and rows.has_attachments and self._context.replay.mode != "only"
        if late and len(rows) > 2 * _FILES_SAMPLED:
            await self._plan_from_a_sample()
            return
        step = _FILES_AT_ONCE if rows.has_attachments else _ROWS_AT_ONCE
        for start in range(0, len(rows), step):
            await self._look_at(start, min(start + step, len(rows)))
            await asyncio.sleep(0)
        if self.to_ask and self._stored_sample and self.settles_stored_rows:
            await self._measure()

    async def _look_at(self, start: int, stop: int) -> None:
        rows, outcomes = self._task.rows, self._outcomes
        texts = rows.texts(start, stop)
        if self._task.failed_before:
            texts = [None if p in self._task.failed_before else text for p, text in enumerate(texts, start)]
        sizes: dict[int, int] = {}  # the likely tokens of each row's files
        items: Sequence[str | Message | None] = texts
        if rows.has_attachments:
            items = await asyncio.to_thread(self._messages, dict(enumerate(texts, start)), sizes)
        replay, whole, samples = self._context.replay, outcomes.details is not None, None
        if not self._task.dedupe:
            samples = [
                self._next_sample(key, p) if key else 0 for p, key in enumerate(replay.keys(items), start)
            ]
        keys, stored = await replay.look_up(items, samples, whole=whole)
        if stored and len(self._stored_sample) < _ANSWERS_SAMPLED:
            self._stored_sample |= {
                stored[key].key: _size(text or "") // BYTES_PER_TOKEN + sizes.get(position, 0)
                for position, (key, text) in enumerate(zip(keys, texts, strict=True), start)
                if key and key in stored and stored[key].finish_reason != FAILED
            }
        if self._packed:
            await self._replay_packed(stored, keys, start)
        elif stored and self.settles_stored_rows:
            await self.checking(partial(self._replay, stored, keys, start))
        statuses, to_ask, size = outcomes.statuses, self.to_ask, 0
        if "pending" not in statuses[start:stop]:
            return
        for position, (key, text) in enumerate(zip(keys, texts, strict=True), start):
            if statuses[position] != "pending":
                continue
            if key is None or text is None:
                outcomes.skip(position)
            elif key in stored and self.settles_stored_rows and (failure := stored[key].failure):
                outcomes.fail(position, kind_of(failure), str(failure))
                outcomes.replayed_failures += 1
            elif (first := self._first_with.setdefault(key, position)) != position:
                self.duplicates.setdefault(first, []).append(position)
            else:
                to_ask[position] = key
                if key in stored and not (self.settles_stored_rows or self.keys_may_change):
                    self.likely_stored += 1
                else:
                    size += _size(text) + (sizes.get(position, 0) * BYTES_PER_TOKEN if sizes else 0)
        self.row_tokens += size // BYTES_PER_TOKEN

    async def _replay_packed(
        self, alone: dict[bytes, StoredAnswer], keys: list[bytes | None], start: int
    ) -> None:
        """A row may have an answer from a pack and one of its own. The newer stands, as `fresh` means it to."""
        others = [key and packed_key(key) for key in keys]
        packed = await self._context.replay.find(others, whole=self._outcomes.details is not None)
        newer = [
            other if key in alone and other in packed and packed[other].created > alone[key].created else None
            for key, other in zip(keys, others, strict=True)
        ]
        for stored, wanted, final in ((packed, newer, False), (alone, keys, True), (packed, others, False)):
            if stored and any(wanted):
                await self.checking(partial(self._replay, stored, wanted, start, final))

    def _messages(self, texts: dict[int, str | None], sizes: dict[int, int]) -> list[Message | None]:
        messages: list[Message | None] = []
        for position, text in texts.items():
            try:
                message = None if text is None else message_for(self._task.rows, position, text)
            except InputError as error:
                message = None
                self._outcomes.fail(position, "attachment", str(error))
            if message:
                files = Message.user([part for part in message.content if not hasattr(part, "text")])
                sizes[position] = estimate_tokens(CompletionRequest([files]))
            messages.append(message)
        return messages

    def _next_sample(self, key: bytes, position: int) -> int:
        if sample := self._seen[key]:
            self.samples[position] = sample
        self._seen[key] += 1
        return sample

    async def checking[T](self, work: Callable[[], T]) -> T:
        """Do something that reads answers. The user's validators run where the user's own code does."""
        result: T = await on_caller(work) if self._task.runs_user_code else work()
        return result

    def _replay(
        self, stored: dict[bytes, StoredAnswer], keys: list[bytes | None], start: int, final: bool = True
    ) -> None:
        """An answer from a pack is never a row's `final` one, since the row can still be asked alone."""
        rows, outcomes, read = self._task.rows, self._outcomes, self._task.read
        attached, own, before, statuses = (
            rows.has_attachments,
            self._context.model.id,
            outcomes.ok,
            outcomes.statuses,
        )
        answers: list[StoredAnswer | None] = list(map(stored.get, keys))  # type: ignore[arg-type]
        values = self._task.read_flawless([row.text if row else "" for row in answers])
        for position, row, value in zip(count(start), answers, values, strict=False):
            if row is None or not row.text or statuses[position] != "pending":
                continue
            if value is None:
                try:
                    value = read(row.text, position, final, attached and bool(rows.attachments(position)))
                except InvalidAnswer:
                    continue
            outcomes.succeed(position, value)
            if row.model != own:
                outcomes.by_fallback += 1
            if outcomes.details is not None:
                detail = Detail(
                    model=row.model,
                    input_tokens=row.input_tokens,
                    output_tokens=row.output_tokens,
                    cost_usd=0.0,
                    first_cost_usd=row.cost_usd,
                    latency_s=row.latency_s,
                    cached=True,
                )
                outcomes.details[position] = tuple(detail)
        outcomes.replayed += outcomes.ok - before
        oldest = min([row.created for row in stored.values()])
        self.oldest_replay = min(oldest, self.oldest_replay or oldest)

    async def _measure(self) -> None:
        sample = dict(list(self._stored_sample.items())[:_ANSWERS_SAMPLED])
        found = await self._context.replay.find(sample, whole=True)
        if answers := [answer for answer in found.values() if answer.input_tokens]:
            self.typical = Typical(
                shared_tokens=round(fmean(answer.input_tokens - sample[answer.key] for answer in answers)),
                output_tokens=round(fmean(answer.output_tokens for answer in answers)),
                latency_s=median(answer.latency_s or 0 for answer in answers),
            )

    async def _plan_from_a_sample(self) -> None:
        """Reading thousands of files would hold up the first request, so a few stand for all in the estimate."""
        rows, outcomes, self._reads_late = self._task.rows, self._outcomes, True
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            for position, text in enumerate(rows.texts(start, start + _ROWS_AT_ONCE), start):
                if outcomes.statuses[position] == "pending" and text is None:
                    outcomes.skip(position)
                elif outcomes.statuses[position] == "pending":
                    self.to_ask[position] = b""
            await asyncio.sleep(0)
        sample = random.Random(0).sample(list(self.to_ask), min(_FILES_SAMPLED, len(self.to_ask)))
        tokens = stored = 0
        for position in sample:
            try:
                message, _ = await asyncio.to_thread(self.read_files, position)
            except InputError:  # the row fails when its turn comes
                continue
            if (await self._context.replay.look_up([message]))[1]:
                stored += 1
            else:
                tokens += estimate_tokens(CompletionRequest([message]))
        self.row_tokens = tokens * len(self.to_ask) // max(len(sample), 1)
        self.likely_stored = stored * len(self.to_ask) // max(len(sample), 1)

    def read_files(self, position: int) -> tuple[Message, bytes]:
        """A row's message, and its key for the files as they are now. Raises InputError."""
        message = message_for(self._task.rows, position, self.text(position))
        return message, self._context.replay.keys([message])[0] or b""

    def late_key(self, position: int, key: bytes) -> bytes | None:
        """The key to ask under, once the row's files have been read. None if an equal row answers for it."""
        if self._reads_late and not self._task.dedupe:
            return sample_key(key, self._next_sample(key, position))
        if self._reads_late and (first := self._first_with.setdefault(key, position)) != position:
            self.duplicates.setdefault(first, []).append(position)
            self._outcomes.copy(first, position)
            return None
        return sample_key(key, self.samples.get(position, 0))

    def text(self, position: int) -> str:
        """A row's prompt. Prompts are filled in a slice at a time, and only the last few slices are kept."""
        start = position - position % _TEXTS_AT_ONCE
        return self._texts(start, start + _TEXTS_AT_ONCE)[position - start] or ""

    def text_bytes(self, position: int) -> int:
        return _size(self.text(position))


def _size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode())
