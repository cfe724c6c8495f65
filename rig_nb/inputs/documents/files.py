"""Finding the files that a path, a folder or a pattern means, and reading each by what it holds."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from rig_nb_providers.types.errors import InputError

from ...hints import clipped, extra
from ..arguments import as_list
from ..formats import PDF, WORD, decoded, media_type_named, media_type_of, without_preamble
from .page import MAX_FILE_BYTES, MAX_UNPACKED_BYTES, Page, Unreadable, check_pages, check_tags
from .pdf import Images, pdf_pages
from .word import word_pages

# Hidden files, Word's lock files, and what Windows and macOS leave in folders.
_CLUTTER = re.compile(r"\..*|~\$.*|thumbs\.db|desktop\.ini|__macosx", re.IGNORECASE | re.DOTALL)
_HTML_SUFFIXES = (".html", ".htm", ".xhtml")
_HTML_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*<(?:!doctype html|html)", re.IGNORECASE)
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"


def files_in(sources: Any) -> list[str]:
    """Each file once: in the order given, and within a folder or a pattern by name, with 2 before 10."""
    files: dict[str, str] = {}
    several = isinstance(sources, Iterable) and not isinstance(sources, str | bytes)
    for source in as_list(sources):
        if not isinstance(source, str | os.PathLike) or not os.fspath(source):
            raise InputError(
                f"Give a file, a folder, a pattern or a list of these, not {clipped(repr(source))}."
            )
        name = os.path.expanduser(os.fsdecode(source))
        if re.match(r"\w\w+://", name):
            raise InputError(f"{clipped(name)} is a URL. Download it first, and give the file.")
        found = _expanded(name)
        if not (found or several):
            where = "" if os.path.isabs(name) else f" in {Path.cwd()}"
            raise InputError(f"No file matches '{clipped(name, 200)}'{where}.")
        for file in found or [name]:
            files.setdefault(os.path.abspath(file), file)
    return list(files.values())


def _expanded(name: str) -> list[str]:
    if os.path.isfile(name):
        return [name]
    if "\0" in name:
        return []
    # Scanners and cameras write .PDF, and *.pdf is meant to find it.
    pattern = re.sub(r"\.[A-Za-z]+$", lambda end: re.sub(r"\w", _either_case, end[0]), name)
    matches = (
        [name] if os.path.isdir(name) else glob.glob(pattern, recursive=True) if glob.has_magic(name) else []
    )
    found = (file for match in matches for file in _within(match))
    return sorted((file for file in found if not _CLUTTER.fullmatch(os.path.basename(file))), key=_natural)


def _either_case(letter: re.Match[str]) -> str:
    return f"[{letter[0].lower()}{letter[0].upper()}]"


def _within(path: str) -> Iterator[str]:
    if not os.path.isdir(path):
        yield path
        return
    closed: list[OSError] = []
    for folder, folders, names in os.walk(path, onerror=closed.append):
        folders[:] = [name for name in folders if not _CLUTTER.fullmatch(name)]
        yield from (os.path.join(folder, name) for name in names)
    yield from (error.filename for error in closed)


def _natural(name: str) -> list[Any]:
    return [int(part) if n % 2 else part for n, part in enumerate(re.split(r"([0-9]+)", name.casefold()))]


def pages_of(file: str, password: str | None, images: Images) -> Iterator[Page]:
    """Raises Unreadable for a file of which no page can be read."""
    data = without_preamble(_bytes_of(file), file)
    kind = media_type_of(data) or ""
    if kind == PDF:
        return pdf_pages(data, password, images)
    if kind == WORD:
        return map(Page, word_pages(data))
    if kind.startswith("image/"):
        return iter([Page(scanned=True, image=data if images else None)])
    if data.startswith(_OLD_OFFICE):
        raise Unreadable(
            "is locked, or is in an Office format from before 2007. Save it as .docx with no password"
        )
    if not kind and (media_type_named(file) or file.lower().endswith(".docx")):
        raise Unreadable("is damaged: it does not hold what its name says")
    if not kind and len(data) > MAX_UNPACKED_BYTES:
        raise Unreadable(f"is over {MAX_UNPACKED_BYTES // 10**6} MB, which is the limit for text")
    if file.lower().endswith(_HTML_SUFFIXES) or _HTML_START.match(data):
        return iter([Page(_html_text(data))])
    if kind or data.startswith(b"{\\rtf") or (text := decoded(data)) is None:
        raise Unreadable("is not a PDF, a Word file, HTML or text. Save it as one of these")
    check_pages(text.count("\f"))
    return (Page(page.strip("\n")) for page in text.rstrip().split("\f"))


def _bytes_of(file: str) -> bytes:
    if not os.path.isfile(file):
        raise Unreadable(
            "is not a file, or is a folder with none that can be read"
            if os.path.exists(file)
            else "was not found"
        )
    try:
        if (size := os.path.getsize(file)) > MAX_FILE_BYTES:
            raise Unreadable(f"is {size / 1e6:,.0f} MB, and the limit is {MAX_FILE_BYTES // 10**6} MB")
        return Path(file).read_bytes()
    except OSError as error:
        raise Unreadable(f"cannot be opened: {error.strerror}") from None


def _html_text(data: bytes) -> str:
    with extra("documents", "Reading HTML"):
        import turbohtml

    check_tags(data.count(b"<"))
    return turbohtml.parse(data, positions=False).to_text().strip()
