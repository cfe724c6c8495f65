"""Scripted answers as real bytes on any protocol, and an httpx transport that serves them.

server = Server("anthropic", [Answer(calls=[Call("add", {"a": 1})]), "It is 1."])
model = server.model()
...
server.bodies  # what was sent
"""

import json
import struct
import zlib
from dataclasses import dataclass, field

import httpx
from support.replies import RENDERERS

from rig_nb_providers import registry
from rig_nb_providers.protocols import NAMES as PROTOCOLS
from rig_nb_providers.types.response import Usage

__all__ = ["PROTOCOLS", "SIGNING", "Answer", "Call", "Server", "aws_frame", "render", "respond", "sse"]

SIGNING = ("openai-chat", "openai-responses", "anthropic", "gemini", "bedrock")  # these carry signatures


@dataclass
class Call:
    """`arguments` as a string is sent as it is, where the protocol sends JSON text."""

    name: str
    arguments: dict | str = field(default_factory=dict)
    id: str = ""

    @property
    def text(self):
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)

    @property
    def object(self):
        return self.arguments if isinstance(self.arguments, dict) else {}


@dataclass
class Answer:
    """One reply. `finish` is "stop", "length" or "content_filter"; a `refusal` implies the last.

    `error` is a provider's message: with a `status` of 400 or more it is the whole reply, and with 200 it
    follows the content. A `cut` reply stops short of its end. Ollama has no way to refuse.
    """

    text: str = ""
    reasoning: str = ""
    signature: str | None = None
    calls: list[Call] = field(default_factory=list)
    finish: str = "stop"
    usage: Usage = field(default_factory=lambda: Usage(12, 5))
    refusal: str = ""
    error: str | None = None
    status: int = 200
    headers: dict = field(default_factory=dict)
    cut: bool = False

    def reason(self, stop, length, content_filter, tool_calls):
        if self.refusal or self.finish == "content_filter":
            return content_filter
        return length if self.finish == "length" else tool_calls if self.calls else stop

    def numbered_calls(self):
        return [(call.id or f"id{index:07}", call) for index, call in enumerate(self.calls)]


def _error(protocol, message, status):
    throttled = status == 429
    kind = (
        "rate_limit_error"
        if throttled
        else "invalid_request_error"
        if 400 <= status < 500
        else "server_error"
    )
    if protocol == "anthropic":
        return {"type": "error", "error": {"type": kind.replace("server", "overloaded"), "message": message}}
    if protocol == "gemini":
        return {"error": {"code": 503 if status == 200 else status, "message": message}}
    if protocol == "ollama":
        return {"error": message}
    if protocol in ("cohere", "bedrock"):
        return {"message": message}
    return {"error": {"type": kind, "message": message}}


def _error_event(protocol, message):
    if protocol == "openai-responses":
        return {"type": "response.failed", "response": {"status": "failed", **_error(protocol, message, 200)}}
    if protocol == "cohere":
        return {"type": "message-end", "delta": {"finish_reason": "ERROR", "error": message}}
    error = _error(protocol, message, 200)
    return {"modelStreamErrorException": error} if protocol == "bedrock" else error


def sse(*events):
    """Server-sent events, each named after its `type` if it has one. A string is sent as it is."""
    lines = []
    for event in events:
        if isinstance(event, dict):
            lines += [f"event: {event['type']}\n"] if "type" in event else []
            event = json.dumps(event, ensure_ascii=False)
        lines.append(f"data: {event}\n\n")
    return "".join(lines).encode()


def aws_frame(event):
    ((name, payload),) = event.items()
    kind = "exception" if name.endswith("Exception") else "event"
    headers = b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for key, value in [
            (f":{kind}-type", name),
            (":content-type", "application/json"),
            (":message-type", kind),
        ]
    )
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", len(headers) + len(body) + 16, len(headers))
    frame = prelude + zlib.crc32(prelude).to_bytes(4) + headers + body
    return frame + zlib.crc32(frame).to_bytes(4)


def render(protocol, answer, stream):
    """The content type and body of a reply."""
    if answer.status != 200 or (answer.error and not stream):
        return "application/json", json.dumps(_error(protocol, answer.error, answer.status)).encode()
    whole, events, ending = RENDERERS[protocol](answer)
    if not stream:
        body = json.dumps(whole).encode()
        return "application/json", body[: len(body) // 2] if answer.cut else body
    events += [_error_event(protocol, answer.error)] if answer.error else [] if answer.cut else ending
    return framed(protocol, events)


def framed(protocol, events):
    """The content type and body of a stream of events."""
    if protocol == "bedrock":
        return "application/vnd.amazon.eventstream", b"".join(map(aws_frame, events))
    if protocol == "ollama":
        return "application/x-ndjson", "".join(json.dumps(event) + "\n" for event in events).encode()
    return "text/event-stream", sse(*events)


def respond(body, status=200, headers=None, sizes=None):
    """An httpx response whose body arrives in pieces. `sizes` gives the size of each in turn."""

    async def pieces():
        start = 0
        while start < len(body):
            end = start + (sizes() if sizes else len(body))
            yield body[start:end]
            start = end

    return httpx.Response(status, headers=headers, content=pieces())


class Server(httpx.AsyncBaseTransport):
    """Answers each request with the script's next item, streamed if the request asks.

    An item is an `Answer`, text, raw bytes, an exception to raise, or a function from the request's body to
    any of these. A script that is itself a function answers every request. `piece` is the size of each read.
    """

    def __init__(self, protocol, script, piece=None):
        self.protocol, self._piece = protocol, piece
        self._script = script if callable(script) else list(script)
        self.requests, self.bodies = [], []

    def model(self, name="custom/m", **options):
        """A model whose requests come here. It does not retry, unless `max_retries` is given."""
        if name.startswith(("custom/", "azure/", "vertexai/")):
            options.setdefault("base_url", "http://127.0.0.1:9")
        options = {"api_key": "test-key", "max_retries": 0, **options}
        return registry.model(name, protocol=self.protocol, transport=self, **options)

    async def handle_async_request(self, request):
        if request.method == "GET":  # a server of one's own is asked what it serves
            return httpx.Response(404)
        body = json.loads(await request.aread())
        self.requests.append(request)
        self.bodies.append(body)
        assert self._script, f"The script has no answer for request {len(self.bodies)}."
        item = self._script if callable(self._script) else self._script.pop(0)
        item = item(body) if callable(item) else item
        if isinstance(item, BaseException):
            raise item
        sizes = self._piece and (lambda: self._piece)
        if isinstance(item, bytes):
            return respond(item, sizes=sizes)
        answer = Answer(item) if isinstance(item, str) else item
        stream = body.get("stream") or request.url.path.endswith(("streamGenerateContent", "converse-stream"))
        content_type, data = render(self.protocol, answer, stream)
        headers = {
            "content-type": content_type,
            "x-request-id": f"request-{len(self.bodies)}",
            **answer.headers,
        }
        return respond(data, answer.status, headers, sizes)
