"""The headers that prove who is calling: from a given key, a stored key, or a function that gives tokens."""

from __future__ import annotations

import asyncio
import base64
import inspect
import json
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TypeAlias

from yarl import URL

from ..types.advice import command
from ..types.errors import InputError, ProviderError
from ..types.spec import ProviderSpec
from . import api_keys, scrubber

Headers: TypeAlias = dict[str, str]
ApiKey: TypeAlias = str | Callable[[], str] | Callable[[], Awaitable[str]]
Recipe: TypeAlias = Callable[[ProviderSpec, str], "Credentials"]


class Credentials:
    """A key that the caller gave, or none.

    `origin` says where it came from, for errors. `account` tells one key from another, for pacing.
    """

    origin = "api_key="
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

    def _use(self, key: str) -> None:
        self._key = api_keys.cleaned(key)
        self._headers = None
        self.account = hash(self._key)
        scrubber.remember(self._key)

    def _carrying(self, key: object, token: bool = False) -> Headers:
        try:
            key = api_keys.checked(key, self.origin, expires=token)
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
        return {"authorization": f"Bearer {key}", **(_account(key) if self.spec.name == "chatgpt" else {})}


class StoredKey(Credentials):
    """The key from `login` or the provider's variable, looked for again while missing and once refused.

    `at_home` says whether the endpoint is still the provider's URL: a key for a newer one must not go here.
    """

    def __init__(self, spec: ProviderSpec, protocol: str, at_home: Callable[[], bool]) -> None:
        super().__init__(spec, protocol)
        self._at_home = at_home
        scrubber.watch(spec.key_env)
        self.renew()

    def current(self) -> Headers | None:
        if api_keys.logins.get(self.spec.name) is not self._login or (self.spec.needs_key and not self._key):
            self.renew()
        return super().current()

    def renew(self, refused: Headers | None = None) -> None:
        self._login = api_keys.logins.get(self.spec.name)
        key, self.origin = api_keys.find(self.spec) if self._at_home() else ("", "")
        self._use(key)

    def remedy(self) -> str:
        variable = f"Set {self.spec.key_env[0]}, or run" if self.spec.key_env else "Run"
        return f"{variable} {command('login', self.spec.name)}."

    def recipe(self) -> Recipe:
        return partial(type(self), at_home=self._at_home)


class TokenFunction(Credentials):
    """Asks a function before every attempt. Requests that wait at the same time share one call."""

    origin = "the api_key function"

    def __init__(self, spec: ProviderSpec, protocol: str, function: Callable[[], object]) -> None:
        super().__init__(spec, protocol)
        self._function, self.account = function, id(function)
        self._call: asyncio.Task[Headers] | None = None

    def current(self) -> None:
        return None

    async def fetch(self, method: str, url: URL, body: bytes | None) -> Headers:
        call = self._call
        if call is None or call.done() or call.get_loop() is not asyncio.get_running_loop():
            call = self._call = asyncio.create_task(self._ask())
            # Its error counts as seen even if every request that waited for it was cancelled.
            call.add_done_callback(lambda task: task.cancelled() or task.exception())
        return await asyncio.shield(call)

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


def _account(token: str) -> Headers:
    """ChatGPT wants the account, which its access token names, repeated in a header."""
    with suppress(ValueError, LookupError, TypeError):
        claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
        return {"chatgpt-account-id": str(claims["https://api.openai.com/auth"]["chatgpt_account_id"])}
    return {}
