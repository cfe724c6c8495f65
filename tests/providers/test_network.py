"""The default transport, against servers on loopback. Only the test's proxy is ever asked for `models.test`."""

import asyncio
import base64
import socket
import ssl
import subprocess
import sys
import threading
from contextlib import AsyncExitStack, suppress

import pytest
import trustme
from aiohttp import web
from support.endpoints import ANSWER, HI, KEY, ping
from support.server import last_text
from yarl import URL

from rig_nb_providers.auth.proxies import proxy_for
from rig_nb_providers.registry import model
from rig_nb_providers.transport import pool
from rig_nb_providers.types.errors import ProviderError
from rig_nb_providers.types.model import CallOptions

AUTHORITY = trustme.CA()


async def answer(request):
    return web.json_response(ANSWER)


@pytest.fixture
async def serve():
    async with AsyncExitStack() as stack:

        async def start(handler=answer, tls=False):
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH) if tls else None
            if context:
                AUTHORITY.issue_cert("127.0.0.1", "models.test").configure_cert(context)
            runner = web.ServerRunner(web.Server(handler), shutdown_timeout=0.01)
            await runner.setup()
            stack.push_async_callback(runner.cleanup)
            await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=context).start()
            return URL(f"{'https' if tls else 'http'}://127.0.0.1:{runner.addresses[0][1]}")

        yield start


@pytest.fixture
def bundle(tmp_path):
    AUTHORITY.cert_pem.write_to_path(tmp_path / "ca.pem")
    return str(tmp_path / "ca.pem")


@pytest.fixture
async def tunnel(serve):
    """A proxy that wants a password, and joins every CONNECT to one TLS server. Gives its port and what it saw."""
    target, heads = await serve(tls=True), []

    async def pipe(reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.close()

    async def connect(reader, writer):
        heads.append(await reader.readuntil(b"\r\n\r\n"))
        if base64.b64encode(b"me:right-password") not in heads[-1]:
            writer.write(b"HTTP/1.1 407 No\r\nContent-Length: 0\r\n\r\n")
            return writer.close()
        far_reader, far_writer = await asyncio.open_connection(target.host, target.port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        return await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))

    server = await asyncio.start_server(connect, "127.0.0.1", 0)
    yield server.sockets[0].getsockname()[1], heads
    server.close()


def at(url, **options):
    return model("custom/x", base_url=str(url), api_key=KEY, **options)


async def failure(m):
    with pytest.raises(ProviderError) as caught:
        await m.complete(HI)
    return caught.value


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"])
async def test_a_private_authority_is_trusted_once_it_is_named(serve, bundle, monkeypatch, variable):
    m = at(await serve(tls=True))
    error = await failure(m)
    assert "SSL_CERT_FILE" in str(error) and not error.retryable
    monkeypatch.setenv(variable, bundle + ".missing")
    assert f"{variable} names" in str(await failure(m))
    monkeypatch.setenv(variable, bundle)
    assert (await m.complete(HI)).text == "Hello"


async def test_https_to_a_plain_server_says_so(serve):
    assert "http://?" in str(await failure(at((await serve()).with_scheme("https"))))


async def test_https_goes_through_the_proxy_which_never_sees_the_key(tunnel, bundle, monkeypatch):
    port, heads = tunnel
    monkeypatch.setenv("SSL_CERT_FILE", bundle)
    monkeypatch.setenv("HTTPS_PROXY", f"http://me:wrong-password@127.0.0.1:{port}")
    m = at("https://models.test/v1")
    error = await failure(m)
    assert "407" in str(error) and "wrong-password" not in str(error) and not error.retryable
    monkeypatch.setenv("HTTPS_PROXY", f"me:right-password@127.0.0.1:{port}")
    assert (await m.complete(HI)).text == "Hello"
    assert heads[-1].startswith(b"CONNECT models.test:443") and KEY.encode() not in b"".join(heads)


async def test_http_goes_through_the_proxy_and_loopback_does_not(serve, monkeypatch, tmp_path):
    seen = []

    async def proxy(request):
        seen.append((request.raw_path, request.headers.get("authorization")))
        return await answer(request)

    (tmp_path / ".netrc").write_text("default login me password secret")
    monkeypatch.setenv("HTTP_PROXY", str(await serve(proxy)))
    await ping(model("custom/x", base_url="http://models.test/v1"))
    await ping(at(await serve()))
    assert seen == [("http://models.test/v1/ping", None)]


