import asyncio
import base64
import json
import pickle
import sys
import traceback

import httpx
import pytest
from support.endpoints import ANSWER, HI, KEY, Scripted, ping, refusal

import rig_nb as rig
from rig_nb_providers import registry
from rig_nb_providers.registry import model
from rig_nb_providers.types.errors import InputError, ProviderError

BEARER = f"Bearer {KEY}"


async def failure(awaitable):
    with pytest.raises(ProviderError) as caught:
        await awaitable
    return caught.value


def everything_in(error):
    return "".join(traceback.format_exception(error)) + repr(error) + repr(pickle.dumps(error))


async def test_a_missing_key_fails_at_the_first_call_and_can_be_given_later(monkeypatch):
    server = Scripted()
    groq = model("groq/x", transport=server)
    error = await failure(groq.complete(HI))
    assert (error.category, server.requests) == ("missing_key", [])
    assert "GROQ_API_KEY" in str(error) and "%rig login groq" in str(error)
    monkeypatch.setenv("GROQ_API_KEY", KEY)
    await groq.complete(HI)
    rig.login("groq", "another-key")
    await groq.complete(HI)
    assert server.header("authorization") == [BEARER, "Bearer another-key"]
    assert model("groq/x").identity == groq.identity
    monkeypatch.delenv("GROQ_API_KEY")
    rig.logout("groq")
    assert (await failure(groq.complete(HI))).category == "missing_key"


@pytest.mark.parametrize(
    ("name", "variable"), [("azure", "AZURE_OPENAI_ENDPOINT"), ("vertexai", "GOOGLE_CLOUD_PROJECT")]
)
async def test_a_missing_url_names_its_variable(name, variable):
    assert variable in str(await failure(ping(model(f"{name}/x", api_key=KEY, transport=Scripted()))))


@pytest.mark.parametrize("pasted", [f" {KEY}\n", f'"{KEY}"', f"\ufeff‘{KEY}’\u00a0", BEARER])
async def test_pasted_keys_work(monkeypatch, pasted):
    server = Scripted()
    monkeypatch.setenv("GROQ_API_KEY", pasted)
    await model("groq/x", transport=server).complete(HI)
    await model("groq/x", api_key=pasted, transport=server).complete(HI)
    assert server.header("authorization") == [BEARER, BEARER]


async def test_a_key_that_no_header_can_carry_is_not_shown():
    error = await failure(model("groq/x", api_key=f"{KEY}\nmore", transport=Scripted()).complete(HI))
    assert error.category == "bad_key" and KEY not in everything_in(error)
    for arguments in [("groq", f"{KEY}…"), (KEY, "groq")]:
        with pytest.raises(InputError) as caught:
            rig.login(*arguments)
        assert KEY not in str(caught.value)


@pytest.mark.parametrize("name", ["groq", "bedrock", "azure", "vertexai"])
async def test_an_explicit_url_gets_no_stored_key(monkeypatch, name):
    rig.login(name, KEY)
    monkeypatch.setenv("GROQ_API_KEY", KEY)
    server = Scripted(refusal(401, "Who are you?"))
    error = await failure(ping(model(f"{name}/x", base_url="https://other.test", transport=server)))
    assert len(server.requests) == 1 and KEY not in str(server.requests[0].headers.raw)
    assert error.category == "missing_key" and "api_key=" in str(error)


async def test_a_key_set_for_a_new_url_does_not_go_to_the_old_one(monkeypatch):
    server = Scripted()
    monkeypatch.setenv("GROQ_BASE_URL", "https://old.test")
    old = model("groq/x", transport=server)
    monkeypatch.delenv("GROQ_BASE_URL")
    monkeypatch.setenv("GROQ_API_KEY", KEY)
    assert (await failure(old.complete(HI))).category == "missing_key"


