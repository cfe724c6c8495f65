"""`rig.embed`: a vector for each text, paid for once."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rig_nb_providers.embeddings import batching
from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.messages import Json, well_formed
from rig_nb_providers.types.model import Model
from rig_nb_providers.types.response import Usage
from rig_nb_providers.types.tokens import BYTES_PER_TOKEN

from ..errors import NotStored
from ..inputs.values import cell_text
from ..limits.budgets import Budget, Limit, SoftLimit
from ..limits.limiter import limit_for
from ..results.dry_run import Forecast
from ..runtime import settings
from ..runtime.bridge import Work, wait
from ..runtime.public import awaitable, public
from ..store import answers
from ..store.database import database
from ..store.keys import Keys, canonical
from ..store.log import JobEntry

_FLOAT = np.dtype("<f4")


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
        An embedding model, such as "text-embedding-3-small".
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
    cells = map(cell_text, [texts] if isinstance(texts, str) else texts)
    job = _Embedding(
        settings.resolve(model), [well_formed(text) if text.strip() else None for text in cells], params
    )
    limit = limit_for(budget)
    return Work(lambda: job.run(limit, fresh))


aembed = awaitable(embed, _work)


class _Embedding:
    def __init__(self, model: Model, texts: list[str | None], params: Json | None) -> None:
        self._model, self._texts, self._params = model, texts, params
        self._db, self._mode = database(), settings.cache_mode()
        self._keys = Keys(model.identity or model.id, b"embedding" + canonical(params or {})).of_each(texts)
        self._vectors: dict[bytes | None, bytes] = {}
        self._entry = JobEntry("embed", model.id, "", len(texts))

    async def run(self, limit: Limit, fresh: bool) -> NDArray[np.float32]:
        if self._mode != "off" and not fresh:
            stored = answers.load(self._db, self._keys)
            self._vectors = {key: row.content for key, row in stored.items()}
        pairs = zip(self._keys, self._texts, strict=True)
        missing = {key: text for key, text in pairs if key and text and key not in self._vectors}
        if missing and self._mode == "only":
            raise NotStored(f"{len(missing):,} texts have no stored vector, and cache is 'only'.")
        try:
            if missing:
                await self._ask(list(missing), list(missing.values()), limit)
        except BaseException as error:
            self._entry.record(
                self._db, "failed" if isinstance(error, Exception) else "interrupted", "", str(error)
            )
            raise
        else:
            self._entry.record(self._db, "ok")
        finally:
            self._db.call_ended()
        return self._array()

    async def _ask(self, keys: list[bytes], texts: list[str], limit: Limit) -> None:
        model = self._model
        most = sum(len(text.encode()) + 2 for text in texts) // len(texts) + 1
        if isinstance(limit, SoftLimit):
            await limit.confirm_estimate(
                [Forecast(model, Usage(math.ceil(most / BYTES_PER_TOKEN)), len(texts))]
            )
        elif isinstance(limit, Budget):
            limit.check_priced(model)
        reserved = SoftLimit.worth(model, Usage(most)) * len(texts)

        def landed(start: int, vectors: Sequence[Any], usage: Usage) -> None:
            cost, now = model.info.cost(usage), time.time()
            for key, vector in zip(keys[start : start + len(vectors)], vectors, strict=True):
                data = self._vectors[key] = np.asarray(vector, _FLOAT).tobytes()
                if self._mode == "on":
                    answers.keep(self._db, answers.StoredAnswer(key, model.id, now, "", data, "embedding"))
            self._entry.tally(model.id).add(usage, cost)
            self._entry.record(self._db, "running")

        await limit.reserve(model, reserved)
        try:
            await batching.embed(model, texts, landed, params=self._params)
        finally:
            limit.settle(reserved, SoftLimit.worth(model, self._entry.total.usage))

    def _array(self) -> NDArray[np.float32]:
        sizes = set(map(len, self._vectors.values())) or {0}
        if len(sizes) > 1:
            raise InputError(f"{self._model.id} has changed since some vectors were stored. Pass fresh=True.")
        width = sizes.pop() // _FLOAT.itemsize
        blank = np.full(width, np.nan, _FLOAT).tobytes()
        data = bytearray().join([self._vectors.get(key, blank) for key in self._keys])
        return np.frombuffer(data, _FLOAT).reshape(len(self._keys), width)
