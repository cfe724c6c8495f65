"""How each protocol asks for embeddings. Where a server would cut a long text, it is told to refuse it."""

from __future__ import annotations

import sys
from array import array
from base64 import b64decode
from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import quote

from ..types.errors import ProviderError
from ..types.messages import Json
from ..types.spec import ProviderSpec
from .embedder import Vector

_COHERE_TEXTS = 96
_BATCH_TOKENS = {"openai": 300_000, "azure": 300_000, "mistral": 16_384, "voyageai": 120_000}


class EmbeddingWire(NamedTuple):
    """`decode` gives a reply's vectors in the order of the texts, and its count of input tokens."""

    path: str
    encode: Callable[[list[str]], Json]
    decode: Callable[[Any], tuple[list[Any], int | None]]
    most_texts: int
    most_tokens: int = 100_000


def wire_for(spec: ProviderSpec, protocol: str, name: str, params: Json) -> EmbeddingWire:
    if not spec.embed_batch or protocol not in _WIRES:
        raise ProviderError(
            "unsupported", f"{spec.name} offers no embeddings. Try a model such as text-embedding-3-small."
        )
    return _WIRES[protocol](spec, name, params)


def as_vector(value: Any) -> Vector:
    """Four bytes a number, as models make them: a list of floats would take eight times the memory."""
    if not isinstance(value, str):
        return array("f", value)
    vector = array("f", b64decode(value))
    if sys.byteorder == "big":
        vector.byteswap()
    return vector


def _openai(spec: ProviderSpec, name: str, params: Json) -> EmbeddingWire:
    settings: Json = {"model": name}
    if spec.name in ("openai", "azure", "voyageai"):
        settings["encoding_format"] = "base64"  # a quarter of the bytes
    if spec.name == "voyageai":
        settings["truncation"] = False
    if spec.name in ("mistral", "voyageai"):
        params = _renamed(params, "output_dimension")
    if params.get("output_dtype", "float") != "float":  # base64 would not say which type it holds
        settings.pop("encoding_format", None)

    def decode(reply: Any) -> tuple[list[Any], int | None]:
        items = sorted(reply["data"], key=lambda item: item.get("index") or 0)
        usage = reply.get("usage") or {}
        return [item["embedding"] for item in items], usage.get("prompt_tokens") or usage.get("total_tokens")

    path = "/embeddings"
    if spec.auth == "azure":
        path = f"/openai/deployments/{quote(name, safe='')}/embeddings?api-version=2024-10-21"
    tokens = _BATCH_TOKENS.get(spec.name, 100_000)
    return EmbeddingWire(
        path, lambda texts: {**settings, **params, "input": texts}, decode, spec.embed_batch, tokens
    )


def gemini_path(name: str, method: str) -> str:
    return f"/v1beta/models/{quote(name.removeprefix('models/'), safe='')}:{method}"


def _gemini(spec: ProviderSpec, name: str, params: Json) -> EmbeddingWire:
    settings = {"model": f"models/{name.removeprefix('models/')}", **_renamed(params, "outputDimensionality")}
    return EmbeddingWire(
        gemini_path(name, "batchEmbedContents"),
        lambda texts: {"requests": [{**settings, "content": {"parts": [{"text": text}]}} for text in texts]},
        lambda reply: (
            [item["values"] for item in reply["embeddings"]],
            reply.get("usageMetadata", {}).get("promptTokenCount"),
        ),
        min(spec.embed_batch, 100),
    )


def _ollama(spec: ProviderSpec, name: str, params: Json) -> EmbeddingWire:
    return EmbeddingWire(
        "/api/embed",
        lambda texts: {"model": name, "truncate": False, **params, "input": texts},
        lambda reply: (reply["embeddings"], reply.get("prompt_eval_count")),
        spec.embed_batch,
    )


def _cohere(spec: ProviderSpec, name: str, params: Json) -> EmbeddingWire:
    return _cohere_style("/v2/embed", {"model": name, **params})


def _cohere_style(path: str, params: Json) -> EmbeddingWire:
    settings = {"input_type": "search_document", "embedding_types": ["float"], "truncate": "NONE"}
    settings |= _renamed(params, "output_dimension")

    def decode(reply: Any) -> tuple[list[Any], int | None]:
        vectors = reply["embeddings"]
        if isinstance(vectors, dict):
            vectors = vectors[settings["embedding_types"][0]]
        return vectors, reply.get("meta", {}).get("billed_units", {}).get("input_tokens")

    return EmbeddingWire(path, lambda texts: {**settings, "texts": texts}, decode, _COHERE_TEXTS)


def _bedrock(spec: ProviderSpec, name: str, params: Json) -> EmbeddingWire:
    path = f"/model/{quote(name, safe='')}/invoke"
    if "cohere." in name:
        return _cohere_style(path, params)
    if "amazon.nova" in name:
        return _nova(path, params)
    return EmbeddingWire(
        path,
        lambda texts: {**params, "inputText": texts[0]},
        lambda reply: ([reply["embedding"]], reply.get("inputTextTokenCount")),
        1,
    )


def _nova(path: str, params: Json) -> EmbeddingWire:
    settings = {"embeddingPurpose": "GENERIC_INDEX", **_renamed(params, "embeddingDimension")}

    def encode(texts: list[str]) -> Json:
        text = {"truncationMode": "NONE", "value": texts[0]}
        return {"taskType": "SINGLE_EMBEDDING", "singleEmbeddingParams": {**settings, "text": text}}

    return EmbeddingWire(
        path,
        encode,
        lambda reply: ([item["embedding"] for item in reply["embeddings"]], reply.get("inputTextTokenCount")),
        1,
    )


def _renamed(params: Json, dimensions: str) -> Json:
    """`dimensions` means the same everywhere, whatever the provider calls it."""
    return {dimensions if name == "dimensions" else name: value for name, value in params.items()}


_WIRES = {
    "openai-chat": _openai,
    "openai-responses": _openai,
    "gemini": _gemini,
    "ollama": _ollama,
    "cohere": _cohere,
    "bedrock": _bedrock,
}
