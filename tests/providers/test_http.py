"""The default transport against the forms that HTTP allows, written byte by byte by a server on loopback."""

import asyncio
import gzip
import re
from contextlib import AsyncExitStack, suppress

import pytest

from rig_nb_providers.registry import model
from rig_nb_providers.types.errors import ProviderError

PACKED = gzip.compress(b"[1]")
OK = b"HTTP/1.1 200 OK\r\ncontent-length: 3\r\n\r\n[1]"
REPLIES = {
    "plain": OK,
    "after hints": b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nlink: </a>\r\n\r\n" + OK,
    "chunked": b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n1\r\n[\r\n2\r\n1]\r\n0\r\n\r\n",
    "gzip": b"HTTP/1.1 200 OK\r\ncontent-encoding: gzip\r\ncontent-length: %d\r\n\r\n%s"
    % (len(PACKED), PACKED),
    "cookie": OK.replace(b"OK\r\n", b"OK\r\nset-cookie: who=me\r\n"),
    "ended by closing": b"HTTP/1.0 200 OK\r\n\r\n[1]",
}


@pytest.fixture
async def raw_server():
    """Gives an endpoint, and a list of the requests on each connection. A body over 1 MB is refused unread."""
    connections = []

    async with AsyncExitStack() as stack:

        async def start(reply):
            async def talk(reader, writer):
                stack.callback(writer.transport.abort)
                connections.append(requests := [])
                with suppress(asyncio.IncompleteReadError, OSError):
                    while True:
                        head = (await reader.readuntil(b"\r\n\r\n")).lower()
                        length = int(found[1]) if (found := re.search(rb"content-length: (\d+)", head)) else 0
                        if length > 10**6:
                            return writer.write(b"HTTP/1.1 413 Too Large\r\ncontent-length: 0\r\n\r\n")
                        requests.append((head, await reader.readexactly(length)))
                        writer.write(reply)
                        if not reply.startswith(b"HTTP/1.1"):
                            return writer.close()
                return None

            server = await asyncio.start_server(talk, "127.0.0.1", 0)
            stack.callback(server.close)
            url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            return model("custom/x", base_url=url, max_retries=0, timeout=30).endpoint, connections

        yield start


@pytest.mark.parametrize("form", REPLIES)
async def test_each_form_of_reply_is_read_and_leaves_the_connection_usable(raw_server, form):
    endpoint, connections = await raw_server(REPLIES[form])
    assert [await endpoint.fetch("/", b"{}", list) for _ in range(3)] == [[1]] * 3
    assert len(connections) == (3 if form == "ended by closing" else 1)
    assert not any(b"cookie" in head for requests in connections for head, _ in requests)


async def test_no_request_inherits_anything_from_the_one_before(raw_server):
    endpoint, connections = await raw_server(OK)
    asked = [("/a", b"12345", {"x-own": "1"}), ("/a", b"1", {"x-own": "1"}), ("/a", b"", {"x-own": "1"})]
    asked += [("/a", b"12", {"x-own": "2"}), ("/a", b"12", None), ("/b", b"12", None), ("/b", None, None)]
    for path, body, headers in asked:
        await endpoint.fetch(path, body, list, headers=headers)
    for (path, body, headers), (head, received) in zip(asked, connections[0], strict=True):
        assert head.split()[:2] == [b"get" if body is None else b"post", path.encode()]
        assert received == (body or b"") and (b"content-length" in head) == (body is not None)
        assert re.findall(r"x-own: (\d)", head.decode()) == list((headers or {}).values())


async def test_requests_that_leave_together_each_state_their_own_length(raw_server):
    endpoint, connections = await raw_server(OK)
    bodies = [b"x" * size for size in range(1, 40)]
    await asyncio.gather(*(endpoint.fetch("/", body, list) for body in bodies))
    assert sorted(body for requests in connections for _, body in requests) == bodies


async def test_a_refusal_that_comes_during_the_upload_is_heard_and_spoils_no_later_request(raw_server):
    endpoint, _ = await raw_server(OK)
    with pytest.raises(ProviderError) as caught:
        await endpoint.fetch("/", b"x" * (32 << 20), list)
    assert caught.value.status == 413 and await endpoint.fetch("/", b"{}", list) == [1]


async def test_a_reply_that_is_not_http_is_a_broken_connection(raw_server):
    endpoint, _ = await raw_server(b"SSH-2.0-OpenSSH\r\n\r\n")
    with pytest.raises(ProviderError) as caught:
        await endpoint.fetch("/", b"{}", list)
    assert caught.value.category == "unavailable"
