"""Body templates and the one-step reading of a plain reply give just what the general way gives."""

import copy
import json
import random
from dataclasses import replace

import pytest
from support.wire import PROTOCOLS

import rig_nb as rig
from rig_nb_providers.protocols.openai_chat_plain import read_plain
from rig_nb_providers.remote.adaptation import NO_ADAPTATIONS
from rig_nb_providers.remote.body_templates import split
from rig_nb_providers.remote.codec import Codec
from rig_nb_providers.types.request import JsonSchema

SCHEMAS = [JsonSchema.of({"type": "object", "properties": {name: {"type": "integer"}}}) for name in "ab"]
TEXTS = ["Hi", " ", "", 'a "quote"\n\\', "é中\U0001f600\x00", "word " * 3000, "[hidden]"]
SETTINGS = {
    "temperature": [None, 0, 0.7],
    "max_tokens": [None, 50],
    "output_schema": [None, *SCHEMAS],
    "reasoning": [None, "low"],
    "reuse_prefix": [False, True],
    "tools": [(), [rig.ToolDefinition("look")]],
    "added": [frozenset(), frozenset({"max_tokens"})],
}
PREFIXES = [
    [],
    [rig.Message.system("Be brief.")],
    [rig.Message.system("Be kind.")],
    [rig.Message.user("One"), rig.Message.assistant("1")],
    [rig.Message.user("One")],
]


def codec_of(name, protocol="openai-chat", **options):
    return rig.model(name, protocol=protocol, base_url="http://127.0.0.1:9", api_key="k", **options)._codec


def sent(codec, request, stream):
    try:
        encoded, body = codec.encode(request, stream, NO_ADAPTATIONS, split(request))
    except rig.ProviderError as error:
        return str(error)
    return replace(encoded, body=None), body


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("name", ["openai/gpt-6-luna", "anthropic/claude-sonnet-5-6"])
def test_a_spliced_body_is_the_one_that_is_encoded_afresh(name, protocol):
    used, chance = codec_of(name, protocol, info=rig.ModelInfo(context_tokens=2000)), random.Random(0)
    settings, spliced = {key: values[0] for key, values in SETTINGS.items()}, 0
    for _ in range(100):
        key, prefix, stream = chance.choice(list(SETTINGS)), chance.choice(PREFIXES), chance.random() < 0.5
        settings[key] = chance.choice(SETTINGS[key])
        for text in chance.sample(TEXTS, 4):
            request = rig.CompletionRequest(
                [*prefix, rig.Message.user(text)], shared_messages=len(prefix), **settings
            )
            assert sent(used, request, stream) == sent(Codec(used.target), request, stream)
        spliced += any(used._templates.values())
    assert bool(spliced) == (protocol != "ollama")  # its context is sized to the text


def test_a_key_that_becomes_known_later_is_kept_out_of_a_spliced_body(monkeypatch):
    codec, key = codec_of("openai/gpt-4o"), "a-later-key-0123456789"
    request = rig.CompletionRequest([rig.Message.system(key), rig.Message.user(key)])
    assert all(key.encode() in sent(codec, request, False)[1] for _ in range(3))
    monkeypatch.setenv("LATER_API_KEY", key)
    assert key.encode() not in sent(codec, request, False)[1]


REPLY = {
    "id": "chatcmpl-1",
    "object": "chat.completion",
    "choices": [
        {
            "index": 0,
            "message": {"role": "assistant", "content": "Yes.", "refusal": None, "annotations": []},
            "logprobs": None,
            "finish_reason": "stop",
        }
    ],
    "usage": {
        "prompt_tokens": 20,
        "completion_tokens": 9,
        "total_tokens": 29,
        "prompt_tokens_details": {"cached_tokens": 4, "audio_tokens": 0},
        "completion_tokens_details": {"reasoning_tokens": 3, "audio_tokens": 0},
    },
    "service_tier": "default",
}
ODD = [None, 0, 5, -1, 2.0, True, 1 << 50, "", " ", "flex", "length", "é", "\ud83d", "<think>a</think>b"]
ODD += ["[THINK]a[/THINK]b", "a</think>\nb", [], {}, {"cached_tokens": 1}, [{"type": "text", "text": "a"}]]
NAMES = ["error", "cost", "tool_calls", "reasoning", "citations", "cache_write_tokens", "image_tokens"]


def objects_in(value):
    if isinstance(value, dict):
        yield value
    for child in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from objects_in(child)


def test_a_reply_that_is_read_in_one_step_is_read_as_any_other():
    codec, chance, quick = codec_of("openai/gpt-4o"), random.Random(0), 0
    for _ in range(10_000):
        reply = copy.deepcopy(REPLY)
        for _ in range(chance.randint(0, 2)):
            part = chance.choice(list(objects_in(reply)))
            part[chance.choice([*part, chance.choice(NAMES)])] = copy.deepcopy(chance.choice(ODD))
        if response := read_plain(reply, "id", ("temperature",)):
            codec.read(reply, out := codec.assembler(b""))
            assert response == out.response(reply, "id", ("temperature",)), json.dumps(reply)
            quick += 1
    assert 3000 < quick < 8000
