"""`rig.memories` and `rig.forget`: the facts that agents have recorded."""

from __future__ import annotations

import pandas as pd

from rig_nb_providers.types.errors import InputError

from ..agents.memory import DEFAULT_USER, MemoryStorage, SQLiteStorage, scope_name
from ..runtime.public import public


@public
def memories(user: str = DEFAULT_USER, *, storage: MemoryStorage | None = None) -> pd.DataFrame:
    """A user's remembered facts. `session` is missing for those that hold in every session."""
    rows = [
        (fact.handle, fact.text, fact.session or None)
        for fact in (storage or SQLiteStorage()).facts(scope_name(user))
    ]
    return pd.DataFrame(rows, columns=["handle", "text", "session"], dtype="string")


@public
def forget(
    *handles: str, everything: bool = False, user: str = DEFAULT_USER, storage: MemoryStorage | None = None
) -> int:
    """Remove the user's facts with these handles, or `everything`, and say how many went."""
    storage = storage or SQLiteStorage()
    facts = storage.facts(scope_name(user))
    for handle in set(handles) - {fact.handle for fact in facts}:
        raise InputError(f"No fact has the handle {handle!r}. `%rig memory` lists them.")
    doomed = [fact for fact in facts if everything or fact.handle in handles]
    for fact in doomed:
        storage.remove(fact)
    return len(doomed)
