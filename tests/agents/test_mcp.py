"""`rig.mcp` against a real server, over stdio and on loopback."""

import copy
import json
import pickle
import socket
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
from support.panels import click, offered, say, until
from support.server import Fail, Say

import rig_nb as rig

pytest.importorskip("mcp")

COMMAND = [sys.executable, str(Path(__file__).parents[1] / "support" / "mcp_server.py")]
ABOUT = "_2nd_about_me"


def calling(server, *calls, **options):
    """The results that a model gets for these calls, all made in one turn."""
    made = [rig.ToolCall(str(n), *call) for n, call in enumerate(calls)]
    run = rig.prompt("Go", rig.FakeModel([made, "Done"]), tools=[server], **options)
    return [use.result for use in run.turns[0].tools]


def about(server):
    return json.loads(calling(server, (ABOUT,))[0].text)


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture(scope="module")
def shop():
    server = rig.mcp(COMMAND)
    yield server
    server.close()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def serving(transport, port):
    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([*COMMAND, transport, str(port)], stderr=subprocess.DEVNULL) as process:
        try:
            until(listens)
            yield
        finally:
            process.kill()


def test_the_model_is_offered_the_servers_tools_and_gets_their_results(shop, server, next_cell, capfd):
    server.script = [Say(calls=[("stock", {"product": "kettle"})]), "There are 14."]
    for _ in range(2):
        assert rig.prompt("How many?", "gpt-4o", tools=[shop]).text == "There are 14."
        next_cell()
    first, second = server.requests
    tools = {tool["function"]["name"]: tool["function"] for tool in first["tools"]}
    assert list(tools) == [ABOUT, "crash", "meet", "photo", "stock"]
    assert tools["stock"]["description"] == "The number of units in the warehouse."
    assert tools["stock"]["parameters"]["required"] == ["product"]
    assert second["messages"][-1]["content"] == "14"
    assert "Traceback" not in capfd.readouterr().err


def test_what_the_server_objects_to_goes_back_to_the_model(shop):
    unknown, missing = calling(shop, ("stock", {"product": "lamp"}), ("stock", {}))
    assert unknown.is_error and missing.is_error and "product" in missing.text


def test_a_picture_is_passed_on_and_a_long_text_is_cut(shop):
    (result,) = calling(shop, ("photo",))
    assert result.text.endswith("of 50,000 characters.]") and result.content[-1].media_type == "image/png"


def test_a_call_that_is_not_approved_never_reaches_the_server(shop):
    before = about(shop)["pid"]
    denied, allowed = calling(shop, ("crash",), (ABOUT,), approve=lambda call: call.name != "crash")
    assert "did not allow" in denied.text and json.loads(allowed.text)["pid"] == before


def test_some_tools_can_be_chosen_and_renamed(shop):
    chosen = rig.mcp(COMMAND, only=["stock"], prefix="shop_")
    assert calling(chosen, ("shop_stock", {"product": "kettle"}))[0].text == "14"
    assert "no tool 'crash'" in calling(chosen, ("crash",))[0].text
    with pytest.raises(rig.InputError, match="Did you mean stock"):
        rig.Agent("gpt-4o", tools=[rig.mcp(COMMAND, only="stok")])
    with pytest.raises(rig.InputError, match="prefix="):
        rig.Agent("gpt-4o", tools=[shop, shop])


def test_the_same_command_and_its_copies_share_one_process(shop):
    others = [rig.mcp(COMMAND), copy.deepcopy(shop), pickle.loads(pickle.dumps(shop))]
    assert {about(other)["pid"] for other in others} == {about(shop)["pid"]}


def test_calls_run_together_within_a_turn_and_across_rows(shop, server):
    shop.close()
    assert [result.text for result in calling(shop, *[("meet", {"count": 3})] * 3)] == ["met"] * 3
    call = Say(calls=[("meet", {"count": 3 + 8})])
    server.answer = lambda body: {"n": 1} if body["messages"][-1]["role"] == "tool" else call
    frame = rig.extract(list("abcdefgh"), "n int", model="gpt-4o", tools=[shop])
    assert set(frame["rig_status"]) == {"ok"}


