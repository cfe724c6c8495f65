"""Write the start of a JSON answer for the model.

A token is read many times faster than it is generated. And an answer that is begun on one line goes on that way,
where the model alone would spend a third of its tokens on line breaks and indentation.
"""

from __future__ import annotations

import re
from dataclasses import replace

from ..types.messages import Json, Message
from ..types.request import CompletionRequest

_OWN_GRAMMAR = {"grammar", "json_schema", "response_format"}
_ALTERNATIVES = {"$ref", "allOf", "anyOf", "oneOf", "const", "enum"}


def prefilled(request: CompletionRequest) -> CompletionRequest:
    """`request`, ending with what its answer must begin with. The server gives that back with the rest."""
    schema = request.schema
    # A thought or a tool call would have to come before the object.
    thinks = request.reasoning not in (None, "off")
    if schema is None or thinks or request.tools or request.messages[-1].role != "user":
        return request
    if _OWN_GRAMMAR & request.additional_params.keys():
        return request
    start = schema.adapted(opening)
    return replace(request, messages=[*request.messages, Message.assistant(start)]) if start else request


def opening(schema: Json) -> str:
    """The text that every answer to `schema` begins with, up to its first value."""
    if schema.get("type") != "object" or not schema.get("properties") or _ALTERNATIVES & schema.keys():
        return ""
    name, field = next(iter(schema["properties"].items()))
    # llama.cpp aborts if the text does not fit its grammar, so anything that might be escaped is left alone.
    if name not in schema.get("required", ()) or not re.fullmatch(r"[\w -]+", name):
        return ""
    choices = (
        field.get("enum") if isinstance(field, dict) and _ALTERNATIVES & field.keys() == {"enum"} else None
    )
    quote = ' "' if choices and all(isinstance(choice, str) and choice for choice in choices) else ""
    return f'{{"{name}":{quote}'
