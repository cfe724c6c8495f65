"""Files, URLs, bytes and figures as content for a model."""

from __future__ import annotations

import base64
import io
import os
import re
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote, unquote_to_bytes, urlsplit

from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.messages import Audio, Document, Image, Media, Video, well_formed

from ..hints import clipped
from .documents.page import Unreadable
from .documents.word import word_pages
from .formats import PDF, WORD, decoded, media_type_named, media_type_of, without_preamble
from .tables import is_other_table
from .values import as_text, instance_of, is_table

MAX_BYTES = 100_000_000
FIGURE_DPI = 100

_TEXT_SUFFIXES = (".txt", ".md", ".csv", ".tsv", ".json", ".py", ".html", ".htm", ".xml")
_CLASSES: dict[str, type[Media]] = {"image": Image, "audio": Audio, "video": Video}
_URL = re.compile(r"(?:https?|gs|s3)://", re.IGNORECASE)
_KINDS = "an image (PNG, JPEG, GIF or WebP), a PDF, a Word file (.docx), audio, video or text"


def attachment(value: Any) -> Media:
    """Content for a path, a URL (which the provider fetches), bytes, a figure or an image."""
    if isinstance(value, Media):
        return value
    if isinstance(value, str) and _URL.match(value.strip()):
        return _from_url(value.strip())
    if isinstance(value, str) and (uri := re.match(r"data:[^,]*?(;base64)?,", value)):
        return _from_data_uri(value[uri.end() :], encoded=bool(uri[1]))
    if isinstance(value, str | os.PathLike):
        return _from_file(os.fsdecode(value))
    if isinstance(value, bytes | bytearray | memoryview | io.BytesIO):
        return _from_bytes(value.getvalue() if isinstance(value, io.BytesIO) else bytes(value))
    if instance_of(value, "IPython.core.display", "Image"):
        return _from_url(value.url) if value.data is None else _from_bytes(_from_base64(value.data))
    if is_picture(value) or hasattr(type(value), "_repr_png_"):
        return _from_bytes(_drawn(value))
    if is_table(value) or is_other_table(value):
        return _from_bytes(as_text(value).encode())
    raise InputError(
        f"Cannot attach a {type(value).__name__}. Give a path, a URL, bytes, a figure or an image."
    )


def is_file(value: Any) -> bool:
    """Whether a value in a template stands for a file, and so is attached instead of written out."""
    if isinstance(value, bytes):
        return value.decode(errors="ignore").encode() != value or media_type_of(value) == PDF
    if isinstance(value, os.PathLike):
        return not os.path.isdir(value)
    return isinstance(value, Media) or is_picture(value)


def is_picture(value: Any) -> bool:
    """Whether a value is a figure or an image."""
    if isinstance(value, Image) or _figure_of(value) is not None or instance_of(value, "PIL.Image", "Image"):
        return True
    # A formula draws itself too, but its text says more.
    return hasattr(type(value), "_repr_png_") and not hasattr(type(value), "_repr_latex_")


def _figure_of(value: Any) -> Any:
    if instance_of(value, "numpy", "ndarray") and value.dtype.kind == "O" and value.size:
        value = value.flat[0]  # The grid of axes that plt.subplots and DataFrame.hist return.
    if instance_of(value, "matplotlib.artist", "Artist") or instance_of(
        value, "seaborn.axisgrid", "_BaseGrid"
    ):
        return getattr(value.figure, "figure", None)
    return None


