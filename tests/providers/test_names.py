import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.endpoints import HI, KEY, Scripted, embedded, ping

import rig_nb as rig
from rig_nb_providers import registry
from rig_nb_providers.catalog import directory
from rig_nb_providers.catalog.providers import CATALOGUE
from rig_nb_providers.registry import model
from rig_nb_providers.types.errors import InputError


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("anthropic/claude-sonnet-4-5", "anthropic/claude-sonnet-4-5"),
        ("openai:gpt-4o", "openai/gpt-4o"),
        (" 'OpenAI/gpt-4o'\n", "openai/gpt-4o"),
        ("gpt-4o", "openai/gpt-4o"),
        ("gpt-99-unreleased", "openai/gpt-99-unreleased"),
        ("ft:gpt-4o-mini:acme::7p4", "openai/ft:gpt-4o-mini:acme::7p4"),
        ("gemini-2.5-flash", "gemini/gemini-2.5-flash"),
        ("ollama/qwen3:8b", "ollama/qwen3:8b"),
        ("ollama:hf.co/org/repo:Q4", "ollama/hf.co/org/repo:Q4"),
        ("openrouter/openai/gpt-4o", "openrouter/openai/gpt-4o"),
        ("bedrock/us.amazon.nova-lite-v1:0", "bedrock/us.amazon.nova-lite-v1:0"),
        ("perplexity", "perplexity/sonar"),
    ],
)
def test_names(name, expected):
    assert model(name).id == expected


def test_local_and_a_model_itself():
    assert model("local").provider == "local"
    assert model(model("gpt-4o")) is model("gpt-4o")


def test_an_unclaimed_name_with_a_url_is_custom():
    assert model("meta-llama/Llama-3", base_url="localhost:8000/v1").id == "custom/meta-llama/Llama-3"


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("antropic/claude-haiku-4-5", "Did you mean anthropic/claude-haiku-4-5?"),
        ("google/gemini-2.5-pro", "Did you mean gemini/gemini-2.5-pro?"),
        ("gtp-4o", "Did you mean gpt-4o?"),
        ("GPT-4o", "Did you mean gpt-4o?"),
        ("gpt-oss:20b", "Did you mean ollama/gpt-oss:20b?"),
        ("zzzz", "PROVIDER/MODEL"),
        ("ollama", "no default model"),
        ("custom/x", "base_url"),
        ("", "Name the model"),
    ],
)
def test_slips_get_advice(name, advice):
    with pytest.raises(InputError) as caught:
        model(name)
    assert advice in str(caught.value)


