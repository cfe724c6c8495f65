"""The connections of one event loop, and the limits on sockets and bytes that all its jobs share."""

from __future__ import annotations

import asyncio
import atexit
import os
import socket
import sys
from collections import deque
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from typing import Any

import aiohttp

MOST_BYTES = 128 << 20  # of request bodies in flight
_SMALL_BODY = 1 << 16  # such a body never waits for larger ones
_WITH_SPARE = 1.1  # of the sockets that jobs may hold
_ALWAYS_ALLOWED = 4  # requests at once to one host, whatever the others hold
# A peer that vanishes is noticed within two minutes, and routers do not forget a connection while a model thinks.
_KEEPALIVE = (("TCP_KEEPIDLE", 60), ("TCP_KEEPALIVE", 60), ("TCP_KEEPINTVL", 15), ("TCP_KEEPCNT", 4))


def most_sockets() -> int:
    """How many connections may be open, leaving the user half of the process's files."""
    if sys.platform == "win32":
        return 4096
    import resource

    most = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return most // 2 if most > 0 else 4096


class _Socket(socket.socket):
    """A socket that reports its end."""

    on_close: Callable[[], None] | None = None

    def close(self) -> None:
        super().close()
        self._report()

    def detach(self) -> int:
        self._report()
        return super().detach()

    def _report(self) -> None:
        on_close, self.on_close = self.on_close, None
        if on_close:
            on_close()


class _Connector(aiohttp.TCPConnector):
    def __del__(self, _warnings: object = None) -> None:
        """A pool lasts as long as its loop, which a kernel never closes: that is no cause for a warning."""


class Host:
    """The connections to one origin. `sockets` counts those that are open, in use or not."""

    def __init__(self, on_free_socket: Callable[[], None]) -> None:
        self.in_flight = self.sockets = 0
        self.retired = False
        self.connector: aiohttp.BaseConnector | None = None
        self._on_free_socket = on_free_socket

    def open(self) -> aiohttp.BaseConnector:
        self.connector = _Connector(limit=0, socket_factory=self._new_socket)
        return self.connector

    async def close(self) -> None:
        if self.connector:
            await self.connector.close()

    def _new_socket(self, address: tuple[Any, ...]) -> socket.socket:
        made = _Socket(*address[:3])
        made.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
        for name, value in _KEEPALIVE:
            with suppress(AttributeError, OSError):  # each system has some of them
                made.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
        self.sockets += 1
        made.on_close = self._socket_closed
        return made

    def _socket_closed(self) -> None:
        self.sockets -= 1
        self._on_free_socket()


