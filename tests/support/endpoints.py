"""A transport that answers from a script and keeps what it was sent."""

import json

import httpx

from rig_nb_providers.embeddings.batching import embed
from rig_nb_providers.types.messages import Message
from rig_nb_providers.types.request import CompletionRequest

HI = CompletionRequest([Message.user("Hi")])
KEY = "sk-dummy-0123456789abcdef"
ANSWER = {
    "choices": [{"index": 0, "message": {"role": "assistant", "content": "Hello"}, "finish_reason": "stop"}]
}


async def embedded(model, texts, **options):
    """The vectors for these texts, in order."""
    batches = {}
    await embed(model, texts, lambda start, vectors, _: batches.update({start: vectors}), **options)
    return [vector for start in sorted(batches) for vector in batches[start]]


class Scripted(httpx.MockTransport):
    """Each reply is a JSON value, a response, or a function of the request that gives one. The last repeats."""

    def __init__(self, *replies):
        super().__init__(self._answer)
        self.replies, self.requests = replies or (ANSWER,), []

    async def _answer(self, request):
        reply = self.replies[min(len(self.requests), len(self.replies) - 1)]
        self.requests.append(request)
        reply = reply(request) if callable(reply) else reply
        reply = await reply if hasattr(reply, "__await__") else reply
        return reply if isinstance(reply, httpx.Response) else httpx.Response(200, json=reply)

    @property
    def bodies(self):
        return [json.loads(request.content) for request in self.requests]

    def header(self, name):
        return [request.headers.get(name) for request in self.requests]


def refusal(status, message, **headers):
    return lambda request: httpx.Response(status, json={"error": {"message": message}}, headers=headers)


async def ping(model, path="/ping"):
    """An exchange in no protocol, for tests of URLs and credentials alone."""
    return await model.endpoint.fetch(path, b"{}", dict)
