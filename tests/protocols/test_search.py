"""Web search: how it is asked for, and the searches and citations that come back."""

import asyncio
import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.vendors import validate
from support.wire import PROTOCOLS, Server, sse

from rig_nb_providers.catalog.providers import CATALOGUE
from rig_nb_providers.types.errors import ProviderError
from rig_nb_providers.types.messages import Citation, Message, Search, from_data, to_data
from rig_nb_providers.types.request import CompletionRequest, ToolDefinition

ASK = CompletionRequest([Message.user("Who won?")], search=True)
TOOL = ToolDefinition("now")
FIRST, SECOND = "Zoë 🏆 won. ", "Åsa was second."
A, B = {"url": "https://a.example/1", "title": "A"}, {"url": "https://b.example/2", "title": "B"}
SPANS = [
    {"start_index": 0, "end_index": len(FIRST)},
    {"start_index": len(FIRST), "end_index": len(FIRST + SECOND)},
]
CALL = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "winner"}}
FOUND = {
    "type": "web_search_tool_result",
    "tool_use_id": "srvtoolu_1",
    "content": [{"type": "web_search_result", "encrypted_content": "sealed", **page} for page in (A, B)],
}
COUNTED = {"input_tokens": 9, "output_tokens": 4, "server_tool_use": {"web_search_requests": 1}}
GROUNDING = {
    "webSearchQueries": ["winner"],
    "searchEntryPoint": {"renderedContent": "<a>winner</a>"},
    "groundingChunks": [{"web": {"uri": page["url"], "title": page["title"]}} for page in (A, B)],
    "groundingSupports": [
        {"segment": {"endIndex": len(FIRST.encode())}, "groundingChunkIndices": [0]},
        {
            "segment": {"startIndex": len(FIRST.encode()), "endIndex": len((FIRST + SECOND).encode())},
            "groundingChunkIndices": [1],
        },
    ],
}
REPLIES = {
    "anthropic": {
        "content": [
            CALL,
            FOUND,
            *(
                {"type": "text", "text": text, "citations": [page]}
                for text, page in ((FIRST, A), (SECOND, B))
            ),
        ],
        "stop_reason": "end_turn",
        "usage": COUNTED,
    },
    "openai-responses": {
        "status": "completed",
        "output": [
            {
                "type": "web_search_call",
                "id": "ws_1",
                "status": "completed",
                "action": {"type": "search", "query": "winner"},
            },
            {"type": "web_search_call", "id": "ws_2", "status": "completed", "action": {"type": "open_page"}},
            *(
                {
                    "type": "message",
                    "content": [
                        {
                            "type": "output_text",
                            "text": text,
                            "annotations": [
                                {"type": "url_citation", "start_index": 0, "end_index": len(text), **page}
                            ],
                        }
                    ],
                }
                for text, page in ((FIRST, A), (SECOND, B))
            ),
        ],
    },
    "openai-chat": {
        "choices": [
            {
                "finish_reason": "stop",
                "message": {
                    "content": FIRST + SECOND,
                    "annotations": [
                        {"type": "url_citation", "url_citation": page | span}
                        for page, span in zip((A, B), SPANS, strict=True)
                    ],
                },
            }
        ],
        "usage": {"prompt_tokens": 9, "server_tool_use_details": {"web_search_requests": 1}},
    },
    "gemini": {
        "candidates": [
            {
                "content": {"parts": [{"text": FIRST + SECOND}]},
                "finishReason": "STOP",
                "groundingMetadata": GROUNDING,
            }
        ]
    },
}
MODELS = {
    "anthropic": "claude-sonnet-5-6",
    "openai-responses": "gpt-6-luna",
    "openai-chat": "openrouter/qwen/qwen4",
    "gemini": "gemini-3.8-flash",
}
searchers = pytest.mark.parametrize("protocol", REPLIES)


def model_on(protocol):
    return Server(protocol, []).model(MODELS[protocol])


def cited(response):
    return [(response.text[c.start : c.end], {"url": c.url, "title": c.title}) for c in response.citations]


@searchers
def test_citations_cover_the_words_that_they_support(protocol):
    response = model_on(protocol).decode(REPLIES[protocol])
    assert cited(response) == [(FIRST, A), (SECOND, B)]
    assert (response.billing.searches, response.finish_reason, response.tool_calls) == (1, "stop", [])
    assert [search.queries for search in response.searches] == [
        [] if protocol == "openai-chat" else ["winner"]
    ]
    assert from_data(json.loads(json.dumps(to_data(response.message)))) == response.message


async def test_streams_give_the_same_citations():
    items = REPLIES["openai-responses"]["output"]
    events = [
        {"type": "response.output_item.done", "output_index": n, "item": item} for n, item in enumerate(items)
    ]
    events.insert(3, {"type": "response.output_text.delta", "output_index": 3, "delta": SECOND[:4]})
    grounded = {
        "content": {"parts": [{"text": SECOND}]},
        "finishReason": "STOP",
        "groundingMetadata": GROUNDING,
    }
    streams = {
        "openai-responses": sse(*events, {"type": "response.completed", "response": {"output": items}}),
        "gemini": sse(
            {"candidates": [{"content": {"parts": [{"text": FIRST}]}}]}, {"candidates": [grounded]}
        ),
    }
    for protocol, stream in streams.items():
        heard = [
            event async for event in Server(protocol, [stream], piece=7).model(MODELS[protocol]).stream(ASK)
        ]
        assert heard[-1].response.content == model_on(protocol).decode(REPLIES[protocol]).content
        assert [type(event) for event in heard if isinstance(event, Search | Citation)] == [
            Search,
            Citation,
            Citation,
        ]


