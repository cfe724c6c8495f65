"""Saved logins and sign-ins. Requests to models go to a scripted transport, and the rest to loopback."""

import asyncio
import getpass
import re
import subprocess
import sys
from pathlib import Path

import httpx
import keyring
import pytest
from keyring.backends import fail
from support.endpoints import KEY, Scripted, ping, refusal
from support.keyrings import FileKeyring
from support.sign_in import OPENROUTER_KEY, Authority

import rig_nb as rig
from rig_nb.api.login import login, logout
from rig_nb_providers import registry
from rig_nb_providers.auth import api_keys, saved, scrubber, sign_in

TESTS = str(Path(__file__).parents[1])


@pytest.fixture(autouse=True)
def ring(monkeypatch, tmp_path):
    monkeypatch.setenv("TEST_KEYRING", str(tmp_path / "keyring.json"))
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "support.keyrings.FileKeyring")
    monkeypatch.setenv("PYTHON_KEYRING_PATH", TESTS)
    monkeypatch.delenv("COPILOT_CLIENT_ID", raising=False)
    ring = FileKeyring()
    monkeypatch.setattr(keyring, "get_keyring", lambda: ring)
    return ring


@pytest.fixture(autouse=True)
def authority(monkeypatch):
    authority = Authority()
    for name in ("OPENROUTER", "OPENAI_AUTH", "GITHUB", "GITHUB_API"):
        monkeypatch.setattr(sign_in, name, authority.url)
    monkeypatch.setattr(sign_in, "_CHATGPT_PORT", 0)
    yield authority
    authority.close()


@pytest.fixture
def user(monkeypatch, capsys, authority):
    """Takes what the user does at each question: a function from the browser's last address to what is typed."""

    def does(*steps):
        steps, addresses = list(steps), []

        def answer(_):
            addresses.extend(map(authority.approve, re.findall(r"http\S+\?\S+", capsys.readouterr().out)))
            return steps.pop(0)(addresses[-1] if addresses else None)

        monkeypatch.setattr(getpass, "getpass", answer)

    return does


def visits(address):
    httpx.get(address, trust_env=False).raise_for_status()
    return ""


def pastes(address):
    return f" {address}\n"


def restart():
    api_keys.logins.clear()
    saved._read.clear()


async def sent_by(provider, *replies):
    server = Scripted(*replies, {})
    await ping(registry.model(f"{provider}/x", transport=server))
    return server.requests[-1]


def in_another_process(code):
    start = f"import sys; sys.path.append({TESTS!r}); import asyncio; from support.endpoints import *\n"
    return subprocess.Popen([sys.executable, "-c", start + code], stdout=subprocess.PIPE, text=True)


async def test_a_saved_key_outlasts_the_kernel_until_logout(ring, tmp_path):
    login("groq", KEY, save=True)
    restart()
    assert rig.model().provider == "groq"
    server = Scripted({})
    groq = registry.model("groq/x", transport=server)
    await ping(groq)
    assert server.header("authorization") == [f"Bearer {KEY}"]
    assert not [
        path
        for path in (tmp_path / "home").rglob("*")
        if path.is_file() and KEY.encode() in path.read_bytes()
    ]
    logout("groq")
    assert ring.entries == {} and registry.default_model() == "local"
    with pytest.raises(rig.ProviderError, match="no key"):
        await ping(groq)


async def test_a_login_comes_before_a_variable_and_that_before_the_keyring(monkeypatch):
    login("groq", "saved-key", save=True)
    restart()
    monkeypatch.setenv("GROQ_API_KEY", "variable-key")
    assert (await sent_by("groq")).headers["authorization"] == "Bearer variable-key"
    login("groq", "login-key")
    assert (await sent_by("groq")).headers["authorization"] == "Bearer login-key"


async def test_a_saved_key_goes_only_to_the_server_that_it_was_saved_for(monkeypatch):
    login("groq", KEY, save=True)
    restart()
    monkeypatch.setenv("GROQ_BASE_URL", "https://gateway.test/v1")
    with pytest.raises(rig.ProviderError, match="another URL"):
        await sent_by("groq")


