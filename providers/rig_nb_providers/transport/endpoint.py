"""A provider's URL and credentials, and the exchanges made with them."""

from __future__ import annotations

import asyncio
import re
from base64 import b64encode
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from yarl import URL

from ..auth import addresses, api_keys
from ..auth.allowed import require_allowed
from ..auth.credentials import ApiKey, Credentials, Headers, StoredKey, TokenFunction
from ..types.advice import command
from ..types.errors import InputError, ProviderError
from ..types.jsontext import MISSHAPEN, parse_json
from ..types.model import DEFAULT_OPTIONS, CallOptions
from ..types.spec import ProviderSpec
from .body import Body
from .classify import classify
from .http import AiohttpTransport, HttpxTransport, Transport
from .pacing import Pacer, pacer_for
from .retries import log, retry

T = TypeVar("T")

MAX_RETRIES = 4
STALL_SECONDS = 600
_PROBE_SECONDS = 15
_BETAS = "anthropic-beta"


class Endpoint:
    """`base_url`, as an attribute, holds no credential. `timeout` is the longest stall, in seconds."""

    def __init__(
        self,
        spec: ProviderSpec,
        base_url: str | None,
        *,
        api_key: ApiKey | Credentials | None = None,
        protocol: str | None = None,
        transport: Any = None,
        max_retries: int = MAX_RETRIES,
        timeout: float = STALL_SECONDS,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        _check_options(transport, max_retries, timeout)
        self.spec, self.protocol, self.max_retries = spec, protocol or spec.protocol, max_retries
        self.credentials = _credentials(spec, self.protocol, api_key)
        self.address = addresses.parse(base_url, spec) if base_url else addresses.Address("")
        self.headers = checked_headers(headers or {})
        self.base_url = self.address.label({**spec.headers, **self.headers})
        self.headers = {**checked_headers(spec.headers), **self.headers}
        if login := self.address.login:
            self.headers["authorization"] = f"Basic {b64encode(':'.join(login).encode()).decode()}"
        self.transport, self.timeout = transport, timeout
        self._http: Transport = (
            AiohttpTransport(timeout) if transport is None else HttpxTransport(transport, timeout)
        )
        self._pacer_key = (self.base_url, id(transport))
        self._urls: dict[str, URL] = {}
        self._merged: tuple[Headers | None, Headers] = (None, {})

    @property
    def pacer(self) -> Pacer:
        return pacer_for(self._pacer_key)

    def exchange(
        self,
        method: str,
        path: str,
        body: bytes | None,
        read: Callable[[Body], Awaitable[T]],
        *,
        headers: Mapping[str, str] | None = None,
        options: CallOptions = DEFAULT_OPTIONS,
    ) -> Awaitable[T]:
        """Send, paced and retried, and give the successful reply to `read`. `path` is percent-encoded."""
        require_allowed(self.spec.name)
        url = self._urls.get(path) or self._url(path)
        pacer, credentials = pacer_for(self._pacer_key), self.credentials
        auth = credentials.current()
        if auth is not None and auth is not self._merged[0]:
            self._merge(auth)  # a missing key fails here, before a turn or any budget is taken

        async def attempt() -> T:
            nonlocal auth
            require_allowed(self.spec.name)  # the list may have changed while this request waited
            used = await credentials.fetch(method, url, body) if auth is None else auth
            renewed = False
            while True:
                merged = self._merged
                sent = merged[1] if used is merged[0] else self._merge(used)
                log.debug("%s %s%s", method, self.address.root, path)
                try:
                    reply = await self._http.send(
                        method, url, _with_defaults(sent, headers) if headers else sent, body
                    )
                    try:
                        pacer.read_rate_limits(reply.headers)
                        answer = Body(reply, self.timeout)
                        if 200 <= reply.status < 300:
                            return await read(answer)
                        raise classify(self.spec.name, reply.status, await answer.error_body(), reply.headers)
                    finally:
                        await reply.close()
                except ProviderError as error:
                    api_keys.scrub(error, self._secrets(sent))
                    log.info("An attempt failed: %s", str(error).partition("\n")[0])
                    if error.category != "bad_key" or error.status not in (400, 401, 403):
                        raise
                    refusal = self._explained(error, sent)
                except Exception as error:  # from the caller's own transport
                    error.args = tuple(
                        self.scrubbed(arg) if isinstance(arg, str) else arg for arg in error.args
                    )
                    raise
                # An expired token, or a key changed since it was read, gets one more try with the new one.
                credentials.renew()
                if renewed or (fresh := await credentials.fetch(method, url, body)) in (used, {}):
                    raise refusal
                used, auth, renewed = fresh, credentials.current(), True

        return retry(attempt, pacer, self.max_retries, options)

    def fetch(
        self,
        path: str,
        body: bytes | None,
        decode: Callable[[Any], T],
        *,
        headers: Mapping[str, str] | None = None,
        options: CallOptions = DEFAULT_OPTIONS,
    ) -> Awaitable[T]:
        """An exchange whose reply is one JSON value. It is a GET if there is no body."""

        async def read(reply: Body) -> T:
            payload = None
            with suppress(*MISSHAPEN):
                payload = parse_json(await reply.rest())
                return decode(payload)
            if isinstance(payload, dict) and payload.get("error"):
                raise classify(self.spec.name, reply.status, payload, reply.headers)
            message = f"The reply from {self.base_url} is not what {self.protocol} specifies. Check the URL."
            raise ProviderError("bad_response", message, status=reply.status)

        return self.exchange(
            "GET" if body is None else "POST", path, body, read, headers=headers, options=options
        )

    async def responds(self) -> bool:
        """Whether any HTTP answer at all comes from the base URL."""
        require_allowed(self.spec.name)
        try:
            async with asyncio.timeout(_PROBE_SECONDS):
                reply = await self._http.send("GET", self._url("/").with_query(None), {}, None)
                await reply.close()
        except (ProviderError, TimeoutError):
            return False
        return True

    def _url(self, path: str) -> URL:
        if not self.address.root:
            raise ProviderError("missing_key", addresses.no_url(self.spec))
        return self._urls.setdefault(path, self.address.url(path))

    def _merge(self, auth: Headers) -> Headers:
        sent = {"content-type": "application/json", "user-agent": "rig-nb", **auth, **self.headers}
        if self._lacks_key(sent):
            raise ProviderError(
                "missing_key", f"There is no key for {self.spec.name}. {self.credentials.remedy()}"
            )
        self._merged = auth, sent
        return sent

    def _lacks_key(self, sent: Headers) -> bool:
        """Only at the provider's own URL is it certain that a key is needed."""
        return self.spec.needs_key and isinstance(self.credentials, StoredKey) and not self._carries_key(sent)

    def _carries_key(self, sent: Headers) -> bool:
        names = [*sent, *(pair.partition("=")[0] for pair in self.address.query)]
        return any(map(addresses.SECRET_NAME.search, names))

    def scrubbed(self, text: str) -> str:
        return api_keys.scrubbed(text, self._secrets(self._merged[1]))

    def _secrets(self, sent: Headers) -> list[str]:
        values = [value for name, value in sent.items() if addresses.SECRET_NAME.search(name)]
        return [*(re.sub(r"^(Bearer|Basic) ", "", value) for value in values), *self.address.secrets()]

    def _explained(self, error: ProviderError, sent: Headers) -> ProviderError:
        """A refusal of the credentials, with advice that fits where they came from."""
        credentials = self.credentials
        if not self._carries_key(sent):
            error.category, advice = "missing_key", f"No key was sent. {credentials.remedy()}"
        elif "authorization" in self.headers or self._merged[0] == {}:
            advice = "Check the credentials in the URL or headers."
        else:
            advice = f"Check the key from {credentials.origin}, and what it may be used for."
            if isinstance(credentials, StoredKey):
                advice += f" {command('login', self.spec.name)} takes another."
        error.args = (f"{str(error).splitlines()[0]}\n{advice}",)
        return error

    def __repr__(self) -> str:
        return f"<Endpoint {self.spec.name} {self.base_url}>"


def _with_defaults(sent: Headers, headers: Mapping[str, str]) -> Headers:
    """The caller's headers win over a protocol's, except that both may name beta features."""
    merged = {**headers, **sent}
    if _BETAS in headers and _BETAS in sent:
        merged[_BETAS] += f",{headers[_BETAS]}"
    return merged


def _credentials(spec: ProviderSpec, protocol: str, api_key: ApiKey | Credentials | None) -> Credentials:
    if isinstance(api_key, Credentials):
        return api_key
    if callable(api_key):
        return TokenFunction(spec, protocol, api_key)
    if not isinstance(api_key, str | None):
        raise InputError(
            f"api_key is a string, or a function that returns one; not {type(api_key).__name__}."
        )
    return Credentials(spec, protocol, api_key or "")


def checked_headers(headers: Mapping[str, str]) -> Headers:
    """Headers under lower-case names. A value may be secret, so no error shows one."""
    if not isinstance(headers, Mapping):
        raise InputError("headers is a dict of names and values.")
    for name, value in headers.items():
        if not (isinstance(name, str) and re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII)):
            raise InputError("A header's name holds only letters, digits and hyphens.")
        if not (isinstance(value, str) and re.fullmatch(r"[ -~\t]*", value.strip())):
            raise InputError(f"The value of the header {name} must be one line of plain ASCII text.")
    return {name.lower(): value.strip() for name, value in headers.items()}


def _check_options(transport: Any, max_retries: Any, timeout: Any) -> None:
    if transport is not None and not hasattr(transport, "handle_async_request"):
        raise InputError(f"transport is an async httpx transport, not {type(transport).__name__}.")
    if type(max_retries) is not int or max_retries < 0:
        raise InputError(f"max_retries is a whole number from 0, not {max_retries!r}.")
    if not (isinstance(timeout, int | float) and 0 < timeout < float("inf")):
        raise InputError(f"timeout is a number of seconds above 0, not {timeout!r}.")