def test_perplexitys_results_are_cited_in_the_order_of_their_numbers():
    results = {"type": "search_results", "queries": ["winner"], "results": [A | {"id": 1}, B | {"id": 2}]}
    message = {"type": "message", "content": [{"type": "output_text", "text": "Zoë won.[2]"}]}
    usage = {
        "input_tokens": 9,
        "cost": {"total_cost": 0.006},
        "tool_calls_details": {"search_web": {"invocation": 2}},
    }
    model = Server("openai-responses", []).model("sonar")
    response = model.decode({"status": "completed", "output": [results, message], "usage": usage})
    assert response.citations == [Citation(**A), Citation(**B)]
    assert (response.billing.searches, response.billing.stated_cost) == (2, 0.006)


def test_a_failed_search_is_told_and_not_billed():
    failed = FOUND | {"content": {"type": "web_search_tool_result_error", "error_code": "too_many_requests"}}
    response = model_on("anthropic").decode({"content": [CALL, failed], "stop_reason": "end_turn"})
    assert (response.searches, response.billing) == ([Search(["winner"], error="too_many_requests")], None)


@pytest.mark.parametrize(("name", "billed"), [("gemini-2.5-flash", 1), ("gemini-3.8-flash", 2)])
def test_gemini_bills_by_the_prompt_or_by_the_query(name, billed):
    reply = {"candidates": [{"groundingMetadata": {"webSearchQueries": ["a", "", "b", "a"]}}]}
    assert Server("gemini", []).model(name).decode(reply).billing.searches == billed


@searchers
@pytest.mark.parametrize("tools", [(), (TOOL,)])
def test_the_request_fits_the_vendors_types(protocol, tools):
    body = model_on(protocol).encode(CompletionRequest(ASK.messages, tools=tools, search=True)).body
    assert len(body["tools"]) == len(tools) + 1 and "search" in json.dumps(body["tools"][-1]).lower()
    assert "search" not in json.dumps(model_on(protocol).encode(CompletionRequest(ASK.messages)).body).lower()
    if protocol != "openai-chat":  # the tool is OpenRouter's own
        validate(protocol, body)


@pytest.mark.parametrize("spec", [spec for spec in CATALOGUE if spec.completes], ids=lambda spec: spec.name)
async def test_five_providers_search_and_the_rest_fail_before_sending(spec):
    server = Server(spec.protocol, ["Fine"])
    model = server.model(f"{spec.name}/{spec.default_model or 'm'}")
    if spec.name in ("openai", "anthropic", "gemini", "perplexity", "openrouter"):
        await model.complete(ASK)
        assert "search" in json.dumps(server.bodies[0]["tools"]).lower()
        return
    with pytest.raises(ProviderError, match="cannot search the web") as caught:
        await model.complete(ASK)
    assert (caught.value.category, server.bodies) == ("unsupported", [])


@searchers
@pytest.mark.parametrize("later", PROTOCOLS)
def test_any_vendor_can_go_on_from_an_answer_with_sources(protocol, later):
    answer = model_on(protocol).decode(REPLIES[protocol]).message
    model = Server(later, []).model(MODELS[later] if later == protocol else "custom/m")
    body = model.encode(CompletionRequest([*ASK.messages, answer, Message.user("Says who?")])).body
    validate(later, body)
    assert B["url"] in json.dumps(body)
    assert ("sealed" in json.dumps(body)) == (later == protocol == "anthropic")


async def test_a_paused_turn_goes_back_as_it_came_and_is_joined_to_its_rest():
    opening = {
        "content": [{"type": "text", "text": "Looking. "}, CALL],
        "stop_reason": "pause_turn",
        "usage": COUNTED,
    }
    rest = REPLIES["anthropic"] | {"content": REPLIES["anthropic"]["content"][1:]}
    server = Server("anthropic", [json.dumps(reply).encode() for reply in (opening, rest)])
    model = server.model(MODELS["anthropic"])
    paused = await model.complete(ASK)
    whole = paused.joined(await model.complete(ASK.resumed(paused)))
    assert (paused.paused, whole.paused, whole.finish_reason, whole.dropped) == (True, False, "stop", ())
    assert server.bodies[1]["messages"][1:] == [{"role": "assistant", "content": opening["content"]}]
    assert cited(whole) == [(FIRST, A), (SECOND, B)]
    assert (whole.usage.input_tokens, whole.billing.searches) == (18, 2)


def places(value, path=()):
    for key, item in (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    ):
        yield (*path, key)
        yield from places(item, (*path, key))


ODD = [
    None,
    True,
    -1,
    1.5,
    10**30,
    "",
    "javascript:alert(1)",
    "https://a.example/\ud83d",
    [],
    [[]],
    [7],
    {},
    {"url": 1},
]


@searchers
@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.data())
def test_a_damaged_reply_gives_sound_sources_or_a_provider_error(protocol, data):
    reply = copy.deepcopy(REPLIES[protocol])
    for _ in range(data.draw(st.integers(1, 2))):
        *path, last = data.draw(st.sampled_from(list(places(reply))))
        holder = reply
        for key in path:
            holder = holder[key]
        holder[last] = copy.deepcopy(data.draw(st.sampled_from(ODD)))
    model = Server(protocol, [json.dumps(reply).encode()]).model(MODELS[protocol])
    try:
        response = asyncio.run(model.complete(ASK))
    except ProviderError:
        return
    for citation in response.citations:
        assert citation.url.startswith("https://")
        assert citation.start is None or 0 <= citation.start <= citation.end <= len(response.text)
    stored = json.dumps(to_data(response.message), ensure_ascii=False).encode()
    model.encode(CompletionRequest([*ASK.messages, from_data(json.loads(stored)), Message.user("More")]))
