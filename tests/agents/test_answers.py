import asyncio
import json

import numpy as np
import pydantic
import pytest
from support.server import Fail, Say

import rig_nb as rig
from rig_nb.agents.loop import Loop
from rig_nb.agents.plan import Plan
from rig_nb.runtime import state
from rig_nb.runtime.cell_run import CellRun
from rig_nb.schemas import as_schema
from rig_nb_providers.types.request import JsonSchema


class Person(pydantic.BaseModel):
    name: str
    age: int


ADA = {"name": "Ada", "age": 36}


def final_answer():
    return "a tool of the user's"


@pytest.mark.parametrize(
    ("info", "tools", "mode"),
    [
        ({"schema": True}, [], "native"),
        ({"schema": True}, [final_answer], "tool"),
        ({"schema": True, "schema_with_tools": True}, [final_answer], "native"),
        ({"schema": False, "tools": True}, [], "tool"),
        ({"schema": False}, [], "prompt"),
        ({"schema": False, "tools": False}, [], "prompt"),
    ],
)
def test_a_typed_answer_is_asked_for_as_the_model_allows(info, tools, mode):
    def answer(request):
        return rig.ToolCall("1", request.tools[-1].name, ADA) if mode == "tool" else ADA

    model = rig.FakeModel([answer], info=rig.ModelInfo(**info, shows_schema=True))
    run = rig.prompt("Who?", model=model, schema=Person, tools=tools)
    [request] = model.requests
    assert run.value == Person(**ADA) and json.loads(run.messages[-1].text) == ADA
    assert (request.output_schema is not None) == (mode == "native")
    assert len({tool.name for tool in request.tools}) == len(tools) + (mode == "tool")
    assert ("JSON Schema" in request.messages[0].text) == (mode == "prompt")


def test_a_bad_answer_is_asked_again_with_the_error_and_then_forgotten():
    model = rig.FakeModel([{"name": "Ada", "age": "many"}, ADA])
    run = rig.prompt("Who?", model=model, schema=Person)
    assert "age" in model.requests[1].messages[-1].text.splitlines()[0]
    assert len(run.turns) == 2 and run.turns[0].rejected and len(run.messages) == 2


def test_when_every_answer_is_bad_the_usage_is_not_lost():
    with pytest.raises(rig.InvalidOutput, match="3 attempts") as caught:
        rig.prompt("Who?", model=rig.FakeModel(lambda _: "no idea"), schema=Person)
    assert len(caught.value.run.turns) == 3
    assert rig.runs().iloc[-1]["input_tokens"] == caught.value.run.usage.input_tokens > 0


def test_reasoning_that_uses_the_whole_limit_is_an_error():
    model = rig.FakeModel([rig.CompletionResponse((rig.Reasoning("hm"),), "length")])
    with pytest.raises(rig.InvalidOutput, match="max_tokens"):
        rig.prompt("Hi", model=model)


def test_the_loop_can_be_saved_between_any_two_steps():
    plan = Plan(tools=[rig.ToolDefinition("f")], schema=JsonSchema.of(Person))

    def check(text, _):
        return as_schema(Person).parse(text)

    def reloaded(loop):
        return Loop.from_data(json.loads(json.dumps(loop.to_data())), check)

    loop, usage = Loop(plan, [rig.Message.user("Who?")], check), rig.Usage(1, 1)
    loop.answered(rig.CompletionResponse((rig.ToolCall("x", "f"), rig.ToolCall("x", "f")), usage=usage))
    for position in (1, 0):
        loop = reloaded(loop)
        loop.resolved(position, rig.ToolResult("x", "f", str(position)))
    loop = reloaded(loop)
    loop.answered(rig.CompletionResponse((rig.Text("{}"),), usage=usage))
    loop = reloaded(loop)
    assert "cannot be used" in loop.request(rig.ModelInfo()).messages[-1].text
    loop.answered(rig.CompletionResponse((rig.Text(json.dumps(ADA)),), usage=usage))
    loop = reloaded(loop)
    assert (loop.step, loop.value, loop.turns) == ("finish", Person(**ADA), 3)
    assert [result.text for result in loop.messages[2].content] == ["0", "1"]


@pytest.mark.parametrize("trouble", [rig.Refusal(), rig.ProviderError("unavailable", "Down.")])
def test_the_fallback_gets_the_same_history_and_is_named(trouble):
    first, second = rig.FakeModel([trouble], name="first"), rig.FakeModel(["Here"], name="second")
    run = rig.prompt("Hi", model=first, fallback=second)
    assert second.requests[0].messages == first.requests[0].messages
    assert (
        run.model == "fake/second"
        and "fake/second was asked instead" in run._repr_mimebundle_()["text/plain"]
    )


def test_a_bad_key_is_no_reason_to_fall_back():
    with pytest.raises(rig.ProviderError, match="No"):
        rig.prompt(
            "Hi", model=rig.FakeModel([rig.ProviderError("bad_key", "No.")]), fallback=rig.FakeModel(["x"])
        )


def test_a_refusal_without_a_fallback_is_an_error_and_leaves_the_history_alone():
    history = []
    with pytest.raises(rig.ProviderError) as caught:
        rig.Agent(rig.FakeModel([rig.Refusal("Not that.")])).chat("Hi", history)
    assert (caught.value.category, history) == ("refusal", []) and "Not that." in str(caught.value)


