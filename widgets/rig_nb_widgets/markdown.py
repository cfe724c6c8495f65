"""A model's Markdown as HTML that runs nothing and fetches nothing."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from .elements import (
    CELL,
    ROW,
    RULE,
    SCROLL,
    TABLE,
    Html,
    code,
    code_block,
    escape,
    opening,
    prose,
    tag,
    tint,
)
from .fences import aligned
from .wording import clean

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_core import StateCore
    from markdown_it.rules_inline import StateInline
    from markdown_it.token import Token

_SAFE_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)
_JSON = re.compile(r'\s*(\[\s*)?\{\s*"')
_FORMULA = re.compile(r"\\\(.{1,500}?\\\)|\\\[.{1,500}?\\\]|\$\$.{1,500}?\$\$", re.DOTALL)

_PIPE = re.compile(r"(?<!\\)\|")
_MAX_NESTING = 24

_HEADING = "font-weight:600;line-height:1.3;margin:14px 0 6px;font-size:"
_LIST = "margin:6px 0;padding-left:24px"
_STYLES = {
    "p": "margin:6px 0",
    "h1": _HEADING + "19px",
    "h2": _HEADING + "16px",
    **dict.fromkeys(("h3", "h4", "h5", "h6"), _HEADING + "14px"),
    "ul": _LIST,
    "ol": _LIST,
    "blockquote": f"margin:6px 0;padding:0 12px;border-left:3px solid {tint('plain', 0.4)}",
    "hr": f"margin:12px 0;border:none;border-top:{RULE};height:0;background:transparent",
    "table": TABLE,
    "thead": "border:none",
    "tr": ROW,
    "th": f"{CELL};text-align:left",
    "td": f"{CELL};text-align:left",
}


def markdown(text: str) -> Html:
    text = clean(text)
    if _JSON.match(text):
        return code_block(text.strip())
    tokens = _parser().parse(aligned(text))
    if any(token.level >= _MAX_NESTING - 1 for token in tokens):  # the parser drops whatever lies deeper
        return prose(text)
    return Html("".join(_write(tokens)))


def excerpt(text: str, start: int, end: int | None = None) -> str:
    """Part of some Markdown, which is still code if it begins inside a code block."""
    in_code = start and (text.count("```", 0, start) % 2 or _JSON.match(text))
    return ("```\n" if in_code else "") + text[start:end]


def last_break(text: str, start: int, end: int) -> int:
    """The least jarring place to cut between two offsets: after a paragraph, a line or a word."""
    for gap in ("\n\n", "\n", " "):
        if (found := text.rfind(gap, start, end)) >= 0:
            return found + len(gap)
    return end


@cache
def _parser() -> MarkdownIt:
    from markdown_it import MarkdownIt

    class Parser(MarkdownIt):
        def validateLink(self, url: str) -> bool:
            return bool(_SAFE_LINK.match(url))

    # Link definitions would vanish from the text, and one long address could be repeated without limit.
    parser = Parser("js-default", {"maxNesting": _MAX_NESTING}).disable("reference")
    parser.inline.ruler.before("escape", "formula", _formula)
    parser.core.ruler.after("block", "surplus_cells", _surplus_cells)
    return parser


def _formula(state: StateInline, silent: bool) -> bool:
    """Keep LaTeX as typed, where Markdown would eat its backslashes, stars and underscores."""
    found = _FORMULA.match(state.src, state.pos, state.posMax)
    if found is None:
        return False
    if not silent:
        state.push("text", "", 0).content = found[0]
    state.pos = found.end()
    return True


def _surplus_cells(state: StateCore) -> None:
    """Put in a row's last cell what Markdown would drop: the text after one pipe too many."""
    source = state.src.split("\n")
    cells: list[Token] = []
    for token in state.tokens:
        if token.type == "tr_open":
            cells = []
        elif token.type == "inline":
            cells.append(token)
        elif token.type == "tr_close" and (span := cells[-1].map):
            row = source[span[0]].lstrip("> \t").rstrip().removeprefix("|").removesuffix("|")
            written = _PIPE.split(row)
            if len(written) > len(cells):
                cells[-1].content = "|".join(written[len(cells) - 1 :]).strip()


def _write(tokens: Iterable[Token]) -> Iterator[str]:
    for token in tokens:
        match token.type:
            case "inline":
                yield from _write(token.children or ())
            case "text" | "text_special":
                yield escape(token.content)
            case "softbreak" | "hardbreak":
                yield "<br>"
            case "code_inline":
                yield code(token.content)
            case "fence" | "code_block":
                yield code_block(token.content.rstrip("\n"))
            case "link_open":
                yield opening("a", **_link(token.attrs["href"]))
            case "image":
                yield tag("a", f"[image: {token.content or token.attrs['src']}]", **_link(token.attrs["src"]))
            case "table_open":
                yield opening("div", style=SCROLL) + _start(token)
            case "table_close":
                yield "</table></div>"
            case _ if not token.hidden:
                yield f"</{token.tag}>" if token.nesting < 0 else _start(token)


def _start(token: Token) -> Html:
    return _styled(
        token.tag, token.type == "heading_open", token.attrs.get("style"), token.attrs.get("start", "")
    )


@lru_cache(256)
def _styled(name: str, is_heading: bool, style: object, start: object) -> Html:
    """`style` is a cell's alignment, and `start` a list's first number."""
    return opening(
        name,
        style=_STYLES.get(name, "") + (f";{style}" if style else ""),
        start=str(start),
        # A model's headings do not belong in the notebook's table of contents.
        class_="jp-toc-ignore" if is_heading else "",
    )


def _link(address: object) -> dict[str, str]:
    # Markdown lets a link with a refused or missing address through, as one with an empty address.
    url = str(address)
    style = f"color:{tint('info')};text-decoration:underline" if url else ""
    return {"href": url, "title": url, "target": "_blank", "rel": "noopener noreferrer", "style": style}
