"""Vectors for texts, asked for in batches that fit the provider's limits."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ..remote.model import RemoteModel
from ..types.errors import InputError, ProviderError
from ..types.jsontext import write_json
from ..types.messages import Json, well_formed
from ..types.model import CallOptions, Model
from ..types.response import Usage
from .wires import EmbeddingWire, Vector, as_vector, gemini_path, wire_for

OnBatch = Callable[[int, list[Vector], Usage], None]

_AT_ONCE = 16
_BULK = CallOptions(bulk=True)


async def embed(model: Model, texts: Iterable[str], on_batch: OnBatch, *, params: Json | None = None) -> None:
    """Embed the texts. `params` go to the provider; `dimensions` among them is spelled as it wants.

    `on_batch(start, vectors, usage)` is given each batch as it lands, in `array.array`s of 32-bit floats.
    After a failure no more are sent, but those under way, being paid for, still land before it is raised.
    """
    if not isinstance(model, RemoteModel):
        raise ProviderError("unsupported", f"{model.id} offers no embeddings. Try ollama/nomic-embed-text.")
    wire = wire_for(model.endpoint.spec, model.protocol, model.name, params or {})
    batches = _batches(_checked(texts), wire)
    lengths: set[int] = set()
    failures: list[Exception] = []

    async def work() -> None:
        while not failures and (batch := next(batches, None)):
            try:
                vectors, usage = await _ask(model, wire, *batch)
                lengths.update(map(len, vectors))
                if len(lengths) > 1:
                    raise ProviderError("bad_response", f"{model.id} gave vectors of different lengths.")
                on_batch(batch[0], vectors, usage)
            except Exception as error:
                failures.append(error)

    await asyncio.gather(*(work() for _ in range(_AT_ONCE)))
    if failures:
        raise failures[0]


def _checked(texts: Iterable[str]) -> list[str]:
    texts = [texts] if isinstance(texts, str) else list(texts)
    for position, text in enumerate(texts):
        if not isinstance(text, str) or not text:
            raise InputError(f"Text {position} is empty or not a string, so it cannot be embedded.")
    return list(map(well_formed, texts))


def _batches(texts: list[str], wire: EmbeddingWire) -> Iterator[tuple[int, list[str]]]:
    """Runs of texts and where each starts. Bytes stand in for tokens: a tokenizer makes no more than that."""
    start = size = 0
    for position, text in enumerate(texts):
        tokens = _most_tokens(text)
        if position > start and (position - start == wire.most_texts or size + tokens > wire.most_tokens):
            yield start, texts[start:position]
            start, size = position, 0
        size += tokens
    if texts:
        yield start, texts[start:]


def _most_tokens(text: str) -> int:
    return len(text.encode()) + 2  # with the marks at either end


async def _ask(
    model: RemoteModel, wire: EmbeddingWire, start: int, texts: list[str]
) -> tuple[list[Vector], Usage]:
    def decode(reply: Any) -> tuple[list[Vector], Usage]:
        values, tokens = wire.decode(reply)
        if len(values) != len(texts) or not all(values):
            raise ProviderError(
                "bad_response", f"{model.id} did not give a vector for each of {len(texts)} texts."
            )
        return list(map(as_vector, values)), Usage(int(tokens or 0))

    body = write_json(wire.encode(texts))
    if model.protocol == "gemini":
        await _refuse_long(model, start, texts)
    try:
        return await model.endpoint.fetch(wire.path, body, decode, options=_BULK)
    except ProviderError as error:
        if error.category == "context_length":
            longest = start + texts.index(max(texts, key=len))
            error.args = (f"{str(error).splitlines()[0]}\nSplit the long texts, such as text {longest}.",)
        raise


async def _refuse_long(model: RemoteModel, start: int, texts: list[str]) -> None:
    """Gemini cuts a long text without a word and cannot be told not to, so it is asked to count first."""
    limit = model.info.context_tokens
    for position, text in enumerate(texts, start):
        if limit and _most_tokens(text) > limit:
            body = write_json({"contents": [{"parts": [{"text": text}]}]})
            path = gemini_path(model.name, "countTokens")
            tokens = await model.endpoint.fetch(
                path, body, lambda reply: int(reply["totalTokens"]), options=_BULK
            )
            if tokens > limit:
                raise ProviderError(
                    "context_length",
                    f"Text {position} has {tokens:,} tokens; {model.id} reads at most {limit:,}. Split it.",
                )
