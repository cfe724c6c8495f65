"""Asking a provider which models it has."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import quote

from ..protocols import anthropic
from ..transport.endpoint import Endpoint
from ..types.errors import ProviderError

_MOST_PAGES = 100


class _Listing(NamedTuple):
    path: str
    items: str
    id: str
    cursor_parameter: str = "after"
    cursor: Callable[[Any], Any] = lambda page: page.get("has_more") and page.get("last_id")
    headers: dict[str, str] | None = None


_OPENAI = _Listing("/models", "data", "id")
_LISTINGS = {
    "openai-chat": _OPENAI,
    "openai-responses": _OPENAI,
    "anthropic": _Listing("/v1/models?limit=1000", "data", "id", "after_id", headers=anthropic.HEADERS),
    "gemini": _Listing(
        "/v1beta/models?pageSize=1000", "models", "name", "pageToken", lambda page: page.get("nextPageToken")
    ),
    "cohere": _Listing(
        "/v1/models?page_size=1000", "models", "name", "page_token", lambda page: page.get("next_page_token")
    ),
    "ollama": _Listing("/api/tags", "models", "name"),
}


async def list_models(endpoint: Endpoint) -> list[str]:
    """Every model's id, from all pages."""
    name, listing = endpoint.spec.name, _LISTINGS.get(endpoint.protocol)
    if listing is None or not endpoint.spec.lists_models:
        raise ProviderError("unsupported", f"{name} does not list its models. Its documentation names them.")
    prefix = "models/" if endpoint.protocol == "gemini" else ""

    def decode(page: Any) -> tuple[list[str], Any]:
        if isinstance(page, list):  # Together, for one, sends no envelope
            page = {listing.items: page}
        # Google leaves an empty list out, and Ollama may write it as null.
        items = (page[listing.items] if page else None) or ()
        return [item[listing.id].removeprefix(prefix) for item in items], listing.cursor(page)

    ids: list[str] = []
    cursors: set[str] = set()
    path = listing.path
    while len(cursors) < _MOST_PAGES:
        found, cursor = await endpoint.fetch(path, None, decode, headers=listing.headers)
        ids += found
        if not cursor or str(cursor) in cursors:
            return list(dict.fromkeys(ids)) if cursors else ids
        cursors.add(str(cursor))
        joiner = "&" if "?" in listing.path else "?"
        path = f"{listing.path}{joiner}{listing.cursor_parameter}={quote(str(cursor), safe='')}"
    raise ProviderError("bad_response", f"The list of models at {name} runs past {_MOST_PAGES} pages.")
