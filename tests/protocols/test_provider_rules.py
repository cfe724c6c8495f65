"""What particular providers need, how prompts are laid out for their caches, and a model's identity."""

import json
import pickle

import httpx
import pytest
from support.vendors import validate
from support.wire import PROTOCOLS, Answer, Server

import rig_nb as rig
from rig_nb_providers.catalog.providers import CATALOGUE
from rig_nb_providers.profiles.retired import successor_of
from rig_nb_providers.registry import model
from rig_nb_providers.types.errors import ProviderError
from rig_nb_providers.types.messages import Document, Image, Message
from rig_nb_providers.types.request import CompletionRequest, ToolDefinition

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
HI = [Message.user("Hi")]
HERE = "http://127.0.0.1:9"


def encoded(name, messages=HI, options=None, **settings):
    url = {"base_url": HERE} if name.startswith(("azure/", "vertexai/", "custom/")) else {}
    return model(name, **url | (options or {})).encode(CompletionRequest(messages, **settings))


def test_gemini_is_told_not_to_keep_requests():
    assert encoded("gemini-3.8-flash").body["store"] is False
    assert "store" not in encoded("vertexai/gemini-3.8-flash").body


@pytest.mark.parametrize(
    "name",
    [
        "gemini-4-neon",
        "gemini-flash-latest",
        "grok-4.7",
        "groq/openai/gpt-oss-120b",
        "kimi-k3",
        "glm-5.3",
        "MiniMax-M2.7",
        "mistral-large-4",
        "mistral-large-latest",
        "ollama/qwen3:8b",
        "doubleword",
        "bedrock/us.openai.gpt-5.6-sol",
        "together",
        "fireworks",
    ],
)
def test_these_models_are_known_to_think(name):
    assert model(name).info.reasoning is True


@pytest.mark.parametrize(
    "name",
    [
        "grok-4-fast-non-reasoning",
        "ollama/qwen3-coder",
        "mistral-large-2411",
        "ollama/gemma3:4b",
        "ollama/qwen:7b",
    ],
)
def test_these_are_not(name):
    assert not model(name).info.reasoning


def test_who_shows_the_schema_to_the_model():
    shown = ["gpt-6-luna", "claude-haiku-5-5", "gemini-3.8-flash", "openrouter/openai/gpt-4o"]
    unseen = "groq/openai/gpt-oss-120b openrouter/openai/gpt-oss-120b gemini/gemma-4-31b-it vllm/gpt-4o gpt-3.5-turbo"
    assert [name for name in [*shown, *unseen.split()] if model(name).info.shows_schema] == shown


def test_perplexity_is_asked_on_its_agent_api():
    sent = encoded("sonar", output_schema=CITY, reasoning="low")
    assert (sent.path, sent.body["model"]) == ("/v1/responses", "perplexity/sonar")
    assert sent.body["response_format"]["json_schema"]["schema"]["required"] == ["city"]
    assert sent.body.keys() == {"model", "input", "store", "response_format", "reasoning"}
    assert encoded("sonar-pro").body["preset"] == "low"
    assert encoded("perplexity/openai/gpt-6-luna").body["model"] == "openai/gpt-6-luna"


@pytest.mark.parametrize(
    ("name", "options", "path"),
    [
        ("azure/gpt-6-astra", {}, "/openai/v1/responses"),
        ("azure/prod", {"like": "gpt-6-luna"}, "/openai/v1/responses"),
        ("azure/gpt-6-luna", {"base_url": f"{HERE}?api-version=2025-04-01-preview"}, "/openai/responses"),
        ("azure/gpt-6-luna", {"protocol": "openai-chat"}, "/openai/deployments/"),
        ("azure/gpt-4o", {}, "/openai/deployments/"),
        ("copilot/gpt-5.6-luna", {}, "/responses"),
        ("copilot/gpt-6.1-terra", {}, "/responses"),
        ("copilot/claude-sonnet-5.6", {}, "/chat/completions"),
    ],
)
def test_the_protocol_fits_the_model(name, options, path):
    assert encoded(name, options=options).path.startswith(path)


