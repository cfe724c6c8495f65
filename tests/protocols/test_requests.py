"""What is sent: it fits the vendors' own types, and each model's rules."""

import asyncio
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.vendors import validate
from support.wire import PROTOCOLS, Answer, Server

from rig_nb_providers.catalog.providers import CATALOGUE
from rig_nb_providers.types.errors import ProviderError
from rig_nb_providers.types.messages import (
    Audio,
    Document,
    Image,
    Message,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    Video,
)
from rig_nb_providers.types.model import CallOptions
from rig_nb_providers.types.request import CompletionRequest, ToolDefinition

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = [ToolDefinition("weather", "Today's weather", CITY), ToolDefinition("now")]
PICTURE = Image(b"picture", "image/png")
USUAL = {
    "openai-chat": "openai/gpt-4o",
    "openai-responses": "openai/gpt-5.6-sol",
    "anthropic": "anthropic/claude-sonnet-4-6",
    "gemini": "gemini/gemini-3-flash-preview",
    "ollama": "custom/qwen3:4b",
    "cohere": "cohere/command-a-reasoning-08-2025",
    "bedrock": "bedrock/us.anthropic.claude-haiku-4-5-20251001-v1:0",
}
SPOKEN = {spec.name: spec.protocol for spec in CATALOGUE}
everywhere = pytest.mark.parametrize("protocol", PROTOCOLS)


class Sent:
    def __init__(self, server, response):
        self.body, self.url, self.dropped = server.bodies[0], server.requests[0].url, response.dropped
        self.headers, self.text = server.requests[0].headers, json.dumps(server.bodies[0])


async def send(name, *messages, protocol=None, stream=False, options=None, **settings):
    """`name` is a model, or a protocol for its usual model."""
    protocol = name if name in USUAL else protocol or SPOKEN[name.partition("/")[0]]
    server = Server(protocol, ["Fine"])
    model = server.model(USUAL.get(name, name), **options or {})
    request = CompletionRequest(messages or [Message.user("Hi")], **settings)
    return Sent(server, await model.complete(request, CallOptions(streamed=stream)))


@everywhere
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "settings",
    [
        {"temperature": 1.7, "max_tokens": 2000, "output_schema": CITY, "reuse_prefix": True},
        *({"tools": TOOLS, "tool_choice": choice} for choice in ("auto", "none", "required", "now")),
        *({"reasoning": effort, "temperature": 0} for effort in ("off", "low", "medium", "high")),
        {"tools": TOOLS, "output_schema": CITY, "documents": ["Notes"], "reuse_prefix": True},
    ],
)
async def test_settings_fit_the_vendors_types(protocol, stream, settings):
    messages = Message.system("Be brief"), Message.user("Look", PICTURE)
    sent = await send(protocol, *messages, stream=stream, **settings)
    validate(protocol, sent.body)
    assert "Be brief" in sent.text and PICTURE.base64 in sent.text
    assert "output_schema" not in settings or "city" in sent.text


@everywhere
def test_the_vendors_types_do_catch_mistakes(protocol):
    body = asyncio.run(send(protocol)).body
    key = next(key for key in ("messages", "input", "contents") if key in body)
    with pytest.raises(Exception, match=rf"{key}|role"):
        validate(protocol, body | {key: [{"role": ["user"], "content": "Hi"}]})


@pytest.mark.parametrize("spec", [spec for spec in CATALOGUE if spec.completes], ids=lambda spec: spec.name)
async def test_every_provider_takes_what_extraction_sends(spec):
    for protocol in (spec.protocol, *spec.alternatives):
        name = f"{spec.name}/{spec.default_model or 'm'}"
        sent = await send(
            name, protocol=protocol, temperature=0, max_tokens=512, output_schema=CITY, reuse_prefix=True
        )
        assert "city" in sent.text
        assert ("temperature" in sent.text) != ("temperature" in sent.dropped)
        assert ("512" in sent.text) != ("max_tokens" in sent.dropped)
        if not spec.quirks.agent_api:
            validate(protocol, sent.body)


ids = st.sampled_from(["", "a", "a", "functions.now:0", "x" * 90, "toolu_01"])
texts = st.sampled_from(["", " \n", "Hello", "half \ud83d"]).map(Text)
files = st.sampled_from([PICTURE, Document.from_text("Notes", "notes.txt")])
calls = st.builds(
    ToolCall, ids, st.sampled_from(["now", "no.such", ""]), unparsed=st.sampled_from([None, "{"])
)
results = st.builds(ToolResult, ids, st.just("now"), st.lists(texts | files, max_size=2), st.booleans())
foreign = st.just(Reasoning("Private", "foreign-signature", "someone"))
histories = st.lists(
    st.lists(texts | files | results, max_size=3).map(Message.user)
    | st.lists(texts | calls | foreign | st.just(PICTURE), max_size=3).map(Message.assistant)
    | texts.map(Message.system),
    max_size=6,
).filter(lambda messages: any(message.role != "system" for message in messages))


