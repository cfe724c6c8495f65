import json

import pytest

from rig_nb_providers.local.model import LocalModel
from rig_nb_providers.local.prefill import opening, prefilled
from rig_nb_providers.types.events import Done, TextDelta
from rig_nb_providers.types.messages import Message
from rig_nb_providers.types.request import CompletionRequest, ToolDefinition

SMALL = LocalModel("smollm2-135m")


def record(name, field):
    return {"type": "object", "properties": {name: field}, "required": [name], "additionalProperties": False}


def ask(schema, **options):
    question = [Message.user("In JSON: is Paris a city?")]
    return CompletionRequest(question, output_schema=schema, temperature=0, max_tokens=40, **options)


@pytest.mark.parametrize(
    ("schema", "start"),
    [
        (record("topic", {"enum": ["a", "b"]}), '{"topic": "'),
        (record("topic", {"enum": ["a", None]}), '{"topic":'),
        (record("topic", True), '{"topic":'),
        (record("topic", {}) | {"required": []}, ""),
        (record("topic", {}) | {"anyOf": [{}]}, ""),
        ({"type": "object"}, ""),
        ({"type": "array"}, ""),
    ],
)
def test_only_what_every_answer_begins_with_is_written(schema, start):
    assert opening(schema) == start


@pytest.mark.parametrize("options", [{"reasoning": "low"}, {"tools": [ToolDefinition("look")]}])
def test_a_thought_or_a_call_may_still_come_first(options):
    request = ask(record("topic", {}), **options)
    assert prefilled(request) is request


async def test_a_label_takes_few_tokens():
    response = await SMALL.complete(ask(record("answer", {"enum": ["yes", "no"]})))
    assert response.text in ('{"answer": "yes"}', '{"answer": "no"}')
    assert response.usage.output_tokens <= 4
    assert not response.dropped


@pytest.mark.parametrize("name", ["größe", "类别", 'a "b"', "a\\b", "two words", "a/b\n", "<|im_end|>"])
async def test_any_field_name_comes_back_whole(name):
    response = await SMALL.complete(ask(record(name, {"type": "boolean"})))
    assert list(json.loads(response.text)) == [name]


async def test_a_streamed_answer_has_its_beginning():
    events = [event async for event in SMALL.stream(ask(record("answer", {"type": "boolean"})))]
    assert isinstance(events[-1], Done)
    assert list(json.loads("".join(e.text for e in events if isinstance(e, TextDelta)))) == ["answer"]
