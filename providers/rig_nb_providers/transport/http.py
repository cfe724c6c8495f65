"""Sending HTTP requests: aiohttp by default, or the httpx transport that the caller gives."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from ssl import SSLContext
from typing import TYPE_CHECKING, NamedTuple, Protocol

import aiohttp
from aiohttp.connector import Connection
from aiohttp.hdrs import CONTENT_LENGTH
from aiohttp.http import StreamWriter
from yarl import URL

from ..auth.proxies import proxy_for, tls_context
from ..types.errors import ProviderError
from . import network
from .pool import Host

if TYPE_CHECKING:
    import httpx

CONNECT_SECONDS = 8
_FAULTS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)


class Reply(Protocol):
    """A response whose head has arrived. Header names match in any case."""

    status: int
    headers: Mapping[str, str]

    async def read(self) -> bytes:
        """The next bytes of the body, or none at its end."""

    def is_read(self) -> bool:
        """Whether the body is known to have ended well."""

    async def close(self) -> None: ...


class Transport(Protocol):
    """It limits only the time to connect. The attempt's timer sees to the rest."""

    async def send(
        self, host: Host, method: str, url: URL, headers: dict[str, str], body: bytes | None
    ) -> Reply: ...


def _no_connection(url: URL) -> ProviderError:
    message = f"{url.origin()} did not accept a connection in time. Check the URL and your connection."
    return ProviderError("timeout", message, may_be_billed=False)


def _timeout(url: URL) -> ProviderError:
    return ProviderError("timeout", f"{url.origin()} did not answer in time. Try again, or raise timeout=.")


def _cut(url: URL) -> ProviderError:
    return ProviderError(
        "stream_cut",
        f"The connection to {url.origin()} broke before the answer was complete. Run it again to ask afresh.",
    )


class _Head(NamedTuple):
    """A request with no body, and its first line. It serves for as long as only the body changes."""

    made_for: tuple[str, URL, dict[str, str]]
    request: aiohttp.ClientRequest
    line: str


class AiohttpTransport:
    """Sends to one origin, through the running loop's shared pool of connections.

    It uses aiohttp's connector, writer and parser without a `ClientSession`. A session builds each request anew for
    the sake of cookies, logins and redirects. None of them is wanted: a redirect would take the key to another URL.
    """

    def __init__(self, connect_seconds: float = CONNECT_SECONDS) -> None:
        # `connect` also covers finding the address, and a proxy's tunnel.
        self._timeout = aiohttp.ClientTimeout(
            total=None, connect=4 * connect_seconds, sock_connect=connect_seconds
        )
        self._route: tuple[URL | None, SSLContext | bool] | None = None
        self._head: _Head | None = None

    async def send(
        self, host: Host, method: str, url: URL, headers: dict[str, str], body: bytes | None
    ) -> Reply:
        if not self._head or self._head.made_for != (method, url, headers):
            self._head = self._new_head(method, url, headers)
        head = self._head
        try:
            connection = await (host.connector or host.open()).connect(head.request, [], self._timeout)
        except TimeoutError:
            raise _no_connection(url) from None
        except _FAULTS as error:
            raise self._failure(error, url, head.request.proxy, connected=False) from None
        reply = _AiohttpReply(connection, url)
        try:
            await reply.exchange(head.request, head.line, body or b"")
        except BaseException as error:
            await reply.close()
            if isinstance(error, _FAULTS):
                raise self._failure(error, url, head.request.proxy, connected=True) from None
            raise
        return reply

    def _new_head(self, method: str, url: URL, headers: dict[str, str]) -> _Head:
        if not self._route:
            self._route = proxy_for(url), tls_context() if url.scheme == "https" else True
        proxy, tls = self._route
        request = aiohttp.ClientRequest(
            method, url, headers=headers, proxy=proxy, ssl=tls, loop=asyncio.get_running_loop()
        )
        target = url if proxy and url.scheme == "http" else url.raw_path_qs
        return _Head((method, url, dict(headers)), request, f"{method} {target} HTTP/1.1")

    def _failure(self, error: Exception, url: URL, proxy: URL | None, *, connected: bool) -> ProviderError:
        self._route = self._head = None  # the user may now set the variable that was missing
        if proxy and isinstance(error, aiohttp.ClientHttpProxyError):
            return network.proxy_refusal(error.status, url, proxy)
        return network.unreachable(error, url, proxy, connected=connected)


class _AiohttpReply:
    __slots__ = ("_connection", "_content", "_url", "headers", "status")

    def __init__(self, connection: Connection, url: URL) -> None:
        self._connection, self._url = connection, url

    async def exchange(self, request: aiohttp.ClientRequest, line: str, body: bytes) -> None:
        """Send the request, and wait for the head of its reply, which may come before all the body has left."""
        protocol = self._connection.protocol
        assert protocol is not None
        protocol.set_response_params(read_until_eof=True)
        if body or CONTENT_LENGTH in request.headers:
            request.headers[CONTENT_LENGTH] = str(len(body))
        writer = StreamWriter(protocol, asyncio.get_running_loop())
        await writer.write_headers(line, request.headers)
        await writer.write(body, drain=False)
        head, self._content = await protocol.read()
        while 100 <= head.code < 200:  # such as 103 Early Hints
            head, self._content = await protocol.read()
        self.status = head.code
        self.headers: Mapping[str, str] = head.headers
        self._content.on_eof(self._release)

    def _release(self) -> None:
        if (transport := self._connection.transport) and transport.get_write_buffer_size():
            self._drop()  # the server has answered without reading the whole request
        else:
            self._connection.release()

    def _drop(self) -> None:
        """Does nothing once the connection is back in the pool, as it is when the body has ended."""
        if transport := self._connection.transport:
            transport.abort()
        self._connection.close()

    def is_read(self) -> bool:
        return self._content.at_eof() and not self._content.exception()

    async def read(self) -> bytes:
        try:
            return await self._content.readany()
        except _FAULTS:
            raise _cut(self._url) from None

    async def close(self) -> None:
        self._drop()


class HttpxTransport:
    """Sends through the caller's transport, which sees to proxies and certificates itself."""

    def __init__(self, transport: httpx.AsyncBaseTransport) -> None:
        self._transport = transport

    async def send(
        self, host: Host, method: str, url: URL, headers: dict[str, str], body: bytes | None
    ) -> Reply:
        import httpx

        extensions = {"timeout": {"connect": CONNECT_SECONDS, "read": None, "write": None, "pool": None}}
        request = httpx.Request(method, str(url), headers=headers, content=body, extensions=extensions)
        try:
            return _HttpxReply(await self._transport.handle_async_request(request), url)
        except httpx.ConnectTimeout:
            raise _no_connection(url) from None
        except httpx.TimeoutException, TimeoutError:
            raise _timeout(url) from None
        except (httpx.RequestError, OSError) as error:
            connected = not isinstance(error, httpx.ConnectError | httpx.ProxyError)
            raise network.unreachable(error, url, None, connected=connected) from None


class _HttpxReply:
    def __init__(self, response: httpx.Response, url: URL) -> None:
        self._response, self._url = response, url
        self._pieces = response.aiter_bytes()
        self.status = response.status_code
        self.headers: Mapping[str, str] = response.headers

    def is_read(self) -> bool:
        return False

    async def read(self) -> bytes:
        import httpx

        try:
            return await anext(self._pieces, b"")
        except httpx.TimeoutException, TimeoutError:
            raise _timeout(self._url) from None
        except httpx.RequestError, OSError:
            raise _cut(self._url) from None

    async def close(self) -> None:
        await self._response.aclose()
