"""Each scenario is stated once, and runs on every protocol, streamed and whole."""

import json

import pytest
from support.wire import PROTOCOLS, SIGNING, Answer, Call, Server, render

from rig_nb_providers.types.errors import ProviderError
from rig_nb_providers.types.events import Done, ReasoningDelta, Start, TextDelta, ToolCallDelta
from rig_nb_providers.types.messages import Message, ToolResult
from rig_nb_providers.types.model import CallOptions
from rig_nb_providers.types.request import CompletionRequest, ToolDefinition
from rig_nb_providers.types.response import Usage

HI = CompletionRequest([Message.user("Hi")])
TOOLS = [ToolDefinition("add"), ToolDefinition("now")]
AWKWARD = 'Zoë said "hi"\u2028\r\n\ndata: [DONE]\n\n😀 '


@pytest.fixture(params=PROTOCOLS)
def protocol(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def streamed(request):
    return request.param


@pytest.fixture
def ask(protocol, streamed):
    async def ask(*script, **options):
        model = Server(protocol, script, piece=3).model(**options)
        return await model.complete(HI, CallOptions(streamed=streamed))

    return ask


async def listen(model, events):
    return await model.complete(HI, CallOptions(events.append, streamed=True))


def told(events, kind):
    return "".join(event.text for event in events if type(event) is kind)


async def test_text_reasoning_and_ids(ask, protocol):
    response = await ask(Answer(AWKWARD, reasoning="Let me see."))
    assert (response.text, response.reasoning, response.finish_reason) == (AWKWARD, "Let me see.", "stop")
    assert response.provider_request_id == "request-1"
    assert response.response_id == (None if protocol in ("ollama", "bedrock") else "reply-1")
    assert len(response.raw) > 0


async def test_usage_includes_the_cache_and_the_reasoning(ask, protocol):
    usage = (await ask(Answer("12", usage=Usage(100, 205, cache_read_tokens=60, reasoning_tokens=200)))).usage
    assert (usage.input_tokens, usage.output_tokens) == (100, 205)
    assert usage.cache_read_tokens == (0 if protocol == "ollama" else 60)
    assert usage.reasoning_tokens == (0 if protocol in ("ollama", "bedrock") else 200)


async def test_parallel_calls_have_distinct_repeatable_ids(ask):
    answer = Answer(calls=[Call("add", {"a": AWKWARD}), Call("add", {"a": 2}), Call("now")])
    response = await ask(answer)
    found = [(call.name, call.arguments, call.unparsed) for call in response.tool_calls]
    assert found == [("add", {"a": AWKWARD}, None), ("add", {"a": 2}, None), ("now", {}, None)]
    assert response.finish_reason == "tool_calls"
    assert len({call.id for call in response.tool_calls}) == 3
    assert response.tool_calls == (await ask(answer)).tool_calls


async def test_reasoning_can_use_up_the_limit(ask):
    response = await ask(Answer(reasoning="First,", finish="length"))
    assert (response.text, response.reasoning, response.finish_reason) == ("", "First,", "length")


@pytest.mark.parametrize("protocol", [name for name in PROTOCOLS if name not in ("gemini", "ollama")])
@pytest.mark.parametrize("arguments", ['{"a": "unfin', ""])
async def test_a_call_cut_by_the_limit_is_marked(ask, arguments):
    response = await ask(Answer(calls=[Call("now"), Call("add", arguments)], finish="length"))
    assert [call.unparsed is not None for call in response.tool_calls] == [False, True]
    assert response.finish_reason == "length"


@pytest.mark.parametrize("protocol", [name for name in PROTOCOLS if name != "ollama"])
@pytest.mark.parametrize("answer", [Answer(refusal="No."), Answer("Wel", finish="content_filter")])
async def test_refusals_and_safety_blocks(ask, answer):
    assert (await ask(answer)).finish_reason == "content_filter"


async def test_throttling_carries_the_servers_delay(ask):
    with pytest.raises(ProviderError) as caught:
        await ask(Answer(error="Slow down", status=429, headers={"retry-after": "7"}))
    error = caught.value
    assert (error.category, error.status, error.retry_after) == ("rate_limit", 429, 7)
    assert error.provider_message == "Slow down"


async def test_an_error_inside_a_200_is_an_error(ask, streamed):
    with pytest.raises(ProviderError) as caught:
        await ask(Answer("So far", error="Overloaded"))
    error = caught.value
    assert (error.category, error.status, error.provider_message) == ("unavailable", 200, "Overloaded")
    assert (error.partial and error.partial.text) == ("So far" if streamed else None)


async def test_a_cut_reply_is_asked_again(ask):
    assert (await ask(Answer("Half", cut=True), "Whole", max_retries=1)).text == "Whole"


@pytest.mark.parametrize("body", [b"<html>Sign in</html>", b"{}", b"[1]", b"OK", b""])
async def test_a_reply_in_no_protocol_is_an_error(ask, streamed, body):
    with pytest.raises(ProviderError) as caught:
        await ask(body)
    assert caught.value.category in (("bad_response", "stream_cut") if streamed else ("bad_response",))


async def test_the_body_decides_whether_a_reply_is_a_stream(ask, protocol, streamed):
    _, body = render(protocol, Answer("Hello", calls=[Call("now")]), not streamed)
    response = await ask(body)
    assert (response.text, [call.name for call in response.tool_calls]) == ("Hello", ["now"])


@pytest.mark.parametrize(
    ("written", "reasoning", "text"),
    [
        ("<think>\nadding up\n</think>\n\n12", "adding up", "12"),
        ("adding up</think>12", "adding up", "12"),
        ('{"tag": "</think>"}', "", '{"tag": "</think>"}'),
    ],
)
async def test_think_tags(ask, written, reasoning, text):
    response = await ask(written)
    assert (response.reasoning, response.text) == (reasoning, text)


async def test_events_come_in_order_and_add_up(protocol):
    answer = Answer("Adding now.", "They want a sum.", calls=[Call("now"), Call("add", {"a": 1})])
    events = []
    response = await listen(Server(protocol, [answer], piece=20).model(), events)
    assert events[0] == Start("custom/m")
    assert events[-4:] == [*response.tool_calls, response.usage, Done(response)]
    assert (told(events, ReasoningDelta), told(events, TextDelta)) == ("They want a sum.", "Adding now.")
    assert sum(type(event) is TextDelta for event in events) > 1
    fragments = [event for event in events if type(event) is ToolCallDelta and event.index == 1]
    assert json.loads("".join(event.arguments for event in fragments)) == {"a": 1}


async def test_a_stream_cut_anywhere_never_passes_for_a_shorter_answer(protocol):
    _, body = render(protocol, Answer("One two", calls=[Call("add", {"a": 1})]), True)
    model = Server(protocol, [body[:end] for end in range(len(body))]).model()
    for end in range(len(body)):
        try:
            response = await listen(model, [])
        except ProviderError as error:
            assert error.category == "stream_cut", end
        else:
            assert (response.text, response.tool_calls[0].arguments) == ("One two", {"a": 1}), end
            assert response.finish_reason == "tool_calls"


async def test_text_that_was_heard_is_not_asked_for_again(protocol):
    server, events = Server(protocol, [Answer("Half", cut=True), "Whole"]), []
    with pytest.raises(ProviderError) as caught:
        await listen(server.model(max_retries=2), events)
    assert (caught.value.category, caught.value.partial.text) == ("stream_cut", "Half")
    assert (told(events, TextDelta), len(server.bodies)) == ("Half", 1)


async def test_a_listeners_own_error_is_not_blamed_on_the_provider(protocol):
    with pytest.raises(KeyError):
        await Server(protocol, ["Hi"]).model().complete(HI, CallOptions(lambda _: {}["x"], streamed=True))


@pytest.mark.parametrize("protocol", SIGNING)
@pytest.mark.parametrize("calls", [[], [Call("now")]], ids=["text", "call"])
async def test_signatures_go_back_to_their_issuer_alone(ask, protocol, calls):
    response = await ask(Answer("Hm.", "Secret thought", "zz1", calls))
    results = [ToolResult(call.id, call.name, "noon") for call in response.tool_calls]
    request = CompletionRequest([*HI.messages, response.message, Message.user(results or "On")], tools=TOOLS)

    async def sent(to, **options):
        server = Server(to, ["Done"])
        await server.model(**options).complete(request)
        return json.dumps(server.bodies[0])

    assert (await sent(protocol)).count('"zz1"') == 1
    elsewhere = [
        await sent(protocol, base_url="http://127.0.0.1:10"),
        await sent(protocol, name="custom/claude-x"),
    ]
    for body in [*elsewhere, *[await sent(other) for other in PROTOCOLS if other != protocol]]:
        assert "zz1" not in body and "Secret thought" not in body and "Hm." in body