class Pool:
    """Lets a request go when there is a socket for it and room for its body.

    When sockets run short, the origins in use get equal shares. A host that holds more is retired: it takes
    no new request, and its connections close when its last one ends.
    """

    def __init__(self) -> None:
        self.bytes_in_flight = 0
        self._current: dict[str, Host] = {}
        self._hosts: set[Host] = set()
        self._waiting: dict[str, deque[tuple[asyncio.Future[Host], int]]] = {}
        self._closing: set[asyncio.Task[None]] = set()
        self._lifetime: AsyncGenerator[None] | None = None

    def enter(self, origin: str, size: int) -> Host | None:
        """Take a connection's place if one is free now."""
        host = self._current.get(origin)
        if not host or self._waiting:
            return None
        if host.in_flight < host.sockets or self._has_socket(host):
            return self._take(host, size) if size <= _SMALL_BODY or self._fits(size) else None
        return None

    async def wait(self, origin: str, size: int, *, urgent: bool) -> Host:
        """Take a connection's place, in turn. An `urgent` request does not queue behind a job's slow rows."""
        if self._lifetime is None:
            # A loop closes its suspended async generators as it shuts down, which is the only hook it offers.
            self._lifetime = self._until_shutdown()
            await anext(self._lifetime)
        host = self._current.get(origin) or self._add(origin)
        if urgent and self._fits(size) and self._held() < most_sockets() * _WITH_SPARE:
            return self._take(host, size)
        turn: asyncio.Future[Host] = asyncio.get_running_loop().create_future()
        line = self._waiting.setdefault(origin, deque())
        line.insert(0 if urgent else len(line), (turn, size))
        self._admit()
        try:
            return await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.leave(turn.result(), size)
            raise

    def leave(self, host: Host, size: int) -> None:
        host.in_flight -= 1
        self.bytes_in_flight -= size
        if host.retired and not host.in_flight:
            self._close(host)
        if self._waiting:
            self._admit()

    def _take(self, host: Host, size: int) -> Host:
        host.in_flight += 1
        self.bytes_in_flight += size
        return host

    def _fits(self, size: int) -> bool:
        return size <= _SMALL_BODY or self.bytes_in_flight + min(size, MOST_BYTES // 2) <= MOST_BYTES

    def _has_socket(self, host: Host) -> bool:
        if host.in_flight < _ALWAYS_ALLOWED:
            return True
        if host.in_flight >= self._share():
            return False
        return host.in_flight < host.sockets or self._held() < most_sockets()

    def _held(self) -> int:
        return sum(max(host.sockets, host.in_flight) for host in self._hosts)

    def _share(self) -> int:
        in_use = sum(
            bool(host.in_flight) or origin in self._waiting for origin, host in self._current.items()
        )
        return most_sockets() // max(in_use, 1)

    def _admit(self) -> None:
        for origin, line in list(self._waiting.items()):
            host = self._current.get(origin) or self._add(origin)
            while line:
                turn, size = line[0]
                if not turn.done():
                    if not self._fits(size):
                        break
                    if not self._has_socket(host):
                        self._reclaim(host)
                        break
                    turn.set_result(self._take(host, size))
                line.popleft()
            if not line:
                del self._waiting[origin]

    def _add(self, origin: str) -> Host:
        self._retire(lambda host: not (host.in_flight or host.sockets))
        host = self._current[origin] = Host(self._admit)
        self._hosts.add(host)
        return host

    def _reclaim(self, needy: Host) -> None:
        if needy.in_flight < (share := self._share()):
            self._retire(lambda host: host is not needy and host.sockets > (share if host.in_flight else 0))

    def _retire(self, is_due: Callable[[Host], bool]) -> None:
        for origin, host in list(self._current.items()):
            if is_due(host):
                del self._current[origin]
                host.retired = True
                if not host.in_flight:
                    self._close(host)

    def _close(self, host: Host) -> None:
        self._hosts.discard(host)
        if host.connector:
            task = asyncio.create_task(host.close())
            self._closing.add(task)
            task.add_done_callback(self._closing.discard)

    async def _until_shutdown(self) -> AsyncGenerator[None]:
        loop = asyncio.get_running_loop()
        try:
            yield
        finally:
            if _pools.get(loop) is self:
                del _pools[loop]
                for host in list(self._hosts):
                    await host.close()

    def abandon(self) -> None:
        """For a loop that will not run again. Its sockets close as they are collected, and must wake nobody."""
        self._waiting.clear()


_pools: dict[asyncio.AbstractEventLoop, Pool] = {}
_inherited: list[object] = []


def current_pool() -> Pool:
    loop = asyncio.get_running_loop()
    if (pool := _pools.get(loop)) is None:
        for closed in [other for other in list(_pools) if other.is_closed()]:
            _pools.pop(closed, Pool()).abandon()
        pool = _pools[loop] = Pool()
    return pool


@atexit.register
def _abandon_all() -> None:
    for pool in list(_pools.values()):
        pool.abandon()


def _after_fork() -> None:
    """The parent's connections are kept but never touched: closing one here would unregister it there too."""
    _inherited.append(dict(_pools))
    _abandon_all()
    _pools.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
