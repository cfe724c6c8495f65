"""The headers that prove who is calling: from a given key, a stored key, or a function that gives tokens."""

from __future__ import annotations

import asyncio
import inspect
import os
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from functools import cache, partial
from typing import Any

from yarl import URL

from ..types.advice import command
from ..types.errors import InputError, ProviderError
from ..types.spec import ProviderSpec
from . import api_keys, saved, scrubber
from .login import Login, claims_of

type Headers = dict[str, str]
type ApiKey = str | Callable[[], str] | Callable[[], Awaitable[str]]
type Recipe = Callable[[ProviderSpec, str], "Credentials"]


class Credentials:
    """A key that the caller gave, or none.

    `origin` says where it came from, for errors. `account` tells one key from another, for pacing.
    `base_url` is set by a sign-in whose tokens are for another URL than the provider's usual one.
    """

    origin = "api_key="
    base_url = ""
    _call: asyncio.Task[Any] | None = None
    _key: str
    _headers: Headers | None

    def __init__(self, spec: ProviderSpec, protocol: str, key: str = "") -> None:
        self.spec, self._protocol = spec, protocol
        self._use(key)

    def current(self) -> Headers | None:
        """The headers, as the same object while they hold; or None when `fetch` must give them."""
        if self._headers is None:
            self._headers = self._carrying(self._key) if self._key else {}
        return self._headers

    async def fetch(self, method: str, url: URL, body: bytes | None) -> Headers:
        return self.current() or {}

    def renew(self, refused: Headers | None = None) -> None:
        """Forget the last headers, if others can be had. `refused` are those that the provider did not accept."""

    def remedy(self) -> str:
        return f"A model with its own base_url gets no stored key: pass api_key= for {self.spec.name}."

    def recipe(self) -> Recipe | None:
        """How another process makes these credentials, with no key in it; or None if it cannot."""
        if not self._key:
            return Credentials
        variable = next(
            (name for name, value in os.environ.items() if api_keys.cleaned(value) == self._key), None
        )
        return partial(_from_variable, variable) if variable else None

    async def _shared[T](self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """The result of some work, which is done once for all the requests that wait at the same time."""
        call = self._call
        if call is None or call.done() or call.get_loop() is not asyncio.get_running_loop():
            call = self._call = asyncio.create_task(work())
            # Its error counts as seen even if every request that waited for it was cancelled.
            call.add_done_callback(lambda task: task.cancelled() or task.exception())
        result: T = await asyncio.shield(call)
        return result

    def _use(self, key: str) -> None:
        self._key = api_keys.cleaned(key)
        self._headers = None
        self.account = hash(self._key)
        scrubber.remember(self._key)

    def _carrying(self, key: object, token: bool = False) -> Headers:
        try:
            key = api_keys.checked(key, self.origin, expires=token or bool(self.base_url))
        except InputError as error:
            raise ProviderError("bad_key", str(error)) from None
        auth = self.spec.auth
        if auth == "azure" and not (token or key.startswith("eyJ") or self.origin.endswith("_TOKEN")):
            return {"api-key": key}
        if auth == "google":
            api_key = key.startswith(("AIza", "AQ."))
            return {"x-goog-api-key": key} if api_key else {"authorization": f"Bearer {key}"}
        if self._protocol == "gemini" or (auth == "x-goog-api-key" and self._protocol == self.spec.protocol):
            return {"x-goog-api-key": key}
        if auth == "x-api-key" or (self._protocol == "anthropic" and auth == "bearer"):
            return {"x-api-key": key}
        headers = {"authorization": f"Bearer {key}"}
        if self.spec.name == "copilot":  # it refuses a request that does not say which program is asking
            headers["editor-version"] = f"rig-nb/{_version()}"
        return headers | _account(key) if self.spec.name == "chatgpt" and not self.base_url else headers


class StoredKey(Credentials):
    """A login's key or token, or the provider's variable. It is looked for again while missing and once refused.

    `at_home` says whether the endpoint is still the provider's URL: a key for a newer one must not go here.
    """

    def __init__(self, spec: ProviderSpec, protocol: str, at_home: Callable[[], bool]) -> None:
        super().__init__(spec, protocol)
        self._at_home = at_home
        self._sign_in: Login | None = None
        scrubber.watch(spec.key_env)
        self.renew()

    def current(self) -> Headers | None:
        name = self.spec.name
        if (
            api_keys.logins.get(name) is not self._login
            or (self.spec.needs_key and not (self._key or self._sign_in))
            or (self.origin == api_keys.KEYRING and not saved.is_marked(self.spec))
        ):
            self.renew()
        if sign_in := self._sign_in:
            if not sign_in.is_fresh:
                return None
            if sign_in.token != self._key:
                self._key, self._headers, self.base_url = sign_in.token, None, sign_in.base_url
        return self._headers or super().current()

    async def fetch(self, method: str, url: URL, body: bytes | None) -> Headers:
        if (headers := self.current()) is not None or (sign_in := self._sign_in) is None:
            return headers or {}
        from .sign_in import refresh

        await self._shared(lambda: asyncio.to_thread(refresh, self.spec, sign_in))
        self.base_url = sign_in.base_url
        return self.current() or self._carrying(sign_in.token, token=True)

    def renew(self, refused: Headers | None = None) -> None:
        self._login = api_keys.logins.get(self.spec.name)
        login, self.origin = api_keys.find_login(self.spec) if self._at_home() else (None, "")
        self._sign_in, self.base_url = login if login and login.client_id else None, ""
        self._use(login.key if login and not login.client_id else "")
        if refused and self._sign_in and f"Bearer {self._sign_in.token}" in refused.values():
            self._sign_in.expires = 0

    def remedy(self) -> str:
        variable = f"Set {self.spec.key_env[0]}, or run" if self.spec.key_env else "Run"
        unusable = " The saved login is for another URL, or the keyring is locked." * saved.is_marked(
            self.spec
        )
        return f"{variable} {command('login', self.spec.name)}.{unusable}"

    def recipe(self) -> Recipe:
        return partial(type(self), at_home=self._at_home)


class TokenFunction(Credentials):
    """Asks a function before every attempt. Requests that wait at the same time share one call."""

    origin = "the api_key function"

    def __init__(self, spec: ProviderSpec, protocol: str, function: Callable[[], object]) -> None:
        super().__init__(spec, protocol)
        self._function, self.account = function, id(function)

    def current(self) -> None:
        return None

    async def fetch(self, method: str, url: URL, body: bytes | None) -> Headers:
        return await self._shared(self._ask)

    def recipe(self) -> Recipe | None:
        """Only a function that is pickled by its name is sure to take no key along."""
        function = self._function
        by_name = inspect.isfunction(function) and "<" not in function.__qualname__
        return partial(TokenFunction, function=function) if by_name else None

    async def _ask(self) -> Headers:
        try:
            token = await asyncio.to_thread(self._function)  # it may block on a program or the network
            if inspect.isawaitable(token):
                token = await token
        except Exception as error:
            raise ProviderError("bad_key", f"The api_key function raised {type(error).__name__}.") from error
        return self._carrying(token, token=True)


def _from_variable(variable: str, spec: ProviderSpec, protocol: str) -> Credentials:
    return Credentials(spec, protocol, os.environ.get(variable, ""))


@cache
def _version() -> str:
    from importlib.metadata import PackageNotFoundError, version

    try:
        return version("rig-nb")
    except PackageNotFoundError:
        return "0"


def _account(token: str) -> Headers:
    """ChatGPT wants the account, which its access token names, repeated in a header."""
    with suppress(LookupError, TypeError):
        return {
            "chatgpt-account-id": str(claims_of(token)["https://api.openai.com/auth"]["chatgpt_account_id"])
        }
    return {}