@pytest.mark.parametrize(
    "options",
    [
        {"base_url": "example.test/v1"},
        {"base_url": "ftp://example.test"},
        {"base_url": ""},
        {"protocol": "grpc"},
        {"max_retries": -1},
        {"timeout": 0},
        {"api_key": 7},
        {"transport": "aiohttp"},
        {"headers": {"x-team": "a\r\nb"}},
        {"prices": 2.5},
        {"info": {"tools": True}},
        {"like": "gpt-nothing"},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(InputError):
        model("gpt-4o", **options)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.sampled_from(["", "openai/", "ollama:", "gpt-"]), st.text(max_size=12))
def test_any_name_gives_a_model_or_advice(prefix, rest):
    try:
        assert model(prefix + rest).name
    except InputError as error:
        assert str(error).count("\n") == 0


def test_every_provider_is_made_without_a_key():
    for spec in CATALOGUE:
        assert spec.name == "custom" or model(f"{spec.name}/some-model").provider == spec.name


def test_openai_speaks_responses_only_at_home(monkeypatch):
    assert model("gpt-4o").protocol == "openai-responses"
    assert model("gpt-4o", base_url="https://api.openai.com/v1/").protocol == "openai-responses"
    assert model("gpt-4o", base_url="https://gateway.test/v1").protocol == "openai-chat"
    monkeypatch.setenv("OPENAI_BASE_URL", "https://gateway.test/v1")
    assert model("gpt-4o").protocol == "openai-chat"


def test_a_name_is_remembered_until_something_changes(monkeypatch):
    first = model("groq/x")
    assert model("groq/x") is first
    monkeypatch.setenv("GROQ_BASE_URL", "https://elsewhere.test/v1")
    assert model("groq/x").endpoint.base_url == "https://elsewhere.test/v1"
    for url in ("https://one.test", "https://two.test"):
        registry.add_provider("lab", base_url=url)
        assert model("lab/x").endpoint.base_url == url


@pytest.mark.parametrize(
    ("name", "variables", "url"),
    [
        ("bedrock/x", {}, "https://bedrock-runtime.us-east-1.amazonaws.com"),
        ("bedrock/x", {"AWS_REGION": "eu-west-3"}, "https://bedrock-runtime.eu-west-3.amazonaws.com"),
        ("azure/x", {"AZURE_OPENAI_ENDPOINT": "https://r.test/openai/v1/"}, "https://r.test"),
        ("ollama/x", {"OLLAMA_HOST": "0.0.0.0"}, "http://127.0.0.1:11434"),
        ("ollama/x", {"OLLAMA_HOST": "box:8080"}, "http://box:8080"),
        ("groq/x", {"GROQ_BASE_URL": " 'https://g.test/v1/chat/completions' "}, "https://g.test/v1"),
        (
            "vertexai/x",
            {"GOOGLE_CLOUD_PROJECT": "p"},
            "https://aiplatform.googleapis.com/v1/projects/p/locations/global",
        ),
        (
            "vertexai/x",
            {"GOOGLE_CLOUD_PROJECT": "p", "GOOGLE_CLOUD_LOCATION": "europe-west4"},
            "https://europe-west4-aiplatform.googleapis.com/v1/projects/p/locations/europe-west4",
        ),
    ],
)
def test_base_urls(monkeypatch, name, variables, url):
    for variable, value in variables.items():
        monkeypatch.setenv(variable, value)
    assert model(name).endpoint.base_url == url


def test_bedrock_stays_in_the_region_of_the_profile(monkeypatch, tmp_path):
    (tmp_path / "config").write_text("[default]\nregion = us-west-2\n[profile eu]\nregion = eu-central-1\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_PROFILE", "eu")
    assert ".eu-central-1." in model("bedrock/x").endpoint.base_url


@pytest.mark.parametrize(
    ("base", "path", "url"),
    [
        ("https://h.test/v1", "/v1/messages", "https://h.test/v1/messages"),
        ("https://h.test/v1", "/api/chat", "https://h.test/api/chat"),
        ("https://h.test/api", "/api/chat", "https://h.test/api/chat"),
        ("https://h.test/api", "/v1/messages", "https://h.test/api/v1/messages"),
        ("https://h.test/v1/", "/models", "https://h.test/v1/models"),
        (
            "https://h.test?api-version=2",
            "/m/a%3A0?api-version=1&alt=sse",
            "https://h.test/m/a%3A0?alt=sse&api-version=2",
        ),
    ],
)
async def test_paths_join_the_base(base, path, url):
    server = Scripted({})
    await ping(model("custom/x", base_url=base, transport=server), path)
    assert str(server.requests[0].url) == url


def test_the_default_model(monkeypatch):
    for variable in ("HF_TOKEN", "GOOGLE_API_KEY", "AWS_ACCESS_KEY_ID", "VOYAGE_API_KEY", "OLLAMA_API_KEY"):
        monkeypatch.setenv(variable, KEY)
    monkeypatch.setenv("OPENAI_API_KEY", " ")
    assert registry.default_model() == "local"
    monkeypatch.setenv("GROQ_API_KEY", KEY)
    assert model().id == f"groq/{registry.provider('groq').default_model}"
    rig.login("mistral", KEY)
    with pytest.raises(InputError, match="groq, mistral"):
        registry.default_model()
    registry.allow_providers(["mistral"])
    assert model().provider == "mistral"


def test_known_names_complete_to_models():
    names = registry.known_model_names()
    assert {"local", "gpt-4o", "openai/gpt-4o", "ollama/"} <= set(names)
    assert "gemini/claude-opus-4-5" not in names


async def test_a_sibling_shares_the_connection():
    server = Scripted()
    first = model("groq/a", base_url="https://h.test", api_key=KEY, transport=server)
    await first.sibling("b").complete(HI)
    assert (server.bodies[0]["model"], server.header("authorization")) == ("b", [f"Bearer {KEY}"])


async def test_an_added_provider(monkeypatch):
    monkeypatch.setenv("LAB_KEY", KEY)
    registry.add_provider("lab", base_url="https://lab.test/v1", key_env="LAB_KEY", headers={"X-Team": "a"})
    server = Scripted()
    assert (await model("lab/any", transport=server).complete(HI)).text == "Hello"
    assert (server.header("x-team"), server.header("authorization")) == (["a"], [f"Bearer {KEY}"])
    for name, options in [("openai", {}), ("a/b", {}), ("lab", {"key_env": KEY})]:
        with pytest.raises(InputError) as caught:
            registry.add_provider(name, base_url="https://lab.test", **options)
        assert KEY not in str(caught.value)


def test_packages_add_providers_by_entry_point(monkeypatch, tmp_path):
    (tmp_path / "acme_rig.py").write_text("PROVIDER = {'base_url': 'https://acme.test/v1'}")
    (folder := tmp_path / "acme_rig-1.dist-info").mkdir()
    (folder / "METADATA").write_text("Name: acme-rig\nVersion: 1\n")
    (folder / "entry_points.txt").write_text(
        "[rig_nb.providers]\nbad = acme_rig:NONE\nacme = acme_rig:PROVIDER\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    directory.load_plugins.cache_clear()
    model("gpt-4o")
    assert "acme_rig" not in sys.modules
    with pytest.warns(UserWarning, match="bad could not be loaded"):
        assert model("acme/x").endpoint.base_url == "https://acme.test/v1"
    assert "acme" in [provider.name for provider in registry.providers()]


async def test_allow_providers_binds_every_kind_of_request():
    server = Scripted()
    earlier = model("mistral/x", api_key=KEY, transport=server)
    listed = registry.provider("mistral", api_key=KEY, transport=server)
    registry.allow_providers(["ollama"])
    for request in (earlier.complete(HI), earlier.responds(), embedded(earlier, ["a"]), listed.list_models()):
        with pytest.raises(InputError, match="only ollama"):
            await request
    assert not server.requests
    registry.allow_providers("ollama, Mistral")
    assert (await earlier.complete(HI)).text == "Hello"
