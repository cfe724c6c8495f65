"""Recorded traffic. RIG_NB_WIRE_CORPUS names the folder of recordings; without it, these tests skip."""

import base64
import gzip
import json
import os
import random
import re
from dataclasses import asdict
from pathlib import Path

import httpx
import pytest
from support.vendors import validate
from support.wire import PROTOCOLS, Server, respond

from rig_nb_providers import registry
from rig_nb_providers.types.errors import ProviderError
from rig_nb_providers.types.events import ReasoningDelta, TextDelta
from rig_nb_providers.types.messages import Message, ToolResult, from_data, to_data
from rig_nb_providers.types.request import CompletionRequest, ToolDefinition

FOLDER = os.environ.get("RIG_NB_WIRE_CORPUS")
FILES = sorted(Path(FOLDER).glob("*.jsonl.gz")) if FOLDER else []
ASK = Message.user("Hi")

pytestmark = pytest.mark.skipif(not FOLDER, reason="RIG_NB_WIRE_CORPUS is not set")


def completions(path):
    with gzip.open(path) as lines:
        return [record for record in map(json.loads, lines) if record["kind"] == "completion"]


async def play(record, name, stream):
    """The response and events that a record gives, its body split at arbitrary bytes."""
    reply, chance = record["response"], random.Random(record["id"])
    body = base64.b64decode(reply["body_b64"]) if "body_b64" in reply else reply["body"].encode()
    most = chance.choice([40, 400, 4000])

    def serve(request):
        return respond(body, reply["status"], reply["headers"], lambda: chance.randint(1, most))

    model = registry.model(
        name,
        protocol=record["protocol"],
        transport=httpx.MockTransport(serve),
        base_url="http://127.0.0.1:9",
        api_key="unused-key",
        max_retries=0,
    )
    if not stream:
        return await model.complete(CompletionRequest([ASK])), None
    events = [event async for event in model.stream(CompletionRequest([ASK]))]
    return events[-1].response, events


async def outcome(record, name, stream):
    try:
        response, events = await play(record, name, stream)
    except ProviderError as error:
        return {"error": {"status": error.status, "message": error.provider_message}}
    if events and "text" in record["expect"]:
        assert "".join(event.text for event in events if type(event) is TextDelta) == response.text
        assert "".join(event.text for event in events if type(event) is ReasoningDelta) == response.reasoning
    return {
        "text": response.text,
        "reasoning": response.reasoning,
        "tool_calls": [{"name": call.name, "arguments": call.arguments} for call in response.tool_calls],
        "finish_reason": response.finish_reason,
        "usage": asdict(response.usage),
    }


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
@pytest.mark.parametrize("as_recorded", [True, False], ids=["as-recorded", "custom-and-opposite-mode"])
async def test_every_completion_gives_its_expected_values(path, as_recorded):
    for record in completions(path):
        name = f"{record['provider']}/{record['model']}" if as_recorded else "custom/m"
        found = await outcome(record, name, record["stream"] == as_recorded)
        expected = {key: value for key, value in record["expect"].items() if key != "replay"}
        assert {key: found.get(key, found) for key in expected} == expected, record["id"]


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
async def test_recorded_answers_go_back_valid_and_with_their_signatures(path):
    for record in completions(path):
        expected = record["expect"]
        if not (expected.get("replay") or expected.get("tool_calls") or expected.get("reasoning")):
            continue
        name = f"{record['provider']}/{record['model']}"
        response, _ = await play(record, name, record["stream"])
        calls = response.tool_calls
        results = [ToolResult(call.id, call.name, "done") for call in calls]
        tools = [ToolDefinition(name) for name in {call.name for call in calls}]
        request = CompletionRequest([ASK, response.message, Message.user(results or "More")], tools=tools)
        server = Server(record["protocol"], ["Same", "Other"])
        await server.model(name, base_url="http://127.0.0.1:9").complete(request)
        await server.model().complete(request)
        issuer, other = map(json.dumps, server.bodies)
        places = [issuer.find(json.dumps(signature)) for signature in expected.get("replay", ())]
        assert -1 not in places and places == sorted(places), record["id"]
        assert not any(signature in other for signature in expected.get("replay", ())), record["id"]
        if record["provider"] == "deepseek":
            assert (
                server.bodies[0]["messages"][1].get("reasoning_content", "").strip()
                == response.reasoning.strip()
            )
        validate(record["protocol"], server.bodies[1])
        if record["protocol"] != "openai-chat":  # there, reasoning goes back in fields that OpenAI lacks
            validate(record["protocol"], server.bodies[0], strict=record["provider"] != "openrouter")


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
async def test_recorded_bills_and_sources_are_read(path):
    for record in completions(path):
        body = record["response"].get("body", "")
        costs = re.findall(r'"(cost|total_cost|usd|cost_in_usd_ticks)":([\d.e-]+)', body)
        searches = re.findall(r'"web_search_requests":([1-9]\d*)', body)
        listed = re.search(r'"(search_results|web_search_citations)":\[\{', body)
        if "error" in record["expect"] or not (costs or searches or listed):
            continue
        response, _ = await play(record, f"{record['provider']}/{record['model']}", record["stream"])
        if costs and float(costs[-1][1]):
            dollars = float(costs[-1][1]) / (1e10 if costs[-1][0].endswith("ticks") else 1)
            assert response.billing.stated_cost == pytest.approx(dollars), record["id"]
        if searches:
            assert response.billing.searches == len(response.searches) == int(searches[-1]), record["id"]
            assert all(search.sources for search in response.searches), record["id"]
        if listed or "web_search_result_location" in body:
            assert response.citations and all(citation.title for citation in response.citations), record["id"]
            assert all(response.text[c.start : c.end] for c in response.citations), record["id"]
        if response.searches:
            stored = from_data(json.loads(json.dumps(to_data(response.message))))
            later = CompletionRequest([ASK, stored, Message.user("More")])
            for protocol in PROTOCOLS:
                validate(protocol, Server(protocol, []).model().encode(later).body)
