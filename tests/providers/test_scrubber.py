import copy
import json
import pickle
import subprocess
import sys
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.endpoints import HI, KEY, Scripted, ping

import rig_nb as rig
from rig_nb_providers import registry
from rig_nb_providers.auth.scrubber import remember, scrub, scrub_bytes
from rig_nb_providers.registry import model

NEW = "zq7/Lm+4-{}-x81"


@pytest.mark.parametrize(
    "variable",
    ["ANTHROPIC_API_KEY", "HF_TOKEN", "AWS_SECRET_ACCESS_KEY", "AWS_BEARER_TOKEN_BEDROCK", "my_apikey"],
)
def test_a_key_is_hidden_from_when_its_variable_is_set_and_after_it_is_gone(monkeypatch, variable):
    for key in (NEW.format(variable), NEW.format(variable[::-1])):
        assert scrub(key) == key
        monkeypatch.setenv(variable, f" '{key}'\n")
        assert scrub(f"a {key} b ?k={quote(key, safe='')}") == "a [hidden] b ?k=[hidden]"
    monkeypatch.delenv(variable)
    assert scrub_bytes(json.dumps([key]).encode()) == b'["[hidden]"]'


@pytest.mark.parametrize(
    "use",
    [
        lambda key: rig.login("groq", key),
        lambda key: model("groq/x", api_key=key),
        lambda key: model("groq/x", headers={"Helicone-Auth": f"Bearer {key}"}),
        lambda key: model("custom/x", base_url=f"https://h.test/v1?apiKey={key}"),
        lambda key: model("custom/x", base_url=f"https://me:{key}@h.test/v1"),
    ],
)
def test_a_key_is_known_however_it_was_given(use):
    key = f"given-{use.__code__.co_firstlineno}-abcdef"
    assert scrub(key) == key
    use(key)
    assert scrub(key) == "[hidden]"


def test_placeholders_and_settings_are_not_keys(monkeypatch):
    values = ["lm-studio", "ollama", "placeholder", "123456789012", "<|endoftext|>", "/run/secrets/token1"]
    for number, value in enumerate(values):
        monkeypatch.setenv(f"X{number}_TOKEN", value)
    assert scrub(text := " ".join(values)) == text


@pytest.mark.parametrize(
    "line",
    [
        'os.environ["OTHER_API_KEY"] = "{}"',
        "%env OTHER_API_KEY={}",
        "rig.login('antropic', '{}')",
        'Client(api_key="{}")',
        "GET https://h.test/v1?key={}&page=2",
        "key = 'sk-ant-api03-{}'",
    ],
)
def test_guessing_hides_a_key_that_was_never_used(line):
    text = line.format("Qw3rTy0uIoPaSdFgHjKl")
    assert scrub(text) == text and "Qw3rTy" not in scrub(text, guess=True)


def test_guessing_leaves_ordinary_code_alone():
    code = "import sklearn; risk-adjusted-return-on-capital-2024; f(api_key=settings_2027.openai_key, max_token=9)"
    assert scrub(code, guess=True) == code


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.text(), st.text())
def test_json_stays_valid_and_only_the_key_changes(before, after):
    remember(key := 'odd"key\\0123/4567')
    body = json.dumps({"text": before + key + after}, ensure_ascii=False).encode()
    assert json.loads(scrub_bytes(body)) == {"text": f"{before}[hidden]{after}"}


WITH_SECRETS = [
    {"api_key": KEY},
    {"api_key": lambda: KEY},
    {"headers": {"authorization": f"Bearer {KEY}"}},
    {"headers": {"x-bf-vk": KEY, "x-portkey-config": json.dumps({"api_key": KEY})}},
    {"base_url": f"https://me:{KEY}@h.test/v1"},
    {"base_url": f"https://h.test/v1?key={KEY}"},
    {},
]


@pytest.mark.parametrize("options", WITH_SECRETS)
async def test_a_used_model_is_copied_and_pickled_with_no_key_inside(monkeypatch, options):
    monkeypatch.setenv("GROQ_API_KEY", KEY)
    server = Scripted()
    used = model("groq/x", transport=server, **options)
    await used.complete(HI)
    pickled = pickle.dumps(used)
    assert KEY.encode() not in pickled
    for twin in (copy.copy(used), copy.deepcopy(used), pickle.loads(pickled)):
        assert (await twin.complete(HI)).text == "Hello" and twin.identity == used.identity
    assert len({(str(request.url), str(request.headers.raw)) for request in server.requests}) == 1


def test_in_another_process_a_model_finds_its_key_again_or_says_why_not(server, monkeypatch):
    monkeypatch.setenv("LAB_PASS", "lab-key-0123456789")
    registry.add_provider("lab", base_url=server.url, headers={"x-api-key": KEY})
    models = [
        model("gpt-4o", headers={"x-team": "data"}),
        model("custom/x", base_url=server.url, api_key="lab-key-0123456789"),
        model("custom/x", base_url=server.url, api_key=KEY),
        model("lab/x"),
    ]
    pickled = pickle.dumps([(m, m.identity) for m in models])
    assert not [key for key in (KEY, "lab-key", server.env["OPENAI_API_KEY"]) if key.encode() in pickled]
    code = """
import asyncio, pickle, sys, rig_nb as rig
for model, identity in pickle.load(sys.stdin.buffer):
    assert model.identity == identity
    try:
        asyncio.run(model.complete(rig.CompletionRequest([rig.Message.user("Hi")])))
        print(*model.endpoint.credentials.current().values())
    except rig.ProviderError as error:
        print("carries no key" in str(error))
"""
    said = subprocess.check_output([sys.executable, "-c", code], input=pickled).decode().splitlines()
    assert said == [f"Bearer {server.env['OPENAI_API_KEY']}", "Bearer lab-key-0123456789", "True", "True"]


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        *((name, True) for name in ("x-portkey-config", "x-portkey-provider", "x-portkey-virtual-key")),
        *((name, True) for name in ("x-max-tokens", "x-author", "anthropic-beta", "x-keyword")),
        *((name, False) for name in ("x-portkey-api-key", "Helicone-Auth", "cf-aig-authorization", "apikey")),
        *((name, False) for name in ("Ocp-Apim-Subscription-Key", "x-amz-security-token", "x-request-id")),
    ],
)
def test_a_header_is_in_the_identity_if_it_may_shape_the_answer(name, counts):
    first, second = (model("groq/x", headers={name: value}).identity for value in "ab")
    assert (first != second) is counts


def test_the_first_stores_labels_are_kept():
    assert (
        model("groq/x", headers={"x-portkey-config": "a"}).endpoint.base_url
        == "https://api.groq.com/openai/v1"
    )
    assert model("copilot/x").endpoint.base_url == "https://api.githubcopilot.com#df26059898fa"


async def test_anthropic_is_told_the_workspace(monkeypatch):
    server = Scripted({})
    claude = model("anthropic/x", api_key=KEY, transport=server)
    monkeypatch.setenv("ANTHROPIC_WORKSPACE_ID", "wrkspc_1")
    await ping(claude)
    await ping(model("anthropic/x", base_url="https://other.test", api_key=KEY, transport=server))
    assert server.header("anthropic-workspace-id") == ["wrkspc_1", None]
    assert model("anthropic/x").identity == claude.identity
