"""Sending HTTP requests: aiohttp by default, or the httpx transport that the caller gives."""

from __future__ import annotations

import asyncio
import atexit
from collections.abc import AsyncGenerator, Mapping
from io import BytesIO
from ssl import SSLContext
from typing import TYPE_CHECKING, Protocol

import aiohttp
from yarl import URL

from ..types.errors import ProviderError
from . import network

if TYPE_CHECKING:
    import httpx

CONNECT_SECONDS = 8
_LARGE_BODY = 1 << 20  # aiohttp warns of more than this in one piece
_SOCKET_BUFFER = 1 << 16
_FAULTS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)


class Reply(Protocol):
    """A response whose head has arrived. Header names match in any case."""

    status: int
    headers: Mapping[str, str]

    async def read(self) -> bytes:
        """The next bytes of the body, or none at its end."""

    async def close(self) -> None: ...


class Transport(Protocol):
    async def send(self, method: str, url: URL, headers: dict[str, str], body: bytes | None) -> Reply: ...


def _timeout(url: URL) -> ProviderError:
    return ProviderError("timeout", f"{url.origin()} did not answer in time. Try again, or raise timeout=.")


def _cut(url: URL) -> ProviderError:
    return ProviderError(
        "stream_cut", f"The connection to {url.origin()} broke before the answer was complete."
    )


class _Pool(aiohttp.TCPConnector):
    def __del__(self, _warnings: object = None) -> None:
        """A pool lasts as long as its loop, which a kernel never closes: that is no cause for a warning."""


_sessions: dict[asyncio.AbstractEventLoop, tuple[aiohttp.ClientSession, AsyncGenerator[None]]] = {}


async def _open_session(loop: asyncio.AbstractEventLoop) -> aiohttp.ClientSession:
    for closed in [other for other in list(_sessions) if other.is_closed()]:
        _abandon(closed)
    session = aiohttp.ClientSession(connector=_Pool(limit=0), cookie_jar=aiohttp.DummyCookieJar())

    async def lifetime() -> AsyncGenerator[None]:
        try:
            yield
        finally:
            if _sessions.pop(loop, None):
                await session.close()

    # A loop closes its suspended async generators as it shuts down, which is the only hook it offers.
    keeper = lifetime()
    _sessions[loop] = session, keeper
    await anext(keeper)
    return session


def _abandon(loop: asyncio.AbstractEventLoop) -> None:
    """Let go of a session that its loop can no longer close. Its sockets close as they are collected."""
    if entry := _sessions.pop(loop, None):
        entry[0].detach()


@atexit.register
def _abandon_all() -> None:
    for session, _ in list(_sessions.values()):
        session.detach()


class AiohttpTransport:
    """Sends to one origin, through the running loop's one shared pool of connections."""

    def __init__(self, timeout: float) -> None:
        connect = min(CONNECT_SECONDS, timeout)
        self._timeout = aiohttp.ClientTimeout(total=None, sock_connect=connect, sock_read=timeout)
        self._upload_seconds = 2 * timeout
        self._route: tuple[URL | None, SSLContext | bool] | None = None

    async def send(self, method: str, url: URL, headers: dict[str, str], body: bytes | None) -> Reply:
        loop = asyncio.get_running_loop()
        entry = _sessions.get(loop)
        session = entry[0] if entry else await _open_session(loop)
        proxy, tls = self._route or self._find_route(url)
        try:
            sending = session.request(
                method,
                url,
                headers=headers,
                data=BytesIO(body) if body and len(body) > _LARGE_BODY else body,
                timeout=self._timeout,
                proxy=proxy,
                ssl=tls,
                allow_redirects=False,  # a redirect would take the key to another URL
            )
            if body and len(body) > _SOCKET_BUFFER:
                # The clock for reading starts only once the server has taken the whole body.
                response = await asyncio.wait_for(sending, self._upload_seconds)
            else:
                response = await sending
        except _FAULTS as error:
            if type(error) in (aiohttp.SocketTimeoutError, TimeoutError):
                raise _timeout(url) from None
            self._route = None  # the user may now set the variable that was missing
            if proxy and isinstance(error, aiohttp.ClientHttpProxyError):
                raise network.proxy_refusal(error.status, url, proxy) from None
            raise network.unreachable(error, url, proxy) from None
        return _AiohttpReply(response)

    def _find_route(self, url: URL) -> tuple[URL | None, SSLContext | bool]:
        self._route = network.proxy_for(url), network.tls_context() if url.scheme == "https" else True
        return self._route


class _AiohttpReply:
    __slots__ = ("_response", "headers", "status")

    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response
        self.status = response.status
        self.headers: Mapping[str, str] = response.headers

    async def read(self) -> bytes:
        content = self._response.content
        try:
            return b"" if content.at_eof() and not content.exception() else await content.readany()
        except _FAULTS as error:
            raise (_timeout if isinstance(error, TimeoutError) else _cut)(self._response.url) from None

    async def close(self) -> None:
        # Does nothing to a connection whose body was read to its end: that is back in the pool already.
        self._response.close()


class HttpxTransport:
    """Sends through the caller's transport, which sees to proxies and certificates itself."""

    def __init__(self, transport: httpx.AsyncBaseTransport, timeout: float) -> None:
        self._transport, self._timeout = transport, timeout
        connect = min(CONNECT_SECONDS, timeout)
        self._timeouts = {"connect": connect, "read": timeout, "write": timeout, "pool": None}

    async def send(self, method: str, url: URL, headers: dict[str, str], body: bytes | None) -> Reply:
        import httpx

        extensions = {"timeout": self._timeouts}
        request = httpx.Request(method, str(url), headers=headers, content=body, extensions=extensions)
        try:
            async with asyncio.timeout(self._timeout):  # a transport is free to ignore the extension
                return _HttpxReply(await self._transport.handle_async_request(request), url, self._timeout)
        except (httpx.TimeoutException, TimeoutError):
            raise _timeout(url) from None
        except (httpx.RequestError, OSError) as error:
            raise network.unreachable(error, url) from None


class _HttpxReply:
    def __init__(self, response: httpx.Response, url: URL, timeout: float) -> None:
        self._response, self._url, self._timeout = response, url, timeout
        self._pieces = response.aiter_bytes()
        self.status = response.status_code
        self.headers: Mapping[str, str] = response.headers

    async def read(self) -> bytes:
        import httpx

        try:
            async with asyncio.timeout(self._timeout):
                return await anext(self._pieces, b"")
        except (httpx.TimeoutException, TimeoutError):
            raise _timeout(self._url) from None
        except (httpx.RequestError, OSError):
            raise _cut(self._url) from None

    async def close(self) -> None:
        await self._response.aclose()
