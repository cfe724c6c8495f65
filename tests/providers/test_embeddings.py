import asyncio
import base64
import json
import struct
from unittest.mock import Mock

import httpx
import pytest
from support.endpoints import KEY, Scripted, embedded, refusal

from rig_nb_providers import registry
from rig_nb_providers.embeddings.batching import embed
from rig_nb_providers.types.errors import InputError, ProviderError
from rig_nb_providers.types.model import CallOptions


def model(name, server):
    return registry.model(name, base_url="https://h.test", api_key=KEY, transport=server)


async def numbers(request):
    """Each text's vector is the number that it starts with. Items come reversed, and the first batch last."""
    texts = json.loads(request.content)["input"]
    await asyncio.sleep(0.02 if texts[0] == "0" else 0)
    data = [{"index": index, "embedding": [float(text.split()[0])]} for index, text in enumerate(texts)]
    return {"data": data[::-1], "usage": {"prompt_tokens": len(texts)}}


async def test_batches_run_at_once_and_keep_their_order():
    server, landed = Scripted(numbers), []
    texts = map(str, range(600))
    await embed(model("mistral/m", server), texts, lambda *batch: landed.append(batch))
    assert [vector[0] for _, vectors, _ in sorted(landed) for vector in vectors] == list(range(600))
    sizes = [(start, len(vectors), usage.input_tokens) for start, vectors, usage in landed]
    assert sizes[-1] == (0, 256, 256) and sorted(sizes)[1:] == [(256, 256, 256), (512, 88, 88)]


async def test_batches_fit_the_limit_on_tokens_and_texts_stay_whole():
    server = Scripted(numbers)
    texts = [f"{index} {'é' * size}" for index, size in enumerate([3_000, 3_000, 3_000, 20_000, 1])]
    await embedded(model("mistral/m", server), texts)
    assert [body["input"] for body in server.bodies] == [texts[:2], texts[2:3], texts[3:4], texts[4:]]


async def test_paid_batches_land_after_a_failure_and_no_more_are_sent():
    def second_fails(request):
        return refusal(402, "No credit")(request) if b'["256"' in request.content else numbers(request)

    server, starts = Scripted(second_fails), []
    with pytest.raises(ProviderError, match="No credit"):
        await embed(
            model("mistral/m", server),
            map(str, range(9_000)),
            on_batch=lambda start, *_: starts.append(start),
        )
    assert 0 in starts and len(starts) == len(server.requests) - 1 < 16


PACKED = {
    "data": [{"embedding": base64.b64encode(struct.pack("<2f", 0.5, 2)).decode()}],
    "usage": {"total_tokens": 3},
}


@pytest.mark.parametrize(
    ("name", "reply", "path", "sent"),
    [
        ("openai/m", PACKED, "/embeddings", {"dimensions": 2, "encoding_format": "base64"}),
        ("azure/prod", PACKED, "/openai/deployments/prod/embeddings", {"input": ["a"]}),
        ("voyageai/m", PACKED, "/embeddings", {"truncation": False, "output_dimension": 2}),
        ("ollama/m", {"embeddings": [[0.5, 2]]}, "/api/embed", {"truncate": False, "dimensions": 2}),
        (
            "cohere/m",
            {"embeddings": {"float": [[0.5, 2]]}},
            "/v2/embed",
            {"truncate": "NONE", "texts": ["a"]},
        ),
        ("bedrock/cohere.e", {"embeddings": [[0.5, 2]]}, "/model/cohere.e/invoke", {"truncate": "NONE"}),
        ("bedrock/amazon.t:0", {"embedding": [0.5, 2]}, "/model/amazon.t:0/invoke", {"inputText": "a"}),
        (
            "gemini/m",
            {"embeddings": [{"values": [0.5, 2]}]},
            "/v1beta/models/m:batchEmbedContents",
            {
                "requests": [
                    {"model": "models/m", "outputDimensionality": 2, "content": {"parts": [{"text": "a"}]}}
                ]
            },
        ),
    ],
)
async def test_each_wire(name, reply, path, sent):
    server = Scripted(reply)
    (vector,) = await embedded(model(name, server), ["a"], params={"dimensions": 2})
    assert (list(vector), server.requests[0].url.path) == ([0.5, 2], path)
    assert server.bodies[0].items() >= sent.items()


async def test_gemini_is_not_left_to_cut_a_long_text():
    server = Scripted({"totalTokens": 2_049})
    with pytest.raises(ProviderError, match="Text 1 has 2,049 tokens"):
        await embedded(model("gemini-embedding-001", server), ["short", "long " * 2_000])
    assert [request.url.path.rpartition(":")[2] for request in server.requests] == ["countTokens"]


@pytest.mark.parametrize("data", [[], [{"embedding": [1]}], [{"embedding": [1]}, {"embedding": [1, 2]}], "?"])
async def test_a_reply_that_does_not_match_the_texts_is_an_error(data):
    with pytest.raises(ProviderError) as caught:
        await embedded(model("openai/m", Scripted({"data": data})), ["a", "b"])
    assert caught.value.category == "bad_response"


async def test_what_cannot_be_embedded_is_not_sent():
    server = Scripted()
    assert await embedded(model("openai/m", server), []) == []
    with pytest.raises(InputError, match="Text 1"):
        await embedded(model("openai/m", server), ["a", None])
    with pytest.raises(ProviderError, match="no embeddings"):
        await embedded(model("anthropic/m", server), ["a"])
    assert not server.requests


async def test_an_error_inside_a_200_is_an_error():
    server = Scripted(httpx.Response(200, json={"error": {"message": "Insufficient credits", "code": 402}}))
    with pytest.raises(ProviderError) as caught:
        await embedded(model("openrouter/m", server), ["a"])
    assert caught.value.category == "quota"


async def test_each_batch_is_carried_out_by_the_caller_with_its_own_options():
    server, admitted = Scripted(numbers), []

    async def through(batch, send):
        async def admit():
            admitted.append(batch.most_tokens)
            if batch.start == 4:
                raise InputError("No money is left.")

        return await send(CallOptions(admit=admit))

    with pytest.raises(InputError, match="No money"):
        await embed(
            model("mistral/m", server), ["1", "2", "3", "4", "5"], Mock(), through=through, most_tokens=6
        )
    assert sorted(admitted) == [3, 6, 6]
    assert sorted(body["input"] for body in server.bodies) == [["1", "2"], ["3", "4"]]


async def test_nova_is_asked_in_its_own_shape_and_told_not_to_cut():
    server = Scripted({"embeddings": [{"embeddingType": "TEXT", "embedding": [0.5, 2]}]})
    nova, landed = model("bedrock/amazon.nova-2-multimodal-embeddings-v1:0", server), Mock()
    await embed(nova, ["tea"], landed, params={"dimensions": 256})
    assert list(landed.call_args.args[1][0]) == [0.5, 2]
    assert server.bodies[0] == {
        "taskType": "SINGLE_EMBEDDING",
        "singleEmbeddingParams": {
            "embeddingPurpose": "GENERIC_INDEX",
            "embeddingDimension": 256,
            "text": {"truncationMode": "NONE", "value": "tea"},
        },
    }