def test_a_request_that_needs_responses_goes_there():
    assert encoded("azure/gpt-4o", [Message.user(Document(b"%PDF-", "application/pdf"))]).path.endswith(
        "/responses"
    )
    assert encoded("gpt-6-luna", options={"base_url": HERE}, search=True).path == "/responses"
    with pytest.raises(ProviderError, match="only with protocol='openai-responses'"):
        encoded("gpt-6-luna", options={"protocol": "openai-chat"}, search=True)


def level(name):
    return {
        "thinkingConfig": {"thinkingLevel": name} | ({} if name == "MINIMAL" else {"includeThoughts": True})
    }


@pytest.mark.parametrize(
    ("name", "asked", "field", "value"),
    [
        *(
            (name, "off", "reasoning", {"effort": "none"})
            for name in ("gpt-6-luna", "gpt-6-sol", "gpt-6.1-terra")
        ),
        ("gpt-6.1-sol", "off", "reasoning", {"effort": "low"}),
        ("mistral-large-4", "off", "reasoning_effort", "low"),
        ("mistral-large-latest", "medium", "reasoning_effort", "medium"),
        ("gemini/gemma-4-31b-it", "off", "generationConfig", level("MINIMAL")),
        ("gemini/gemma-4-31b-it", "low", "generationConfig", level("HIGH")),
        (
            "bedrock/us.openai.gpt-6-luna",
            "low",
            "additionalModelRequestFields",
            {"reasoning": {"effort": "low"}},
        ),
        (
            "bedrock/openai.gpt-oss-120b-1:0",
            "low",
            "additionalModelRequestFields",
            {"reasoning_effort": "low"},
        ),
    ],
)
def test_efforts(name, asked, field, value):
    assert encoded(name, reasoning=asked).body[field] == value


@pytest.mark.parametrize(
    ("name", "unions", "enforced"),
    [
        ("openrouter/anthropic/claude-haiku-4.5", 16, True),
        ("openrouter/anthropic/claude-haiku-4.5", 17, False),
        ("claude-haiku-5-5", 17, False),
        ("claude-sonnet-5-6", 17, True),
        ("bedrock/global.anthropic.claude-fable-5-1", 1, False),
    ],
)
def test_claudes_limits_on_a_schema(name, unions, enforced):
    fields = {f"f{n}": {"type": ["string", "null"]} for n in range(unions)}
    sent = encoded(name, output_schema={"type": "object", "properties": fields, "required": list(fields)})
    assert ("output_schema" not in sent.dropped) == ("JSON Schema" not in json.dumps(sent.body)) == enforced


@pytest.mark.parametrize(
    ("name", "successor"),
    [
        ("claude-sonnet-4-5-20250929", "claude-sonnet-5-6"),
        ("gpt-4o-mini", "gpt-6-luna"),
        ("gpt-4o", "gpt-6.1-terra"),
    ],
)
async def test_a_retired_models_error_names_its_successor(name, successor):
    server = Server(
        model(name).protocol, [Answer(error="The model does not exist", status=404), "Still here"]
    )
    with pytest.raises(ProviderError, match=f"successor is {successor}"):
        await server.model(name).complete(CompletionRequest(HI))
    assert (await server.model(name).complete(CompletionRequest(HI))).text == "Still here"


def test_no_default_is_retired():
    retired = {spec.name for spec in CATALOGUE if successor_of(spec.name, spec.default_model or "")}
    assert retired <= {"mira"}  # whose list of models we have not seen


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_tools_in_params_join_the_functions(protocol):
    theirs = {"tools": [{"type": "code_interpreter"}]}
    params = {"toolConfig": theirs} if protocol == "bedrock" else theirs
    body = encoded(
        "custom/m", options={"protocol": protocol}, tools=[ToolDefinition("now")], additional_params=params
    ).body
    ours, other = body.get("toolConfig", body)["tools"]
    assert "now" in json.dumps(ours) and other == {"type": "code_interpreter"}


