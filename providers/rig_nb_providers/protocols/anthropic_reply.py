"""Reading Messages replies."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..types.jsontext import json_text
from ..types.messages import Json
from . import bills, claude, sources
from .assembly import Assembler, parse_arguments
from .base import ErrorReply
from .values import has_error, listed, object_in


def decode(reply: Json, out: Assembler) -> None:
    if has_error(reply):
        raise ErrorReply(reply)
    reader = _Reader(out)
    reader.message(reply)
    blocks = _blocks(reply["content"])
    if out.finish == "length" and blocks and blocks[-1]["type"] == "tool_use":
        # A call that the limit cut short comes as a valid object, with arguments missing.
        out.call(len(blocks) - 1, None, None, None).unparsed = json_text(blocks[-1].get("input"))


def stream_decoder(out: Assembler) -> Callable[[Json], None]:
    return _Reader(out).event


def _blocks(content: Any) -> list[Json]:
    return [{"type": "text", "text": block} if isinstance(block, str) else block for block in listed(content)]


class _Reader:
    def __init__(self, out: Assembler) -> None:
        self._out = out
        self._counts: dict[str, Any] = {}
        self._server_blocks: dict[int, tuple[Json, list[str]]] = {}
        self._search_call: Json = {}  # the latest, for a result whose call has another id
        self._search_calls: dict[str, Json] = {}
        self._length = 0  # of the answer's text so far
        self._spans: dict[int, list[int]] = {}  # of each text block
        self._cited: list[tuple[int, Json]] = []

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
        elif kind == "error" or has_error(event):
            raise ErrorReply(event)

    def message(self, message: Json) -> None:
        self._out.message_id = self._out.response_id = message.get("id")
        for index, block in enumerate(_blocks(message.get("content"))):
            self._block(index, block)
        self._state(message, message.get("usage"))

    def _block(self, index: int, block: Json) -> None:
        out, kind = self._out, block["type"]
        if kind == "text":
            self._text(index, block.get("text") or "")
            for citation in listed(block.get("citations")):
                self._cite(index, citation)
        elif kind == "thinking":
            out.reasoning(block.get("thinking") or "", index)
            out.sign(index, block.get("signature"))
        elif kind == "tool_use":
            out.call(index, block.get("id"), block.get("name"), block.get("input") or None)
        elif kind and isinstance(kind, str):
            # Redacted thinking, and the calls and results of tools that the server runs, go back as they came.
            out.opaque(details=block)
            self._server_blocks[index] = block, []
            if kind == "server_tool_use" and block.get("name") == "web_search":
                self._search_call = self._search_calls[str(block.get("id"))] = block
            elif kind == "web_search_tool_result":
                call = self._search_calls.get(str(block.get("tool_use_id")), self._search_call)
                found = block.get("content")
                query = object_in(call.get("input")).get("query")
                out.search(sources.search(query, found, error=object_in(found).get("error_code")))

    def _text(self, index: int, piece: str) -> None:
        self._out.text(piece)
        start, self._length = self._length, self._length + len(piece)
        self._spans.setdefault(index, [start, start])[1] = self._length

    def _cite(self, index: int, citation: Json) -> None:
        """A citation covers its whole block, and comes ahead of the block's text in a stream."""
        self._cited.append((index, citation))
        self._out.before_closing["citations"] = self._keep_citations

    def _keep_citations(self) -> None:
        for index, citation in self._cited:
            self._out.citations += sources.citations([citation], *self._spans.get(index, ()))

    def _delta(self, index: int, delta: Json) -> None:
        out, kind = self._out, delta.get("type")
        if kind == "text_delta":
            self._text(index, delta["text"])
        elif kind == "citations_delta":
            self._cite(index, delta["citation"])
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
            out.paused = reason == "pause_turn"
            out.calls_void = reason in claude.VOID_CALLS
        if reason == "refusal" and (why := (state.get("stop_details") or {}).get("explanation")):
            out.refusal.append(why)
        counts.update({key: value for key, value in (usage or {}).items() if value is not None})
        out.billing |= bills.of_anthropic(counts)
        read, written = counts.get("cache_read_input_tokens", 0), counts.get("cache_creation_input_tokens", 0)
        out.count(
            counts.get("input_tokens", 0) + read + written,
            counts.get("output_tokens", 0),
            read,
            written,
            counts.get("output_tokens_details", {}).get("thinking_tokens"),
        )
