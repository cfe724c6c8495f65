from datetime import date

import ipywidgets as w
import pytest
from support.panels import click, find, shown
from support.server import Fail, Say, last_text

import rig_nb as rig


def test_an_empty_log_says_so():
    assert "No runs to show" in shown(rig.runs_panel())


def test_a_kernel_with_no_runs_says_how_to_see_earlier_ones():
    assert "--since all" in shown(rig.runs_panel())
    assert "--since all" not in shown(rig.runs_panel(since="all"))


def test_a_job_shows_its_counts_and_is_found_by_the_date_on_show(server):
    server.answer = lambda body: Fail(400, "Not that.") if last_text(body) == "7" else {"topic": "tea"}
    rig.extract(list(map(str, range(20))), "topic", model="gpt-4o")
    panel = rig.runs_panel()
    find(panel, w.Text)[0].value = str(date.today())
    assert all(text in shown(panel) for text in ("19 of 20 rows", "1–1 of 1", " in all"))


def test_each_kind_of_run_has_a_transcript(server):
    def add(a: int, b: int):
        return a + b

    server.script = [
        Say(reasoning="Hmm", calls=[("add", {"a": 20, "b": 22})]),
        "Done it",
        Fail(400, "Not that."),
    ]
    rig.prompt("Add up", model="gpt-4o", system="Be exact.", tools=[add])
    with pytest.raises(rig.ProviderError):
        rig.prompt("Break", model="gpt-4o")
    rig.extract(["a", "b"], "topic", model="openai/unpriced")
    panel = rig.runs_panel(since="1d")
    expected = [
        ["2 ok, 0 empty", "cost unknown"],
        ["Not that."],
        ["Be exact.", "Hmm", "42", "Done it", "2 turns"],
    ]
    for place, texts in enumerate(expected):
        click(panel, "Open", place)
        assert [text for text in texts if text not in shown(panel)] == []
        click(panel, "Close")
    find(panel, w.Dropdown, tooltip="status")[0].value = "failed"
    assert "1–1 of 1" in shown(panel)
