"""The connection to one MCP server, through the official SDK."""

from __future__ import annotations

import asyncio
import atexit
import logging
import os
import tempfile
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack, suppress
from contextvars import Context
from dataclasses import dataclass, field
from pathlib import PurePath
from time import monotonic
from typing import IO, TYPE_CHECKING, Any
from urllib.parse import urlsplit

from rig_nb_providers.auth.scrubber import scrub

from ..errors import MCPError
from ..runtime.loops import LoopThread, standard_loop

if TYPE_CHECKING:
    from mcp import Client


_LOG_TAIL = 1_000  # bytes of a server's standard error that are shown when it fails
_EXIT_SECONDS = 6  # the SDK gives a server two seconds to exit, and two more once it is terminated

# Without a handler, the SDK prints a traceback into the notebook for each stray line that a server writes.
logging.getLogger("mcp").addHandler(logging.NullHandler())


@dataclass(frozen=True, slots=True, repr=False)
class Address:
    """A `command` to start, with its `env` and `cwd`, or a `url` with its `headers`."""

    command: tuple[str, ...] = ()
    env: tuple[tuple[str, str], ...] = ()
    cwd: str | None = None
    url: str = ""
    headers: tuple[tuple[str, str], ...] = ()

    def __str__(self) -> str:
        """Its name in messages. The rest of a command or URL often holds a token."""
        if self.url:
            return urlsplit(self.url).netloc.rpartition("@")[2]
        words = [word for word in self.command[:2] if not word.startswith("-")]
        return " ".join(PurePath(word).name for word in words if "://" not in word)


@dataclass(eq=False)
class _Session:
    """One life of a server. The SDK must be entered and left by the same task, so `task` does only that."""

    address: Address
    client: asyncio.Future[Client] = field(default_factory=asyncio.Future)
    closing: asyncio.Event = field(default_factory=asyncio.Event)
    last_answer: float = 0
    failure: BaseException | None = None
    log: str = ""

    def __post_init__(self) -> None:
        self.task = asyncio.create_task(self._live(), context=Context())

    async def _live(self) -> None:
        from mcp import Client

        with tempfile.TemporaryFile("a+", encoding="utf-8", errors="replace") as errors:
            try:
                async with AsyncExitStack() as stack:
                    transport = await _transport(self.address, errors, stack)
                    client = Client(transport, cache=None, validate_tool_results=False)
                    self.client.set_result(await stack.enter_async_context(client))
                    await self.closing.wait()
            except Exception as error:
                self.failure = error
            finally:
                errors.seek(max(errors.seek(0, os.SEEK_END) - _LOG_TAIL, 0))
                self.log = errors.read().strip()

    async def end(self) -> None:
        if not self.closing.is_set():
            self.closing.set()
            if not self.client.done():
                self.task.cancel()
        await asyncio.wait([self.task], timeout=_EXIT_SECONDS)

    async def ask[T](self, request: Callable[[Client], Awaitable[T]], timeout: float) -> T:
        """A server that works through a queue is not hung, so any answer of it restarts the clock."""
        from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

        async def send() -> T:
            return await request(await asyncio.shield(self.client))

        asking, asked = asyncio.create_task(send()), monotonic()
        try:
            while not (asking.done() or self.task.done()):
                left = max(asked, self.last_answer) + timeout - monotonic()
                if left <= 0:
                    raise await self._fail(
                        f"gave no answer in {timeout:g} s. If it needs longer, raise timeout= in rig.mcp"
                    )
                await asyncio.wait([asking, self.task], timeout=left, return_when=asyncio.FIRST_COMPLETED)
            if asking.done() and not isinstance(
                asking.exception(), ConnectionClosedError | SessionNotFoundError
            ):
                self.last_answer = monotonic()
                return asking.result()
        finally:
            asking.cancel()
        await self.end()
        raise await self._fail(self._loss(), _Lost if self.client.done() else MCPError)

    def _loss(self) -> str:
        cause = self.failure
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        if self.client.done():
            return "stopped before it answered. It is tried afresh on the next call"
        if isinstance(cause, FileNotFoundError):
            return "could not be started, as there is no such program or folder"
        reason = str(cause or "it was closed").replace(self.address.url or "\0", "its URL").rstrip(".")
        return f"could not be {'reached' if self.address.url else 'started'} ({reason})"

    async def _fail(self, what: str, kind: type[MCPError] = MCPError) -> MCPError:
        await self.end()
        wrote = f" It wrote:\n{scrub(self.log, guess=True)}" if self.log else ""
        return kind(f"The MCP server `{self.address}` {what}.{wrote}")


class _Lost(MCPError):
    """A server that had been reached is gone."""


async def _transport(address: Address, errors: IO[str], stack: AsyncExitStack) -> Any:
    import httpx2
    from mcp.client.sse import sse_client
    from mcp.client.stdio import StdioServerParameters, stdio_client
    from mcp.client.streamable_http import streamable_http_client

    if address.command:
        # The SDK adds only PATH, HOME and a few like them to `env`, so the server sees none of our keys.
        program, *arguments = address.command
        started = StdioServerParameters(
            command=program, args=arguments, env=dict(address.env), cwd=address.cwd
        )
        return stdio_client(started, errors)  # type: ignore[arg-type]
    if urlsplit(address.url).path.rstrip("/").endswith("/sse"):
        return sse_client(address.url, dict(address.headers))

    async def check_access(response: httpx2.Response) -> None:
        if response.status_code in (401, 403):
            raise PermissionError(f"it answered {response.status_code}; give its token in headers=")

    http = httpx2.AsyncClient(headers=address.headers, timeout=None, event_hooks={"response": [check_access]})
    return streamable_http_client(address.url, http_client=await stack.enter_async_context(http))


# By address, so that running a cell again finds its server and does not start another.
_sessions: dict[Address, _Session] = {}
# Sessions have a loop of their own, as uvloop would run every library's fork hooks to start a server.
_thread = LoopThread("rig-nb MCP", standard_loop)


def _on_own_loop[T](work: Coroutine[Any, Any, T]) -> Awaitable[T]:
    return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, _thread.started()))


async def ask[T](
    address: Address, request: Callable[[Client], Awaitable[T]], timeout: float, *, repeatable: bool = False
) -> T:
    """Make a request, first starting the server if need be.

    A server may have died while it was idle. Only a `repeatable` request is then made again, as another
    may have had its effect.
    """
    return await _on_own_loop(_ask(address, request, timeout, repeatable))


async def _ask[T](
    address: Address, request: Callable[[Client], Awaitable[T]], timeout: float, repeatable: bool
) -> T:
    session = _sessions.get(address)
    if session and not (session.closing.is_set() or session.task.done()):
        try:
            return await session.ask(request, timeout)
        except _Lost as lost:
            if not repeatable:
                raise MCPError(str(lost)) from None
        return await _ask(address, request, timeout, False)
    _sessions[address] = _Session(address)
    return await _ask(address, request, timeout, False)


async def disconnect(address: Address) -> None:
    if session := _sessions.pop(address, None):
        await _on_own_loop(session.end())


@atexit.register
def _disconnect_all() -> None:
    ending = [asyncio.run_coroutine_threadsafe(s.end(), s.task.get_loop()) for s in list(_sessions.values())]
    for ended in ending:
        with suppress(TimeoutError):
            ended.result(_EXIT_SECONDS)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_sessions.clear)
