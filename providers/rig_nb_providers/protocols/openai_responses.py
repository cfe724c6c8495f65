"""OpenAI's Responses API. Nothing is stored on the server, so reasoning travels encrypted."""

from __future__ import annotations

from ..types.jsontext import json_text
from ..types.messages import Document, Image, Json, Media, Message, Reasoning, Text, ToolCall, ToolResult
from ..types.request import TOOL_MODES, CompletionRequest
from ..types.tokens import MOST_SEARCHES
from . import perplexity
from .base import Encoded, Target, narrowed_tools, set_temperature
from .framing import ServerSentEvents
from .normalize import NOTHING, History, HistoryRules, normalize, result_text
from .openai_responses_reply import decode, stream_decoder
from .openai_shared import BREAKPOINT, JSON_OBJECT, OPENROUTER_SEARCH, cache_options, function, output_format

__all__ = ["Framer", "decode", "encode", "stream_decoder"]

Framer = ServerSentEvents

_RULES = HistoryRules()
_OPENAI_RULES = HistoryRules(in_results=(Image, Document))
_LEAST_OUTPUT = 16


def encode(request: CompletionRequest, target: Target, stream: bool) -> Encoded:
    quirks, profile = target.quirks, target.profile
    history = normalize(request, target, _OPENAI_RULES if profile.openai else _RULES)
    dropped = history.dropped
    body: Json = {"model": target.name, "input": [], "store": False}
    if named := output_format(request, target, history):
        body["text"] = {"format": named if named is JSON_OBJECT else {"type": "json_schema", **named}}
        # Local servers accept a schema on this protocol and ignore it.
        if named is not JSON_OBJECT and request.schema and not (profile.hosted or quirks.agent_api):
            history.ask_for(request.schema, enforced=True)
    groups = [(_user if turn.role == "user" else _assistant)(turn, target) for turn in history.turns]
    system: list[Json] = []
    if quirks.subscription:
        body["instructions"] = history.system or "You are a helpful assistant."
    elif history.system:
        system.append({"type": "message", "role": "system", "content": history.system})
    if profile.openai and profile.cache_marks and target.spec.name in ("openai", "azure", "openrouter"):
        body |= cache_options(request, history)
        if request.reuse_prefix:
            _mark_cache(system, groups, history)
    body["input"] = system + [item for group in groups for item in group]
    if effort := profile.effort(request.reasoning, target.info.reasoning, dropped):
        body["reasoning"] = {"effort": effort}
        if request.reasoning != "off" and "summary" in target.refused:
            dropped.append("reasoning summary")
        elif request.reasoning != "off":
            body["reasoning"]["summary"] = "auto"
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
    if request.search:
        _add_search(body, target)
    if quirks.agent_api:
        perplexity.respell(body)
    if stream := quirks.subscription or (stream and profile.streams):
        body["stream"] = True
    return Encoded(
        path=_path(target), body=body, streams=stream, max_tokens=request.max_tokens, dropped=dropped
    )


def _path(target: Target) -> str:
    if target.spec.auth != "azure":
        return perplexity.PATH if target.quirks.agent_api else "/responses"
    # A URL from Azure's portal names a dated version of the API, which the path with /v1 refuses.
    dated = any(pair.startswith("api-version=20") for pair in target.query)
    return "/openai/responses" if dated else "/openai/v1/responses"


def _add_search(body: Json, target: Target) -> None:
    tools = body.setdefault("tools", [])
    if target.spec.name == "openrouter":
        tools.append(OPENROUTER_SEARCH)
        return
    tools.append({"type": "web_search"})
    body["max_tool_calls"] = MOST_SEARCHES
    body.setdefault("include", []).append("web_search_call.action.sources")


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


def _mark_cache(system: list[Json], groups: list[list[Json]], history: History) -> None:
    """Mark the end of the shared prefix. `groups` has each turn's items; the model's own take no mark."""
    if history.shared_parts:
        groups[history.shared_turns][-1]["content"][: history.shared_parts][-1].update(BREAKPOINT)
        return
    for item in reversed(system + [item for group in groups[: history.shared_turns] for item in group]):
        if item.get("role") == "system":
            item["content"] = [{"type": "input_text", "text": item["content"]}]
        if item.get("role") in ("system", "user"):
            item["content"][-1].update(BREAKPOINT)
            return
