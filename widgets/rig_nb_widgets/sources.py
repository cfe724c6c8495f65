"""Web searches, and the pages that an answer cites."""

from __future__ import annotations

import re
from collections.abc import Sequence
from urllib.parse import quote, quote_plus

from . import elements as el
from .elements import Html, View
from .fences import open_fence
from .formulas import lift
from .state import SearchState, SourceLink
from .wording import count, dotted, lines, one_line

_MOST_MARKS = 200
_NUMBER = re.compile(r"(?<!!)\[([0-9]{1,3})\](?![(:])")
_URL_SIGNS = "%/:?#[]@!&'()+,;=~"
_OPEN_LINK = re.compile(r"\[[^\]]*$|\]\([^)]*$|://\S*[^\s).,]$|\\$")
_HOST = re.compile(r"https?://(?:[^/?#]*@)?([^/?#]+)", re.IGNORECASE)


def cited(text: str, sources: Sequence[SourceLink]) -> str:
    """Markdown with a numbered link after the words that each source supports, where that harms no markup."""
    marks = sorted({(end, end, number) for number, source in enumerate(sources, 1) for end in source.ends})
    if sources and not marks:  # the provider gives no places, as its model writes the numbers itself
        marks = [(*found.span(), int(found[1])) for found in _NUMBER.finditer(text)]
    parts, done = [], 0
    for start, end, number in marks[:_MOST_MARKS]:
        if is_new := start == end:
            start = end = max(done, len(text[:end].rstrip()))
        url = sources[number - 1].url if 0 < number <= len(sources) else ""
        if el.is_safe_link(url) and _is_in_prose(text, start):
            address = quote(url, safe=_URL_SIGNS, errors="replace")
            parts += [text[done:start], " " * is_new, f"[[{number}]](<{address}>)"]
            done = end
    return "".join(parts) + text[done:]


def _is_in_prose(text: str, at: int) -> bool:
    before, after = text[:at].rpartition("\n\n")[2], text[at:].partition("\n\n")[0]
    line = before.rpartition("\n")[2]
    inside = (
        open_fence(text[:at])
        or before.count("`") % 2
        or line.lstrip().startswith(("```", "~~~"))
        or line.endswith("|")
        or (line[-1:].isalnum() and after[:1].isalnum())
        or _OPEN_LINK.search(line[-2000:])
        or lift(before)[1] + lift(after)[1] != lift(before + after)[1]
    )
    return bool(line) and not inside


def sources_view(sources: Sequence[SourceLink]) -> View:
    items = (el.tag("div", f"[{number}] ", _link(source)) for number, source in enumerate(sources, 1))
    listed = (f"[{number}] {dotted(source.title, source.url)}" for number, source in enumerate(sources, 1))
    html = el.tag("div", *items, style="font-size:12px;margin:8px 0") if sources else Html()
    return View(html, lines(*listed))


def search_view(search: SearchState) -> View:
    """It looks like a tool call. Google's terms ask for its queries to be shown as links to its own results."""
    queries = [
        _link(
            SourceLink(f"https://www.google.com/search?q={quote_plus(query, errors='replace')}", query),
            host=False,
        )
        if search.on_google
        else one_line(query, 200)
        for query in search.queries
    ]
    outcome = search.error or (count(len(search.found), "page") if search.found else "")
    summary = el.tag(
        "span",
        el.strong("web search"),
        " ",
        el.join(queries, "; "),
        outcome and f" → {outcome}",
        style=el.MONO,
    )
    pages = [
        el.tag("div", _link(page), style="font-size:12px;margin:2px 0 2px 14px") for page in search.found
    ]
    body = el.fold(summary, *pages) if pages else el.tag("div", summary, style="margin:4px 0")
    html = el.card(body, tone="error" if search.error else "plain", snug=True)
    return View(html, dotted(f"[web search] {'; '.join(search.queries)}", outcome))


def _link(source: SourceLink, *, host: bool = True) -> Html:
    """The page's host stands beside its title, which could claim to be any site."""
    label = el.escape(one_line(source.title or source.url, 120))
    link = Html(f"{el.link_opening(source.url)}{label}</a>")
    site = _HOST.match(source.url) if host and source.title else None
    return el.join([link, el.tag("span", site[1], style="opacity:0.65") if site else ""], " ")
