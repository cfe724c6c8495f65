"""A provider that keeps its own books, behind a mock transport."""

import asyncio
import json
import threading
from collections import Counter

import httpx
from support.server import example_of, last_text

import rig_nb as rig

PRICES = rig.Prices(input=100, output=1000)
ANSWER_TOKENS = 10


class Books:
    """`fault(body)` may give "drop" or 502, which come after the work and are billed, or 429, which is not.

    While `hold` is clear, requests wait at the server. `delivered` counts the whole answers to each text.
    """

    def __init__(self):
        self.requests, self.billed, self.delivered = 0, 0.0, Counter()
        self.answered = 0
        self.fault = lambda body: None
        self.hold, self.waiting = threading.Event(), 0
        self.hold.set()
        self.transport = httpx.MockTransport(self._handle)

    def model(self, name="m", **options):
        info = rig.ModelInfo(schema=True, reasoning=False)
        options = {
            "base_url": "https://books.test/v1",
            "api_key": "k",
            "prices": PRICES,
            "info": info,
        } | options
        return rig.model(
            f"groq/{name}" if name == "m" else f"together/{name}", transport=self.transport, **options
        )

    async def _handle(self, request):
        if request.method != "POST":
            return httpx.Response(404, json={})
        body = json.loads(request.content)
        self.requests += 1
        fault, number = self.fault(body), self.requests
        if fault == 429:
            return httpx.Response(
                429, headers={"retry-after-ms": "1"}, json={"error": {"message": "Slow down."}}
            )
        texts = body["input"] if "input" in body else [last_text(body)]
        read = sum(map(len, texts)) // 4 + 1
        written = 0 if "input" in body else min(ANSWER_TOKENS, body.get("max_tokens") or ANSWER_TOKENS)
        self.billed += PRICES.cost(rig.Usage(read, written))
        self.waiting += 1
        try:
            while not self.hold.is_set():
                await asyncio.sleep(0.002)
        finally:
            self.waiting -= 1
        if fault == "drop":
            raise httpx.ReadError("The connection dropped.")
        if fault == 502:
            return httpx.Response(502, headers={"retry-after-ms": "1"}, text="Bad gateway")
        self.answered += 1
        self.delivered.update((request.url.path, "response_format" in body, text) for text in texts)
        usage = {"prompt_tokens": read, "completion_tokens": written}
        if "input" in body:
            data = [{"index": n, "embedding": [len(text), 1.0]} for n, text in enumerate(texts)]
            return httpx.Response(200, json={"data": data, "usage": usage})
        schema = body.get("response_format", {}).get("json_schema")
        text = json.dumps(example_of(schema["schema"])) if schema else f"Answer {number}"
        choice = {"message": {"content": text}, "finish_reason": "stop"}
        return httpx.Response(200, json={"choices": [choice], "usage": usage})
