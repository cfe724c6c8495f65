"""Amazon Bedrock's Converse API."""

from __future__ import annotations

import re
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator
from itertools import count
from urllib.parse import quote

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
from ..types.response import FinishReason
from . import bills, claude, schemas, sources
from .assembly import Assembler
from .base import Encoded, ErrorReply, Target, set_temperature
from .framing import AwsFrames
from .normalize import NOTHING, History, HistoryRules, normalize, result_text
from .values import listed, object_in

Framer = AwsFrames

_RULES = HistoryRules(results_alone=True)
_CLAUDE_RULES = HistoryRules(in_results=(Image,))
_CACHE_POINT = {"cachePoint": {"type": "default"}}
_NOT_IN_NAME = re.compile(r"[^A-Za-z0-9()\[\]-]+")
_OFFICE = "vnd.openxmlformats-officedocument"
# For each kind of media, Bedrock's name for each subtype that it takes.
_FORMATS = {
    "image": {name: name for name in ("png", "jpeg", "gif", "webp")},
    "document": {"pdf": "pdf", "msword": "doc", "vnd.ms-excel": "xls"}
    | {f"{_OFFICE}.wordprocessingml.document": "docx", f"{_OFFICE}.spreadsheetml.sheet": "xlsx"},
    "video": {name: name for name in ("mp4", "webm", "mpeg")}
    | {"quicktime": "mov", "x-matroska": "mkv", "x-flv": "flv", "x-ms-wmv": "wmv", "3gpp": "three_gp"},
    "audio": {name: name for name in ("mp3", "opus", "wav", "aac", "flac", "mp4", "ogg", "webm")}
    | {"mpeg": "mp3", "x-wav": "wav", "x-flac": "flac", "x-m4a": "m4a"},
}
_FINISH: dict[str, FinishReason] = {
    **claude.FINISH,
    "guardrail_intervened": "content_filter",
    "content_filtered": "content_filter",
}


def encode(request: CompletionRequest, target: Target, stream: bool) -> Encoded:
    profile = target.profile
    # There is no choice of "none", and past calls are refused unless tools are offered.
    tools = () if request.tool_choice == "none" else request.tools
    history = normalize(request, target, _CLAUDE_RULES if profile.claude else _RULES, calls=bool(tools))
    settings, numbers = _settings(request, target, history), count(1)
    body: Json = {"messages": [], **settings}
    if profile.claude or target.info.schema:
        if schema := claude.output_schema(request, target, history, profile.bedrock_schema):
            structure = {"jsonSchema": {"name": "answer", "schema": json_text(schema)}}
            body["outputConfig"] = {"textFormat": {"type": "json_schema", "structure": structure}}
    elif (asked := request.schema) is not None:
        history.ask_for(asked)
    if tools:
        specs = [
            {
                "name": tool.name,
                "description": tool.description or tool.name,
                "inputSchema": {"json": tool.parameters.adapted(schemas.for_tool)},
            }
            for tool in tools
        ]
        body["toolConfig"] = {"tools": [{"toolSpec": spec} for spec in specs]}
        if (choice := claude.tool_choice(request, target, history)) not in (None, "auto"):
            body["toolConfig"]["toolChoice"] = (
                {"any": {}} if choice == "required" else {"tool": {"name": choice}}
            )
    body["messages"] = [
        {"role": turn.role, "content": _blocks(turn, target, numbers)} for turn in history.turns
    ]
    if history.system:
        body["system"] = [{"text": history.system}]
    if request.reuse_prefix and profile.cache_marks and not profile.openai:
        _mark_cache(body, history)
    stream = stream and (profile.streams_tool_calls or not tools)
    path = f"/model/{quote(target.name, safe='')}/{'converse-stream' if stream else 'converse'}"
    cap = body.get("inferenceConfig", {}).get("maxTokens")
    return Encoded(path=path, body=body, streams=stream, max_tokens=cap, dropped=history.dropped)


def _settings(request: CompletionRequest, target: Target, history: History) -> Json:
    profile, dropped = target.profile, history.dropped
    if profile.claude:
        own = claude.settings(request, target, history)
        common = {"maxTokens": own.pop("max_tokens")}
        common |= {"temperature": own.pop("temperature")} if "temperature" in own else {}
    else:
        nova = profile.bedrock_thinking == "nova"
        effort = profile.effort(request.reasoning, bool(profile.bedrock_thinking), dropped)
        own = {}
        if effort and nova and effort != "none":
            own = {"reasoningConfig": {"type": "enabled", "maxReasoningEffort": effort}}
        elif effort and not nova:
            nested = profile.bedrock_thinking == "nested"
            own = {"reasoning": {"effort": effort}} if nested else {"reasoning_effort": effort}
        common = {"maxTokens": request.max_tokens} if request.max_tokens else {}
        sampled = profile.takes_temperature(effort) and not (nova and effort == "high")
        set_temperature(common, request, 1 if sampled else None, dropped)
    settings = {"inferenceConfig": common, "additionalModelRequestFields": own}
    return {key: value for key, value in settings.items() if value}


def _mark_cache(body: Json, history: History) -> None:
    if history.system:
        body["system"].append(_CACHE_POINT)
    reasoned = any(
        "reasoningContent" in block for message in body["messages"] for block in message["content"]
    )
    if not reasoned and (point := claude.cache_point(body["messages"], history)):
        blocks, end = point
        if "text" in blocks[end - 1]:
            blocks.insert(end, _CACHE_POINT)