def test_a_cell_that_saves_asks_only_once(user):
    user(lambda _: KEY)
    login("groq", save=True)
    restart()
    login("groq", save=True)
    assert api_keys.logins["groq"].key == KEY


def test_an_empty_answer_changes_nothing(user):
    login("groq", KEY)
    user(lambda _: " ")
    with pytest.raises(rig.InputError, match="nothing has changed"):
        login("groq")
    assert api_keys.logins["groq"].key == KEY


def test_without_a_keyring_the_error_says_what_to_do(monkeypatch, user):
    monkeypatch.setattr(keyring, "get_keyring", fail.Keyring)
    user()
    with pytest.raises(rig.InputError, match="set GROQ_API_KEY"):
        login("groq", save=True)
    with pytest.raises(rig.InputError, match="holds in this kernel, but is not saved"):
        login("groq", KEY, save=True)
    assert rig.provider("groq").is_authenticated


def test_a_keyring_of_plain_files_is_not_used(ring):
    ring.priority = 0.5
    with pytest.raises(rig.InputError, match="no keyring"):
        login("groq", KEY, save=True)
    assert ring.entries == {}


async def test_a_locked_keyring_is_named_and_read_once_it_opens(tmp_path):
    login("groq", KEY, save=True)
    restart()
    (tmp_path / "keyring.locked").touch()
    with pytest.raises(rig.ProviderError, match="keyring is locked"):
        await sent_by("groq")
    (tmp_path / "keyring.locked").unlink()
    assert KEY in (await sent_by("groq")).headers["authorization"]


def test_the_keyring_is_not_imported_unless_a_login_was_saved():
    code = (
        "import rig_nb as rig; [p.is_authenticated for p in rig.providers()]; print('keyring' in sys.modules)"
    )
    assert in_another_process(code).communicate()[0] == "False\n"


@pytest.mark.parametrize("returns", [visits, pastes, lambda address: address.removeprefix("http://")])
async def test_openrouter_gives_a_key(user, returns):
    user(returns)
    login("openrouter")
    assert (await sent_by("openrouter")).headers["authorization"] == f"Bearer {OPENROUTER_KEY}"


@pytest.mark.parametrize("provider", ["openrouter", "chatgpt", "copilot"])
async def test_a_key_can_be_pasted_in_place_of_a_sign_in(user, authority, provider):
    user(lambda _: KEY)
    login(provider)
    assert (await sent_by(provider)).headers["authorization"] == f"Bearer {KEY}" and not authority.seen


@pytest.mark.parametrize("returns", [visits, pastes])
async def test_chatgpt_registers_once_and_its_token_goes_to_the_public_api(user, authority, returns):
    identity = rig.model("chatgpt/x").identity
    user(returns, returns)
    login("chatgpt")
    first = authority.asked
    assert (first["client_id"], first["agent_name_hint"]) == ("dynamic_agent_client", "rig-nb")
    sent = await sent_by("chatgpt")
    assert (sent.url, sent.headers["authorization"]) == (
        "https://api.openai.com/v1/ping",
        "Bearer access-token-1",
    )
    assert scrubber.scrub("access-token-1 refresh-token-1") == "[hidden] [hidden]"
    assert rig.model("chatgpt/x").identity == identity
    login("chatgpt")
    assert authority.asked["client_id"] == "oaiapp_1"
    assert authority.asked["ext_agent_host_id"] == first["ext_agent_host_id"]


def test_a_slip_can_be_put_right_and_another_sign_ins_address_is_not_taken(user, authority):
    user(
        lambda _: "", lambda address: address.replace("state=", "state=x").replace("code-1", "theirs"), pastes
    )
    login("chatgpt")
    assert [fields["code"] for fields in authority.sent_to("/token")] == ["code-1"]


@pytest.mark.parametrize(
    ("change", "words"),
    [({"claims": {"nonce": "old"}}, "another sign-in"), ({"scope": "openid email"}, "use your plan")],
)
def test_a_sign_in_that_cannot_be_used_is_not_kept(user, authority, change, words):
    vars(authority).update(change)
    user(pastes)
    with pytest.raises(rig.ProviderError, match=words):
        login("chatgpt", save=True)
    assert not rig.provider("chatgpt").is_authenticated


