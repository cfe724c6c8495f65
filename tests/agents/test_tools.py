import asyncio
import datetime
import functools
import json
import sqlite3
import subprocess
import sys

import pandas as pd
import pydantic
import pytest

import rig_nb as rig


def call(name, /, **arguments):
    return rig.ToolCall("", name, arguments)


def area(r: float, unit: str = "m") -> str:
    """A circle's area.

    Args:
        r: The radius.
    """
    return f"{3 * r * r} {unit}"


def result_of(tool, first, **options):
    run = rig.prompt("Go", model=rig.FakeModel([first, "Done"]), tools=[tool], **options)
    assert run.text == "Done"
    return run.turns[0].tools[0]


def test_a_tool_is_described_from_its_signature_and_docstring():
    definition = rig.Tool(area).definition
    assert (definition.name, definition.description) == ("area", "A circle's area.")
    assert definition.parameters["properties"] == {
        "r": {"type": "number", "description": "The radius."},
        "unit": {"type": "string"},
    }
    assert definition.parameters["required"] == ["r"]


def test_a_round_trip_sums_usage_and_keeps_the_transcript():
    model = rig.FakeModel([[rig.Reasoning("hm"), call("area", r=2)], "It is 12."])
    run = rig.prompt("Area?", model=model, tools=[area])
    assert [message.role for message in run.messages] == ["user", "assistant", "user", "assistant"]
    assert model.requests[1].messages[-1].content[0].text == "12.0 m"
    assert run.usage == run.turns[0].usage + run.turns[1].usage
    assert (run.text, run.reasoning) == ("It is 12.", "hm")
    logged = rig.runs(by="turn").tail(2)
    assert json.loads(logged["tool_calls"].iloc[0])[0]["result"] == "12.0 m"
    assert logged["input_tokens"].tolist() == [turn.usage.input_tokens for turn in run.turns]


class Place(pydantic.BaseModel):
    city: str


def test_arguments_are_converted_even_when_encoded_twice():
    def plan(day: datetime.date, /, place: Place, tags: list[int], schema: int = 7):
        return repr((day, place, tags, schema))

    use = result_of(plan, call("plan", day="2027-01-02", place='{"city": "Oslo"}', tags="[1]", schema=None))
    assert use.result.text == "(datetime.date(2027, 1, 2), Place(city='Oslo'), [1], 7)"


@pytest.mark.parametrize(
    ("asked", "told"),
    [
        (call("area", r="wide"), "r: Input should be a valid number"),
        (call("area"), "r: Field required"),
        (call("area", r=1, colour=2), "colour"),
        (call("volume"), "no tool 'volume'"),
        (rig.ToolCall("1", "area", unparsed='{"r": '), "cut off"),
        (rig.CompletionResponse((rig.ToolCall("1", "area", {"r": 1}),), "length"), "cut off"),
    ],
)
def test_a_bad_call_never_runs_and_goes_back_to_the_model(asked, told):
    use = result_of(area, asked)
    assert use.result.is_error and told in use.result.text and use.duration_s is None


@pytest.mark.parametrize("error", [KeyError("x"), SystemExit(3)])
def test_an_exception_goes_back_to_the_model(error):
    def broken():
        raise error

    assert result_of(broken, call("broken")).result.text == f"{type(error).__name__}: {error}"


def test_what_a_partial_binds_is_hidden_from_the_model():
    def rows(frame: pd.DataFrame, limit: int, secret="s3"):
        return frame.head(limit)

    tool = functools.partial(rows, frame=pd.DataFrame({"a": range(100)}), secret="s4")
    assert list(rig.Tool(tool).definition.parameters["properties"]) == ["limit"]
    assert result_of(tool, call("rows", limit=80)).result.text.split()[-1] == "79"
    with pytest.raises(rig.InputError, match="cannot supply 'frame'"):
        rig.Tool(rows)


def test_a_figure_is_a_result():
    from matplotlib.figure import Figure

    def plot():
        return Figure(figsize=(1, 1))

    assert isinstance(result_of(plot, call("plot")).result.content[0], rig.Image)


