import json

import pandas as pd
import pytest
from support.panels import press, shown
from support.server import Fail, Say, last_text

import rig_nb as rig

ROWS = pd.DataFrame({"text": [f"ticket {n}" for n in range(40)]})
POLITE = {"polite": "The reply is polite."}


def is_judge(body):
    return body["model"] == "gpt-4.1"


@pytest.fixture
def desk(server):
    """gpt-4o is rude to one ticket in ten, and any other model to every second one."""

    def answer(body):
        text = last_text(body)
        if is_judge(body):
            kind = "please" in text.rpartition("# Answer")[2]
            return {"polite_reason": "It asks nicely." if kind else "It is curt.", "polite": kind}
        number = int(text.split()[-1])
        rude = number % (10 if body["model"] == "gpt-4o" else 2) == 0 and "kind" not in json.dumps(body)
        return Say("No." if rude else "Wait, please.")

    server.answer = answer
    return server


def judged(rows=ROWS, schema=None, template="Reply to {text}", **options):
    defaults = {"models": ["gpt-4o", "gpt-4o-mini"], "judge": POLITE, "judge_model": "gpt-4.1"}
    return rig.evaluate(rows, schema, template, **defaults | options)


def test_free_text_gets_intervals_a_paired_test_and_reasons(desk):
    ev = judged()
    summary = ev.summary()
    assert summary["accuracy"].tolist() == [0.9, 0.5] and set(summary["judged_by"]) == {"openai/gpt-4.1"}
    assert summary["accuracy_low"].iloc[0] == pytest.approx(0.7695, abs=1e-3)
    assert (ev.difference().wins, ev.difference().losses, ev.difference().p_value) == (
        16,
        0,
        pytest.approx(2**-15),
    )
    assert ev.errors()[["answer", "reason"]].drop_duplicates().to_numpy().tolist() == [["No.", "It is curt."]]
    assert ev.judged.groupby("model")["polite"].mean().tolist() == [0.9, 0.5]
    assert (
        "judged by openai/gpt-4.1" in repr(ev) and "best pass rate" in repr(ev) and "aseline" not in repr(ev)
    )
    assert "Pass rate against cost" in ev.plot().text


def test_the_judge_is_blind_paid_apart_and_paid_once(desk):
    templates = {"plain": "Reply to {text}", "warm": "Be kind to {text}"}
    ev = judged(template=templates, system="House style.")
    asked = json.dumps(list(filter(is_judge, desk.requests)))
    assert not any(word in asked for word in ("gpt-4o", "plain", "warm", "Be kind", "House style"))
    assert "ticket 7" in asked and "The reply is polite." in asked
    verdicts = sum(map(is_judge, desk.requests))
    assert verdicts == 60  # equal answers to a row share a verdict
    assert ev.judge_spent_usd == pytest.approx(verdicts * (20 * 2 + 5 * 8) / 1e6)
    assert ev.summary()["spent_usd"].iloc[0] == pytest.approx(40 * (20 * 2.5 + 5 * 10) / 1e6)
    sent = len(desk.requests)
    again = judged(template=templates, system="House style.")
    assert len(desk.requests) == sent and again.judge_spent_usd == 0 and again.judged.equals(ev.judged)
    assert judged(template=templates, system="House style.", dry_run=True).requests == 0


def test_a_dry_run_counts_the_judge(desk):
    assert [each.forecast.requests for each in judged(dry_run=True).estimates] == [40, 40, 80]
    assert not desk.requests


def test_a_criterion_can_name_a_column_that_only_the_judge_sees(desk):
    judged(ROWS[:1].assign(policy="Never refuse."), judge={"polite": "It keeps to {policy}."})
    assert {is_judge(body) for body in desk.requests if "Never refuse." in last_text(body)} == {True}


def test_agents_compare_settings(desk):
    agents = {
        "plain": rig.Agent("gpt-4o-mini", temperature=0.3),
        "told": rig.Agent("gpt-4o-mini", segments=["Be kind."]),
    }
    assert judged(models=agents).summary()["accuracy"].to_dict() == {"plain": 0.5, "told": 1}
    assert sum(body.get("temperature") == 0.3 for body in desk.requests) == 40
    assert len(judged(models=list(agents.values())).frames) == 2
    with pytest.raises(rig.InputError, match="give system to each"):
        judged(models=agents, system="x")


