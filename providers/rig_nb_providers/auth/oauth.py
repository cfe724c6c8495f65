"""The parts of OAuth that sign-ins share: requests to an authorization server, and PKCE with a redirect."""

from __future__ import annotations

import threading
from base64 import urlsafe_b64encode
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from http.server import BaseHTTPRequestHandler
from secrets import token_urlsafe
from socketserver import ThreadingTCPServer
from typing import Any, NamedTuple, Self
from urllib.parse import parse_qsl

import httpx
from yarl import URL

from ..types.errors import ProviderError
from . import scrubber
from .proxies import proxy_for, tls_context

_TIMEOUT_SECONDS = 30


class User(NamedTuple):
    """How a sign-in talks to the user. `ask` does not show what is typed."""

    tell: Callable[[str], None]
    ask: Callable[[str], str]


class Answer(NamedTuple):
    status: int
    fields: dict[str, Any]

    def require(self, name: str, what: str) -> str:
        """The field's text. If it is missing, the error says that `what` failed, and the server's reason."""
        value = self.fields.get(name)
        if self.status < 300 and isinstance(value, str) and value:
            return value
        error = self.fields.get("error")
        said = self.fields.get("error_description") or self.fields.get("message")
        said = said or (error.get("message") if isinstance(error, dict) else error)
        reason = printable(scrubber.scrub(str(said or f"status {self.status}, and no {name}"), guess=True))
        transient = self.status >= 500 or self.status == 429
        raise ProviderError("unavailable" if transient else "bad_key", f"{what} failed: {reason}")


def printable(text: str) -> str:
    return "".join(filter(str.isprintable, text[:300]))


def request(
    url: str, *, form: dict[str, str] | None = None, body: Any = None, headers: dict[str, str] | None = None
) -> Answer:
    """A blocking request, which is a GET unless it has a form or a JSON body. Redirects are not followed."""
    target = URL(url)
    proxy = proxy_for(target)
    sent = {"accept": "application/json", "user-agent": "rig-nb", **(headers or {})}
    try:
        with httpx.Client(
            proxy=str(proxy) if proxy else None,
            verify=tls_context(),
            trust_env=False,
            timeout=_TIMEOUT_SECONDS,
        ) as client:
            reply = client.request("POST" if form or body else "GET", url, data=form, json=body, headers=sent)
    except httpx.HTTPError as error:
        message = f"Could not reach {target.origin()} to sign in ({type(error).__name__})."
        raise ProviderError("unavailable", message) from None
    with suppress(ValueError, RecursionError):
        if isinstance(fields := reply.json(), dict):
            return Answer(reply.status_code, fields)
    return Answer(reply.status_code, {})


def pkce_pair() -> tuple[str, dict[str, str]]:
    """A new verifier, and the parameters of its challenge."""
    verifier = token_urlsafe(48)
    challenge = urlsafe_b64encode(sha256(verifier.encode()).digest()).decode().rstrip("=")
    return verifier, {"code_challenge": challenge, "code_challenge_method": "S256"}


class Redirect:
    """Receives the browser's return from a sign-in, on this machine or as an address that the user pastes.

    `is_ours` is given a return's path and query, and tells this sign-in's from any other.
    """

    def __init__(self, port: int, is_ours: Callable[[str, dict[str, str]], bool]) -> None:
        self._is_ours = is_ours
        self._query: dict[str, str] | None = None
        receive = self._receive

        class Handler(BaseHTTPRequestHandler):
            timeout = 10

            def do_GET(self) -> None:
                ours = receive(self.path)
                self.send_response(200 if ours else 400)
                self.send_header("content-type", "text/plain")
                self.end_headers()
                self.wfile.write(
                    b"Go back to your notebook, and press Enter." if ours else b"Unknown sign-in."
                )

            def log_message(self, *_: object) -> None:
                """The default would print the address, which holds the code."""

        try:
            self._server = _Server(("127.0.0.1", port), Handler)
        except OSError:
            self._server = _Server(("127.0.0.1", 0), Handler)
        self.port: int = self._server.server_address[1]

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def _receive(self, address: str) -> bool:
        path, _, rest = address.partition("#")[0].partition("?")
        if not self._is_ours(path, query := dict(parse_qsl(rest))):
            return False
        self._query = query
        return True

    def wait(self, user: User, name: str, link: str) -> dict[str, str] | str:
        """The query that the browser came back with, which has a `code`; or a key that was pasted instead."""
        user.tell(
            f"To sign in to {name}, open this link:\n\n{link}\n\n"
            "Then press Enter below. If the browser ends on a page that it cannot load, as it does when the "
            "kernel is on another machine, paste that page's address first."
        )
        for _ in range(3):
            typed = user.ask("Enter, the address, or a key that you have: ").strip(scrubber.PADDING)
            if typed and not ("?" in typed or "://" in typed):
                return typed
            if typed:
                self._receive(typed)
            if (query := self._query) is not None:
                if "code" in query and "error" not in query:
                    return query
                reason = query.get("error_description") or query.get("error") or "no code came back"
                raise ProviderError("bad_key", f"Signing in to {name} failed: {printable(reason)}")
            user.tell(
                "That address is not where this sign-in ended. Copy all of the last one."
                if typed
                else "The browser has not come back yet. Finish there, or paste its last address."
            )
        raise ProviderError("missing_key", f"Signing in to {name} was not finished.")


class _Server(ThreadingTCPServer):
    daemon_threads = True

    def handle_error(self, *_: object) -> None:
        """A browser that hangs up is no concern of the user's."""
