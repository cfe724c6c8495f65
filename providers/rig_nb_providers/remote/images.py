"""Scaling images down to what a provider takes. Only the request that is sent changes, and never its key."""

from __future__ import annotations

import asyncio
import io
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any

from ..types.errors import InputError
from ..types.messages import Image, Message, ToolResult
from ..types.request import CompletionRequest


@dataclass(frozen=True, slots=True)
class _Limits:
    """Bytes before base64, which adds a third: of one image, and of all in a request."""

    each: int
    total: int


_CLAUDE, _OPENAI = _Limits(3_700_000, 15_000_000), _Limits(15_000_000, 36_000_000)
_GEMINI = _Limits(14_000_000, 14_000_000)
_KNOWN = {
    "anthropic": _CLAUDE,
    "bedrock": _CLAUDE,
    "openai": _OPENAI,
    "azure": _OPENAI,
    "gemini": _GEMINI,
    "vertex": _GEMINI,
}
_ASSUMED = _Limits(2_900_000, 14_000_000)  # a gateway may lead to any provider

_MAX_SIDE, _MAX_PIXELS = 8000, 30_000_000
_MANY_IMAGES, _MAX_SIDE_OF_MANY = 20, 2000  # Claude's rule
_NEVER_TAKEN = ("image/tiff", "image/bmp")
_REMEMBERED = 16

# A conversation sends its photos again at each turn, and a job its constant ones with each row.
_scaled: dict[tuple[int, ...], tuple[bytes, str]] = {}


async def fit_images(request: CompletionRequest, provider: str, model: str) -> CompletionRequest:
    """The request with each image within the provider's limits, in a format that providers read."""
    images = [part for message in request.messages for part in _images_in(message.content)]
    images += _images_in(request.documents)
    if not images:
        return request
    is_claude = "claude" in model.lower()
    limits = _CLAUDE if is_claude else _KNOWN.get(provider, _ASSUMED)
    sizes = [len(image.data or b"") for image in images]
    size = limits.each if sum(sizes) <= limits.total else min(limits.each, limits.total // len(images))
    side = _MAX_SIDE_OF_MANY if is_claude and len(images) > _MANY_IMAGES else _MAX_SIDE
    if find_spec("PIL"):
        return await asyncio.to_thread(_with_images, request, lambda image: _fitted(image, size, side))
    too_large = limits is not _ASSUMED and max(sizes) > limits.each
    if too_large or any(image.media_type in _NEVER_TAKEN for image in images):
        raise InputError(
            f"{provider} takes an image like this only once it is scaled or converted, which needs an extra. "
            'In your checkout of rig-nb, run: pip install ".[documents]"'
        )
    return request


def _images_in(content: Any) -> list[Image]:
    if len(content) == 1 and not isinstance(content[0], Image | ToolResult):
        return []
    parts = (inner for part in content for inner in (part.content if type(part) is ToolResult else (part,)))
    return [part for part in parts if type(part) is Image and part.data]


def _with_images(request: CompletionRequest, change: Callable[[Image], Image]) -> CompletionRequest:
    def changed(part: Any) -> Any:
        if isinstance(part, ToolResult):
            return ToolResult(part.call_id, part.name, map(changed, part.content), part.is_error)
        return change(part) if isinstance(part, Image) and part.data else part

    messages = [Message(message.role, list(map(changed, message.content))) for message in request.messages]
    return replace(request, messages=messages, documents=list(map(changed, request.documents)))


def _fitted(image: Image, size: int, side: int) -> Image:
    import PIL.Image

    data = image.data or b""
    try:
        picture = PIL.Image.open(io.BytesIO(data))  # reads only the header
        scale = min(1, side / max(picture.size), math.sqrt(_MAX_PIXELS / math.prod(picture.size)))
        if scale == 1 and len(data) <= size and image.media_type not in _NEVER_TAKEN:
            return image
        if picture.format == "TIFF" and getattr(picture, "n_frames", 1) > 1:
            raise InputError(
                f"{image.name or 'The TIFF'} has several pages. Save it as a PDF, or a file a page."
            )
        key = (len(data), hash(data), size, side)
        if (found := _scaled.get(key)) is None:
            if len(_scaled) >= _REMEMBERED:
                _scaled.clear()
            found = _scaled[key] = _encoded(picture, scale, size)
    except PIL.Image.DecompressionBombError:
        raise InputError(f"{image.name or 'The image'} has too many pixels to scale down safely.") from None
    except InputError:
        raise
    except (
        OSError,
        SyntaxError,
        TypeError,
        ValueError,
    ):  # Pillow cannot read it, as with HEIC, but the provider may
        return image
    return Image(*found, name=image.name)


def _encoded(picture: Any, scale: float, size: int) -> tuple[bytes, str]:
    """A drawing stays a PNG if that fits. Anything else becomes a JPEG, as large as fits."""
    import PIL.Image
    from PIL.ImageOps import exif_transpose

    kind = "JPEG" if picture.format in ("JPEG", "MPO") else "PNG"
    longest = max(picture.size) * scale
    picture.draft("RGB", (math.ceil(picture.width * scale), math.ceil(picture.height * scale)))
    exif_transpose(picture, in_place=True)  # the tag that says which way is up will not be kept
    if picture.mode.startswith("I;16"):
        picture = picture.convert("I").point(lambda level: level / 256)
    if picture.mode != (mode := "RGBA" if picture.has_transparency_data else "RGB"):
        picture = picture.convert(mode)
    picture.thumbnail((max(1, int(longest)),) * 2)
    if mode == "RGBA":
        white = PIL.Image.new(mode, picture.size, "white")
        picture = PIL.Image.alpha_composite(white, picture).convert("RGB")
    while True:
        picture.thumbnail((max(1, int(longest)),) * 2)
        picture.save(buffer := io.BytesIO(), kind, quality=85, compress_level=1, exif=b"")
        if buffer.tell() <= size or longest < 2:
            return buffer.getvalue(), f"image/{kind.lower()}"
        if kind == "JPEG":
            longest *= 0.95 * math.sqrt(size / buffer.tell())
        kind = "JPEG"
