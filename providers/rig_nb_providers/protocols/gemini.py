"""Google's generateContent, on the Gemini API and on Vertex AI."""

from __future__ import annotations

import mimetypes
from urllib.parse import quote

from ..types.messages import Content, Json, Media, Message, Reasoning, Text, ToolCall, ToolResult
from ..types.request import CompletionRequest
from . import schemas
from .assembly import MADE_UP_ID
from .base import Encoded, Target, set_temperature
from .framing import ServerSentEvents
from .gemini_reply import decode, stream_decoder
from .normalize import HistoryRules, normalize

__all__ = ["Framer", "decode", "encode", "stream_decoder"]

Framer = ServerSentEvents

UNSIGNED = "skip_thought_signature_validator"  # Gemini 3 takes this on a call that another model made

_RULES = HistoryRules(own_media=True)
_MODES = {"auto": "AUTO", "none": "NONE", "required": "ANY"}
_BUDGETS = {"low": 1024, "medium": 8192, "high": 24_576}
_USUAL_TYPES = {
    "Image": "image/jpeg",
    "Audio": "audio/mpeg",
    "Video": "video/mp4",
    "Document": "application/pdf",
}


def encode(request: CompletionRequest, target: Target, stream: bool) -> Encoded:
    history = normalize(request, target, _RULES)
    # Unless told not to, Google keeps a paid project's requests. Vertex AI does not know the field.
    body: Json = {} if target.spec.auth == "google" else {"store": False}
    config: Json = {}
    set_temperature(config, request, 2, history.dropped)
    if request.max_tokens:
        config["maxOutputTokens"] = request.max_tokens
    if thinking := _thinking(request, target, history.dropped):
        config["thinkingConfig"] = thinking
    choice, schema = request.tool_choice, request.schema
    tools = () if choice == "none" and schema is not None else request.tools
    if schema is not None:
        if target.takes_schema and (target.profile.schema_with_tools or not (tools or request.search)):
            config["responseMimeType"] = "application/json"
            config["responseJsonSchema"] = schema.adapted(schemas.for_gemini)
        else:
            history.ask_for(schema)
    if tools:
        functions = [
            {
                "name": t.name,
                "description": t.description,
                "parametersJsonSchema": t.parameters.adapted(_parameters),
            }
            for t in tools
        ]
        body["tools"] = [{"functionDeclarations": functions}]
        if choice:
            named = {} if choice in _MODES else {"allowedFunctionNames": [choice]}
            body["toolConfig"] = {"functionCallingConfig": {"mode": _MODES.get(choice, "ANY"), **named}}
    if request.search:
        _add_search(body)
    body["contents"] = [content for turn in history.turns for content in _contents(turn, target)]
    if history.system:
        body["systemInstruction"] = {"parts": [{"text": history.system}]}
    if config:
        body["generationConfig"] = config
    action = "streamGenerateContent?alt=sse" if stream else "generateContent"
    path = f"{_model_path(target)}:{action}"
    return Encoded(
        path=path, body=body, streams=stream, max_tokens=request.max_tokens, dropped=history.dropped
    )


def _add_search(body: Json) -> None:
    if "tools" in body:
        # Functions may stand beside a search only with this flag, which rules out the mode AUTO.
        config = body.setdefault("toolConfig", {})
        config["includeServerSideToolInvocations"] = True
        if config.get("functionCallingConfig") == {"mode": "AUTO"}:
            del config["functionCallingConfig"]
    body.setdefault("tools", []).append({"googleSearch": {}})


def _model_path(target: Target) -> str:
    name = quote(target.name.removeprefix("models/"), safe="/@")
    if target.spec.auth == "google":
        return (
            f"/{name}"
            if name.startswith(("publishers/", "endpoints/"))
            else f"/publishers/google/models/{name}"
        )
    return f"/v1beta/{name}" if name.startswith("tunedModels/") else f"/v1beta/models/{name}"


def _parameters(schema: Json) -> Json:
    return schemas.for_gemini(schemas.for_tool(schema))


def _thinking(request: CompletionRequest, target: Target, dropped: list[str]) -> Json | None:
    asked, profile = request.reasoning, target.profile
    if asked is None:
        return None
    if target.info.reasoning is False or profile.thinking == "none":
        dropped += ["reasoning"] if asked != "off" else []
        return None
    if asked == "off":
        least = profile.least_thinking
        dropped += [] if least in (0, "MINIMAL") else ["reasoning"]
        return {"thinkingLevel" if profile.thinking == "level" else "thinkingBudget": least}
    if profile.thinking == "budget":
        return {"thinkingBudget": _BUDGETS[asked], "includeThoughts": True}
    level = profile.levels.get(asked, asked).upper()
    dropped += ["reasoning"] if asked in profile.levels else []
    return {"thinkingLevel": level, "includeThoughts": True}


def _contents(turn: Message, target: Target) -> list[Json]:
    parts: list[Json] = []
    rider: Json = {}  # a signature that belongs on the next part
    for part in turn.content:
        if not isinstance(part, Reasoning):
            parts.append(_part(part, target) | rider)
            rider = {}
            continue
        parts += [{"text": "", **rider}] if rider else []
        rider = {"thoughtSignature": part.signature} if part.signature else {}
        if part.details or (part.text and rider):
            parts.append((part.details or {"text": part.text, "thought": True}) | rider)
            rider = {}
    parts += [{"text": "", **rider}] if rider else []
    calls = [part for part in parts if "functionCall" in part]
    if calls and target.profile.signs_calls:
        calls[0].setdefault("thoughtSignature", UNSIGNED)
    # A turn of results holds as many parts as there were calls, and no more.
    results = sum("functionResponse" in part for part in parts)
    role = "user" if turn.role == "user" else "model"
    return [{"role": role, "parts": group} for group in (parts[:results], parts[results:]) if group]


def _part(part: Content, target: Target) -> Json:
    if isinstance(part, Text | Reasoning):
        return {"text": part.text}
    if isinstance(part, ToolCall):
        return {"functionCall": {"name": part.name, "args": part.arguments, **_id(part.id, target)}}
    if isinstance(part, ToolResult):
        response = {"error" if part.is_error else "output": part.text}
        return {"functionResponse": {"name": part.name, "response": response, **_id(part.call_id, target)}}
    assert isinstance(part, Media)
    if part.url:
        media_type = part.media_type or mimetypes.guess_type(part.url)[0] or _USUAL_TYPES[type(part).__name__]
        return {"fileData": {"mimeType": media_type, "fileUri": part.url}}
    return {"inlineData": {"mimeType": part.media_type, "data": part.base64}}


def _id(id: str, target: Target) -> Json:
    """Without ids, which Vertex refuses, results are matched by name and order."""
    return {} if target.spec.auth == "google" or MADE_UP_ID.fullmatch(id) else {"id": id}