def test_it_starts_on_first_use_with_none_of_our_keys(monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", "a-key-of-ours")
    children = set(psutil.Process().children())
    command = f'"{COMMAND[0]}" "{COMMAND[1]}" "two words" C:\\data\\new'
    server = rig.mcp(command, env={"SHOP": "open", "SHOP_TOKEN": "made-up-token-0123456789"}, cwd=tmp_path)
    assert set(psutil.Process().children()) <= children
    seen = about(server)
    assert "OPENAI_API_KEY" not in seen["env"] and seen["env"]["SHOP"] == "open"
    assert seen["env"]["SHOP_TOKEN"] == "[hidden]"
    assert (seen["cwd"], seen["argv"]) == (str(tmp_path), ["two words", "C:\\data\\new"])
    with pytest.raises(rig.InputError, match="not pickled"):
        pickle.dumps(server)
    server.close()
    assert has_ended(seen["pid"])


def test_a_server_that_dies_ends_the_run_and_is_started_again(shop):
    with pytest.raises(rig.MCPError, match=r"(?s)mcp_server.py` stopped before it answered.*Out of memory"):
        calling(shop, ("crash",))
    pid = about(shop)["pid"]
    psutil.Process(pid).kill()
    assert about(shop)["pid"] != pid


def test_a_server_that_dies_stops_a_job_with_no_row_ok(shop, server):
    server.answer = lambda _: Say(calls=[("crash", {})])
    with pytest.raises(rig.ExtractionStopped, match="stopped before it answered") as caught:
        rig.extract(["a", "b"], "n int", model="gpt-4o", tools=[shop])
    assert set(caught.value.frame["rig_status"]) == {"pending"}


def test_a_server_that_hangs_is_stopped(shop):
    pid = about(shop)["pid"]
    with pytest.raises(rig.MCPError, match=r"no answer in 0.5 s.*timeout="):
        calling(replace(shop, timeout=0.5), ("meet", {"count": 10**6}))
    assert has_ended(pid)


@pytest.mark.parametrize(
    ("command", "timeout", "message"),
    [
        (
            "no-such-program --token=hunter2",
            60,
            "`no-such-program` could not be started, as there is no such",
        ),
        ([sys.executable, "-c", "exit('Set SHOP_TOKEN.')"], 60, "(?s)could not be started.*Set SHOP_TOKEN"),
        ([sys.executable, "-c", "import sys; sys.stdin.read()"], 0.2, "no answer in 0.2 s"),
    ],
)
def test_a_server_that_does_not_start_fails_before_anything_is_sent(server, command, timeout, message):
    with pytest.raises(rig.MCPError, match=message) as caught:
        rig.prompt("Hi", "gpt-4o", tools=[rig.mcp(command, timeout=timeout)])
    assert not server.requests and "hunter2" not in str(caught.value)


@pytest.mark.parametrize(("transport", "path"), [("streamable-http", "mcp"), ("sse", "sse")])
def test_a_server_at_a_url(transport, path):
    port = free_port()
    server = rig.mcp(f"http://127.0.0.1:{port}/{path}?token=hunter2")
    with serving(transport, port):
        assert [result.text for result in calling(server, *[("meet", {"count": 2})] * 2)] == ["met"] * 2
        with pytest.raises(rig.MCPError, match="stopped before it answered"):
            calling(server, ("crash",))
    with pytest.raises(rig.MCPError, match=f"`127.0.0.1:{port}` could not be reached") as caught:
        calling(server)
    assert "hunter2" not in str(caught.value) + repr(server)


def test_a_url_that_wants_a_token_says_so(server):
    server.answer = lambda _: Fail(401)
    with pytest.raises(rig.MCPError, match=r"401.*headers="):
        rig.Agent("gpt-4o", tools=[rig.mcp(server.url)])


@pytest.mark.parametrize(
    ("server", "options", "message"),
    [
        ("", {}, "Give the server"),
        ({"command": "uvx"}, {}, "Give the server"),
        ("http://[::1/mcp", {}, "no valid host"),
        ("uvx 'server", {}, "quote"),
        ("TOKEN=1 uvx server", {}, "env="),
        ("uvx server", {"headers": {"a": "b"}}, "for a URL"),
        ("http://127.0.0.1:9/mcp", {"env": {"a": "b"}}, "for a command"),
        ("uvx server", {"env": {"TOKEN": None}}, "is None"),
        ("uvx server", {"timeout": 0}, "above 0"),
        ("uvx server", {"only": []}, "names no tool"),
    ],
)
def test_slips_are_named(server, options, message):
    with pytest.raises(rig.InputError, match=message):
        rig.mcp(server, **options)


def test_the_chat_panel_asks_before_a_call(shop, server):
    server.script = [Say(calls=[("stock", {"product": "kettle"})]), "There are 14."]
    panel = rig.chat_panel("gpt-4o", tools=[shop], approve=True)
    say(panel, "How many?")
    offered(panel, "Approve")
    assert len(server.requests) == 1
    click(panel, "Approve")
    until(lambda: len(server.requests) == 2)
    assert server.texts[-1] == "14"


def test_in_a_kernel_it_outlives_an_interrupt_and_stops_with_the_kernel(start_kernel, server):
    kernel = start_kernel()
    kernel.run(f"shop = rig.mcp({COMMAND!r})")
    assert "%%prompt -T shop" in kernel.complete("%%prompt -T sh")

    def pid():
        server.script = [Say(calls=[(ABOUT, {})]), "Done"]
        assert len(kernel.run("%prompt -T shop --approve --fresh Who?", answers=["y"]).questions) == 1
        return json.loads(server.texts[-1])["pid"]

    first = pid()
    server.script = [Say(calls=[("meet", {"count": 10**6})])]
    assert not kernel.run("%prompt -T shop Wait", interrupt_when=lambda cell: "meet" in cell.text).ok
    assert pid() == first
    kernel.manager.restart_kernel()
    until(lambda: has_ended(first))
