"""Counting a PDF's pages."""

from __future__ import annotations

import threading

# PDFium must never be called from two threads at once, even for different documents.
PDFIUM_LOCK = threading.RLock()

_REMEMBERED = 4096
_counts: dict[tuple[int, int], int | None] = {}


def page_count(data: bytes) -> int | None:
    """The number of pages, or None for a file that is damaged or needs a password."""
    key = len(data), hash(data)  # the bytes themselves would keep every file in memory
    with PDFIUM_LOCK:
        if key not in _counts:
            if len(_counts) >= _REMEMBERED:
                _counts.clear()
            _counts[key] = _counted(data)
        return _counts[key]


def _counted(data: bytes) -> int | None:
    import pypdfium2  # type: ignore[import-untyped,unused-ignore]

    try:
        with pypdfium2.PdfDocument(data) as document:
            return len(document)
    except pypdfium2.PdfiumError:
        return None