def test_an_oversized_result_is_cut_with_a_note_for_both():
    def dump():
        return "x" * 100_000

    run = rig.prompt("Go", model=rig.FakeModel([call("dump"), "Done"]), tools=[dump])
    assert "first 40,000 of 100,000 characters" in run.messages[2].content[0].text
    assert "result cut" in run._repr_mimebundle_()["text/plain"]


@pytest.mark.parametrize("wrap", ["{}", "```json\n{}\n```", "<tool_call>\n{}\n</tool_call>"])
def test_a_call_printed_as_text_is_rescued_and_marked(wrap):
    use = result_of(area, wrap.format('{"name":"area","arguments":{"r":2}}'))
    assert use.call.rescued and use.result.text == "12.0 m"


@pytest.mark.parametrize(
    "text",
    [
        '{"name":"rm","arguments":{}}',
        '{"name":"area","arguments":{"r":2},"note":1}',
        'Try {"name":"area","arguments":{"r":2}}',
    ],
)
def test_other_json_stays_text(text):
    assert rig.prompt("Go", model=rig.FakeModel([text]), tools=[area]).text == text


def test_the_turn_limit_keeps_a_valid_transcript():
    with pytest.raises(rig.TurnLimitExceeded) as caught:
        rig.prompt("Go", model=rig.FakeModel(lambda _: call("area", r=1)), tools=[area], max_turns=3)
    assert len(caught.value.run.turns) == 3
    assert caught.value.run.messages[-1].role == "assistant"


def test_a_forced_call_binds_only_the_opening_turn():
    model = rig.FakeModel([call("area", r=1), "Done"])
    rig.prompt("Go", model=model, tools=[area], tool_choice="area")
    assert [request.tool_choice for request in model.requests] == ["area", None]


def test_approval_with_no_one_to_ask_denies():
    assert result_of(area, call("area", r=1), approve=True).status == "denied"
    assert result_of(area, call("area", r=1), approve=lambda asked: asked.arguments["r"] < 2).status == "ok"


def test_tools_run_on_the_callers_thread():
    connection = sqlite3.connect(":memory:")

    def query():
        return connection.execute("SELECT 41 + 1").fetchone()[0]

    async def later():
        await asyncio.sleep(0)
        return query()

    assert result_of(query, call("query")).result.text == "42"
    assert result_of(later, call("later")).result.text == "42"
    connection.close()


async def test_an_awaited_run_uses_the_callers_loop():
    mine = asyncio.get_running_loop()

    async def where():
        return asyncio.get_running_loop() is mine

    run = await rig.aprompt("Go", model=rig.FakeModel([call("where"), "Done"]), tools=[where])
    assert run.turns[0].tools[0].result.text == "True"


def test_a_tool_may_itself_ask_a_model():
    def consult():
        return rig.prompt("Well?", model=rig.FakeModel(["Inner"]))

    assert result_of(consult, call("consult")).result.text == "Inner"


def test_after_an_interrupt_every_call_has_a_result():
    def nap():
        raise KeyboardInterrupt

    history = []
    agent = rig.Agent(rig.FakeModel([[call("area", r=1), call("nap"), call("area", r=2)]]), tools=[area, nap])
    with pytest.raises(KeyboardInterrupt) as caught:
        agent.chat("Go", history)
    assert [result.is_error for result in history[2].content] == [False, True, True]
    assert history[-1].role == "assistant" and caught.value.run.status == "interrupted"


def test_external_calls_pause_the_run_until_it_is_resumed():
    model = rig.FakeModel([[call("area", r=1), call("ask_boss", topic="pay")], "Approved", "Refused"])
    agent, history = rig.Agent(model, tools=[area, rig.ToolDefinition("ask_boss")]), []
    paused = agent.chat("Go", history)
    assert paused.status == "pending" and [c.name for c in paused.pending] == ["ask_boss"] and not history
    with pytest.raises(rig.InputError, match="one result for each"):
        agent.resume(paused, {"wrong": 1})
    run = agent.resume(paused, {paused.pending[0].id: "yes"})
    assert [result.text for result in model.requests[1].messages[-1].content] == ["3.0 m", "yes"]
    assert (run.text, len(run.turns), len(history)) == ("Approved", 2, 4)
    agent.resume(paused, ["no"])
    assert len(history) == 4 and rig.runs()["turns"].tolist() == [1, 1, 1]


