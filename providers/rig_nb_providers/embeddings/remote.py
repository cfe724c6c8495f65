"""Embedding over HTTP."""

from __future__ import annotations

from typing import Any

from ..auth.scrubber import refresh, scrub, scrub_piece
from ..remote.model import RemoteModel
from ..types.errors import ProviderError
from ..types.jsontext import write_json
from ..types.messages import Json
from ..types.model import CallOptions
from ..types.response import Usage
from .embedder import Batch, Embedded, Embedder, most_tokens_of
from .wires import as_vector, gemini_path, wire_for

_UNBILLED = CallOptions(bulk=True)


class RemoteEmbedder(Embedder):
    def __init__(self, model: RemoteModel, params: Json) -> None:
        self._model = model
        self._wire = wire_for(model.endpoint.spec, model.protocol, model.name, params)
        self.most_texts, self.most_tokens = self._wire.most_texts, self._wire.most_tokens

    async def embed(self, batch: Batch, options: CallOptions) -> Embedded:
        refresh()
        model, wire, texts = self._model, self._wire, list(map(scrub_piece, batch.texts))

        def decode(reply: Any) -> Embedded:
            values, tokens = wire.decode(reply)
            if len(values) != len(texts) or not all(values):
                raise ProviderError(
                    "bad_response", f"{model.id} did not give a vector for each of {len(texts)} texts."
                )
            return Embedded(list(map(as_vector, values)), Usage(int(tokens or 0)))

        if model.protocol == "gemini":
            await self._refuse_long(batch)
        try:
            return await model.endpoint.fetch(
                wire.path, write_json(wire.encode(texts)), decode, options=options, model=model.name
            )
        except ProviderError as error:
            if error.category == "context_length":
                longest = batch.start + texts.index(max(texts, key=len))
                error.args = (f"{str(error).splitlines()[0]}\nSplit the long texts, such as text {longest}.",)
            raise

    async def _refuse_long(self, batch: Batch) -> None:
        """Gemini cuts a long text without a word and cannot be told not to, so it is asked to count first."""
        model, limit = self._model, self._model.info.context_tokens
        for position, text in enumerate(batch.texts, batch.start):
            if limit and most_tokens_of(text) > limit:
                body = write_json({"contents": [{"parts": [{"text": scrub(text)}]}]})
                path = gemini_path(model.name, "countTokens")
                tokens = await model.endpoint.fetch(
                    path, body, lambda reply: int(reply["totalTokens"]), options=_UNBILLED, model=model.name
                )
                if tokens > limit:
                    raise ProviderError(
                        "context_length",
                        f"Text {position} has {tokens:,} tokens; {model.id} reads at most {limit:,}. Split it.",
                    )
