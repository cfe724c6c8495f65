"""Searches and citations, from what a reply says of web pages."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from ..types.messages import Citation, Json, Search
from .values import label, listed

_WEB_ADDRESS = re.compile(r"https?://[^\x00-\x1f\x7f]+", re.IGNORECASE)


def page(found: Any) -> Json | None:
    """The `url` and `title` of a result or of a bare URL. None unless it is on the web, and so safe to link."""
    if not isinstance(found, dict):
        found = {"url": found}
    url = found.get("url") or found.get("uri")
    if not (isinstance(url, str) and _WEB_ADDRESS.fullmatch(url := url.strip())):
        return None
    return {"url": label(url), "title": label(found.get("title"))}


def search(queries: Any, results: Any = None, *, error: Any = None) -> Search:
    return Search(
        queries=list(dict.fromkeys(label(query) for query in listed(queries) if query)),
        sources=list(filter(None, map(page, listed(results)))),
        error=label(error) or None,
    )


def citations(pages: Iterable[Any], start: Any = None, end: Any = None, shift: int = 0) -> list[Citation]:
    """A citation of each page, for the characters from `start` to `end` of a text that begins at `shift`."""
    spanned = type(start) is int and type(end) is int and 0 <= start <= end and end > 0
    span = {"start": start + shift, "end": end + shift} if spanned else {}
    return [Citation(**found, **span) for found in filter(None, map(page, pages))]


def annotated(annotations: Any, shift: int = 0) -> list[Citation]:
    """The citations in OpenAI's annotations. On Chat Completions, each is wrapped in `url_citation`."""
    found: list[Citation] = []
    for annotation in listed(annotations):
        if isinstance(annotation, dict) and isinstance(
            note := annotation.get("url_citation") or annotation, dict
        ):
            found += citations([note], note.get("start_index"), note.get("end_index"), shift)
    return found
