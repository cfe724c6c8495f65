"""Signing in to OpenRouter, ChatGPT and Copilot, always under rig-nb's own name, and keeping tokens fresh."""

from __future__ import annotations

import json
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from secrets import token_urlsafe
from time import monotonic, sleep, time
from typing import Any
from uuid import uuid4

from yarl import URL

from ..types.advice import command
from ..types.errors import InputError, ProviderError
from ..types.spec import ProviderSpec
from . import oauth, saved, scrubber
from .login import Login, claims_of, process_lock
from .oauth import Answer, Redirect, User

OPENROUTER = "https://openrouter.ai"
OPENAI_AUTH = "https://auth.openai.com"
OPENAI_API = "https://api.openai.com/v1"
GITHUB = "https://github.com"
GITHUB_API = "https://api.github.com"

_APPLICATION = "rig-nb"
_CHATGPT_PORT = 1455
_PLAN_SCOPE = "chatgpt.tokens.use.direct"
_REGISTRATION = ".chatgpt.json"
_DEFAULT_LIFETIME = 3600


def openrouter(user: User) -> Login:
    """PKCE with no registration, which ends in an ordinary API key."""
    verifier, challenge = oauth.pkce_pair()
    path = f"/callback/{token_urlsafe(12)}"
    with Redirect(0, lambda returned, _: returned.endswith(path)) as redirect:
        query = {"callback_url": f"http://localhost:{redirect.port}{path}", **challenge}
        returned = redirect.wait(user, "OpenRouter", str(URL(f"{OPENROUTER}/auth").with_query(query)))
    if isinstance(returned, str):
        return Login(key=returned)
    body = {"code": returned["code"], "code_verifier": verifier, "code_challenge_method": "S256"}
    answer = oauth.request(f"{OPENROUTER}/api/v1/auth/keys", body=body)
    return Login(key=answer.require("key", "Signing in to OpenRouter"))


def chatgpt(user: User) -> Login:
    """OpenAI's route for open-source applications. The first sign-in registers a client, which later ones use."""
    registration = _registration()
    verifier, challenge = oauth.pkce_pair()
    state, nonce = token_urlsafe(24), token_urlsafe(24)
    with Redirect(_CHATGPT_PORT, lambda _, query: query.get("state") == state) as redirect:
        shared = {"redirect_uri": f"http://127.0.0.1:{redirect.port}/auth/callback", "resource": OPENAI_API}
        query = {
            "response_type": "code",
            "client_id": "dynamic_agent_client",
            "scope": f"openid profile email offline_access resource.invoke {_PLAN_SCOPE}",
            "state": state,
            "nonce": nonce,
            **({} if "client_id" in registration else {"agent_name_hint": _APPLICATION}),
            **registration,
            **shared,
            **challenge,
        }
        link = URL(f"{OPENAI_AUTH}/api/accounts/authorize").with_query(query)
        returned = redirect.wait(user, "ChatGPT", str(link))
    if isinstance(returned, str):
        return Login(key=returned)
    if not (client_id := returned.get("client_id") or registration.get("client_id")):
        raise ProviderError("bad_key", "Signing in to ChatGPT failed: it registered no client. Try again.")
    form = {"grant_type": "authorization_code", "code": returned["code"], "code_verifier": verifier, **shared}
    answer = oauth.request(f"{OPENAI_AUTH}/api/accounts/oauth/token", form={"client_id": client_id, **form})
    what = "Signing in to ChatGPT"
    # The ID token came straight from its issuer over TLS, which OpenID Connect accepts in place of its signature.
    claims = claims_of(answer.require("id_token", what))
    audience = claims.get("aud")
    is_ours = client_id in (audience if isinstance(audience, list) else [audience])
    if not (is_ours and claims.get("nonce") == nonce and claims.get("iss") == OPENAI_AUTH):
        raise ProviderError("bad_key", f"{what} failed: the answer was meant for another sign-in.")
    _keep_registration({**registration, "client_id": client_id})
    if _PLAN_SCOPE not in str(answer.fields.get("scope", returned.get("scope", _PLAN_SCOPE))).split():
        raise ProviderError(
            "bad_key", f"{what} did not allow rig-nb to use your plan. Sign in again to allow it."
        )
    login = Login(key=answer.require("refresh_token", what), client_id=client_id)
    _take_chatgpt_token(login, answer, what)
    return login


def _refresh_chatgpt(login: Login) -> None:
    form = {"grant_type": "refresh_token", "refresh_token": login.key, "resource": OPENAI_API}
    answer = oauth.request(
        f"{OPENAI_AUTH}/api/accounts/oauth/token", form={"client_id": login.client_id, **form}
    )
    _take_chatgpt_token(login, answer, "Renewing the sign-in to ChatGPT")


def _take_chatgpt_token(login: Login, answer: Answer, what: str) -> None:
    login.token, login.base_url = answer.require("access_token", what), OPENAI_API
    login.key = answer.fields.get("refresh_token") or login.key
    login.expires = time() + _seconds(answer.fields.get("expires_in"), _DEFAULT_LIFETIME)


def _registration() -> dict[str, str]:
    """This machine's id at OpenAI and, after a first sign-in, its client's. Neither is secret."""
    with suppress(OSError, ValueError):
        kept = json.loads(Path(saved.path_of(_REGISTRATION)).read_bytes())
        if isinstance(kept, dict) and "ext_agent_host_id" in kept:
            return {name: str(kept[name]) for name in ("ext_agent_host_id", "client_id") if name in kept}
    return _keep_registration({"ext_agent_host_id": uuid4().urn})


