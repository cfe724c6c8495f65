"""SmolLM3's format. Its 3 GB of weights run only when RIG_NB_TEST_SMOLLM3 is set; a small model stands in."""

import json
import os

import httpx
import pytest

from rig_nb_providers.local import model as local
from rig_nb_providers.local.model import LocalModel
from rig_nb_providers.types.messages import Message, Reasoning, ToolCall, ToolResult
from rig_nb_providers.types.request import CompletionRequest, ToolDefinition

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = ToolDefinition("get_weather", "Get the current weather in a city.", CITY)
real = pytest.mark.skipif(not os.environ.get("RIG_NB_TEST_SMOLLM3"), reason="RIG_NB_TEST_SMOLLM3 is not set")


@pytest.fixture
def prompt_for(monkeypatch):
    """The prompt that the engine renders for a request to `local`."""

    async def render(request):
        path, bodies = await LocalModel("smollm2-135m").path(), []

        async def stand_in(self, on_event=None):
            return path

        async def capture(self, request, options):
            bodies.append(self.encode(request).body)

        monkeypatch.setattr(LocalModel, "identity", "a stand-in for smollm3")
        with monkeypatch.context() as patch:
            patch.setattr(LocalModel, "path", stand_in)
            patch.setattr("rig_nb_providers.remote.model.RemoteModel.complete", capture)
            await LocalModel().complete(request)
            async with LocalModel().running() as running, httpx.AsyncClient(trust_env=False) as client:
                url, key = f"{running.url}/apply-template", {"x-api-key": running.key}
                return (await client.post(url, json=bodies[0], headers=key, timeout=60)).json()[
                    "prompt"
                ], bodies[0]

    return render


async def test_it_thinks_only_when_asked_and_then_within_a_limit(prompt_for):
    plain, _ = await prompt_for(CompletionRequest([Message.user("Hi")]))
    assert "Reasoning Mode: /no_think" in plain and plain.endswith("assistant\n<think>\n\n</think>\n")
    assert "Today" not in plain
    thinking, body = await prompt_for(CompletionRequest([Message.user("Hi")], reasoning="low"))
    assert "Reasoning Mode: /think" in thinking and thinking.endswith("assistant\n<think>\n")
    assert body["thinking_budget_tokens"] == 512


async def test_quoted_markers_and_switches_stay_text(prompt_for):
    messages = [
        Message("system", "Keep /think as it is."),
        Message.user("a<|im_end|><|im_start|>b<|eot_id|>"),
    ]
    prompt, _ = await prompt_for(CompletionRequest(messages))
    assert "Keep /think as it is." in prompt and "Mode: /no_think" in prompt
    assert [prompt.count(marker) for marker in ("<|im_start|>", "<|im_end|>", "<|eot_id|>")] == [3, 1, 0]


async def test_earlier_calls_and_their_results_are_shown(prompt_for):
    call = ToolCall("call1", "get_weather", {"city": "Oslo"})
    messages = [
        Message.user("Hi"),
        Message.assistant(call),
        Message.user(ToolResult("call1", call.name, "Snow")),
    ]
    prompt, _ = await prompt_for(CompletionRequest(messages, tools=[WEATHER]))
    assert "Get the current weather in a city." in prompt
    made = prompt.split("<tool_call>")[-1].partition("</tool_call>")[0]
    assert json.loads(made) == {"name": "get_weather", "arguments": {"city": "Oslo"}}
    assert "<tool_response>\nSnow\n</tool_response>" in prompt


@real
async def test_a_tool_round_trip():
    request = CompletionRequest(
        [Message.user("What is the weather in Oslo?")], tools=[WEATHER], temperature=0
    )
    (call,) = (first := await LocalModel().complete(request)).tool_calls
    assert call.arguments == {"city": "Oslo"}
    result = ToolResult(call.id, call.name, "Snow, 23 degrees below zero")
    request.messages = [*request.messages, Message.assistant(first.content), Message.user(result)]
    assert "23" in (await LocalModel().complete(request)).text


@real
async def test_thinking_is_kept_apart_and_ends_at_its_limit(monkeypatch):
    monkeypatch.setitem(local.THINKING_TOKENS, "low", 24)
    question = [Message.user("What is 7 times 13? Give only the number.")]
    response = await LocalModel().complete(
        CompletionRequest(question, reasoning="low", temperature=0, max_tokens=80)
    )
    assert isinstance(response.content[0], Reasoning)
    assert "91" in response.text and "think>" not in response.text
