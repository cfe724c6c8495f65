"""A loopback server with the batch APIs of OpenAI, Anthropic and Gemini, which keeps its own books."""

import email
import itertools
import json
import re
import threading
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from support import wire

from rig_nb_providers.types.response import Usage

EXPIRED, NO_LINE = object(), object()
USAGE = Usage(1000, 100)
PAGE = 2  # so that every listing has several pages


@dataclass
class Batch:
    """`requests` are bodies by id. `results` are the answers by id, and None until it ends."""

    id: str
    protocol: str
    requests: dict
    label: object = None
    file: str | None = None
    created: float = field(default_factory=time.time)
    state: str = "running"
    results: dict | None = None
    error: dict | None = None
    outputs: dict = field(default_factory=dict)
    deleted: bool = False

    def count(self, kind):
        return sum(_kind(answer) == kind for answer in (self.results or {}).values())


def _kind(answer):
    if answer is EXPIRED or answer is NO_LINE:
        return "unrun"
    return "ok" if answer.status == 200 else "error"


def _iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat().replace("+00:00", "Z")


def _jsonl(lines):
    return "".join(json.dumps(line) + "\n" for line in reversed(lines)).encode()


class BatchServer:
    """`answer(body)` gives text, a dict (as JSON), a `wire.Answer`, EXPIRED or NO_LINE.

    A batch ends when it is next asked about, unless the server is told to `hold`. `faults` lists pairs of a
    pattern for "METHOD path" and what befalls the next such call: a status, "drop" (the work is done and the
    reply lost), "ignore" (the connection closes first), or a function to call before replying.
    """

    def __init__(self, answer=lambda body: "Hello"):
        self.answer, self.hold, self.faults = answer, False, []
        self.queue_limit = None
        self.batches, self.files, self.calls, self.billed, self.live = {}, {}, [], [], []
        self.lock, self._numbers = threading.RLock(), itertools.count(1)
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.owner, self._http.handle_error = self, lambda *_: None
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        self.env = {"OPENAI_BASE_URL": f"{self.url}/v1", "ANTHROPIC_BASE_URL": self.url}
        self.env["GEMINI_BASE_URL"] = self.url
        self.env |= {f"{name}_API_KEY": "dummy-key-for-tests" for name in ("OPENAI", "ANTHROPIC", "GEMINI")}
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._http.shutdown()
        self._http.server_close()

    @property
    def sizes(self):
        return [len(batch.requests) for batch in self.batches.values()]

    @property
    def kept(self):
        """What the client has left behind. OpenAI's batches cannot be deleted, and hold no rows."""
        batches = [b.id for b in self.batches.values() if not b.deleted and "openai" not in b.protocol]
        return [*self.files, *batches]

    def add(self, protocol, requests, label=None, file=None):
        prefix = {"anthropic": "msgbatch_", "gemini": "batches/"}.get(protocol, "batch_")
        batch = Batch(f"{prefix}{next(self._numbers)}", protocol, dict(requests), label, file)
        assert len(batch.requests) == len(requests), "ids repeat"
        self.batches[batch.id] = batch
        return batch

    def end(self, batch, state="completed", first=None):
        """Run the batch's requests, or only the `first` so many."""
        with self.lock:
            if batch.results is None:
                answers = [self._run(body) for body in list(batch.requests.values())[:first]]
                batch.results = dict(itertools.zip_longest(batch.requests, answers, fillvalue=EXPIRED))
                batch.state = state
                self._write_results(batch)

    def _run(self, body):
        said = self.answer(body)
        if isinstance(said, str | dict):
            said = wire.Answer(said if isinstance(said, str) else json.dumps(said), usage=USAGE)
        if _kind(said) == "ok":
            self.billed.append(body)
        return said

    def _file(self, prefix, data, name=None):
        self.files[file := f"{prefix}{next(self._numbers)}"] = name, data
        return file

    def _write_results(self, batch):
        lines = {"ok": [], "error": [], "unrun": []}
        for id, answer in batch.results.items():
            if answer is not NO_LINE:
                body = answer is EXPIRED or json.loads(wire.render(batch.protocol, answer, False)[1])
                lines[_kind(answer)].append(self._line(batch, id, answer, body))
        every = [*lines["ok"], *lines["error"], *lines["unrun"]]
        if batch.protocol == "anthropic":
            batch.outputs["results"] = _jsonl(every)
        elif batch.protocol == "gemini":
            if batch.state == "completed":
                batch.outputs["responsesFile"] = self._file("files/batch-", _jsonl(every))
        else:
            for name, part in (("output", lines["ok"]), ("error", lines["error"] + lines["unrun"])):
                if part:
                    batch.outputs[f"{name}_file_id"] = self._file("file-", _jsonl(part))

    def _line(self, batch, id, answer, body):
        kind, cancelled = _kind(answer), batch.state == "cancelled"
        if batch.protocol == "anthropic":
            result = {
                "ok": {"type": "succeeded", "message": body},
                "error": {"type": "errored", "error": body},
                "unrun": {"type": "canceled" if cancelled else "expired"},
            }
            return {"custom_id": id, "result": result[kind]}
        if batch.protocol == "gemini":
            if kind == "ok":
                return {"key": id, "response": body}
            code = 1 if kind == "unrun" else {400: 3, 429: 8}.get(answer.status, 13)
            return {"key": id, "error": {"code": code, "message": getattr(answer, "error", "Cancelled.")}}
        line = {"id": f"batch_req_{id}", "custom_id": id, "response": None, "error": None}
        if kind == "unrun":
            return line | {
                "error": {"code": f"batch_{'cancelled' if cancelled else 'expired'}", "message": ""}
            }
        return line | {"response": {"status_code": answer.status, "request_id": "req_1", "body": body}}

    def view(self, batch):
        ok, errors, total = batch.count("ok"), batch.count("error"), len(batch.requests)
        running = batch.results is None
        if batch.protocol == "anthropic":
            counts = {"processing": total * running, "succeeded": ok, "errored": errors, "canceled": 0}
            counts |= {
                "expired": 0,
                "canceled" if batch.state == "cancelled" else "expired": batch.count("unrun"),
            }
            return {
                "id": batch.id,
                "type": "message_batch",
                "processing_status": "in_progress" if running else "ended",
                "request_counts": counts,
                "created_at": _iso(batch.created),
                "expires_at": _iso(batch.created + 86_400),
                "cancel_initiated_at": _iso(time.time()) if batch.state == "cancelled" else None,
                "results_url": None if running else f"{self.url}/v1/messages/batches/{batch.id}/results",
            }
        if batch.protocol == "gemini":
            counts = {"requestCount": total, "successfulRequestCount": ok, "failedRequestCount": errors}
            facts = {
                "displayName": batch.label,
                "state": f"BATCH_STATE_{batch.state.replace('completed', 'succeeded').upper()}",
                "createTime": _iso(batch.created),
                "batchStats": {name: str(count) for name, count in counts.items() if count},
            }
            view = {
                "name": batch.id,
                "metadata": facts | ({"output": batch.outputs} if batch.outputs else {}),
            }
            return view | ({"error": batch.error} if batch.error else {})
        return batch.outputs | {
            "id": batch.id,
            "object": "batch",
            "endpoint": "/v1/responses" if batch.protocol == "openai-responses" else "/v1/chat/completions",
            "input_file_id": batch.file,
            "completion_window": "24h",
            "created_at": int(batch.created),
            "status": "in_progress" if running else batch.state,
            "request_counts": {"total": total, "completed": ok, "failed": errors},
            "metadata": batch.label,
            "errors": batch.error and {"object": "list", "data": [batch.error]},
        }

    def _is_full(self, more):
        queued = sum(len(batch.requests) for batch in self.batches.values() if batch.results is None)
        return self.queue_limit is not None and queued + more > self.queue_limit

    def _lines_of(self, file):
        return [json.loads(line) for line in self.files[file][1].splitlines()]

    def _page(self, protocol, after):
        found = [b for b in reversed(self.batches.values()) if protocol in b.protocol and not b.deleted]
        start = [batch.id for batch in found].index(after) + 1 if after else 0
        page = found[start : start + PAGE]
        return list(map(self.view, page)), start + PAGE < len(found), page[-1].id if page else None

    def route(self, method, path, query, headers, data):
        """The reply's body, or its status, body and headers. A KeyError is a 404."""
        path = path.replace("/openai/v1", "/v1")
        live = {"completions": "openai-chat", "responses": "openai-responses", "messages": "anthropic"}
        if protocol := (live | {"generateContent": "gemini"}).get(re.split("[/:]", path)[-1]):
            self.live.append(body := json.loads(data))
            return wire.render(protocol, self._run(body), False)[1]
        if "/v1beta/" in path:
            return self._gemini(method, path, query, headers, data)
        if path.startswith("/v1/messages/batches"):
            assert headers["anthropic-version"]
            return self._anthropic(method, path.split("/")[4:], query, data)
        return self._openai(method, path.split("/")[2:], query, headers, data)

    def _asked_about(self, id, cancel=False):
        if (batch := self.batches[id]).deleted:
            raise KeyError(id)
        if cancel:
            self.end(batch, "cancelled", first=1)
        elif not self.hold:
            self.end(batch)
        return self.view(batch)

    def _openai(self, method, parts, query, headers, data):
        match method, *parts:
            case "POST", "files":
                form = email.message_from_bytes(
                    f"content-type: {headers['content-type']}\n\n".encode() + data
                )
                fields = {part.get_param("name", header="content-disposition"): part for part in form.walk()}
                assert fields["purpose"].get_payload() == "batch"
                name = fields["file"].get_filename()
                return self._file_view(self._file("file-", fields["file"].get_payload(decode=True), name))
            case "GET", "files":
                return {"object": "list", "data": [self._file_view(f) for f in self.files if "/" not in f]}
            case "GET", "files", file, "content":
                return self.files[file][1]
            case "DELETE", "files", file:
                del self.files[file]
                return {"id": file, "object": "file", "deleted": True}
            case "POST", "batches":
                body = json.loads(data)
                lines = self._lines_of(file := body["input_file_id"])
                assert {(line["method"], line["url"]) for line in lines} == {("POST", body["endpoint"])}
                assert body["completion_window"] == "24h"
                protocol = {"/v1/responses": "openai-responses", "/v1/chat/completions": "openai-chat"}
                full, requests = self._is_full(len(lines)), [(x["custom_id"], x["body"]) for x in lines]
                view = self.view(
                    batch := self.add(protocol[body["endpoint"]], requests, body.get("metadata"), file)
                )
                if full:
                    batch.state, batch.results = "failed", {}
                    batch.error = {"code": "token_limit_exceeded", "message": "Enqueued token limit reached."}
                return view | {"status": "validating"}
            case "GET", "batches":
                views, more, last = self._page("openai", query.get("after"))
                return {"object": "list", "data": views, "has_more": more, "last_id": last}
            case ("GET", "batches", id) | ("POST", "batches", id, "cancel"):
                return self._asked_about(id, cancel=method == "POST")
        raise KeyError(parts)

    def _file_view(self, file):
        name, data = self.files[file]
        view = {"id": file, "object": "file", "filename": name or "output.jsonl", "bytes": len(data)}
        return view | {"created_at": 1, "purpose": "batch" if name else "batch_output", "status": "processed"}

    def _anthropic(self, method, parts, query, data):
        match method, *parts:
            case ("POST",):
                requests = [(line["custom_id"], line["params"]) for line in json.loads(data)["requests"]]
                assert all(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", id) for id, _ in requests)
                if self._is_full(len(requests)):
                    return 429, {"error": {"type": "rate_limit_error", "message": "The queue is full."}}, {}
                return self.view(self.add("anthropic", requests))
            case ("GET",):
                views, more, last = self._page("anthropic", query.get("after_id"))
                return {"data": views, "has_more": more, "last_id": last}
            case ("GET", id) | ("POST", id, "cancel"):
                return self._asked_about(id, cancel=method == "POST")
            case "GET", id, "results":
                return self.batches[id].outputs["results"]
            case "DELETE", id:
                self.batches[id].outputs.pop("results")
                self.batches[id].deleted = True
                return {"id": id, "message_batch_id": id, "type": "message_batch_deleted"}
        raise KeyError(parts)

    def _gemini(self, method, path, query, headers, data):
        match method, *re.split("[/:]", path.replace("/v1beta", "")[1:]):
            case "POST", "upload", "files" if "upload_id" not in query:
                assert headers["x-goog-upload-command"] == "start"
                name = json.loads(data)["file"].get("displayName", "")
                return 200, {}, {"x-goog-upload-url": f"{self.url}{path}?upload_id=_{name}"}
            case "POST", "upload", "files":
                assert "finalize" in headers["x-goog-upload-command"]
                file = self._file("files/f", data, query["upload_id"][1:])
                return 200, {"file": {"name": file, "state": "ACTIVE"}}, {"x-goog-upload-status": "final"}
            case "GET", "files":
                return {"files": [{"name": f, "displayName": name} for f, (name, _) in self.files.items()]}
            case "GET", "files", _, "download":
                return 302, {}, {"location": f"{self.url}/download{path}?alt=media"}
            case "GET", "download", "files", file, "download":
                return self.files[f"files/{file}"][1]
            case "DELETE", "files", file:
                del self.files[f"files/{file}"]
                return {}
            case "POST", "models", _, "batchGenerateContent":
                body = json.loads(data)["batch"]
                lines = self._lines_of(file := body["inputConfig"]["fileName"])
                if self._is_full(len(lines)):
                    words = "You exceeded your current quota, please check your plan and billing details."
                    return 429, {"error": {"code": 429, "status": "RESOURCE_EXHAUSTED", "message": words}}, {}
                requests = [(line["key"], line["request"]) for line in lines]
                return self.view(self.add("gemini", requests, body["displayName"], file))
            case "GET", "batches":
                views, more, last = self._page("gemini", query.get("pageToken"))
                return ({"operations": views} if views else {}) | ({"nextPageToken": last} if more else {})
            case ("GET", "batches", id) | ("POST", "batches", id, "cancel"):
                return self._asked_about(f"batches/{id}", cancel=method == "POST")
            case "DELETE", "batches", id:
                self.batches[f"batches/{id}"].deleted = True
                return {}
        raise KeyError(path)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def _serve(self):
        owner, url = self.server.owner, urlsplit(self.path)
        data = self.rfile.read(int(self.headers.get("content-length", 0)))
        with owner.lock:
            owner.calls.append(call := f"{self.command} {url.path}")
            pair = next((pair for pair in owner.faults if re.search(pair[0], call)), None)
            fault = pair and owner.faults.pop(owner.faults.index(pair))[1]
            try:
                if isinstance(fault, int) or fault == "ignore":
                    reply = fault, {"error": {"message": "It went wrong."}}, {}
                else:
                    reply = owner.route(
                        self.command, url.path, dict(parse_qsl(url.query)), self.headers, data
                    )
            except KeyError:
                reply = 404, {"error": {"message": "Not found."}}, {}
        if fault in ("drop", "ignore"):
            self.close_connection = True
            return
        if callable(fault):
            fault()
        status, body, headers = reply if isinstance(reply, tuple) else (200, reply, {})
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {
            "content-type": "application/json",
            "content-length": len(body),
            **headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_DELETE = _serve
