"""Vectors for texts, asked for in batches that fit the provider's limits."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator
from functools import partial
from math import inf

from ..remote.model import RemoteModel
from ..types.errors import InputError, ProviderError
from ..types.messages import Json, well_formed
from ..types.model import CallOptions, Model
from ..types.response import Usage
from .embedder import Batch, Embedded, Embedder, EmbeddingModel, Vector, most_tokens_of
from .remote import RemoteEmbedder

type OnBatch = Callable[[int, list[Vector], Usage], None]
type Send = Callable[[CallOptions], Awaitable[Embedded]]
type Through = Callable[[Batch, Send], Awaitable[Embedded]]


def _directly(batch: Batch, send: Send) -> Awaitable[Embedded]:
    return send(CallOptions(bulk=True))


async def embed(
    model: Model,
    texts: Iterable[str],
    on_batch: OnBatch,
    *,
    params: Json | None = None,
    through: Through = _directly,
    most_tokens: float = inf,
) -> None:
    """Embed the texts. `params` go to the provider; `dimensions` among them is spelled as it wants.

    `on_batch(start, vectors, usage)` is given each batch as it lands. After a failure no more are sent, but
    those under way, being paid for, still land before it is raised. `through(batch, send)` carries out each
    batch by awaiting `send(options)`, so that it can admit and settle the attempts. `most_tokens` makes
    batches smaller than the provider would.
    """
    embedder = _embedder(model, params or {})
    batches = _batches(_checked(texts), embedder.most_texts, min(embedder.most_tokens, most_tokens))
    lengths: set[int] = set()
    failures: list[Exception] = []

    async def work() -> None:
        while not failures and (batch := next(batches, None)):
            try:
                vectors, usage = await through(batch, partial(embedder.embed, batch))
                lengths.update(map(len, vectors))
                if len(lengths) > 1:
                    raise ProviderError("bad_response", f"{model.id} gave vectors of different lengths.")
                on_batch(batch.start, vectors, usage)
            except Exception as error:
                failures.append(error)

    await asyncio.gather(*(work() for _ in range(embedder.at_once)))
    if failures:
        raise failures[0]


def _embedder(model: Model, params: Json) -> Embedder:
    if isinstance(model, EmbeddingModel):
        return model.embedder(params)
    if isinstance(model, RemoteModel):
        return RemoteEmbedder(model, params)
    raise ProviderError("unsupported", f"{model.id} offers no embeddings. Try ollama/nomic-embed-text.")


def _checked(texts: Iterable[str]) -> list[str]:
    texts = [texts] if isinstance(texts, str) else list(texts)
    for position, text in enumerate(texts):
        if not isinstance(text, str) or not text:
            raise InputError(f"Text {position} is empty or not a string, so it cannot be embedded.")
    return list(map(well_formed, texts))


def _batches(texts: list[str], most_texts: int, most_tokens: float) -> Iterator[Batch]:
    start = size = 0
    for position, text in enumerate(texts):
        tokens = most_tokens_of(text)
        if position > start and (position - start == most_texts or size + tokens > most_tokens):
            yield Batch(start, texts[start:position], size)
            start, size = position, 0
        size += tokens
    if texts:
        yield Batch(start, texts[start:], size)