def test_declining_is_reported(user):
    user(lambda address: address.replace("code=code-1", "error=access_denied"))
    with pytest.raises(rig.ProviderError, match="access_denied"):
        login("chatgpt")


@pytest.mark.parametrize("save", [False, True])
async def test_an_expired_or_refused_token_is_refreshed_once(user, authority, save):
    user(pastes)
    login("chatgpt", save=save)
    api_keys.logins["chatgpt"].expires = 0
    sent = await asyncio.gather(*(sent_by("chatgpt") for _ in range(10)))
    assert {request.headers["authorization"] for request in sent} == {"Bearer access-token-2"}
    if save:
        restart()
    assert (await sent_by("chatgpt", refusal(401, "Expired"))).headers[
        "authorization"
    ] == "Bearer access-token-3"
    authority.refresh_tokens.clear()
    with pytest.raises(rig.ProviderError, match="Sign in again with `%rig login chatgpt`"):
        await sent_by("chatgpt", refusal(401, "Expired"))


def test_kernels_share_one_refresh(user, authority):
    user(pastes)
    login("chatgpt", save=True)
    expired = api_keys.logins["chatgpt"]
    expired.expires = 0
    saved.save(rig.provider("chatgpt").spec, expired)
    code = f"""
from rig_nb_providers import registry
from rig_nb_providers.auth import sign_in
sign_in.OPENAI_AUTH, server = {authority.url!r}, Scripted({{}})
asyncio.run(ping(registry.model("chatgpt/x", transport=server)))
print(*server.header("authorization"))
"""
    kernels = [in_another_process(code) for _ in range(3)]
    assert [kernel.communicate()[0] for kernel in kernels] == ["Bearer access-token-2\n"] * 3


def test_logout_ends_the_sign_in_at_chatgpt(user, authority, ring):
    user(pastes, pastes)
    login("chatgpt", save=True)
    restart()
    logout("chatgpt")
    assert (authority.refresh_tokens, ring.entries) == (set(), {})
    login("chatgpt")
    assert authority.asked["client_id"] == "dynamic_agent_client"


async def test_copilot_uses_the_users_client_and_our_own_name(authority, capsys):
    login("copilot", client_id="our-app")
    assert "WDJB-MJHT" in capsys.readouterr().out
    first = await sent_by("copilot")
    api_keys.logins["copilot"].expires = 0
    second = await sent_by("copilot")
    assert first.url == second.url == "https://business.copilot.test/ping"
    assert "tid=copilot" in first.headers["authorization"] != second.headers["authorization"]
    assert first.headers["editor-version"].startswith("rig-nb/")
    assert "vscode" not in f"{first.headers.raw} {authority.seen}".lower()
    logout("copilot")
    assert "github.com/settings/applications" in capsys.readouterr().err


async def test_copilot_with_a_github_app_and_no_trade(authority, monkeypatch):
    authority.github_tokens = {"access_token": "ghu_first0001", "refresh_token": "ghr_first0001"}
    authority.trades, authority.refresh_tokens = False, {"ghr_first0001"}
    monkeypatch.setenv("COPILOT_CLIENT_ID", "our-app")
    login("copilot", save=True)
    authority.github_tokens = {"access_token": "ghu_second002", "refresh_token": "ghr_second002"}
    sent = await sent_by("copilot", refusal(401, "Expired"))
    assert (sent.url.host, sent.headers["authorization"]) == ("api.githubcopilot.com", "Bearer ghu_second002")
    restart()
    assert api_keys.find(rig.provider("copilot").spec)[0] == "ghr_second002"


def test_a_wrong_client_id_and_a_forbidden_provider_are_named(authority):
    with pytest.raises(rig.ProviderError, match="with that client id failed"):
        login("copilot", client_id="typo")
    registry.allow_providers(["local"])
    with pytest.raises(rig.InputError, match="allow_providers"):
        login("copilot", client_id="our-app")
    assert len(authority.seen) == 1
