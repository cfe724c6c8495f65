import asyncio
import json
import pickle
import threading

import pandas as pd
import pytest
from support.interrupts import interrupted_when, landed
from support.packs import answering
from support.server import Fail, Say, last_text

import rig_nb as rig
from rig_nb.evaluation.theme_samples import batches, varied

SUBJECTS = ["billing"] * 5 + ["delivery"] * 3 + ["faults"] * 2
TEXTS = [f"{SUBJECTS[n % 10]} w{n} x{n} y{n}" for n in range(600)]


def listing(*labels):
    return {"themes": [{"label": label, "description": f"About {label}."} for label in labels]}


def step_of(body):
    system = body["messages"][0]["content"]
    words = {"propose": "a sample from", "merge": "Merge them", "refine": "fit none of them"}
    return next((step for step, word in words.items() if word in system), "try")


@pytest.fixture
def analyst(server):
    """Overlooks faults until it is shown the texts that fit no theme."""

    def answer(body):
        if step_of(body) == "try":
            offered = body["messages"][0]["content"] + json.dumps(body.get("response_format"))
            return answering("theme", lambda text: (x := text.split()[0]) and (x if x in offered else None))(
                body
            )
        return listing("billing", "delivery", "Billing", "Other", *["faults"] * (step_of(body) == "refine"))

    server.answer = answer
    return server


def find(texts=TEXTS, **options):
    return rig.themes(texts, "what the customer wants", **{"n": 3, "model": "gpt-4o", **options})


def test_themes_are_revised_until_few_rows_are_left_over(analyst):
    themes = find()
    assert themes == {name: f"About {name}." for name in ("billing", "delivery", "faults")}
    steps = list(map(step_of, analyst.requests))
    assert [steps.count(step) for step in ("propose", "merge", "refine")] == [2, 1, 1]
    assert "what the customer wants" in analyst.requests[0]["messages"][0]["content"]
    left_over = last_text(analyst.requests[steps.index("refine")]).partition("fit none")[2]
    assert "faults" in left_over and "billing" not in left_over
    table = themes.to_frame()
    assert table.index[0] == "billing" and table["share"].sum() == pytest.approx(1)
    assert table.loc["(other)", "share"] == 0
    assert all(text.startswith("faults") for text in table.loc["faults", "examples"])


def test_themes_are_tried_on_rows_that_they_were_not_found_in(analyst):
    themes = find(rounds=1)
    read = "\n".join(last_text(body) for body in analyst.requests if step_of(body) == "propose")
    assert not any(text in read for examples in themes.to_frame()["examples"] for text in examples)
    assert "faults" not in themes and "fit no theme. Add themes" in themes.view().text


def test_running_again_sends_nothing_in_any_order_of_rows(analyst):
    first, sent = find(), len(analyst.requests)
    again = asyncio.run(
        rig.athemes([None, " ", *TEXTS[::-1]], "what the customer wants", n=3, model="gpt-4o")
    )
    assert again.to_frame().equals(first.to_frame()) and len(analyst.requests) == sent
    rig.themes(TEXTS, "their tone", n=3, model="gpt-4o")
    assert len(analyst.requests) > sent


def test_themes_are_a_fields_choices(analyst):
    themes = find()
    analyst.answer = lambda body: {"topic": last_text(body).split()[0]}
    for schema in ("topic {themes}", {"topic": themes}):
        tagged = rig.extract(TEXTS[:10], schema, model="gpt-4o", variables={"themes": themes})
        assert tagged["topic"].tolist() == SUBJECTS
    assert "About faults." in json.dumps(analyst.requests[-1])


