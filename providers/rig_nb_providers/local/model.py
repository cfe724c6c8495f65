"""`local/...`: a model that is fetched and loaded inside its first call."""

from __future__ import annotations

import asyncio
import hashlib
import re
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from ..remote import preflight
from ..types.errors import ProviderError
from ..types.events import Listener, Progress
from ..types.info import FREE, ModelInfo
from ..types.model import DEFAULT_OPTIONS, CallOptions, Model
from ..types.request import CompletionRequest
from ..types.response import CompletionResponse
from ..types.spec import ProviderSpec, Quirks
from .queue import exclusive
from .weights import Checkpoint, GgufFile, on_disk, parse

if TYPE_CHECKING:
    from .engine import Engine

CONTEXT_TOKENS = 8192
EXTRA = ("filelock", "gguf", "huggingface_hub", "psutil", "xllamacpp")
SPEC = ProviderSpec("local", needs_key=False, quirks=Quirks(files=False, thinking="template"))
STALL_SECONDS = 3600  # a slow processor can take many minutes to read a full context
REPORT_SECONDS = 0.1
TOO_LONG = re.compile(r"\((\d+) tokens\) exceeds the available context size \((\d+) tokens\)")

# llama.cpp ignores a named tool choice, and lets prose come before a required call.
ANY_GGUF = ModelInfo(CONTEXT_TOKENS, images=False, tool_choice=False, schema=True, prices=FREE)
SMOLLM2 = replace(ANY_GGUF, tools=True, reasoning=False)


class LocalModel(Model):
    """`name` is what follows `local/`: a SmolLM2 size, a GGUF's path, or its name on Hugging Face."""

    provider = "local"
    max_concurrency = 1  # each further slot would read the shared prefix again, and divide the context

    def __init__(self, name: str = "") -> None:
        self._weights = parse(name)
        self.name = self._weights.name
        # With no template of ours, llama.cpp uses the one inside the GGUF.
        self._template = _smollm2_template() if isinstance(self._weights, Checkpoint) else ""

    @property
    def info(self) -> ModelInfo:
        return SMOLLM2 if isinstance(self._weights, Checkpoint) else ANY_GGUF

    @property
    def identity(self) -> str:
        return f"local {self._weights.identity} {hashlib.sha256(self._template.encode()).hexdigest()[:16]}"

    async def complete(
        self, request: CompletionRequest, options: CallOptions = DEFAULT_OPTIONS
    ) -> CompletionResponse:
        from ..remote.model import RemoteModel
        from ..transport.endpoint import Endpoint

        preflight.check(request, self.id, self.info)
        if request.tool_choice == "none":
            # The template would still offer the tools, and a call would come back as text.
            request = replace(request, tools=(), tool_choice=None)
        async with self.running(options.on_event) as engine:
            # The one retry is for a pooled connection that the server has just closed.
            endpoint = Endpoint(
                SPEC, f"{engine.url}/v1", api_key=engine.key, max_retries=1, timeout=STALL_SECONDS
            )
            if request.tools and not await asyncio.to_thread(engine.takes_tools):
                raise ProviderError(
                    "unsupported",
                    f"The chat template of {self.id} has no place for tools. "
                    "Leave them out, or choose another model.",
                )
            try:
                return await RemoteModel(endpoint, self.name, "openai-chat", self.info).complete(
                    request, options
                )
            except ProviderError as error:
                # llama.cpp's own advice is to enlarge the context, which our users cannot do.
                if not (counts := TOO_LONG.search(error.provider_message or "")):
                    raise
                raise ProviderError(
                    "context_length",
                    f"The request has {int(counts[1]):,} tokens, and {self.id} reads at most "
                    f"{int(counts[2]):,}. Shorten it, or choose a model with a longer context.",
                    status=error.status,
                    provider_message=error.provider_message,
                ) from None

    async def path(self, on_event: Listener | None = None) -> Path:
        """The model's GGUF, fetched first if need be."""
        if isinstance(self._weights, GgufFile):
            return self._weights.check()
        if path := on_disk(self._weights):
            return path
        await _import("fetch")
        from .fetch import fetch

        return await fetch(self._weights, _ProgressThrottle(on_event))

    @asynccontextmanager
    async def running(self, on_event: Listener | None = None) -> AsyncIterator[Engine]:
        """The loaded engine, with its `url` and `key`. Other local requests wait until the block ends."""
        path = await self.path(on_event)
        await _import("engine")
        from . import engine

        async with exclusive():
            if not engine.is_loaded(identity := self.identity) and on_event:
                on_event(Progress(f"Loading {self.name}"))
                await asyncio.sleep(REPORT_SECONDS)  # loading holds the GIL, so let this be drawn first
            yield await asyncio.to_thread(engine.load, identity, path, self._template, CONTEXT_TOKENS)


class _ProgressThrottle:
    """Passes on the first and last progress report of each stage, and a few a second between them."""

    def __init__(self, listener: Listener | None) -> None:
        self._listener, self._stage, self._due = listener, "", 0.0

    def __call__(self, stage: str, done: int, total: int) -> None:
        now = time.monotonic()
        if self._listener and (stage != self._stage or done == total or now >= self._due):
            self._stage, self._due = stage, now + REPORT_SECONDS
            self._listener(Progress(stage, done, total or None))


@cache
def _smollm2_template() -> str:
    return Path(__file__).with_name("smollm2.jinja").read_text(encoding="utf-8")


async def _import(module: str) -> None:
    """Import a part that needs the extra, without holding up the event loop."""
    if not all(map(find_spec, EXTRA)):
        raise ProviderError(
            "unknown_model",
            'Local models need an extra. In your checkout of rig-nb, run: pip install ".[local]"',
        )
    await asyncio.to_thread(import_module, f"{__package__}.{module}")
