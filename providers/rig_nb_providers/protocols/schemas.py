"""JSON Schemas, adapted to what providers accept. An answer is still validated against the original."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import chain
from typing import Any

from ..types.errors import InputError
from ..types.messages import Json
from ..types.references import DEFINITIONS, NAMED_CHILDREN, follow

_DEEPEST = 100
_LISTED = ("anyOf", "oneOf", "allOf", "prefixItems")
_SINGLE = ("items", "additionalProperties", "not")
_SHAPE = {"type", "properties", "required", "additionalProperties", "items", "anyOf", "enum", "const", "$ref"}
_KEPT = {*_SHAPE, *DEFINITIONS, "description", "title"}
_IGNORED = {"$schema", "$id", "$comment", "discriminator", "deprecated", "readOnly", "writeOnly"}
_INEXPRESSIBLE = {"allOf", "prefixItems", "patternProperties"}
_BOUNDS = frozenset(
    {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
    | {"minLength", "maxLength", "minItems", "maxItems", "pattern"}
)
_FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
_TYPE_NAMES = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}
_LOOKAROUND = re.compile(r"\(\?[=!<]")
_DEFINED = re.compile(r"#(/(\$defs|definitions)/[^/]+)?")


class _Inexpressible(Exception):
    """A strict mode has no way to say this."""


@dataclass(frozen=True)
class _Subset:
    """A strict mode. HistoryRules that it cannot enforce are told to the model in a description."""

    bounds: frozenset[str]
    all_required: bool

    def of(self, schema: Json) -> Json | None:
        try:
            strict: Json = _rewritten(_rooted(schema), self._node)
        except _Inexpressible, TypeError, AttributeError:  # or it is of a dialect that we do not know
            return None
        return strict

    def _node(self, node: Any) -> Json:
        if not isinstance(node, dict):
            raise _Inexpressible
        if len(node.get("allOf", ())) == 1 and "properties" not in node:
            node = {**node.pop("allOf")[0], **node}
        if "oneOf" in node and "anyOf" not in node:
            node["anyOf"] = node.pop("oneOf")
        if "type" not in node and (values := [node["const"]] if "const" in node else node.get("enum")):
            names = list(dict.fromkeys(_TYPE_NAMES.get(type(value), "object") for value in values))
            node["type"] = names[0] if len(names) == 1 else names
        if node.keys() & _INEXPRESSIBLE or not node.keys() & {"type", "anyOf", "$ref"}:
            raise _Inexpressible
        if _is(node, "array") and not isinstance(node.get("items"), dict):
            raise _Inexpressible
        if _is(node, "object"):
            self._close(node)
        kept = {key: value for key, value in node.items() if self._keeps(key, value)}
        told = {k: v for k, v in node.items() if k not in kept and k not in _IGNORED and v is not None}
        if told:
            kept["description"] = (
                f"{kept.get('description', '')} {json.dumps(told, ensure_ascii=False)}".strip()
            )
        if "$ref" in kept:
            if not _DEFINED.fullmatch(kept["$ref"]):
                raise _Inexpressible
            described = {"description": kept["description"]} if "description" in kept else {}
            reference = {"$ref": kept["$ref"]}
            if described and self.all_required:  # nothing may stand beside a reference
                return {"anyOf": [reference], **described}
            return reference | described
        return kept

    def _close(self, node: Json) -> None:
        properties = node.setdefault("properties", {})
        if node.get("additionalProperties", not properties) is not False or "anyOf" in node:
            raise _Inexpressible
        if not set(node.get("required", ())) <= properties.keys():
            raise _Inexpressible
        node["additionalProperties"] = False
        if self.all_required:
            # Not nullable as well: a null there would fail the original schema.
            node["required"] = list(properties)

    def _keeps(self, key: str, value: Any) -> bool:
        if key == "format":
            return value in _FORMATS
        if key == "pattern" and _LOOKAROUND.search(value):
            return False
        return key in _KEPT or key in self.bounds


def _is(node: Json, name: str) -> bool:
    kind = node.get("type")
    return name in kind if isinstance(kind, list) else kind == name


def _rewritten(node: Any, change: Callable[[Any], Any], room: int = _DEEPEST) -> Any:
    """A copy with `change` applied to each schema in it, innermost first."""
    if not isinstance(node, dict):
        return change(node)
    if not room:
        raise InputError(f"The schema is nested more than {_DEEPEST} levels deep. Flatten it.")
    node = dict(node)
    for key, value in node.items():
        if key in NAMED_CHILDREN and isinstance(value, dict):
            node[key] = {name: _rewritten(item, change, room - 1) for name, item in value.items()}
        elif key in _LISTED and isinstance(value, list):
            node[key] = [_rewritten(item, change, room - 1) for item in value]
        elif key in _SINGLE and isinstance(value, dict):
            node[key] = _rewritten(value, change, room - 1)
    return change(node)


def _nodes(node: Json) -> Iterator[Json]:
    """The schemas within a strict one, leaving out its definitions."""
    yield node
    children = [*node.get("properties", {}).values(), *node.get("anyOf", ())]
    for child in [*children, node["items"]] if "items" in node else children:
        yield from _nodes(child)


def _definitions(schema: Json) -> dict[str, Json]:
    return {f"#/{key}/{name}": item for key in DEFINITIONS for name, item in schema.get(key, {}).items()}


def _rooted(schema: Json) -> Json:
    """With a reference at the root replaced by what it names."""
    rooted = dict(follow(schema, schema))
    return {"type": "object", **rooted} if "properties" in rooted else rooted


def is_object(schema: Json) -> bool:
    return _rooted(schema).get("type") == "object"


def for_openai(schema: Json) -> Json | None:
    """OpenAI's strict mode, or None if the schema is beyond it."""
    strict = _Subset(_BOUNDS, all_required=True).of(schema)
    if strict is None or strict.get("type") != "object":
        return None
    nodes = [node for root in (strict, *_definitions(strict).values()) for node in _nodes(root)]
    choices = sum(len(node.get("enum", ())) for node in nodes)
    return strict if choices <= 1000 and len(nodes) <= 5000 and _depth(strict) <= 10 else None


