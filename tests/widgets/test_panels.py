import csv
import threading

import ipywidgets as w
import pandas as pd
import pytest
from support.panels import click, double_click, find, say, shown, upload

from rig_nb_providers.types.errors import InputError
from rig_nb_widgets.panels import base
from rig_nb_widgets.panels.base import ModelChoice
from rig_nb_widgets.panels.chat import ChatMessage, ChatPanel
from rig_nb_widgets.panels.compare import ComparePanel, CompareSettings
from rig_nb_widgets.panels.export import write_csv
from rig_nb_widgets.panels.review import ReviewField, ReviewPanel, ReviewRow, highlight
from rig_nb_widgets.panels.runs import RunsPanel
from rig_nb_widgets.panels.uploader import Upload
from rig_nb_widgets.state import AnswerState, CallState, ComparisonState, Notice, TurnState

MODELS = [ModelChoice("a"), ModelChoice("b", ready=False)]


def done(text, model="a"):
    return AnswerState(model, "done", turns=[TurnState(text=text)])


def refuse(*_):
    raise InputError("That will not do.")


def chat(events, **options):
    callbacks = dict.fromkeys(["on_send", "on_retry", "on_approve"], events.append)
    return ChatPanel(
        MODELS, "a", max_upload_bytes=10**6, on_stop=lambda: events.append("stop"), **callbacks | options
    )


def test_chat_sends_stops_and_retries_with_another_model():
    panel = chat(events := [])
    upload(panel, "a.txt", b"x")
    say(panel, "Hello")
    assert not find(panel, w.Button, description="Send", disabled=False)
    click(panel, "Stop")
    panel.update(done("First try"))
    find(panel, w.Dropdown)[0].label = "b (no key)"
    click(panel, "Retry")
    panel.update(done("Second try"))
    uploads = (Upload("a.txt", b"x"),)
    assert events == [ChatMessage("Hello", "a", uploads), "stop", ChatMessage("Hello", "b", uploads)]
    for text in (shown(panel), panel.snapshot().text):
        assert (text.count("Hello"), "First try" in text, "Second try" in text) == (1, False, True)


def test_chat_keeps_a_message_that_could_not_be_sent():
    panel = chat([], on_send=refuse)
    say(panel, "Hello")
    assert "That will not do." in shown(panel)
    assert find(panel, w.Textarea)[0].value == "Hello"
    assert find(panel, w.Button, description="Send", disabled=False)


def test_chat_takes_one_decision_for_a_call():
    calls = [CallState("f", status="awaiting_approval")]
    asking = AnswerState("a", turns=[TurnState(calls=calls)])
    panel = chat(events := [], on_send=lambda _: panel.update(asking))
    say(panel, "Go")
    [deny] = find(panel, w.Button, description="Deny")
    deny.click()
    deny.click()
    assert events == [False]
    assert not find(panel, w.Button, description="Approve")


def test_a_double_click_does_not_approve_the_next_call(monkeypatch):
    def next_call():
        calls[0].status, calls[1].status = "done", "awaiting_approval"
        panel.update(asking)
        panel._throttle.flush()

    monkeypatch.setattr(base, "DOUBLE_CLICK_SECONDS", 600)
    calls = [CallState("f", status="awaiting_approval"), CallState("g")]
    asking = AnswerState("a", turns=[TurnState(calls=calls)])
    panel = chat(events := [], on_send=lambda _: panel.update(asking))
    say(panel, "Go")
    double_click(panel, "Approve", next_call)
    assert events == [True]
    click(panel, "Deny")
    assert events == [True, False]


@pytest.mark.parametrize(("size", "reason"), [(2 * 10**6, "larger than 1 MB"), (5, "could not read all")])
def test_a_file_that_cannot_come_is_refused_aloud_and_the_next_still_comes(size, reason):
    panel = chat(events := [])
    upload(panel, "bad.pdf", b"x", size)
    upload(panel, "next.txt", b"y")
    assert reason in shown(panel)
    say(panel, "Read")
    assert events[0].uploads == (Upload("next.txt", b"y"),)


def test_a_long_chat_shows_its_end_and_keeps_the_whole():
    panel = chat([], history=[(ChatMessage(f"Q{i}?", "a"), done("A")) for i in range(200)])
    assert ("Q199?" in shown(panel), "Q170?" in shown(panel)) == (True, False)
    click(panel, "Show earlier (179 messages)")
    assert "Q170?" in shown(panel)
    assert "Q0?" in panel.snapshot().text


def compare(on_run):
    settings = CompareSettings("Why?", ("a",))
    return ComparePanel(
        MODELS,
        settings,
        on_run=on_run,
        on_stop=refuse,
        on_frame=lambda: "answers",
        cell_for=lambda s: s.prompt * 2,
    )


