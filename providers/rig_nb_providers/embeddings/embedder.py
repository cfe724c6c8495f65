"""What a model that makes vectors offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from array import array
from typing import NamedTuple

from ..types.messages import Json
from ..types.model import CallOptions, Model
from ..types.response import Usage

type Vector = array[float]


class Batch(NamedTuple):
    """Texts that go in one request. `start` is the position of the first among all the caller's texts."""

    start: int
    texts: list[str]
    most_tokens: int


class Embedded(NamedTuple):
    """A vector of 32-bit floats for each text of a batch, in order."""

    vectors: list[Vector]
    usage: Usage


class Embedder(ABC):
    """A model's way to embed with given parameters: the limits of a batch, and how many may be under way."""

    most_texts: int
    most_tokens: int = 100_000
    at_once: int = 16

    @abstractmethod
    async def embed(self, batch: Batch, options: CallOptions) -> Embedded:
        """Awaits `options.admit` before each attempt, as `Model.complete` does."""


class EmbeddingModel(Model):
    """A model that makes vectors without one of the providers' protocols."""

    @abstractmethod
    def embedder(self, params: Json) -> Embedder: ...


def most_tokens_of(text: str) -> int:
    """No tokenizer makes more than a token of a byte, and a mark at either end."""
    return len(text.encode()) + 2
