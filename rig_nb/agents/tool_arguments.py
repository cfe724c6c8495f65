"""A tool's arguments: described to the model, and checked when it sends them."""

from __future__ import annotations

import functools
import inspect
import sys
from abc import ABC, abstractmethod
from annotationlib import Format
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any, get_type_hints

from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.messages import Json
from rig_nb_providers.types.references import resolve, walk

from ..hints import clipped
from ..inputs.values import instance_of

_MOST_PROBLEMS = 10


class BadArguments(Exception):
    """The message is for the model. `names` are the arguments at fault."""

    def __init__(self, problems: Sequence[tuple[Sequence[Any], str]]) -> None:
        lines = [f"{'.'.join(map(str, at))}: {why}" if at else why for at, why in problems[:_MOST_PROBLEMS]]
        super().__init__("Invalid arguments. " + "; ".join(lines))
        self.names = {str(at[0]) for at, _ in problems if at}


class Arguments(ABC):
    schema: Json

    def bind(self, function: Callable[..., Any], given: Json) -> Callable[[], Any]:
        """The call to make. Raises BadArguments."""
        from pydantic_core import from_json

        try:
            return self._bind(function, given)
        except BadArguments as error:
            # Models often encode a list or an object twice, or send null for an argument that they mean to omit.
            try:
                coerced = {
                    name: from_json(value) if name in error.names else value
                    for name, value in given.items()
                    if value is not None or name not in error.names
                }
                return self._bind(function, coerced)
            except BadArguments, ValueError, TypeError:
                raise error from None

    @abstractmethod
    def _bind(self, function: Callable[..., Any], given: Json) -> Callable[[], Any]: ...


class SchemaArguments(Arguments):
    """Arguments that the user described by a JSON Schema. The function gets them by keyword, as JSON values."""

    def __init__(self, schema: Json, function: Callable[..., Any], name: str) -> None:
        from ..schemas.given import validator_of

        if schema.get("type", "object") != "object":
            raise InputError('A tool\'s parameters are a JSON Schema of type "object", with "properties".')
        self.schema, self._validator = {"type": "object", **schema}, validator_of(schema)
        for node in walk(schema):
            if isinstance(node.get("$ref"), str):
                resolve(node["$ref"], schema)
        try:
            _signature(function).bind(**dict.fromkeys(schema.get("properties", ())))
        except TypeError as error:
            raise InputError(f"{name} does not fit the properties of its schema: {error}.") from None

    def _bind(self, function: Callable[..., Any], given: Json) -> Callable[[], Any]:
        # What the schema does not offer is not the model's to set, such as a value bound by a partial.
        offered = self.schema.get("properties", {})
        is_open = (
            self.schema.get("additionalProperties", False) is not False or "patternProperties" in self.schema
        )
        fixed = function.keywords if isinstance(function, functools.partial) else {}
        problems: list[tuple[Sequence[Any], str]] = [
            ((name,), "There is no such argument")
            for name in given
            if name not in offered and (name in fixed or not is_open)
        ]
        errors = islice(self._validator.iter_errors(given), _MOST_PROBLEMS)
        problems += [(tuple(error.absolute_path), clipped(error.message, 200)) for error in errors]
        if problems:
            raise BadArguments(problems)
        return functools.partial(function, **given)


class SignatureArguments(Arguments):
    """Arguments as the function's own signature has them, converted to the annotated types."""

    def __init__(self, function: Callable[..., Any], name: str, descriptions: dict[str, str | None]) -> None:
        self._parameters = _parameters(function, name)
        origin = function.func if isinstance(function, functools.partial) else function
        self._model = _arguments_model(name, origin, self._parameters, descriptions)
        self.schema = self._model.model_json_schema()
        for part in (self.schema, *self.schema["properties"].values()):
            part.pop("title", None)

    def _bind(self, function: Callable[..., Any], given: Json) -> Callable[[], Any]:
        from pydantic import ValidationError

        try:
            values = self._model.model_validate(given)
        except ValidationError as error:
            raise BadArguments([(problem["loc"], problem["msg"]) for problem in error.errors()]) from None
        positional, named = [], {}
        for index, parameter in enumerate(self._parameters):
            is_given = f"p{index}" in values.model_fields_set or _is_field(parameter.default)
            if parameter.kind is parameter.POSITIONAL_ONLY:
                positional.append(getattr(values, f"p{index}") if is_given else parameter.default)
            elif is_given:
                named[parameter.name] = getattr(values, f"p{index}")
        return functools.partial(function, *positional, **named)


def _signature(function: Callable[..., Any]) -> inspect.Signature:
    """An annotation may name something that is not defined, or only for type checkers."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF)


def _is_field(default: Any) -> bool:
    """Whether a default is pydantic's `Field(...)`, which describes the parameter and holds its real default."""
    return instance_of(default, "pydantic.fields", "FieldInfo")


def _parameters(function: Callable[..., Any], name: str) -> list[inspect.Parameter]:
    try:
        parameters = _signature(function).parameters.values()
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
        except PydanticUserError, NameError:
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
