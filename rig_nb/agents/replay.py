"""Keys and stored answers for the requests of one call or job."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from time import monotonic

from rig_nb_providers.types.errors import InputError, ProviderError, RigError
from rig_nb_providers.types.messages import Content, Message
from rig_nb_providers.types.model import Model

from ..results.turn import Turn
from ..runtime import settings, state, tasks
from ..store import answers
from ..store.answers import FAILED, StoredAnswer
from ..store.database import database
from ..store.identity import identify
from ..store.keys import Keys, fallback_key, request_key, sample_key
from . import version_1
from .hooks import Edit
from .loop import Loop
from .plan import ANY_ROW, Plan

type Item = str | Message | None  # a request's only message; a text stands for a user's
_POLL_SECONDS = 0.05  # while another process has the same request under way


class Replay:
    """`reads` says whether stored answers are used, and `writes` whether new ones are kept.

    A key is made from the model, the `task` and the `chosen` plan, which hold only the user's choices. Without
    such a plan, each loop's own is taken. `v1` is the plan as version 1 of the format keyed it. A job says
    whether to `retry` the requests whose paid attempts failed; other calls keep no failures.
    """

    def __init__(
        self,
        model: Model,
        fallback: Model | None,
        *,
        fresh: bool,
        chosen: Plan | None = None,
        task: str = "",
        v1: Plan | None = None,
        retry: bool | None = None,
    ) -> None:
        self.db, self.mode = database(), settings.cache_mode()
        if self.mode == "only" and fresh:
            raise InputError("fresh asks for a new answer, but cache is 'only', which sends nothing.")
        self.is_used = self.mode != "off" and model.identity is not None
        self.reads, self.writes = self.is_used and not fresh, self.is_used and self.mode == "on"
        self._model, self._chosen, self._task, self._v1, self._retry = model, chosen, task, v1, retry
        # An answer that a fallback gave stands only while that model is still the fallback.
        self._fallback = fallback if fallback and fallback.id != model.id else None
        self._authors = (model.id, fallback.id) if fallback else (model.id,)
        self._identity = self._fallback_identity = ""
        self._began = monotonic()
        self._identity_v1: str | None = None
        self._keys: Keys | None = None
        self._keys_v1: list[Keys] = []
        self._in_flight = state.current.in_flight
        self._others_saved = self.db.saved
        if not tasks.landing:
            self.db.refreshed.clear()
        self._locks = self.writes and chosen is None

    async def open(self) -> None:
        """Find out which model the keys stand for. Comes before any key is made."""
        if not self._identity:
            may_ask = self.is_used and self.mode == "on"
            identity = await identify(self.db, self._model, may_ask=may_ask)
            if self._fallback:
                self._fallback_identity = (await identify(self.db, self._fallback, may_ask=may_ask)).current
            self._identity, self._identity_v1 = f"{identity.current} {self._task}", identity.version_1
            if self._chosen:
                self._keys = self._chosen.keys(self._identity)
            if self._v1 and (old := self._identity_v1):
                self._keys_v1 = [
                    Keys.like(old, each) for each in version_1.requests(self._v1, ANY_ROW, opening=True)
                ]

    def keys(self, items: Iterable[Item]) -> list[bytes | None]:
        """The key of a job's request for each of these."""
        assert self._keys, "open() comes first"
        return self._keys.of_each(items)

    def key_for(self, loop: Loop, edit: Edit | None) -> bytes:
        """The key of a loop's next request, as its first sample."""
        plan = self._chosen or loop.plan
        if len(loop.messages) == 1 and not edit:
            return plan.keys(self._identity).of(loop.messages[0])
        request = plan.as_chosen(loop.messages, opening=not loop.has_committed)
        return request_key(self._identity, edit(request) if edit else request)

    async def find(self, keys: Iterable[bytes | None], *, whole: bool = False) -> dict[bytes, StoredAnswer]:
        """The stored answers that may be replayed. Of the model's and its fallback's, the newer stands."""
        if not self.reads:
            return {}
        keys = list(keys)
        found = await answers.load(self.db, keys, whole=whole)
        own = self._authors[0]
        for row in [row for row in found.values() if row.finish_reason == FAILED or row.model != own]:
            if not self._stands(row):
                del found[row.key]
        if self._fallback:
            asked = {fallback_key(key, self._fallback_identity): key for key in keys if key}
            for stored_under, row in (await answers.load(self.db, asked, whole=whole)).items():
                key = asked[stored_under]
                if self._stands(row) and not (key in found and found[key].created > row.created):
                    found[key] = row
        return found

    def _stands(self, row: StoredAnswer) -> bool:
        """A failure stands only if nobody else is left to ask, as a fallback is after a refusal."""
        if row.finish_reason != FAILED:
            return row.model in self._authors
        may_fail = self._authors[-1:] if isinstance(row.failure, ProviderError) else self._authors
        return self._retry is False and row.model in may_fail

    async def look_up(
        self, items: Sequence[Item], samples: Sequence[int] | None = None, *, whole: bool = False
    ) -> tuple[list[bytes | None], dict[bytes, StoredAnswer]]:
        """The key of each item, as the sample that is given for it, and the answers that are stored for them."""

        def sampled(keys: list[bytes | None]) -> list[bytes | None]:
            return (
                [key and sample_key(key, n) for key, n in zip(keys, samples, strict=True)]
                if samples
                else keys
            )

        await self.open()
        keys = sampled(self.keys(items))
        stored = await self.find(keys, whole=whole)
        for older in self._keys_v1 if self.reads else ():
            missing = [None if key in stored else item for key, item in zip(keys, items, strict=True)]
            new_key = dict(zip(sampled(older.of_each(missing)), keys, strict=True))
            for key, row in (await self.find(new_key, whole=whole)).items():
                stored[new_key[key] or key] = row
        return keys, stored

    async def find_for(self, loop: Loop, edit: Edit | None, key: bytes, sample: int) -> StoredAnswer | None:
        """The stored answer to a loop's next request, which has this key."""
        is_missing = not self._fallback and answers.is_missing(self.db, key)
        stored = None if is_missing else (await self.find([key], whole=True)).get(key)
        plan = self._v1 if self._chosen else self._v1 or loop.plan
        if stored or plan is None or self._identity_v1 is None:
            return stored
        # Past its first turn, a job's key had the temperature that we gave it.
        plans = [plan, replace(plan, temperature=0)] if self._chosen and plan.temperature is None else [plan]
        keys = [
            sample_key(request_key(self._identity_v1, edit(request) if edit else request), sample)
            for each in plans
            for request in version_1.requests(each, loop.messages, opening=not loop.has_committed)
        ]
        return next(iter((await self.find(keys, whole=True)).values()), None)

    @property
    def is_outdated(self) -> bool:
        """Whether another call has stored answers since this one began, so that a missing one may now exist."""
        return self.db.saved != self._others_saved

    def save(
        self, key: bytes, content: Sequence[Content], turns: Sequence[Turn], failure: RigError | None = None
    ) -> None:
        if (
            self.writes
            and not (failure and self._retry is None)
            and not (tasks.landing and self._is_overtaken(key))
        ):
            if self._fallback and turns[-1].model == self._fallback.id:
                key = fallback_key(key, self._fallback_identity)
            answers.save(self.db, key, content, turns, failure)
            self.db.saved += 1
            self._others_saved += 1

    def _is_overtaken(self, key: bytes) -> bool:
        """Whether a later call has stored a fresh answer, which one that lands after an interrupt must not replace."""
        refreshed = self.db.refreshed
        if refreshed.get(key, 0.0) > self._began:
            return True
        if not self.reads:
            refreshed[key] = self._began
        return False

    def is_held(self, key: bytes) -> bool:
        return key in self._in_flight

    def try_hold(self, key: bytes) -> bool:
        """Mark one request as under way, unless it is so already. Outside a job, other processes are asked too."""
        if key in self._in_flight or (self._locks and not self.db.locks.try_take(key)):
            return False
        self._in_flight[key] = None
        return True

    async def hold_one(self, key: bytes) -> None:
        await self.hold((key,))
        try:
            while self._locks and not self.db.locks.try_take(key):
                await asyncio.sleep(_POLL_SECONDS)
        except BaseException:
            self.release((key,))
            raise

    def release_one(self, key: bytes) -> None:
        if waiting := self._in_flight.pop(key, None):
            waiting.set()
        if self._locks:
            self.db.unlock_later(key)

    async def hold(self, keys: Sequence[bytes]) -> None:
        """Mark these requests as under way, once no other call in this process has any of them under way."""
        in_flight = self._in_flight
        while busy := next(filter(in_flight.__contains__, keys), None):
            landed = in_flight[busy] = in_flight[busy] or asyncio.Event()
            await landed.wait()
        in_flight.update(dict.fromkeys(keys))

    def release(self, keys: Sequence[bytes]) -> None:
        for key in keys:
            if waiting := self._in_flight.pop(key, None):
                waiting.set()

    @asynccontextmanager
    async def claim(self, keys: Sequence[bytes]) -> AsyncIterator[None]:
        await self.hold(keys)
        try:
            yield
        finally:
            self.release(keys)
