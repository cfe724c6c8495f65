import numpy as np
import pydantic
import pytest
from support.server import Fail, Say

import rig_nb as rig


@pytest.fixture(autouse=True)
def numbered(server):
    server.answer = lambda body: f"answer {len(server.requests)}"


def test_a_replay_is_marked_free_and_keeps_its_first_latency(server, next_cell):
    first = rig.prompt("Hi", model="gpt-4o")
    next_cell()
    again = rig.prompt("Hi", model="gpt-4o")
    assert (again.text, again.latency_s, again.usage) == (first.text, first.latency_s, first.usage)
    assert (first.cached, again.cached, again.cost_usd, len(server.requests)) == (False, True, 0, 1)
    assert "replayed from" in again._repr_mimebundle_()["text/plain"]
    assert rig.cost()[["requests", "cost_usd"]].values.tolist() == [[1, first.cost_usd]]


def test_a_sampling_loop_gets_different_answers_and_replays_them_all(server, next_cell):
    first = [rig.prompt("Hi", model="gpt-4o").text for _ in range(4)]
    next_cell()
    assert [run.text for run in rig.prompt("Hi", model="gpt-4o", repeat=4)] == first
    assert len(set(first)) == len(server.requests) == 4


def test_a_failed_call_does_not_use_up_a_sample(server, next_cell):
    server.script = [Fail(400)]
    with pytest.raises(rig.ProviderError):
        rig.prompt("Hi", model="gpt-4o")
    rig.prompt("Hi", model="gpt-4o")
    next_cell()
    assert rig.prompt("Hi", model="gpt-4o").cached


def test_a_run_that_is_stopped_after_an_answer_keeps_its_sample():
    class Once(rig.Hook):
        def on_turn(self, turn):
            raise rig.Stop

    assert len({rig.prompt("Hi", "gpt-4o", hooks=[Once()]).text for _ in range(3)}) == 3


def test_a_timeout_has_an_unknown_cost():
    with pytest.raises(rig.ProviderError) as caught:
        rig.prompt(
            "Hi",
            rig.FakeModel(
                [rig.ProviderError("timeout", "Late.")], info=rig.ModelInfo(prices=rig.Prices(1, 1))
            ),
        )
    assert caught.value.run.cost_usd is None


def area(r: int):
    return r


@pytest.mark.parametrize(
    "change",
    [
        {"model": "gpt-4o-mini"},
        {"system": "Be brief"},
        {"temperature": 0},
        {"max_tokens": 9},
        {"reasoning": "off"},
        {"params": {"seed": 1}},
        {"tools": [area]},
        {"documents": ["Notes"]},
        {"attach": rig.Image(b"other", "image/png")},
    ],
)
def test_all_that_shapes_an_answer_is_in_the_key(next_cell, change):
    asked = {"model": "gpt-4o", "attach": rig.Image(b"bytes", "image/png")}
    rig.prompt("Hi", **asked)
    next_cell()
    assert not rig.prompt("Hi", **asked | change).cached


def test_the_key_is_taken_after_hooks(next_cell):
    class Warm(rig.Hook):
        def on_request(self, request):
            request.temperature = 1

    rig.prompt("Hi", model="gpt-4o", hooks=[Warm()])
    next_cell()
    assert rig.prompt("Hi", model="gpt-4o", temperature=1.0).cached


def test_fresh_replaces_the_stored_answer(next_cell):
    texts = []
    for fresh in (False, True, False):
        next_cell()
        texts.append(rig.prompt("Hi", model="gpt-4o", fresh=fresh).text)
    assert texts == ["answer 1", "answer 2", "answer 2"]


def test_an_answer_reached_by_asking_again_replays_at_once_and_is_validated_again(server, next_cell):
    least = 1

    class Count(pydantic.BaseModel):
        n: int

        @pydantic.field_validator("n")
        @classmethod
        def enough(cls, n):
            assert n >= least
            return n

    server.script = [{"n": 0}, {"n": 1}, {"n": 2}]
    first = rig.prompt("Hi", model="gpt-4o", schema=Count)
    next_cell()
    again = rig.prompt("Hi", model="gpt-4o", schema=Count)
    assert (again.cached, again.value.n, again.usage) == (True, 1, first.usage)
    least = 2
    next_cell()
    assert rig.prompt("Hi", model="gpt-4o", schema=Count).value.n == 2


def test_a_fallbacks_answers_replay_while_it_is_the_fallback(server, next_cell):
    server.script = [Say(finish="content_filter"), Say(calls=[("area", {"r": 1})])]
    asked = {"model": "gpt-4o", "tools": [area]}
    rig.prompt("Hi", **asked, fallback="gpt-4o-mini")
    next_cell()
    again = rig.prompt("Hi", **asked, fallback="gpt-4o-mini")
    assert (again.cached, again.model, len(server.requests)) == (True, "openai/gpt-4o-mini", 3)
    next_cell()
    assert rig.prompt("Hi", **asked).model == "openai/gpt-4o"


def test_tools_always_run_and_replay_holds_while_their_results_do(server, next_cell):
    readings = iter([1, 1, 2])

    def gauge():
        return next(readings)

    server.script = [Say(calls=[("gauge", {})])]
    cached = []
    for _ in range(3):
        next_cell()
        cached.append([turn.cached for turn in rig.prompt("Hi", model="gpt-4o", tools=[gauge]).turns])
    assert cached == [[False, False], [True, True], [True, False]]


def test_a_cut_stream_is_marked_and_not_kept(server, next_cell):
    server.script = [Say("Half an", cut=True)]
    with pytest.raises(rig.ProviderError) as caught:
        list(rig.Agent("gpt-4o").stream("Hi"))
    assert (caught.value.run.text, caught.value.run.finish_reason) == ("Half an", "cut")
    next_cell()
    assert not rig.prompt("Hi", model="gpt-4o").cached


def test_only_replays_without_a_key_and_off_keeps_nothing(server, next_cell, monkeypatch):
    rig.prompt("Hi", model="gpt-4o")
    rig.configure(cache="off")
    rig.prompt("Other", model="gpt-4o")
    rig.configure(cache="only")
    monkeypatch.delenv("OPENAI_API_KEY")
    next_cell()
    assert rig.prompt("Hi", model="gpt-4o").cached
    with pytest.raises(rig.NotStored):
        rig.prompt("Other", model="gpt-4o")
    assert len(server.requests) == 2


def test_a_fake_model_is_never_cached(next_cell):
    model = rig.FakeModel(["a", "b"])
    rig.prompt("Hi", model=model)
    next_cell()
    assert rig.prompt("Hi", model=model).text == "b"


def test_embeddings_are_paid_for_once(server):
    vectors = rig.embed(["a", None, "bb", "a"], model="text-embedding-3-small")
    np.testing.assert_array_equal(vectors[:, 0], [1, np.nan, 2, 1])
    assert rig.embed(["bb", "ccc"], model="text-embedding-3-small").tolist() == [[2, 0.5, 1], [3, 0.5, 1]]
    assert [body["input"] for body in server.requests] == [["a", "bb"], ["ccc"]]
    with pytest.raises(rig.BudgetExceeded):
        rig.embed(["long " * 1000], model="text-embedding-3-small", budget=1e-6)
