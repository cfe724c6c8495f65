"""Replies that one protocol allows, or one server sends, and what goes back after them."""

import asyncio
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.wire import PROTOCOLS, Answer, Call, Server, aws_frame, render, sse

from rig_nb_providers.types.errors import ProviderError
from rig_nb_providers.types.messages import Image, Message, ToolResult, to_data
from rig_nb_providers.types.request import CompletionRequest, ToolDefinition
from rig_nb_providers.types.response import Usage

HI = Message.user("Hi")
PICTURE = Image(b"\xff\xfepicture", "image/png")


async def round_trip(protocol, reply, name="custom/m"):
    """The response, and the body of the request that follows it."""
    server = Server(protocol, [json.dumps(reply).encode() if not isinstance(reply, bytes) else reply, "Next"])
    model = server.model(name)
    response = await model.complete(CompletionRequest([HI]))
    results = [ToolResult(call.id, call.name, "ok") for call in response.tool_calls]
    history = [HI, response.message, Message.user(results or "On")]
    await model.complete(CompletionRequest(history, tools=[ToolDefinition("f")]))
    return response, server.bodies[1]


def chat(*deltas):
    chunks = [{"id": "c", "choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    return sse(*chunks, {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]})


def fragment(arguments, name=None, **more):
    return {"tool_calls": [{"function": {"name": name, "arguments": arguments}, **more}]}


A, B = '{"a":1}', '{"b":2}'


@pytest.mark.parametrize(
    "fragments",
    [
        [
            fragment(A[:3], "f", index=0),
            fragment(B[:3], "f", index=1),
            fragment(A[3:], index=0),
            fragment(B[3:], index=1),
        ],
        [fragment(A, "f", index=0, id="x"), fragment(B, "f", index=0, id="y")],
        [fragment(A, "f", index=0), fragment(B, "f", index=0)],
        [fragment(A[:3], "f", id="x"), fragment(A[3:]), fragment(B[:3], "f"), fragment(B[3:])],
        [
            fragment(A[:3], "f", index=1, id="x"),
            fragment(A[3:], "f", index=1, id="x"),
            fragment({"b": 2}, "f", index=2, id="x"),
        ],
        [fragment(json.dumps(A), "f", index=0), fragment(B, "f", index=1)],
    ],
    ids=["interleaved", "one-index", "one-index-no-ids", "no-index", "repeated-ids", "encoded-twice"],
)
async def test_fragments_join_the_right_call(fragments):
    response, _ = await round_trip("openai-chat", chat(*fragments))
    assert [(call.name, call.arguments) for call in response.tool_calls] == [("f", {"a": 1}), ("f", {"b": 2})]
    assert len({call.id for call in response.tool_calls}) == 2


async def test_half_characters_are_joined_or_replaced():
    halves = [
        json.dumps({"choices": [{"delta": {"content": text}}]}) for text in ("\ud83d", "\ude00", "\ud83d")
    ]
    response, _ = await round_trip("openai-chat", sse(*halves) + chat(fragment('{"a":"\\ud83d"}', "f")))
    assert (response.text, response.tool_calls[0].arguments) == ("😀\ufffd", {"a": "\ufffd"})


async def test_geminis_signature_returns_on_its_call_through_chat():
    extra = {"google": {"thought_signature": "zz1"}}
    reply = chat(fragment(A, "f", id="x"), fragment(B, "f", id="y", extra_content=extra))
    _, body = await round_trip("openai-chat", reply)
    assert [call.get("extra_content") for call in body["messages"][1]["tool_calls"]] == [None, extra]


async def test_streamed_reasoning_details_go_back_whole():
    pieces = [{"text": "Let "}, {"text": "me"}, {"signature": "s1"}, {"text": "Again"}, {"signature": "s2"}]
    deltas = [{"reasoning_details": [{"type": "reasoning.text", "index": 0, **piece}]} for piece in pieces]
    response, body = await round_trip("openai-chat", chat(*deltas, {"content": "Hi"}))
    assert response.reasoning == "Let meAgain"
    blocks = body["messages"][1]["reasoning_details"]
    assert [(block["text"], block["signature"]) for block in blocks] == [("Let me", "s1"), ("Again", "s2")]


async def test_mistrals_thinking_parts():
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}
    reply = chat({"content": [thinking]}, {"content": "So"}, fragment(A, "f"))
    response, body = await round_trip("openai-chat", reply, "mistral/magistral-small")
    assert (response.reasoning, response.text) == ("Hm", "So")
    assert body["messages"][1].keys() == {"role", "content", "tool_calls"}
    assert body["messages"][1]["content"][0] == thinking


async def test_reasoning_left_out_of_the_output_count_is_added():
    usage = {"prompt_tokens": 9, "completion_tokens": 5, "total_tokens": 214}
    usage["completion_tokens_details"] = {"reasoning_tokens": 200}
    response, _ = await round_trip("openai-chat", chat({"content": "12"}) + sse({"usage": usage}))
    assert response.usage == Usage(9, 205, reasoning_tokens=200)


IMAGE_REPLIES = {
    "openai-chat": chat({"images": [{"type": "image_url", "image_url": {"url": PICTURE.uri}}]}),
    "openai-responses": {"output": [{"type": "image_generation_call", "result": PICTURE.base64}]},
    "gemini": {
        "candidates": [
            {"content": {"parts": [{"inlineData": {"mimeType": "image/png", "data": PICTURE.base64}}]}}
        ]
    },
    "bedrock": b"".join(
        map(
            aws_frame,
            [
                {"contentBlockStart": {"start": {"image": {"format": "png"}}}},
                {"contentBlockDelta": {"delta": {"image": {"source": {"bytes": PICTURE.base64}}}}},
                {"contentBlockStop": {}},
                {"messageStop": {"stopReason": "end_turn"}},
            ],
        )
    ),
}


@pytest.mark.parametrize("protocol", IMAGE_REPLIES)
async def test_a_returned_image_is_decoded_and_stays_in_the_conversation(protocol):
    response, body = await round_trip(protocol, IMAGE_REPLIES[protocol])
    assert response.images == [PICTURE]
    assert PICTURE.base64 in json.dumps(body)


async def test_gemini_gets_each_signature_on_the_part_that_bore_it():
    parts = [
        {"text": "Hm", "thought": True, "thoughtSignature": "s1"},
        {"executableCode": {"code": "1"}, "thoughtSignature": "s2"},
        {"text": "So", "thoughtSignature": "s3"},
        {"text": "", "thoughtSignature": "s4"},
        {"functionCall": {"name": "f", "args": {}}, "thoughtSignature": "s5"},
        {"functionCall": {"name": "f", "args": {}}},
    ]
    chunks = [{"candidates": [{"content": {"parts": [part]}, "finishReason": "STOP"}]} for part in parts]
    for reply in sse(*chunks), chunks:
        _, body = await round_trip("gemini", reply)
        assert body["contents"][1]["parts"] == parts


async def test_anthropics_own_blocks_go_back_in_place():
    blocks = [
        {"type": "thinking", "thinking": "", "signature": "s1"},
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "x"}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": []},
        {"type": "redacted_thinking", "data": "s2"},
        {"type": "text", "text": "Found"},
    ]
    response, body = await round_trip("anthropic", {"content": blocks, "stop_reason": "end_turn"})
    assert (response.tool_calls, body["messages"][1]["content"]) == ([], blocks)