def test_edits_keep_only_the_shares_that_still_hold(analyst):
    themes = find()
    shares = themes.to_frame()["share"]
    merged = themes.merge(["delivery", "faults"], "goods").rename("billing", "money")
    assert list(merged) == ["money", "goods"] and len(themes) == 3
    assert merged.to_frame().loc["goods", "share"] == pytest.approx(shares["delivery"] + shares["faults"])
    assert pickle.loads(pickle.dumps(merged)).to_frame().equals(merged.to_frame())
    themes["faults"] = "Broken <b>things</b>."
    assert pd.isna(themes.to_frame().loc["faults", "share"]) and "Edited since" in themes.view().text
    assert "<b>" not in themes._repr_mimebundle_()["text/html"]
    analyst.requests.clear()
    tried = rig.themes(TEXTS, start=themes, rounds=1, model="gpt-4o")
    assert tried == themes and tried.to_frame()["share"].notna().all()
    assert set(map(step_of, analyst.requests)) == {"try"}
    with pytest.raises(rig.InputError, match="already a theme"):
        themes.rename("faults", "billing")
    with pytest.raises(rig.InputError, match="Did you mean"):
        themes.rename("fault", "x")


def test_one_budget_covers_every_step(analyst):

    plain = analyst.answer
    analyst.answer = lambda body: Say(json.dumps(plain(body)), usage=(500, 500))
    with pytest.raises(rig.ExtractionStopped, match="udget") as stopped:
        find(budget=0.05, concurrency=1)
    assert 3 <= len(analyst.requests) <= 8  # each costs $0.00625
    assert list(stopped.value.themes) == ["billing", "delivery"]


def test_an_interrupt_loses_no_answer(analyst):
    plain, waiting, release = analyst.answer, threading.Event(), threading.Event()

    def slow(body):
        if step_of(body) == "merge":
            waiting.set()
            release.wait(30)
        return plain(body)

    analyst.answer = slow
    with interrupted_when(waiting.is_set) as caught:
        find()
    release.set()
    landed()
    assert caught and "try" not in map(step_of, analyst.requests)
    assert len(find()) == 3
    assert list(map(step_of, analyst.requests)).count("propose") == 2


def test_a_step_with_no_answer_stops_but_a_failed_revision_does_not(analyst):
    plain = analyst.answer
    analyst.answer = lambda body: listing("other") if step_of(body) == "refine" else plain(body)
    assert "could not be revised" in find().view().text
    analyst.answer = lambda body: listing()
    with pytest.raises(rig.ExtractionStopped, match="names no theme"):
        find(n=4)
    analyst.answer = lambda body: plain(body) if step_of(body) == "propose" else Fail(401)
    with pytest.raises(rig.ExtractionStopped):
        find(n=5)


def test_a_small_model_can_neither_stop_at_one_theme_nor_go_on_without_end():
    model = rig.FakeModel([listing("billing"), {"theme": "billing"}])
    assert list(find(TEXTS[:30], model=model, trial=1, pack=None)) == ["billing"]
    themes = model.requests[0].output_schema["properties"]["themes"]
    assert (themes["minItems"], themes["maxItems"]) == (3, 3)
    assert themes["items"]["properties"]["description"]["maxLength"] == 160


def test_a_frame_and_a_few_rows(analyst):
    frame = pd.DataFrame({"a": ["billing", "delivery"], "b": ["{x}", "y"]})
    assert "so few rows" in find(frame, template="{a} {b}").view().text


def test_the_sample_is_varied_and_no_text_is_cut():
    alike = [f"where is my parcel number {n}" for n in range(8)]
    assert varied([*alike, "it leaks", "it leaks", "refund me"], 3) == [alike[0], "it leaks", "refund me"]
    assert list(batches(["a", "b" * 20_000, "c"])) == [["a"], ["b" * 20_000], ["c"]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"texts": "one text"}, "many texts"),
        ({"texts": [None, ""]}, "No row has any text"),
        ({"n": 0}, "n "),
        ({"n": 101}, "at most 100"),
        ({"max_other": 10}, "between 0 and 1"),
        ({"start": ["a"]}, "label to description"),
    ],
)
def test_bad_input_sends_nothing(server, options, message):
    with pytest.raises(rig.InputError, match=message):
        find(**options)
    assert not server.requests
