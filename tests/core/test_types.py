import json
import pickle

import pytest

import rig_nb as rig
from rig_nb_providers.types.messages import from_data, to_data
from rig_nb_providers.types.tokens import estimate_tokens, most_tokens

HI = [rig.Message.user("Hi")]


def test_every_public_name_loads():
    assert all(getattr(rig, name) for name in rig.__all__)
    with pytest.raises(AttributeError):
        _ = rig.no_such_name


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"messages": []}, "list of messages"),
        ({"messages": "Hi"}, "list of messages"),
        ({"messages": [rig.Message.system("Be brief")]}, "user message"),
        ({"temperature": float("nan")}, "temperature"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"reasoning": "lots"}, "reasoning"),
        ({"tool_choice": "required"}, "no tools"),
        ({"tools": [rig.ToolDefinition("a")], "tool_choice": "b"}, "not 'b'"),
        ({"tools": [rig.ToolDefinition("a"), rig.ToolDefinition("a")]}, "Two tools"),
        ({"output_schema": "int"}, "JSON Schema"),
    ],
)
def test_a_request_is_checked_on_construction(settings, complaint):
    with pytest.raises(rig.InputError, match=complaint):
        rig.CompletionRequest(**{"messages": HI, **settings})


def test_documents_lead_the_first_user_message():
    request = rig.CompletionRequest([rig.Message.system("S"), *HI], documents=["Notes"])
    assert request.conversation[1].content == (rig.Document.from_text("Notes"), rig.Text("Hi"))
    assert request.messages[1] == HI[0]


def test_a_role_holds_only_its_own_content():
    with pytest.raises(rig.InputError, match="user message cannot hold ToolCall"):
        rig.Message.user(rig.ToolCall("1", "f"))


@pytest.mark.parametrize(
    ("given", "content", "reconciled"),
    [
        ("stop", [rig.ToolCall("1", "f")], "tool_calls"),
        ("tool_calls", [rig.Text("x")], "stop"),
        ("length", [rig.ToolCall("1", "f")], "length"),
    ],
)
def test_the_finish_reason_agrees_with_the_content(given, content, reconciled):
    assert rig.CompletionResponse(tuple(content), given).finish_reason == reconciled


def test_messages_survive_json():
    image = rig.Image(b"\x89PNG", "image/png")
    for message in (
        rig.Message.user(
            "é \ud800", image, rig.Audio(url="https://example.com/a.mp3"), rig.ToolResult("1", "f", [image])
        ),
        rig.Message.assistant(
            rig.Reasoning("hm", "sig", "p", {"a": 1}), rig.ToolCall("1", "f", {"x": None}, "")
        ),
    ):
        assert from_data(json.loads(json.dumps(to_data(message)))) == message


def test_usage_adds_up():
    assert sum([rig.Usage(1, 2, 3, 4, 5)] * 2) == rig.Usage(2, 4, 6, 8, 10)


def test_errors_survive_pickling():
    copy = pickle.loads(pickle.dumps(rig.ProviderError("quota", "Empty.", status=429)))
    assert (str(copy), copy.category, copy.status) == ("Empty.", "quota", 429)


def test_the_token_ceiling_is_no_less_than_the_bytes():
    request = rig.CompletionRequest([rig.Message.user("猫" * 1000)])
    assert estimate_tokens(request) < 3000 <= most_tokens(request)


async def test_a_fake_model_streams_its_script():
    model = rig.FakeModel([[rig.Reasoning("hm"), "Hello", rig.ToolCall("", "f")]])
    events = [event async for event in model.stream(rig.CompletionRequest(HI))]
    kinds = [rig.Start, rig.ReasoningDelta, rig.TextDelta, rig.ToolCall, rig.Usage, rig.Done]
    assert list(map(type, events)) == kinds
    with pytest.raises(rig.InputError, match="no answer for request 2"):
        await model.complete(rig.CompletionRequest(HI))


def test_a_request_with_another_last_message_keeps_every_other_field():
    system, other = rig.Message.system("Be brief."), rig.Message.user("Other")
    settings = [
        ["Background"],
        [rig.ToolDefinition("f")],
        "f",
        0.5,
        9,
        {"type": "object"},
        "low",
        {"seed": 1},
        True,
    ]
    more = {"shared_messages": 1, "search": True, "added": frozenset({"max_tokens"}), "resumes": True}
    request = rig.CompletionRequest([system, rig.Message.user("One")], *settings, **more)
    assert request.with_last(other) == rig.CompletionRequest([system, other], *settings, **more)
