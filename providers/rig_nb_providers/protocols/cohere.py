"""Cohere's chat API, version 2."""

from __future__ import annotations

from collections.abc import Callable, Hashable

from ..types.messages import Image, Json, Media, Message, Reasoning, Text, ToolCall, ToolResult
from ..types.request import CompletionRequest
from ..types.response import FinishReason
from . import schemas, sources
from .assembly import Assembler
from .base import Encoded, ErrorReply, Target, forces_call, narrowed_tools, set_temperature
from .framing import ServerSentEvents
from .normalize import HistoryRules, normalize, result_text
from .openai_shared import wrapped_call, wrapped_function
from .values import has_error, listed, object_in

Framer = ServerSentEvents

_RULES = HistoryRules()
_PLAN = {"field": "tool_plan"}
_BUDGETS = {"low": 1024, "medium": 8192}
_FINISH: dict[str, FinishReason] = {
    "COMPLETE": "stop",
    "STOP_SEQUENCE": "stop",
    "MAX_TOKENS": "length",
    "TOOL_CALL": "tool_calls",
    "ERROR_TOXIC": "content_filter",
}


def encode(request: CompletionRequest, target: Target, stream: bool) -> Encoded:
    history = normalize(request, target, _RULES)
    body: Json = {"model": target.name, "stream": stream}
    choice, schema = request.tool_choice, request.schema
    tools = () if choice == "none" and schema is not None else narrowed_tools(request)
    if tools:
        body["tools"] = list(map(wrapped_function, tools))
        if choice == "none" or forces_call(request):
            body["tool_choice"] = "NONE" if choice == "none" else "REQUIRED"
    if schema is not None:
        # A format is refused beside tools.
        if target.takes_schema and not tools and (strict := schema.adapted(schemas.for_cohere)):
            body["response_format"] = {"type": "json_object", "json_schema": strict}
        else:
            history.ask_for(schema)
    messages = [{"role": "system", "content": history.system}] if history.system else []
    body["messages"] = messages + [message for turn in history.turns for message in _messages(turn, target)]
    set_temperature(body, request, 1, history.dropped)
    if request.max_tokens:
        body["max_tokens"] = request.max_tokens
    if effort := target.profile.effort(request.reasoning, target.info.reasoning, history.dropped):
        body["thinking"] = {"type": "disabled" if effort == "none" else "enabled"}
        if effort in _BUDGETS:
            body["thinking"]["token_budget"] = min(_BUDGETS[effort], request.max_tokens or _BUDGETS[effort])
    return Encoded(
        path="/v2/chat", body=body, streams=stream, max_tokens=request.max_tokens, dropped=history.dropped
    )


def _messages(turn: Message, target: Target) -> list[Json]:
    results: list[Json] = []
    message: Json = {}
    for part in turn.content:
        if isinstance(part, ToolResult):
            results.append({"role": "tool", "tool_call_id": part.call_id, "content": result_text(part)})
        elif isinstance(part, ToolCall):
            message.setdefault("tool_calls", []).append(wrapped_call(part))
        elif isinstance(part, Reasoning) and part.details:
            message["tool_plan"] = part.text
        elif isinstance(part, Text | Reasoning | Media):
            message.setdefault("content", []).append(_part(part, target))
    return [*results, {"role": turn.role, **message}] if message else results


def _part(part: Text | Reasoning | Media, target: Target) -> Json:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    if isinstance(part, Reasoning):
        return {"type": "thinking", "thinking": part.text}
    if isinstance(part, Image):
        return {"type": "image_url", "image_url": {"url": part.uri}}
    raise target.refuses(part)


def decode(reply: Json, out: Assembler) -> None:
    if has_error(reply) or isinstance(reply["message"], str):
        raise ErrorReply(reply)
    out.response_id = reply.get("id")
    _read_message(reply["message"], None, out)
    _read_end(reply, out)


def stream_decoder(out: Assembler) -> Callable[[Json], None]:
    def read(event: Json) -> None:
        kind, delta = event.get("type"), event.get("delta") or {}
        if has_error(event) or (kind is None and event.get("message")):
            raise ErrorReply(event)
        if kind == "message-start":
            out.response_id = event.get("id")
        elif kind == "message-end":
            _read_end(delta, out)
            out.finish = out.finish or "other"
        elif message := delta.get("message"):
            _read_message(message, event.get("index", 0), out)

    return read


def _read_message(message: Json, index: Hashable, out: Assembler) -> None:
    """A whole message has lists where an event has single objects."""
    if plan := message.get("tool_plan"):
        out.reasoning(plan, "plan").details = _PLAN
    for position, part in enumerate(listed(message.get("content"))):
        if thought := part.get("thinking"):
            out.reasoning(thought, (index, position))
        out.text(part.get("text") or "")
    for position, call in enumerate(listed(message.get("tool_calls"))):
        function = call.get("function") or {}
        out.call((index, position), call.get("id"), function.get("name"), function.get("arguments"))
    for citation in listed(message.get("citations")):
        pages = [
            source.get("document") or source.get("tool_output") for source in listed(citation.get("sources"))
        ]
        out.citations += sources.citations(map(object_in, pages), citation.get("start"), citation.get("end"))


def _read_end(end: Json, out: Assembler) -> None:
    usage = end.get("usage") or {}
    tokens = usage.get("tokens") or usage.get("billed_units") or {}
    out.count(
        tokens.get("input_tokens"),
        tokens.get("output_tokens"),
        usage.get("cached_tokens"),
        0,
        tokens.get("reasoning_tokens"),
    )
    reason = end.get("finish_reason")
    if end.get("error") or reason in ("ERROR", "TIMEOUT"):
        raise ErrorReply({"error": end.get("error") or f"The model stopped with {reason}."})
    if reason:
        out.finish = _FINISH.get(reason, "other")
