"""A provider's URL and credentials, and the exchanges made with them."""

from __future__ import annotations

import asyncio
from base64 import b64encode
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from logging import DEBUG
from secrets import token_hex
from typing import Any, Self

from yarl import URL

from ..auth import addresses, scrubber
from ..auth import headers as header_rules
from ..auth.allowed import require_allowed
from ..auth.credentials import ApiKey, Credentials, Headers, Recipe, StoredKey, TokenFunction
from ..auth.headers import checked_headers as checked_headers
from ..types.advice import command
from ..types.errors import InputError, ProviderError
from ..types.jsontext import MISSHAPEN, parse_json
from ..types.model import DEFAULT_OPTIONS, CallOptions
from ..types.spec import ProviderSpec
from .body import Body
from .classify import classify
from .http import AiohttpTransport, HttpxTransport, Transport
from .pacing import Pacer, pacer_for
from .pool import Host, current_pool
from .retries import KeyRenewed, Route, log, retry
from .timeouts import Timer, Timers
from .turnstile import CROWD, GROUP

MAX_RETRIES = 4
_PROBE_SECONDS = 300  # a server with one thread answers a probe only after the requests ahead of it
_PROBE_CONNECT_SECONDS = 3
_LOADING_SECONDS = 0.5
_BETAS = "anthropic-beta"

# The endpoints that were pickled here, by the random handle that each pickle carries in place of its secrets.
_pickled: dict[str, Endpoint] = {}


