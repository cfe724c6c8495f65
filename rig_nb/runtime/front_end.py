"""What the notebook's front end tells us with each cell that it runs, and what follows from it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from hashlib import blake2b
from typing import Any, NamedTuple

from . import state


class Request(NamedTuple):
    """One request to run a cell. JupyterLab names the cell, and the cells deleted since its last request."""

    id: str | None
    cell_id: str | None
    source: str
    deleted: frozenset[str] = frozenset()

    @classmethod
    def of(cls, shell: Any) -> Request:
        message: Mapping[str, Any] = getattr(shell, "parent_header", None) or {}
        metadata = message.get("metadata", {})
        return cls(
            message.get("header", {}).get("msg_id"),
            metadata.get("cellId"),
            message.get("content", {}).get("code", ""),
            frozenset(metadata.get("deletedCells") or ()),
        )

    @property
    def keys(self) -> list[str]:
        """What the store knows the cell by, best first. nbconvert and papermill give no ids."""
        if not self.source:
            return []
        text = f"{os.getcwd()}\0{self.source}".encode(errors="surrogatepass")
        return [*filter(None, [self.cell_id]), blake2b(text, digest_size=16).hexdigest()]


_followed: str | None = None


def follow(shell: Any) -> None:
    """Forget what the notebook no longer shows. A cell magic such as `%%time` begins its cell a second time."""
    global _followed
    request, now = Request.of(shell), state.current
    if request.id != _followed:
        _followed = request.id
        if now.has_conversations:
            now.conversations.follow_notebook(request.cell_id, request.deleted)
        if (failure := now.last_failure) and failure.cell_id in {request.cell_id, *request.deleted} - {None}:
            now.last_failure = failure._replace(shown=False)
