"""Finding a provider's key, and keeping keys out of errors."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from urllib.parse import quote

from ..types.errors import InputError, ProviderError
from ..types.spec import ProviderSpec

LOGIN = "rig.login"
HIDDEN = "[hidden]"
_ENOUGH = 16  # characters of a key that are more than its vendor's prefix
_PADDING = " \t\r\n\u00a0\u200b\ufeff'\"`‘’“”"

logins: dict[str, str] = {}


def cleaned(key: str) -> str:
    """A key without what comes along when it is pasted."""
    return re.sub(r"^bearer\s+", "", key.strip(_PADDING), flags=re.IGNORECASE)


def checked(key: object, origin: str) -> str:
    """The key, if a header can carry it. The error never shows it."""
    if not isinstance(key, str) or not re.fullmatch(r"[ -~]+", key := cleaned(key)):
        raise InputError(f"The key from {origin} is not one line of plain ASCII text. Copy it again.")
    return key


def find(spec: ProviderSpec) -> tuple[str, str]:
    """The provider's key and where it came from, or two empty strings."""
    if spec.name in logins:
        return logins[spec.name], LOGIN
    for variable in spec.key_env:
        if key := cleaned(os.environ.get(variable, "")):
            return key, variable
    return "", ""


def scrubbed(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        # Placeholders such as "x", "none" or "ollama" guard nothing, and would eat the words of a message.
        if len(secret) >= 8 or (len(secret) >= 4 and not secret.isalpha()):
            for form in (secret, quote(secret, safe=""), secret.replace("/", "\\/"), repr(secret)[1:-1]):
                text = text.replace(form, HIDDEN)
        if len(secret) > _ENOUGH:  # whoever shortened the message may have cut through it
            text = re.sub(re.escape(secret[:_ENOUGH]) + r"[\w.+/=-]*", HIDDEN, text)
    return text


def scrub(error: ProviderError, secrets: list[str]) -> None:
    """Take the secrets out of all that an error holds."""
    error.args = (scrubbed(str(error), secrets),)
    error.__context__ = None
    if error.provider_message:
        error.provider_message = scrubbed(error.provider_message, secrets)
    if error.provider_request_id:
        error.provider_request_id = scrubbed(error.provider_request_id, secrets)
    if error.partial and scrubbed(events := repr(list(error.partial.raw or ())), secrets) != events:
        error.partial.raw = None
