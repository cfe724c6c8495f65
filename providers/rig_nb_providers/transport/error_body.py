"""Reading a provider's error body, whatever its shape: the message, the codes and the delay asked for."""

from __future__ import annotations

import html
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from math import isfinite
from time import time
from typing import Any

from ..types.durations import DURATION, parse_duration

_MESSAGE_FIELDS = (
    "error",
    "message",
    "Message",
    "detail",
    "errors",
    "response",
    "error_description",
    "title",
    "base_resp",
    "status_msg",
)
_CODE_FIELDS = frozenset(
    ("code", "type", "status", "status_code", "__type", "reason", "quotaId", "error_type")
)
_DEEPEST = 8
_LONGEST = 20_000
_PAGE = re.compile(r"\s*<(!doctype|html|head|body|\?xml|h1|title)", re.IGNORECASE)
_WAIT = re.compile(rf"(?:try again|retry) (?:in|after) ({DURATION})", re.IGNORECASE)


def is_page(payload: Any) -> bool:
    """Whether the body is a web page, which comes from a proxy or a wrong URL and not from an API."""
    return isinstance(payload, str) and _PAGE.match(payload) is not None


def message_of(payload: Any) -> str:
    """The provider's own words."""
    if is_page(payload):
        page = payload[:_LONGEST]
        title = re.search(r"<(?:title|h1)\b[^<>]*>([^<]+)", page, re.IGNORECASE)
        return " ".join(html.unescape(title[1] if title else re.sub(r"<[^<>]*>", " ", page)).split())
    if isinstance(payload, str):
        return payload.strip()
    return _words(payload, _DEEPEST) or (str(payload) if payload else "")


def _words(value: Any, depth: int) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list) and depth:
        return "; ".join(filter(None, (_words(item, depth - 1) for item in value)))
    if not (isinstance(value, dict) and depth):
        return ""
    if "msg" in value:  # a validation error from FastAPI, or a gateway's own envelope
        place = value.get("loc")
        return (
            f"{'.'.join(map(str, place))}: {value['msg']}" if isinstance(place, list) else str(value["msg"])
        )
    wrapped = [name for name in value if name.endswith("Exception")]  # an event in a Bedrock stream
    return next(
        filter(None, (_words(value.get(name), depth - 1) for name in (*_MESSAGE_FIELDS, *wrapped))), ""
    )


def fields(value: Any, depth: int = _DEEPEST) -> Iterator[tuple[str, Any]]:
    """Every name and value in the error body, but not the request or answer that it may repeat."""
    if isinstance(value, list) and depth:
        for item in value[:20]:
            yield from fields(item, depth - 1)
    elif isinstance(value, dict) and depth:
        if isinstance(response := value.get("response"), dict):
            value = {"error": response.get("error")}
        for name, item in value.items():
            if name not in ("input", "choices", "failed_generation"):
                yield name, item
                yield from fields(item, depth - 1)


def failed_generation(payload: Any) -> str:
    """What the model wrote, which Groq sends along when it rejects an answer."""
    error = payload.get("error", payload) if isinstance(payload, dict) else None
    text = error.get("failed_generation") if isinstance(error, dict) else None
    return text if isinstance(text, str) else ""


def codes_of(payload: Any, headers: Mapping[str, str]) -> list[str]:
    """The names and numbers that the provider gives the error, in lower case and without punctuation."""
    codes = [headers.get("x-amzn-errortype", "").partition(":")[0]]
    for name, value in fields(payload):
        if name in _CODE_FIELDS and isinstance(value, str | int):
            codes.append(str(value))
        elif name.endswith("Exception"):
            codes.append(name)
    return [re.sub(r"[^a-z0-9]", "", code[:200].lower()) for code in codes if code]


def details_of(payload: Any, message: str) -> str:
    """What is said beside the message: OpenRouter, for one, keeps its upstream's words apart."""
    beside = [
        value for name, value in fields(payload) if name in ("raw", "message") and isinstance(value, str)
    ]
    said = message[:_LONGEST]
    return " ".join(dict.fromkeys(text for text in beside if text[:_LONGEST] not in said))


def delay_of(payload: Any, message: str, headers: Mapping[str, str]) -> float | None:
    """Seconds until another attempt is welcome."""
    for name, unit in (("retry-after-ms", 0.001), ("x-ms-retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(ValueError):
            if isfinite(seconds := float(headers.get(name, "")) * unit) and seconds >= 0:
                return seconds
    with suppress(ValueError, OverflowError):
        until = parsedate_to_datetime(headers.get("retry-after", "")).timestamp()
        # The server's own clock, where it gives it, is the one that the date was set by.
        now = parsedate_to_datetime(headers["date"]).timestamp() if "date" in headers else time()
        return max(until - now, 0)
    stated = [str(value) for name, value in fields(payload) if name == "retryDelay"]
    stated += [found[1] for found in _WAIT.finditer(message[:_LONGEST])]
    return next((delay for delay in map(parse_duration, stated) if delay is not None), None)
