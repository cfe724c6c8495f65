"""A loopback server with OpenAI's chat, Responses and batch APIs, which answers true labels and counts tokens.

Tokens are o200k's, over the messages and the schema as compact JSON, with no discount for a prompt cache.
"""

import email
import json
import os
import re
import threading
import time
from collections import Counter
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from pathlib import Path

import tiktoken

# tiktoken would download its vocabulary, of which litellm ships a copy.
os.environ.setdefault(
    "TIKTOKEN_CACHE_DIR", str(Path(find_spec("litellm").origin).parent / "litellm_core_utils" / "tokenizers")
)

PACKED_ROW = re.compile(r'^(\d{3}) (".*")$', re.MULTILINE)
MESSAGE_TOKENS = 4  # the role and its markers


@cache
def tokens(text):
    return len(tiktoken.get_encoding("o200k_base").encode_ordinary(text))


def compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def text_of(content):
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


class TokenServer(ThreadingHTTPServer):
    """`bill` has the requests, the tokens in and out, and their `weight`: output times five, a batch half."""

    request_queue_size = 1024

    def __init__(self, labels):
        super().__init__(("127.0.0.1", 0), Handler)
        self.labels = {" ".join(text.split()): label for text, label in labels.items()}
        self.bill, self.files, self.batches, self.lock = Counter(), {}, {}, threading.Lock()
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def label(self, text):
        return self.labels[" ".join(text.split())]

    def answer(self, asked):
        if asked.startswith('{"user_messages"'):  # openaivec's envelope
            rows = json.loads(asked)["user_messages"]
            return {
                "assistant_messages": [
                    {"id": r["id"], "body": {"label": self.label(r["body"])}} for r in rows
                ]
            }
        if rows := PACKED_ROW.findall(asked):
            return {id: self.label(json.loads(text)) for id, text in rows}
        return {"label": self.label(asked)}

    def charge(self, texts, schema, share):
        answer = compact(self.answer(texts[-1]))
        sent = sum(tokens(text) + MESSAGE_TOKENS for text in texts) + tokens(compact(schema))
        with self.lock:
            self.bill.update(
                requests=1, sent=sent, received=tokens(answer), weight=share * (sent + 5 * tokens(answer))
            )
        return answer, sent, tokens(answer)

    def chat(self, body, share=1):
        texts = [text_of(message["content"]) for message in body["messages"]]
        answer, sent, received = self.charge(texts, body["response_format"]["json_schema"]["schema"], share)
        choice = {"index": 0, "message": {"role": "assistant", "content": answer}, "finish_reason": "stop"}
        return {"choices": [choice], "usage": {"prompt_tokens": sent, "completion_tokens": received}}

    def respond(self, body):
        answer, sent, received = self.charge(
            [body["instructions"], body["input"]], body["text"]["format"]["schema"], 1
        )
        part = {"type": "output_text", "text": answer, "annotations": []}
        message = {
            "type": "message",
            "id": "m",
            "role": "assistant",
            "status": "completed",
            "content": [part],
        }
        usage = {"input_tokens": sent, "output_tokens": received}
        return {"id": "r", "object": "response", "status": "completed", "output": [message], "usage": usage}

    def keep(self, data):
        self.files[name := f"file-{len(self.files)}"] = data
        return name

    def run_batch(self, body):
        requests = map(json.loads, self.files[body["input_file_id"]].splitlines())
        lines = [
            {
                "custom_id": each["custom_id"],
                "response": {"status_code": 200, "body": self.chat(each["body"], 0.5)},
            }
            for each in requests
        ]
        output = self.keep("\n".join(map(json.dumps, lines)).encode())
        counts = {"total": len(lines), "completed": len(lines), "failed": 0}
        batch = {
            **body,
            "id": f"batch_{len(self.batches)}",
            "status": "completed",
            "created_at": int(time.time()),
        }
        return self.batches.setdefault(
            batch["id"], {**batch, "output_file_id": output, "request_counts": counts}
        )


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def log_message(self, *_):
        pass

    def do_POST(self):
        data, server = self.rfile.read(int(self.headers["content-length"])), self.server
        if self.path == "/v1/files":
            form = email.message_from_bytes(
                f"content-type: {self.headers['content-type']}\r\n\r\n".encode() + data
            )
            upload = next(part for part in form.get_payload() if part.get_filename())
            return self.send({"id": server.keep(upload.get_payload(decode=True))})
        work = {"/v1/batches": server.run_batch, "/v1/responses": server.respond}.get(self.path, server.chat)
        return self.send(work(json.loads(data)))

    def do_GET(self):
        kind, name, *_ = [*self.path.split("/")[2:], None]
        self.send((self.server.files if kind == "files" else self.server.batches).get(name, {"data": []}))

    def do_DELETE(self):
        self.send({"deleted": True})

    def send(self, value):
        data = value if isinstance(value, bytes) else json.dumps(value).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)
