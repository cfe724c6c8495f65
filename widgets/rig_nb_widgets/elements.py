"""The pieces that every view is made of.

A child that is a plain `str` is escaped, and one that is `Html` is not, so text stays text unless a view
goes out of its way. Styles are inline and literal, because untrusted notebooks drop style sheets and CSS
variables. Text inherits its colour and surfaces are translucent, which suits light and dark themes alike.
"""

from __future__ import annotations

import base64
import html
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from .wording import clean, clip

type Tone = Literal["plain", "info", "good", "warning", "error"]

_RGB: dict[Tone, str] = {
    "plain": "128,128,128",
    "info": "56,132,220",
    "good": "46,160,90",
    "warning": "222,152,20",
    "error": "226,72,61",
}
_PLAIN_CHARS = 300_000
_SAFE_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)
_BACKTICKS = re.compile(r"`([^`\n]+)`")
_IMAGE_TYPES = {b"\x89PNG": "png", b"\xff\xd8\xff": "jpeg", b"GIF8": "gif", b"RIFF": "webp"}


def tint(tone: Tone, alpha: float = 1) -> str:
    return f"rgba({_RGB[tone]},{alpha})"


RULE = f"1px solid {tint('plain', 0.3)}"
MONO = "font-family:Menlo,Consolas,monospace;font-size:12px"
SMALL = "font-size:12px;opacity:0.72"
# Jupyter's own style sheet centres tables, stripes their rows and aligns their cells to the right.
TABLE = "border-collapse:collapse;table-layout:auto;margin:0;border:none;font-size:13px"
ROW = "background:transparent"
CELL = f"padding:4px 10px;border:none;border-bottom:{RULE};vertical-align:top"
SCROLL = "overflow-x:auto;margin:8px 0"


