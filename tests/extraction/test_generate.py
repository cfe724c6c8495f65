import threading

import dask.dataframe as dd
import httpx
import pandas as pd
import pytest
from support.server import Fail, Say, last_text

import rig_nb as rig


@pytest.fixture(autouse=True)
def model(server):
    server.answer = lambda body: f" {last_text(body).upper()}\n"
    rig.configure(model="gpt-4o-mini")


def test_the_prompt_is_sent_as_written_and_the_answer_replays(server):
    frame = pd.DataFrame({"text": ["a", None, "a"]}, index=[7, 7, 1])
    for _ in range(2):
        result = rig.generate(frame, "say {text}", column="loud")
        assert result["loud"].tolist() == ["SAY A", pd.NA, "SAY A"] and result.index.tolist() == [7, 7, 1]
        assert result["rig_status"].tolist() == ["ok", "empty", "ok"]
    [body] = server.requests
    assert body["messages"] == [{"role": "user", "content": "say a"}]
    assert not body.keys() & {"response_format", "temperature", "max_tokens", "max_completion_tokens"}


def test_sharing_a_sampled_answer_is_told_and_can_be_refused(server, capsys):
    rig.generate(["a"] * 3)
    assert "dedupe=False" in capsys.readouterr().err
    rig.generate(["a"] * 3, dedupe=False)
    assert len(server.requests) == 3


@pytest.mark.parametrize("reply", [Say("Half an ans", finish="length"), Say(" "), Say(reasoning="Hm.")])
def test_a_cut_or_empty_answer_is_not_ok(server, reply):
    server.answer = lambda body: reply if last_text(body) != "b" else "fine"
    for _ in range(2):
        assert rig.generate(["a", "b"], max_tokens=5)["rig_status"].tolist() == ["failed", "ok"]


def test_examples_and_a_taken_name(server):
    examples = pd.DataFrame({"text": ["x"], "answer": ["X"]})
    result = rig.generate(pd.DataFrame({"text": ["a"], "answer": [1]}), "{text}", examples=examples)
    assert [message["content"] for message in server.requests[0]["messages"]] == ["x", "X", "a"]
    assert result[["answer", "answer_generated"]].values.tolist() == [[1, "A"]]


def test_several_models_stand_side_by_side(server):
    server.answer = lambda body: (
        Fail(400) if (body["model"], last_text(body)) == ("gpt-4o", "b") else body["model"]
    )
    result = rig.generate(["a", "b"], model=["gpt-4o", "gpt-4o-mini"])
    big, small = result.columns[1:3]
    assert result[big].tolist() == ["gpt-4o", pd.NA] and result[small].tolist() == ["gpt-4o-mini"] * 2
    assert result["rig_status"].tolist() == ["ok", "failed"] and result["rig_error"][1].startswith(big)
    assert result[f"{big} cost_usd"][0] > result[f"{small} cost_usd"][0] > 0 < result[f"{big} latency_s"][0]


def test_a_dask_frame_gives_a_lazy_column():
    lazy = rig.generate(dd.from_pandas(pd.DataFrame({"text": list("abcd")}), npartitions=2), budget=1)
    assert lazy.compute()["answer"].tolist() == list("ABCD")


@pytest.mark.parametrize("many", [False, True])
def test_a_search_gives_each_row_its_sources(tmp_path, many):
    sent = []

    def reply(request):
        sent.append(request)
        found = [{"type": "web_search_result", "url": "https://a.example/", "title": "A"}]
        content = [
            {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "q"}},
            {"type": "web_search_tool_result", "tool_use_id": "s", "content": found},
            {"type": "text", "text": '{"records": [{"n": 1}, {"n": 2}]}' if many else '{"n": 1}'},
        ]
        usage = {"input_tokens": 20, "output_tokens": 5}
        return httpx.Response(200, json={"content": content, "stop_reason": "end_turn", "usage": usage})

    model = rig.model("claude-haiku-5-5", api_key="dummy", transport=httpx.MockTransport(reply))
    for _ in range(2):
        extracted = rig.extract(["a", "a", None], "n int", model=model, search=True, many=many)
        for result in (extracted, rig.generate(["a", "a", None], model=model, search=True)):
            assert result["rig_sources"].dropna().tolist() == [["https://a.example/"]] * 2
            result.to_parquet(tmp_path / "result.parquet")
    assert len(sent) == 2


def test_a_budget_that_is_far_off_lets_rows_go_together_and_answers_be_long(server):
    together = threading.Barrier(16, timeout=30)

    def answer(body):
        if (body.get("max_tokens") or body["max_completion_tokens"]) > 4000:
            return "Whole."
        together.wait()
        return Say("Half", finish="length")

    server.answer = answer
    result = rig.generate(list("abcdefghijklmnop"), model="gpt-4o", budget=1)
    assert set(result["answer"]) == {"Whole."} and len(server.requests) == 32
