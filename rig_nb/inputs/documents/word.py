"""The text of a Word file, as it reads with its tracked changes accepted."""

from __future__ import annotations

import io
import zipfile
from collections.abc import Iterator
from typing import Any

from ...hints import extra
from .page import MAX_FILE_BYTES, Unreadable, check_pages, check_tags, check_unpacked

_BREAK = "\f"
_W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
# Deleted and moved-away text, formatting, and the second copy of a text box that older readers show.
_UNSEEN = frozenset({"del", "moveFrom", "pPr", "rPr", "sdtPr", "Fallback"})


def word_pages(data: bytes) -> list[str]:
    """Pages end at page breaks, and where they ended when Word last saved the file.

    Headers lead the first page. Footnotes, endnotes and footers follow the last.
    """
    with extra("documents", "Reading a Word file"):
        import docx
        from docx.oxml import parse_xml

    try:
        _check_size(data)
        document = docx.Document(io.BytesIO(data))
        related = [link for link in document.part.rels.values() if not link.is_external]

        def parts(*kinds: str) -> list[str]:
            blobs = (
                link.target_part.blob for kind in kinds for link in related if link.reltype.endswith(kind)
            )
            return list(dict.fromkeys(_text(parse_xml(blob)).replace(_BREAK, "").strip() for blob in blobs))

        before, after = parts("/header"), parts("/footnotes", "/endnotes", "/footer")
        body = _text(document.element.body)
    except Unreadable, MemoryError:
        raise
    except Exception:  # zipfile, zlib, lxml and python-docx each fail in ways of their own
        raise Unreadable("is damaged, or is not a Word document. Save it again as .docx") from None
    # Word marks the page that follows a break too, which would otherwise leave an empty one between.
    pages = [page.strip("\n") for page in body.split(_BREAK) if page.strip()] or [""]
    check_pages(len(pages))
    pages[0] = "\n\n".join(filter(None, [*before, pages[0]]))
    pages[-1] = "\n\n".join(filter(None, [pages[-1], *after]))
    return pages


def _check_size(data: bytes) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_unpacked(sum(entry.file_size for entry in archive.infolist()), MAX_FILE_BYTES)
        markup = [entry for entry in archive.infolist() if entry.filename.endswith((".xml", ".rels"))]
        check_unpacked(sum(entry.file_size for entry in markup))
        check_tags(sum(archive.read(entry).count(b"<") for entry in markup))


def _text(element: Any) -> str:
    return "".join(_pieces(element))


def _pieces(parent: Any) -> Iterator[str]:
    for element in parent.iterchildren("*"):
        name = element.tag.rpartition("}")[2]
        if name == "t":
            yield element.text or ""
        elif name == "lastRenderedPageBreak" or (name == "br" and element.get(f"{_W}type") == "page"):
            yield _BREAK
        elif name in _CHARACTERS:
            yield _CHARACTERS[name]
        elif name in ("footnoteReference", "endnoteReference"):
            yield f"[{element.get(f'{_W}id')}]"
        elif name in ("footnote", "endnote"):
            yield f"[{element.get(f'{_W}id')}] {note}\n" if (note := _text(element).strip()) else ""
        elif name == "tr":
            yield _table_row(element)
        elif name == "p":
            style = {
                each.tag: each.get(f"{_W}val") for part in element.iterchildren(f"{_W}pPr") for each in part
            }
            starts_page = style.get(f"{_W}pageBreakBefore", "0") not in ("0", "false", "off")
            listed = f"{_W}numPr" in style
            yield f"{_BREAK * starts_page}{'- ' * listed}{_text(element)}\n"
        elif name not in _UNSEEN:
            yield from _pieces(element)


def _table_row(row: Any) -> str:
    """The cells on one line, between tabs. A row is never split between pages."""
    cells = [_text(cell) for cell in row.iterchildren(f"{_W}tc", f"{_W}sdt")]
    line = "\t".join(" ".join(cell.replace(_BREAK, "").split()) for cell in cells)
    return f"{_BREAK * any(_BREAK in cell for cell in cells)}{line}\n"
