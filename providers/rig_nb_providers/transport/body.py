"""A reply's body, read within limits on its size and on how long it may say nothing."""

from __future__ import annotations

from asyncio import CancelledError
from contextlib import suppress
from time import monotonic
from typing import Any

from ..types.errors import ProviderError
from ..types.jsontext import parse_json
from .http import Reply
from .timeouts import Timer

MAX_BYTES = 256 << 20
_MAX_ERROR_BYTES = 1 << 20


class Body:
    """Only `progressed` restarts the attempt's timer, so bytes that add nothing, such as keep-alives, do not."""

    __slots__ = ("_reply", "_size", "_timer", "headers", "is_read", "limit", "status")

    def __init__(self, reply: Reply, timer: Timer) -> None:
        self.status, self.headers = reply.status, reply.headers
        self.is_read = False  # whether the body is known to have ended well
        self._reply, self._timer, self._size = reply, timer, 0
        self.limit: float = MAX_BYTES
        timer.since = monotonic()

    async def read(self) -> bytes:
        """The next bytes, or none at the end."""
        # Judged before the wait, so that bytes which come late but complete the answer are still taken.
        overdue = self._timer.overdue(monotonic()) if self._size else None
        try:
            data = await self._reply.read()
        except CancelledError:
            self._timer.raise_if_expired()
            raise
        if data:
            self._size += len(data)
            if self._size > self.limit:
                raise ProviderError(
                    "bad_response", f"The reply passed the limit of {self.limit / 2**20:.0f} MiB."
                )
            if overdue:
                raise overdue
            self.is_read = self._reply.is_read()
        return data

    def progressed(self, answering: bool = True) -> None:
        """What was read so far was more than a keep-alive. `answering` says that the answer itself has begun."""
        self._timer.since, self._timer.answering = monotonic(), answering

    async def rest(self) -> bytes:
        pieces = []
        while piece := await self.read():
            pieces.append(piece)
        return b"".join(pieces)

    async def error_body(self) -> Any:
        """The body of a failure: parsed if it is JSON, and otherwise as text."""
        data = bytearray()
        with suppress(ProviderError):  # the status says more than a broken connection does
            while len(data) < _MAX_ERROR_BYTES and (piece := await self.read()):
                data += piece
        try:
            return parse_json(bytes(data))
        except ValueError:
            return data.decode(errors="replace")
