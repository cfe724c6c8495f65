"""OpenAI's Responses API. Nothing is stored on the server, so reasoning travels encrypted."""

from __future__ import annotations

from ..types.jsontext import json_text
from ..types.messages import Document, Image, Json, Media, Message, Reasoning, Text, ToolCall, ToolResult
from ..types.request import TOOL_MODES, CompletionRequest
from .base import Encoded, Target, narrowed_tools, set_temperature
from .framing import ServerSentEvents
from .normalize import NOTHING, History, HistoryRules, normalize, result_text
from .openai_responses_reply import decode, stream_decoder
from .openai_shared import JSON_OBJECT, function, output_format

__all__ = ["Framer", "decode", "encode", "stream_decoder"]

Framer = ServerSentEvents

_RULES = HistoryRules()
_OPENAI_RULES = HistoryRules(in_results=(Image, Document))
_LEAST_OUTPUT = 16


def encode(request: CompletionRequest, target: Target, stream: bool) -> Encoded:
    quirks, profile = target.quirks, target.profile
    history = normalize(request, target, _OPENAI_RULES if profile.openai else _RULES)
    dropped = history.dropped
    items = [
        item
        for turn in history.turns
        for item in (_user if turn.role == "user" else _assistant)(turn, target)
    ]
    body: Json = {"model": target.name, "input": items, "store": False}
    if named := output_format(request, target, history):
        body["text"] = {"format": named if named is JSON_OBJECT else {"type": "json_schema", **named}}
        # Local servers accept a schema on this protocol and ignore it.
        if named is not JSON_OBJECT and request.schema and not profile.hosted:
            history.ask_for(request.schema, enforced=True)
    if quirks.subscription:
        body["instructions"] = history.system or "You are a helpful assistant."
    elif history.system:
        items.insert(0, {"type": "message", "role": "system", "content": history.system})
    if request.reuse_prefix and target.spec.name == "openai" and profile.cache_marks:
        _mark_cache(items, history)
    if effort := profile.effort(request.reasoning, target.info.reasoning, dropped):
        body["reasoning"] = (
            {"effort": effort} if request.reasoning == "off" else {"effort": effort, "summary": "auto"}
        )
    if profile.openai_reasoner or not (profile.openai or target.info.reasoning is False):
        body["include"] = ["reasoning.encrypted_content"]
    sampled = profile.takes_temperature(effort) and not quirks.subscription
    set_temperature(body, request, quirks.max_temperature if sampled else None, dropped)
    if limit := request.max_tokens:
        least = _LEAST_OUTPUT if profile.openai else 1
        dropped += ["max_tokens"] if quirks.subscription or limit < least else []
        if not quirks.subscription:
            body["max_output_tokens"] = max(limit, least)
    if request.tools:
        tools = request.tools if quirks.named_choice else narrowed_tools(request)
        body["tools"] = [{"type": "function", **function(tool), "strict": False} for tool in tools]
        if choice := request.tool_choice:
            by_name = {"type": "function", "name": choice} if quirks.named_choice else "required"
            body["tool_choice"] = choice if choice in TOOL_MODES else by_name
    if stream := quirks.subscription or (stream and profile.streams):
        body["stream"] = True
    path = "/openai/v1/responses" if target.spec.auth == "azure" else "/responses"
    return Encoded(path=path, body=body, streams=stream, dropped=dropped)


def _user(turn: Message, target: Target) -> list[Json]:
    items: list[Json] = []
    for part in turn.content:
        if type(part) is ToolResult:
            text, files = result_text(part), [_part(item, target) for item in part.content[1:]]
            output = [{"type": "input_text", "text": text}, *files] if files else text
            items.append({"type": "function_call_output", "call_id": part.call_id, "output": output})
    if parts := [_part(part, target) for part in turn.content if isinstance(part, Text | Media)]:
        items.append({"type": "message", "role": "user", "content": parts})
    return items


def _part(part: Text | Media, target: Target) -> Json:
    if isinstance(part, Text):
        return {"type": "input_text", "text": part.text}
    if isinstance(part, Image):
        return {"type": "input_image", "image_url": part.uri, "detail": "auto"}
    if not isinstance(part, Document):
        raise target.refuses(part)
    if part.url:
        return {"type": "input_file", "file_url": part.url}
    return {"type": "input_file", "filename": part.name or "document.pdf", "file_data": part.uri}


def _assistant(turn: Message, target: Target) -> list[Json]:
    items: list[Json] = []
    phase: Json = {}
    for part in turn.content:
        if type(part) is Text:
            items.append({"type": "message", "role": "assistant", "content": part.text, **phase})
        elif type(part) is ToolCall:
            arguments = json_text(part.arguments)
            items.append(
                {"type": "function_call", "call_id": part.id, "name": part.name, "arguments": arguments}
            )
        elif type(part) is Reasoning and (details := part.details):
            if "phase" in details:
                phase = details
            elif part.signature:
                items.append({**details, "encrypted_content": part.signature})
            elif details.get("content") or details["type"] != "reasoning":
                # Reasoning that is only an id would name an item that was never stored.
                items.append(details)
    if items and items[-1]["type"] == "reasoning":
        items.append({"type": "message", "role": "assistant", "content": NOTHING})
    return items


def _mark_cache(items: list[Json], history: History) -> None:
    """Unasked, these models cache only the whole prompt, which the next row does not share."""
    for item in reversed(items):
        if item.get("role") == "system":
            item["content"] = [{"type": "input_text", "text": item["content"]}]
        if item.get("role") in ("system", "user"):
            parts = item["content"][: -history.fresh] if item is items[-1] else item["content"]
            if parts:
                parts[-1]["prompt_cache_breakpoint"] = {"mode": "explicit"}
                return
