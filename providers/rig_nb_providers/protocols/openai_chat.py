"""OpenAI's Chat Completions, which most other providers speak too."""

from __future__ import annotations

import re
from collections.abc import Sequence
from urllib.parse import quote

from ..types.messages import (
    Audio,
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
    Video,
)
from ..types.request import TOOL_MODES, CompletionRequest
from . import claude
from .base import Encoded, Target, forces_call, narrowed_tools, set_temperature
from .framing import ServerSentEvents
from .gemini import UNSIGNED
from .normalize import History, HistoryRules, joined, normalize, result_text
from .openai_chat_plain import read_plain
from .openai_chat_reply import decode, stream_decoder
from .openai_shared import (
    BREAKPOINT,
    JSON_OBJECT,
    OPENROUTER_SEARCH,
    cache_options,
    output_format,
    wrapped_call,
    wrapped_function,
)

__all__ = ["Framer", "decode", "encode", "read_plain", "stream_decoder"]

Framer = ServerSentEvents

_RULES = HistoryRules(re.compile(r"[!-~]{1,40}"))
_STRICT_RULES = HistoryRules(re.compile(r"[A-Za-z0-9]{9}"), results_alone=True)
_AUDIO_FORMATS = {
    "mpeg": "mp3",
    "x-wav": "wav",
    "wave": "wav",
    "x-m4a": "m4a",
    "mp4": "m4a",
    "x-flac": "flac",
}


def encode(request: CompletionRequest, target: Target, stream: bool) -> Encoded:
    quirks, profile = target.quirks, target.profile
    history = normalize(request, target, _STRICT_RULES if quirks.strict_history else _RULES)
    dropped = history.dropped
    messages: list[Json] = []
    body: Json = {"model": target.name, "messages": messages}
    if request.output_schema is not None and (named := output_format(request, target, history)):
        body["response_format"] = (
            named if named is JSON_OBJECT else {"type": "json_schema", "json_schema": named}
        )
    if history.system:
        messages.append({"role": "system", "content": history.system})
    marks = _cache_marks(request, target, history, body) if profile.cache_marks else None
    for number, turn in enumerate(history.turns):
        content = turn.content
        if marks and number == history.shared_turns:
            if history.shared_parts:
                parts = [_part(part, target) for part in content if isinstance(part, Text | Media)]
                parts[: history.shared_parts][-1].update(marks)
                messages.append({"role": "user", "content": parts})
                continue
            _mark_last(messages, marks)
        if len(content) == 1 and type(part := content[0]) is Text:
            messages.append({"role": turn.role, "content": part.text})
        elif turn.role == "user":
            messages += _user(content, target)
        else:
            messages.append(_assistant(turn, target))
    effort = _ask_to_reason(request, target, body, dropped) if request.reasoning or request.tools else None
    if request.temperature is not None:
        most = 1 if profile.claude else quirks.max_temperature
        set_temperature(body, request, most if profile.takes_temperature(effort) else None, dropped)
    azure = target.spec.auth == "azure"
    if request.max_tokens:
        # A deployment's name need not say what it is, and at Azure every model knows the newer field.
        newer = azure or (profile.openai_reasoner and quirks.thinking != "object")
        if "cap_field" in target.refused:
            newer = not newer
            dropped.append("the name of max_tokens")
        body["max_completion_tokens" if newer else "max_tokens"] = request.max_tokens
    if request.tools:
        _offer_tools(request, target, body)
    if request.search:
        body.setdefault("tools", []).append(OPENROUTER_SEARCH)
    if stream := stream and profile.streams:
        body["stream"] = True
        if quirks.stream_usage:
            body["stream_options"] = {"include_usage": True}
    path = "/chat/completions"
    if azure:
        # The stable version knows nothing of reasoning models.
        version = "2025-04-01-preview" if profile.openai_reasoner or effort else "2024-10-21"
        path = f"/openai/deployments/{quote(target.name, safe='')}{path}?api-version={version}"
    return Encoded(path=path, body=body, streams=stream, max_tokens=request.max_tokens, dropped=dropped)


def _ask_to_reason(request: CompletionRequest, target: Target, body: Json, dropped: list[str]) -> str | None:
    asked, style, profile = request.reasoning, target.quirks.thinking, target.profile
    if style == "switch" and profile.always_thinks:
        style = "effort"
    # DeepSeek cannot be made to call a tool while it thinks, and OpenAI's later models reason
    # beside tools only on Responses.
    if (style == "switch" and forces_call(request)) or (
        request.tools and style == "effort" and not (profile.thinks_with_chat_tools or profile.always_thinks)
    ):
        dropped += ["reasoning"] if asked not in (None, "off") else []
        asked = "off"
    if asked is None:
        return None
    effort = profile.effort(asked, target.info.reasoning if style else False, dropped)
    if effort is None:
        return None
    if style == "object":
        body["reasoning"] = {"effort": effort}
    elif style == "switch":
        body["thinking"] = {"type": "disabled" if asked == "off" else "enabled"}
    elif style == "template" and not profile.effort_by_name:
        body["chat_template_kwargs"] = {"enable_thinking": asked != "off"}
    else:
        body["reasoning_effort"] = effort
    return effort