def walk(value):
    if isinstance(value, dict):
        yield value
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from walk(item)


def calls_and_results(body):
    """The ids of each, in order, on any protocol."""
    asked, answered = [], []
    for item in walk([body.get(key) for key in ("messages", "input", "contents")]):
        kind = item.get("type")
        asked += [call["id"] for call in item.get("tool_calls", ())]
        asked += [item["id"]] if kind == "tool_use" else [item["call_id"]] if kind == "function_call" else []
        answered += [item["call_id"]] if kind == "function_call_output" else []
        answered += [item[key] for key in ("tool_call_id", "tool_use_id") if key in item]
        for found, keys in (
            (asked, ("functionCall", "toolUse")),
            (answered, ("functionResponse", "toolResult")),
        ):
            found += [item[key].get("id") or item[key]["toolUseId"] for key in keys if key in item]
    return asked, answered


@pytest.mark.parametrize("name", [*PROTOCOLS, "mistral/mistral-small-latest", "bedrock/us.meta.llama4"])
@settings(derandomize=True, max_examples=80, deadline=None)
@given(messages=histories, tools=st.sampled_from([(), TOOLS]), reuse=st.booleans())
def test_any_history_is_valid_everywhere(name, messages, tools, reuse):
    protocol = name if name in USUAL else SPOKEN[name.partition("/")[0]]
    sent = asyncio.run(send(name, *messages, tools=tools, reuse_prefix=reuse))
    validate(protocol, sent.body)
    assert "Private" not in sent.text and "foreign-signature" not in sent.text
    assert all(item["text"].strip() for item in walk(sent.body) if isinstance(item.get("text"), str))
    asked, answered = calls_and_results(sent.body)
    assert asked == answered and len(set(asked)) == len(asked)
    pattern = (
        "[A-Za-z0-9]{9}" if "mistral" in name else ".{1,40}" if protocol == "openai-chat" else r"[\w-]{1,64}"
    )
    assert all(re.fullmatch(pattern, id) for id in asked)
    assert not (protocol == "bedrock" and asked and not tools)
    turns = next(sent.body[key] for key in ("messages", "input", "contents") if key in sent.body)
    roles = " ".join(turn.get("role", "tool") for turn in turns).removeprefix("system ")
    assert roles.startswith("user") and roles.endswith(("user", "tool")) and "system" not in roles
    if protocol in ("anthropic", "bedrock") or "mistral" in name:
        assert not re.search("user user|assistant assistant|tool user", roles)
    said = [
        item for m in messages if m.role == "user" for p in m.content for item in getattr(p, "content", [p])
    ]
    assert sent.text.count(PICTURE.base64) >= said.count(PICTURE)
    assert sent.text.count("Hello") >= said.count(Text("Hello"))
    assert sent.text.count("Notes") == sum(type(item) is Document for item in said)


@everywhere
@pytest.mark.parametrize(
    ("file", "takers"),
    [
        (
            Document(b"%PDF-", "application/pdf", name="a.b_c.pdf"),
            "openai-chat openai-responses anthropic gemini bedrock",
        ),
        (Audio(b"sound", "audio/mpeg"), "openai-chat gemini bedrock"),
        (Video(b"film", "video/mp4"), "gemini bedrock"),
        (Image(url="https://example.com/a.png"), "openai-chat openai-responses anthropic gemini cohere"),
    ],
)
async def test_a_file_is_sent_or_refused_before_sending(protocol, file, takers):
    if protocol in takers.split():
        sent = await send(protocol, Message.user(file))
        validate(protocol, sent.body)
        assert (file.url or file.base64) in sent.text
        return
    server = Server(protocol, [])
    with pytest.raises(ProviderError, match="cannot take") as caught:
        await server.model(USUAL[protocol]).complete(CompletionRequest([Message.user(file)]))
    assert (caught.value.category, server.bodies) == ("unsupported", [])


def thinking(**settings):
    return {"thinking": settings}


def gemini(**config):
    return {"generationConfig": {"thinkingConfig": config}}


ROW = {"temperature": 0, "max_tokens": 4000}
FORCED = {"tools": TOOLS, "tool_choice": "required"}