class Endpoint:
    """Neither `identity` nor `base_url` holds a credential.

    Each is the URL with a digest of the query and headers. `identity` covers all that may shape an answer, and
    `base_url` what the first version of the store covered. `timeout` is the user's limit on a wait, in seconds.
    """

    def __init__(
        self,
        spec: ProviderSpec,
        base_url: str | None,
        *,
        api_key: ApiKey | Credentials | None = None,
        protocol: str | None = None,
        transport: Any = None,
        max_retries: int = MAX_RETRIES,
        timeout: float | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        _check_options(transport, max_retries, timeout)
        self.spec, self.protocol, self.max_retries = spec, protocol or spec.protocol, max_retries
        self.transport, self.timeout = transport, timeout
        self.credentials = _credentials(spec, self.protocol, api_key)
        self.address = address = addresses.parse(base_url, spec) if base_url else addresses.Address("")
        given = checked_headers(headers or {})
        self.headers = {**checked_headers(spec.headers), **given}
        self.identity = address.label(self.headers, header_rules.shapes_answers)
        self.base_url = address.label(
            {**header_rules.headers_v1(spec), **given}, header_rules.shaped_answers_v1
        )
        if address.login:
            self.headers["authorization"] = f"Basic {b64encode(':'.join(address.login).encode()).decode()}"
            scrubber.remember(address.login[1] or address.login[0])
        for name, _, value in (pair.partition("=") for pair in address.query):
            if header_rules.is_credential(name):
                scrubber.remember(value)
        self._http: Transport = AiohttpTransport() if transport is None else HttpxTransport(transport)
        self._route = Route(origin=address.origin, max_retries=max_retries, timeout=timeout)
        keys = [value for name, value in self.headers.items() if header_rules.is_credential(name)]
        self._pacer_key = (self.identity, id(transport), hash((*keys, *address.query)))
        self._urls: dict[str, URL] = {}
        self._merged: tuple[Headers | None, Headers] = (None, {})
        self._handle = ""
        self._is_incomplete = False

    def pacer_for(self, model: str) -> Pacer:
        """Providers count their limits by model and key."""
        return pacer_for((self._pacer_key, model, self.credentials.account))

    def exchange[T](
        self,
        method: str,
        path: str,
        body: bytes | None,
        read: Callable[[Body], Awaitable[T]],
        *,
        headers: Mapping[str, str] | None = None,
        options: CallOptions = DEFAULT_OPTIONS,
        model: str = "",
    ) -> Awaitable[T]:
        """Send, paced and retried, and give the successful reply to `read`. `path` is percent-encoded."""
        require_allowed(self.spec.name)
        url = self._urls.get(path) or self._url(path)
        credentials = self.credentials
        is_known = options.bulk and self._merged[0]
        if not is_known and (auth := credentials.current()) is not None and auth is not self._merged[0]:
            self._merge(auth)  # a missing key fails here, before a turn or any budget is taken
        pacer = self.pacer_for(model)
        renewed: Headers | None = None
        may_renew = True

        async def attempt(host: Host, timer: Timer) -> T:
            nonlocal renewed, may_renew
            require_allowed(self.spec.name)  # the list may have changed while this request waited
            try:
                auth, renewed = renewed or credentials.current(), None
                if auth is None:
                    auth = await credentials.fetch(method, url, body)
                merged = self._merged
                sent = merged[1] if auth is merged[0] else self._merge(auth)
                # A sign-in's URL is no part of the identity, so that its answers replay without it.
                moved = credentials.base_url and self.address.root == self.spec.base_url
                target = addresses.Address(credentials.base_url).url(path) if moved else url
                if log.isEnabledFor(DEBUG):
                    root = credentials.base_url if moved else self.address.root
                    log.debug("%s %s%s %s", method, root, path, model)
                if is_grouped := GROUP < pacer.in_flight <= CROWD:
                    await asyncio.sleep(0)
                try:
                    reply = await self._http.send(
                        host, method, target, _with_defaults(sent, headers) if headers else sent, body
                    )
                    answer = Body(reply, timer)
                    try:
                        pacer.read_rate_limits(reply.headers)
                        if is_grouped:
                            await asyncio.sleep(0)
                        elif pacer.in_flight > CROWD:
                            await pacer.turnstile.wait()
                        if 200 <= reply.status < 300:
                            return await read(answer)
                        raise classify(self.spec.name, reply.status, await answer.error_body(), reply.headers)
                    finally:
                        timer.stop()
                        if not answer.is_read:  # else its connection is back in the pool already
                            await reply.close()
                except ProviderError as error:
                    scrubber.scrub_error(error, self._secrets(sent))
                    log.info("An attempt failed: %s", str(error).partition("\n")[0])
                    if error.category != "bad_key" or error.status not in (400, 401, 403):
                        raise
                    refusal = self._explained(error, sent)
                except Exception as error:
                    self._scrub_foreign(error)
                    raise
            except asyncio.CancelledError:
                timer.raise_if_expired()
                raise
            # An expired token, or a key changed since it was read, gets one more try with the new one.
            credentials.renew(auth)
            if not may_renew or (renewed := await credentials.fetch(method, url, body)) in (auth, {}):
                raise refusal
            may_renew = False
            raise KeyRenewed(refusal)

        return retry(attempt, self._route, len(body) if body else 0, pacer, options)

    def fetch[T](
        self,
        path: str,
        body: bytes | None,
        decode: Callable[[Any], T],
        *,
        headers: Mapping[str, str] | None = None,
        options: CallOptions = DEFAULT_OPTIONS,
        model: str = "",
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
            "GET" if body is None else "POST", path, body, read, headers=headers, options=options, model=model
        )

    async def probe(self, path: str, body: bytes | None = None, *, versioned: bool = True) -> Any:
        """The JSON at a path, from a request that is neither paced nor retried. With a body, it is a POST.

        It is `{}` if the server refuses, and None if the server is down or says something else. One that is
        busy, or loading a model, is waited for. Without `versioned`, the path is taken from above a base URL's "/v1".
        """
        require_allowed(self.spec.name)
        method, url, pool = "GET" if body is None else "POST", self._url(path), current_pool()
        if not versioned:
            url = self.address._replace(root=self.address.root.removesuffix("/v1")).url(path)
        host = await pool.wait(self._route.origin, 0, urgent=True)
        timer = Timer(Timers(), None, None, 0)
        http = self._http if self.transport else AiohttpTransport(_PROBE_CONNECT_SECONDS)
        try:
            async with asyncio.timeout(self.timeout or _PROBE_SECONDS):
                sent = self._merge(await self.credentials.fetch(method, url, body))
                while True:
                    reply = await http.send(host, method, url, sent, body)
                    try:
                        if 200 <= reply.status < 300:
                            return parse_json(await Body(reply, timer).rest())
                        if 400 <= reply.status < 500:
                            return {}
                        if "loading model" not in str(await Body(reply, timer).error_body()).lower():
                            return None
                    finally:
                        await reply.close()
                    await asyncio.sleep(_LOADING_SECONDS)
        except ProviderError, TimeoutError, ValueError:
            return None
        except Exception as error:
            self._scrub_foreign(error)
            raise
        finally:
            timer.stop()
            pool.leave(host, 0)

    async def responds(self) -> bool:
        """Whether any HTTP answer at all comes from the base URL. A server that is only busy is waited for."""
        require_allowed(self.spec.name)
        pool, url = current_pool(), self._url("/").with_query(None)
        host = await pool.wait(self._route.origin, 0, urgent=True)
        try:
            async with asyncio.timeout(_PROBE_SECONDS):
                while True:
                    try:
                        await (await self._http.send(host, "GET", url, {}, None)).close()
                    except ProviderError as error:
                        if error.category != "timeout" and not error.may_be_billed:
                            return False  # the connection was refused, or there is no route
                        await asyncio.sleep(1)
                    else:
                        return True
        except TimeoutError:
            return False
        except Exception as error:
            self._scrub_foreign(error)
            raise
        finally:
            pool.leave(host, 0)

    def _url(self, path: str) -> URL:
        if self._is_incomplete:
            raise ProviderError(
                "missing_key",
                f"This {self.spec.name} model was pickled in another process, and a pickle carries no key or "
                "transport. Make the model again here, or keep its key in an environment variable.",
            )
        if not self.address.root:
            raise ProviderError("missing_key", addresses.no_url(self.spec))
        return self._urls.setdefault(path, self.address.url(path))

    def _merge(self, auth: Headers) -> Headers:
        sent = {"content-type": "application/json", "user-agent": "rig-nb", **auth}
        if isinstance(self.credentials, StoredKey) or self.address.root == self.spec.base_url:
            sent |= header_rules.from_environment(self.spec)
        sent |= self.headers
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
        return scrubber.scrub_message(text, self._secrets(self._merged[1]))

    def _scrub_foreign(self, error: Exception) -> None:
        """An error from the user's own transport may quote the request."""
        error.args = tuple(self.scrubbed(arg) if isinstance(arg, str) else arg for arg in error.args)

    def _secrets(self, sent: Headers) -> list[str]:
        values = [value for name, value in sent.items() if addresses.SECRET_NAME.search(name)]
        return [*map(header_rules.without_scheme, values), *self.address.secrets()]

    def _explained(self, error: ProviderError, sent: Headers) -> ProviderError:
        """A refusal of the credentials, with advice that fits where they came from."""
        credentials = self.credentials
        if not self._carries_key(sent):
            error.category, advice = "missing_key", f"No key was sent. {credentials.remedy()}"
        elif "anthropic-workspace-id" in (error.provider_message or ""):
            advice = "Set ANTHROPIC_WORKSPACE_ID to the workspace that this key is to be used in."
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

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds no key. Where that leaves it incomplete, it works only in this process and its forks."""
        address, spec, recipe = self.address, self.spec, self.credentials.recipe()
        settings = [
            *self.headers.items(),
            *spec.headers.items(),
            *(pair.partition("=")[::2] for pair in address.query),
        ]
        home = addresses.parse(spec.base_url, spec) if spec.base_url else address
        settings += [pair.partition("=")[::2] for pair in home.query]
        is_secret = home.login or any(header_rules.may_hold_secret(*pair) for pair in settings)
        options = {"protocol": self.protocol, "max_retries": self.max_retries, "timeout": self.timeout}
        if recipe and not (is_secret or self.transport or self._is_incomplete):
            url = f"{address.root}?{'&'.join(address.query)}".removesuffix("?")
            options["headers"] = self.headers
        else:
            spec, url, recipe = (
                replace(spec, base_url=spec.base_url and home.root, headers={}),
                address.root,
                None,
            )
        self._handle = self._handle or token_hex(16)
        _pickled[self._handle] = self
        return _unpickled, (self._handle, spec, url, recipe, options, (self.identity, self.base_url))


def _unpickled(
    handle: str,
    spec: ProviderSpec,
    url: str,
    recipe: Recipe | None,
    options: dict[str, Any],
    labels: tuple[str, str],
) -> Endpoint:
    if handle in _pickled:
        return _pickled[handle]
    endpoint = Endpoint(spec, url, api_key=recipe(spec, options["protocol"]) if recipe else None, **options)
    endpoint.identity, endpoint.base_url = labels  # so that stored answers replay all the same
    endpoint._is_incomplete = recipe is None
    return endpoint


def _with_defaults(sent: Headers, headers: Mapping[str, str]) -> Headers:
    """The user's headers win over a request's, except for its content type. Both may name beta features."""
    merged = {**headers, **sent}
    if "content-type" in headers:
        merged["content-type"] = headers["content-type"]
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


def _check_options(transport: Any, max_retries: Any, timeout: Any) -> None:
    if transport is not None and not hasattr(transport, "handle_async_request"):
        raise InputError(f"transport is an async httpx transport, not {type(transport).__name__}.")
    if type(max_retries) is not int or max_retries < 0:
        raise InputError(f"max_retries is a whole number from 0, not {max_retries!r}.")
    if timeout is not None and not (isinstance(timeout, int | float) and 0 < timeout < float("inf")):
        raise InputError(f"timeout is a number of seconds above 0, not {timeout!r}.")
