"""What every model offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass

from .events import Event, Listener, relay
from .info import ModelInfo
from .request import CompletionRequest
from .response import CompletionResponse


@dataclass(slots=True)
class CallOptions:
    """How one request is to be carried out.

    `on_event` hears of progress and retries and, when `streamed`, of the whole stream. `admit` is awaited
    just before each attempt, and may delay or forbid it. A `bulk` request is one of a job's many: it queues
    behind single requests, and outwaits throttling for as long as the model answers others. Requests with the
    same `job`, which is any object, are compared to tell one that has hung.
    """

    on_event: Listener | None = None
    streamed: bool = False
    admit: Callable[[], Awaitable[None]] | None = None
    bulk: bool = False
    job: object = None


DEFAULT_OPTIONS = CallOptions()


class Model(ABC):
    """Something that answers requests.

    A model that sets `awaits_admit` awaits `CallOptions.admit` itself, before each of its attempts, and reports
    each failed attempt that another follows as a `Retrying` event. For any other, the caller admits the call.
    """

    provider: str
    name: str
    max_concurrency: int | None = None
    awaits_admit = False

    @property
    def id(self) -> str:
        return f"{self.provider}/{self.name}"

    @property
    @abstractmethod
    def info(self) -> ModelInfo: ...

    @property
    @abstractmethod
    def identity(self) -> str | None:
        """All about this model that shapes its answers, without credentials. None: never cache them."""

    @property
    def identity_v1(self) -> str | None:
        """The identity under which the first version of the store kept this model's answers."""
        return self.identity

    async def served(self) -> str | None:
        """What a self-hosted server says that it serves under this name, or None."""
        return None

    @property
    def is_remote(self) -> bool:
        """Whether requests leave this machine."""
        return False

    @abstractmethod
    async def complete(
        self, request: CompletionRequest, options: CallOptions = DEFAULT_OPTIONS
    ) -> CompletionResponse: ...

    def stream(self, request: CompletionRequest) -> AsyncIterator[Event]:
        """The answer's events, ending with `Done`. Leaving early cancels the request."""
        return relay(lambda tell: self.complete(request, CallOptions(on_event=tell, streamed=True)))

    def expect(self, concurrency: int) -> None:  # noqa: B027
        """Start at this many requests at once, without ramping up to it."""

    async def responds(self) -> bool:
        """Whether the server is there at all, which tells a slow answer from a dead endpoint."""
        return True

    def sibling(self, name: str) -> Model | None:
        """Another model at the same endpoint, with the same credentials."""
        return None

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id}>"
