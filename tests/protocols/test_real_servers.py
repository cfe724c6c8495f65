"""SmolLM2 behind llama.cpp's server, and behind Ollama if that is on PATH."""

import asyncio
import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import suppress

import httpx
import pytest

from rig_nb_providers import registry
from rig_nb_providers.local.model import LocalModel
from rig_nb_providers.types.errors import ProviderError
from rig_nb_providers.types.events import TextDelta
from rig_nb_providers.types.messages import Image, Message, ToolResult
from rig_nb_providers.types.request import CompletionRequest, ToolDefinition

CAPITAL = "What is the capital of France?"
CITY = {"type": "object", "properties": {"city": {"type": "string", "maxLength": 20}}, "required": ["city"]}
WEATHER = ToolDefinition("get_weather", "Get the current weather in a city.", CITY)
MODELFILE = '''FROM {path}
PARAMETER num_thread 1
TEMPLATE """{{{{ range .Messages }}}}<|im_start|>{{{{ .Role }}}}
{{{{ .Content }}}}<|im_end|>
{{{{ end }}}}<|im_start|>assistant
"""
'''


def ask(*messages, max_tokens=16, **settings):
    messages = [Message.user(item) if isinstance(item, str) else item for item in messages]
    return CompletionRequest(messages, temperature=0, max_tokens=max_tokens, **settings)


async def check_answers(model):
    request = ask(Message.system("Answer briefly."), CAPITAL, max_tokens=100)
    whole = await model.complete(request)
    events = [event async for event in model.stream(request)]
    streamed = events[-1].response
    assert "".join(event.text for event in events if type(event) is TextDelta) == streamed.text
    for response in whole, streamed:
        assert "Paris" in response.text and response.finish_reason == "stop"
        assert response.usage.input_tokens > 10 and 0 < response.usage.output_tokens < 100


@pytest.fixture(params=["openai-chat", "openai-responses", "anthropic"])
def on_engine(request):
    def connect(engine):
        url = f"{engine.url}/v1"
        return registry.model("llamacpp/m", base_url=url, api_key=engine.key, protocol=request.param)

    return connect


async def test_llama_cpp_answers(on_engine):
    async with LocalModel("smollm2-135m").running() as engine:
        await check_answers(on_engine(engine))


async def test_llama_cpp_calls_a_tool_and_takes_its_result(on_engine):
    question = "Make a <tool_call> to get_weather for Paris."
    async with LocalModel("smollm2-360m").running() as engine:
        model, request = on_engine(engine), ask(question, tools=[WEATHER], max_tokens=60)
        whole = await model.complete(request)
        streamed = [event async for event in model.stream(request)][-1].response
        for response in whole, streamed:
            assert [(c.name, c.arguments) for c in response.tool_calls] == [
                ("get_weather", {"city": "Paris"})
            ]
        result = Message.user(ToolResult(streamed.tool_calls[0].id, "get_weather", "Snow, 17 degrees"))
        after = await model.complete(ask(question, streamed.message, result, tools=[WEATHER]))
        assert after.usage.input_tokens > whole.usage.input_tokens + 20


async def test_llama_cpp_refuses_what_does_not_fit(on_engine):
    async with LocalModel("smollm2-135m").running() as engine:
        with pytest.raises(ProviderError) as caught:
            await on_engine(engine).complete(ask("1234567890" * 1000))
    assert caught.value.category == "context_length"


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    program = shutil.which("ollama")
    if program is None:
        pytest.skip("ollama is not on PATH")
    home = tmp_path_factory.mktemp("ollama")
    (home / "Modelfile").write_text(MODELFILE.format(path=asyncio.run(LocalModel("smollm2-135m").path())))
    with socket.create_server(("127.0.0.1", 0)) as free:
        url = f"http://127.0.0.1:{free.getsockname()[1]}"
    env = os.environ | {
        "HOME": str(home),
        "OLLAMA_HOST": url,
        "OLLAMA_MODELS": str(home / "models"),
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_CONTEXT_LENGTH": "256",  # so that a short prompt is enough to overflow the default
    }
    with (home / "log").open("w") as log:
        server = subprocess.Popen([program, "serve"], env=env, stdout=log, stderr=log)
    try:
        for _ in range(300):
            with suppress(httpx.TransportError):
                httpx.get(url, trust_env=False)
                break
            time.sleep(0.1)
        subprocess.run([program, "create", "smol"], cwd=home, env=env, check=True, capture_output=True)
        yield lambda name="smol": registry.model(f"ollama/{name}", base_url=url)
    finally:
        server.terminate()
        server.wait()


async def test_ollama_answers(ollama):
    await check_answers(ollama())
    assert (await ollama().complete(ask("Tell a long story.", max_tokens=3))).finish_reason == "length"


async def test_ollama_enforces_a_schema(ollama):
    response = await ollama().complete(ask(CAPITAL, output_schema=CITY, max_tokens=40))
    assert json.loads(response.text).keys() == {"city"}


async def test_ollama_reads_a_prompt_longer_than_its_default_context(ollama):
    assert (await ollama().complete(ask("1234567890" * 50, max_tokens=1))).usage.input_tokens > 500


@pytest.mark.parametrize("earlier", [False, True], ids=["in-the-last-turn", "in-an-earlier-turn"])
async def test_ollama_fails_where_it_would_cut(ollama, earlier):
    more = [Message.assistant("I see."), "Hi"] if earlier else []
    with pytest.raises(ProviderError) as caught:
        await ollama().complete(ask("1234567890" * 900, *more))  # the model reads 8,192 tokens
    assert caught.value.category == "context_length"


async def test_ollama_names_an_unknown_model(ollama):
    with pytest.raises(ProviderError) as caught:
        await ollama("absent").complete(ask("Hi"))
    assert caught.value.category == "unknown_model"


async def test_ollama_says_which_weights_it_serves(ollama):
    assert len(json.loads(await ollama().served())["digest"]) == 64
    assert await ollama("absent").served() is None


async def test_ollama_is_sent_no_image_that_it_would_drop(ollama):
    with pytest.raises(ProviderError, match="cannot read images"):
        await ollama().complete(ask(Message.user("What is this?", Image(b"picture", "image/png"))))


async def test_llama_cpp_says_which_weights_it_serves(on_engine):
    model = LocalModel("smollm2-135m")
    async with model.running() as engine:
        served = json.loads(await on_engine(engine).served())
    assert served["n_params"] > 10**8 and served["model_path"].endswith((await model.path()).name)
