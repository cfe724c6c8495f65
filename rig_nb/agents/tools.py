"""Functions as tools: described from their signatures, and called with validated arguments."""

from __future__ import annotations

import functools
import inspect
import re
import sys
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias, get_type_hints

from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.messages import Json
from rig_nb_providers.types.request import ToolDefinition

from ..inputs.values import instance_of

ToolLike: TypeAlias = "Callable[..., Any] | Tool | ToolDefinition"


class BadArguments(Exception):
    """The message is for the model."""


class Tool:
    """A function that a model may call. An `external` one is never run by us: its calls end the run with
    `run.pending`. A bare `ToolDefinition` is external too."""

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        name: str | None = None,
        description: str | None = None,
        external: bool = False,
    ) -> None:
        import docstring_parser

        if not callable(function):
            raise InputError(f"A tool is a function, not {type(function).__name__}.")
        self.function, self.external = function, external
        origin = function.func if isinstance(function, functools.partial) else function
        name = name or _name(origin)
        doc = docstring_parser.parse(inspect.getdoc(origin) or "")
        self._parameters = _parameters(function, name)
        self._arguments = _arguments_model(
            name, origin, self._parameters, {item.arg_name: item.description for item in doc.params}
        )
        schema = self._arguments.model_json_schema()
        for part in (schema, *schema["properties"].values()):
            part.pop("title", None)
        summary = "\n\n".join(filter(None, [doc.short_description, doc.long_description]))
        self.definition = ToolDefinition(name, description or summary, schema)

    def bind(self, arguments: Json) -> Callable[[], Any]:
        """The call to make, with arguments converted to the annotated types."""
        given = self._validated(arguments)
        positional, named = [], {}
        for index, parameter in enumerate(self._parameters):
            is_given = f"p{index}" in given.model_fields_set
            is_given = is_given or _is_field(parameter.default)
            if parameter.kind is parameter.POSITIONAL_ONLY:
                positional.append(getattr(given, f"p{index}") if is_given else parameter.default)
            elif is_given:
                named[parameter.name] = getattr(given, f"p{index}")
        return functools.partial(self.function, *positional, **named)

    def _validated(self, arguments: Json) -> Any:
        from pydantic import ValidationError
        from pydantic_core import from_json

        try:
            return self._arguments.model_validate(arguments)
        except ValidationError as error:
            problems = error.errors()
        # Models often encode a list or an object twice, or send null for an argument that they mean to omit.
        mended = dict(arguments)
        for name in {str(problem["loc"][0]) for problem in problems if problem["loc"]} & arguments.keys():
            if mended[name] is None:
                del mended[name]
        try:
            for name in {str(problem["loc"][0]) for problem in problems if problem["loc"]} & mended.keys():
                mended[name] = from_json(mended[name])
            return self._arguments.model_validate(mended)
        except (ValueError, TypeError):
            lines = [f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}" for problem in problems[:10]]
            raise BadArguments("Invalid arguments. " + "; ".join(lines)) from None


def _is_field(default: Any) -> bool:
    """Whether a default is pydantic's `Field(...)`, which describes the parameter and holds its real default."""
    return instance_of(default, "pydantic.fields", "FieldInfo")


def _name(function: Any) -> str:
    name = getattr(function, "__name__", type(function).__name__)
    if name == "<lambda>":
        raise InputError("A lambda has no name for the model to call. Use def, or rig.Tool(f, name='...').")
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64]


def _parameters(function: Callable[..., Any], name: str) -> list[inspect.Parameter]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        raise InputError(f"{name} has no signature to describe. Wrap it in a function of your own.") from None
    # What a partial has bound is the user's decision, and may be a secret: the model neither sees nor sets it.
    bound = function.keywords if isinstance(function, functools.partial) else {}
    return [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD) and p.name not in bound]


def _arguments_model(
    name: str, function: Any, parameters: list[inspect.Parameter], descriptions: dict[str, str | None]
) -> Any:
    from typing import Annotated

    from pydantic import ConfigDict, Field, PydanticUserError, TypeAdapter, create_model

    scope = getattr(inspect.unwrap(function), "__globals__", None) or vars(sys.modules["__main__"])
    fields: dict[str, Any] = {}
    for index, parameter in enumerate(parameters):
        optional = parameter.default is not parameter.empty
        try:
            kind = _annotation(parameter, scope)
            TypeAdapter(kind).json_schema()
        except (PydanticUserError, NameError):
            if optional:
                continue
            raise InputError(
                f"A model cannot supply {parameter.name!r} of {name}: its type is not one that JSON can carry. "
                "Give it a default, or bind it with functools.partial."
            ) from None
        described = {"description": text} if (text := descriptions.get(parameter.name)) else {}
        # Aliases allow any parameter name. A default stays in the function: it is not the model's to see.
        settings: Json = {"alias": parameter.name, **described}
        if _is_field(parameter.default):
            kind = Annotated[kind, parameter.default]
        elif optional:
            settings["default_factory"] = type(None)
        fields[f"p{index}"] = Annotated[kind, Field(**settings)]
    return create_model(name, __config__=ConfigDict(extra="forbid", coerce_numbers_to_str=True), **fields)


def _annotation(parameter: inspect.Parameter, scope: dict[str, Any]) -> Any:
    if parameter.annotation is parameter.empty:
        return type(parameter.default) if type(parameter.default) in (bool, str, float) else Any
    holder = type("Holder", (), {"__annotations__": {"value": parameter.annotation}})
    return get_type_hints(holder, scope, {}, include_extras=True)["value"]


def by_name(tools: Iterable[ToolLike]) -> dict[str, Tool | ToolDefinition]:
    found: dict[str, Tool | ToolDefinition] = {}
    for item in tools:
        tool = item if isinstance(item, Tool | ToolDefinition) else Tool(item)
        name = definition_of(tool).name
        if name in found:
            raise InputError(f"Two tools are named {name!r}. Rename one, or use rig.Tool(f, name='...').")
        found[name] = tool
    return found


def definition_of(tool: Tool | ToolDefinition) -> ToolDefinition:
    return tool.definition if isinstance(tool, Tool) else tool