def test_compare_runs_marks_and_hands_over():
    panel = compare((runs := []).append)
    find(panel, w.Text, placeholder="Add a model…")[0].value = " c "
    find(panel, w.Text, description="Temperature")[0].value = "0"
    click(panel, "Run")
    assert runs == [CompareSettings("Why?", ("a", "c"), temperature=0.0)]
    panel.update(ComparisonState([done("Because"), done("No idea", "c")]))
    click(panel, "Mark best", 1)
    click(panel, "Get DataFrame")
    assert all(text in shown(panel) for text in ("answers", "Because", "No idea"))
    assert panel.best == 1
    click(panel, "Show as cell")
    assert find(panel, w.Textarea, value="Why?Why?")


@pytest.mark.parametrize(
    ("label", "value"), [("Temperature", "hot"), ("Max tokens", "0"), ("Max tokens", "1.5")]
)
def test_compare_refuses_a_bad_setting(label, value):
    panel = compare((runs := []).append)
    find(panel, w.Text, description=label)[0].value = value
    click(panel, "Run")
    assert runs == []
    assert f"{label} must be" in shown(panel)


def review(saved, on_save=None):
    return ReviewPanel(
        {"All rows": range(100_000), "Failures": [7, 99_999], "Disagreements": []},
        [ReviewField("name"), ReviewField("mood", ["good", "bad"])],
        get_row=lambda i: ReviewRow(f"r{i}", "text", {"name": f"n{i}", "mood": "bad"}, saved=saved.get(i)),
        on_save=on_save or saved.__setitem__,
    )


def test_review_saves_edits_and_confirmations_but_not_mere_visits():
    panel = review(saved := {})
    click(panel, "Next")
    find(panel, w.Dropdown, tooltip="mood")[0].value = "good"
    find(panel, w.Dropdown)[0].value = "Failures"
    click(panel, "Save and next")
    assert saved == {1: {"name": "n1", "mood": "good"}, 7: {"name": "n7", "mood": "bad"}}
    assert "Row r99999" in shown(panel)
    click(panel, "Previous")
    click(panel, "Undo review")
    assert saved[7] is None
    find(panel, w.Dropdown)[0].value = "Disagreements"
    assert "No rows to show" in shown(panel)


def test_a_double_click_does_not_confirm_the_next_row(monkeypatch):
    monkeypatch.setattr(base, "DOUBLE_CLICK_SECONDS", 600)
    double_click(review(saved := {}), "Save and next")
    assert list(saved) == [0]


def test_review_stays_on_a_row_whose_value_is_refused():
    panel = review({}, refuse)
    find(panel, w.Textarea)[0].value = "typed"
    find(panel, w.IntText)[0].value = 50
    assert all(text in shown(panel) for text in ("That will not do.", "Row r0"))
    assert (find(panel, w.IntText)[0].value, find(panel, w.Textarea)[0].value) == (1, "typed")


def test_overlapping_quotes_are_highlighted_without_repeating_text():
    html = highlight("A <b>\nred kettle.", [(6, 16), (2, 9)])
    assert [part.rpartition('">')[2] for part in html.split("</span>")] == ["&lt;b&gt;\nred", " kettle", "."]


def test_runs_filters_opens_and_exports(tmp_path):
    log = pd.DataFrame({"model": ["a", "b"] * 50, "prompt": [f"Q{i}." for i in range(100)]}, index=[0] * 100)
    panel = RunsPanel(log, listed=log, facets=["model"], transcript=lambda i: Notice(f"transcript {i}"))
    click(panel, "Next")
    assert "11–20 of 100" in shown(panel)
    search, path = find(panel, w.Text)
    search.value, path.value = "7.", str(tmp_path / "runs.csv")
    find(panel, w.Dropdown)[0].value = "a"
    assert "No runs to show" in shown(panel)
    search.value = "q9"
    click(panel, "Open", 1)
    assert "transcript 92" in shown(panel)
    click(panel, "Export CSV")
    for thread in threading.enumerate():
        if thread.name == "rig-nb export":
            thread.join()
    assert list(pd.read_csv(path.value).prompt) == ["Q90.", "Q92.", "Q94.", "Q96.", "Q98."]


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_exported_text_is_never_a_formula(tmp_path, dtype):
    texts = ["=1+1", "+a", "-a", "@a", " \t=a", "\r=a", "＝a", '"=a']
    frame = pd.DataFrame({"=h": pd.Series([*texts, "a;=b", "a-b é", None], dtype=dtype), "n": -1.5})
    write_csv(frame, tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["'=h", "n"]
    assert rows == [[text, "-1.5"] for text in (*(f"'{text}" for text in texts), "a;'=b", "a-b é", "")]


def test_export_to_a_missing_folder_gives_advice(tmp_path):
    with pytest.raises(InputError, match=r"There is no folder .*absent\. Make it"):
        write_csv(pd.DataFrame({"a": [1]}), tmp_path / "absent" / "a.csv")


def test_export_never_overwrites(tmp_path):
    (path := tmp_path / "a.csv").write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        write_csv(pd.DataFrame({"a": [1]}), path)
    assert path.read_text() == "mine"
