"""A scripted model, for tests and demonstrations."""

from __future__ import annotations

import asyncio
import json
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from .types.errors import InputError
from .types.events import replay
from .types.info import FREE, ModelInfo
from .types.messages import Message, ToolCall
from .types.model import DEFAULT_OPTIONS, CallOptions, Model
from .types.request import CompletionRequest
from .types.response import CompletionResponse, Usage
from .types.tokens import estimate_tokens

_ABLE = ModelInfo(images=True, tools=True, tool_choice=True, schema=True, prices=FREE)


@dataclass(slots=True)
class Refusal:
    """A scripted refusal."""

    text: str = "I can't help with that."


class FakeModel(Model):
    """A model that answers from a script, for tests and demonstrations. Its answers are never stored.

    Parameters
    ----------
    script : iterable or callable
        One item for each request. An item is text, a dict (sent as JSON), a `Reasoning`, a `ToolCall`, a list
        of those, a `Refusal`, a `CompletionResponse`, an exception to raise, or a function from the request
        to any of these. A script that is itself a function answers every request.
    name : str, default "model"
        Its id is "fake/" and this name.
    info : ModelInfo, optional
        Its limits, capabilities and prices. By default it can do everything, and is free.
    delay : float, default 0
        The seconds that each answer takes.

    Attributes
    ----------
    requests : list of CompletionRequest
        What it has been asked.

    Examples
    --------
    >>> import rig_nb as rig
    >>> fake = rig.FakeModel(["Lisbon"])
    >>> rig.prompt("What is the capital of Portugal?", model=fake).text
    'Lisbon'
    >>> len(fake.requests)
    1
    """

    provider = "fake"

    def __init__(
        self,
        script: Iterable[Any] | Callable[[CompletionRequest], Any],
        *,
        name: str = "model",
        info: ModelInfo = _ABLE,
        delay: float = 0,
    ) -> None:
        self.name, self._info, self._delay = name, info, delay
        self._script = script if callable(script) else deque([script] if isinstance(script, str) else script)
        self.requests: list[CompletionRequest] = []

    @property
    def info(self) -> ModelInfo:
        return self._info

    @property
    def identity(self) -> None:
        return None

    async def complete(
        self, request: CompletionRequest, options: CallOptions = DEFAULT_OPTIONS
    ) -> CompletionResponse:
        if options.admit:
            await options.admit()
        self.requests.append(request)
        response = self._answer(request)
        await asyncio.sleep(self._delay)
        if options.streamed and options.on_event:
            for event in replay(self.id, response):
                options.on_event(event)
        return response

    def _answer(self, request: CompletionRequest) -> CompletionResponse:
        if not self._script:
            raise InputError(f"The FakeModel's script has no answer for request {len(self.requests)}.")
        item = self._script if callable(self._script) else self._script.popleft()
        if callable(item):
            item = item(request)
        if isinstance(item, BaseException):
            raise item
        if isinstance(item, CompletionResponse):
            return item
        if isinstance(item, Refusal):
            return CompletionResponse(usage=Usage(estimate_tokens(request), 1), refusal=item.text)
        content = tuple(
            replace(part, id=f"call_{len(self.requests)}_{index}")
            if isinstance(part, ToolCall) and not part.id
            else part
            for index, part in enumerate(
                Message.assistant(json.dumps(item) if type(item) is dict else item).content
            )
        )
        written = estimate_tokens(CompletionRequest([Message.assistant(content)]))
        return CompletionResponse(content, usage=Usage(estimate_tokens(request), written))
