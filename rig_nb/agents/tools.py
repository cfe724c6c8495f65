"""What a model may call: the user's functions, and the tools of a server."""

from __future__ import annotations

import functools
import inspect
import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.messages import Json, Media
from rig_nb_providers.types.request import JsonSchema, ToolDefinition

from .tool_arguments import Arguments, SchemaArguments, SignatureArguments

type ToolLike = Callable[..., Any] | Tool | RemoteTool | Toolset | ToolDefinition
type Offered = Tool | RemoteTool | ToolDefinition


class Tool:
    """A function that a model may call.

    A plain function can be given in `tools=` as it is. Make a `Tool` to override what its signature and
    docstring say.

    Parameters
    ----------
    function : callable
        A sync or async function.
    name, description : str, optional
        What the model is told. By default they are the function's name and docstring.
    parameters : dict, optional
        A JSON Schema of the arguments, in place of the signature. The model's arguments are checked against
        it, and the function gets them by keyword.
    external : bool, default False
        Never run the function. A call of it ends the run, and is then in `run.pending`.

    Examples
    --------
    >>> schema = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    >>> weather = rig.Tool(lambda city: "Sunny", name="weather", parameters=schema)
    >>> run = rig.prompt("Is it raining in Porto?", tools=[weather])
    """

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        name: str | None = None,
        description: str | None = None,
        parameters: Json | None = None,
        external: bool = False,
    ) -> None:
        import docstring_parser

        if not callable(function):
            raise InputError(f"A tool is a function, or rig.mcp(...), not {type(function).__name__}.")
        self.function, self.external = function, external
        origin = function.func if isinstance(function, functools.partial) else function
        self.is_async = any(map(inspect.iscoroutinefunction, (origin, type(origin).__call__)))
        name = name or _name(origin)
        doc = docstring_parser.parse(inspect.getdoc(origin) or "")
        self._arguments: Arguments = (
            SignatureArguments(function, name, {item.arg_name: item.description for item in doc.params})
            if parameters is None
            else SchemaArguments(JsonSchema.of(parameters), function, name)
        )
        summary = "\n\n".join(filter(None, [doc.short_description, doc.long_description]))
        self.definition = ToolDefinition(name, description or summary, self._arguments.schema)
        self._options: dict[str, Any] = {
            "name": name,
            "description": description,
            "parameters": parameters,
            "external": external,
        }

    def __reduce__(self) -> tuple[Any, ...]:
        """It is made anew, as the class that checks its arguments cannot be pickled."""
        return functools.partial(Tool, **self._options), (self.function,)

    def bind(self, arguments: Json) -> Callable[[], Any]:
        """The call to make with a model's arguments, once they are checked."""
        return self._arguments.bind(self.function, arguments)


@dataclass(frozen=True, slots=True)
class Output:
    """What a tool gave, before it is cut to size."""

    text: str
    files: Sequence[Media] = ()
    failed: bool = False


@dataclass(frozen=True, slots=True, repr=False)
class RemoteTool:
    """A tool that a server runs, and whose arguments it checks. `call` is awaited on the background loop."""

    definition: ToolDefinition
    call: Callable[[Json], Awaitable[Output]]

    def __repr__(self) -> str:
        return f"<Tool {self.definition.name}>"


class Toolset(ABC):
    """Several tools that are given in `tools=` as one."""

    @property
    @abstractmethod
    def tools(self) -> Sequence[Tool | RemoteTool]: ...


def legal_name(name: str) -> str:
    """The nearest name for a tool that every provider takes."""
    return re.sub(r"[^A-Za-z0-9_-]|^(?=[0-9-]|$)", "_", name)[:64]


def _name(function: Any) -> str:
    name = getattr(function, "__name__", type(function).__name__)
    if name == "<lambda>":
        raise InputError("A lambda has no name for the model to call. Use def, or rig.Tool(f, name='...').")
    return legal_name(name)


def by_name(tools: Iterable[ToolLike]) -> dict[str, Offered]:
    found: dict[str, Offered] = {}
    for item in tools:
        for member in item.tools if isinstance(item, Toolset) else [item]:
            tool = member if isinstance(member, Tool | RemoteTool | ToolDefinition) else Tool(member)
            name = definition_of(tool).name
            if name in found:
                raise InputError(
                    f"Two tools are named {name!r}. Rename one, with rig.Tool(f, name='...') "
                    "or rig.mcp(server, prefix='...')."
                )
            found[name] = tool
    return found


def definition_of(tool: Offered) -> ToolDefinition:
    return tool if isinstance(tool, ToolDefinition) else tool.definition
