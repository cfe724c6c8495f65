"""A server refuses something that we added, and the request is put in another way."""

import asyncio
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.server import Fail
from support.vendors import validate
from support.wire import PROTOCOLS, Answer, Server

from rig_nb_providers import registry
from rig_nb_providers.remote import model as remote
from rig_nb_providers.types.errors import ProviderError
from rig_nb_providers.types.events import Retrying, TextDelta
from rig_nb_providers.types.info import ModelInfo
from rig_nb_providers.types.messages import Message
from rig_nb_providers.types.model import CallOptions
from rig_nb_providers.types.request import CompletionRequest, ToolDefinition

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
OURS = frozenset({"max_tokens", "temperature"})


def row(text="ROW", **settings):
    return CompletionRequest([Message.system("RULES"), Message.user(text)], **settings)


def refusing(protocol, *rules, status=400):
    """Each rule is a test of the body, or a piece of its JSON, with the words in which the server refuses it."""

    def answer(body):
        for test, words in rules:
            if test(body) if callable(test) else test in json.dumps(body):
                return Answer(error=words, status=status)
        return "Fine"

    return Server(protocol, answer)


async def adapted(server, request, name="custom/m", streamed=False, **options):
    """The response to a request that is refused once. A second model call is refused no more."""
    model, events, admitted = server.model(name, **options), [], []

    async def admit():
        admitted.append(len(server.bodies))

    response = await model.complete(
        request, CallOptions(on_event=events.append, streamed=streamed, admit=admit)
    )
    assert admitted == [0, 1] and [type(event) for event in events].count(Retrying) == 1
    assert (await model.complete(request, CallOptions(streamed=streamed))).dropped == response.dropped
    assert len(server.bodies) == 3 and server.bodies[1] == server.bodies[2]
    assert not streamed or TextDelta("Fine") in events
    return response


@pytest.mark.parametrize(
    "words",
    [
        "System role not supported",
        "Developer instruction is not enabled for models/gemma-3-27b-it",
        "Conversation roles must alternate user/assistant/user/assistant/...",
        "Only user and assistant roles are supported!",
        "Unsupported value: 'messages[0].role' does not support 'system' with this model.",
        "This model doesn't support system messages. Try again without a system message.",
        "body.messages.0.role: Input should be 'user' or 'assistant'",
        "role 'system' is not supported on this model",
        "Invalid role: system",
        'Unexpected role "system".',
    ],
)
@pytest.mark.parametrize("status", [400, 422, 500])
async def test_system_text_moves_into_the_first_turn(words, status):
    server = refusing("openai-chat", ('"system"', words), status=status)
    assert (await adapted(server, row())).dropped == ("system",)
    assert server.bodies[1]["messages"] == [{"role": "user", "content": "RULES\n\nROW"}]


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_several_refusals_on_any_protocol_lose_neither_instructions_nor_schema(protocol):
    marks = ("response_format", '"format"', "responseJsonSchema", "outputConfig")
    server = refusing(
        protocol,
        ('"system', "System role not supported"),
        (lambda body: any(mark in json.dumps(body) for mark in marks), "response_format is not supported"),
    )
    response = await server.model(info=ModelInfo(schema=True)).complete(row(output_schema=CITY))
    sent = json.dumps(server.bodies[-1])
    assert sent.index("RULES") < sent.index("city") < sent.index("ROW")
    assert sorted(response.dropped) == ["output_schema", "system"]
    validate(protocol, server.bodies[-1])


@pytest.mark.parametrize(
    "words",
    [
        "This response_format type is unavailable now",
        "Invalid parameter: 'response_format' of type 'json_schema' is not supported with this model.",
        "response_format.type: Input should be 'text' or 'json_object'",
        "This model does not support response format `json_schema`.",
        "Structured outputs are not supported for this model",
    ],
)
async def test_a_refused_schema_goes_into_the_prompt_beside_json_mode(words):
    server = refusing("openai-chat", ('"json_schema"', words))
    assert (await adapted(server, row(output_schema=CITY))).dropped == ("output_schema",)
    assert server.bodies[1]["response_format"] == {"type": "json_object"}
    assert "city" in server.bodies[1]["messages"][0]["content"]


@pytest.mark.parametrize(
    ("protocol", "name", "words"),
    [
        (
            "anthropic",
            "claude-haiku-4-5",
            "The compiled grammar is too large. Reduce the number of strict tools.",
        ),
        ("anthropic", "claude-sonnet-5-6", "Schema is too complex for compilation."),
        ("gemini", "gemini-3.8-flash", "The specified schema produces a constraint that has too many states"),
    ],
)
async def test_one_schema_that_is_too_large_does_not_end_enforcement_of_others(protocol, name, words):
    large = {"type": "object", "properties": {"huge": {"type": "string"}}}
    server = refusing(protocol, ('"huge": {', words))
    model = server.model(name)
    responses = [await model.complete(row(output_schema=schema)) for schema in (large, CITY, large)]
    assert [response.dropped for response in responses] == [("output_schema",), (), ("output_schema",)]
    assert len(server.bodies) == 4


