"""`local/minilm`: an embedding model that is fetched and loaded inside its first call."""

from __future__ import annotations

import asyncio
from array import array
from threading import Event
from typing import TYPE_CHECKING

from ..embeddings.embedder import Batch, Embedded, Embedder, EmbeddingModel
from ..types.errors import InputError, ProviderError
from ..types.events import Listener
from ..types.info import FREE, ModelInfo
from ..types.messages import Json
from ..types.model import DEFAULT_OPTIONS, CallOptions
from ..types.request import CompletionRequest
from ..types.response import CompletionResponse, Usage
from .prepare import EMBED_EXTRA, import_part, model_file, require
from .weights import Encoder

if TYPE_CHECKING:
    from .encoding import TextEncoder

INFO = ModelInfo(images=False, tools=False, prices=FREE)


class LocalEmbeddingModel(EmbeddingModel):
    provider = "local"

    def __init__(self, weights: Encoder) -> None:
        self._weights, self.name = weights, weights.name

    @property
    def info(self) -> ModelInfo:
        return INFO

    @property
    def identity(self) -> str:
        return f"local {self._weights.identity}"

    async def complete(
        self, request: CompletionRequest, options: CallOptions = DEFAULT_OPTIONS
    ) -> CompletionResponse:
        raise ProviderError("unsupported", f"{self.id} offers only embeddings. Use rig.embed.")

    def embedder(self, params: Json) -> Embedder:
        if params:
            raise InputError(f"{self.id} takes no params, so leave out {', '.join(map(str, params))}.")
        require(EMBED_EXTRA)
        return _LocalEmbedder(self._weights)


class _LocalEmbedder(Embedder):
    most_texts = 1024

    def __init__(self, weights: Encoder) -> None:
        from . import machine

        self._weights, self.at_once = weights, machine.threads()
        self._encoder: TextEncoder | None = None
        self._loading = asyncio.Lock()

    async def embed(self, batch: Batch, options: CallOptions) -> Embedded:
        if options.admit:
            await options.admit()
        encoder, stop = await self._load(options.on_event), Event()
        try:
            vectors, tokens = await asyncio.to_thread(encoder.encode, batch.texts, stop)
        finally:
            stop.set()
        return Embedded([array("f", vector.tobytes()) for vector in vectors], Usage(tokens))

    async def _load(self, on_event: Listener | None) -> TextEncoder:
        async with self._loading:
            if self._encoder is None:
                path = await model_file(self._weights, on_event)
                await import_part("encoding", EMBED_EXTRA)
                from .encoding import load

                self._encoder = await asyncio.to_thread(load, path, self._weights.window)
            return self._encoder
