"""What every provider's batch API offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from math import inf
from typing import Any, Literal, NamedTuple
from urllib.parse import quote

from ..protocols.base import Encoded
from ..transport.body import Body
from ..transport.endpoint import Endpoint
from ..types.errors import ProviderError
from ..types.events import Event, Retrying
from ..types.jsontext import MISSHAPEN, parse_json, write_json
from ..types.messages import Json
from ..types.model import CallOptions

type State = Literal["running", "cancelling", "completed", "expired", "cancelled", "failed"]
type Admit = Callable[[], Awaitable[None]]


@dataclass(frozen=True, slots=True, kw_only=True)
class Status:
    """How a batch stands at its provider.

    `succeeded` is the provider's count of requests that it will bill, if it gives one. `files` hold the
    results. `error` says why a batch failed as a whole.
    """

    id: str
    state: State
    succeeded: int | None = None
    failed: int = 0
    files: tuple[str, ...] = ()
    error: ProviderError | None = None

    @property
    def has_ended(self) -> bool:
        return self.state not in ("running", "cancelling")


class Result(NamedTuple):
    """One request's end. `status` is what HTTP would have said, or `NEVER_RAN`; `body` is the reply or error."""

    id: str
    status: int
    body: Any


NEVER_RAN = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Draft:
    """A batch to be sent. `name` is ours, and `path` and `headers` are those of a live request of its kind."""

    name: str
    path: str
    headers: Mapping[str, str]
    lines: list[bytes]


class BatchApi(ABC):
    """The batches at one endpoint. Unless it `keeps_names`, what `find` gives may be someone else's batch."""

    most_requests = 50_000
    most_bytes = 95_000_000  # within every provider's limit, and little enough to hold in memory
    keeps_names = True
    headers: Mapping[str, str] | None = None

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint

    @abstractmethod
    def line(self, id: str, request: Encoded) -> bytes:
        """One request, as it is written in a batch."""

    async def upload(self, draft: Draft) -> str | None:
        """Upload the requests, if they are not sent by `create`, and give the file's id. It costs nothing."""
        return None

    @abstractmethod
    async def create(self, draft: Draft, file: str | None, admit: Admit) -> Status:
        """Start the batch. After an error that `may_have_made_a_batch`, look for it with `find`."""

    @abstractmethod
    async def find(self, name: str, requests: int, sent: float, others: Collection[str]) -> Status | None:
        """A batch whose id was lost. It was sent at the Unix time `sent`, and its id is none of `others`."""

    @abstractmethod
    async def status(self, id: str) -> Status: ...

    @abstractmethod
    async def results(self, status: Status) -> list[Result]:
        """The results of a batch that has ended, in any order. A request may have none."""

    @abstractmethod
    async def cancel(self, id: str) -> None: ...

    @abstractmethod
    async def clear(self, name: str, file: str | None, status: Status | None) -> None:
        """Delete what the provider keeps of a batch: its upload, any that a lost reply hid, and its results."""

    async def _get(self, path: str, decode: Callable[[Any], Any]) -> Any:
        return await self.endpoint.fetch(path, None, decode, headers=self.headers)

    async def _create(
        self, path: str, body: Json | bytes, admit: Admit, headers: Mapping[str, str] | None = None
    ) -> Status:
        data = body if isinstance(body, bytes) else write_json(body)
        options = CallOptions(on_event=_never_twice, admit=admit)
        try:
            return await self.endpoint.fetch(path, data, self._status, headers=headers, options=options)
        except ProviderError as error:
            raise self._explained(error) from None

    def _explained(self, error: ProviderError) -> ProviderError:
        if error.status in (404, 405) and "model" not in (error.provider_message or "").lower():
            message = (
                f"{self.endpoint.base_url} has no batch API (it answered {error.status}). Leave out batch."
            )
            return ProviderError("unsupported", message, status=error.status)
        return error

    @abstractmethod
    def _status(self, batch: Json) -> Status: ...

    async def _send(self, method: str, path: str) -> None:
        body = b"{}" if method == "POST" else None
        await self.endpoint.exchange(method, path, body, Body.rest, headers=self.headers)

    async def _delete(self, path: str) -> None:
        try:
            await self._send("DELETE", path)
        except ProviderError as error:
            if error.status != 404:
                raise

    async def _download(self, path: str, decode: Callable[[Any], Result]) -> list[Result]:
        """The results in a JSON Lines file. A damaged line is left out, as its request cannot be told."""

        async def read(body: Body) -> list[Result]:
            results = []
            async for line in _lines(body):
                with suppress(*MISSHAPEN):
                    results.append(decode(parse_json(line)))
            return results

        return await self.endpoint.exchange("GET", path, None, read, headers=self.headers)


async def _lines(body: Body) -> AsyncIterator[bytes]:
    body.limit = inf
    rest = b""
    while piece := await body.read():
        body.progressed()
        *lines, rest = (rest + piece).split(b"\n")
        for line in lines:
            yield line
    yield rest


def may_have_made_a_batch(error: ProviderError) -> bool:
    """A gateway can answer with any 5xx after the provider behind it has taken the batch."""
    return error.may_be_billed or (error.status or 0) >= 500


def _never_twice(event: Event) -> None:
    if isinstance(event, Retrying) and may_have_made_a_batch(event.error):
        raise event.error


def segment(id: str) -> str:
    """An id from a reply, as one part of a path."""
    return quote(id, safe="")
