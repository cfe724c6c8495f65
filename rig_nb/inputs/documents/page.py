"""A document's page, and the limits on what is read."""

from __future__ import annotations

from dataclasses import dataclass

MAX_FILE_BYTES = 500_000_000
MAX_PAGES = 10_000
MAX_UNPACKED_BYTES = 50_000_000
# Parsed, a drawing instruction or a tag takes up to a hundred times its bytes.
MAX_DRAWING_BYTES = 15_000_000
MAX_TAGS = 3_000_000


class Unreadable(Exception):
    """A file cannot be read. The message follows its name: "is damaged"."""


@dataclass(slots=True)
class Page:
    """`scanned` marks a page whose content is a picture. A page that could not be read has only its `error`."""

    text: str = ""
    scanned: bool = False
    image: bytes | None = None
    error: str | None = None


def check_pages(pages: int) -> None:
    if pages > MAX_PAGES:
        raise Unreadable(f"has {pages:,} pages, and the limit is {MAX_PAGES:,}. Split it")


def check_unpacked(size: int, limit: int = MAX_UNPACKED_BYTES) -> None:
    if size > limit:
        raise Unreadable(f"has content that unpacks to more than {limit // 10**6} MB, which is the limit")


def check_tags(tags: int) -> None:
    if tags > MAX_TAGS:
        raise Unreadable(f"has {tags:,} tags, and the limit is {MAX_TAGS:,}. Split it")
