import pytest
from support import verbs
from support.schemas import schema_that_queries
from support.server import Say

import rig_nb as rig


@pytest.mark.parametrize("empty", [Say(""), Say(" \n"), Say("", reasoning="Let me think.")])
def test_an_empty_answer_is_asked_again_then_an_error_and_never_stored(server, next_cell, empty):
    server.script = [empty] * 3
    with pytest.raises(rig.InvalidOutput, match="empty"):
        rig.prompt("Hi", "gpt-4o")
    next_cell()
    server.script = [empty]
    run = rig.prompt("Hi", "gpt-4o")
    assert (run.text, len(run.messages), len(server.requests)) == ("You said: Hi", 2, 5)


def test_a_whole_typed_answer_in_the_reasoning_is_the_value_and_a_draft_in_it_is_not(server):
    server.script = [Say("", reasoning='{"n": 4}'), Say("", reasoning='Perhaps {"n": 5}? No.'), {"n": 6}]
    assert rig.extract(["four"], "n int", model="gpt-4o")["n"].tolist() == [4]
    assert rig.extract(["six"], "n int", model="gpt-4o")["n"].tolist() == [6]


@pytest.mark.parametrize(("limit", "written"), [(100, 5), (None, 100)], ids=["known", "unknown"])
@pytest.mark.parametrize("job", [verbs.extract, verbs.generate, verbs.evaluate])
def test_an_answer_cut_at_the_models_own_limit_is_asked_once(server, limit, written, job):
    server.answer = lambda _: Say('{"n": ', finish="length", usage=(20, written))
    model = rig.model("openai/unlisted", info=rig.ModelInfo(output_tokens=limit, reasoning=False))
    for _ in range(2):
        assert (job(["a"], model), len(server.requests)) == (["failed"], 1)


def test_a_typed_prompt_cut_at_the_models_own_limit_is_asked_once(server):
    server.answer = lambda _: Say('{"n": ', finish="length", usage=(20, 100))
    model = rig.model("openai/unlisted", info=rig.ModelInfo(output_tokens=100, reasoning=False))
    with pytest.raises(rig.InvalidOutput, match="cut off"):
        rig.prompt("a", model, schema="n int")
    assert len(server.requests) == 1


@pytest.mark.parametrize("text", ["word " * 12_000, "これは長い文章です" * 2000], ids=["spaced", "unspaced"])
def test_input_that_the_server_cut_is_never_ok(server, next_cell, text):
    server.answer = lambda _: Say('{"n": 1}', usage=(2050, 5))
    with pytest.raises(rig.ProviderError, match="cut the input"):
        rig.prompt(text, "gpt-4o")
    result = rig.extract([text, "short"], "n int", model="gpt-4o")
    assert result["rig_status"].tolist() == ["failed", "ok"] and "cut the input" in result["rig_error"][0]


def test_text_with_few_tokens_for_its_size_is_not_taken_for_cut(server):
    server.answer = lambda _: Say("Fine", usage=(1000, 5))
    assert rig.prompt(("internationalisation" + " " * 40 + "-" * 80 + "\n") * 300, "gpt-4o").text == "Fine"


def test_a_validator_runs_on_the_callers_thread_and_its_own_fault_loses_no_answer(server, next_cell):
    connection, Known = schema_that_queries()
    with pytest.raises(rig.InputError, match="no such table"):
        rig.prompt("Three", "gpt-4o", schema=Known)
    connection.execute("CREATE TABLE known (n)")
    next_cell()
    assert rig.prompt("Three", "gpt-4o", schema=Known).value.n == 3 and len(server.requests) == 1


def test_a_paused_answer_goes_on_and_each_part_is_billed():
    first = rig.CompletionResponse((rig.Text("Searching. "),), "other", rig.Usage(10, 1), paused=True)
    rest = rig.CompletionResponse((rig.Text("Found."),), usage=rig.Usage(20, 1))
    model = rig.FakeModel([first, rest], info=rig.ModelInfo(prices=rig.Prices(1e6, 0)))
    run = rig.prompt("Look", model, budget=float("inf"))
    assert (run.text, run.cost_usd, rig.cost()["requests"].sum()) == ("Searching. Found.", 30, 2)
    assert model.requests[1].messages[-1].text == "Searching. "


@pytest.mark.parametrize("system", [{"a": "Be brief.", "b": "Be kind."}, ["Be brief.", "Be kind."]])
def test_several_system_texts_are_refused(system):
    with pytest.raises(rig.InputError, match="one text"):
        rig.prompt("Hi", rig.FakeModel([]), system=system)