def test_sets_of_examples_are_variants(desk):
    shown = pd.DataFrame({"text": ["ticket 0"], "answer": ["A kind word."]})
    ev = judged(models="gpt-4o-mini", examples={"none": None, "one": shown})
    assert ev.summary()["accuracy"].droplevel("model").to_dict() == {"none": 20 / 39, "one": 1}


def test_a_failed_answer_fails_but_a_failed_verdict_counts_for_nobody(desk):
    plain = desk.answer

    def answer(body):
        text = last_text(body)
        if is_judge(body) and "ticket 2\\n\\n# Answer\\nNo." in json.dumps(body):
            return "not JSON"
        return Fail(400) if body["model"] == "gpt-4o" and text.endswith("ticket 5") else plain(body)

    desk.answer = answer
    ev = judged(pd.concat([ROWS[:10], pd.DataFrame({"text": [None]})]))
    assert ev.fields()[["rows", "wrong", "failed"]].to_numpy().tolist() == [[9, 1, 1], [9, 4, 0]]
    assert "The judge failed on 1 answer" in repr(ev)
    with pytest.raises(rig.ExtractionStopped, match="errors is 'raise'"):
        judged(ROWS[:5], errors="raise")
    desk.answer = plain
    assert judged(ROWS[:10], retry=True).fields()["rows"].tolist() == [10, 10]


@pytest.mark.parametrize("fault", [Fail(401), "not JSON"])
def test_a_judge_that_cannot_work_gives_no_score_and_loses_no_answer(desk, fault):
    plain = desk.answer
    desk.answer = lambda body: fault if is_judge(body) else plain(body)
    try:
        ev = judged(ROWS[:3])
    except rig.ExtractionStopped as error:
        ev = error.evaluation
    assert not ev.complete and ev.summary()["accuracy"].isna().all() and "no verdict on 6" in repr(ev)
    assert ev.frames["openai/gpt-4o"]["answer"].notna().all() and ev.fields()["accuracy"].isna().all()


def test_a_model_that_cannot_run_spoils_no_other(desk):
    plain = desk.answer
    desk.answer = lambda body: Fail(404) if body["model"] == "gpt-4o-mini" else plain(body)
    assert judged().summary()["accuracy"].fillna(-1).tolist() == [0.9, -1]


def test_one_budget_covers_the_judge(desk):
    plain = desk.answer
    desk.answer = lambda b: Say(json.dumps(plain(b)), usage=(2000, 300)) if is_judge(b) else plain(b)
    with pytest.raises(rig.ExtractionStopped, match="udget") as stopped:
        judged(budget=0.1, max_tokens=20, concurrency=1)
    assert 0 < stopped.value.evaluation.judge_spent_usd < 0.1


def test_fields_and_criteria_are_scored_together(desk):
    plain = desk.answer
    desk.answer = lambda body: plain(body) if is_judge(body) else {"topic": "a", "reply": "Yes, please."}
    ev = judged(
        ROWS.assign(label=["a", "b"] * 20), "topic a|b, reply", truth={"topic": "label"}, background=True
    ).result()
    assert ev.fields()["accuracy"].tolist() == [0.5, 1, 0.5, 1] and "Score" in repr(ev)
    assert ev.fields()["judged_by"].isna().tolist() == [True, False] * 2
    assert json.loads(ev.judged["answer"].iloc[0]) == {"topic": "a", "reply": "Yes, please."}


def test_verdicts_are_checked_in_the_review_panel(desk):
    ev = judged(ROWS[:4])
    assert "It is curt." in shown(rig.review(ev))
    blind = shown(rig.review(ev, sample=4, blind=True))
    assert not any(word in blind for word in ("It is curt.", "It asks nicely.", "gpt-4o"))
    panel = rig.review(ev, sample=8)
    for _ in range(8):
        press(panel, "Enter")
    assert list(panel.corrections.columns) == ["text", "answer", "true_polite"]
    shares = rig.shares(ev.judged, "polite", truth=panel, by="model")
    assert shares["share"].xs(True, level="polite").tolist() == [0.75, 0.5]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"judge": ["polite"]}, "dict of name to criterion"),
        ({"judge": {"polite": " "}}, "dict of name to criterion"),
        ({"judge": {"answer": "x"}}, "another name"),
        ({"judge": {"a": "x", "a_reason": "y"}}, "another name"),
        ({"judge": None}, "needs criteria"),
        ({"many": True}, "need a schema"),
        ({"judge_model": "openai/unheard-of", "budget": 1}, "price"),
    ],
)
def test_bad_input_sends_nothing(server, options, message):
    with pytest.raises(rig.InputError, match=message):
        judged(**options)
    assert not server.requests
