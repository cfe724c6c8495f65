"""A real MCP server, on stdio or, given a transport and a port, on loopback."""

import asyncio
import os
import sys

from mcp.server.mcpserver import Image, MCPServer

server = MCPServer("shop", log_level="CRITICAL")
arrivals = []


@server.tool()
def stock(product: str) -> int:
    """The number of units in the warehouse."""
    return {"kettle": 14}[product]


@server.tool(name="2nd.about/me")
def about() -> dict:
    return {"pid": os.getpid(), "env": dict(os.environ), "cwd": os.getcwd(), "argv": sys.argv[1:]}


@server.tool()
async def meet(count: int) -> str:
    """Answer only once `count` calls have arrived."""
    arrivals.append(count)
    while len(arrivals) < count:
        await asyncio.sleep(0.01)
    return "met"


@server.tool()
def photo() -> list:
    return ["x" * 50_000, Image(data=b"\x89PNG\r\n\x1a\n", format="png")]


@server.tool()
def crash() -> None:
    print("Out of memory.", file=sys.stderr, flush=True)
    os._exit(1)


if __name__ == "__main__":
    if sys.argv[1:2] in (["streamable-http"], ["sse"]):
        server.run(sys.argv[1], host="127.0.0.1", port=int(sys.argv[2]))
    else:
        print("Starting up.", flush=True)  # no message, though many servers write such lines
        server.run()
