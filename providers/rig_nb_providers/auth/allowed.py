"""Which providers this process may send anything to."""

from __future__ import annotations

import os
from collections.abc import Iterable

from ..types.errors import InputError

_allowed: frozenset[str] | None


def allow_providers(names: Iterable[str] | None) -> None:
    """Bind every request from now on, by models made earlier too, to these providers. None allows all."""
    global _allowed
    if isinstance(names, str):
        names = names.replace(",", " ").split()
    _allowed = None if names is None else frozenset(str(name).strip().lower() for name in names)


def allowed_providers() -> frozenset[str] | None:
    return _allowed


def is_allowed(provider: str) -> bool:
    return _allowed is None or provider in _allowed


def require_allowed(provider: str) -> None:
    if _allowed is not None and provider not in _allowed:
        listed = ", ".join(sorted(_allowed)) or "none"
        raise InputError(f"Nothing was sent to {provider}: allow_providers lists only {listed}.")


allow_providers(os.environ.get("RIG_NB_ALLOW_PROVIDERS") or None)
