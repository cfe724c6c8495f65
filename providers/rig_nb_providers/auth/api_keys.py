"""Finding a provider's key."""

from __future__ import annotations

import os
import re

from ..types.errors import InputError
from ..types.spec import ProviderSpec
from . import saved, scrubber
from .login import Login

LOGIN = "rig.login"
KEYRING = "the system's keyring"

logins: dict[str, Login] = {}
_SCHEME = re.compile(r"^bearer\s+", re.IGNORECASE)


def cleaned(key: str) -> str:
    """A key without what comes along when it is pasted."""
    return _SCHEME.sub("", key.strip(scrubber.PADDING))


def checked(key: object, origin: str, *, expires: bool = False) -> str:
    """The key, if a header can carry it. The error never shows it, and from now on nothing else does."""
    if not isinstance(key, str) or not re.fullmatch(r"[ -~]+", key := cleaned(key)):
        raise InputError(f"The key from {origin} is not one line of plain ASCII text. Copy it again.")
    scrubber.remember(key, expires=expires)
    return key


def log_in(spec: ProviderSpec, key: str | Login) -> Login:
    """Use this key or sign-in, ahead of the provider's variable, until the process ends."""
    login = key if isinstance(key, Login) else Login(key=key)
    login.key = checked(login.key, LOGIN)
    logins[spec.name] = login
    return login


def find_login(spec: ProviderSpec) -> tuple[Login | None, str]:
    """This process's login, or else the provider's variable, or else a saved login; and which it was."""
    found, origin = _find(spec)
    return Login(key=found) if isinstance(found, str) else found, origin


def find(spec: ProviderSpec) -> tuple[str, str]:
    """The provider's key and where it came from, or two empty strings."""
    found, origin = _find(spec)
    return found.key if isinstance(found, Login) else found or "", origin


def _find(spec: ProviderSpec) -> tuple[Login | str | None, str]:
    if login := logins.get(spec.name):
        return login, LOGIN
    for variable in spec.key_env:
        if key := cleaned(os.environ.get(variable, "")):
            return key, variable
    login = saved.load(spec)
    return login, KEYRING if login else ""
