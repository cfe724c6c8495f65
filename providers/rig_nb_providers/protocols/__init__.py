"""The wire protocols, one module each. A protocol is pure: see `base.WireProtocol`."""

from __future__ import annotations

from importlib import import_module
from typing import cast

from ..types.errors import InputError
from .base import WireProtocol

NAMES = ("openai-chat", "openai-responses", "anthropic", "gemini", "ollama", "cohere", "bedrock")


def load(name: str) -> WireProtocol:
    if name not in NAMES:
        raise InputError(f"protocol is one of {', '.join(NAMES)}; not {name!r}.")
    return cast(WireProtocol, import_module(f"{__name__}.{name.replace('-', '_')}"))
