import json
import re

import dask.dataframe as dd
import jsonschema
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.packs import answering, rows_in
from support.server import Fail, Say, last_text

import rig_nb as rig
from rig_nb.agents.plan import Plan
from rig_nb.jobs.pack_format import PackFormat, RowAnswer, row_ids

SCHEMA = "n int!"


def number(text):
    return int(re.findall(r"#(\d+)", text)[-1])


def rows(count, start=0):
    return pd.DataFrame({"text": [f"row #{n}" for n in range(start, start + count)]})


right = answering("n", number)


def sizes(server):
    return sorted((len(rows_in(body) or "1") for body in server.requests), reverse=True)


@pytest.fixture(autouse=True)
def model(server):
    server.answer = right
    rig.configure(model="gpt-4o-mini")


def test_rows_are_packed_and_replay_whatever_their_neighbours(server):
    frame = pd.concat([rows(60), rows(5), pd.DataFrame({"text": [None]})], ignore_index=True)
    result = rig.extract(frame, SCHEMA, pack=25, details=True)
    assert result["n"].tolist() == [*range(60), *range(5), pd.NA] and sizes(server) == [25, 25, 10]
    assert result["rig_cost_usd"].sum() == pytest.approx(rig.runs()["cost_usd"].iloc[-1])
    server.requests.clear()
    assert rig.extract(rows(63)[::-1], SCHEMA, pack=7)["n"].tolist() == list(range(63))[::-1]
    assert sizes(server) == [3]


def test_an_answer_asked_alone_serves_a_packed_job_but_not_the_reverse(server):
    rig.extract(rows(4), SCHEMA)
    rig.extract(rows(10), SCHEMA, pack=10)
    assert sizes(server) == [6, 1, 1, 1, 1]
    rig.extract(rows(10), SCHEMA)
    assert len(server.requests) == 11


def test_a_fresh_packed_answer_replaces_an_older_single_one(server):
    rig.extract(rows(4), SCHEMA)
    server.answer = answering("n", lambda text: -number(text))
    for fresh in (True, False):
        assert rig.extract(rows(4), SCHEMA, pack=4, fresh=fresh)["n"].tolist() == [0, -1, -2, -3]
    assert sizes(server) == [4, 1, 1, 1, 1]


def test_answers_are_tied_to_rows_by_id(server):
    server.answer = lambda body: dict(reversed(right(body).items()))
    assert rig.extract(rows(20), SCHEMA, pack=10)["n"].tolist() == list(range(20))
    assert sizes(server) == [10, 10]


@pytest.mark.parametrize("fault", ["left out", "repeated", "invalid"])
def test_a_badly_answered_row_is_asked_again_and_in_the_end_alone(server, fault):
    def answer(body):
        if rows_in(body) is None:
            return right(body)
        members = []
        for id, n in right(body).items():
            wrong = {"left out": [], "repeated": [n, -1], "invalid": ['"x"']}[fault]
            members += [f'"{id}": {value}' for value in (wrong if n in (3, 4) else [n])]
        return "{" + ",".join(members) + "}"

    server.answer = answer
    assert rig.extract(rows(20), SCHEMA, pack=20)["n"].tolist() == list(range(20))
    assert sizes(server) == [20, 2, 1, 1]


@pytest.mark.parametrize(
    "reply",
    [
        {str(n): 99 for n in range(8)},
        "I cannot do that.",
        Fail(400, "This model's maximum context length is 8 tokens.", "context_length_exceeded"),
        Say(finish="content_filter"),
    ],
)
def test_a_pack_that_fails_whole_fails_no_row(server, reply):
    server.answer = lambda body: reply if rows_in(body) else right(body)
    assert rig.extract(rows(8), SCHEMA, pack=8)["n"].tolist() == list(range(8))


def test_a_bad_key_stops_a_packed_job(server):
    server.answer = lambda _: Fail(401)
    with pytest.raises(rig.ExtractionStopped) as caught:
        rig.extract(rows(20), SCHEMA, pack=10)
    assert set(caught.value.frame["rig_status"]) == {"pending"} and len(server.requests) <= 2


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    st.lists(st.text() | st.sampled_from(['"\n105 "x', "\u2028105 a", "\r", "\\"]), min_size=1, max_size=6)
)
def test_no_text_can_pose_as_another_row(texts):
    ids = row_ids(len(texts))
    lines = PackFormat(RowAnswer(), Plan(), ("", "")).message(ids, texts).text.splitlines()
    assert [(line[:3], json.loads(line[4:])) for line in lines] == list(zip(ids, texts, strict=True))


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.integers() | st.text() | st.none(), min_size=1, max_size=4), st.integers(0, 60))
def test_a_cut_reply_gives_only_whole_answers(values, cut):
    ids = row_ids(len(values))
    whole = dict(zip(ids, values, strict=True))
    found = PackFormat(RowAnswer(schema={"type": "object"}), Plan(), ("", "")).answers(
        json.dumps(whole)[:cut], ids
    )
    assert {id: json.loads(text) for id, text in found.items()}.items() <= whole.items()


