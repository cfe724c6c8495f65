"""Which model a key stands for."""

from __future__ import annotations

import json
from typing import NamedTuple

from rig_nb_providers.types.model import Model

from . import notes
from .database import Database

# The kinds of note that keys depend on. They go wherever answers go, and are never cleared.
KEY_NOTES = ("keys", "served", "version 1 model")


class Identity(NamedTuple):
    """`version_1` is set where the store may hold this model's answers under keys of format version 1."""

    current: str
    version_1: str | None


async def identify(db: Database, model: Model, *, may_ask: bool) -> Identity:
    """A server of the user's own may serve another model under the same name, so it is asked which."""
    chosen = model.identity or model.id
    served = await model.served() if may_ask else None
    identity: Identity | None = db.known.get((chosen, served))
    if identity is None:
        if served:
            notes.put(db, "served", chosen, served)
        last_served = served or await _note(db, "served", chosen) or ""
        identity = Identity(f"2 {chosen} {last_served}", await _version_1(db, model, [chosen, last_served]))
        for outdated in [key for key in db.known if type(key) is tuple and key[0] == chosen]:
            del db.known[outdated]
        db.known[chosen, served] = identity
    return identity


async def _version_1(db: Database, model: Model, now: list[str]) -> str | None:
    """Version 1 took some different models for one. Its answers are given to the first of them that is used."""
    if await _note(db, "keys", "version 1") is None:
        return None
    old = model.identity_v1 or model.id
    first = json.loads(await _note(db, "version 1 model", old) or "null")
    if first in (None, [now[0], ""]):
        notes.put(db, "version 1 model", old, json.dumps(first := now))
    return old if first == now else None


async def _note(db: Database, kind: str, key: str) -> str | None:
    note = await notes.aget(db, kind, key)
    return note.value if note else None
