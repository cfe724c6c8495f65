"""Replies as servers really write them, and what they say of the bill."""

import json

import pytest
from support.wire import PROTOCOLS, Answer, Server, render, sse

from rig_nb_providers.types.billing import Billing
from rig_nb_providers.types.errors import ProviderError
from rig_nb_providers.types.events import ReasoningDelta, TextDelta
from rig_nb_providers.types.messages import Message
from rig_nb_providers.types.request import CompletionRequest
from rig_nb_providers.types.response import Usage

HI = CompletionRequest([Message.user("Hi")])


def decoded(protocol, reply, request=HI):
    return Server(protocol, []).model().decode(reply, request)


async def both_ways(message):
    """The response to a chat message, which is the same whole and streamed."""
    whole = decoded("openai-chat", {"choices": [{"message": message, "finish_reason": "stop"}]})
    stream = sse({"choices": [{"delta": message}]}, {"choices": [{"delta": {}, "finish_reason": "stop"}]})
    assert (await Server("openai-chat", [stream]).model().complete(HI)).content == whole.content
    return whole


@pytest.mark.parametrize(
    "content",
    [
        [{"type": "output_text", "text": "Por"}, {"type": "text", "text": "to"}],
        [{"text": "Porto"}],
        ["Por", "to"],
        {"type": "text", "text": "Porto"},
        [{"type": "text", "text": {"value": "Porto", "annotations": []}}],
        [
            {"type": "reference", "reference_ids": [1]},
            {"type": "text", "text": "Porto", "image_url": {"url": ""}},
        ],
    ],
)
async def test_content_as_parts(content):
    assert (await both_ways({"content": content})).text == "Porto"


@pytest.mark.parametrize(
    "value", [{"city": "Porto"}, {"text": "a"}, {"type": "text", "text": "a", "page": 1}, [{"city": "Porto"}]]
)
async def test_content_that_the_server_has_parsed(value):
    assert json.loads((await both_ways({"content": value})).text) == value


@pytest.mark.parametrize(
    "message",
    [
        {"content": [{"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm"}]}, "Yes"]},
        {"content": [{"type": "summary", "summary": "Hm"}, "Yes"]},
        {"content": [{"type": "reasoning", "text": "Hm"}, "Yes"]},
        {"content": "Yes", "reasoning": {"summary": [{"text": "Hm"}]}},
        {"content": "Yes", "reasoning_content": [{"type": "text", "text": "Hm"}]},
        {"content": "Yes", "thinking": "Hm"},
    ],
)
async def test_reasoning_in_other_places(message):
    response = await both_ways(message)
    assert (response.reasoning, response.text) == ("Hm", "Yes")


@pytest.mark.parametrize("protocol", ["openai-chat", "openai-responses", "anthropic", "ollama"])
@pytest.mark.parametrize(
    ("reasoning", "finish", "text"),
    [
        ('{"city": "Porto"}', "stop", '{"city": "Porto"}'),
        ('```json\n{"city": "Porto"}\n```', "stop", '{"city": "Porto"}'),
        ('Perhaps {"city": "Porto"}', "stop", ""),
        ('{"city": "Porto"}', "length", ""),
    ],
)
async def test_an_answer_filed_as_reasoning(protocol, reasoning, finish, text):
    model = Server(protocol, [Answer(reasoning=reasoning, finish=finish)]).model()
    assert (await model.complete(HI)).text == text


async def test_empty_values_are_as_absent():
    call = {"name": "", "arguments": ""}
    unused = {
        "function_call": call,
        "tool_calls": [{"index": 0, "id": "", "type": "function", "function": call}],
        "refusal": "",
        "reasoning_content": "",
        "reasoning_details": [{"type": "", "text": ""}],
        "audio": {"transcript": ""},
        "images": [{"type": "", "image_url": {"url": ""}}],
        "annotations": [{"type": "", "url_citation": {"url": "", "start_index": 0}}],
    }
    zeros = {"prompt_tokens": 0, "completion_tokens": 0, "cost": 0}
    outer = {"error": {"message": "", "code": 0}, "usage": zeros, "service_tier": "", "citations": []}
    chunks = [
        outer | {"choices": [{"delta": unused | {"content": text}, "finish_reason": ""}]} for text in "ab"
    ]
    last = {"choices": [{"delta": unused, "finish_reason": "stop"}], "usage": {"prompt_tokens": 3}}
    server = Server("openai-chat", [sse(*chunks, last, outer), sse(*chunks)])
    response = await server.model().complete(HI)
    assert (response.message, response.finish_reason) == (Message.assistant("ab"), "stop")
    assert (response.usage, response.billing) == (Usage(3), None)
    with pytest.raises(ProviderError, match="ended before"):
        await server.model().complete(HI)


