"""Every other path, at a usual size and at ten times it. `run.py wide` runs this with the server in place."""

import asyncio
import json
import os
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

import pandas as pd

import rig_nb as rig
from rig_nb.runtime import notices
from rig_nb.store.database import database
from rig_nb_widgets.state import AnswerState, TurnState
from rig_nb_widgets.views import render

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import wire

MODEL, SCHEMA = "gpt-4o-mini", "id int!, label even|odd!"
CASES = []


def case(title, size):
    """A case prepares work of a size, and returns the function to time."""
    return lambda prepare: CASES.append((title, size, prepare))


def behave(**behaviour):
    urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/behave", json.dumps(behaviour).encode()).close()


def tickets(count, padding=""):
    labels = ["odd" if n % 2 else "even" for n in range(count)]
    return pd.DataFrame({"text": [f"{padding}ticket #{n}" for n in range(count)], "truth": labels})


def conversation(turns):
    return [rig.Message(role, "Some words. " * 10) for _ in range(turns) for role in ("user", "assistant")]


def log_runs(count):
    model = rig.FakeModel(lambda _: "An answer")
    for n in range(count):
        rig.prompt(f"Question {n}", model=model)
    database().flush()


def extraction(frame, schema):
    def work():
        assert (rig.extract(frame, schema, "{text}", model=MODEL, budget=1000)["rig_status"] == "ok").all()

    return work


def decoding(protocol):
    def prepare(chunks):
        _, events, ending = wire.RENDERERS[protocol](wire.Answer("word" * 3))
        piece = next(event for event in events if "word" in json.dumps(event))
        at = events.index(piece)
        body = wire.framed(protocol, [*events[:at], *[piece] * chunks, *events[at + 1 :], *ending])[1]
        model = wire.Server(protocol, [body], piece=65536).model()

        async def read():
            events = [event async for event in model.stream(rig.CompletionRequest([rig.Message.user("Hi")]))]
            assert events[-1].response.text.count("word") == chunks + 2

        return lambda: asyncio.run(read())

    return prepare


for name in wire.PROTOCOLS:
    case(f"{name} decoder, chunks", 20_000)(decoding(name))


@case("1,000 rows of a wide schema, fields", 20)
def wide_schema(fields):
    behave(answer=json.dumps({f"f{n}": n for n in range(fields)}))
    return extraction(tickets(1000), ", ".join(f"f{n} int" for n in range(fields)))


@case("1,000 rows of a nested schema, objects", 5)
def nested_schema(objects):
    behave(answer=json.dumps({f"o{n}": {"place": {"city": "Oslo", "zips": [1, 2]}} for n in range(objects)}))
    return extraction(
        tickets(1000), {f"o{n}": {"place": {"city": str, "zips": list[int]}} for n in range(objects)}
    )


@case("1,000 long rows, bytes a row", 5000)
def long_rows(size):
    return extraction(tickets(1000, "some words " * (size // 11)), SCHEMA)


@case("Drawing a Markdown answer, bytes", 100_000)
def markdown(size):
    block = "## Title\n\nSome **bold** text that costs $5, and `code`.\n\n"
    block += "- one\n- two\n\n| a | b |\n|---|---|\n| 1 | 2 |\n\n"
    state = AnswerState(MODEL, "done", turns=[TurnState(text=block * (size // len(block)))])
    return lambda: render(state)


@case("The next turn of a chat, turns before it", 200)
def chat(turns):
    history = conversation(turns)
    return lambda: rig.Agent("gpt-4.1").chat("And then?", history)


@case("Streams of 200 chunks side by side, models", 10)
def side_by_side(models):
    behave(chunks=200)
    return lambda: rig.compare("Hi", models=[f"openai/model-{n}" for n in range(models)]).to_frame()


@case("rig.runs(), runs", 10_000)
def runs(count):
    log_runs(count)
    return rig.runs


@case("rig.evaluate and its scores, stored answers of two models, rows", 10_000)
def evaluate(rows):
    frame = tickets(rows)

    def work():
        models = [MODEL, "gpt-4.1-mini"]
        scores = rig.evaluate(frame, SCHEMA, "{text}", models=models, truth={"label": "truth"}, budget=1000)
        assert (scores.summary()["accuracy"] == 1).all() and scores.view()

    work()
    return work


@case("rig.embed, 256 dimensions, texts", 10_000)
def embed(count):
    texts = tickets(count)["text"]
    return lambda: rig.embed(texts, model="text-embedding-3-small")


@case("Opening the review panel, rows", 10_000)
def review_panel(rows):
    result = rig.extract(tickets(rows), SCHEMA, "{text}", model=MODEL)
    return lambda: rig.review(result)


@case("Opening the runs panel, runs", 10_000)
def runs_panel(count):
    log_runs(count)
    return rig.runs_panel


@case("Opening the chat panel, turns", 200)
def chat_panel(turns):
    history = conversation(turns)
    return lambda: rig.chat_panel(MODEL, history=history)


@case("Opening the compare panel, models", 10)
def compare_panel(models):
    return lambda: rig.compare_panel("Hi", [f"openai/model-{n}" for n in range(models)])


def seconds(prepare, size):
    with tempfile.TemporaryDirectory() as home:
        rig.configure(home=home)
        behave()
        work = prepare(size)
        started = time.perf_counter()
        work()
        took = time.perf_counter() - started
        database().flush()
        return took


if __name__ == "__main__":
    notices.post = lambda *_, **__: None  # each case makes a new store, which would be announced
    for title, size, prepare in CASES:
        seconds(prepare, max(size // 100, 1))  # pays for imports
        usual, tenfold = (
            min(seconds(prepare, n) for _ in range(tries)) for n, tries in ((size, 3), (size * 10, 2))
        )
        print(
            f"  {title:66} {size:7,}: {usual * 1000:7.1f} ms; x10: {tenfold * 1000:7.1f} ms ({tenfold / usual:.1f}x)"
        )
