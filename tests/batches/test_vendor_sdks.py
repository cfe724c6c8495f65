"""The vendors' own SDKs take a batch from start to finish on the server that our clients are tested against."""

import io
import json

import anthropic
import openai
import pytest
from google import genai
from support.batches import EXPIRED
from support.wire import Answer

KEY = "dummy-key-for-tests"
WORDS = ["fine", "wrong", "late"]


@pytest.fixture(autouse=True)
def one_of_each(provider):
    ends = {"fine": "Hello", "wrong": Answer(error="No.", status=400), "late": EXPIRED}
    provider.answer = lambda body: next(end for word, end in ends.items() if word in json.dumps(body))


def jsonl(lines):
    return "\n".join(map(json.dumps, lines)).encode()


def chat(word):
    return {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": word}]}


def test_openai(provider):
    url = "/v1/chat/completions"
    client = openai.OpenAI(base_url=f"{provider.url}/v1", api_key=KEY, _strict_response_validation=True)
    data = jsonl({"custom_id": word, "method": "POST", "url": url, "body": chat(word)} for word in WORDS)
    file = client.files.create(file=("in.jsonl", data), purpose="batch")
    made = [
        client.batches.create(input_file_id=file.id, endpoint=url, completion_window="24h", metadata={"n": n})
        for n in "abc"
    ]
    assert [batch.metadata["n"] for batch in client.batches.list()] == ["c", "b", "a"]
    assert client.batches.cancel(made[1].id).status == "cancelled"
    batch = client.batches.retrieve(made[0].id)
    assert (batch.status, batch.request_counts.completed) == ("completed", 1)
    reply = client.files.content(batch.output_file_id).json()["response"]["body"]
    assert openai.types.chat.ChatCompletion.model_validate(reply).choices[0].message.content == "Hello"
    assert len(client.files.content(batch.error_file_id).text.splitlines()) == 2
    assert all(client.files.delete(each.id).deleted for each in client.files.list())
    assert provider.kept == []


def test_anthropic(provider):
    client = anthropic.Anthropic(base_url=provider.url, api_key=KEY, _strict_response_validation=True)
    batches = client.messages.batches
    made = [batches.create(requests=[{"custom_id": w, "params": chat(w)} for w in WORDS]) for _ in range(3)]
    assert [batch.id for batch in batches.list()] == [batch.id for batch in reversed(made)]
    assert batches.cancel(made[1].id).request_counts.canceled == 2
    assert batches.retrieve(made[0].id).processing_status == "ended"
    results = {line.custom_id: line.result for line in batches.results(made[0].id)}
    assert [results[word].type for word in WORDS] == ["succeeded", "errored", "expired"]
    assert results["fine"].message.content[0].text == "Hello"
    assert results["wrong"].error.error.type == "invalid_request_error"
    batches.delete(made[0].id)
    assert made[0].id not in provider.kept


def test_gemini(provider):
    options = {"base_url": provider.url, "api_version": "v1beta"}
    client = genai.Client(api_key=KEY, vertexai=False, http_options=options)
    data = jsonl({"key": word, "request": {"contents": [{"parts": [{"text": word}]}]}} for word in WORDS)
    file = client.files.upload(file=io.BytesIO(data), config={"mime_type": "application/jsonl"})
    made = [client.batches.create(model="gemini-x", src=file.name, config={"display_name": n}) for n in "abc"]
    assert [batch.display_name for batch in client.batches.list()] == ["c", "b", "a"]
    client.batches.cancel(name=made[1].name)
    assert client.batches.get(name=made[1].name).state == "JOB_STATE_CANCELLED"
    batch = client.batches.get(name=made[0].name)
    assert batch.state == "JOB_STATE_SUCCEEDED"
    lines = {
        x["key"]: x for x in map(json.loads, client.files.download(file=batch.dest.file_name).splitlines())
    }
    assert genai.types.GenerateContentResponse.model_validate(lines["fine"]["response"]).text == "Hello"
    assert lines["wrong"]["error"]["code"] == 3
    client.files.delete(name=file.name)
    client.batches.delete(name=batch.name)
    assert not {file.name, batch.name} & set(provider.kept)
