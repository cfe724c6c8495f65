"""Reading a successful HTTP reply, whole or streamed, into a response."""

from __future__ import annotations

from codecs import BOM_UTF8
from collections.abc import Mapping
from typing import Any

from ..protocols.base import Encoded, ErrorReply, Target
from ..protocols.framing import JsonLines
from ..transport.body import Body
from ..transport.classify import classify, request_id_of
from ..types.errors import ProviderError
from ..types.events import Listener, closing_events, replay
from ..types.jsontext import MISSHAPEN, parse_json
from ..types.response import CompletionResponse
from .codec import Codec
from .streaming import StreamReader

_BLANK = b" \t\r\n" + BOM_UTF8


async def read(
    codec: Codec, encoded: Encoded, sent: bytes, listener: Listener | None, reply: Body
) -> CompletionResponse:
    dropped, model_id, request_id = tuple(encoded.dropped), codec.target.id, request_id_of(reply.headers)
    stream: StreamReader | None = None
    try:
        data, raw = await _whole(reply, codec.wire.Framer is JsonLines, encoded.streams)
        response = codec.read_plain(raw, request_id, dropped) if codec.read_plain else None
        if response is None:
            out = codec.assembler(sent)
            if raw is None:
                stream = StreamReader(model_id, codec.wire, out, listener)
                await stream.follow(data, reply, marker_suffices=codec.protocol == "openai-chat")
                raw = stream.log
            else:
                codec.read(raw, out)
            response = out.response(raw, request_id, dropped)
    except (ProviderError, ErrorReply, EOFError, *MISSHAPEN) as fault:
        if stream and fault is stream.listener_fault:
            raise
        if isinstance(fault, EOFError) and stream and not (encoded.streams or stream.log):
            fault = ValueError("it is not JSON")
        error = error_of(fault, codec.target, reply.status, reply.headers)
        error.provider_request_id = request_id
        if stream:
            error.partial = error.partial or stream.partial(request_id, dropped)
            # A listener has seen this text, and would see it twice after another attempt.
            error.retryable = error.retryable and not stream.started
        raise error from None
    if listener:
        for event in closing_events(response) if stream else replay(model_id, response):
            listener(event)
    return response


async def _whole(reply: Body, in_lines: bool, streams: bool) -> tuple[bytes, Any]:
    """The bytes read, and the parsed reply unless it is a stream.

    Only the body can tell: servers stream unasked, answer a streaming request whole, and mislabel both.
    """
    data = await reply.read()
    while data and not (data := data.lstrip(_BLANK)):  # while a request waits, some servers send blanks
        data = await reply.read()
    if data[:1] not in (b"{", b"[") or (in_lines and streams):
        return data, None
    if not reply.is_read:
        data += await reply.rest()
    try:
        return data, parse_json(data)
    except ValueError:
        if in_lines:
            return data, None
        raise


def error_of(fault: Exception, target: Target, status: int, headers: Mapping[str, str]) -> ProviderError:
    """The error for what went wrong in reading a reply."""
    provider = target.spec.name
    if isinstance(fault, ProviderError):
        return fault
    if isinstance(fault, ErrorReply):
        return classify(provider, status, fault.payload, headers)
    if isinstance(fault, EOFError):
        message = f"The stream from {provider} ended before the answer did. Run it again to ask afresh."
        return ProviderError("stream_cut", message)
    message = f"The reply from {target.base_url} is not valid {target.protocol} ({fault!r:.200})."
    return ProviderError("bad_response", message, status=status, retryable=True)
