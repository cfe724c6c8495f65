"""What OpenAI's two protocols, and those modelled on them, have in common."""

from __future__ import annotations

from functools import lru_cache
from hashlib import blake2b

from ..types.jsontext import json_text
from ..types.messages import Json, ToolCall
from ..types.request import CompletionRequest, JsonSchema, ToolDefinition
from ..types.tokens import MOST_SEARCHES
from . import claude, schemas
from .base import Target, forces_call
from .normalize import History

JSON_OBJECT: Json = {"type": "json_object"}
BREAKPOINT: Json = {"prompt_cache_breakpoint": {"mode": "explicit"}}
OPENROUTER_SEARCH: Json = {"type": "openrouter:web_search", "parameters": {"max_uses": MOST_SEARCHES}}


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
    if target.takes_schema and not clash and (named := _named_for(schema, target, history)):
        return named
    history.ask_for(schema)
    # JSON mode would keep the model from calling tools.
    json_mode = target.quirks.json_mode and "json_mode" not in target.refused and not target.profile.claude
    usable = json_mode and not (request.tools or request.search) and schema.adapted(schemas.is_object)
    return JSON_OBJECT if usable else None


def _named_for(schema: JsonSchema, target: Target, history: History) -> Json | None:
    if target.profile.claude:  # a gateway hands the schema on, so Claude's own limits hold
        strict = claude.strict_schema(schema, target) if schema.adapted(schemas.is_object) else None
        return strict and {"name": "answer", "schema": strict, "strict": True}
    if "strict" not in target.refused:
        return schema.adapted(_strict) or schema.adapted(_loose)
    if named := schema.adapted(_loose):
        history.dropped.append("strict schema")
    return named


def _strict(schema: Json) -> Json | None:
    strict = schemas.for_openai(schema)
    return strict and {"name": "answer", "schema": strict, "strict": True}


def _loose(schema: Json) -> Json | None:
    if not schemas.is_object(schema):
        return None
    return {"name": "answer", "schema": schemas.for_tool(schema), "strict": False}


def cache_options(request: CompletionRequest, history: History) -> Json:
    """For GPT-5.6 and later, which otherwise charge extra to cache the whole of every prompt.

    That is worth it only in a conversation, whose next turn reads it.
    """
    job = request.shared_messages is not None
    if request.reuse_prefix and not job and len(history.turns) > 1:
        return {}
    keyed = {"prompt_cache_key": _cache_key(history.system)} if job and request.reuse_prefix else {}
    return {"prompt_cache_options": {"mode": "explicit"}, **keyed}


@lru_cache(maxsize=16)
def _cache_key(system: str) -> str:
    """Requests with one key go to the machines that hold their prefix."""
    return blake2b(system.encode(errors="replace"), digest_size=12).hexdigest()
