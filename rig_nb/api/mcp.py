"""`rig.mcp`: the tools of an MCP server."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from urllib.parse import urlsplit

from rig_nb_providers.auth.headers import is_credential, without_scheme
from rig_nb_providers.auth.scrubber import remember
from rig_nb_providers.types.errors import InputError

from ..agents.mcp_connection import Address
from ..agents.mcp_server import MCPServer
from ..hints import extra
from ..inputs.arguments import as_list, is_number
from ..runtime.public import public


@public
def mcp(
    server: str | Sequence[str | os.PathLike[str]],
    *,
    only: Sequence[str] | None = None,
    prefix: str = "",
    env: Mapping[str, str] | None = None,
    cwd: str | os.PathLike[str] | None = None,
    headers: Mapping[str, str] | None = None,
    timeout: float = 120,
) -> MCPServer:
    """The tools of a server that speaks the Model Context Protocol, to be given in `tools=`.

    The server starts when it is first used, and stops with the kernel. It needs the extra `rig-nb[mcp]`.

    Parameters
    ----------
    server : str or list of str
        The server's URL, or the command that starts it. No shell runs the command.
    only : list of str, optional
        The names of the tools to offer to the model. By default it gets all of them.
    prefix : str, optional
        Text to put before each tool's name, for when two servers use the same names.
    env : dict, optional
        Environment variables for a command. Beside these it gets only `PATH`, `HOME` and a few like them.
    cwd : str or Path, optional
        The folder in which a command runs. By default it is the current one.
    headers : dict, optional
        HTTP headers for a URL, such as `Authorization`.
    timeout : float, default 120
        The seconds for which the server may stay silent, while it starts or works on a call.

    Returns
    -------
    MCPServer
        Its `.tools` lists the tools, and `.close()` stops it.

    Examples
    --------
    >>> clock = rig.mcp("uvx mcp-server-time", only=["get_current_time"])
    >>> clock
    <MCP server uvx mcp-server-time>
    >>> rig.prompt("What time is it in Lisbon?", tools=[clock], approve=True)  # doctest: +SKIP
    """
    with extra("mcp", "rig.mcp"):
        import mcp_types  # noqa: F401 (it came with version 2 of the SDK)
    if not (is_number(timeout) and timeout > 0):
        raise InputError(f"timeout is a number of seconds above 0, not {timeout!r}.")
    if only is not None and not as_list(only):
        raise InputError("only names no tool. Leave it out to offer them all.")
    if isinstance(server, str) and server.strip().lower().startswith(("http://", "https://")):
        if env or cwd:
            raise InputError("env and cwd are for a command. A URL takes headers.")
        host = None
        with suppress(ValueError):
            host = urlsplit(server.strip()).hostname
        if not host:
            raise InputError("The server's URL has no valid host.")
        address = Address(url=server.strip(), headers=_pairs("headers", headers))
    elif headers:
        raise InputError("headers are for a URL that starts with http:// or https://. A command takes env.")
    else:
        folder = os.path.abspath(os.path.expanduser(cwd or "."))
        address = Address(command=_words(server), env=_pairs("env", env), cwd=folder)
    return MCPServer(address, None if only is None else tuple(as_list(only)), prefix, float(timeout))


def _words(command: object) -> tuple[str, ...]:
    words = as_list(command)
    if isinstance(command, str):
        lexer = shlex.shlex(command, posix=True)
        lexer.whitespace_split, lexer.commenters = True, ""
        lexer.escape = ""  # a backslash belongs to a Windows path
        try:
            words = list(lexer)
        except ValueError:
            raise InputError("The command has a quote that is not closed.") from None
    if not words or not all(isinstance(word, str | os.PathLike) for word in words):
        raise InputError(
            'Give the server as a URL, a command such as "uvx some-server", or a list of its words.'
        )
    try:
        encoded = b"".join(map(os.fsencode, words))
    except UnicodeEncodeError:
        raise InputError("The command has a character that this system cannot encode.") from None
    if b"\0" in encoded:
        raise InputError("The command has a NUL character.")
    if "=" in str(words[0]):
        raise InputError("No shell runs the command, so give its variables as env={'NAME': 'value'}.")
    return tuple(os.path.expanduser(word) for word in words)


def _pairs(name: str, given: object) -> tuple[tuple[str, str], ...]:
    if not isinstance(given, Mapping | None):
        raise InputError(f"{name} is a dict of names to texts, not {type(given).__name__}.")
    if unset := [key for key, value in (given or {}).items() if value is None]:
        raise InputError(f"{name}[{unset[0]!r}] is None. Is the variable that it came from set?")
    pairs = sorted((str(key), str(value).strip()) for key, value in (given or {}).items())
    for key, value in pairs:
        if is_credential(key):  # a server may quote its token in a result or an error
            remember(without_scheme(value))
    return tuple(pairs)
