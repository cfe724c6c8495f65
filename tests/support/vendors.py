"""Checking a request body against the types of the vendor's own SDK."""

import json
import sys
import types
import typing
from collections import abc
from functools import cache

import pydantic
import typing_extensions as te


def validate(protocol, body, strict=True):
    """Raise if the body does not fit. With `strict`, a field that the SDK does not know is a fault."""
    _CHECKS[protocol](body, strict)


@cache
def _fields(kind):
    """A TypedDict's or model's fields, and the names of those that are required."""
    if issubclass(kind, pydantic.BaseModel):
        fields = kind.model_fields
        return {n: f.annotation for n, f in fields.items()}, {n for n, f in fields.items() if f.is_required()}
    hints = te.get_type_hints(kind, vars(sys.modules[kind.__module__]), include_extras=True)
    return hints, {name for name, hint in hints.items() if te.get_origin(hint) is te.Required}


def _fault(value, kind, strict, where):
    """Why `value` is not a `kind`, or None. pydantic checks an Iterable only lazily, so cannot do this."""
    origin, args = te.get_origin(kind), te.get_args(kind)
    wrong = f"{where}: {value!r:.200} is not {kind!r:.200}"
    if isinstance(kind, te.TypeAliasType):
        return _fault(value, kind.__value__, strict, where)
    if origin in (te.Required, te.NotRequired, te.Annotated):
        return _fault(value, args[0], strict, where)
    if origin in (typing.Union, types.UnionType):
        # Cohere's SDK leaves each of its enums open with Any.
        faults = [_fault(value, arg, strict, where) for arg in args if arg is not typing.Any]
        return None if None in faults else max(faults, key=lambda fault: len(fault.partition(":")[0]))
    if origin in (typing.Literal, te.Literal):
        return None if value in args else wrong
    if origin in (list, abc.Iterable, abc.Sequence):
        if not isinstance(value, list):
            return wrong
        return next(
            filter(None, (_fault(v, args[0], strict, f"{where}[{i}]") for i, v in enumerate(value))), None
        )
    if origin in (dict, abc.Mapping):
        return None if isinstance(value, dict) else wrong
    if te.is_typeddict(kind) or (isinstance(kind, type) and issubclass(kind, pydantic.BaseModel)):
        if not isinstance(value, dict):
            return wrong
        fields, required = _fields(kind)
        faults = [
            _fault(value[name], fields[name], strict, f"{where}.{name}") for name in value if name in fields
        ]
        if odd := (required - value.keys()) | (value.keys() - fields.keys() if strict else set()):
            faults.append(f"{where}: {kind.__name__} lacks or does not know {sorted(odd)}")
        return next(filter(None, faults), None)
    if kind in (typing.Any, object):
        return None
    return None if isinstance(value, (int | float) if kind is float else origin or kind) else wrong


def _fits(value, kind, strict):
    fault = _fault(value, kind, strict, "body")
    assert fault is None, fault


def _openai_chat(body, strict):
    from openai.types.chat import completion_create_params as p

    _fits(
        body,
        p.CompletionCreateParamsStreaming if body.get("stream") else p.CompletionCreateParamsNonStreaming,
        strict,
    )


def _openai_responses(body, strict):
    from openai.types.responses import response_create_params as p

    _fits(
        body,
        p.ResponseCreateParamsStreaming if body.get("stream") else p.ResponseCreateParamsNonStreaming,
        strict,
    )


def _anthropic(body, strict):
    from anthropic.types import message_create_params as p

    if "block_binding" in body.get("thinking", {}):
        from anthropic.types.beta import message_create_params as p

    body = dict(body)
    assert 0 <= body.pop("temperature", 0) <= 1  # gone from the SDK, though older models take it
    _fits(
        body,
        p.MessageCreateParamsStreaming if body.get("stream") else p.MessageCreateParamsNonStreaming,
        strict,
    )


def _gemini(body, strict):
    from google.genai import types as t

    kinds = {
        "contents": list[t.Content],
        "systemInstruction": t.Content,
        "tools": list[t.Tool],
        "toolConfig": t.ToolConfig,
        "generationConfig": t.GenerationConfig,
        "store": bool,
    }
    # Signatures are bytes to the SDK, and those in tests are not base64.
    text = json.dumps(body, default=str)
    body = json.loads(
        text, object_hook=lambda item: {k: v for k, v in item.items() if k != "thoughtSignature"}
    )
    for key, value in body.items():
        pydantic.TypeAdapter(kinds[key]).validate_json(json.dumps(value))


def _ollama(body, strict):
    from ollama._types import ChatRequest, Message, Options

    # The server knows `truncate`, `shift` and call ids, which the SDK does not; and the SDK types few schemas.
    assert body.keys() - {"truncate", "shift"} <= ChatRequest.model_fields.keys()
    _fits(body["options"], Options, strict)
    messages = [m | {"images": [{"value": image} for image in m.get("images", ())]} for m in body["messages"]]
    for message in messages:
        Message.model_validate(message)
    ChatRequest.model_validate(body | {"messages": messages})


def _cohere(body, strict):
    from cohere.v2.client import V2Client

    kinds = typing.get_type_hints(V2Client.chat) | {"stream": bool}
    for key, value in body.items():
        _fits(value, kinds[key], strict)


@cache
def _converse():
    import botocore.session

    return botocore.session.Session().get_service_model("bedrock-runtime").operation_model("Converse")


def _bedrock(body, strict):
    from botocore.validate import validate_parameters

    validate_parameters({"modelId": "m", **body}, _converse().input_shape)


_CHECKS = {
    "openai-chat": _openai_chat,
    "openai-responses": _openai_responses,
    "anthropic": _anthropic,
    "gemini": _gemini,
    "ollama": _ollama,
    "cohere": _cohere,
    "bedrock": _bedrock,
}
