"""Replies that are too large, too deep, or go on without saying anything."""

import asyncio
import json
from itertools import chain, repeat

import httpx
import pytest
from support.endpoints import HI, Scripted
from support.wire import PROTOCOLS, Answer, Server, aws_frame, render, sse

from rig_nb_providers.registry import model
from rig_nb_providers.transport import body
from rig_nb_providers.types.errors import ProviderError
from rig_nb_providers.types.jsontext import MAX_DEPTH, parse_json


@pytest.fixture
def serving(monkeypatch):
    """Gives a model whose reply comes in these pieces, a second apart, and whose timeout is five."""
    now = 0
    monkeypatch.setattr(body, "monotonic", lambda: now)

    def serve(protocol, pieces, status=200):
        async def content():
            nonlocal now
            for piece in pieces:
                now += 1
                yield piece

        transport = Scripted(httpx.Response(status, content=content()))
        options = {"protocol": protocol, "transport": transport, "timeout": 5, "max_retries": 0}
        return model("custom/m", base_url="http://127.0.0.1:9", **options)

    return serve


async def failure(m):
    with pytest.raises(ProviderError) as caught:
        async for _ in m.stream(HI):
            pass
    return caught.value


ENDLESS = [
    ("openai-chat", b": waiting\n\n", b": waiting\n\n"),
    ("openai-chat", b"\n", b"\n"),
    ("openai-chat", b'data: {"id": "', b"x"),
    ("openai-chat", b'{"id": "', b"x"),
    ("openai-responses", sse({"type": "response.in_progress"}), sse({"type": "keepalive"})),
    ("anthropic", sse({"type": "ping"}), sse({"type": "ping"})),
    ("ollama", b'{"model": "', b"x"),
    ("bedrock", aws_frame({"metadata": {"p": "x" * 9000}})[:20], b"x"),
]


@pytest.mark.parametrize(("protocol", "first", "again"), ENDLESS)
async def test_bytes_that_add_nothing_are_a_stall(serving, protocol, first, again):
    error = await failure(serving(protocol, chain([first], repeat(again, 100))))
    assert (error.category, error.retryable) == ("timeout", True)


@pytest.mark.parametrize(("protocol", "first", "again"), ENDLESS)
async def test_a_reply_past_the_size_limit_is_refused(serving, monkeypatch, protocol, first, again):
    monkeypatch.setattr(body, "MAX_BYTES", 1000)
    error = await failure(serving(protocol, chain([first], repeat(again * 600))))
    assert (error.category, error.retryable) == ("bad_response", False)


async def test_an_endless_complaint_keeps_its_status(serving):
    assert (await failure(serving("openai-chat", repeat(b" "), status=429))).category == "rate_limit"


async def test_a_slow_answer_may_take_longer_than_the_timeout(serving):
    piece = sse({"id": "c", "choices": [{"index": 0, "delta": {"content": "a"}}]})
    m = serving("openai-chat", [*[b": waiting\n\n", piece] * 20, sse("[DONE]")])
    assert (await m.complete(HI)).text == "a" * 20


@pytest.mark.parametrize("in_body", [False, True])
async def test_silence_times_out_on_a_transport_that_keeps_no_time(in_body):
    async def nothing():
        yield await asyncio.Future()

    transport = Scripted(httpx.Response(200, content=nothing()) if in_body else lambda _: asyncio.Future())
    m = model("custom/m", base_url="http://127.0.0.1:9", transport=transport, timeout=0.01, max_retries=0)
    assert (await failure(m)).category == "timeout"


@pytest.mark.parametrize("lead", [b'"a"', b'"\\ud83d"'], ids=["fast-parser", "lenient-parser"])
def test_nesting_has_one_limit(lead):
    def nested(depth):
        return b"[%s,%s1%s]" % (lead, b"[" * (depth - 1), b"]" * (depth - 1))

    assert parse_json(nested(MAX_DEPTH)) == json.loads(nested(MAX_DEPTH))
    for depth in (MAX_DEPTH + 1, 100_000):
        with pytest.raises(ValueError, match="nested"):
            parse_json(nested(depth))


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_a_reply_nested_too_deeply_is_refused(protocol):
    _, whole = render(protocol, Answer("Hi"), False)
    deep = b'{"x":%s%s,%s' % (b"[" * 500, b"]" * 500, whole[1:])
    with pytest.raises(ProviderError) as caught:
        await Server(protocol, [deep]).model().complete(HI)
    assert caught.value.category == "bad_response"