def _keep_registration(registration: dict[str, str]) -> dict[str, str]:
    path = Path(saved.path_of(_REGISTRATION))
    with suppress(OSError):  # without the file, the next sign-in registers again
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(registration), encoding="utf-8")
    return registration


def copilot(user: User, client_id: str) -> Login:
    """GitHub's device flow, with the OAuth application of the user or their organisation."""
    what = "Signing in to GitHub"
    device = oauth.request(f"{GITHUB}/login/device/code", form={"client_id": client_id, "scope": "read:user"})
    form = {
        "client_id": client_id,
        "device_code": device.require("device_code", f"{what} with that client id"),
        "grant_type": "urn:ietf:params:oauth:grant-type:device_code",
    }
    link, code = (oauth.printable(device.require(name, what)) for name in ("verification_uri", "user_code"))
    user.tell(f"To sign in to Copilot, open {link} and enter the code {code}")
    interval = _seconds(device.fields.get("interval"), 5)
    deadline = monotonic() + _seconds(device.fields.get("expires_in"), 900)
    while monotonic() < deadline:
        sleep(interval)
        answer = oauth.request(f"{GITHUB}/login/oauth/access_token", form=form)
        if answer.fields.get("error") == "slow_down":
            interval = _seconds(answer.fields.get("interval"), interval + 5)
        elif answer.fields.get("error") != "authorization_pending" and answer.status < 500:
            github_token = answer.require("access_token", what)
            login = Login(key=answer.fields.get("refresh_token") or github_token, client_id=client_id)
            _trade_for_copilot(login, github_token)
            return login
    raise ProviderError("missing_key", f"{what} failed: the code expired before it was entered.")


def _refresh_copilot(login: Login) -> None:
    github_token = login.key
    if login.key.startswith("ghr_"):  # a GitHub App's tokens expire, where an OAuth app's do not
        form = {"client_id": login.client_id, "grant_type": "refresh_token", "refresh_token": login.key}
        answer = oauth.request(f"{GITHUB}/login/oauth/access_token", form=form)
        github_token = answer.require("access_token", "Renewing the sign-in to GitHub")
        login.key = answer.fields.get("refresh_token") or login.key
    _trade_for_copilot(login, github_token)


def _trade_for_copilot(login: Login, github_token: str) -> None:
    scrubber.remember(github_token, expires=github_token != login.key)
    url, headers = f"{GITHUB_API}/copilot_internal/v2/token", {"authorization": f"token {github_token}"}
    answer = oauth.request(url, headers=headers)
    if (
        answer.status == 404
    ):  # GitHub has no trade for this application, so Copilot judges GitHub's token itself
        login.token, login.expires = github_token, time() + _DEFAULT_LIFETIME
        return
    login.token = answer.require("token", "Getting a token for Copilot")
    login.expires = _seconds(answer.fields.get("expires_at"), time() + _DEFAULT_LIFETIME)
    endpoints = answer.fields.get("endpoints")
    login.base_url = str(endpoints.get("api") or "").rstrip("/") if isinstance(endpoints, dict) else ""


def _seconds(value: Any, default: float) -> float:
    return float(value) if isinstance(value, int | float) and 0 <= value < 1e11 else default


_REFRESH: dict[str, Callable[[Login], None]] = {"chatgpt": _refresh_chatgpt, "copilot": _refresh_copilot}


def refresh(spec: ProviderSpec, login: Login) -> None:
    """Give a sign-in a fresh token. Blocks.

    A refresh token works once, and a second use may end the sign-in. So one thread of one process refreshes,
    and the others take what it saved.
    """
    try:
        with process_lock():
            if login.is_fresh:
                return
            if login.is_saved:
                with saved.locked(spec):
                    _refresh_saved(spec, login)
            elif login.process == os.getpid():
                _REFRESH[spec.name](login)
            else:
                raise InputError("Only a saved sign-in can be renewed in another process.")
    except InputError as error:
        raise ProviderError("missing_key", f"The sign-in to {spec.name} cannot be renewed. {error}") from None
    except ProviderError as error:
        if error.category == "bad_key":
            error.args = (f"{error}\nSign in again with {command('login', spec.name)}.",)
        raise
    finally:
        scrubber.remember(login.key, expires=True)


def _refresh_saved(spec: ProviderSpec, login: Login) -> None:
    record = saved.read(spec)
    if record is None or not record[1].client_id:
        raise InputError(f"It was ended elsewhere. Sign in again with {command('login', spec.name)}.")
    stale_token = login.token
    login.take_over(record[1])
    if login.is_fresh and login.token != stale_token:
        return
    login.expires = 0
    try:
        _REFRESH[spec.name](login)
    finally:  # the refresh token may have changed even if a later step failed
        try:
            saved.save(spec, login)
        except InputError as error:
            login.is_saved, login.process = False, os.getpid()
            logging.getLogger("rig_nb").warning("The sign-in to %s is no longer saved. %s", spec.name, error)


def sign_out(spec: ProviderSpec, logins: list[Login]) -> bool:
    """End these sign-ins at the provider, where it lets an application do so. Says whether all were ended."""
    if spec.name != "chatgpt":
        return not logins
    if os.path.exists(
        saved.path_of(_REGISTRATION)
    ):  # a client belongs to one account, and the next may differ
        _keep_registration({"ext_agent_host_id": _registration()["ext_agent_host_id"]})
    ended = True
    for key, client_id in {login.key: login.client_id for login in logins}.items():
        form = {"client_id": client_id, "token": key, "token_type_hint": "refresh_token"}
        try:
            ended &= oauth.request(f"{OPENAI_AUTH}/api/accounts/oauth/revoke", form=form).status < 300
        except ProviderError:
            ended = False
    return ended