async def test_bedrocks_redacted_reasoning_goes_back():
    content = [{"reasoningContent": {"redactedContent": "s1"}}, {"text": "So"}]
    _, body = await round_trip(
        "bedrock", {"output": {"message": {"content": content}}, "stopReason": "end_turn"}
    )
    assert body["messages"][1]["content"] == content


def said(text, **more):
    return {"type": "message", "content": [{"type": "output_text", "text": text}], **more}


@pytest.mark.parametrize(
    "events",
    [
        [],
        [{"type": "response.output_text.delta", "delta": "Hel"}],
        [
            {"type": "response.output_text.delta", "item_id": "a", "delta": "Hello"},
            {"type": "response.output_item.done", "item": said("Hello", id="a")},
        ],
        [{"type": "response.output_item.done", "output_index": 3, "item": said("Hello")}],
    ],
    ids=["only-at-the-end", "some-deltas", "no-index", "another-index"],
)
async def test_a_responses_item_counts_once(events):
    last = {"type": "response.completed", "response": {"output": [said("Hello", id="b")]}}
    assert (await round_trip("openai-responses", sse(*events, last)))[0].text == "Hello"


async def test_commentary_goes_back_labelled():
    reply = {"output": [said("Looking. ", phase="commentary"), said("12", phase="final_answer")]}
    response, body = await round_trip("openai-responses", reply)
    assert response.text == "Looking. 12"
    assert [item.get("phase") for item in body["input"]] == [None, "commentary", "final_answer", None]


def mutated(value, data):
    """`value` with one item somewhere in it replaced."""
    if not (isinstance(value, dict | list) and value) or data.draw(st.integers(0, 5)) == 0:
        return data.draw(st.sampled_from([None, 7, "x", [], {}, [None], {"x": 1}]))
    key = data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    value[key] = mutated(value[key], data)
    return value


@pytest.mark.parametrize("protocol", PROTOCOLS)
@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.data())
def test_a_misshapen_reply_gives_a_usable_response_or_a_provider_error(protocol, data):
    _, whole = render(protocol, Answer("Hi", "Hm", "s1", [Call("f", {"a": 1})]), False)
    try:
        response, _ = asyncio.run(round_trip(protocol, mutated(json.loads(whole), data)))
    except ProviderError as error:
        assert error.status == 200
    else:
        assert response.usage.total_tokens + (response.usage + response.usage).reasoning_tokens >= 0
        assert json.dumps(to_data(response.message))


