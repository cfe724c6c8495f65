"""Takes every key that this process knows out of a text.

It knows the keys that were given to a login or a model, and those in environment variables with names such as
`*_API_KEY`. A key stays known after a logout, or after its variable is deleted.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable
from threading import Lock
from time import monotonic
from urllib.parse import quote

from ..types.errors import ProviderError

HIDDEN = "[hidden]"
PADDING = " \t\r\n\u00a0\u200b\ufeff'\"`‘’“”"  # what comes along when a key is pasted

_RESCAN_SECONDS = 0.05
_MOST_TOKENS = 16
_TELLING_PREFIX = 16  # this many characters of a key are more than its vendor's prefix
_KEY_VARIABLE = re.compile(
    r"(API_?KEY|TOKEN|TOKEN_BEDROCK|SECRET|SECRET_(ACCESS_)?KEY)(_?\d+)?$", re.IGNORECASE
)
_URL_VARIABLE = re.compile(r"_(BASE_URL|ENDPOINT|PROXY)$", re.IGNORECASE)
_KEY_IN_URL = re.compile(r"://[^/:@]*:([^/@]+)@|[?&](?:api[-_]?)?(?:key|token)=([^&]+)", re.IGNORECASE)
_KEY_VALUE = re.compile(r"(?:Bearer\s+)?(\w[\w.~+/=:|-]*)", re.ASCII)
_VENDOR_SHAPES = (
    r"(?<![A-Za-z0-9-])(?:(?:c?sk|xai|pplx|pa)-|(?:gsk|hf|fw|gh[opsu]|github_pat|vck)_|AIza|ya29\.|ABSK)"
    r"(?=[\w-]{0,100}\d)[\w-]{20,}"
)
# A long literal that is given as a key: `api_key="…"`, `environ["X_API_KEY"] = "…"`, `%env X_API_KEY=…`,
# `login("x", "…")`, `?key=…` or `Bearer …`.
_GIVEN_AS_KEY = (
    r"""(?i)((?:api[-_]?key|_token|secret(?:_access)?(?:_key)?)["'\] ]{0,3}[=:,] {0,3}["']"""
    r"""|_api_key[= ]|login\(["'][\w-]{1,40}["'], {0,3}(?:key=)?["']|[?&](?:api[-_]?)?(?:key|token)=|bearer )"""
    r"(?=[\w.~+/=-]{0,200}\d)[\w.~+/=-]{16,}"
)

_locks: dict[int, Lock] = {}  # by process, as a fork may inherit one that is held
_keys: dict[str, None] = {}
_tokens: dict[str, None] = {}
_forms: tuple[str, ...] = ()
_byte_forms: tuple[bytes, ...] = ()
_watched: set[str] = set()
# The environment as it was last read: when, its names, and the values of those that may hold a key.
_scanned = 0.0
_names: list[str] = []
_values: dict[str, str | None] = {}


def remember(key: str, *, expires: bool = False) -> None:
    """Hide this key from now on. Of the keys that expire, only the latest few are kept."""
    global _forms, _byte_forms
    with _locks.setdefault(os.getpid(), Lock()):
        if key in _keys or key in _tokens or _is_placeholder(key):
            return
        (_tokens if expires else _keys)[key] = None
        if len(_tokens) > _MOST_TOKENS:
            del _tokens[next(iter(_tokens))]
        _forms = _spellings([*_keys, *_tokens])
        _byte_forms = tuple(form.encode(errors="replace") for form in _forms)


def watch(variables: Iterable[str]) -> None:
    """Treat these environment variables as keys, whatever their names."""
    global _names
    if not _watched.issuperset(variables := tuple(variables)):
        _watched.update(variables)
        _names = []


def scrub(text: str, *, guess: bool = False) -> str:
    """The text with each known key replaced by `[hidden]`.

    `guess` is for code and error messages. It also hides a known key whose end was cut off, and whatever
    looks like a key. It is not for the user's data, which it could change by mistake.
    """
    _read_environment(thoroughly=guess)
    if guess:
        text = re.sub(_VENDOR_SHAPES, HIDDEN, _without(text, [*_keys, *_tokens]))
        return re.sub(_GIVEN_AS_KEY, rf"\1{HIDDEN}", text)
    return scrub_piece(text)


def refresh() -> None:
    """Look for keys in the environment now, ahead of many pieces."""
    _read_environment(thoroughly=False)


def scrub_piece(text: str) -> str:
    """As `scrub`, for each of the many pieces of one task, which has called `refresh`."""
    if monotonic() - _scanned > _RESCAN_SECONDS or len(os.environ) != len(_names):
        refresh()
    for form in _forms:
        if form in text:
            text = text.replace(form, HIDDEN)
    return text


def scrub_bytes(data: bytes, *, is_piece: bool = False) -> bytes:
    """As `scrub` or `scrub_piece`, for UTF-8. JSON stays valid."""
    if not is_piece or monotonic() - _scanned > _RESCAN_SECONDS or len(os.environ) != len(_names):
        refresh()
    for form in _byte_forms:
        if form in data:
            data = data.replace(form, HIDDEN.encode())
    return data


def scrub_message(text: str, sent: Iterable[str]) -> str:
    """A server's words, without the known keys or the secrets that were `sent` to it, however short."""
    # Placeholders such as "x", "none" or "ollama" guard nothing, and would eat the words of a message.
    secrets = [secret for secret in sent if len(secret) >= 8 or (len(secret) >= 4 and not secret.isalpha())]
    return scrub(_without(text, secrets))


def scrub_error(error: ProviderError, sent: list[str]) -> None:
    """Take the keys out of all that an error holds."""
    error.args = (scrub_message(str(error), sent),)
    error.__context__ = None
    if error.provider_message:
        error.provider_message = scrub_message(error.provider_message, sent)
    if error.provider_request_id:
        error.provider_request_id = scrub_message(error.provider_request_id, sent)
    if error.partial and scrub_message(events := repr(list(error.partial.raw or ())), sent) != events:
        error.partial.raw = None


def _is_placeholder(key: str) -> bool:
    """Servers that need no key are given words such as "lm-studio", which may well occur in the user's data."""
    if key.isdigit() or (key.isalpha() and len(key) < 20):
        return True
    return len(key) < (8 if any(map(str.isdigit, key)) else 12)


def _spellings(keys: Iterable[str]) -> tuple[str, ...]:
    """Each key as it is and as URLs, JSON and `repr` write it, the longest first."""
    forms = {
        form
        for key in keys
        for form in (
            key,
            quote(key, safe=""),
            key.replace("/", "\\/"),
            json.dumps(key)[1:-1],
            repr(key)[1:-1],
        )
    }
    return tuple(sorted(forms, key=len, reverse=True))


def _without(text: str, keys: list[str]) -> str:
    for form in _spellings(keys):
        text = text.replace(form, HIDDEN)
    for key in keys:  # whoever shortened the text may have cut through a key
        if len(key) > _TELLING_PREFIX and key[:_TELLING_PREFIX] in text:
            text = re.sub(re.escape(key[:_TELLING_PREFIX]) + r"[\w.+/=-]*", HIDDEN, text)
    return text


def _read_environment(thoroughly: bool) -> None:
    """Listing the variables is too slow for every row, so between listings only their number is compared."""
    global _scanned, _names, _values
    environ, values = os.environ, _values
    if thoroughly or len(environ) != len(_names) or monotonic() - _scanned > _RESCAN_SECONDS:
        _scanned = monotonic()
        if (names := list(environ)) != _names:
            values = dict.fromkeys(
                name
                for name in names
                if name in _watched or _KEY_VARIABLE.search(name) or _URL_VARIABLE.search(name)
            )
            _values, _names = values, names
    for name, known in values.items():
        if (value := environ.get(name)) != known:
            _remember_variable(name, value or "")
            values[name] = value
            if value is None:  # another may have been set in its place
                _read_environment(thoroughly=True)


def _remember_variable(name: str, value: str) -> None:
    if _URL_VARIABLE.search(name) and name not in _watched:
        for password, key in _KEY_IN_URL.findall(value):
            remember(password or key)
    elif found := _KEY_VALUE.fullmatch(value.strip(PADDING)):
        remember(found[1])
