"""A model's Markdown as HTML that runs nothing and fetches nothing."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from rig_nb_providers.auth.scrubber import scrub_piece

from . import elements as el
from .elements import CELL, ROW, RULE, SCROLL, TABLE, Html, tint
from .fences import aligned
from .formulas import PLACEHOLDER, Formula, lift
from .syntax import coloured, lexer_for
from .tex import safe_tex
from .wording import clean

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_core import StateCore
    from markdown_it.token import Token

_JSON = re.compile(r'\s*+(\[\s*+)?\{\s*+"')
_PIPE = re.compile(r"(?<!\\)\|")
_LINE_BREAK = re.compile(r"<br ?/?>", re.IGNORECASE)
_SPECIAL = re.compile(r"[^ -#%'-;=?-\[\]-~]")  # all but the ASCII that needs no escaping
_FRESH_BLOCK = re.compile(r"\n\n(?=[#A-Za-z])")  # nothing but fenced code goes on past this
_SECTION = 500  # characters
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
    if is_json(text):
        return el.code_block(coloured(text.strip(), "json"))
    lifted, formulas = lift(aligned(text))
    writer, written = _Writer(formulas), []
    for tokens in _sections(lifted, _parser("://" in text)):
        if any(token.level >= _MAX_NESTING - 1 for token in tokens):  # the parser drops whatever lies deeper
            return el.prose(text)
        written.append("".join(writer.write(tokens)))
    return Html("".join(written))


def _sections(text: str, parser: MarkdownIt) -> Iterator[list[Token]]:
    """The tokens, a section at a time: all of a long text's at once would keep the garbage collector busy."""
    start, size = 0, _SECTION
    while start < len(text):
        end = found.end() if (found := _FRESH_BLOCK.search(text, start + size)) else len(text)
        tokens = parser.parse(text[start:end])
        if found and tokens and tokens[-1].type == "fence":  # it may have been cut
            size = 2 * (end - start)
        else:
            yield tokens
            start, size = end, _SECTION


def is_json(text: str) -> bool:
    return bool(_JSON.match(text))


@cache
def _parser(bare_links: bool) -> MarkdownIt:
    """The rule for bare links is slow to set up, so a text that has none does without it."""
    from markdown_it import MarkdownIt

    class Parser(MarkdownIt):
        def validateLink(self, url: str) -> bool:
            return el.is_safe_link(url)

        def normalizeLinkText(self, link: str) -> str:
            return link

    # Link definitions would vanish from the text, and one long address could be repeated without limit.
    parser = Parser("js-default", {"maxNesting": _MAX_NESTING, "linkify": bare_links}).disable("reference")
    if bare_links:
        assert parser.linkify is not None
        parser.linkify.set({"fuzzy_link": False, "fuzzy_email": False})  # or setup.py would be a link
    parser.core.ruler.after("block", "surplus_cells", _surplus_cells)
    return parser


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


class _Writer:
    """Writes tokens as HTML, and puts back the formulas that were lifted out."""

    def __init__(self, formulas: Sequence[Formula]) -> None:
        self._formulas = formulas
        self._numbers: list[int | None] = []  # the last item's number in each open list

    def write(self, tokens: Sequence[Token]) -> Iterator[str]:
        for position, token in enumerate(tokens):
            match token.type:
                case "inline":
                    yield from self.write(token.children or ())
                case "text" if not _SPECIAL.search(token.content):
                    yield scrub_piece(token.content)
                case "text" | "text_special":
                    yield from self._text(token.content)
                case "softbreak" | "hardbreak":
                    yield " " if self._is_beside_block(tokens, position) else "<br>"
                case "code_inline":
                    yield el.code(self._source(token.content))
                case "fence" | "code_block":
                    yield self._code(token)
                case "link_open":
                    yield self._link(token, "href")
                case "image":
                    label = f"[image: {self._source(token.content) or token.attrs['src']}]"
                    yield f"{self._link(token, 'src')}{el.escape(label)}</a>"
                case "table_open":
                    yield el.opening("div", style=SCROLL) + _start(token)
                case "table_close":
                    yield "</table></div>"
                case "ordered_list_open":
                    self._numbers.append(None)
                    yield _start(token)
                case "ordered_list_close":
                    self._numbers.pop()
                    yield "</ol>"
                case "list_item_open" if token.info:
                    yield self._numbered_item(int(token.info))
                case _ if not token.hidden:
                    yield f"</{token.tag}>" if token.nesting < 0 else _start(token)

    def _is_beside_block(self, tokens: Sequence[Token], position: int) -> bool:
        """A displayed formula breaks the line by itself."""
        before = "".join(token.content for token in tokens[max(0, position - 1) : position])
        after = "".join(token.content for token in tokens[position + 1 : position + 2])
        beside = PLACEHOLDER.fullmatch(before[before.rfind("\x02") :]), PLACEHOLDER.match(after)
        return any(found and self._formulas[int(found[1])].display for found in beside)

    def _source(self, text: str) -> str:
        return PLACEHOLDER.sub(lambda found: self._formulas[int(found[1])].source, text)

    def _text(self, text: str) -> Iterator[str]:
        for position, part in enumerate(PLACEHOLDER.split(text)):
            if position % 2:
                yield _formula(self._formulas[int(part)])
            else:
                yield "<br>".join(map(el.escape, _LINE_BREAK.split(part)))

    def _code(self, token: Token) -> Html:
        """What follows a fence is shown too, unless it is only the name of a language."""
        info = self._source(token.info).strip()
        code = coloured(self._source(token.content).rstrip("\n"), info.partition(" ")[0])
        return el.join(["" if not info or lexer_for(info) else el.muted(info), el.code_block(code)])

    def _link(self, token: Token, attribute: str) -> Html:
        return el.link_opening(str(token.attrs[attribute]), self._source(str(token.attrs.get("title", ""))))

    def _numbered_item(self, number: int) -> str:
        """Markdown counts on from the first item, which would falsify a list of years or of chosen steps."""
        last, self._numbers[-1] = self._numbers[-1], number
        return "<li>" if last is None or number in (last, last + 1) else f'<li value="{number}">'


def _formula(formula: Formula) -> Html:
    """MathJax typesets this in the browser. TeX that may not be typeset is shown as it was written."""
    tex = formula.tex and safe_tex(formula.tex)
    if not tex:
        return el.code(formula.source)
    if formula.display:
        return el.tag("span", el.verbatim(f"\\[{tex}\\]"), style="display:block;overflow:auto hidden")
    return el.tag("span", el.verbatim(f"\\({tex}\\)"))


def _start(token: Token) -> Html:
    return _styled(
        token.tag, token.type == "heading_open", token.attrs.get("style"), token.attrs.get("start", "")
    )


@lru_cache(256)
def _styled(name: str, is_heading: bool, style: object, start: object) -> Html:
    """`style` is a cell's alignment, and `start` a list's first number."""
    return el.opening(
        name,
        style=_STYLES.get(name, "") + (f";{style}" if style else ""),
        start=str(start),
        # A model's headings do not belong in the notebook's table of contents.
        class_="jp-toc-ignore" if is_heading else "",
    )
