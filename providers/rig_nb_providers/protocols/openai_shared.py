"""What OpenAI's two protocols, and those modelled on them, have in common."""

from __future__ import annotations

from ..types.jsontext import json_text
from ..types.messages import Json, ToolCall
from ..types.request import CompletionRequest, ToolDefinition
from . import schemas
from .base import Target, forces_call
from .normalize import History

JSON_OBJECT: Json = {"type": "json_object"}


def function(tool: ToolDefinition) -> Json:
    parameters = tool.parameters.adapted(schemas.for_tool)
    return {"name": tool.name, "description": tool.description, "parameters": parameters}


def wrapped_function(tool: ToolDefinition) -> Json:
    return {"type": "function", "function": function(tool)}


def wrapped_call(call: ToolCall) -> Json:
    arguments = json_text(call.arguments)
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}


def output_format(request: CompletionRequest, target: Target, history: History) -> Json | None:
    """The named schema, or `JSON_OBJECT` or nothing, with the schema put into the system text instead."""
    if (schema := request.schema) is None:
        return None
    beside = target.quirks.schema_beside
    clash = request.tools and (beside == "no" or (beside == "unforced" and forces_call(request)))
    if target.takes_schema and not clash and (named := schema.adapted(_named)):
        return named
    history.ask_for(schema)
    # JSON mode would keep the model from calling tools.
    usable = target.quirks.json_mode and not request.tools and schema.adapted(schemas.is_object)
    return JSON_OBJECT if usable else None


def _named(schema: Json) -> Json | None:
    if strict := schemas.for_openai(schema):
        return {"name": "answer", "schema": strict, "strict": True}
    if schemas.is_object(schema):
        return {"name": "answer", "schema": schemas.for_tool(schema), "strict": False}
    return None
