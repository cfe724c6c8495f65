"""Logins that are kept in the system's keyring.

An empty file for each provider marks that there is one. Without it the keyring, which is slow to import and
may ask to be unlocked, is never touched.
"""

from __future__ import annotations

import json
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from ..types.errors import InputError
from ..types.spec import ProviderSpec
from . import addresses, scrubber
from .login import Login

if TYPE_CHECKING:
    from keyring.backend import KeyringBackend

SERVICE = "rig-nb"
_SECURE = 1  # keyring's own threshold for a backend that it recommends; plain files rank below it
_LOCK_SECONDS = 90

# By marker file: when it was written, and the origin and login that the keyring then held.
_read: dict[str, tuple[int, str, Login]] = {}


@cache
def _folder(home: str) -> str:
    if home and home.lower() != "none":
        return os.path.join(os.path.abspath(os.path.expanduser(home)), "logins")
    from platformdirs import user_data_dir

    return os.path.join(user_data_dir("rig-nb", appauthor=False), "logins")


def path_of(name: str) -> str:
    """A file in the folder of logins, which holds no secret."""
    return _folder(os.environ.get("RIG_NB_HOME", "").strip()) + os.sep + name


def is_marked(spec: ProviderSpec) -> bool:
    return os.access(path_of(spec.name), os.F_OK)


def secure_keyring(spec: ProviderSpec) -> KeyringBackend:
    """The system's keyring, or an error that says what to do without one."""
    import keyring

    chosen = keyring.get_keyring()
    backends: list[KeyringBackend] = getattr(chosen, "backends", [chosen])
    for backend in backends:
        if backend.priority >= _SECURE:
            return backend
    variable = f"set {spec.key_env[0]} where the kernel starts, " if spec.key_env else ""
    raise InputError(
        f"This machine has no keyring to save a key in, as is usual on a server. Instead, {variable}"
        "log in without saving in each kernel, or install a backend of the keyring package."
    )


def load(spec: ProviderSpec) -> Login | None:
    """The saved login, if it was made for the server that the provider's name leads to now."""
    if not is_marked(spec):
        return None
    path = path_of(spec.name)
    try:
        written = os.stat(path).st_mtime_ns
        if path not in _read or _read[path][0] != written:
            if (record := read(spec)) is None:
                return None
            _read[path] = written, *record
    except (OSError, InputError) as error:
        logging.getLogger("rig_nb").info("The saved login for %s cannot be read: %s", spec.name, error)
        return None
    _, origin, login = _read[path]
    return login if origin == _origin(spec) else None


def read(spec: ProviderSpec) -> tuple[str, Login] | None:
    """The origin and login in the keyring at this moment."""
    backend = secure_keyring(spec)
    with _keyring_errors("read"):
        if (text := backend.get_password(SERVICE, spec.name)) is None:
            return None
        record = json.loads(text)
        login = Login(key=record["key"], client_id=record["client_id"], is_saved=True)
        if login.client_id and (text := backend.get_password(SERVICE, _token_entry(spec))):
            login.token, login.expires, login.base_url = json.loads(text)
        scrubber.remember(login.key)
        scrubber.remember(login.token, expires=True)
        return record["origin"], login


def save(spec: ProviderSpec, login: Login) -> None:
    backend, marker = secure_keyring(spec), Path(path_of(spec.name))
    with _keyring_errors("written"):
        record = {"key": login.key, "client_id": login.client_id, "origin": _origin(spec)}
        backend.set_password(SERVICE, spec.name, json.dumps(record))
        _forget_token(backend, spec)
        if login.token:
            with suppress(Exception):  # Windows takes only 2,560 bytes, and a lost token is fetched again
                token = [login.token, login.expires, login.base_url]
                backend.set_password(SERVICE, _token_entry(spec), json.dumps(token))
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.touch()
    login.is_saved = True
    _read.pop(str(marker), None)


def remove(spec: ProviderSpec) -> None:
    backend = secure_keyring(spec)
    with _keyring_errors("written"):
        if backend.get_password(SERVICE, spec.name) is not None:
            backend.delete_password(SERVICE, spec.name)
        _forget_token(backend, spec)
        Path(path_of(spec.name)).unlink(missing_ok=True)
    _read.pop(path_of(spec.name), None)


@contextmanager
def locked(spec: ProviderSpec) -> Iterator[None]:
    """Keep other processes from this provider's saved login."""
    from filelock import FileLock

    path = Path(path_of(f".{spec.name}.lock"))
    lock = FileLock(path, timeout=_LOCK_SECONDS)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except OSError as error:
        raise InputError(f"{path} could not be locked ({type(error).__name__}). Check RIG_NB_HOME.") from None
    try:
        yield
    finally:
        lock.release()


def _token_entry(spec: ProviderSpec) -> str:
    return f"{spec.name}/token"


def _forget_token(backend: KeyringBackend, spec: ProviderSpec) -> None:
    if backend.get_password(SERVICE, _token_entry(spec)) is not None:
        backend.delete_password(SERVICE, _token_entry(spec))


def _origin(spec: ProviderSpec) -> str:
    url = addresses.home_url(spec)
    if not url or spec.auth in ("aws", "google"):  # one key serves all of a cloud's regions
        return ""
    return addresses.parse(url, spec).origin


@contextmanager
def _keyring_errors(done: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each backend raises its own platform's errors, which may quote the secret
        raise InputError(
            f"The system's keyring could not be {done} ({type(error).__name__}). Unlock it, and try again."
        ) from None
