"""The pages of a PDF, read by PDFium."""

from __future__ import annotations

import io
import re
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any, Literal

from rig_nb_providers.types.pdf import PDFIUM_LOCK

from ...hints import extra
from .page import MAX_DRAWING_BYTES, MAX_UNPACKED_BYTES, Page, Unreadable, check_pages, check_unpacked

type Images = bool | Literal["all"]

IMAGE_PIXELS = 2000  # on the long side, which is about 170 dpi for A4
_STAMP_CHARACTERS = 100  # a scanner may print a date or a page number over the picture
_MAX_DEFLATE_RATIO = 1032
_STREAM = re.compile(rb"stream\r?\n")
_NOT_PARSED = re.compile(rb"/Subtype\s*/Image|/EmbeddedFile")
_MAX_FILTERS = 4


def pdf_pages(data: bytes, password: str | None, images: Images) -> Iterator[Page]:
    import pypdfium2 as pdfium

    _check_streams(data)
    with PDFIUM_LOCK:
        document = _opened(pdfium, data, password)
        count = len(document)
    try:
        check_pages(count)
        for number in range(count):
            try:
                with PDFIUM_LOCK, closing(document[number]) as source:
                    page = _page(pdfium.raw, source, images)
            except pdfium.PdfiumError:
                page = Page(error=f"has a damaged page {number + 1}")
            yield page
    finally:
        with PDFIUM_LOCK:
            document.close()


def _opened(pdfium: Any, data: bytes, password: str | None) -> Any:
    # A folder may mix files that need the password with files that only restrict editing, and refuse any.
    for attempt in dict.fromkeys([None, password]):
        try:
            document = pdfium.PdfDocument(data, attempt)
        except pdfium.PdfiumError as error:
            if error.err_code not in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY):
                raise Unreadable("is damaged. Save or download it again") from None
        else:
            return document
    raise Unreadable(
        "is locked, and that is not its password" if password else "is locked. Give its password="
    )


def _page(raw: Any, source: Any, images: Images) -> Page:
    with closing(source.get_textpage()) as characters:
        # PDFium joins a word that is hyphenated at a line's end with U+FFFE. The hyphen may belong to it.
        text = characters.get_text_range().replace("\r\n", "\n").replace("\ufffe", "-").strip()
    filled_in = _form_values(raw, source) if raw.FPDFPage_GetAnnotCount(source) else []
    page = Page("\n".join([text, *filled_in]).strip() if filled_in else text)
    if len(page.text) < _STAMP_CHARACTERS:
        page.scanned = _is_pictured(raw, source) if page.text else raw.FPDFPage_CountObjects(source) > 0
    if images == "all" or (images and page.scanned):
        page.image = _drawn(source)
    return page


def _form_values(raw: Any, source: Any) -> list[str]:
    """What was typed into a form's fields, which is not part of the page's own text."""

    def entry(annotation: Any, key: bytes) -> str:
        size = raw.FPDFAnnot_GetStringValue(annotation, key, None, 0)
        buffer = (raw.FPDF_WCHAR * (size // 2))()
        raw.FPDFAnnot_GetStringValue(annotation, key, buffer, size)
        return bytes(buffer)[:-2].decode("utf-16-le", "replace").strip()

    lines = []
    for position in range(raw.FPDFPage_GetAnnotCount(source)):
        annotation = raw.FPDFPage_GetAnnot(source, position)
        if raw.FPDFAnnot_GetSubtype(annotation) == raw.FPDF_ANNOT_WIDGET and (
            value := entry(annotation, b"V")
        ):
            lines.append(f"{entry(annotation, b'TU') or entry(annotation, b'T')}: {value}")
        raw.FPDFPage_CloseAnnot(annotation)
    return lines


def _is_pictured(raw: Any, source: Any) -> bool:
    """Whether pictures cover half of the page or more."""
    boxes = [picture.get_bounds() for picture in source.get_objects([raw.FPDF_PAGEOBJ_IMAGE])]
    covered = sum((right - left) * (top - bottom) for left, bottom, right, top in boxes)
    return bool(covered >= source.get_width() * source.get_height() / 2)


def _drawn(source: Any) -> bytes:
    buffer = io.BytesIO()
    scale = IMAGE_PIXELS / max(*source.get_size(), 1)
    with extra("documents", "Drawing a page"), closing(source.render(scale=scale)) as bitmap:
        bitmap.to_pil().convert("RGB").save(buffer, "JPEG", quality=85)
    return buffer.getvalue()


def _check_streams(data: bytes) -> None:
    """Refuse a stream that unpacks past the limits, since PDFium would hold all of it in memory."""
    position = 0
    while found := _STREAM.search(data, position):
        start, end = found.end(), data.find(b"endstream", found.end())
        position = end + len(b"endstream") if end > 0 else len(data)
        head = data[max(0, start - 500) : start].rpartition(b" obj")[2]
        filters = min(head.count(b"/Fl"), _MAX_FILTERS)
        if (position - start) * _MAX_DEFLATE_RATIO**filters <= MAX_DRAWING_BYTES or _NOT_PARSED.search(head):
            continue
        stream = data[start:position]
        with suppress(zlib.error):
            for _ in range(filters):
                stream = zlib.decompressobj().decompress(stream, MAX_UNPACKED_BYTES + 1)
                check_unpacked(len(stream))
        if stream[:1000].isascii():  # instructions, and not a font
            check_unpacked(len(stream), MAX_DRAWING_BYTES)
