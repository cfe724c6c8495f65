"""Anthropic's Messages API."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..types.jsontext import json_text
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
from . import claude, schemas
from .assembly import Assembler, parse_arguments
from .base import Encoded, ErrorReply, Target
from .framing import ServerSentEvents
from .normalize import NOTHING, HistoryRules, normalize

Framer = ServerSentEvents

HEADERS = {"anthropic-version": "2023-06-01"}

_RULES = HistoryRules(in_results=(Image, Document))
_IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")
_CHOICES = {"auto": "auto", "none": "none", "required": "any"}
_THINKING = ("thinking", "redacted_thinking")


def encode(request: CompletionRequest, target: Target, stream: bool) -> Encoded:
    history = normalize(request, target, _RULES)
    settings = claude.settings(request, target, history)
    betas = settings.pop("anthropic_beta", None)
    messages = [_message(turn, target) for turn in history.turns]
    body = {"model": target.name, "messages": messages, **settings}
    if schema := claude.output_schema(request, target, history):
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
        if choice := claude.tool_choice(request, target, history):
            body["tool_choice"] = (
                {"type": _CHOICES[choice]} if choice in _CHOICES else {"type": "tool", "name": choice}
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
    return Encoded(path="/v1/messages", body=body, streams=stream, dropped=history.dropped, headers=headers)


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
    return _media(part, target)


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


def decode(reply: Json, out: Assembler) -> None:
    if reply.get("error"):
        raise ErrorReply(reply)
    reader = _Reader(out)
    reader.message(reply)
    blocks = reply["content"]
    if out.finish == "length" and blocks and blocks[-1]["type"] == "tool_use":
        # A call that the limit cut short comes as a valid object, with arguments missing.
        out.call(len(blocks) - 1, None, None, None).unparsed = json_text(blocks[-1].get("input"))


def stream_decoder(out: Assembler) -> Callable[[Json], None]:
    return _Reader(out).event


class _Reader:
    def __init__(self, out: Assembler) -> None:
        self._out = out
        self._counts: dict[str, Any] = {}
        self._server_blocks: dict[int, tuple[Json, list[str]]] = {}

    def event(self, event: Json) -> None:
        kind = event.get("type")
        if kind == "content_block_delta":
            self._delta(event.get("index", 0), event["delta"])
        elif kind == "content_block_start":
            self._block(event.get("index", 0), event["content_block"])
        elif kind == "content_block_stop":
            block, pieces = self._server_blocks.pop(event.get("index", 0), ({}, []))
            if any(pieces):
                block["input"] = parse_arguments("".join(pieces)) or {}
        elif kind == "message_start":
            self.message(event["message"])
        elif kind == "message_delta":
            self._state(event.get("delta") or {}, event.get("usage"))
        elif kind == "message_stop":
            self._out.finish = self._out.finish or "other"
        elif kind == "error" or event.get("error"):
            raise ErrorReply(event)

    def message(self, message: Json) -> None:
        self._out.message_id = self._out.response_id = message.get("id")
        for index, block in enumerate(message.get("content") or ()):
            self._block(index, block)
        self._state(message, message.get("usage"))

    def _block(self, index: int, block: Json) -> None:
        out, kind = self._out, block["type"]
        if kind == "text":
            out.text(block.get("text") or "")
        elif kind == "thinking":
            out.reasoning(block.get("thinking") or "", index)
            out.sign(index, block.get("signature"))
        elif kind == "tool_use":
            out.call(index, block.get("id"), block.get("name"), block.get("input") or None)
        else:
            # Redacted thinking, and the calls and results of tools that the server runs, go back as they came.
            out.opaque(details=block)
            self._server_blocks[index] = block, []

    def _delta(self, index: int, delta: Json) -> None:
        out, kind = self._out, delta.get("type")
        if kind == "text_delta":
            out.text(delta["text"])
        elif kind == "thinking_delta":
            out.reasoning(delta["thinking"], index)
        elif kind == "signature_delta":
            out.sign(index, delta["signature"])
        elif kind == "input_json_delta" and index in self._server_blocks:
            self._server_blocks[index][1].append(delta["partial_json"])
        elif kind == "input_json_delta":
            out.call(index, None, None, delta["partial_json"])

    def _state(self, state: Json, usage: Json | None) -> None:
        out, counts = self._out, self._counts
        if reason := state.get("stop_reason"):
            out.finish = claude.FINISH.get(reason, "other")
            out.calls_void = reason in claude.VOID_CALLS
        if reason == "refusal" and (why := (state.get("stop_details") or {}).get("explanation")):
            out.refusal.append(why)
        counts.update({key: value for key, value in (usage or {}).items() if value is not None})
        read, written = counts.get("cache_read_input_tokens", 0), counts.get("cache_creation_input_tokens", 0)
        out.count(
            counts.get("input_tokens", 0) + read + written,
            counts.get("output_tokens", 0),
            read,
            written,
            counts.get("output_tokens_details", {}).get("thinking_tokens"),
        )
