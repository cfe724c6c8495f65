import queue
from types import SimpleNamespace

import ipywidgets
import pytest

from rig_nb_widgets import live, notebook
from rig_nb_widgets.live import Live
from rig_nb_widgets.state import AnswerState, CallState, JobState, Notice, TurnState
from rig_nb_widgets.views import render

WIDGET = "application/vnd.jupyter.widget-view+json"


class FrontEnd:
    """Keeps outputs by display id, as a notebook does."""

    def __init__(self):
        self.outputs, self.sent = {}, queue.Queue()

    def publish(self, bundle, *, transient, update):
        assert update == (transient["display_id"] in self.outputs)
        self.outputs[transient["display_id"]] = bundle
        self.sent.put(bundle)

    @property
    def text(self):
        return "\n".join(bundle["text/plain"] for bundle in self.outputs.values())

    @property
    def visible(self):
        return [bundle for bundle in self.outputs.values() if any(bundle.values())]


@pytest.fixture
def front(monkeypatch):
    front = FrontEnd()
    monkeypatch.setattr(live, "in_kernel", lambda: True)
    monkeypatch.setattr(notebook, "publish_display_data", front.publish)
    return front


def stream(display, text, step=500):
    state = AnswerState("m", turns=[TurnState()])
    for end in range(step, len(text) + step, step):
        state.turns[0].text = text[:end]
        display.update(state)
        display.flush()
    return state


def test_a_burst_is_drawn_first_and_last(front, monkeypatch):
    monkeypatch.setattr(live, "_INTERVAL", 3600)
    with Live() as display:
        for number in range(2000):
            display.update(Notice(str(number)))
    display.update(Notice("too late"))
    assert [bundle["text/plain"] for bundle in front.sent.queue] == ["0", "1999"]


def test_a_state_that_came_too_soon_is_drawn_unasked(front):
    with Live() as display:
        display.update(Notice("first"))
        display.update(Notice("second"))
        assert [front.sent.get(timeout=60)["text/plain"] for _ in range(2)] == ["first", "second"]


@pytest.mark.parametrize("background", [False, True])
@pytest.mark.parametrize(("start", "unit"), [("", "Some words.\n\n"), ("```\n", "x = 1\n"), ("", "unbroken")])
def test_a_long_answer_costs_linear_bytes_and_ends_as_one_output(front, background, start, unit):
    text = start + unit * (100_000 // len(unit))
    with Live(background=background) as display:
        state = stream(display, text)
        assert max(len(bundle["text/plain"]) for bundle in front.sent.queue) < 5200
        assert len(front.outputs) == 1 if background else front.text.count(unit[0]) >= text.count(unit[0])
        state.status = "done"
    assert front.visible == [render(state)._repr_mimebundle_()]


def test_code_stays_code_from_one_output_to_the_next(front):
    stream(Live(), "```\n" + "# comment\n" * 1000)
    assert len(front.outputs) > 1
    assert not any("<h1" in bundle["text/html"] for bundle in front.outputs.values())


def test_a_retry_takes_back_what_was_shown(front):
    with Live() as display:
        state = stream(display, "stale words\n\n" * 1000)
        state.turns[0].text = "fresh"
        display.update(state)
        display.flush()
        assert "fresh" in front.text
        assert "stale" not in front.text


def test_a_finished_turn_is_sent_once(front):
    state = AnswerState("m", turns=[TurnState(calls=[CallState("look", result="found")]), TurnState()])
    display = Live()
    for word in "abc":
        state.turns[1].text += word
        display.update(state)
        display.flush()
    assert sum("found" in bundle["text/plain"] for bundle in front.sent.queue) == 1


def test_finished_reasoning_is_sent_once_so_that_it_stays_open(front):
    state = AnswerState("m", turns=[TurnState(reasoning="Let me **think**")])
    with Live() as display:
        for text in ("", "So", "So " * 2000, "So " * 4000):
            state.turns[0].text = text
            display.update(state)
            display.flush()
        state.status = "done"
    with_reasoning = [
        bundle["text/html"] for bundle in front.sent.queue if "Reasoning" in bundle["text/html"]
    ]
    assert ['open="open"' in html for html in with_reasoning] == [True, False]
    assert all("<strong>think</strong>" in html for html in with_reasoning)
    assert (len(front.visible), front.text.count("So")) == (2, 4000)


def test_outputs_stay_within_what_jupyterlab_shows(front):
    stream(Live(), "word " * 60_000, step=4500)
    assert len(front.outputs) < 50


def test_the_stop_button_works_and_leaves_no_widget_behind(front):
    job = JobState("m", 10)
    with Live(background=True, on_stop=lambda: setattr(job, "status", "stopped")) as display:
        display.update(job)
        model_id = front.visible[1][WIDGET]["model_id"]
        _, markup, stop = ipywidgets.widget_serialization["from_json"](f"IPY_MODEL_{model_id}", None).children
        assert "As it stood on" in front.text
        stop.click()
    assert ("Stopped after" in markup.value, stop.layout.display) == (True, "none")  # for a reloaded page
    assert front.text.startswith("Stopped after 0 of 10 rows")
    assert all(set(bundle) == {"text/html", "text/plain"} for bundle in front.outputs.values())


def test_a_terminal_prints_each_piece_once(capsys, monkeypatch):
    monkeypatch.setattr(notebook, "get_ipython", SimpleNamespace)
    with Live() as display:
        state = stream(display, "One \x1b[2Jtwo three", step=3)
        state.turns[0].calls.append(CallState("f", "{}", "done", "4"))
        state.turns.append(TurnState(reasoning="so", text="Four"))
        state.notes.append("A note")
        state.status, state.cost = "done", 0.5
    assert capsys.readouterr().out.splitlines() == [
        "One [2Jtwo three",
        "A note",
        "[tool] f {}",
        "→ 4",
        "[reasoning] so",
        "Four",
        "— m · 2 turns · $0.50",
    ]
