"""A vector for each text, paid for once."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rig_nb_providers.embeddings import batching
from rig_nb_providers.embeddings.embedder import Batch, Embedded
from rig_nb_providers.types.errors import InputError, RigError
from rig_nb_providers.types.events import Event, Progress
from rig_nb_providers.types.info import FREE
from rig_nb_providers.types.messages import Json
from rig_nb_providers.types.model import Model
from rig_nb_providers.types.response import Usage
from rig_nb_providers.types.tokens import BYTES_PER_TOKEN

from ..agents.replay import Replay
from ..errors import NotStored
from ..limits.budgets import Limit, SoftLimit
from ..limits.ledger import Attempts
from ..limits.limiter import Limiter
from ..results.dry_run import Forecast
from ..runtime import settings
from ..store import answers
from ..store.identity import identify
from ..store.keys import Keys, canonical
from ..store.log import JobEntry
from .lease import POLL_SECONDS, Lease
from .vectors import FLOAT, Vectors

_BATCHES_IN_A_BUDGET = 8  # batches are kept so small that this many fit in what is left
_LEASED = 250_000  # texts at a time


class EmbeddingJob:
    """`texts` has None for each that needs no vector. `progress` is a download that the job is waiting for."""

    def __init__(
        self, model: Model, texts: list[str | None], *, params: Json | None, fresh: bool, limit: Limit
    ) -> None:
        self._model, self._texts, self._params, self._fresh = model, texts, params, fresh
        self._shared, self._mode = b"embedding" + canonical(params or {}), settings.cache_mode()
        self._limiter = Limiter(
            limit, bulk=True, check_stopped=self._check_stopped, share_done=lambda: self._done
        )
        self._entry = JobEntry(kind="embed", model=model.id, prompt="", rows=len(texts))
        self._db, self._replay = self._entry.account.db, Replay(model, None, fresh=fresh)
        self._vectors = Vectors(())
        self._stopped, self._done = False, 0.0
        self._had = self._wanted = 0
        self.progress: Progress | None = None

    async def run(self) -> NDArray[np.float32]:
        identity = await identify(self._db, self._model, may_ask=self._mode == "on")
        keys = Keys(identity.current, self._shared).of_each(self._texts)
        self._vectors = Vectors(keys)
        replay, reads = self._replay, self._mode != "off" and not self._fresh
        if reads:
            await self._load(keys, keys)
            if identity.version_1:
                await self._load(keys, Keys(identity.version_1, self._shared).of_each(self._texts))
        pairs = zip(keys, self._texts, strict=True)
        missing = {key: text for key, text in pairs if key and text and key not in self._vectors.have}
        if missing and self._mode == "only":
            raise NotStored(f"{len(missing):,} texts have no stored vector, and cache is 'only'.")
        status, reason = "ok", None
        try:
            # Another job, perhaps an interrupted one, may have some of these vectors on their way.
            waits = reads and any(map(replay.is_held, missing))
            async with replay.claim([key for key in missing if reads or not replay.is_held(key)]):
                if waits:
                    await self._load([*missing], [*missing])
                    missing = {key: text for key, text in missing.items() if key not in self._vectors.have}
                if missing:
                    await self._buy(missing)
        except BaseException as error:
            status = "failed" if isinstance(error, Exception) and not self._stopped else "interrupted"
            reason = str(error)
            raise
        finally:
            self._entry.record(self._db, status, "", reason)
            self._db.call_ended()
        if self._vectors.differ_in_length:
            raise InputError(f"{self._model.id} has changed since some vectors were stored. Pass fresh=True.")
        return self._vectors.finished()

    def stop(self) -> bool:
        """Send no more. Says whether batches that are paid for are still to land."""
        self._stopped = bool(self._entry.total.in_flight) and self._model.info.prices != FREE
        if self._stopped:
            self._entry.record(self._db, "interrupted")
        return self._stopped

    def _check_stopped(self) -> None:
        if self._stopped:
            raise RigError("Interrupted.")

    async def _load(self, keys: list[bytes | None], stored_under: list[bytes | None]) -> None:
        pairs = zip(stored_under, keys, strict=True)
        own = {old: key for old, key in pairs if key and key not in self._vectors.have}
        stored = await answers.load(self._db, own, whole=False)
        self._vectors.add({own[key]: row.content for key, row in stored.items()})

    async def _buy(self, missing: dict[bytes, str]) -> None:
        """A slice at a time, under a lease. Texts that another process holds wait until last."""
        model, limiter, db = self._model, self._limiter, self._db
        if limiter.budget:
            limiter.budget.check_priced(model)
        usual = sum(len(text.encode()) for text in missing.values()) / len(missing) / BYTES_PER_TOKEN
        await limiter.confirm_estimate([Forecast(model, Usage(math.ceil(usual)), len(missing))])
        self._had, self._wanted = len(self._vectors.have), len(missing)
        left = list(missing)
        lease: Lease[bytes] = Lease(self._replay, model, self._entry.started, lambda key: (key,))
        with closing(lease):
            while left:
                self._check_stopped()
                saved = db.saved
                free, held = await lease.take(left[:_LEASED], ())
                left = [*left[_LEASED:], *held]
                if db.saved != saved:  # another process has been at work
                    await self._load([*free], [*free])
                if keys := [key for key in free if key not in self._vectors.have]:
                    await self._ask(keys, [missing[key] for key in keys])
                elif not free:
                    await asyncio.sleep(POLL_SECONDS)

    async def _ask(self, keys: list[bytes], texts: list[str]) -> None:
        model, limiter, prices = self._model, self._limiter, self._model.info.prices

        async def through(batch: Batch, send: batching.Send) -> Embedded:
            likely = Usage(batch.most_tokens // BYTES_PER_TOKEN)
            most = (
                prices.most(batch.most_tokens, 0)
                if prices and limiter.budget
                else SoftLimit.worth(model, likely)
            )
            return await Attempts(limiter, self._entry.account, model, on_event=self._hear).send(
                send, likely, most
            )

        def landed(start: int, vectors: Sequence[Any], _: Usage) -> None:
            now, model_id = time.time(), model.id
            rest = answers.StoredAnswer(b"", model_id, now, "", b"", "embedding")[5:]
            pairs = zip(keys[start : start + len(vectors)], vectors, strict=True)
            new = {key: np.asarray(vector, FLOAT).tobytes() for key, vector in pairs}
            self._vectors.add(new)
            if self._mode == "on":
                answers.keep(self._db, *((key, model_id, now, "", data, *rest) for key, data in new.items()))
            self._done, self.progress = (len(self._vectors.have) - self._had) / self._wanted, None
            self._entry.record(self._db, "running")

        a_token = prices.most(1, 0) if prices else 0
        most_tokens = limiter.room / _BATCHES_IN_A_BUDGET / a_token if a_token else math.inf
        await batching.embed(
            model, texts, landed, params=self._params, through=through, most_tokens=most_tokens
        )

    def _hear(self, event: Event) -> None:
        if isinstance(event, Progress):
            self.progress = event
