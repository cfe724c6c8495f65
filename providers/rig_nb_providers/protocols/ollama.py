"""Ollama's own chat API."""

from __future__ import annotations

import string
from collections.abc import Callable
from itertools import count

from ..types.jsontext import json_text, write_json
from ..types.messages import Image, Json, Media, Message, Reasoning, ToolCall, ToolResult
from ..types.request import CompletionRequest
from ..types.response import FinishReason
from .assembly import Assembler
from .base import Encoded, ErrorReply, Target, forces_call, narrowed_tools, set_temperature
from .framing import JsonLines
from .normalize import HistoryRules, joined, normalize, result_text
from .openai_shared import wrapped_function
from .values import has_error, text_in

Framer = JsonLines

_RULES = HistoryRules()
_FINISH: dict[str, FinishReason] = {"stop": "stop", "length": "length"}
_LEAST_CONTEXT = 8192
_USUAL_OUTPUT = 4096
_IMAGE_TOKENS = 4096
_PROSE = (string.ascii_letters + " ").encode()


def encode(request: CompletionRequest, target: Target, stream: bool) -> Encoded:
    history = normalize(request, target, _RULES)
    dropped = history.dropped
    options: Json = {}
    # Left to itself, Ollama cuts a prompt that does not fit, and says nothing.
    body: Json = {
        "model": target.name,
        "stream": stream,
        "options": options,
        "truncate": False,
        "shift": False,
    }
    if (schema := request.schema) is not None:
        if target.takes_schema:
            body["format"] = schema
        else:
            history.ask_for(schema)
    messages = [{"role": "system", "content": history.system}] if history.system else []
    body["messages"] = messages + [message for turn in history.turns for message in _messages(turn, target)]
    if request.tools and request.tool_choice != "none":
        body["tools"] = list(map(wrapped_function, narrowed_tools(request)))
        dropped += ["tool_choice"] if forces_call(request) else []
    if effort := target.profile.effort(request.reasoning, target.info.reasoning, dropped):
        body["think"] = effort if target.profile.effort_by_name else request.reasoning != "off"
    set_temperature(options, request, 2, dropped)
    if request.max_tokens:
        options["num_predict"] = request.max_tokens
    options["num_ctx"] = _context(body, request.max_tokens or _USUAL_OUTPUT, target.info.context_tokens)
    return Encoded(
        path="/api/chat",
        body=body,
        streams=stream,
        max_tokens=request.max_tokens,
        dropped=dropped,
        sized_to_text=True,
    )


def _context(body: Json, output: int, most: int | None) -> int:
    """Room for the request and its answer: a power of two, as each new size makes Ollama reload the model."""
    images = sum(len(message.get("images", ())) for message in body["messages"])
    text = write_json([[message | {"images": None} for message in body["messages"]], body.get("tools")])
    # Words take a token for three letters at most; any other byte may be a token of its own.
    dense = len(text.translate(None, _PROSE))
    needed = dense + (len(text) - dense) // 3 + images * _IMAGE_TOKENS + output
    size = max(1 << (needed - 1).bit_length(), _LEAST_CONTEXT)
    return min(size, most or size)


def _messages(turn: Message, target: Target) -> list[Json]:
    results: list[Json] = []
    message: Json = {"role": turn.role, "content": joined(turn.content) if turn.role == "user" else turn.text}
    for part in turn.content:
        if isinstance(part, ToolResult):
            results.append(
                {
                    "role": "tool",
                    "content": result_text(part),
                    "tool_name": part.name,
                    "tool_call_id": part.call_id,
                }
            )
        elif isinstance(part, ToolCall):
            call = {"id": part.id, "function": {"name": part.name, "arguments": part.arguments}}
            message.setdefault("tool_calls", []).append(call)
        elif isinstance(part, Reasoning):
            message["thinking"] = message.get("thinking", "") + part.text
        elif isinstance(part, Image) and part.data is not None:
            message.setdefault("images", []).append(part.base64)
        elif isinstance(part, Media):
            raise target.refuses(part)
    return results if len(results) == len(turn.content) else [*results, message]


def decode(reply: Json, out: Assembler) -> None:
    stream_decoder(out)(reply)
    if "message" not in reply:
        raise ValueError("it has no message")


def stream_decoder(out: Assembler) -> Callable[[Json], None]:
    keys = count()

    def read(chunk: Json) -> None:
        if has_error(chunk):
            raise ErrorReply(chunk)
        message = chunk.get("message") or {}
        if thought := message.get("thinking"):
            out.reasoning(thought)
        content = message.get("content") or ""
        out.text(json_text(content) if isinstance(content, dict) else text_in(content))
        for image in message.get("images") or ():
            out.media("image/png", image)
        for call in message.get("tool_calls") or ():
            function = call["function"]
            out.call(next(keys), call.get("id"), function.get("name"), function.get("arguments") or {})
        if chunk.get("done"):
            out.finish = _FINISH.get(chunk.get("done_reason") or "stop", "other")
            out.count(chunk.get("prompt_eval_count"), chunk.get("eval_count"))

    return read
