"""Keys and stored answers for the requests of one call or job."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Sequence

from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.messages import Content, Message
from rig_nb_providers.types.model import Model

from ..results.turn import Turn
from ..runtime import settings
from ..store import answers
from ..store.answers import StoredAnswer
from ..store.database import database
from ..store.keys import Keys
from .plan import Plan

# The keys of the requests under way in this process, each with an event once another request waits for it.
in_flight: dict[bytes, asyncio.Event | None] = {}


class Replay:
    """`reads` says whether stored answers are used, and `writes` whether new ones are kept."""

    def __init__(self, model: Model, fallback: Model | None, chosen: Plan, *, fresh: bool) -> None:
        self.db, self.mode = database(), settings.cache_mode()
        if self.mode == "only" and fresh:
            raise InputError("fresh asks for a new answer, but cache is 'only', which sends nothing.")
        self.identity = model.identity
        self.reads = self.mode != "off" and not fresh and self.identity is not None
        self.writes = self.mode == "on" and self.identity is not None
        self._model, self._chosen = model, chosen
        # An answer that a fallback gave stands only while that model is still the fallback.
        self._authors = (model.id, fallback.id) if fallback else (model.id,)
        self._keys: Keys | None = None
        self._others_saved = self.db.saved

    def keys(self, items: Iterable[str | Message | None]) -> list[bytes | None]:
        """The key of the request that has each of these as its only message."""
        if self._keys is None:
            model, plan = self._model, self._chosen
            shape = plan.request(model.info, [Message.user("")], opening=True, max_tokens=plan.max_tokens)
            self._keys = Keys.like(self.identity or model.id, shape)
        return self._keys.of_each(items)

    async def find(self, keys: Iterable[bytes | None], *, whole: bool = False) -> dict[bytes, StoredAnswer]:
        found = answers.load(self.db, keys, whole=whole) if self.reads else {}
        return {key: answer for key, answer in found.items() if answer.model in self._authors}

    @property
    def is_outdated(self) -> bool:
        """Whether another call has stored answers since this one began, so that a missing one may now exist."""
        return self.db.saved != self._others_saved

    def save(self, key: bytes, content: Sequence[Content], turns: Sequence[Turn]) -> None:
        if self.writes:
            answers.save(self.db, key, content, turns)
            self.db.saved += 1
            self._others_saved += 1