def _depth(node: Json) -> int:
    children = [*node.get("properties", {}).values(), *node.get("anyOf", ()), node.get("items")]
    return ("properties" in node) + max((_depth(child) for child in children if child), default=0)


def for_claude(schema: Json, limited: bool = True) -> Json | None:
    """Anthropic's strict mode: no recursion, at most 24 optional properties and 16 unions."""
    strict = _Subset(frozenset(), all_required=False).of(schema)
    if strict is None:
        return None
    roots = {name: list(_nodes(root)) for name, root in {**_definitions(strict), "#": strict}.items()}
    uses = {name: [node["$ref"] for node in nodes if "$ref" in node] for name, nodes in roots.items()}
    optional: dict[str, int] = {}
    unions: dict[str, int] = {}
    try:
        for name in TopologicalSorter(uses).static_order():
            nodes = roots[name]
            optional[name] = sum(len(n.get("properties", ())) - len(n.get("required", ())) for n in nodes)
            optional[name] += sum(optional[used] for used in uses[name])
            unions[name] = sum("anyOf" in n or isinstance(n.get("type"), list) for n in nodes)
            unions[name] += sum(unions[used] for used in uses[name])
    except CycleError, KeyError:
        return None
    for node in chain(*roots.values()):
        if "enum" in node and isinstance(node["type"], list):
            del node["type"]  # each value would be checked against the list as if that were one type
    return strict if not limited or (optional["#"] <= 24 and unions["#"] <= 16) else None


def for_later_claude(schema: Json) -> Json | None:
    return for_claude(schema, limited=False)


def for_cohere(schema: Json) -> Json | None:
    """Cohere enforces no bounds, and wants an object with required properties."""
    strict = _Subset(frozenset(), all_required=True).of(schema)
    return strict if strict and strict.get("required") else None


def for_gemini(schema: Json) -> Json:
    """Gemini takes JSON Schema, but passes over `const` and wants nothing beside a reference."""

    def change(node: Any) -> Any:
        if isinstance(node, dict):
            node.pop("$schema", None)
            if isinstance(node.get("const"), str):
                node["enum"] = [node.pop("const")]
            if "$ref" in node and not all(key.startswith("$") for key in node):
                node["anyOf"] = [{"$ref": node.pop("$ref")}]
        return node

    adapted: Json = _rewritten(_rooted(schema), change)
    return adapted


def for_tool(schema: Json) -> Json:
    """Parameters with a plain object at the root, as Anthropic and OpenAI demand."""
    root = _rooted(schema)
    properties, required = dict(root.get("properties", {})), list(root.get("required", ()))
    for key in ("allOf", "anyOf", "oneOf"):
        for branch in [branch for branch in root.pop(key, ()) if isinstance(branch, dict)]:
            branch = follow(branch, root)
            for name, item in branch.get("properties", {}).items():
                known = properties.setdefault(name, item)
                if known != item and key != "allOf":
                    properties[name] = {"anyOf": [known, item]}
            required += branch.get("required", ()) if key == "allOf" else ()
    root.pop("$schema", None)
    root |= {"type": "object", "properties": properties}
    return root | {"required": list(dict.fromkeys(required))} if required else root


def as_instruction(schema: Json) -> str:
    text = json.dumps(schema, ensure_ascii=False, separators=(",", ":"))
    return (
        f"Give your final answer as JSON alone, with no other text. It must match this JSON Schema:\n{text}"
    )