@pytest.mark.parametrize(
    ("name", "options", "header", "value"),
    [
        ("anthropic", {}, "x-api-key", KEY),
        ("gemini", {}, "x-goog-api-key", KEY),
        ("custom", {"protocol": "anthropic"}, "x-api-key", KEY),
        ("custom", {"protocol": "gemini"}, "x-goog-api-key", KEY),
        ("azure", {}, "api-key", KEY),
        ("azure", {"api_key": lambda: KEY}, "authorization", BEARER),
        ("azure", {"api_key": "eyJ0.eyJ1.c2ln"}, "authorization", "Bearer eyJ0.eyJ1.c2ln"),
        ("bedrock", {}, "authorization", BEARER),
        ("vertexai", {}, "authorization", BEARER),
        ("vertexai", {"api_key": "AIzaDummy"}, "x-goog-api-key", "AIzaDummy"),
    ],
)
async def test_each_provider_gets_its_header(name, options, header, value):
    server = Scripted({})
    await ping(model(f"{name}/x", base_url="https://h.test", transport=server, **{"api_key": KEY, **options}))
    sent = server.requests[0].headers
    assert {name: sent[name] for name in sent if "key" in name or "auth" in name} == {header: value}


async def test_chatgpt_is_told_the_account():
    claims = json.dumps({"https://api.openai.com/auth": {"chatgpt_account_id": "acct-1"}}).encode()
    server = Scripted({})
    token = f"e30.{base64.urlsafe_b64encode(claims).decode().rstrip('=')}.c2ln"
    await ping(model("chatgpt/x", api_key=token, transport=server))
    assert server.header("chatgpt-account-id") == ["acct-1"]


async def test_credentials_in_a_url_are_sent_and_never_shown():
    server = Scripted(
        lambda request: httpx.Response(400, text=f"{request.url} {request.headers.raw} hunter2!")
    )
    url = f"https://me:hunter2!@h.test/v1?key={KEY}&region=eu"
    m = model("custom/x", base_url=url, headers={"X-Gateway-Token": "gw-0123456789"}, transport=server)
    shown = everything_in(await failure(m.complete(HI))) + f"{m!r} {m.endpoint!r} {m.identity}"
    basic = base64.b64encode(b"me:hunter2!").decode()
    assert (server.header("authorization"), server.requests[0].url.params["key"]) == ([f"Basic {basic}"], KEY)
    assert not [secret for secret in (KEY, "hunter2", basic, "gw-0123456789") if secret in shown]


def test_identity_follows_settings_and_not_credentials():
    def identity(query="", **headers):
        return model("custom/x", base_url=f"https://h.test/v1?{query}", headers=headers).identity

    assert identity() == identity("api_key=a") == identity(authorization="b")
    assert len({identity(), identity("route=a"), identity("route=b"), identity(route="c")}) == 4


@pytest.mark.parametrize("padding", range(360, 405, 4))
async def test_an_echoed_key_is_hidden_wherever_the_message_is_cut(padding):
    server = Scripted(refusal(400, f"{'x' * padding} {KEY} is not welcome"))
    error = await failure(model("groq/x", api_key=KEY, transport=server).complete(HI))
    assert KEY[:6] not in everything_in(error) and "[hidden] is not welcome" in error.provider_message


@pytest.mark.parametrize("last", [{"error": {"message": f"bad {KEY}"}}, {"choices": KEY}])
async def test_a_key_echoed_inside_a_stream_is_hidden(last):
    events = [{"choices": [{"index": 0, "delta": {"content": "He"}}]}, last]
    body = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
    server = Scripted(httpx.Response(200, text=body, headers={"content-type": "text/event-stream"}))
    with pytest.raises(ProviderError) as caught:
        async for _ in model("groq/x", api_key=KEY, transport=server, max_retries=0).stream(HI):
            pass
    assert KEY not in everything_in(caught.value) and caught.value.partial.text == "He"


async def test_a_key_that_the_server_cut_short_is_hidden():
    server = Scripted(refusal(400, f"Bad header {KEY[:-3]}..."))
    assert KEY[:12] not in everything_in(
        await failure(model("groq/x", api_key=KEY, transport=server).complete(HI))
    )


async def test_a_placeholder_key_does_not_mangle_messages():
    server = Scripted(refusal(404, "model test not found"))
    error = await failure(model("groq/x", api_key="test", transport=server).complete(HI))
    assert error.provider_message == "model test not found"