def test_a_run_resumes_in_another_process():
    agent = rig.Agent(rig.FakeModel([call("look_up")]), tools=[rig.ToolDefinition("look_up")])
    paused = agent.prompt("Go", schema="n int!")
    program = """
import json, sys, rig_nb as rig
model = rig.FakeModel([lambda request: {"n": int(request.messages[-1].content[0].text)}])
run = rig.Agent(model).resume(json.load(sys.stdin), [42])
print(run.value, len(run.turns), run.usage.input_tokens > run.turns[1].usage.input_tokens)
"""
    done = subprocess.run(
        [sys.executable, "-c", program], input=json.dumps(paused.state), capture_output=True, text=True
    )
    assert done.stdout.strip() == "{'n': 42} 2 True", done.stderr


class Steer(rig.Hook):
    def on_request(self, request):
        request.temperature = 0.5
        request.messages[0].content[0].text = "Changed"

    def on_tool_call(self, asked):
        if asked.arguments["r"] < 0:
            return rig.Skip("No negative radius.")
        asked.arguments["r"] *= 10
        return asked

    async def on_tool_result(self, asked, result):
        return result.text.upper()


def test_hooks_change_requests_calls_and_results_but_not_the_history():
    model = rig.FakeModel([[call("area", r=1), call("area", r=-1)], "Done"])
    run = rig.prompt("Go", model=model, tools=[area], hooks=[Steer()])
    assert (model.requests[0].temperature, model.requests[0].messages[0].text) == (0.5, "Changed")
    assert [result.text for result in run.messages[2].content] == ["300.0 M", "No negative radius."]
    assert run.messages[0].text == "Go" and run.messages[1].content[0].arguments == {"r": 1}


def test_a_hook_stops_the_run():
    class Enough(rig.Hook):
        def on_tool_result(self, asked, result):
            raise rig.Stop("seen enough")

    run = rig.prompt("Go", model=rig.FakeModel([call("area", r=1)]), tools=[area], hooks=[Enough()])
    assert run.status == "stopped" and run.messages[2].content[0].text == "3.0 m"


def streaming_agent():
    return rig.Agent(rig.FakeModel([call("area", r=1), "Done"]), tools=[area])


def check_stream(events):
    told = [
        type(event)
        for event in events
        if isinstance(event, rig.Turn | rig.ToolUse | rig.TextDelta | rig.Done)
    ]
    assert told == [rig.Turn, rig.ToolUse, rig.TextDelta, rig.Turn, rig.Finished]
    assert events[-1].run.text == events[-1].response.text == "Done"


def test_a_stream_tells_each_step():
    check_stream(list(streaming_agent().stream("Go")))


async def test_a_stream_can_be_awaited():
    check_stream([event async for event in streaming_agent().stream("Go")])


def test_field_defaults_iterators_and_inner_cancellations():
    def count(upto: int = pydantic.Field(3, description="How far")):
        return map(str, range(upto))

    async def gave_up():
        raise asyncio.CancelledError

    assert rig.Tool(count).definition.parameters["properties"]["upto"]["description"] == "How far"
    assert json.loads(result_of(count, call("count")).result.text) == ["0", "1", "2"]
    assert result_of(gave_up, call("gave_up")).result.is_error


def test_a_hook_that_raises_stop_iteration_fails_the_run():
    class Spent(rig.Hook):
        def on_request(self, request):
            next(iter(()))

    with pytest.raises(RuntimeError, match="StopIteration"):
        rig.prompt("Go", rig.FakeModel(["x"]), hooks=[Spent()])


def test_a_parameter_whose_type_is_not_defined_is_left_out_if_it_has_a_default():
    def look(name: str, connection: Undefined = None):  # noqa: F821
        """Look someone up."""

    def need(connection: Undefined):  # noqa: F821
        """Use the connection."""

    assert list(rig.Tool(look).definition.parameters["properties"]) == ["name"]
    with pytest.raises(rig.InputError, match="cannot supply 'connection'"):
        rig.Tool(need)
