"""Telling what a file holds, and reading its bytes as text."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import PurePath

PDF = "application/pdf"
WORD = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"

# Our own table, as `mimetypes` differs between machines and the media type is part of the cache key.
# Each media type has its suffixes and the bytes that such a file starts with.
_FORMATS = {
    "image/png": (".png", rb"\x89PNG\r\n"),
    "image/jpeg": (".jpg .jpeg", rb"\xff\xd8\xff"),
    "image/gif": (".gif", rb"GIF8[79]a"),
    "image/webp": (".webp", rb"RIFF....WEBP"),
    "image/heic": (".heic .heif", rb"\0...ftyp(?:hei[cx]|mif1)"),
    "image/avif": (".avif", rb"\0...ftypavi[fs]"),
    "image/tiff": (".tif .tiff", rb"II\*\0|MM\0\*"),
    "image/bmp": (".bmp", rb"BM....\0\0\0\0"),
    PDF: (".pdf", rb"\s*%PDF-"),
    "audio/wav": (".wav", rb"RIFF....WAVE"),
    "audio/mpeg": (".mp3", rb"ID3[\x02-\x04]|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]"),
    "audio/aac": (".aac", rb"\xff[\xf1\xf9]"),
    "audio/flac": (".flac", rb"fLaC"),
    "audio/ogg": (".ogg .oga .opus", rb"OggS\0"),
    "audio/mp4": (".m4a", rb"\0...ftypM4A"),
    "video/quicktime": (".mov", rb"\0...ftypqt"),
    "video/mp4": (".mp4 .m4v", rb"\0...ftyp"),
    "video/webm": (".webm .mkv", rb"\x1aE\xdf\xa3"),
    "video/x-msvideo": (".avi", rb"RIFF....AVI "),
    "video/mpeg": (".mpeg .mpg", rb"\0\0\x01[\xb3\xba]"),
}
_BY_SUFFIX = {suffix: kind for kind, (suffixes, _) in _FORMATS.items() for suffix in suffixes.split()}
_PDF_HEADER_WITHIN = 1024
# What Windows programs save as "Unicode" or "ANSI". Rarer encodings would only be mistaken for these.
_WINDOWS_ENCODINGS = (
    *("utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256"),
    *("cp874", "cp932", "cp949", "gb18030", "big5"),
)


def media_type_of(data: bytes) -> str | None:
    """The media type that a file's bytes show. Text has none."""
    if data.startswith(b"PK\x03\x04") and b"word/document" in data:
        return WORD
    return next(
        (kind for kind, (_, start) in _FORMATS.items() if re.match(start, data[:32], re.DOTALL)), None
    )


def media_type_named(name: str) -> str | None:
    """The media type that a file's suffix claims."""
    return _BY_SUFFIX.get(PurePath(name).suffix.lower())


def without_preamble(data: bytes, name: str = "") -> bytes:
    """A PDF without the byte order mark or stray lines that some servers put before it. Others are unchanged."""
    start = data.find(b"%PDF-", 0, _PDF_HEADER_WITHIN)
    if start <= 0 or media_type_of(data):
        return data
    only_marks = not data[:start].replace(b"\xef\xbb\xbf", b"").strip()
    return data[start:] if only_marks or media_type_named(name) == PDF else data


def decoded(data: bytes) -> str | None:
    """A file's text, with Unix line ends, or None if it is not text."""
    with suppress(UnicodeDecodeError):
        if b"\0" not in data:
            return data.decode("utf-8-sig").replace("\r\n", "\n")
    import chardet

    encoding = chardet.detect(data, max_bytes=len(data), include_encodings=_WINDOWS_ENCODINGS)["encoding"]
    with suppress(UnicodeDecodeError):
        if encoding and "\0" not in (text := data.decode(encoding)):
            return text.replace("\r\n", "\n")
    return None
