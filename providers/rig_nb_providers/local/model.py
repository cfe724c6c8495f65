"""`local/...`: a model that is fetched and loaded inside its first call."""

from __future__ import annotations

import asyncio
import hashlib
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import cache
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
from .embedding import LocalEmbeddingModel
from .prefill import prefilled
from .prepare import CHAT_EXTRA, import_part, model_file
from .queue import exclusive
from .weights import DEFAULT_ENCODER, ENCODERS, SMOLLM3, Checkpoint, GgufFile, find_encoder, parse

if TYPE_CHECKING:
    from .engine import Engine

CONTEXT_TOKENS = 8192
SPEC = ProviderSpec("local", needs_key=False, quirks=Quirks(files=False, thinking="template", prefill=True))
STALL_SECONDS = 3600  # a slow processor can take many minutes to read a full context
# SmolLM3 knows no levels of effort, so each is a limit on the tokens that it may think for.
THINKING_TOKENS = {"low": 512, "medium": 2048, "high": 6144}
ENOUGH_THOUGHT = "\n\nI have thought for long enough, so I will now give my answer.\n"
TOO_LONG = re.compile(r"\((\d+) tokens\) exceeds the available context size \((\d+) tokens\)")

# llama.cpp ignores a named tool choice, and lets prose come before a required call.
ANY_GGUF = ModelInfo(CONTEXT_TOKENS, images=False, tool_choice=False, schema=True, prices=FREE)
SMOLLM = replace(ANY_GGUF, tools=True, reasoning=False)
THINKING_SMOLLM = replace(SMOLLM, reasoning=True)


def local_model(name: str = "") -> Model:
    """The chat or embedding model meant by what follows `local/`."""
    encoder = find_encoder(name)
    return LocalEmbeddingModel(encoder) if encoder else LocalModel(name)


def for_embedding(model: Model) -> Model:
    """`model`, except that bare `local` stands for the default embedding model here."""
    if not isinstance(model, LocalModel):
        return model
    if model.is_default:
        return LocalEmbeddingModel(ENCODERS[DEFAULT_ENCODER])
    choices = " or ".join(f"local/{name}" for name in ENCODERS)
    raise ProviderError("unsupported", f"{model.id} offers no embeddings. Use {choices}.")


class LocalModel(Model):
    """`name` is what follows `local/`: a built-in model, a GGUF's path, or its name on Hugging Face."""

    provider = "local"
    awaits_admit = True
    max_concurrency = 1  # each further slot would read the shared prefix again, and divide the context

    def __init__(self, name: str = "") -> None:
        self._weights = parse(name)
        self.name, self.is_default = self._weights.name, not name.strip()
        # With no template of ours, llama.cpp uses the one inside the GGUF.
        self._template = _template(self._weights.template) if isinstance(self._weights, Checkpoint) else ""

    @property
    def info(self) -> ModelInfo:
        if self._weights == SMOLLM3:
            return THINKING_SMOLLM
        return SMOLLM if isinstance(self._weights, Checkpoint) else ANY_GGUF

    @property
    def identity(self) -> str:
        return f"local {self._weights.identity} {hashlib.sha256(self._template.encode()).hexdigest()[:16]}"

    async def complete(
        self, request: CompletionRequest, options: CallOptions = DEFAULT_OPTIONS
    ) -> CompletionResponse:
        from ..remote.model import RemoteModel
        from ..transport.endpoint import Endpoint

        if request.search:
            raise preflight.cannot_search(self.id)
        preflight.check(request, self.id, self.info)
        if request.tool_choice == "none":
            # The template would still offer the tools, and a call would come back as text.
            request = replace(request, tools=(), tool_choice=None)
        if self._weights == SMOLLM3:
            request = _with_thinking_limit(request)
        if self._template and not options.streamed:  # a stream would leave the prefilled text out
            request = prefilled(request)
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
                if not engine.is_alive:
                    raise ProviderError(
                        "unavailable",
                        f"The process that ran {self.id} has ended, perhaps for lack of memory. "
                        "The next request will load the model again.",
                    ) from None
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
        return await model_file(self._weights, on_event)

    @asynccontextmanager
    async def running(self, on_event: Listener | None = None) -> AsyncIterator[Engine]:
        """The loaded engine, with its `url` and `key`. Other local requests wait until the block ends."""
        path = await self.path(on_event)
        await import_part("engine", CHAT_EXTRA)
        from . import engine

        async with exclusive():
            if not engine.is_loaded(identity := self.identity) and on_event:
                on_event(Progress(f"Loading {self.name}"))
            yield await engine.load(identity, path, self._template, CONTEXT_TOKENS)


def _with_thinking_limit(request: CompletionRequest) -> CompletionRequest:
    """The request with thinking switched off, unless it was asked for."""
    if request.reasoning is None or request.reasoning == "off":
        return replace(request, reasoning="off")
    limit = {
        "thinking_budget_tokens": THINKING_TOKENS[request.reasoning],
        "reasoning_budget_message": ENOUGH_THOUGHT,
    }
    return replace(request, additional_params=limit | request.additional_params)


@cache
def _template(name: str) -> str:
    return Path(__file__).with_name(f"{name}.jinja").read_text(encoding="utf-8")
