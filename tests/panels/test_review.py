import json
from datetime import datetime

import ipywidgets as w
import pandas as pd
import pytest
from support.panels import click, find, shown
from support.server import Fail, last_text

import rig_nb as rig
from rig_nb.store import database

SCHEMA = "mood good|bad, stars int"
REVIEWS = pd.DataFrame({"text": ["Fine kettle", "Awful lamp", "Odd chair"], "other": 1}, index=[7, 7, 9])


def extracted(schema=SCHEMA, frame=REVIEWS, **options):
    return rig.extract(frame, schema, "Review: {text}", model="gpt-4o", **options)


def correct(panel, **values):
    for name, value in values.items():
        find(panel, w.Dropdown | w.Textarea, tooltip=name)[0].value = value
    click(panel, "Save and next")


def test_corrections_follow_their_rows_through_sorting_parquet_and_a_new_process(
    server, tmp_path, monkeypatch
):
    result = extracted()
    panel = rig.review(result)
    correct(panel)
    correct(panel, mood="bad", stars="")
    result.sort_values("text").iloc[:2].to_parquet(tmp_path / "part.parquet")
    monkeypatch.setattr(database, "_open", {})
    again = rig.review(pd.read_parquet(tmp_path / "part.parquet"))
    fixed = again.corrections
    assert list(fixed) == ["text", "true_mood", "true_stars"]
    assert (list(fixed.text), list(fixed.true_mood)) == (["Awful lamp", "Fine kettle"], ["bad", "good"])
    assert list(fixed.true_stars.fillna(-1)) == [-1, 3]
    assert list(fixed.dtypes[1:]) == list(result.dtypes[["mood", "stars"]])
    click(again, "Undo review")
    assert list(panel.corrections.text) == ["Fine kettle"]


@pytest.mark.parametrize(
    ("kind", "typed", "value"),
    [
        ("int", "5", 5),
        ("str", "new", "new"),
        ("a|b", "b", "b"),
        ("list[str]", "p, q", ["p", "q"]),
        ("date", "2020-02-03", datetime(2020, 2, 3)),
    ],
)
def test_the_corrected_result_keeps_every_row_and_dtype(server, kind, typed, value):
    result = extracted(f"x {kind}")
    before, panel = result.copy(), rig.review(result)
    pd.testing.assert_frame_equal(panel.corrected, before.assign(rig_reviewed=False))
    correct(panel, x=typed)
    correct(panel, x="")
    fixed = panel.corrected
    assert fixed.x.iloc[0] == value and pd.isna(fixed.x.iloc[1]) and fixed.x.iloc[2] == before.x.iloc[2]
    assert list(fixed.rig_reviewed) == [True, True, False] and fixed.x.dtype == before.x.dtype
    pd.testing.assert_frame_equal(result, before)


def test_corrections_serve_as_examples_and_as_labels(server):
    panel = rig.review(extracted(prefix="x_"))
    correct(panel, stars="5")
    correct(panel)
    extracted(examples=panel.corrections)
    example = next(m for m in server.requests[-1]["messages"] if m["role"] == "assistant")
    assert json.loads(example["content"]) == {"mood": "good", "stars": 5}
    scores = rig.evaluate(
        panel.corrections, SCHEMA, "Review: {text}", models=["gpt-4o"], truth={"stars": "true_stars"}
    )
    assert list(scores.summary().accuracy) == [0.5]


@pytest.mark.parametrize(
    ("kind", "bad", "good", "value"),
    [
        ("int", "2.5", " 4.0 ", 4),
        ("int", "9" * 400, "-1", -1),
        ("float", "nan", "1e3", 1000),
        ("date", "1/2/27", "2027-02-01", datetime(2027, 2, 1)),
        ("datetime", "noon", "2027-02-01 14:30", datetime(2027, 2, 1, 14, 30)),
        ("quote", "toaster", "KETTLE", "kettle"),
        ("list[str]", "[a", "a, b", ["a", "b"]),
    ],
)
def test_a_correction_is_checked_against_its_type(server, kind, bad, good, value):
    panel = rig.review(extracted(f"x {kind}"))
    correct(panel, x=bad)
    assert ("x is " in shown(panel), len(panel.corrections)) == (True, 0)
    correct(panel, x=good)
    assert list(panel.corrections.true_x) == [value]


def test_every_kind_can_be_confirmed_as_it_was_extracted(server):
    result = extracted("a, b int, c float, d bool, e date, f datetime, g x|y, h list[int], i list[date]")
    panel = rig.review(result)
    correct(panel)
    for name in "abcdefgh":
        assert list(panel.corrections[f"true_{name}"]) == [result[name].iloc[0]]


def test_a_text_with_many_records_is_an_example_once_all_are_reviewed(server):
    server.answer = lambda _: {"records": [{"item": "a"}, {"item": "b"}]}
    result = extracted("item", REVIEWS.iloc[[0, 0]].reset_index(), many=True)
    panel = rig.review(result)
    correct(panel, item="c")
    assert panel.corrections.empty
    correct(panel)
    assert list(rig.review(result.iloc[::-1]).corrections.true_item) == ["b", "c"]


def test_failures_and_evidence_are_shown(server):
    answer = {"mood": "good", "evidence": {"mood": "fine"}}
    server.answer = lambda body: answer if "Fine" in last_text(body) else Fail(400, "Not that.")
    panel = rig.review(extracted("mood", REVIEWS.iloc[:2], evidence=True, prefix="x_"))
    assert '">Fine</span> kettle' in shown(panel)
    find(panel, w.Dropdown)[0].label = "Failures (1)"
    assert all(text in shown(panel) for text in ("Awful lamp", "Not that."))


def test_an_evaluation_is_filtered_to_its_disagreements(server):
    server.answer = lambda body: {"stars": len(body["model"]) if "Odd" in last_text(body) else 1}
    panel = rig.review(rig.evaluate(REVIEWS, "stars int", "{text}", models=["gpt-4o", "gpt-4o-mini"]))
    find(panel, w.Dropdown)[0].label = "Disagreements (1)"
    assert all(text in shown(panel) for text in ("Odd chair", "gpt-4o-mini: 11"))
    correct(panel, stars="2")
    assert panel.corrections.to_dict("index") == {9: {"text": "Odd chair", "true_stars": 2}}


def test_what_cannot_be_reviewed_says_what_to_do(server):
    result = extracted()
    for broken, advice in [
        (REVIEWS, "Run the extraction again"),
        (result.drop(columns="text"), "Put back the column text"),
        (result[["text"]], "none of its extracted columns"),
        ("text", "not a str"),
    ]:
        with pytest.raises(rig.InputError, match=advice):
            rig.review(broken)
    assert rig.review(result.iloc[:0]).corrections.empty


def test_the_reviewer_is_shown_every_description_on_a_line_of_its_own(server):
    themes = {
        f"theme{n}": f"Whatever has to do with subject {n}, <in> the `widest` sense." for n in range(20)
    }
    lines = shown(rig.review(extracted({"topic": themes}))).splitlines()
    assert all(any(line.startswith(f"{label}: ") for line in lines) for label in themes)
    assert "subject 19, &lt;in&gt; the `widest` sense." in "".join(lines)