@pytest.mark.parametrize(
    ("name", "settings", "fields", "dropped"),
    [
        (
            "openai/gpt-4o",
            ROW | {"reasoning": "high"},
            {"temperature": 0, "reasoning": None, "include": None},
            "reasoning",
        ),
        (
            "openai/gpt-5-mini",
            ROW | {"reasoning": "off"},
            {"reasoning": {"effort": "minimal"}},
            "temperature",
        ),
        ("openai/gpt-5.2", ROW, {"temperature": 0, "store": False}, ""),
        ("openai/gpt-5.6-sol", ROW, {"temperature": None}, "temperature"),
        (
            "openai/gpt-5.6-sol",
            ROW | {"reasoning": "off"},
            {"temperature": 0, "reasoning": {"effort": "none"}},
            "",
        ),
        ("openai/gpt-6-astra", {"reasoning": "off"}, {"reasoning": {"effort": "low"}}, "reasoning"),
        ("chatgpt/gpt-5.4", ROW, {"stream": True, "max_output_tokens": None}, "temperature max_tokens"),
        ("custom/o4-mini", ROW, {"max_completion_tokens": 4000, "max_tokens": None}, "temperature"),
        (
            "groq/openai/gpt-oss-20b",
            ROW | {"reasoning": "low"},
            {"max_tokens": 4000, "reasoning_effort": "low"},
            "",
        ),
        ("groq/llama-3.3-70b-versatile", {"reasoning": "low"}, {"reasoning_effort": None}, "reasoning"),
        ("openrouter/openai/o4-mini", {"reasoning": "high"}, {"reasoning": {"effort": "high"}}, ""),
        ("vllm/qwen3", {"reasoning": "off"}, {"chat_template_kwargs": {"enable_thinking": False}}, ""),
        (
            "deepseek/deepseek-v4-flash",
            FORCED | {"reasoning": "high"},
            thinking(type="disabled"),
            "reasoning",
        ),
        (
            "deepseek/deepseek-v4-flash",
            {"output_schema": CITY},
            {"response_format": {"type": "json_object"}},
            "output_schema",
        ),
        (
            "mistral/mistral-small-latest",
            FORCED | {"output_schema": CITY},
            {"tool_choice": "any", "response_format": None},
            "output_schema",
        ),
        (
            "anthropic/claude-haiku-4-5",
            ROW | {"reasoning": "high"},
            thinking(type="enabled", budget_tokens=3000),
            "temperature",
        ),
        (
            "anthropic/claude-haiku-4-5",
            {"max_tokens": 500, "reasoning": "low"},
            {"thinking": None, "max_tokens": 500},
            "reasoning",
        ),
        ("anthropic/claude-sonnet-4-6", FORCED | {"reasoning": "low"}, {"thinking": None}, "reasoning"),
        ("anthropic/claude-sonnet-4-6", {"temperature": 1.5}, {"temperature": 1}, "temperature"),
        (
            "anthropic/claude-3-haiku-20240307",
            {"output_schema": CITY},
            {"max_tokens": 4096, "output_config": None},
            "output_schema",
        ),
        (
            "anthropic/claude-opus-4-7",
            ROW | {"reasoning": "low"},
            thinking(type="adaptive", display="summarized"),
            "temperature",
        ),
        ("anthropic/claude-sonnet-5", FORCED, thinking(type="disabled"), ""),
        (
            "anthropic/claude-opus-9",
            FORCED | {"reasoning": "off"},
            {"thinking": None, "tool_choice": None},
            "reasoning tool_choice",
        ),
        (
            "anthropic/claude-haiku-5-5",
            FORCED,
            thinking(type="disabled") | {"tool_choice": {"type": "any"}},
            "",
        ),
        (
            "openrouter/anthropic/claude-opus-5.5",
            {"reasoning": "off"},
            {"reasoning": {"effort": "low"}},
            "reasoning",
        ),
        ("zai/glm-5.3", {"reasoning": "off"}, {"thinking": None, "reasoning_effort": "low"}, "reasoning"),
        ("zai/glm-5.2", {"reasoning": "off"}, thinking(type="disabled"), ""),
        ("moonshot/kimi-k3", FORCED, {"thinking": None, "tool_choice": "required"}, ""),
        ("azure/gpt-41-mini", ROW, {"temperature": 0}, ""),
        ("perplexity/sonar", {"output_schema": CITY}, {"tools": None, "text": None}, ""),
        ("gemini/gemini-2.5-flash", {"reasoning": "off"}, gemini(thinkingBudget=0), ""),
        ("gemini/gemini-2.5-pro", {"reasoning": "off"}, gemini(thinkingBudget=128), "reasoning"),
        (
            "gemini/gemini-3-flash-preview",
            {"reasoning": "low"},
            gemini(thinkingLevel="LOW", includeThoughts=True),
            "",
        ),
        (
            "gemini/gemini-2.5-flash",
            {"tools": TOOLS, "output_schema": CITY},
            {"generationConfig": None},
            "output_schema",
        ),
        ("ollama/gpt-oss:20b", {"reasoning": "high"}, {"think": "high"}, ""),
        (
            "ollama/qwen3:4b",
            {"reasoning": "off", "tools": TOOLS, "tool_choice": "none"},
            {"think": False, "tools": None},
            "",
        ),
        ("bedrock/amazon.nova-lite-v1:0", {"output_schema": CITY}, {"outputConfig": None}, "output_schema"),
    ],
)
async def test_each_models_rules(name, settings, fields, dropped):
    sent = await send(name, **settings)
    assert {key: sent.body.get(key) for key in fields} == fields
    assert sorted(sent.dropped) == sorted(dropped.split())
    assert ("JSON Schema" in sent.text) == ("output_schema" in dropped)


