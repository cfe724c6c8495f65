"""`rig.embed`: a vector for each text, paid for once."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rig_nb_providers.local.model import for_embedding
from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.messages import Json, well_formed
from rig_nb_providers.types.model import Model

from ..display.watch import Screen
from ..inputs.values import cell_text
from ..jobs.embedding import EmbeddingJob
from ..limits.limiter import limit_for
from ..results.states import download_view
from ..runtime import settings
from ..runtime.bridge import Work, wait
from ..runtime.public import awaitable, public


@public
def embed(
    texts: Iterable[Any] | str,
    *,
    model: str | Model,
    params: Json | None = None,
    fresh: bool = False,
    budget: float | None = None,
) -> NDArray[np.float32]:
    """Turn texts into vectors. Equal texts are sent once, and each batch is stored as it lands.

    Parameters
    ----------
    texts : list or Series of str
        The texts.
    model : str or Model
        An embedding model, such as "text-embedding-3-small", or "local" for one that needs no key.
    params : dict, optional
        Further fields for the provider's request body, such as `dimensions`.
    fresh : bool
        Ask again although vectors are stored, and replace them.
    budget : float, optional
        The most that may be spent, in US dollars.

    Returns
    -------
    numpy.ndarray
        A row for each text, in order. A missing or blank text has a row of NaN.

    Examples
    --------
    >>> len(rig.embed(["a kettle", "a lamp"], model="text-embedding-3-small"))
    2
    """
    return wait(_work(**locals()))


def _work(
    texts: Any, model: str | Model, params: Json | None, fresh: bool, budget: float | None
) -> Work[NDArray[np.float32]]:
    if getattr(texts, "ndim", 1) != 1 or not isinstance(texts, Iterable):
        raise InputError('rig.embed takes a list or one column of texts, such as df["text"].')
    listed = [texts] if isinstance(texts, str) else texts.tolist() if hasattr(texts, "tolist") else texts
    cells = map(cell_text, listed)
    cleaned = [well_formed(text) if text.strip() else None for text in cells]
    job = EmbeddingJob(
        for_embedding(settings.resolve(model)), cleaned, params=params, fresh=fresh, limit=limit_for(budget)
    )
    screen = Screen(False)

    def draw() -> None:
        if progress := job.progress:
            screen.update(download_view(progress))

    return Work(job.run, draw, lambda _: screen.close(()) if screen.is_open else None, stop=job.stop)


aembed = awaitable(embed, _work)
