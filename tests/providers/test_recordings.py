"""Recorded errors, listings and embeddings. RIG_NB_WIRE_CORPUS names the folder that holds them."""

import gzip
import json
import os
import re
from functools import cache
from pathlib import Path

import httpx
import pytest
from support.endpoints import HI, KEY, Scripted, embedded

from rig_nb_providers import registry
from rig_nb_providers.types.errors import ProviderError

FOLDER = os.environ.get("RIG_NB_WIRE_CORPUS")
pytestmark = pytest.mark.skipif(not FOLDER, reason="RIG_NB_WIRE_CORPUS is not set")

# What a recording was made to show, by its name. All other errors are bad requests.
CATEGORIES = [
    ("bad_key", r"auth_rejection|rejected_key|invalid_key"),
    ("context_length", r"context|past_the_batch"),
    ("unsupported", r"without_the_flag"),
]
NO_SUCH_MODEL = r"nonexistent|no-such|unreleased|not-a-|does-not-exist"


@cache
def records():
    lines = (
        line
        for path in Path(FOLDER).glob("*.jsonl.gz")
        for line in gzip.decompress(path.read_bytes()).splitlines()
    )
    return [
        record
        for record in map(json.loads, lines)
        if record["kind"] != "completion" or "error" in record["expect"]
    ]


async def replay(record):
    response = record["response"]
    server = Scripted(httpx.Response(response["status"], headers=response["headers"], text=response["body"]))
    options = {"api_key": KEY, "protocol": record["protocol"], "transport": server, "max_retries": 0}
    if record["kind"] == "models":
        found = {"ids": await registry.provider(record["provider"], **options).list_models()}
    else:
        model = registry.model(f"{record['provider']}/{record['model']}", **options)
        if record["kind"] == "completion":
            return await model.complete(HI)
        vectors = await embedded(model, ["text"] * record["expect"].get("count", 1))
        found = {"count": len(vectors), "dimensions": len(vectors[0])}
    path = server.requests[0].url.raw_path.decode().partition("?")[0]
    assert path == record["request"]["path"].replace(
        "/v1/embed", "/v2/embed" if "cohere" in record["id"] else "/v1/embed"
    )
    return found


@pytest.mark.parametrize("kind", ["models", "embedding"])
async def test_answers(kind):
    chosen = [record for record in records() if record["kind"] == kind and "error" not in record["expect"]]
    assert chosen
    for record in chosen:
        assert await replay(record) == record["expect"], record["id"]


async def test_errors():
    chosen, wrong = [record for record in records() if "error" in record["expect"]], []
    for record in chosen:
        with pytest.raises(ProviderError) as caught:
            await replay(record)
        error = caught.value
        assert {"status": error.status, "message": error.provider_message} == record["expect"]["error"]
        assert not error.retryable, record["id"]
        if error.category != category_of(record):
            wrong.append((record["id"], error.category))
    assert chosen and wrong == []


def category_of(record):
    if record["response"]["status"] == 401:
        return "bad_key"
    if re.search(NO_SUCH_MODEL, record["model"], re.IGNORECASE) or "bedrock/model_ids" in record["id"]:
        return "unknown_model"
    return next((name for name, pattern in CATEGORIES if re.search(pattern, record["id"])), "bad_request")