@pytest.mark.parametrize(
    ("protocol", "reply"),
    [
        ("openai-chat", {"choices": [{"text": "Yes", "finish_reason": "stop"}]}),
        ("openai-responses", {"status": "", "output": [{"type": "message", "content": "Yes"}]}),
        ("anthropic", {"content": "Yes", "stop_reason": "end_turn"}),
        ("ollama", {"message": {"content": "Yes", "tool_calls": [{"function": {"name": ""}}]}, "done": True}),
        (
            "gemini",
            {
                "candidates": [
                    {
                        "content": {"parts": [{"text": "Yes"}, {"functionCall": {"name": ""}}]},
                        "finishReason": "STOP",
                    }
                ]
            },
        ),
    ],
)
def test_loose_forms_on_other_protocols(protocol, reply):
    response = decoded(protocol, reply | {"error": {"message": ""}})
    assert (response.message, response.finish_reason) == (Message.assistant("Yes"), "stop")


@pytest.mark.parametrize(
    "written",
    [
        "<thought>a < b</thought>Yes",
        "<reasoning>a < b</reasoning>\nYes",
        "<|channel>thought\na < b<channel|>Yes",
        "[THINK]a < b[/THINK]Yes",
        "◁think▷a < b◁/think▷Yes",
        "<seed:think>a < b</seed:think>Yes",
        "<|channel|>analysis<|message|>a < b<|end|><|start|>assistant<|channel|>final<|message|>Yes",
    ],
)
async def test_thinking_in_other_tags_streamed_a_character_at_a_time(written):
    chunks = [{"choices": [{"delta": {"content": character}}]} for character in written]
    events = [
        event async for event in Server("openai-chat", [sse(*chunks, "[DONE]")], piece=9).model().stream(HI)
    ]
    heard = ["".join(e.text for e in events if type(e) is kind) for kind in (ReasoningDelta, TextDelta)]
    assert heard == [events[-1].response.reasoning, events[-1].response.text] == ["a < b", "Yes"]


async def test_tags_that_the_prompt_asks_for_stay_in_the_answer():
    written = "<reasoning>Why</reasoning><answer>Yes</answer>"
    request = CompletionRequest([Message.user("Explain in <reasoning> tags, then answer.")])
    assert (await Server("openai-chat", [written]).model().complete(request)).text == written


@pytest.mark.parametrize(
    ("protocol", "extra", "billing"),
    [
        ("openai-chat", {"service_tier": "flex"}, Billing(service_tier="flex")),
        ("openai-chat", {"service_tier": "on_demand"}, None),
        ("openai-responses", {"service_tier": "priority"}, Billing(service_tier="priority")),
        (
            "openai-chat",
            {
                "usage": {
                    "prompt_tokens_details": {"audio_tokens": 7},
                    "completion_tokens_details": {"audio_tokens": 3},
                }
            },
            Billing(input_audio_tokens=7, output_audio_tokens=3),
        ),
        ("openai-chat", {"usage": {"cost": 0.5}}, Billing(stated_cost=0.5)),
        (
            "openai-chat",
            {"usage": {"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 5}}},
            Billing(stated_cost=5.25),
        ),
        *(("openai-chat", {"usage": {"cost": cost}}, None) for cost in (-1, "much", True, float("nan"))),
        ("openai-responses", {"usage": {"cost_in_usd_ticks": 10**10}}, Billing(stated_cost=1)),
        ("openai-responses", {"usage": {"cost": {"total_cost": 0.5}}}, Billing(stated_cost=0.5)),
        (
            "anthropic",
            {
                "usage": {
                    "speed": "fast",
                    "service_tier": "standard",
                    "cache_creation": {"ephemeral_1h_input_tokens": 4},
                }
            },
            Billing(cache_write_1h_tokens=4, service_tier="fast"),
        ),
        (
            "gemini",
            {
                "usageMetadata": {
                    "trafficType": "ON_DEMAND_FLEX",
                    "promptTokensDetails": [{"modality": "AUDIO", "tokenCount": 7}],
                    "candidatesTokensDetails": [{"modality": "IMAGE", "tokenCount": 2}],
                }
            },
            Billing(input_audio_tokens=7, output_image_tokens=2, service_tier="flex"),
        ),
        (
            "bedrock",
            {
                "serviceTier": {"type": "priority"},
                "usage": {"cacheDetails": [{"ttl": "1h", "inputTokens": 4}]},
            },
            Billing(cache_write_1h_tokens=4, service_tier="priority"),
        ),
        *((protocol, {}, None) for protocol in PROTOCOLS),
    ],
)
def test_what_a_reply_says_of_its_bill(protocol, extra, billing):
    reply = json.loads(render(protocol, Answer("Hi"), False)[1])
    reply |= {key: reply[key] | value if key.startswith("usage") else value for key, value in extra.items()}
    assert decoded(protocol, reply).billing == billing
