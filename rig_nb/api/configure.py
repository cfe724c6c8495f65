"""`rig.configure`: defaults for the whole process."""

from __future__ import annotations

import os
from collections.abc import Iterable
from types import EllipsisType

from rig_nb_providers.types.model import Model

from ..runtime import settings
from ..runtime.public import public
from ..runtime.settings import CacheMode


@public
def configure(
    *,
    model: str | Model | EllipsisType | None = ...,
    cache: CacheMode | EllipsisType = ...,
    home: str | os.PathLike[str] | EllipsisType | None = ...,
    budget: float | EllipsisType | None = ...,
    allow_providers: Iterable[str] | EllipsisType | None = ...,
) -> None:
    """Set defaults for this process. Settings that are not named stay as they are.

    Parameters
    ----------
    model : str, Model or None
        The model used when none is named.
    cache : {"on", "off", "only"}
        Whether answers are stored and replayed. "only" replays, and sends nothing.
    home : path or None
        The store's folder. None keeps nothing on disk.
    budget : float or None
        The most that this kernel or script may spend in all, in US dollars, its worker processes included.
        What it has spent already counts. None removes the limit.
    allow_providers : list of str or None
        The only providers that may be called. None allows all.

    Returns
    -------
    None

    Examples
    --------
    >>> rig.configure(model="gpt-6-luna", allow_providers=["openai", "local"])
    """
    settings.update({name: value for name, value in locals().items() if value is not ...})
