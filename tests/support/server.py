"""A scriptable OpenAI-compatible server on loopback."""

import json
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support import wire


@dataclass
class Say:
    """An answer. `text` may be a list of the pieces to stream; `calls` are (name, arguments) pairs."""

    text: object = ""
    calls: list = field(default_factory=list)
    reasoning: str = ""
    finish: str = "stop"
    delay: float = 0
    interval: float = 0
    cut: bool = False
    usage: tuple = (20, 5)


@dataclass
class Fail:
    status: int
    message: str = "It went wrong."
    code: str = ""
    headers: dict = field(default_factory=dict)


def last_text(body):
    """The text of a request's last message."""
    content = body["messages"][-1].get("content") or ""
    return content if isinstance(content, str) else " ".join(part.get("text", "") for part in content)


def example_of(schema, root=None):
    """A value that fits a JSON Schema."""
    root = root or schema
    if "$ref" in schema:
        return example_of(root["$defs"][schema["$ref"].rpartition("/")[2]], root)
    if "const" in schema or "enum" in schema:
        return schema.get("const") or next(choice for choice in schema["enum"] if choice is not None)
    if options := schema.get("anyOf"):
        return example_of(next(option for option in options if option.get("type") != "null"), root)
    kind = schema.get("type", "string")
    kind = next(k for k in kind if k != "null") if isinstance(kind, list) else kind
    if kind == "object":
        return {name: example_of(child, root) for name, child in schema.get("properties", {}).items()}
    if kind == "array":
        return [example_of(schema.get("items", {}), root)]
    text = {"date": "2027-01-02", "date-time": "2027-01-02T03:04:05"}.get(schema.get("format"), "text")
    return {"string": text, "integer": 3, "number": 2.5, "boolean": True}[kind]


def by_default(body):
    if schema := body.get("response_format", {}).get("json_schema"):
        return example_of(schema["schema"])
    for tool in body.get("tools", ()):
        if tool.get("function", tool).get("name") == "final_answer":
            return Say(calls=[("final_answer", example_of(tool["function"]["parameters"]))])
    return f"You said: {last_text(body)}"


class Server:
    """Answers from `script` while it lasts, then by `answer(body)`: text, a dict (as JSON), a Say or a Fail."""

    def __init__(self):
        self.requests, self.script, self.answer = [], [], by_default
        self.abandoned = threading.Event()
        self._http = _Http(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"
        self.env = {"OPENAI_BASE_URL": self.url, "OPENAI_API_KEY": "dummy-key-for-tests"}
        self.anthropic_env = {"ANTHROPIC_BASE_URL": self.url, "ANTHROPIC_API_KEY": "another-dummy-key"}
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def texts(self):
        return [last_text(body) for body in self.requests]

    def close(self):
        self._http.shutdown()
        self._http.server_close()


class _Http(ThreadingHTTPServer):
    request_queue_size = 1024

    def handle_error(self, request, client_address):
        self.owner.abandoned.set()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        self._json(200, {"data": [{"id": "gpt-4o"}, {"id": "gpt-4o-mini"}]})

    def do_POST(self):
        owner = self.server.owner
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        owner.requests.append(body)
        if self.path.endswith("/embeddings"):
            data = [{"index": n, "embedding": [len(text), 0.5, 1]} for n, text in enumerate(body["input"])]
            return self._json(200, {"data": data, "usage": {"prompt_tokens": len(data)}})
        if self.path.endswith("/messages"):
            kind, data = wire.render("anthropic", wire.Answer(by_default(body)), body.get("stream"))
            return self._send(200, data, {"content-type": kind})
        said = owner.script.pop(0) if owner.script else owner.answer(body)
        if isinstance(said, Fail):
            return self._json(
                said.status, {"error": {"message": said.message, "code": said.code}}, said.headers
            )
        if not isinstance(said, Say):
            said = Say(json.dumps(said) if isinstance(said, dict) else said)
        time.sleep(said.delay)
        calls = [
            {"index": n, "id": f"call_{len(body['messages'])}_{n}", "type": "function"}
            | {"function": {"name": name, "arguments": json.dumps(arguments)}}
            for n, (name, arguments) in enumerate(said.calls)
        ]
        usage = {"prompt_tokens": said.usage[0], "completion_tokens": said.usage[1]}
        if body.get("stream"):
            return self._stream(said, calls, usage)
        message = {"content": "".join(said.text), "reasoning_content": said.reasoning, "tool_calls": calls}
        return self._json(
            200, {"choices": [{"message": message, "finish_reason": said.finish}], "usage": usage}
        )

    def _json(self, status, value, headers=None):
        self._send(status, json.dumps(value).encode(), headers)

    def _send(self, status, data, headers):
        self.send_response(status)
        for name, text in {
            "content-type": "application/json",
            "content-length": len(data),
            **(headers or {}),
        }.items():
            self.send_header(name, str(text))
        self.end_headers()
        self.wfile.write(data)

    def _stream(self, said, calls, usage):
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("connection", "close")
        self.end_headers()
        pieces = [said.text] if isinstance(said.text, str) else said.text
        for delta in [
            {"reasoning_content": said.reasoning},
            *({"content": p} for p in pieces),
            {"tool_calls": calls},
        ]:
            self._event({"choices": [{"delta": delta}]})
            time.sleep(said.interval)
        if not said.cut:
            self._event({"choices": [{"delta": {}, "finish_reason": said.finish}], "usage": usage})
            self.wfile.write(b"data: [DONE]\n\n")

    def _event(self, value):
        self.wfile.write(f"data: {json.dumps(value)}\n\n".encode())
