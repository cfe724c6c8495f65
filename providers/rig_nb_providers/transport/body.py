"""A reply's body, read within limits on its size and on how long it may say nothing."""

from __future__ import annotations

from contextlib import suppress
from time import monotonic
from typing import Any

from ..types.errors import ProviderError
from ..types.jsontext import parse_json
from .http import Reply

MAX_BYTES = 256 << 20
_MAX_ERROR_BYTES = 1 << 20


class Body:
    """The transport times out on silence. This class times out on bytes that add nothing, such as keep-alives."""

    __slots__ = ("_reply", "_since", "_size", "_timeout", "headers", "status")

    def __init__(self, reply: Reply, timeout: float) -> None:
        self.status, self.headers = reply.status, reply.headers
        self._reply, self._timeout, self._size, self._since = reply, timeout, 0, monotonic()

    async def read(self) -> bytes:
        """The next bytes, or none at the end."""
        # Judged before the wait, so that bytes which come late but complete the answer are still taken.
        overdue = self._size and monotonic() - self._since > self._timeout
        if data := await self._reply.read():
            self._size += len(data)
            if self._size > MAX_BYTES:
                raise ProviderError("bad_response", f"The reply passed the limit of {MAX_BYTES >> 20} MiB.")
            if overdue:
                raise ProviderError(
                    "timeout",
                    f"The server kept the connection open for {self._timeout:g} s without adding to its "
                    "answer. Try again, or raise timeout=.",
                )
        return data

    def progressed(self) -> None:
        """What was read so far added to the answer."""
        self._since = monotonic()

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