async def test_a_signature_in_pieces_is_joined():
    pieces = [{"type": "signature_delta", "signature": piece} for piece in ("zz", "1")]
    events = [{"type": "content_block_delta", "index": 0, "delta": delta} for delta in pieces]
    _, body = await round_trip("anthropic", sse(*events, {"type": "message_stop"}))
    assert body["messages"][1]["content"][0]["signature"] == "zz1"


def chosen(reason, usage=None, **message):
    return {"choices": [{"message": message or {"content": "Hi"}, "finish_reason": reason}], "usage": usage}


def candidate(reason, part=None, **more):
    return {"candidates": [{"content": {"parts": [part or {"text": "Hi"}]}, "finishReason": reason}], **more}


@pytest.mark.parametrize(
    ("protocol", "reply", "finish"),
    [
        ("openai-chat", chosen("MAX_TOKENS"), "length"),
        ("openai-chat", chosen("model_context_window_exceeded"), "length"),
        ("openai-chat", chosen("refusal"), "content_filter"),
        ("openai-chat", chosen("stop", content=None, audio={"data": "AAAA", "transcript": "Hi"}), "stop"),
        ("gemini", candidate("CONTINUATION"), "length"),
        ("gemini", candidate("ESCALATION"), "content_filter"),
        ("gemini", candidate("IMAGE_SAFETY"), "content_filter"),
        ("gemini", candidate("STOP", promptFeedback={"blockReason": "BLOCKED_REASON_UNSPECIFIED"}), "stop"),
    ],
)
async def test_rarer_endings(protocol, reply, finish):
    response, _ = await round_trip(protocol, reply)
    assert (response.text, response.finish_reason) == ("Hi", finish)


UNFRAMED = json.dumps({"error": {"code": 429, "message": "Slow down"}}, indent=2).encode()


@pytest.mark.parametrize(
    ("protocol", "reply", "category"),
    [
        ("openai-chat", chosen("insufficient_system_resource"), "unavailable"),
        ("openai-chat", chosen("abort"), "unavailable"),
        ("openai-chat", {"base_resp": {"status_code": 1008, "status_msg": "insufficient balance"}}, "quota"),
        ("gemini", sse(candidate("STOP")) + UNFRAMED, "rate_limit"),
        ("gemini", sse(candidate("STOP")) + UNFRAMED + b"\n\n", "rate_limit"),
        ("gemini", sse(candidate("STOP")) + UNFRAMED[:20], "stream_cut"),
    ],
)
async def test_an_answer_that_the_server_broke_off_is_an_error(protocol, reply, category):
    with pytest.raises(ProviderError) as caught:
        await round_trip(protocol, reply)
    assert caught.value.category == category


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("protocol", "usual", "disowning"),
    [
        ("anthropic", b'"stop_reason": "tool_use"', b'"stop_reason": "schema_enforcement_failed"'),
        ("gemini", b'"STOP"', b'"MALFORMED_FUNCTION_CALL"'),
        ("openai-responses", b'"type": "function_call"', b'"type": "function_call", "status": "incomplete"'),
    ],
)
async def test_a_call_that_the_provider_disowns_is_marked(protocol, usual, disowning, stream):
    _, body = render(protocol, Answer(calls=[Call("f", {"a": 1})]), stream)
    response, _ = await round_trip(protocol, body.replace(usual, disowning))
    assert json.loads(response.tool_calls[0].unparsed) == {"a": 1}


@pytest.mark.parametrize(
    ("counts", "usage"),
    [
        ({"prompt_tokens": 9, "completion_tokens": 2, "total_tokens": 50}, Usage(9, 41)),
        ({"prompt_tokens": 9, "completion_tokens": -1}, Usage(9, 0)),
        ({"prompt_tokens": 10**30, "completion_tokens": 2}, Usage(0, 2)),
    ],
)
async def test_odd_counts(counts, usage):
    assert (await round_trip("openai-chat", chosen("stop", counts)))[0].usage == usage


async def test_half_characters_in_ids_and_names_can_be_stored():
    part = {"functionCall": {"id": "\ud83d", "name": "\ud83d"}, "thoughtSignature": "\ud83d"}
    response, _ = await round_trip("gemini", candidate("STOP", part, responseId="\ud83d"))
    call = response.tool_calls[0]
    assert {response.response_id, call.id, call.name, response.content[0].signature} == {"\ufffd"}


async def test_the_servers_own_items_go_back_behind_their_reasoning():
    thought = {"type": "reasoning", "id": "r", "summary": [], "encrypted_content": "e"}
    search = {"type": "web_search_call", "id": "w", "status": "completed", "action": {"type": "search"}}
    response, body = await round_trip("openai-responses", {"output": [thought, search, said("12")]})
    assert (response.text, response.tool_calls, body["input"][1:3]) == ("12", [], [thought, search])
