"""Sending HTTP requests: aiohttp by default, or the httpx transport that the caller gives."""

from __future__ import annotations

from collections.abc import AsyncIterator, Mapping
from ssl import SSLContext
from typing import TYPE_CHECKING, Protocol

import aiohttp
from yarl import URL

from ..auth.proxies import proxy_for, tls_context
from ..types.errors import ProviderError
from . import network
from .pool import Host

if TYPE_CHECKING:
    import httpx

CONNECT_SECONDS = 8
_LARGE_BODY = 1 << 20  # aiohttp warns of more than this in one piece
_PIECE = 1 << 18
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


async def _pieces(body: bytes) -> AsyncIterator[memoryview]:
    for start in range(0, len(body), _PIECE):
        yield memoryview(body)[start : start + _PIECE]


class AiohttpTransport:
    """Sends to one origin, through the running loop's shared pool of connections."""

    def __init__(self, connect_seconds: float = CONNECT_SECONDS) -> None:
        # `connect` also covers finding the address, and a proxy's tunnel.
        self._timeout = aiohttp.ClientTimeout(
            total=None, connect=4 * connect_seconds, sock_connect=connect_seconds
        )
        self._route: tuple[URL | None, SSLContext | bool] | None = None

    async def send(
        self, host: Host, method: str, url: URL, headers: dict[str, str], body: bytes | None
    ) -> Reply:
        proxy, tls = self._route or self._find_route(url)
        data: object = None
        if body and len(body) > _LARGE_BODY:
            data, headers = _pieces(body), {**headers, "content-length": str(len(body))}
        elif body is not None:
            data = aiohttp.BytesPayload(body)
        try:
            response = await (host.session or host.open_session()).request(
                method,
                url,
                headers=headers,
                data=data,
                timeout=self._timeout,
                proxy=proxy,
                ssl=tls,
                allow_redirects=False,  # a redirect would take the key to another URL
            )
        except aiohttp.ConnectionTimeoutError:
            raise _no_connection(url) from None
        except _FAULTS as error:
            self._route = None  # the user may now set the variable that was missing
            if proxy and isinstance(error, aiohttp.ClientHttpProxyError):
                raise network.proxy_refusal(error.status, url, proxy) from None
            connected = not isinstance(error, aiohttp.ClientConnectorError)
            raise network.unreachable(error, url, proxy, connected=connected) from None
        return _AiohttpReply(response)

    def _find_route(self, url: URL) -> tuple[URL | None, SSLContext | bool]:
        self._route = proxy_for(url), tls_context() if url.scheme == "https" else True
        return self._route


class _AiohttpReply:
    __slots__ = ("_response", "headers", "status")

    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response
        self.status = response.status
        self.headers: Mapping[str, str] = response.headers

    def is_read(self) -> bool:
        content = self._response.content
        return content.at_eof() and not content.exception()

    async def read(self) -> bytes:
        try:
            return await self._response.content.readany()
        except _FAULTS:
            raise _cut(self._response.url) from None

    async def close(self) -> None:
        # Does nothing to a connection whose body was read to its end: that is back in the pool already.
        self._response.close()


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
