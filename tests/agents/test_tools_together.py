"""Tools described by a JSON Schema, and async tools that run at the same time."""

import asyncio
import copy
import functools
import pickle
import threading

import pytest
from support.server import Say

import rig_nb as rig

SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "days": {"type": "array", "items": {"type": "integer"}}},
    "required": ["city"],
}


def weather(city, days=(), token=None):
    """The forecast."""
    return [city, days, token]


def calls(*names):
    return rig.FakeModel([[rig.ToolCall(str(n), name) for n, name in enumerate(names)], "Done"])


@pytest.mark.parametrize(
    ("arguments", "result"),
    [
        ({"city": "Porto", "days": [1]}, '["Porto", [1], "mine"]'),
        ({"city": "Porto", "days": "[1, 2]"}, '["Porto", [1, 2], "mine"]'),
        ({"city": "Porto", "days": None}, '["Porto", [], "mine"]'),
        ({"days": []}, "Invalid arguments. 'city' is a required property"),
        ({"city": "Porto", "days": ["soon"]}, "Invalid arguments. days.0: 'soon' is not of type 'integer'"),
        ({"city": "Porto", "token": "theirs"}, "Invalid arguments. token: There is no such argument"),
    ],
)
def test_a_json_schema_describes_and_checks_the_arguments(arguments, result):
    model = rig.FakeModel([rig.ToolCall("1", "weather", arguments), "Done"])
    tool = rig.Tool(functools.partial(weather, token="mine"), parameters=SCHEMA)
    assert rig.prompt("Go", model, tools=[tool]).turns[0].tools[0].result.text == result
    assert list(model.requests[0].tools) == [rig.ToolDefinition("weather", "The forecast.", SCHEMA)]


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"type": "string"}, 'type "object"'),
        ({"properties": {"city": {"type": "text"}}}, "not valid"),
        ({"properties": {"town": {}}}, "does not fit"),
        ({"properties": {"city": {"$ref": "other.json"}}}, "other.json"),
        ("city", "as a dict"),
    ],
)
def test_a_schema_that_cannot_work_is_refused(schema, message):
    with pytest.raises(rig.InputError, match=message):
        rig.Tool(weather, parameters=schema)


def meeting(count):
    """A tool that answers only once `count` calls of it are under way."""
    threads = []

    async def meet():
        threads.append(threading.current_thread())
        async with asyncio.timeout(30):
            while len(threads) < count:
                await asyncio.sleep(0.001)
        return "on the caller's thread" if set(threads) == {threading.main_thread()} else "elsewhere"

    return meet


def results(run):
    return [part.text for part in run.messages[2].content]


def test_a_turns_async_calls_run_together_and_their_results_keep_their_order():
    def plain():
        return "plain"

    run = rig.prompt("Go", calls("meet", "plain", "meet"), tools=[meeting(2), plain])
    assert results(run) == ["on the caller's thread", "plain", "on the caller's thread"]


async def test_they_run_together_when_awaited_too():
    run = await rig.aprompt("Go", calls("meet", "meet"), tools=[meeting(2)])
    assert results(run) == ["on the caller's thread"] * 2


def test_async_calls_of_different_rows_run_together(server):
    call = Say(calls=[("meet", {})])
    server.answer = lambda body: {"n": 1} if body["messages"][-1]["role"] == "tool" else call
    rig.extract(list("abcdefgh"), "n int", model="gpt-4o", tools=[meeting(8)])
    assert server.texts.count("on the caller's thread") == 8


def test_a_stop_in_one_call_cancels_the_others_and_leaves_a_whole_history():
    cleaned = []

    async def slow():
        try:
            await asyncio.sleep(60)
        finally:
            cleaned.append("slow")

    async def stop():
        raise rig.Stop("Enough.")

    run = rig.prompt("Go", calls("slow", "stop"), tools=[slow, stop])
    assert (run.status, cleaned, len(results(run))) == ("stopped", ["slow"], 2)


def test_a_used_agent_with_tools_can_be_pickled_and_copied(server):
    tools = [weather, rig.Tool(weather, name="forecast", description="Ahead.", parameters=SCHEMA)]
    agent = rig.Agent("gpt-4o", tools=tools, memory=True)
    agent.prompt("Hi")
    for other in pickle.loads(pickle.dumps(agent)), copy.deepcopy(agent):
        server.script = [Say(calls=[("forecast", {"city": "Porto"})]), "Done"]
        assert other.prompt("Go", fresh=True).text == "Done" and "Porto" in server.texts[-1]
        assert server.requests[-1]["tools"] == server.requests[0]["tools"]


@pytest.mark.parametrize("how", ["raised", "returned", "as a result", "at the cut"])
def test_a_key_in_what_a_tool_gives_is_hidden(how, monkeypatch):
    key = "made-up-0123456789-abcdefghij"
    monkeypatch.setenv("GROQ_API_KEY", key)
    text = f"https://api.example/?key={key}"

    def fetch():
        if how == "raised":
            raise OSError(text)
        given = {"as a result": rig.ToolResult("", "", text), "at the cut": text.rjust(40_005)}
        return given.get(how, text)

    (result,) = results(rig.prompt("Go", calls("fetch"), tools=[fetch]))
    assert "api.example" in result and key[:12] not in result