def _blocks(turn: Message, target: Target, numbers: Iterator[int]) -> list[Json]:
    blocks = [block for part in turn.content if (block := _block(part, target, numbers))]
    kinds = {kind for block in blocks for kind in block}
    if not blocks or "reasoningContent" in blocks[-1] or ("document" in kinds and "text" not in kinds):
        blocks.append({"text": NOTHING})
    return blocks


def _block(part: Content, target: Target, numbers: Iterator[int]) -> Json | None:
    if isinstance(part, Text):
        return {"text": part.text}
    if isinstance(part, ToolCall):
        return {"toolUse": {"toolUseId": part.id, "name": part.name, "input": part.arguments}}
    if isinstance(part, ToolResult):
        flagged = part.is_error and target.profile.flags_tool_errors
        content = [{"text": result_text(part)}, *(_block(item, target, numbers) for item in part.content[1:])]
        status = {"status": "error"} if flagged else {}
        return {"toolResult": {"toolUseId": part.call_id, "content": content, **status}}
    if isinstance(part, Reasoning):
        if part.details:
            return {"reasoningContent": part.details}
        signed = {"reasoningText": {"text": part.text, "signature": part.signature}}
        return {"reasoningContent": signed} if part.signature else None
    return _media(part, target, numbers) if isinstance(part, Media) else None


def _media(part: Media, target: Target, numbers: Iterator[int]) -> Json:
    kind = type(part).__name__.lower()
    format = _FORMATS[kind].get(part.media_type.partition("/")[2])
    if format is None or (part.url and not part.url.startswith("s3://")):
        raise target.refuses(part)
    block: Json = {
        "format": format,
        "source": {"s3Location": {"uri": part.url}} if part.url else {"bytes": part.base64},
    }
    if isinstance(part, Document):
        # Names must differ, and hold few kinds of character.
        block["name"] = (
            f"{_NOT_IN_NAME.sub(' ', part.name or '')[:100].strip() or 'document'} ({next(numbers)})"
        )
    return {kind: block}


def decode(reply: Json, out: Assembler) -> None:
    if "output" not in reply and (reply.get("message") or reply.get("Message") or reply.get("error")):
        raise ErrorReply(reply)
    for index, block in enumerate((reply["output"].get("message") or {}).get("content") or ()):
        if (call := block.get("toolUse")) and call.get("type") != "server_tool_use":
            out.call(index, call.get("toolUseId"), call.get("name"), call.get("input") or None)
        elif reasoning := block.get("reasoningContent"):
            _read_reasoning(reasoning.get("reasoningText") or reasoning, index, out)
        elif cited := block.get("citationsContent"):
            out.text("".join([part.get("text", "") for part in cited.get("content") or ()]))
            _cite(listed(cited.get("citations")), out)
        elif image := block.get("image"):
            out.media(f"image/{image['format']}", image["source"]["bytes"])
        else:
            out.text(block.get("text") or "")
    _read_end(reply, out)


def stream_decoder(out: Assembler) -> Callable[[Json], None]:
    starts: dict[int, Json] = {}
    images: dict[int, list[bytes]] = {}

    def read(frame: Json) -> None:
        ((kind, event),) = frame.items()
        if kind == "error":
            raise ErrorReply(frame)
        index = event.get("contentBlockIndex", 0)
        if kind == "contentBlockStart":
            starts[index] = event.get("start") or {}
        call = starts.get(index, {}).get("toolUse") or {}
        if kind == "contentBlockStart" and call and call.get("type") != "server_tool_use":
            out.call(index, call.get("toolUseId"), call.get("name"), None)
        elif kind == "contentBlockDelta":
            delta = event["delta"]
            if "toolUse" in delta and call.get("type") != "server_tool_use":
                out.call(index, None, None, delta["toolUse"].get("input"))
            elif "reasoningContent" in delta:
                _read_reasoning(delta["reasoningContent"], index, out)
            elif "citation" in delta:
                _cite([delta["citation"]], out)
            elif "image" in delta:
                images.setdefault(index, []).append(b64decode(delta["image"]["source"]["bytes"]))
            else:
                out.text(delta.get("text") or "")
        elif kind == "contentBlockStop" and index in images:
            data = b64encode(b"".join(images.pop(index))).decode()
            out.media(f"image/{starts[index]['image']['format']}", data)
        elif kind in ("messageStop", "metadata"):
            _read_end(event, out)

    return read


def _cite(citations: list[Json], out: Assembler) -> None:
    out.citations += sources.citations(
        citation | object_in(object_in(citation.get("location")).get("web")) for citation in citations
    )


def _read_reasoning(content: Json, index: int, out: Assembler) -> None:
    if redacted := content.get("redactedContent"):
        out.opaque(details={"redactedContent": redacted})
    else:
        out.reasoning(content.get("text") or "", index)
        out.sign(index, content.get("signature"))


def _read_end(end: Json, out: Assembler) -> None:
    if reason := end.get("stopReason"):
        out.finish = _FINISH.get(reason, "other")
        out.calls_void = reason in claude.VOID_CALLS
    out.billing |= bills.of_bedrock(end)
    if usage := end.get("usage"):
        read, written = usage.get("cacheReadInputTokens") or 0, usage.get("cacheWriteInputTokens") or 0
        out.count((usage.get("inputTokens") or 0) + read + written, usage.get("outputTokens"), read, written)
