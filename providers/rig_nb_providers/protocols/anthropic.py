"""Anthropic's Messages API."""

from __future__ import annotations

from ..types.messages import (
    Content,
    Document,
    Image,
    Json,
    Media,
    Message,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
)
from ..types.request import CompletionRequest
from ..types.tokens import MOST_SEARCHES
from . import claude, schemas
from .anthropic_reply import decode, stream_decoder
from .base import Encoded, Target
from .framing import ServerSentEvents
from .normalize import NOTHING, HistoryRules, normalize

__all__ = ["Framer", "decode", "encode", "stream_decoder"]

Framer = ServerSentEvents

HEADERS = {"anthropic-version": "2023-06-01"}

_RULES = HistoryRules(in_results=(Image, Document), resumable=True)
_IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")
_CHOICES = {"auto": "auto", "none": "none", "required": "any"}
_THINKING = ("thinking", "redacted_thinking")


def encode(request: CompletionRequest, target: Target, stream: bool) -> Encoded:
    history = normalize(request, target, _RULES)
    settings = claude.settings(request, target, history)
    betas = settings.pop("anthropic_beta", None)
    schema, choice = (
        claude.output_schema(request, target, history),
        claude.tool_choice(request, target, history),
    )
    messages = [_message(turn, target) for turn in history.turns]
    body = {"model": target.name, "messages": messages, **settings}
    if schema:
        body.setdefault("output_config", {})["format"] = {"type": "json_schema", "schema": schema}
    if request.tools:
        body["tools"] = [
            {
                "name": t.name,
                "description": t.description,
                "input_schema": t.parameters.adapted(schemas.for_tool),
            }
            for t in request.tools
        ]
        if choice:
            body["tool_choice"] = (
                {"type": _CHOICES[choice]} if choice in _CHOICES else {"type": "tool", "name": choice}
            )
    if request.search:
        body.setdefault("tools", []).append(
            {"type": "web_search_20250305", "name": "web_search", "max_uses": MOST_SEARCHES}
        )
    if history.system:
        body["system"] = history.system
    if request.reuse_prefix:
        if history.system:
            body["system"] = [{"type": "text", "text": history.system, "cache_control": claude.CACHE_CONTROL}]
        elif request.tools:
            body["tools"][-1]["cache_control"] = claude.CACHE_CONTROL
        if point := claude.cache_point(messages, history):
            blocks, end = point
            blocks[end - 1] = blocks[end - 1] | {"cache_control": claude.CACHE_CONTROL}
    if stream:
        body["stream"] = True
    headers = HEADERS | {"anthropic-beta": ",".join(betas)} if betas else HEADERS
    return Encoded(
        path="/v1/messages",
        body=body,
        streams=stream,
        max_tokens=settings["max_tokens"],
        dropped=history.dropped,
        headers=headers,
    )


def _message(turn: Message, target: Target) -> Json:
    blocks = [block for part in turn.content if (block := _block(part, target))]
    if not blocks or blocks[-1]["type"] in _THINKING:
        blocks.append({"type": "text", "text": NOTHING})
    return {"role": turn.role, "content": blocks}


def _block(part: Content, target: Target) -> Json | None:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    if isinstance(part, ToolCall):
        return {"type": "tool_use", "id": part.id, "name": part.name, "input": part.arguments}
    if isinstance(part, ToolResult):
        content = [_block(item, target) for item in part.content]
        return {
            "type": "tool_result",
            "tool_use_id": part.call_id,
            "content": content,
            "is_error": part.is_error,
        }
    if isinstance(part, Reasoning):
        if part.details or (target.profile.claude and not part.signature):
            return part.details
        return {"type": "thinking", "thinking": part.text, "signature": part.signature or ""}
    return _media(part, target) if isinstance(part, Media) else None


def _media(part: Media, target: Target) -> Json:
    kind, types = ("image", _IMAGE_TYPES) if isinstance(part, Image) else ("document", ("application/pdf",))
    if not isinstance(part, Image | Document) or not (part.url or part.media_type in types):
        raise target.refuses(part)
    source = (
        {"type": "url", "url": part.url}
        if part.url
        else {"type": "base64", "media_type": part.media_type, "data": part.base64}
    )
    titled = {"title": part.name} if part.name and kind == "document" else {}
    return {"type": kind, "source": source, **titled}
