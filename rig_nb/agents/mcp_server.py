"""An MCP server's tools, as tools of ours."""

from __future__ import annotations

import json
from base64 import b64decode
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.messages import Audio, Document, Image, Json, Media
from rig_nb_providers.types.request import ToolDefinition

from ..errors import MCPError
from ..hints import did_you_mean
from ..runtime import bridge
from .mcp_connection import Address, ask, disconnect
from .tools import Output, RemoteTool, Toolset, legal_name

if TYPE_CHECKING:
    from mcp import Client, types

MAX_TOOLS = 1_000


@dataclass(frozen=True, repr=False)
class MCPServer(Toolset):
    """A server that speaks the Model Context Protocol. `rig.mcp` makes one, to be given in `tools=`."""

    address: Address
    only: tuple[str, ...] | None
    prefix: str
    timeout: float

    @property
    def tools(self) -> list[RemoteTool]:
        """The tools that the server offers now. Reading this starts the server."""
        offered = bridge.wait(bridge.Work(self._offered))
        for name in self.only or ():
            if name not in offered:
                hint = did_you_mean(name, offered) or f" It has: {', '.join(offered)}."
                raise InputError(f"The MCP server `{self.address}` has no tool {name!r}.{hint}")
        # Sorted, as the tools' order is part of an answer's key, and a server need not keep to one.
        return [self._tool(offered[name]) for name in sorted(set(self.only or offered))]

    def close(self) -> None:
        """Stop the server, or hang up on it. It starts again when it is next used."""
        bridge.wait(bridge.Work(partial(disconnect, self.address)))

    async def _offered(self) -> dict[str, types.Tool]:
        from mcp import MCPError as Refused

        try:
            offered = await ask(self.address, self._list, self.timeout, repeatable=True)
        except (Refused, ValueError) as error:
            raise MCPError(f"The MCP server `{self.address}` did not list its tools: {error}") from None
        if not offered:
            raise MCPError(f"The MCP server `{self.address}` offers no tools.")
        return offered

    async def _list(self, client: Client) -> dict[str, types.Tool]:
        page = await client.list_tools()
        tools = list(page.tools)
        while page.next_cursor and page.tools and len(tools) <= MAX_TOOLS:
            page = await client.list_tools(cursor=page.next_cursor)
            tools += page.tools
        if len(tools) > MAX_TOOLS:
            raise MCPError(f"The MCP server `{self.address}` offers more than {MAX_TOOLS:,} tools.")
        return {tool.name: tool for tool in tools}

    def _tool(self, tool: types.Tool) -> RemoteTool:
        schema: Json = {"properties": {}} | {
            key: value for key, value in tool.input_schema.items() if key != "$schema"
        }
        definition = ToolDefinition(legal_name(self.prefix + tool.name), tool.description or "", schema)
        return RemoteTool(definition, partial(self._call, tool.name))

    async def _call(self, name: str, arguments: Json) -> Output:
        """What the server objects to goes back to the model. A server that is gone ends the run."""
        from mcp import MCPError as Refused

        try:
            result = await ask(self.address, lambda client: client.call_tool(name, arguments), self.timeout)
            parts = [_part(block) for block in result.content]
        except (Refused, ValueError) as error:
            return Output(str(error), failed=True)
        if not parts and result.structured_content is not None:
            parts = [json.dumps(result.structured_content, ensure_ascii=False)]
        text = "\n".join(part for part in parts if isinstance(part, str))
        return Output(text if parts else "Done.", [p for p in parts if isinstance(p, Media)], result.is_error)

    def __deepcopy__(self, _: object) -> Self:
        return self

    def __getstate__(self) -> object:
        if self.address.env or self.address.headers:
            raise InputError(
                "An MCP server with env= or headers= is not pickled, as they may hold its token."
            )
        return vars(self)

    def __repr__(self) -> str:
        return f"<MCP server {self.address}>"


def _part(block: Any) -> str | Media:
    """A block of a result. A link is only named: we never fetch what a server points to."""
    if block.type == "resource_link":
        return f"{block.name}: {block.uri}"
    held = block.resource if block.type == "resource" else block
    if hasattr(held, "text"):
        return str(held.text)
    kind = held.mime_type or ""
    for start, media in (("image/", Image), ("audio/", Audio), ("application/pdf", Document)):
        if kind.startswith(start):
            return media(b64decode(held.blob if block.type == "resource" else held.data), kind)
    return f"[A file of type {kind or 'unknown'}, which a model cannot read.]"