def _drawn(picture: Any) -> bytes:
    buffer = io.BytesIO()
    if (figure := _figure_of(picture)) is not None:
        margins = dict(vars(figure.subplotpars))
        # matplotlib's version would otherwise be in the bytes, and so in the cache key.
        figure.savefig(buffer, format="png", dpi=FIGURE_DPI, bbox_inches="tight", metadata={"Software": None})
        if instance_of(figure.get_layout_engine(), "matplotlib.layout_engine", "TightLayoutEngine"):
            figure.subplots_adjust(**margins)  # It moves the axes a little at each drawing.
    elif instance_of(picture, "PIL.Image", "Image"):
        from PIL.ImageOps import exif_transpose

        upright = exif_transpose(picture)
        if picture.format == "JPEG":  # A photograph is many times larger as a PNG.
            upright.convert("RGB").save(buffer, "JPEG", quality=95)
        else:
            fits = upright.mode in ("1", "L", "LA", "I;16", "P", "RGB", "RGBA")
            (upright if fits else upright.convert("RGB")).save(buffer, "PNG")
    else:
        drawn = picture._repr_png_()
        data = drawn[0] if isinstance(drawn, tuple) else drawn
        if not data:
            raise InputError(
                f"This {type(picture).__name__} gave no image. Save it to a file and attach that."
            )
        return _from_base64(data)
    return buffer.getvalue()


def _from_base64(data: bytes | str) -> bytes:
    return base64.b64decode(data) if isinstance(data, str) else data


def _from_data_uri(payload: str, encoded: bool) -> Media:
    try:
        data = _from_base64(payload) if encoded else unquote_to_bytes(payload)
    except ValueError:
        raise InputError("The data: URI is not valid base64.") from None
    return _from_bytes(data)


def _from_url(url: str) -> Media:
    try:
        path = PurePosixPath(unquote(urlsplit(url).path))
    except ValueError:
        raise InputError(f"{clipped(url)!r} is not a valid URL.") from None
    suffix, name = path.suffix.lower(), path.name or None
    if suffix in _TEXT_SUFFIXES:
        return Document(media_type="text/plain", url=url, name=name)
    if media_type := media_type_named(path.name):
        return _class_of(media_type)(media_type=media_type, url=url, name=name)
    if "pdf" in path.parts:  # As on arXiv.
        return Document(media_type=PDF, url=url, name=name)
    return Image(url=url, name=name)


def _from_file(text: str) -> Media:
    path = Path(os.path.expanduser(text))
    try:
        if not path.exists():
            path = Path(os.path.expanduser(text.strip().strip("\"'")))
        if not path.is_file():
            raise InputError(_not_a_file(text, path))
        _check_size(path.stat().st_size, path.name)
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read '{clipped(text, 200)}': {error.strerror}.") from None
    return _from_bytes(data, well_formed(path.name))


def _not_a_file(text: str, path: Path) -> str:
    if path.exists():
        return f"'{clipped(text, 200)}' is not a file. Attach the files themselves, one by one."
    where = "" if path.is_absolute() else f" in {Path.cwd()}"
    return f"There is no file '{clipped(text, 200)}'{where}."


def _from_bytes(data: bytes, name: str | None = None) -> Media:
    label = name or "The attachment"
    _check_size(len(data), label)
    if not data:
        raise InputError(f"{label} is empty.")
    data = without_preamble(data, label)
    if (media_type := media_type_of(data)) == WORD:
        return Document.from_text(_word_text(data, label), name)
    if media_type:
        return _class_of(media_type)(data, media_type, name=name)
    if media_type_named(label):
        raise InputError(f"{label} does not hold what its name says. It may be damaged; save it again.")
    if (text := decoded(data)) is None:
        raise InputError(f"{label} is not {_KINDS} without NUL characters. Save it as one of these.")
    return Document.from_text(text, name)


def _word_text(data: bytes, label: str) -> str:
    try:
        text = "\n".join(word_pages(data))
    except Unreadable as reason:
        raise InputError(f"{label} {reason}.") from None
    if not text.strip():
        raise InputError(f"{label} has no text. If it holds pictures, save it as a PDF.")
    return text


def _class_of(media_type: str) -> type[Media]:
    return _CLASSES.get(media_type.partition("/")[0], Document)


def _check_size(size: int, label: str) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{label} is {size / 1e6:,.0f} MB; an attachment can be {MAX_BYTES // 10**6} MB at most."
        )
