"""The headers and query parameters that a user gives: which are credentials, and which shape an answer."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

from ..types.errors import InputError
from ..types.spec import ProviderSpec
from . import scrubber
from .addresses import SECRET_NAME

_CREDENTIAL = re.compile(
    r"(^|-)((api|access|secret)?key|(access|auth)?token|secret|auth|authori[sz]ation|authentication|passw(or)?d"
    r"|signature|cookie|credentials?|jwt|access-key-id|(key|token|secret)-(id|v?\d+))$|^(code|sig|pass)$"
)
# These end in "key" too, but a gateway chooses the provider or the cached answer by them.
_SELECTOR = re.compile(r"(virtual|rout(e|ing)|cache|model|config|prompt)-key$")
# These say who asks or pays, or label a request in a log.
_BOOKKEEPING = re.compile(
    r"user-agent|(http-)?referer|x-(openrouter-)?title|trace(parent|state)|.*(request|trace|correlation)-id"
    r"|anthropic-workspace-id|openai-(organization|project)|helicone-(property|session)-.*"
)
# The first version of the store keyed Copilot's answers by these two headers, which are no longer sent.
_V1_HEADERS = {"copilot": {"copilot-integration-id": "vscode-chat", "editor-version": "vscode/1.107.0"}}


def checked_headers(headers: Mapping[str, str]) -> dict[str, str]:
    """Headers under lower-case names. A value may be secret, so no error shows one."""
    if not isinstance(headers, Mapping):
        raise InputError("headers is a dict of names and values.")
    for name, value in headers.items():
        if not (isinstance(name, str) and re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII)):
            raise InputError("A header's name holds only letters, digits and hyphens.")
        if not (isinstance(value, str) and re.fullmatch(r"[ -~\t]*", value.strip())):
            raise InputError(f"The value of the header {name} must be one line of plain ASCII text.")
        if is_credential(name):
            scrubber.remember(without_scheme(value.strip()))
    return {name.lower(): value.strip() for name, value in headers.items()}


def from_environment(spec: ProviderSpec) -> dict[str, str]:
    """An Anthropic key that spans several workspaces is refused unless a header names one."""
    workspace = os.environ.get("ANTHROPIC_WORKSPACE_ID", "") if spec.name == "anthropic" else ""
    workspace = workspace.strip(scrubber.PADDING)
    return checked_headers({"anthropic-workspace-id": workspace}) if workspace else {}


def without_scheme(value: str) -> str:
    return re.sub(r"^(Bearer|Basic) ", "", value)


def is_credential(name: str) -> bool:
    return _CREDENTIAL.search(_words(name)) is not None


def may_hold_secret(name: str, value: str) -> bool:
    """A wider test than `is_credential`: a gateway's configuration, for one, may have keys inside."""
    looks_random = re.search(r"(?=[A-Za-z]*\d)[A-Za-z0-9]{20}", value)
    return (
        bool(SECRET_NAME.search(name) or is_credential(name) or looks_random)
        or scrubber.scrub(value, guess=True) != value
    )


def shapes_answers(name: str) -> bool:
    words = _words(name)
    return bool(_SELECTOR.search(words)) or not (is_credential(name) or _BOOKKEEPING.fullmatch(words))


def shaped_answers_v1(name: str) -> bool:
    return not SECRET_NAME.search(name)


def headers_v1(spec: ProviderSpec) -> Mapping[str, str]:
    return _V1_HEADERS.get(spec.name, spec.headers)


def _words(name: str) -> str:
    """One spelling for "apiKey", "API_KEY" and "api-key"."""
    return re.sub(r"_|(?<=[a-z])(?=[A-Z])", "-", name).lower()