@pytest.mark.parametrize("name", ["llamacpp/m", "cohere/command-a-03-2025"])
async def test_a_tool_that_cannot_be_named_is_the_only_one_offered(name):
    body = (await send(name, tools=TOOLS, tool_choice="now")).body
    assert ([tool["function"]["name"] for tool in body["tools"]], body["tool_choice"].lower()) == (
        ["now"],
        "required",
    )


@pytest.mark.parametrize(
    ("name", "mark"),
    [
        ("anthropic", "cache_control"),
        ("bedrock", "cachePoint"),
        ("openai-responses", "prompt_cache_breakpoint"),
        ("openrouter/anthropic/claude-haiku-4.5", "cache_control"),
    ],
)
@pytest.mark.parametrize("examples", [[], [Message.user("EXAMPLE"), Message.assistant("Label")]])
async def test_the_cache_is_asked_for_up_to_the_last_message(name, mark, examples):
    messages = Message.system("RULES"), *examples, Message.user("ROW")
    assert mark not in (await send(name, *messages)).text
    body = (await send(name, *messages, reuse_prefix=True)).body
    *prefix, row = [body.get("system"), *body.get("messages", body.get("input"))]
    assert mark not in json.dumps(row)
    assert mark in json.dumps(prefix).partition("EXAMPLE" if examples else "RULES")[2]


async def test_documents_are_cached_though_they_share_a_turn_with_the_question():
    body = (await send("anthropic", documents=["Manual"], reuse_prefix=True)).body
    assert ["cache_control" in block for block in body["messages"][0]["content"]] == [True, False]


@pytest.mark.parametrize(
    ("name", "base_url", "path"),
    [
        ("anthropic/claude-x", "http://127.0.0.1:9/v1", "/v1/messages"),
        ("cohere/command-x", "http://127.0.0.1:9/v2/", "/v2/chat"),
        ("gemini/models/g", "http://127.0.0.1:9/v1beta", "/v1beta/models/g:streamGenerateContent?alt=sse"),
        (
            "vertexai/g",
            "http://127.0.0.1:9/v1/projects/p/locations/l",
            "/v1/projects/p/locations/l/publishers/google/models/g:streamGenerateContent?alt=sse",
        ),
        (
            "azure/my prod",
            "http://127.0.0.1:9",
            "/openai/deployments/my%20prod/chat/completions?api-version=2024-10-21",
        ),
        ("bedrock/arn:aws:x/y", "http://127.0.0.1:9", "/model/arn%3Aaws%3Ax%2Fy/converse-stream"),
        ("ollama/m", "http://127.0.0.1:9/v1", "/api/chat"),
        ("ollama/m", "http://127.0.0.1:9/api", "/api/chat"),
    ],
)
async def test_paths(name, base_url, path):
    assert (await send(name, stream=True, options={"base_url": base_url})).url.raw_path.decode() == path


async def test_a_custom_endpoint_gets_the_headers_of_its_protocol():
    assert (await send("custom/m", protocol="anthropic")).headers["anthropic-version"] == "2023-06-01"


async def test_an_alias_follows_the_rules_of_its_model():
    assert (await send("azure/prod", options={"like": "o4-mini"}, **ROW)).dropped == ("temperature",)
    server = Server("openai-chat", [])
    assert server.model("azure/prod", like="o4-mini").identity != server.model("azure/prod").identity


