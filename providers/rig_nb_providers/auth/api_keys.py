"""Finding a provider's key."""

from __future__ import annotations

import os
import re

from ..types.errors import InputError
from ..types.spec import ProviderSpec
from . import scrubber

LOGIN = "rig.login"

logins: dict[str, str] = {}


def cleaned(key: str) -> str:
    """A key without what comes along when it is pasted."""
    return re.sub(r"^bearer\s+", "", key.strip(scrubber.PADDING), flags=re.IGNORECASE)


def checked(key: object, origin: str, *, expires: bool = False) -> str:
    """The key, if a header can carry it. The error never shows it, and from now on nothing else does."""
    if not isinstance(key, str) or not re.fullmatch(r"[ -~]+", key := cleaned(key)):
        raise InputError(f"The key from {origin} is not one line of plain ASCII text. Copy it again.")
    scrubber.remember(key, expires=expires)
    return key


def log_in(spec: ProviderSpec, key: object) -> None:
    """Use this key, ahead of the provider's variable, until the process ends."""
    logins[spec.name] = checked(key, LOGIN)


def find(spec: ProviderSpec) -> tuple[str, str]:
    """The provider's key and where it came from, or two empty strings."""
    if spec.name in logins:
        return logins[spec.name], LOGIN
    for variable in spec.key_env:
        if key := cleaned(os.environ.get(variable, "")):
            return key, variable
    return "", ""