async def test_a_line_break_in_a_choice_is_sent_without_strict_mode():
    schema = {"type": "object", "properties": {"kind": {"enum": ["a\nb"]}}}
    words = (
        "Invalid schema for response_format 'answer': \\n is not allowed in string literals (strict=true)."
    )
    server = refusing("openai-responses", ('"strict": true', words))
    assert (await adapted(server, row(output_schema=schema), "gpt-6-luna")).dropped == ("strict schema",)
    assert server.bodies[1]["text"]["format"]["schema"]["properties"] == schema["properties"]


@pytest.mark.parametrize(
    ("protocol", "refused", "words", "said"),
    [
        (
            "openai-chat",
            "stream_options",
            "body.stream_options: Extra inputs are not permitted",
            "stream_options",
        ),
        (
            "openai-chat",
            "stream_options",
            "Unrecognized request argument supplied: stream_options",
            "stream_options",
        ),
        ("openai-chat", '"stream"', "Streaming is not supported by this server", "stream"),
        (
            "openai-responses",
            '"stream"',
            "Your organization must be verified to stream this model.",
            "stream",
        ),
        ("openai-responses", '"include"', "Encrypted content is not supported with this model.", "include"),
        (
            "openai-responses",
            '"summary"',
            "You must be verified to generate reasoning summaries.",
            "reasoning summary",
        ),
        (
            "gemini",
            '"store"',
            'Invalid JSON payload received. Unknown name "store": Cannot find field.',
            "store",
        ),
        ("openai-chat", '"temperature"', "'temperature' does not support 0 with this model.", "temperature"),
        (
            "openai-chat",
            '"max_tokens"',
            "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead.",
            "the name of max_tokens",
        ),
    ],
)
async def test_what_we_added_is_left_out_or_respelled(protocol, refused, words, said):
    server = refusing(protocol, (refused, words))
    request = row(temperature=0, max_tokens=999, reasoning="low", added=OURS)
    assert (await adapted(server, request, streamed=True)).dropped == (said,)
    assert "999" in json.dumps(server.bodies[1])


async def test_a_server_that_only_streams():
    server = refusing(
        "openai-chat", (lambda body: not body.get("stream"), "This model only support stream mode")
    )
    assert (await adapted(server, row())).text == "Fine"


async def test_streaming_can_be_switched_off():
    server = Server("openai-chat", ["Whole"])
    events = [event async for event in server.model(stream=False).stream(row())]
    assert "stream" not in server.bodies[0] and TextDelta("Whole") in events


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"temperature": 0.3}, "temperature is not supported"),
        ({"reasoning": "high"}, "reasoning_effort is not supported"),
        ({"max_tokens": 9000}, "max_tokens must be at most 4096"),
        ({"max_tokens": 9000}, "This model's maximum context length is 8192 tokens. Reduce the completion."),
        ({"tools": [ToolDefinition("f")], "tool_choice": "f"}, "tool_choice is not supported"),
        ({"additional_params": {"store": True}}, "Unknown parameter: store"),
        ({"additional_params": {"seed": 1}}, "Unknown parameter: seed"),
    ],
)
async def test_what_the_user_asked_for_is_never_left_out(settings, words):
    server = refusing("openai-chat", ("", words))
    with pytest.raises(ProviderError) as caught:
        await server.model().complete(row(**settings))
    assert (caught.value.provider_message, len(server.bodies)) == (words, 1)


async def test_a_change_that_cured_nothing_is_forgotten():
    server = refusing("openai-chat", ("BAD", "The system message or the prompt is not acceptable"))
    model = server.model()
    with pytest.raises(ProviderError):
        await model.complete(row("BAD"))
    assert (await model.complete(row())).dropped == ()


CONTEXT_WORDS = [
    "This model's maximum context length is 8192 tokens. However, you requested {total} tokens ({used} in the "
    "messages, {cap} in the completion). Please reduce the length of the messages or completion.",
    "'max_tokens' or 'max_completion_tokens' is too large: {cap}. This model's maximum context length is 8192 "
    "tokens and your request has {used} input tokens ({cap} > 8192 - {used}).",
    "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 8192. Given: {used} `inputs` tokens "
    "and {cap} `max_new_tokens`",
    "input length and `max_tokens` exceed context limit: {used} + {cap} > 8192, decrease input length or `max_tokens`",
    "This endpoint's maximum context length is 8,192 tokens. However, you requested about {total} tokens ({used} of "
    "text input, {cap} in the output).",
    "max_tokens={cap} cannot be greater than max_model_len=8192",
    "The request exceeds the maximum context length of 8192 tokens.",
]


def with_context(words, per_token=4):
    def answer(body):
        used, cap = len(body["messages"][-1]["content"]) // per_token + 9, body["max_tokens"]
        error = words.format(used=used, cap=cap, total=used + cap)
        return Answer(error=error, status=400) if used + cap > 8192 else "Fine"

    return Server("openai-chat", answer)


