"""What a local model needs before its first call: the packages of an extra, and its file."""

from __future__ import annotations

import asyncio
import time
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from ..types.errors import ProviderError
from ..types.events import Listener, Progress
from .weights import Encoder, Fetched, on_disk

REPORT_SECONDS = 0.1


class Extra(NamedTuple):
    name: str
    modules: tuple[str, ...]


CHAT_EXTRA = Extra("local", ("filelock", "gguf", "huggingface_hub", "psutil", "xllamacpp"))
EMBED_EXTRA = Extra("embed", ("filelock", "huggingface_hub", "onnx", "onnxruntime", "psutil", "tokenizers"))


def require(extra: Extra) -> None:
    if not all(map(find_spec, extra.modules)):
        raise ProviderError(
            "unknown_model",
            f'Local models need an extra. In your checkout of rig-nb, run: pip install ".[{extra.name}]"',
        )


async def import_part(module: str, extra: Extra) -> None:
    """Import one of this package's modules that needs `extra`, without holding up the event loop."""
    require(extra)
    await asyncio.to_thread(import_module, f"{__package__}.{module}")


async def model_file(weights: Fetched, on_event: Listener | None) -> Path:
    """The file to load, fetched first if need be."""
    if path := on_disk(weights):
        return path
    await import_part("fetch", EMBED_EXTRA if isinstance(weights, Encoder) else CHAT_EXTRA)
    from .fetch import fetch

    return await fetch(weights, _ProgressThrottle(on_event))


class _ProgressThrottle:
    """Passes on the first and last progress report of each stage, and a few a second between them."""

    def __init__(self, listener: Listener | None) -> None:
        self._listener, self._stage, self._due = listener, "", 0.0

    def __call__(self, stage: str, done: int, total: int) -> None:
        now = time.monotonic()
        if self._listener and (stage != self._stage or done == total or now >= self._due):
            self._stage, self._due = stage, now + REPORT_SECONDS
            self._listener(Progress(stage, done, total or None))