def test_a_schema_that_refers_to_its_root_still_does_in_a_pack():
    tree = {"type": "object", "properties": {"n": {"type": "integer"}, "next": {"$ref": "#"}}}
    [id] = row_ids(1)
    schema = PackFormat(RowAnswer(schema=tree), Plan(), ("", "")).plan(Plan(), [id]).schema
    valid = jsonschema.Draft202012Validator(dict(schema)).is_valid
    assert valid({id: {"n": 1, "next": {"n": 2}}}) and not valid({id: {"next": {"n": "x"}}})


def test_packs_fit_the_context(server):
    small = rig.model("gpt-4o-mini", info=rig.ModelInfo(context_tokens=2000))
    frame = pd.DataFrame({"text": [f"{'word ' * (1000 if n == 5 else 100)}#{n}" for n in range(30)]})
    assert rig.extract(frame, SCHEMA, model=small, pack=25)["n"].tolist() == list(range(30))
    packs = [body for body in server.requests if rows_in(body)]
    assert max(len(last_text(body)) for body in packs) < 2000 * 3 and min(sizes(server)) == 1


def test_a_long_template_and_the_examples_are_said_once(server):
    template = "Find the number that follows the sign in this text: {text}"
    rig.extract(rows(5), SCHEMA, template, pack=5, examples=pd.DataFrame({"text": ["#7", "#8"], "n": [7, 8]}))
    [body] = server.requests
    assert json.dumps(body).count("follows the sign") == 1
    assert list(json.loads(body["messages"][2]["content"]).values()) == [7, 8]


def test_records_and_quotes_are_checked_against_their_own_row(server):
    def answer(body):
        if pack := rows_in(body):
            return {id: [{"n": number(text), "evidence": {"n": "#0"}}] for id, text in pack.items()}
        return {"records": [{"n": 1, "evidence": {"n": "#1"}}]}

    server.answer = answer
    result = rig.extract(rows(2), "n int", pack=2, many=True, evidence=True)
    assert result["n_evidence"].tolist() == ["#0", "#1"] and sizes(server) == [2, 1]


def test_free_text_is_packed(server):
    server.answer = lambda body: {id: text.upper() for id, text in rows_in(body).items()}
    for _ in range(2):
        assert rig.generate(["a\nb", "c"], pack=2)["answer"].tolist() == ["A\nB", "C"]
    assert len(server.requests) == 1


def test_auto_takes_the_largest_size_that_agrees_and_says_so(server, capsys):
    def answer(body):
        said = right(body)
        return {id: -n if n % 3 == 0 else n for id, n in said.items()} if len(said) > 25 else said

    server.answer = answer
    result = rig.extract(rows(400), SCHEMA, pack="auto", show=True)
    assert result["n"].tolist() == list(range(400))
    assert "The rest went in packs of 25" in capsys.readouterr().out
    assert sizes(server).count(1) == 100 and sizes(server).count(25) == 2 + 14
    server.requests.clear()
    rig.extract(rows(400), SCHEMA, pack="auto")
    assert not server.requests


def test_a_dask_frame_is_packed(server):
    lazy = rig.extract(dd.from_pandas(rows(20), npartitions=2), SCHEMA, pack=10, budget=1)
    assert lazy.compute()["n"].tolist() == list(range(20)) and sizes(server) == [10, 10]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"pack": 0}, "above 0"),
        ({"pack": True}, "number of rows"),
        ({"pack": "many"}, "number of rows"),
        ({"pack": 501}, "at most 500"),
        ({"pack": 5, "attach": "text"}, "files"),
        ({"pack": 5, "tools": [number]}, "tools"),
    ],
)
def test_what_cannot_be_packed_is_refused(server, options, said):
    with pytest.raises(rig.InputError, match=said):
        rig.extract(rows(3), SCHEMA, "{text}", **options)
    assert not server.requests


@pytest.mark.parametrize(("count", "pack"), [(100, 4), (100, 25), (600, 4), (600, "auto")])
@pytest.mark.parametrize("bad", [lambda _: "{", answering("n", lambda _: "many")], ids=["garbled", "invalid"])
def test_a_job_that_gave_up_on_its_packs_pays_no_more_until_retry(server, count, pack, bad):
    server.answer, sent = bad, []
    for _ in range(3):
        with pytest.raises(rig.ExtractionStopped, match="valid answer") as caught:
            rig.extract(rows(count), SCHEMA, pack=pack)
        sent.append(len(server.requests))
    assert sent == sent[:1] * 3 and "--retry" in str(caught.value)
    server.answer = right
    for options in ({"retry": True}, {}):
        assert rig.extract(rows(count), SCHEMA, pack=pack, **options)["n"].tolist() == list(range(count))


@pytest.mark.parametrize("change", [{"pack": 2}, {"pack": None}, {"fresh": True}, {"system": "Take care."}])
def test_a_job_that_gave_up_on_its_packs_goes_on_after_a_change(server, change):
    server.answer = lambda _: "{"
    with pytest.raises(rig.ExtractionStopped, match="smaller pack"):
        rig.extract(rows(400), SCHEMA, pack=4)
    server.answer = right
    assert rig.extract(rows(400), SCHEMA, **{"pack": 4} | change)["n"].tolist() == list(range(400))
