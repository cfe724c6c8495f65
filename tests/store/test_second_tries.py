"""Replay and payment where two features meet: fallbacks, `fresh`, hooks, packs, interrupts and exports."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import pytest
from support.books import Books
from support.interrupts import interrupted_when, landed, until
from support.packs import answering
from support.server import Fail, Say, Server

import rig_nb as rig
from rig_nb.runtime import state
from rig_nb.runtime.cell_run import CellRun
from rig_nb.store import answers

ROWS = [f"row {number}" for number in range(8)]


@pytest.fixture
def books():
    books = Books()
    yield books
    books.hold.set()
    landed()


def test_a_paid_failure_replays_when_the_fallback_would_not_be_asked(server):
    server.answer = lambda _: "no JSON here"
    for _ in range(2):
        frame = rig.extract(["a"], "n! int", model="gpt-4o", fallback="gpt-4o-mini")
        assert (list(frame.rig_status), len(server.requests)) == (["failed"], 3)


def test_a_stored_refusal_goes_to_a_fallback_that_is_added_later(server):
    server.answer = lambda body: Say(finish="content_filter") if body["model"] == "gpt-4o" else {"n": 1}
    assert list(rig.extract(["a"], "n int", model="gpt-4o").rig_status) == ["failed"]
    assert list(rig.extract(["a"], "n int", model="gpt-4o", fallback="gpt-4o-mini").n) == [1]


def test_a_fallbacks_answer_is_not_replayed_for_another_model_of_that_name(server, next_cell):
    other = Server()
    server.answer, other.answer = lambda _: Fail(503), lambda body: f"answer {len(other.requests)}"

    def ask(config):
        next_cell()
        fallback = rig.model(
            "openai/gpt-4o-mini", base_url=other.url, api_key="k", headers={"x-config": config}
        )
        return rig.prompt("Hi", rig.model("gpt-4o", max_retries=0), fallback=fallback).text

    try:
        assert [ask("one"), ask("two"), ask("one")] == ["answer 1", "answer 2", "answer 1"]
    finally:
        other.close()
    server.answer = lambda _: "its own"
    next_cell()
    assert rig.prompt("Hi", "gpt-4o").text == "its own"


@pytest.mark.parametrize("first_is_fresh", [False, True])
def test_an_answer_that_lands_late_does_not_replace_a_fresh_one(books, next_cell, first_is_fresh):
    books.hold.clear()
    with interrupted_when(lambda: books.waiting):
        rig.prompt("Hi", books.model(), fresh=first_is_fresh)
    quick = Books()
    quick.requests = 100
    next_cell()
    shown = rig.prompt("Hi", quick.model(), fresh=True).text
    books.hold.set()
    landed()
    next_cell()
    assert rig.prompt("Hi", quick.model()).text == shown == "Answer 101"


def test_an_interrupted_fresh_answer_is_waited_for(books, next_cell):
    books.hold.clear()
    with interrupted_when(lambda: books.waiting):
        rig.prompt("Hi", books.model(), fresh=True)
    next_cell()
    with ThreadPoolExecutor(1) as pool:
        again = pool.submit(rig.prompt, "Hi", books.model())
        until(lambda: books.requests > 1 or any(state.current.in_flight.copy().values()))
        books.hold.set()
    assert (again.result().text, books.requests) == ("Answer 1", 1)


class Watching(rig.Hook):
    def on_turn(self, turn):
        pass


@pytest.mark.parametrize("pack", [None, 4])
def test_answers_land_after_an_interrupt_although_a_hook_watches(books, pack):
    def run():
        return rig.extract(ROWS, "n int", model=books.model(), pack=pack, hooks=[Watching()], concurrency=8)

    requests = len(ROWS) // (pack or 1)
    books.hold.clear()
    with interrupted_when(lambda: books.waiting == requests):
        run()
    books.hold.set()
    landed()
    assert (set(run().rig_status), books.requests) == ({"ok"}, requests)


def test_a_fresh_packed_job_replaces_what_the_next_one_replays(server):
    seen = []
    for value, options in [(1, {}), (2, {"pack": 4, "fresh": True}), (3, {"pack": 4})]:
        server.answer = answering("n", lambda _, value=value: value)
        seen.append(set(rig.extract(ROWS, "n int", model="gpt-4o", **options).n))
    assert seen == [{1}, {2}, {2}]


def test_equal_texts_embedded_at_the_same_time_are_bought_once(books):
    books.hold.clear()
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(rig.embed, ["a", "bb"], model=books.model("e"))
        until(lambda: books.waiting)
        second = pool.submit(rig.embed, ["bb", "ccc"], model=books.model("e"))
        until(lambda: books.requests > 1 or any(state.current.in_flight.copy().values()))
        books.hold.set()
    assert (list(first.result()[:, 0]), list(second.result()[:, 0])) == ([1, 2], [2, 3])
    assert set(books.delivered.values()) == {1}


def test_a_key_in_a_text_to_embed_is_not_sent(server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", key := "sk-ant-0123456789abcdefghij")
    rig.embed([f"Failed with {key}"], model="text-embedding-3-small")
    assert key not in str(server.requests)


def test_an_answer_with_no_usage_is_not_free(server):
    server.answer = lambda _: Say("Hello", usage=(0, 0))
    assert rig.prompt("Hi", "gpt-4o").cost_usd is None


def test_an_export_says_which_samples_are_each_cells(server, tmp_path, monkeypatch):
    numbers = count(1)
    server.answer = lambda _: f"answer {next(numbers)}"

    def in_cell(name):
        state.current.cell = CellRun(id=name, name=name)
        return rig.prompt("Pick.", "gpt-4o", temperature=1).text

    in_cell("deleted")
    monkeypatch.setattr(answers, "used_keys", bytearray())
    shown = in_cell("kept")
    rig.cache.export(tmp_path / "answers.sqlite")
    state.current = state.State()
    monkeypatch.setattr("rig_nb.runtime.processes.family", lambda: "another kernel")
    rig.configure(home=tmp_path / "elsewhere", cache="only")
    rig.cache.load(tmp_path / "answers.sqlite")
    assert in_cell("kept") == shown


def test_a_packed_job_waits_for_the_rows_that_an_interrupted_job_asked_alone(books):
    def run(pack):
        return rig.extract(ROWS, "n int", model=books.model(), pack=pack, concurrency=8)

    books.hold.clear()
    with interrupted_when(lambda: books.waiting == len(ROWS)):
        run(None)
    threading.Timer(0.3, books.hold.set).start()
    assert (set(run(len(ROWS) - 1).rig_status), books.requests) == ({"ok"}, len(ROWS))


@pytest.mark.parametrize(
    "ask",
    [
        lambda: rig.evaluate(
            ROWS, None, models=["gpt-4o"], judge={"a": "Polite."}, judge_model="gpt-4o-mini"
        ),
        lambda: rig.themes(ROWS, "the subject", model="gpt-4o"),
    ],
    ids=["judge", "themes"],
)
def test_paid_failures_of_a_judge_or_of_themes_replay(server, ask):
    server.answer, sent = lambda body: "{" if "response_format" in body else str(body["messages"]), []
    for _ in range(2):
        with suppress(rig.ExtractionStopped):
            ask()
        sent.append(sum("response_format" in body for body in server.requests))
    assert sent[0] == sent[1] >= 3