def test_a_search_tool_in_params_takes_the_place_of_ours():
    tools = [{"type": "web_search_20260209", "name": "web_search", "allowed_domains": ["example.org"]}]
    assert (
        encoded("claude-sonnet-5-6", search=True, additional_params={"tools": tools}).body["tools"] == tools
    )


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_a_key_never_enters_a_prompt_and_encode_gives_what_is_sent(protocol, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", key := "k3y-that-must-stay-put-0123456789")
    server = Server(protocol, ["Fine"])
    request = CompletionRequest([Message.user(f"It failed with {key}")], additional_params={"seed": 1})
    await server.model().complete(request)
    assert key not in json.dumps(server.bodies) and server.model().encode(request).body == server.bodies[0]


MARKS = {
    "claude-haiku-5-5": "cache_control",
    "openrouter/anthropic/claude-haiku-4.5": "cache_control",
    "bedrock/us.anthropic.claude-haiku-4-5-20251001-v1:0": "cachePoint",
    "gpt-6-luna": "prompt_cache_breakpoint",
    "azure/gpt-6-luna": "prompt_cache_breakpoint",
    "openrouter/openai/gpt-6-luna": "prompt_cache_breakpoint",
}


@pytest.mark.parametrize("name", MARKS)
@pytest.mark.parametrize("examples", [[], [Message.user("SHARED"), Message.assistant("Label")]])
@pytest.mark.parametrize("documents", [[], ["SHARED"]])
@pytest.mark.parametrize("again", [[], [Message.assistant("ROW's answer"), Message.user("Try ROW again")]])
def test_a_job_caches_what_its_rows_share_and_nothing_of_a_row(name, examples, documents, again):
    messages = [Message.system("SHARED"), *examples, Message.user("ROW"), *again]
    sent = encoded(name, messages, documents=documents, reuse_prefix=True, shared_messages=1 + len(examples))
    body = sent.body
    text = json.dumps([body.get("system"), body.get("messages", body.get("input"))])
    assert text.rindex("SHARED") < text.rindex(MARKS[name]) < text.index("ROW")
    assert ("gpt" in name) == (body.get("prompt_cache_options") == {"mode": "explicit"})
    if "openrouter" not in name:
        validate(model(name, base_url=HERE if "azure" in name else None).protocol, body)


def test_only_a_conversation_has_its_whole_prompt_cached():
    assert encoded("gpt-6-luna").body["prompt_cache_options"] == {"mode": "explicit"}
    conversation = [*HI, Message.assistant("Hello"), *HI]
    assert "prompt_cache_options" not in encoded("gpt-6-luna", conversation, reuse_prefix=True).body
    assert "prompt_cache_options" not in encoded("gpt-5.2").body


@pytest.mark.parametrize(
    ("name", "options", "first"),
    [
        ("sonar", {}, "perplexity openai-chat https://api.perplexity.ai sonar "),
        ("gpt-4o", {}, "openai openai-responses https://api.openai.com/v1 gpt-4o "),
        ("gpt-4o", {"base_url": HERE}, f"openai openai-chat {HERE} gpt-4o "),
        ("azure/gpt-6-luna", {"base_url": HERE}, f"azure openai-chat {HERE} gpt-6-luna "),
        (
            "azure/gpt-6-luna",
            {"base_url": HERE, "protocol": "openai-responses"},
            f"azure openai-responses {HERE} gpt-6-luna ",
        ),
    ],
)
def test_the_first_releases_identity_is_kept(name, options, first):
    made = model(name, **options)
    assert made.identity_v1 == pickle.loads(pickle.dumps(made)).identity_v1 == first


def test_an_identity_holds_a_protocol_only_if_the_user_chose_another():
    assert "responses" not in model("gpt-6-luna").identity + model("sonar").identity
    assert model("gpt-6-luna", protocol="openai-chat").identity != model("gpt-6-luna").identity


def serving(name, pages):
    """A model on a server that has these pages, and the paths that were asked for."""
    asked = []

    def serve(request):
        asked.append(request.url.path)
        page = pages.get(request.url.path)
        return httpx.Response(200, json=page) if page is not None else httpx.Response(404)

    url = f"{HERE}/v1" if name.startswith("custom/") else None
    return model(name, base_url=url, api_key="test-key", transport=httpx.MockTransport(serve)), asked


def llama_cpp(weights, time):
    listed = {"id": "m", "owned_by": "llamacpp", "created": time, "meta": {"n_params": 7, "n_ctx": time}}
    return {"/v1/models": {"data": [listed]}, "/props": {"model_path": f"/models/{weights}.gguf"}}


def ollama(weights, time):
    tags = [
        {"name": "other:latest", "digest": time},
        {"name": "m:latest", "digest": weights, "modified_at": time},
    ]
    return {
        "/v1/models": {"data": [{"id": "m:latest", "owned_by": "library"}]},
        "/api/tags": {"models": tags},
    }


def lm_studio(weights, time):
    models = [
        {"id": weights, "state": "loaded", "loaded_context_length": time},
        {"id": time, "state": "not-loaded"},
    ]
    return {
        "/v1/models": {"data": [{"id": "x", "owned_by": "organization_owner"}]},
        "/api/v0/models": {"data": models},
    }


def vllm(weights, time):
    return {"/v1/models": {"data": [{"id": "m", "root": weights, "created": time}, {"id": "other"}]}}


@pytest.mark.parametrize(
    ("provider", "pages"),
    [("llamacpp", llama_cpp), ("ollama", ollama), ("lmstudio", lm_studio), ("vllm", vllm)],
)
@pytest.mark.parametrize("named", [True, False], ids=["by-name", "as-custom"])
async def test_what_is_served_changes_with_the_weights_and_not_with_a_restart(provider, pages, named):
    site = {}
    made, _ = serving(f"{provider if named else 'custom'}/m", site)
    said = []
    for weights, time in (("small", 1), ("small", 2), ("large", 2)):
        site.update(pages(weights, time))
        said.append(await made.served())
    assert None not in said and said[0] == said[1] != said[2]


@pytest.mark.parametrize(
    ("provider", "pages"), [("llamacpp", llama_cpp), ("ollama", ollama), ("lmstudio", lm_studio)]
)
@pytest.mark.parametrize(
    "ask",
    [
        lambda made: rig.prompt("Hi", made, temperature=0).text,
        lambda made: rig.generate(["Hi"], model=made)["answer"][0],
        lambda made: {5: "small", 3: "big"}[rig.embed(["Hi"], model=made)[0, 0]],
    ],
    ids=["prompt", "generate", "embed"],
)
def test_other_weights_behind_a_name_give_their_own_answers(provider, pages, ask):
    site = {}
    made, asked = serving(f"{provider}/m", site)
    for time, weights in enumerate(["small", "big", "small", "big"]):
        message, vector = {"content": weights}, [len(weights), 1]
        replies = {
            "/v1/chat/completions": {"choices": [{"message": message, "finish_reason": "stop"}]},
            "/api/chat": {"message": message, "done": True},
            "/v1/embeddings": {"data": [{"index": 0, "embedding": vector}]},
            "/api/embed": {"embeddings": [vector]},
        }
        site.update(pages(weights, time) | replies)
        assert ask(made) == weights
    assert sum(path in replies for path in asked) == 2


@pytest.mark.parametrize("page", [None, [], {"data": 7}, {"data": [None, "m"]}, {"data": [{"id": "m"}]}])
async def test_a_server_that_says_nothing_is_not_asked_every_time(page):
    made, asked = serving("custom/m", {"/v1/models": page})
    assert (await made.served(), await made.served(), asked) == (None, None, ["/v1/models"])


@pytest.mark.parametrize("name", ["gpt-6-luna", "groq/m", "ollama/glm-5:cloud"])
async def test_a_cloud_is_not_asked(name):
    made, asked = serving(name, {})
    assert (await made.served(), asked) == (None, [])


@pytest.mark.parametrize(
    ("shown", "taken"),
    [({"capabilities": ["completion"]}, False), ({"capabilities": ["vision"]}, True), (None, True)],
)
async def test_an_image_that_ollama_would_drop_is_refused(shown, taken):
    made, asked = serving(
        "ollama/m", {"/api/show": shown, "/api/chat": {"message": {"content": "A cat"}, "done": True}}
    )
    request = CompletionRequest([Message.user("What is it?", Image(b"picture", "image/png"))])
    if taken:
        assert (await made.complete(request)).text == "A cat"
        return
    with pytest.raises(ProviderError, match="cannot read images"):
        await made.complete(request)
    assert asked == ["/api/show"]