class Html(str):
    """Markup that is safe to show as it is."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class View:
    """Something to show, as HTML and as plain text. IPython displays it as either."""

    html: Html
    text: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "text", clean(self.text))

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        # Whatever shows only the plain text is spared a second copy of a huge answer.
        text = clip(self.text, _PLAIN_CHARS) if self.html else self.text
        return {"text/html": page(self.html), "text/plain": text}


def escape(text: str) -> Html:
    """Text as HTML. MathJax does not look across elements, so a span disarms each of its delimiters."""
    if isinstance(text, Html):
        return text
    return Html(verbatim(text).replace("$", "<span>$</span>").replace("\\", "<span>\\</span>"))


def verbatim(text: str) -> Html:
    """Text as HTML in which MathJax finds its delimiters, except inside `pre` and `code`."""
    return text if isinstance(text, Html) else Html(html.escape(clean(text), quote=False))


def join(children: Iterable[str], separator: str = "") -> Html:
    return Html(escape(separator).join(escape(child) for child in children if child))


def opening(name: str, **attributes: str) -> Html:
    """A start tag. Empty attributes are left out, and `class_` is written `class`."""
    pairs = (
        f' {key.rstrip("_")}="{html.escape(clean(value))}"' for key, value in attributes.items() if value
    )
    return Html(f"<{name}{''.join(pairs)}>")


def tag(name: str, *children: str, **attributes: str) -> Html:
    return Html(f"{opening(name, **attributes)}{join(children)}</{name}>")


def stack(views: Iterable[View]) -> View:
    """Views one under another."""
    views = list(views)
    return View(join(view.html for view in views), "\n\n".join(view.text for view in views if view.text))


def page(*children: str) -> Html:
    """The box around a whole output, which nothing inside can draw beyond."""
    if not any(children):
        return Html()
    style = "font-size:14px;line-height:1.5;text-align:left;overflow:hidden;overflow-wrap:break-word"
    return tag("div", *children, class_="rig-nb", style=style)


def strong(*children: str) -> Html:
    return tag("span", *children, style="font-weight:600")


def muted(*children: str) -> Html:
    """A line of small print, or nothing if it has no content."""
    return (
        tag("div", *children, style=f"{SMALL};margin:4px 0;white-space:pre-wrap") if any(children) else Html()
    )


def prose(*children: str) -> Html:
    """Text that keeps its line breaks."""
    return tag("div", *children, style="white-space:pre-wrap;margin:4px 0")


def code(text: str) -> Html:
    style = f"{MONO};background:{tint('plain', 0.14)};padding:1px 4px;border-radius:3px;white-space:pre-wrap"
    return tag("code", verbatim(text), style=style)


def message(text: str) -> Html:
    """One of our own messages, in which `backticks` mark code."""
    return join(code(part) if i % 2 else part for i, part in enumerate(_BACKTICKS.split(text)))


def code_block(text: str) -> Html:
    style = (
        f"{MONO};background:{tint('plain', 0.1)};margin:6px 0;padding:8px 12px;border-radius:6px;"
        "line-height:1.5;white-space:pre-wrap;overflow-wrap:break-word"
    )
    # A parser drops the newline that follows <pre>, so the text's own first one survives.
    return tag("pre", "\n", verbatim(text), style=style)


def is_safe_link(url: str) -> bool:
    return bool(_SAFE_LINK.match(url))


def link_opening(url: str, title: str = "") -> Html:
    """The start tag of a link, whose tooltip tells where it leads. An unsafe address leads nowhere."""
    if not is_safe_link(url):
        return opening("a")
    style = f"color:{tint('info')};text-decoration:underline"
    return opening(
        "a", href=url, title=f"{title} {url}".strip(), target="_blank", rel="noopener noreferrer", style=style
    )


def badge(text: str, tone: Tone = "plain") -> Html:
    style = f"font-size:11px;font-weight:600;padding:2px 8px;border-radius:9px;background:{tint(tone, 0.22)}"
    return tag("span", text, style=f"{style};white-space:nowrap")


def callout(tone: Tone, *children: str) -> Html:
    style = f"margin:6px 0;padding:6px 12px;border-left:3px solid {tint(tone)};background:{tint(tone, 0.1)}"
    return tag("div", *children, style=f"{style};border-radius:3px;font-size:13px;white-space:pre-wrap")


def heading(title: str, *badges: Html, aside: str = "") -> Html:
    """A title and its badges, with small print at the far end of the line."""
    style = "display:flex;flex-wrap:wrap;align-items:baseline;column-gap:8px;margin:4px 0"
    far = tag("span", aside, style=f"{SMALL};margin-left:auto") if aside else ""
    return tag("div", strong(title), *badges, far, style=style)


def fold(summary: str, *children: str, unfolded: bool = False) -> Html:
    label = tag("summary", summary, style="cursor:pointer;font-size:12px;display:list-item")
    return tag("details", label, *children, style="margin:4px 0", open="open" if unfolded else "")


def card(*children: str, tone: Tone = "plain", snug: bool = False) -> Html:
    border = RULE if tone == "plain" else f"1px solid {tint(tone, 0.7)}"
    style = f"border:{border};border-radius:6px;padding:{'0 10px' if snug else '6px 14px'};margin:6px 0"
    return tag("div", *children, style=f"{style};display:flex;flex-direction:column;min-width:0")


def columns(cards: Iterable[Html]) -> Html:
    """Cards of equal width and height, as many to a line as fit."""
    style = "display:grid;grid-template-columns:repeat(auto-fit,minmax(260px,1fr));column-gap:12px"
    return tag("div", *cards, style=style)


def bar(*parts: tuple[float, Tone]) -> Html:
    """A bar filled from the left with fractions of its width. The smallest part stays visible."""
    fills = (
        tag("div", style=f"width:{min(share, 1):.2%};min-width:4px;background:{tint(tone)}")
        for share, tone in parts
        if share > 0
    )
    style = f"display:flex;height:6px;margin:6px 0;border-radius:3px;background:{tint('plain', 0.2)}"
    return tag("div", *fills, style=f"{style};overflow:hidden")


def image(data: bytes, alt: str = "image") -> Html:
    """A raster image, held in the notebook itself. SVG is not one: it can carry script."""
    kind = next((kind for magic, kind in _IMAGE_TYPES.items() if data.startswith(magic)), None)
    if kind is None:
        return muted(f"An image of {len(data):,} bytes, in a format that cannot be shown")
    source = f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
    return opening(
        "img", src=source, alt=alt, style="display:block;align-self:flex-start;max-width:100%;margin:6px 0"
    )


def table(
    header: Sequence[str],
    rows: Iterable[Sequence[str]],
    *,
    numeric: Sequence[bool] = (),
    tones: Sequence[Tone | None] = (),
) -> Html:
    """A table. `numeric` says which columns align right, and `tones` which rows are tinted."""

    def line(name: str, cells: Sequence[str], tone: Tone | None = None) -> Html:
        figure = "right;white-space:nowrap" if name == "td" else "right"
        aligned = (
            tag(name, cell, style=f"{CELL};text-align:{figure if any(numeric[i : i + 1]) else 'left'}")
            for i, cell in enumerate(cells)
        )
        return tag("tr", *aligned, style=f"background:{tint(tone, 0.13)}" if tone else ROW)

    head = tag("thead", line("th", header), style="border:none") if header else ""
    body = tag("tbody", *(line("td", row, *tones[i : i + 1]) for i, row in enumerate(rows)))
    return tag("div", tag("table", head, body, style=TABLE), style=SCROLL)


def text_table(rows: Sequence[Sequence[str]]) -> str:
    """The plain-text form of a table."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=False)).rstrip() for row in rows)
