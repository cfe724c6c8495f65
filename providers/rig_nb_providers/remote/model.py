"""A model behind HTTP: a protocol, spoken to an endpoint."""

from __future__ import annotations

from codecs import BOM_UTF8
from collections.abc import Callable
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from .. import protocols
from ..auth.addresses import is_handed_on, is_loopback
from ..protocols.assembly import Assembler
from ..protocols.base import ErrorReply, Target
from ..protocols.framing import JsonLines
from ..transport.body import Body
from ..transport.classify import classify, request_id_of
from ..transport.endpoint import Endpoint
from ..types.errors import ProviderError
from ..types.events import closing_events, replay
from ..types.info import ModelInfo
from ..types.jsontext import MISSHAPEN, parse_json, write_json
from ..types.messages import Json
from ..types.model import DEFAULT_OPTIONS, CallOptions, Model
from ..types.request import CompletionRequest
from ..types.response import CompletionResponse
from . import preflight
from .streaming import StreamReader

_BLANK = b" \t\r\n" + BOM_UTF8


class RemoteModel(Model):
    """`like` is the known model that `name` stands for, if that is an alias.

    `make_sibling` makes another model from this one's endpoint, a name and a protocol.
    """

    def __init__(
        self,
        endpoint: Endpoint,
        name: str,
        protocol: str,
        info: ModelInfo,
        *,
        like: str | None = None,
        make_sibling: Callable[[Endpoint, str, str], Model] | None = None,
    ) -> None:
        self.endpoint, self.provider, self.name, self.protocol = endpoint, endpoint.spec.name, name, protocol
        self.like, self._make_sibling = like, make_sibling
        self._wire = protocols.load(protocol)
        self._target = Target(name, like, endpoint.spec, endpoint.base_url, protocol, info)

    @property
    def info(self) -> ModelInfo:
        return self._target.info

    @property
    def identity(self) -> str:
        return f"{self.provider} {self.protocol} {self.endpoint.base_url} {self.name} {self.like or ''}"

    @cached_property
    def is_remote(self) -> bool:
        here = is_loopback(urlsplit(self.endpoint.base_url).hostname or "")
        return not here or is_handed_on(self.name)

    def sibling(self, name: str) -> Model | None:
        return self._make_sibling(self.endpoint, name, self.protocol) if self._make_sibling else None

    def expect(self, concurrency: int) -> None:
        self.endpoint.pacer.expect(concurrency)

    async def responds(self) -> bool:
        return await self.endpoint.responds()

    async def complete(
        self, request: CompletionRequest, options: CallOptions = DEFAULT_OPTIONS
    ) -> CompletionResponse:
        target = self._target
        if not target.spec.completes:
            raise ProviderError("unsupported", f"{self.provider} offers only embeddings. Use rig.embed.")
        preflight.check(request, self.id, target.info)
        encoded = self._wire.encode(request, target, options.streamed)
        extra = request.additional_params
        body = write_json(_merged(encoded.body, extra) if extra else encoded.body)
        listener = options.on_event if options.streamed else None

        async def read(reply: Body) -> CompletionResponse:
            out, dropped = Assembler(target.issuer, body), tuple(encoded.dropped)
            request_id = request_id_of(reply.headers)
            stream: StreamReader | None = None
            try:
                data, raw = await self._whole(reply, encoded.streams)
                if raw is None:
                    stream = StreamReader(self.id, self._wire, out, listener)
                    await stream.follow(data, reply, marker_suffices=self.protocol == "openai-chat")
                    raw = stream.log
                elif isinstance(raw, list) and raw:  # Gemini's stream, when it is not sent as events
                    decode = self._wire.stream_decoder(out)
                    for chunk in raw:
                        decode(chunk)
                else:
                    self._wire.decode(raw, out)
                response = out.response(raw, request_id, dropped)
            except (ProviderError, ErrorReply, EOFError, *MISSHAPEN) as fault:
                if stream and fault is stream.listener_fault:
                    raise
                if isinstance(fault, EOFError) and stream and not (encoded.streams or stream.log):
                    fault = ValueError("it is not JSON")
                error = self._error(fault, reply)
                error.provider_request_id = request_id
                if stream:
                    error.partial = stream.partial(request_id, dropped)
                    # A listener has seen this text, and would see it twice after another attempt.
                    error.retryable = error.retryable and not stream.started
                raise error from None
            if response.refusal:  # it will be shown as an error
                response.refusal = self.endpoint.scrubbed(response.refusal)
            if listener:
                for event in closing_events(response) if stream else replay(self.id, response):
                    listener(event)
            return response

        return await self.endpoint.exchange(
            "POST", encoded.path, body, read, headers=encoded.headers, options=options
        )

    async def _whole(self, reply: Body, streams: bool) -> tuple[bytes, Any]:
        """The bytes read, and the parsed reply unless it is a stream.

        Only the body can tell: servers stream unasked, answer a streaming request whole, and mislabel both.
        """
        data = await reply.read()
        while data and not (data := data.lstrip(_BLANK)):  # while a request waits, some servers send blanks
            data = await reply.read()
        lines = self._wire.Framer is JsonLines
        if data[:1] not in (b"{", b"[") or (lines and streams):
            return data, None
        if more := await reply.read():
            data += more + await reply.rest()
        try:
            return data, parse_json(data)
        except ValueError:
            if lines:
                return data, None
            raise

    def _error(self, fault: Exception, reply: Body) -> ProviderError:
        if isinstance(fault, ProviderError):
            return fault
        if isinstance(fault, ErrorReply):
            return classify(self.provider, reply.status, fault.payload, reply.headers)
        if isinstance(fault, EOFError):
            return ProviderError(
                "stream_cut", f"The stream from {self.provider} ended before the answer did."
            )
        message = f"The reply from {self.endpoint.base_url} is not valid {self.protocol} ({fault!r:.200})."
        return ProviderError("bad_response", message, status=reply.status, retryable=True)


def _merged(body: Json, extra: Json) -> Json:
    """`extra` laid over `body`, object by object, so that one nested setting does not displace the others."""
    merged = dict(body)
    for key, value in extra.items():
        both = isinstance(value, dict) and isinstance(body.get(key), dict)
        merged[key] = _merged(body[key], value) if both else value
    return merged