@pytest.mark.parametrize(
    ("no_proxy", "host", "direct"),
    [
        ("", "localhost", True),
        ("", "[::1]", True),
        ("other.test", "api.corp.test", False),
        ("other.test, .corp.test", "api.corp.test", True),
        ("*.corp.test", "api.corp.test", True),
        ("corp.test", "notcorp.test", False),
        ("api.corp.test:443", "api.corp.test", True),
        ("10.0.0.0/8", "10.1.2.3", True),
        ("*", "api.corp.test", True),
    ],
)
def test_no_proxy(monkeypatch, no_proxy, host, direct):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert proxy_for(URL(f"https://{host}")) == (None if direct else URL("http://proxy.test:3128"))


async def test_a_server_that_was_not_started_is_named():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        m = at(f"http://127.0.0.1:{unused.getsockname()[1]}/v1?key={KEY}", max_retries=0)
        error = await failure(m)
        assert not await m.responds()
    assert str(error).startswith("Nothing is listening at http://127.0.0.1:") and error.retry_after < 0.5


async def test_a_redirect_does_not_carry_the_key_away(serve):
    paths = []

    async def redirect(request):
        paths.append(request.path)
        return web.Response(status=307, headers={"location": "/elsewhere"})

    assert (await failure(at(await serve(redirect)))).status == 307
    assert paths == ["/chat/completions"]


@pytest.mark.parametrize(
    ("status", "ending", "category"),
    [
        (None, "stall", "timeout"),
        (200, "stall", "timeout"),
        (200, "cut", "stream_cut"),
        (401, "cut", "bad_key"),
    ],
)
async def test_silence_and_broken_connections(serve, status, ending, category):
    async def falter(request):
        response = web.StreamResponse(status=status or 200, headers={"content-length": "99"})
        if status:
            await response.prepare(request)
            await response.write(b'{"cho')
        await asyncio.sleep(5 if ending == "stall" else 0)
        request.transport.close()
        return response

    m = at(await serve(falter), timeout=0.1 if ending == "stall" else 30, max_retries=0)
    assert (await failure(m)).category == category


async def test_a_server_that_takes_no_upload_times_out():
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        m = at(URL(f"http://127.0.0.1:{deaf.getsockname()[1]}"), timeout=0.1, max_retries=0)
        with pytest.raises(ProviderError) as caught:
            await m.endpoint.fetch("/", b"x" * (32 << 20), dict)
    assert caught.value.category == "timeout"


async def test_connections_are_reused_and_large_bodies_arrive_whole(serve):
    async def measure(request):
        size = sum([len(piece) async for piece in request.content.iter_any()])
        assert request.content_length == size and "transfer-encoding" not in request.headers
        return web.json_response([size, request.transport.get_extra_info("peername")[1]])

    endpoint = at(await serve(measure)).endpoint
    small, large = [await endpoint.fetch("/", b"x" * size, tuple) for size in (1, 3 << 20)]
    assert large == (3 << 20, small[1])


@pytest.mark.parametrize(
    "run",
    [
        "asyncio.run(ask()); asyncio.run(ask())",
        "asyncio.new_event_loop().run_until_complete(ask())",
        "loop = asyncio.new_event_loop(); loop.run_until_complete(ask()); loop.close()\n"
        "asyncio.run(ask()); gc.collect()",
        "loop = asyncio.new_event_loop(); threading.Thread(target=loop.run_forever, daemon=True).start()\n"
        "asyncio.run_coroutine_threadsafe(ask(), loop).result()",
    ],
)
async def test_no_loop_leaves_a_warning_behind(serve, run):
    code = (
        "import asyncio, gc, threading; from rig_nb_providers.registry import model\n"
        f"endpoint = model('custom/x', base_url='{await serve()}').endpoint\n"
        f"async def ask(): print(await endpoint.fetch('/', None, len))\n{run}"
    )
    done = await asyncio.to_thread(
        subprocess.run, [sys.executable, "-c", code], capture_output=True, text=True
    )
    assert (set(done.stdout.split()), done.stderr) == ({"1"}, "")