def _offer_tools(request: CompletionRequest, target: Target, body: Json) -> None:
    choice, quirks = request.tool_choice, target.quirks
    body["tools"] = list(
        map(wrapped_function, request.tools if quirks.named_choice else narrowed_tools(request))
    )
    if choice in ("auto", "none"):
        body["tool_choice"] = choice
    elif choice and choice not in TOOL_MODES and quirks.named_choice:
        body["tool_choice"] = {"type": "function", "function": {"name": choice}}
    elif choice:
        body["tool_choice"] = quirks.required


def _user(content: Sequence[Content], target: Target) -> list[Json]:
    messages: list[Json] = [
        {"role": "tool", "tool_call_id": part.call_id, "content": result_text(part)}
        for part in content
        if type(part) is ToolResult
    ]
    if rest := [part for part in content if isinstance(part, Text | Media)]:
        plain = all(type(part) is Text for part in rest)
        parts = joined(rest) if plain else [_part(part, target) for part in rest]
        messages.append({"role": "user", "content": parts})
    return messages


def _part(part: Text | Media, target: Target) -> Json:
    quirks = target.quirks
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    if isinstance(part, Image) and quirks.images:
        return {"type": "image_url", "image_url": {"url": part.uri}}
    if isinstance(part, Video) and quirks.files and quirks.video:
        return {"type": "video_url", "video_url": {"url": part.uri}}
    if isinstance(part, Audio) and quirks.files and part.data is not None:
        kind = part.media_type.partition("/")[2]
        audio = {"data": part.base64, "format": _AUDIO_FORMATS.get(kind, kind)}
        return {"type": "input_audio", "input_audio": audio["data"] if quirks.flat_files else audio}
    if isinstance(part, Document) and quirks.files:
        name = part.name or "document.pdf"
        if quirks.flat_files:
            return {"type": "document_url", "document_url": part.uri, "document_name": name}
        if part.data is not None or quirks.file_urls:
            return {"type": "file", "file": {"filename": name, "file_data": part.uri}}
    raise target.refuses(part)


def _assistant(turn: Message, target: Target) -> Json:
    message: Json = {"role": "assistant", "content": turn.text}
    calls = [wrapped_call(part) for part in turn.content if type(part) is ToolCall]
    thoughts: list[tuple[str, str]] = []
    for part in turn.content:
        if type(part) is Reasoning and (details := part.details):
            if "call" in details and details["index"] < len(calls):
                calls[details["index"]].update(details["call"])
            for key, value in details.get("message", {}).items():
                message[key] = [*message.get(key, ()), *value] if isinstance(value, list) else value
            if "field" in details and "reasoning_details" not in message:
                thoughts.append((details["field"], part.text))
    # Those who switch thinking on and off want it back always; the others, only within a tool loop.
    demanded = target.quirks.thinking == "switch"
    if thoughts and (calls or demanded):
        field, text = thoughts[0][0], "".join([text for _, text in thoughts])
        if field == "content":
            thinking = {"type": "thinking", "thinking": [{"type": "text", "text": text}]}
            message["content"] = [thinking, {"type": "text", "text": turn.text}] if turn.text else [thinking]
        else:
            message[field] = text
    if calls:
        message["tool_calls"] = calls
        if demanded:
            message.setdefault("reasoning_content", " ")
        elif not message["content"]:
            message["content"] = None
        if "googleapis.com" in target.base_url and target.profile.maker == "gemini":
            calls[0].setdefault("extra_content", {"google": {"thought_signature": UNSIGNED}})
    return message


def _cache_marks(request: CompletionRequest, target: Target, history: History, body: Json) -> Json | None:
    """The fields that mark the end of a prefix to cache, where it must be marked."""
    marks = None
    if target.profile.claude and target.quirks.cache_marks:
        marks = {"cache_control": claude.CACHE_CONTROL}
    elif (
        target.profile.openai
        and target.spec.name in ("openai", "openrouter")
        and target.base_url == target.spec.base_url
    ):
        body |= cache_options(request, history)
        marks = BREAKPOINT
    return marks if request.reuse_prefix else None


def _mark_last(messages: list[Json], marks: Json) -> None:
    for message in reversed(messages):
        if (content := message["content"]) and message["role"] != "tool":
            message["content"] = [{"type": "text", "text": content}] if isinstance(content, str) else content
            message["content"][-1].update(marks)
            return