def test_a_declared_fallback_is_at_the_same_provider(server):
    server.script = [Say(finish="content_filter")]
    run = rig.prompt("Hi", model=rig.model("gpt-4o", info=rig.ModelInfo(fallback="gpt-4o-mini")))
    assert run.model == "openai/gpt-4o-mini" and server.requests[1]["model"] == "gpt-4o-mini"


def test_allow_providers_binds_the_fallback(server):
    rig.configure(allow_providers=["anthropic"])
    with pytest.raises(rig.InputError, match="allow_providers"):
        rig.prompt("Hi", model=rig.FakeModel([rig.Refusal()]), fallback="gpt-4o")
    assert not server.requests


def test_one_failure_spoils_no_other_answer_in_a_comparison(server):
    server.answer = lambda body: Fail(404, "No such model") if body["model"] == "gpt-nope" else "Fine"
    result = rig.compare(["B", "A"], models=["gpt-4o", "gpt-nope"], repeat=2)
    frame = result.to_frame()
    assert frame[["prompt", "model", "sample"]].iloc[[0, 3, 4]].values.tolist() == [
        ["B", "openai/gpt-4o", 1],
        ["B", "openai/gpt-nope", 2],
        ["A", "openai/gpt-4o", 1],
    ]
    assert frame["error"].notna().tolist() == [False, False, True, True] * 2
    assert frame["first_token_s"].notna().sum() == 4 and result["gpt-4o"].text == "Fine"
    assert result.summary()[["answers", "errors"]].values.tolist() == [[4, 0], [0, 4]]
    table = result.table()
    assert table.index.tolist() == [("B", 1), ("B", 2), ("A", 1), ("A", 2)]
    assert table["openai/gpt-4o"].tolist() == ["Fine"] * 4 and table["openai/gpt-nope"].isna().all()


def test_an_unknown_cost_is_never_zero(server):
    result = rig.compare("Hi", models=["gpt-4o", "gpt-of-tomorrow"])
    assert result[0].cost_usd > 0 and result[1].cost_usd is None
    assert result.summary()["cost_usd"].isna().tolist() == [False, True]
    assert rig.cost()["cost_usd"].isna().tolist() == [False, True]


def test_a_dry_run_sends_nothing(server):
    plan = rig.prompt("Hi {x}", model="gpt-4o", variables={"x": 1}, dry_run=True, repeat=3)
    assert (plan.requests, plan.prompts, server.requests) == (3, ["Hi 1"], []) and plan.cost_usd > 0


def test_a_named_conversation_may_change_model_and_a_plain_prompt_has_no_history():
    first, second = rig.FakeModel(["1", "2", "4"]), rig.FakeModel(["3"])
    rig.prompt("a", model=first, chat="talk", system="Be brief")
    rig.prompt("b", model=first)
    rig.prompt("c", model=second, chat="talk")
    assert [message.text for message in first.requests[1].messages] == ["b"]
    assert [message.text for message in second.requests[0].messages] == ["Be brief", "a", "1", "c"]
    assert len(rig.conversation("talk")) == 4


def test_documents_and_attachments_reach_the_request(tmp_path):
    (path := tmp_path / "notes.txt").write_text("from a file")
    model = rig.FakeModel(["ok"])
    rig.prompt("Read", model=model, documents=[str(path), path], attach=rig.Image(b"x", "image/png"))
    parts = model.requests[0].conversation[0].content
    assert [part.data for part in parts[:3]] == [str(path).encode(), b"from a file", b"x"]


async def test_prompts_at_the_same_time_all_join_their_conversation_and_its_documents_carry_over():
    model = rig.FakeModel(lambda _: "ok", delay=0.01)
    await rig.aprompt("first", model, chat="talk", documents=["Notes"])
    await asyncio.gather(*(rig.aprompt(text, chat="talk") for text in "abc"))
    assert len(rig.conversation("talk")) == 8 and model.requests[-1].documents[0].data == b"Notes"


def test_a_cell_with_two_prompts_is_continued_from_its_last_after_a_second_run(monkeypatch):
    model = rig.FakeModel(lambda _: "ok")
    for _ in range(2):
        monkeypatch.setattr(state.current, "cell", CellRun("x"))
        rig.prompt("one", model)
        rig.prompt("two", model)
        monkeypatch.setattr(state.current, "cell", CellRun("y"))
        assert [message.text for message in rig.prompt("more", continue_=True).messages[::2]] == [
            "two",
            "more",
        ]


def test_arguments_come_in_the_forms_that_people_hold():
    model = rig.FakeModel(["ok"])
    rig.prompt(
        "Hi", model, system=rig.Message.system("A"), segments=(s for s in "BC"), max_tokens=np.int64(5)
    )
    assert (model.requests[0].messages[0].text, model.requests[0].max_tokens) == ("A\n\nB\n\nC", 5)
    for slip in ({"params": "x=1"}, {"memory": rig.InMemoryStorage}, {"max_turns": True}):
        with pytest.raises(rig.InputError, match=next(iter(slip))):
            rig.prompt("Hi", model, **slip)


def test_a_slips_traceback_has_none_of_our_inner_frames():
    with pytest.raises(rig.InputError) as caught:
        rig.prompt("Hi", "gtp-4o")
    assert len(caught.traceback) == 2
