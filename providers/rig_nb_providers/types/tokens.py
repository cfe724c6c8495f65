"""Token counts without a tokenizer: a likely figure for estimates, and a ceiling for budgets."""

from __future__ import annotations

import json
from collections.abc import Iterable

from .messages import Content, Document, Image, Json, Media, Reasoning, Text, ToolCall, ToolResult
from .request import CompletionRequest

BYTES_PER_TOKEN = 4
_FRAME_TOKENS = 8  # role markers around a message
_TOOL_PREAMBLE_TOKENS = 600  # instructions that providers add when tools or a schema are present
_LIKELY_FILE_TOKENS = 1_500
_MOST_IMAGE_TOKENS = 50_000  # gpt-4o-mini bills a large image as 48,169 tokens
_LARGEST_CONTEXT = 2_000_000


def estimate_tokens(request: CompletionRequest) -> int:
    """About how many input tokens the request has."""
    size, files = _measure(request)
    return size // BYTES_PER_TOKEN + len(request.messages) * 4 + len(files) * _LIKELY_FILE_TOKENS


def most_tokens(request: CompletionRequest, context_tokens: int | None = None) -> int:
    """A ceiling on the request's input tokens: no tokenizer makes more than one token of a byte."""
    size, files = _measure(request)
    most = size + (len(request.messages) + 1) * _FRAME_TOKENS
    if request.tools:
        most += _TOOL_PREAMBLE_TOKENS
    for file in files:
        # A PDF, recording or film may be of any length, so only the model's context bounds it.
        most += _MOST_IMAGE_TOKENS if isinstance(file, Image) else context_tokens or _LARGEST_CONTEXT
    return most


def _measure(request: CompletionRequest) -> tuple[int, list[Media]]:
    files: list[Media] = []
    size = sum([_bytes(message.content, files) for message in request.conversation])
    for tool in request.tools:
        size += len(tool.name) + len(tool.description.encode()) + tool.parameters.adapted(_json_bytes)
    if schema := request.schema:
        size += schema.adapted(_json_bytes)
    return size, files


def _bytes(content: Iterable[Content], files: list[Media]) -> int:
    size = 0
    for part in content:
        if isinstance(part, Text | Reasoning):
            size += len(part.text.encode(errors="replace"))
        elif isinstance(part, ToolCall):
            size += len(part.id) + len(part.name) + _json_bytes(part.arguments)
        elif isinstance(part, ToolResult):
            size += len(part.call_id) + _bytes(part.content, files)
        elif isinstance(part, Document) and part.data is not None and part.media_type.startswith("text/"):
            size += len(part.data) + len(part.name or "") + 40
        else:
            files.append(part)
    return size


def _json_bytes(value: Json) -> int:
    return len(json.dumps(value))
