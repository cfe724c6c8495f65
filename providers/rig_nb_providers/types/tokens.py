"""Token counts without a tokenizer: a likely figure for estimates, and a ceiling for budgets."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable

from .billing import Billing
from .messages import Content, Document, Image, Json, Media, Reasoning, Text, ToolCall, ToolResult
from .pdf import page_count
from .request import CompletionRequest

BYTES_PER_TOKEN = 4
_FRAME_TOKENS = 8  # role markers around a message
_TOOL_PREAMBLE_TOKENS = 600  # instructions that providers add when tools or a schema are present
_LIKELY_PAGE_TOKENS = 1_500  # of an image too; providers read a page as both its text and its picture
_MOST_IMAGE_TOKENS = 50_000  # gpt-4o-mini bills a large image as 48,169 tokens
_MOST_PAGE_TOKENS = _MOST_IMAGE_TOKENS + 10_000
_LARGEST_CONTEXT = 2_000_000
MOST_SEARCHES = 10  # in one request
_LIKELY_SEARCH_TOKENS = 10_000  # what a search finds is billed as input
_MOST_SEARCH_TOKENS = 30_000
_SEARCH_TOOL = re.compile(r"(web|google)_?search", re.IGNORECASE)


def estimate_tokens(request: CompletionRequest) -> int:
    """About how many input tokens the request has."""
    size, files = _measure(request)
    tokens = size // BYTES_PER_TOKEN + len(request.messages) * 4
    if files:
        tokens += sum(_pages(file) or 1 for file in files) * _LIKELY_PAGE_TOKENS
    return tokens + _LIKELY_SEARCH_TOKENS if _searches(request) else tokens


def most_tokens(request: CompletionRequest, context_tokens: int | None = None) -> int:
    """A ceiling on the request's input tokens: no tokenizer makes more than one token of a byte."""
    size, files = _measure(request)
    most = size + (len(request.messages) + 1) * _FRAME_TOKENS
    if request.tools:
        most += _TOOL_PREAMBLE_TOKENS
    # A recording, a film or a PDF behind a URL may be of any length, so only the model's context bounds it.
    longest = context_tokens or _LARGEST_CONTEXT
    for file in files:
        if isinstance(file, Image):
            most += _MOST_IMAGE_TOKENS
        else:
            most += min((_pages(file) or longest) * _MOST_PAGE_TOKENS, longest)
    return most + MOST_SEARCHES * _MOST_SEARCH_TOKENS if _searches(request) else most


def dearest_billing(request: CompletionRequest, batch: bool = False) -> Billing:
    """All that the request may be billed for besides plain tokens. A count of tokens is 1 for "some"."""
    params, files = request.additional_params, _measure(request)[1]
    tier = params.get("speed") or params.get("service_tier") or params.get("serviceTier")
    if isinstance(tier, dict):  # as Bedrock takes it
        tier = tier.get("type")
    timed = int(any(not isinstance(file, Image | Document) for file in files))
    return Billing(
        input_audio_tokens=timed,
        input_video_tokens=timed,
        input_image_tokens=int(bool(files)),
        cache_write_1h_tokens=int("'1h'" in str(params)),
        searches=MOST_SEARCHES if _searches(request) else 0,
        service_tier=tier if isinstance(tier, str) else None,
        batch=batch,
    )


def _searches(request: CompletionRequest) -> bool:
    """Whether the provider may search the web, which `params` can also ask for in its own words."""
    params = request.additional_params
    return request.search or bool(params and _SEARCH_TOOL.search(str([*params, params.get("tools")])))


def _pages(file: Media) -> int | None:
    return page_count(file.data) if file.data and file.media_type == "application/pdf" else None


def _measure(request: CompletionRequest) -> tuple[int, list[Media]]:
    files: list[Media] = []
    size = 0
    for message in request.conversation if request.documents else request.messages:
        size += _bytes(message.content, files)
    for tool in request.tools:
        size += len(tool.name) + len(tool.description.encode()) + tool.parameters.adapted(_json_bytes)
    if request.output_schema is not None and (schema := request.schema):
        size += schema.adapted(_json_bytes)
    return size, files


def _bytes(content: Iterable[Content], files: list[Media]) -> int:
    size = 0
    for part in content:
        if isinstance(part, (Text, Reasoning)):
            size += len(part.text.encode(errors="replace"))
        elif isinstance(part, ToolCall):
            size += len(part.id) + len(part.name) + _json_bytes(part.arguments)
        elif isinstance(part, ToolResult):
            size += len(part.call_id) + _bytes(part.content, files)
        elif isinstance(part, Document) and part.data is not None and part.media_type.startswith("text/"):
            size += len(part.data) + len(part.name or "") + 40
        elif isinstance(part, Media):
            files.append(part)
    return size


def _json_bytes(value: Json) -> int:
    return len(json.dumps(value))