@pytest.mark.parametrize("words", CONTEXT_WORDS)
async def test_our_cap_is_lowered_to_fit_a_stated_context_for_rows_of_any_length(words):
    server = with_context(words)
    model = server.model()
    for length in (2, 3000, 20, 6000):
        response = await model.complete(row("word " * length, max_tokens=8576, added=OURS))
        assert response.dropped == ("max_tokens",)
    assert len(server.bodies) == 5 and server.bodies[1]["max_tokens"] > 8000
    with pytest.raises(ProviderError):
        await model.complete(row("word " * 7000, max_tokens=8576, added=OURS))
    assert len(server.bodies) == 6


async def test_a_row_with_more_tokens_than_we_guessed_gets_less_room_alone():
    server = with_context(CONTEXT_WORDS[0], per_token=1)
    model = server.model()
    for text in ("7" * 7500, "Short"):
        await model.complete(row(text, max_tokens=8576, added=OURS))
    assert server.bodies[-1]["max_tokens"] > 8000


@pytest.mark.parametrize(
    "words",
    [
        "max_tokens is too large: 8576. This model supports at most 4096 completion tokens, whereas you provided 8576.",
        "`max_tokens` must be less than or equal to `4096`, the maximum value for `max_tokens` is less than the "
        "`context_window` for this model",
        "Invalid max_tokens value, the valid range of max_tokens is [1, 4096]",
        "maxOutputTokens value of 8576 but the supported range is from 1 (inclusive) to 4097 (exclusive).",
        "The maximum tokens you requested exceeds the model limit of 4096.",
    ],
)
async def test_our_cap_is_lowered_to_a_stated_output_limit(words):
    server = refusing("openai-chat", (lambda body: body["max_tokens"] > 4096, words))
    await adapted(server, row(max_tokens=8576, added=OURS))
    assert server.bodies[1]["max_tokens"] == 4096


async def test_the_cap_that_anthropics_protocol_demands_is_ours_too():
    server = refusing("anthropic", (lambda body: body["max_tokens"] > 4096, "max_tokens: 8192 > 4096"))
    assert (await adapted(server, row())).dropped == ("max_tokens",)


@pytest.mark.parametrize("info", [ModelInfo(context_tokens=4096), ModelInfo(output_tokens=4096)])
async def test_known_limits_need_no_refusal(info):
    server = Server("openai-chat", ["Fine"])
    await server.model(info=info).complete(row(max_tokens=8576, added=OURS))
    assert 4000 < server.bodies[0]["max_tokens"] <= 4096


async def test_many_rows_at_once_are_refused_once_and_the_next_model_object_knows(server, monkeypatch):
    monkeypatch.setattr(remote, "_LOCAL_TRIAL_SECONDS", 60)
    monkeypatch.setattr(remote, "_TRIAL_SECONDS", 60)
    monkeypatch.setattr(remote, "learners", {})
    server.answer = lambda body: (
        Fail(400, "System role not supported") if len(body["messages"]) > 1 else "Fine"
    )
    model = registry.model("custom/m", base_url=server.url)
    rows = [model.complete(row(f"Row {n}"), CallOptions(bulk=True)) for n in range(40)]
    assert {response.dropped for response in await asyncio.gather(*rows)} == {("system",)}
    await registry.model("custom/m", base_url=server.url).complete(row())
    assert len(server.requests) == 1 + 40 + 1
    assert (await registry.model("custom/other", base_url=server.url).complete(row())).text == "Fine"
    assert len(server.requests) == 1 + 40 + 1 + 2


async def test_a_refusal_inside_a_batch_teaches_the_same():
    model, request = Server("openai-chat", []).model(), row()
    with pytest.raises(ProviderError) as caught:
        model.decode({"error": {"message": "System role not supported", "type": "invalid_request_error"}})
    assert model.learn(caught.value, request) and not model.learn(caught.value, request)
    assert len(model.encode(request).body["messages"]) == 1


WORDS = (
    "system role stream stream_options store unknown schema strict too large max_tokens context length is tokens "
    "temperature reasoning only support stream 0 64 300 8192 99999999999999999999 + > input tokens : exclusive é"
)


@pytest.mark.parametrize("protocol", PROTOCOLS)
@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    st.lists(st.lists(st.sampled_from(WORDS.split()), max_size=12).map(" ".join), min_size=1, max_size=4),
    st.booleans(),
)
def test_whatever_a_server_says_the_users_request_stays_whole_and_the_attempts_end(
    protocol, refusals, streamed
):
    server = Server(
        protocol, lambda _: Answer(error=refusals[len(server.bodies) % len(refusals)], status=400)
    )
    request = row(output_schema=CITY, temperature=0.75, max_tokens=777)
    with pytest.raises(ProviderError):
        asyncio.run(server.model().complete(request, CallOptions(streamed=streamed)))
    assert len(server.bodies) <= 9
    for body in map(json.dumps, server.bodies):
        assert all(piece in body for piece in ("RULES", "ROW", "city", "0.75", "777"))