async def test_only_a_connection_that_was_made_may_be_billed(serve):
    async def drop(request):
        request.transport.close()
        return web.Response()

    assert (await failure(at(await serve(drop), max_retries=0))).may_be_billed
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        m = at(f"http://127.0.0.1:{unused.getsockname()[1]}", max_retries=0)
        assert not (await failure(m)).may_be_billed


async def test_a_probe_tells_a_refusal_from_a_failure(serve):
    async def reply(request):
        return web.json_response([request.path], status=int(request.path[-3:]))

    endpoint = at(await serve(reply) / "v1").endpoint
    assert [await endpoint.probe(path) for path in ("/200", "/404", "/500")] == [["/v1/200"], {}, None]
    assert await endpoint.probe("/200", versioned=False) == ["/200"]


async def test_a_probe_waits_for_a_server_that_is_loading_its_model(serve):
    replies = [({"error": {"message": "Loading model"}}, 503), ({"data": ["new"]}, 200)]

    async def reply(request):
        value, status = replies.pop(0)
        return web.json_response(value, status=status)

    assert await at(await serve(reply) / "v1").endpoint.probe("/models") == {"data": ["new"]}


def many(endpoint, count, body=b"{}"):
    endpoint.pacer_for("").expect(count)
    return asyncio.gather(
        *(endpoint.fetch("/", body, dict, options=CallOptions(bulk=True)) for _ in range(count))
    )


@pytest.mark.parametrize("together", [False, True])
async def test_all_servers_share_the_sockets(serve, monkeypatch, together):
    monkeypatch.setattr(pool, "most_sockets", lambda: 40)
    connections, most, order = set(), 0, []

    async def count(request):
        nonlocal most
        connections.add(request.transport)
        await asyncio.sleep(0.02)
        most = max(most, sum(not transport.is_closing() for transport in connections))
        order.append(request.url.port)
        return web.json_response({})

    endpoints = [at(await serve(count)).endpoint for _ in range(3)]
    if together:
        await asyncio.gather(*(many(endpoint, 200) for endpoint in endpoints))
        assert len(set(order[:200])) == 3
    else:
        for endpoint in endpoints:
            await many(endpoint, 200)
    assert most <= 40 + 3 * 4 and len(order) == 600


async def test_bytes_in_flight_are_capped(serve, monkeypatch):
    monkeypatch.setattr(pool, "MOST_BYTES", 1_000_000)
    held = []

    async def weigh(request):
        held.append(pool.current_pool().bytes_in_flight)
        async for _ in request.content.iter_any():
            pass
        return web.json_response({})

    endpoint = at(await serve(weigh)).endpoint
    await many(endpoint, 30, b"x" * 300_000)
    assert max(held) == 900_000
    await many(endpoint, 2, b"x" * 2_000_000)
    assert held[-2:] == [2_000_000] * 2


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.parametrize("make", ["asyncio.new_event_loop()", "loops.background.started()"])
def test_a_fork_with_requests_in_flight_harms_neither_process(server, make):
    code = f"""
import asyncio, gc, os, threading, rig_nb as rig
from rig_nb.runtime import loops
def ask(text): return rig.model("gpt-4o").complete(rig.CompletionRequest([rig.Message.user(text)]))
loop = {make}
if loop is not loops.background.loop: threading.Thread(target=loop.run_forever, daemon=True).start()
slow = asyncio.run_coroutine_threadsafe(ask("slow"), loop)
asyncio.run_coroutine_threadsafe(ask("quick"), loop).result()
if not os.fork():
    gc.collect(); print(rig.prompt("child", "gpt-4o").text); raise SystemExit
os.wait()
print(asyncio.run_coroutine_threadsafe(ask("parent"), loop).result(30).text, slow.result(30).text)
"""
    released = threading.Event()

    def answer(body):
        if (text := last_text(body)) == "parent":
            released.set()
        return text if text != "slow" or released.wait(60) else "late"

    server.answer = answer
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.stdout.split(), len(server.requests)) == (["child", "parent", "slow"], 4), done.stderr