async def test_a_refused_key_says_where_it_came_from_and_is_read_again(monkeypatch):
    monkeypatch.setenv("GROQ_API_KEY", "stale-key")
    server = Scripted(
        lambda sent: ANSWER if sent.headers["authorization"] == BEARER else refusal(401, "No")(sent)
    )
    groq = model("groq/x", transport=server)
    error = await failure(groq.complete(HI))
    assert (error.category, len(server.requests)) == ("bad_key", 1) and "GROQ_API_KEY" in str(error)
    monkeypatch.setenv("GROQ_API_KEY", KEY)
    assert (await groq.complete(HI)).text == "Hello"


@pytest.mark.parametrize("asynchronous", [False, True])
async def test_an_expired_token_is_asked_for_again(asynchronous):
    tokens = iter(["token-1", "token-2", "token-3"])

    async def next_token():
        return next(tokens)

    server = Scripted(refusal(401, "expired"), ANSWER)
    m = model(
        "groq/x", api_key=next_token if asynchronous else tokens.__next__, transport=server, max_retries=0
    )
    await m.complete(HI)
    await m.complete(HI)
    assert server.header("authorization") == ["Bearer token-1", "Bearer token-2", "Bearer token-3"]


async def test_requests_at_once_share_a_call_of_the_token_function():
    calls = []
    m = model("groq/x", api_key=lambda: calls.append(1) or KEY, transport=Scripted())
    await asyncio.gather(*(m.complete(HI) for _ in range(10)))
    assert len(calls) == 1


@pytest.mark.parametrize("function", [lambda: 1 / 0, lambda: None])
async def test_a_broken_token_function_is_a_bad_key(function):
    error = await failure(model("groq/x", api_key=function, transport=Scripted()).complete(HI))
    assert error.category == "bad_key" and "api_key function" in str(error)


async def test_bedrock_is_signed_by_botocore(monkeypatch):
    auth = pytest.importorskip("botocore.auth")
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    dummy = {
        "AWS_ACCESS_KEY_ID": "AKIDUMMY",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_SESSION_TOKEN": "session-1",
    }
    for variable, value in {**dummy, "AWS_REGION": "eu-west-1"}.items():
        monkeypatch.setenv(variable, value)
    server = Scripted({})
    await ping(model("bedrock/x", transport=server), "/model/a%3A0/converse")
    (sent,) = server.requests
    signed = {name: value for name, value in sent.headers.items() if name.startswith("x-amz")}
    received = AWSRequest("POST", str(sent.url), signed, sent.content)
    received.context["timestamp"] = signed["x-amz-date"]
    signer = auth.SigV4Auth(Credentials(*dummy.values()), "bedrock", "eu-west-1")
    expected = signer.signature(signer.string_to_sign(received, signer.canonical_request(received)), received)
    assert sent.headers["authorization"].endswith(f"Signature={expected}")
    assert signed["x-amz-security-token"] == "session-1"


async def test_vertex_takes_its_token_from_google_auth(monkeypatch):
    credentials = pytest.importorskip("google.oauth2.credentials").Credentials(
        "ya29.dummy", quota_project_id="q"
    )
    monkeypatch.setattr("google.auth.default", lambda scopes: (credentials, None))
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "p")
    server = Scripted({})
    await ping(model("vertexai/x", transport=server))
    assert (server.header("authorization"), server.header("x-goog-user-project")) == (
        ["Bearer ya29.dummy"],
        ["q"],
    )


async def test_without_its_library_a_cloud_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "botocore.auth", None)
    server = Scripted({})
    bedrock = model("bedrock/x", transport=server)
    error = await failure(ping(bedrock))
    assert error.category == "missing_key"
    assert "rig-nb[bedrock]" in str(error) and "AWS_BEARER_TOKEN_BEDROCK" in str(error)
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", KEY)
    await ping(bedrock)
    assert server.header("authorization") == [BEARER]


def test_is_authenticated_asks_no_library(monkeypatch):
    for module in ("botocore.session", "google.auth"):
        monkeypatch.setitem(sys.modules, module, None)
    keyed = [provider.name for provider in registry.providers() if provider.spec.needs_key]
    assert not [name for name in keyed if registry.provider(name).is_authenticated]
    monkeypatch.setenv("AWS_PROFILE", "dummy")
    rig.login("groq", KEY)
    assert [name for name in keyed if registry.provider(name).is_authenticated] == ["bedrock", "groq"]
    assert not registry.provider("groq", base_url="https://other.test").is_authenticated
