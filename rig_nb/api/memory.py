"""`rig.memories` and `rig.forget`: the facts that agents have recorded."""

from __future__ import annotations

import pandas as pd

from rig_nb_providers.types.errors import InputError

from ..agents.memory import DEFAULT_USER, MemoryStorage, SQLiteStorage, scope_name
from ..runtime.public import public


@public
def memories(user: str = DEFAULT_USER, *, storage: MemoryStorage | None = None) -> pd.DataFrame:
    """The facts that agents have remembered about a user.

    Parameters
    ----------
    user : str, optional
        Whose facts they are, as given to `Agent`.
    storage : MemoryStorage, optional
        Where the facts are kept, if not in the store.

    Returns
    -------
    DataFrame
        A row for each fact, with its `handle` and `text`. Its `session` is missing if it holds in every session.

    Examples
    --------
    >>> run = rig.prompt("Remember that I prefer metric units.", memory=True, user="ada")
    >>> facts = rig.memories("ada")
    """
    rows = [
        (fact.handle, fact.text, fact.session or None)
        for fact in (storage or SQLiteStorage()).facts(scope_name(user))
    ]
    return pd.DataFrame(rows, columns=["handle", "text", "session"], dtype="string")


@public
def forget(
    *handles: str, everything: bool = False, user: str = DEFAULT_USER, storage: MemoryStorage | None = None
) -> int:
    """Remove remembered facts.

    Parameters
    ----------
    *handles : str
        The handles of the facts, as `rig.memories` lists them.
    everything : bool, default False
        Remove all of the user's facts.
    user : str, optional
        Whose facts they are, as given to `Agent`.
    storage : MemoryStorage, optional
        Where the facts are kept, if not in the store.

    Returns
    -------
    int
        The number of facts removed.

    Examples
    --------
    >>> removed = rig.forget(everything=True, user="ada")
    """
    storage = storage or SQLiteStorage()
    facts = storage.facts(scope_name(user))
    for handle in set(handles) - {fact.handle for fact in facts}:
        raise InputError(f"No fact has the handle {handle!r}. `%rig memory` lists them.")
    doomed = [fact for fact in facts if everything or fact.handle in handles]
    for fact in doomed:
        storage.remove(fact)
    return len(doomed)
