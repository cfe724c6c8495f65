"""What a user has logged in with."""

from __future__ import annotations

import json
import os
import threading
from base64 import urlsafe_b64decode
from contextlib import suppress
from dataclasses import dataclass, field
from time import time
from typing import Any

_EARLY_SECONDS = 60  # a token is replaced this long before it expires


@dataclass(slots=True, repr=False, eq=False)
class Login:
    """An API key or, with a `client_id`, a sign-in.

    A sign-in's `key` is long-lived and is only traded for `token`, which requests carry to `base_url` until
    the time `expires`. `is_saved` says that the system's keyring holds the copy that counts.
    """

    key: str
    client_id: str = ""
    token: str = ""
    expires: float = 0.0
    base_url: str = ""
    is_saved: bool = False
    process: int = field(default_factory=os.getpid)

    @property
    def is_fresh(self) -> bool:
        return bool(self.token) and time() < self.expires - _EARLY_SECONDS

    def take_over(self, newer: Login) -> None:
        self.key, self.client_id, self.base_url = newer.key, newer.client_id, newer.base_url
        self.token, self.expires = newer.token, newer.expires


def claims_of(token: str) -> dict[str, Any]:
    """What a JWT says, unverified; nothing if it is not one."""
    with suppress(ValueError, IndexError, RecursionError):
        if isinstance(claims := json.loads(urlsafe_b64decode(token.split(".")[1] + "==")), dict):
            return claims
    return {}


_locks: dict[int, threading.Lock] = {}


def process_lock() -> threading.Lock:
    """The lock under which credentials are fetched. Each process has its own, as a fork may inherit a held one."""
    return _locks.setdefault(os.getpid(), threading.Lock())
