"""Following a streamed reply: its bytes go to a protocol's decoder, and what they add to a listener."""

from __future__ import annotations

from ..protocols.assembly import Assembler
from ..protocols.base import ErrorReply, WireProtocol
from ..protocols.framing import StreamLog
from ..transport.body import Body
from ..types.errors import ProviderError
from ..types.events import Listener, Start
from ..types.jsontext import MISSHAPEN
from ..types.response import CompletionResponse

_BATCH_BYTES = 1 << 13  # payloads parsed at once; more would outlive a collection of the youngest objects
_KEEP_ALIVES = ("ping", "keepalive")


class StreamReader:
    """One streamed reply on its way into `out`. `started` says that the listener has heard some of it."""

    def __init__(self, model_id: str, wire: WireProtocol, out: Assembler, listener: Listener | None) -> None:
        self._model_id, self._wire, self._out, self._listener = model_id, wire, out, listener
        self._pieces: list[bytes] = []
        self.log = StreamLog(self._pieces, wire.Framer)
        self.started = False
        self.listener_fault: Exception | None = None

    async def follow(self, data: bytes, body: Body, marker_suffices: bool) -> None:
        """Read on from the first bytes, `data`. Raises EOFError if the stream ends before the answer.

        With `marker_suffices`, the stream's end marker stands in for a finish reason.
        """
        if data[:1] == b"<":
            raise ValueError("it is a web page")
        framer, decode = self._wire.Framer(), self._wire.stream_decoder(self._out)
        try:
            while data:
                self._pieces.append(data)
                idle = True
                for start in range(0, len(data), _BATCH_BYTES):
                    for payload in framer.feed(data[start : start + _BATCH_BYTES]):
                        decode(payload)
                        if idle:
                            idle = payload.get("type") in _KEEP_ALIVES
                if not idle:
                    self._tell(last=False)
                    body.progressed(answering=self._out.has_content)
                try:
                    data = await body.read()
                except ProviderError:
                    if not framer.ended:
                        raise
                    break
            for payload in framer.flush():
                decode(payload)
            if self._out.finish is None and not (framer.ended and marker_suffices and self.log):
                raise EOFError
        except ErrorReply, EOFError, ProviderError:
            if self.listener_fault is None:
                self._tell(last=True)
            raise
        self._tell(last=True, always=True)

    def _tell(self, last: bool, always: bool = False) -> None:
        if self._listener is None or not ((events := self._out.drain(last)) or always):
            return
        if not self.started:
            self.started, events = True, [Start(self._model_id), *events]
        try:
            for event in events:
                self._listener(event)
        except Exception as fault:
            self.listener_fault = fault  # the caller's own, which must not pass for a bad reply
            raise

    def partial(self, request_id: str | None, dropped: tuple[str, ...]) -> CompletionResponse | None:
        try:
            response = self._out.response(self.log, request_id, dropped, whole=False)
        except MISSHAPEN:
            return None
        return response if response.content else None
