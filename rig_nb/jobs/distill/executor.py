"""The executor that leaves most rows to a classifier, and the others to another executor."""

from __future__ import annotations

import asyncio
import enum
import json
import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from hashlib import blake2b
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rig_nb_providers.embeddings import batching
from rig_nb_providers.types.errors import InputError, RigError
from rig_nb_providers.types.events import Event, Progress
from rig_nb_providers.types.model import CallOptions, Model

from ...results.dry_run import Forecast
from ...schemas import Field, InvalidAnswer
from ..executor import Executor
from ..job import Job
from . import saved
from .report import Answer, Filled
from .texts import DistinctTexts

SOURCE_COLUMN = "rig_source"
FEWEST_TEXTS = 1000  # with fewer, learning and the audit would take nearly all of them
_LIKELY_SHARE = 0.25  # of the texts that the model is asked about, for estimates
_EMBEDDED_AT_ONCE = 20_000


class _Stopped(Exception):
    """The job has stopped, so the model's answers will not come."""


class Distilled(Executor):
    """`own_texts(start, stop)` gives what the classifier reads of each row, and `encoder` embeds it."""

    def __init__(
        self,
        job: Job,
        inner: Executor,
        *,
        target: float,
        fields: Sequence[Field],
        own_texts: Callable[[int, int], list[str]],
        encoder: Model,
    ) -> None:
        super().__init__(job)
        self._inner, self._target, self._fields = inner, target, fields
        self._own_texts, self._encoder = own_texts, encoder

    @cached_property
    def _texts(self) -> DistinctTexts:
        return DistinctTexts(self.job.task)

    @cached_property
    def _key(self) -> bytes:
        """Answers from packs serve only jobs that pack, and so does what was learnt from them."""
        [request] = self.job.context.replay.keys(["distilled"])
        chosen = f"{self._target} {self._encoder.identity} {self.job.options.pack is not None}"
        return blake2b((request or b"") + self._texts.digest + chosen.encode(), digest_size=16).digest()

    @property
    def _is_storable(self) -> bool:
        job = self.job
        return job.context.replay.mode != "off" and job.plan.settles_stored_rows and bool(job.model.identity)

    @cached_property
    def _saved(self) -> Filled | None:
        replays = self._is_storable and self.job.outcomes.ok and not self.job.options.fresh
        return saved.load(self.job.context.replay.db, self._key) if replays else None

    def forecast(self) -> Forecast:
        whole, missing = self._inner.forecast(), len(self.job.plan.to_ask)
        texts = len(self._texts) if missing and self.job.outcomes.ok else missing
        if texts < FEWEST_TEXTS:
            return whole
        if self._saved:
            likely = missing - self._count_pending(self._saved.answers)
        else:
            # Rows that are stored are of use only where the learner happens to ask about them.
            likely = math.ceil(max(_LIKELY_SHARE * texts, FEWEST_TEXTS * 0.7) * missing / texts)
        return whole._replace(requests=math.ceil(whole.requests * likely / missing))

    def _count_pending(self, texts: Iterable[int]) -> int:
        return sum(map(self.job.plan.to_ask.__contains__, self._texts.positions[list(texts)].tolist()))

    async def run(self, positions: Sequence[int]) -> None:
        job = self.job
        sources = job.outcomes.columns[SOURCE_COLUMN] = [None] * len(job.task.rows)
        try:
            if positions:
                await self._distil(positions, sources)
        except _Stopped:
            pass
        except RigError as error:
            job.stop(error)
        finally:
            job.activity = None
            for position, status in enumerate(job.outcomes.statuses):
                if status == "ok" and sources[position] is None:
                    sources[position] = "model"

    async def _distil(self, positions: Sequence[int], sources: list[str | None]) -> None:
        job, texts = self.job, await asyncio.to_thread(lambda: self._texts)
        if len(texts) < FEWEST_TEXTS:
            job.notes.append(f"The model did every row: distilling needs {FEWEST_TEXTS:,} different texts.")
        elif filled := self._saved or await self._learn():
            count = await self._fill(filled, sources)
            names = [field.name for field in self._fields]
            job.notes += filled.report.notes(names, count, int(texts.counts.sum())) if count else []
        else:
            job.notes.append(
                f"The model did every row: a classifier could not be shown to reach {self._target * 100:g}% agreement."
            )
        job.activity = None
        await self._send(positions)

    async def _learn(self) -> Filled | None:
        if not find_spec("sklearn"):
            raise InputError(
                'distill needs an extra. In your checkout of rig-nb, run: pip install ".[distill]"'
            )
        job, vectors = self.job, await self._embed()
        learner = await asyncio.to_thread(self._learner, vectors)
        filled: Filled | None = await learner.run()
        if filled and self._is_storable and job.context.replay.mode == "on":
            saved.save(job.context.replay.db, self._key, filled)
        return filled

    def _learner(self, vectors: NDArray[np.float16]) -> Any:
        from .learner import Learner  # scikit-learn takes a second to import

        texts = self._texts
        return Learner(
            vectors, texts.hashes, texts.counts, fields=len(self._fields), ask=self._ask, target=self._target
        )

    async def _embed(self) -> NDArray[np.float16]:
        """Half precision is enough for the classifier, and keeps a million vectors under 800 MB."""
        job, positions = self.job, self._texts.positions
        by_row = np.argsort(positions)
        rows, done = positions[by_row], 0
        vectors = np.empty((0, 0), np.float16)

        def show(event: Event) -> None:
            if isinstance(event, Progress):
                job.activity = event.message

        def landed(texts: NDArray[np.intp], start: int, batch: Sequence[Any], _: object) -> None:
            nonlocal vectors, done
            if not done:
                vectors = np.empty((len(positions), len(batch[0])), np.float16)
            vectors[texts[start : start + len(batch)]] = batch
            done += len(batch)
            job.activity = f"Embedded {done:,} of {len(positions):,} texts"
            if job.stop_reason:
                raise _Stopped

        for start in range(0, len(job.task.rows), _EMBEDDED_AT_ONCE):
            first, last = np.searchsorted(rows, [start, start + _EMBEDDED_AT_ONCE])
            own = self._own_texts(start, start + _EMBEDDED_AT_ONCE)
            await batching.embed(
                self._encoder,
                [own[row - start] or " " for row in rows[first:last].tolist()],
                partial(landed, by_row[first:last]),
                through=lambda _, send: send(CallOptions(on_event=show)),
            )
        return vectors

    async def _ask(self, texts: list[int]) -> list[Answer | None]:
        job, positions = self.job, self._texts.positions[texts].tolist()
        job.activity = "Asking about the rows that teach and audit the classifier"
        await self._send(sorted(positions))
        job.activity = "Training the classifier"
        statuses, values = job.outcomes.statuses, job.outcomes.values
        return [self._labels(values[each]) if statuses[each] == "ok" else None for each in positions]

    async def _send(self, positions: Sequence[int]) -> None:
        if pending := [each for each in positions if self.job.outcomes.statuses[each] == "pending"]:
            await self._inner.run(pending)
        if self.job.stop_reason:
            raise _Stopped

    async def _fill(self, filled: Filled, sources: list[str | None]) -> int:
        """Settle the rows that still have no answer from the model, and return their count."""
        job, outcomes, before = self.job, self.job.outcomes, self.job.outcomes.ok
        values = await job.plan.checking(partial(self._values, set(filled.answers.values())))
        positions = self._texts.positions[list(filled.answers)].tolist()
        for position, answer in zip(positions, filled.answers.values(), strict=True):
            if answer in values and outcomes.statuses[position] == "pending":
                for row in (position, *job.plan.duplicates.get(position, ())):
                    sources[row] = "classifier"
                    outcomes.succeed(row, values[answer])
        return outcomes.ok - before

    def _values(self, answers: set[Answer]) -> dict[Answer, Any]:
        """Each answer as the schema's value. One that the user's validators refuse or change is left to the model."""
        values = {}
        for answer in answers:
            record: dict[str, Any] = {}
            for field, label in zip(self._fields, answer, strict=True):
                owner = record
                for key in field.keys[:-1]:
                    owner = owner.setdefault(key, {})
                owner[field.keys[-1] if field.keys else field.name] = label
            with suppress(InvalidAnswer):
                value = self.job.task.read(json.dumps(record), 0, True, False)
                if self._labels(value) == answer:
                    values[answer] = value
        return values

    def _labels(self, value: Any) -> Answer | None:
        """None if a validator of the user's has made something else of a label."""
        leaves = [field.values_in([value])[0] for field in self._fields]
        labels = tuple(leaf.value if isinstance(leaf, enum.Enum) else leaf for leaf in leaves)
        pairs = zip(labels, self._fields, strict=True)
        return labels if all(label in (None, True, False, *field.choices) for label, field in pairs) else None