async def test_a_model_that_cannot_stream_is_replayed():
    server = Server("openai-responses", ["Slowly"])
    events = [
        event async for event in server.model("openai/o1-pro").stream(CompletionRequest([Message.user("Hi")]))
    ]
    assert "stream" not in server.bodies[0]
    assert [type(event).__name__ for event in events] == ["Start", "TextDelta", "Usage", "Done"]


async def test_extra_parameters_join_nested_settings():
    options = (await send("ollama", max_tokens=9, additional_params={"options": {"num_ctx": 99}})).body[
        "options"
    ]
    assert options == {"num_predict": 9, "num_ctx": 99}


@pytest.mark.parametrize(
    ("text", "size"),
    [("Hi", 8192), ("word " * 9000, 32_768), ("1234567890" * 4000, 65_536)],
    ids=["short", "words", "digits"],
)
async def test_ollamas_context_grows_with_the_request(text, size):
    body = (await send("ollama", Message.user(text))).body
    assert (body["options"]["num_ctx"], body["truncate"]) == (size, False)


async def test_another_models_tool_loop_can_be_continued():
    loop = (
        Message.user("Time?"),
        Message.assistant(ToolCall("c1", "now")),
        Message.user(ToolResult("c1", "now", "9")),
    )
    assert "skip_thought_signature_validator" in (await send("gemini", *loop, tools=TOOLS)).text
    assert "reasoning_content" in (await send("deepseek/deepseek-v4-flash", *loop, tools=TOOLS)).text
    budgeted = await send("anthropic/claude-haiku-4-5", *loop, tools=TOOLS, reasoning="low")
    assert ("thinking" in budgeted.body, budgeted.dropped) == (False, ("reasoning",))


@pytest.mark.parametrize(
    ("name", "attached", "settings"),
    [
        ("deepseek/deepseek-flash", PICTURE, {}),
        ("openrouter/openai/gpt-4o", Document(url="https://example.org/a.pdf"), {}),
        ("openrouter/moonshotai/kimi-k2", "Hi", FORCED),
        ("hyperbolic/m", "Hi", {"tools": TOOLS}),
        ("mistralrs/m", "Hi", {"tools": TOOLS, "tool_choice": "now"}),
        ("azure/gpt-4", PICTURE, {}),
        ("anthropic/claude-opus-5-9", "Hi", {"max_tokens": 200_000}),
        ("gemini/gemini-3.9-pro", "Hi", {"max_tokens": 200_000}),
    ],
)
async def test_what_may_work_is_left_to_the_provider(name, attached, settings):
    assert (await send(name, Message.user(attached), **settings)).dropped == ()


async def continued(protocol, name, options=None, **settings):
    """The request that follows a signed answer, under new system text."""
    server = Server(protocol, [Answer("Hi", "Hm", "signed"), "Fine"])
    model = server.model(name, **options or {})
    first = await model.complete(CompletionRequest([Message.user("Hi")]))
    history = [Message.system("New rules"), Message.user("Hi"), first.message, Message.user("More")]
    response = await model.complete(CompletionRequest(history, **settings))
    assert "binding" not in f"{server.bodies[0]} {server.requests[0].headers}"
    validate(protocol, server.bodies[1])
    del server.bodies[0], server.requests[0]
    return Sent(server, response)


async def test_claude_is_told_to_drop_thinking_that_is_bound_to_other_instructions():
    beta = "thinking-binding-controls-2026-08-01"
    loose = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
    sent = await continued("anthropic", "claude-sonnet-5-6", {"headers": {"Anthropic-Beta": "mine"}})
    assert (sent.body["thinking"], sent.headers["anthropic-beta"]) == (loose, f"mine,{beta}")
    assert "signed" in sent.text
    sent = await continued("bedrock", "bedrock/global.anthropic.claude-opus-5-5")
    assert sent.body["additionalModelRequestFields"] == {"thinking": loose, "anthropic_beta": [beta]}
    assert "signed" not in (await continued("anthropic", "claude-haiku-5-5", reasoning="off")).text
    assert "thinking" not in (await continued("anthropic", "claude-opus-4-8")).body


async def test_a_sibling_shares_the_endpoint_and_protocol():
    server = Server("anthropic", ["Hello"])
    response = await server.model().sibling("other").complete(CompletionRequest([Message.user("Hi")]))
    assert (response.text, server.bodies[0]["model"]) == ("Hello", "other")


@pytest.mark.parametrize(
    ("name", "remote"), [("custom/m", False), ("groq/m", True), ("custom/m:cloud", True)]
)
def test_whether_requests_leave_this_machine(name, remote):
    assert Server("openai-chat", []).model(name).is_remote == remote
