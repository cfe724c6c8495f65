"""What a job keeps when it is stopped, and what stops it."""

import asyncio
import itertools
import json
import random
import re
import subprocess
import sys
import threading
import time

import pandas as pd
import pydantic
import pytest
from PIL import Image
from support import verbs
from support.books import Books
from support.endpoints import ANSWER, Scripted
from support.packs import answering
from support.schemas import schema_that_queries
from support.server import Fail, Say, by_default, last_text
from support.verbs import every_job

import rig_nb as rig
from rig_nb.jobs import files, live
from rig_nb.jobs import plan as planning
from rig_nb.runtime import state, tasks
from rig_nb.runtime.cell_run import CellRun
from rig_nb_providers.transport import retries, timeouts

SCHEMA = "n int!"
right = answering("n", lambda text: int(re.findall(r"#(\d+)", text)[-1]))


def rows(count):
    return [f"row #{n}" for n in range(count)]


def until(condition):
    while not condition():
        time.sleep(0.01)


@pytest.fixture(autouse=True)
def quick(server, monkeypatch):
    server.answer = right
    monkeypatch.setattr(retries, "FIRST_DELAY", 0.002)
    rig.configure(model="gpt-4o-mini")


@pytest.fixture
def release(server):
    """The server holds every answer until this is set."""
    event = threading.Event()
    server.answer = lambda body: event.wait(60) and right(body)
    yield event
    event.set()
    until(lambda: not tasks.landing)


class Checked(pydantic.BaseModel):
    n: int

    @pydantic.field_validator("n")
    @classmethod
    def as_it_is(cls, n):
        return n


@pytest.mark.parametrize("schema", [SCHEMA, Checked])
@pytest.mark.parametrize(("pack", "requests"), [(None, 60), (3, 20)])
def test_stop_frees_the_user_at_once_and_the_answers_in_flight_are_kept(
    server, release, schema, pack, requests
):
    job = rig.extract(rows(60), schema, background=True, concurrency=10, pack=pack)
    until(lambda: len(server.requests) == 10)
    job.stop()
    assert set(job.result()["rig_status"]) == {"pending"}
    again = rig.extract(rows(60), schema, background=True, pack=pack)
    release.set()
    assert again.result()["n"].tolist() == list(range(60))
    until(lambda: not tasks.landing)
    assert len(server.requests) == rig.cost()["requests"].sum() == requests


def test_a_pack_that_lands_after_a_stop_is_kept_though_its_hook_cannot_run(server, release):
    class Watch(rig.Hook):
        def on_turn(self, turn):
            pass

    job = rig.extract(rows(6), SCHEMA, background=True, pack=6, hooks=[Watch()])
    until(lambda: server.requests)
    job.stop()
    job.result()
    release.set()
    assert rig.extract(rows(6), SCHEMA, pack=6)["n"].count() == 6 and len(server.requests) == 1


def test_a_stopped_job_does_not_wait_for_rows_that_were_never_sent(server, release):
    job = rig.extract(rows(20), SCHEMA, background=True, rpm=1)
    until(lambda: server.requests)
    job.stop()
    job.result()
    release.set()
    until(lambda: not tasks.landing)
    assert len(server.requests) == rig.cache.info().answers == 1


@pytest.mark.parametrize("template", ["{text}", "Edited: {text}"])
def test_a_cell_has_one_live_job(server, template):
    state.current.cell = CellRun("other", "other")
    elsewhere = rig.extract(rows(9), "m int", background=True, rpm=1)
    state.current.cell = CellRun("cell", "cell")
    first, beside = (
        rig.extract(rows(9), SCHEMA, each, background=True, rpm=1) for each in ("{text}", "Or {text}")
    )
    assert not first.done
    state.current.cell = CellRun("cell", "cell")
    assert rig.extract(rows(9), SCHEMA, template, background=True).result()["n"].count() == 9
    assert "pending" in set(first.result()["rig_status"]) & set(beside.result()["rig_status"])
    assert not elsewhere.done
    elsewhere.stop()
    elsewhere.result()


@pytest.mark.parametrize("pack", [None, 3])
def test_a_hook_that_only_watches_buys_nothing_again(server, pack):
    class Watch(rig.Hook):
        def on_turn(self, turn):
            pass

    rig.extract(rows(6), SCHEMA)
    assert rig.extract(rows(6), SCHEMA, hooks=[Watch()], pack=pack)["n"].count() == len(server.requests) == 6


@pytest.mark.parametrize("pack", [None, 5])
def test_a_validator_runs_on_the_callers_thread_and_its_own_error_stops_the_job(server, pack):
    connection, Known = schema_that_queries()
    with pytest.raises(rig.ExtractionStopped, match="no such table") as caught:
        rig.extract(rows(5), Known, pack=pack)
    assert set(caught.value.frame["rig_status"]) == {"pending"}
    connection.execute("CREATE TABLE known (n)")
    for _ in range(2):
        assert rig.extract(rows(5), Known, pack=pack)["n"].tolist() == list(range(5))
    assert len(server.requests) == (1 if pack else 5)
    connection.close()


def test_a_validator_in_an_evaluation_runs_on_the_callers_thread_too(server):
    connection, Known = schema_that_queries()
    frame = pd.DataFrame({"text": rows(5), "label": range(5)})
    asked = {"truth": {"n": "label"}, "models": ["gpt-4o", "gpt-4o-mini"]}
    with pytest.raises(rig.ExtractionStopped, match="no such table"):
        rig.evaluate(frame, Known, "{text}", **asked)
    connection.execute("CREATE TABLE known (n)")
    frames = rig.evaluate(frame, Known, "{text}", **asked).frames
    assert [each["n"].tolist() for each in frames.values()] == [list(range(5))] * 2
    assert len(server.requests) == 10
    connection.close()


def test_waiting_for_a_background_job_serves_its_validators(kernel):
    cell = kernel.run(
        "import pydantic\n"
        "class Row(pydantic.BaseModel):\n"
        "    n: int\n"
        "    @pydantic.field_validator('n')\n"
        "    @classmethod\n"
        "    def double(cls, n): return 2 * n\n"
        "job = rig.extract(['#1', '#2'], Row, model='gpt-4o-mini', background=True)\n"
        "print(job.result(30)['n'].tolist())"
    )
    assert "[2, 4]" in cell.text


def test_a_match_that_raises_ends_a_stopped_background_job(server):
    def match(answer, label):
        raise ZeroDivisionError("in my match")

    frame = pd.DataFrame({"text": rows(9), "label": 5})
    job = rig.evaluate(frame, SCHEMA, "{text}", truth={"n": "label"}, match=match, rpm=1, background=True)
    until(lambda: rig.cache.info().answers)
    job.stop()
    with pytest.raises(Exception, match="in my match"):
        job.result(30)


FORK = """
import multiprocessing
import rig_nb as rig
def ask(_):
    return rig.prompt("#7", "gpt-4o", schema="n int").value["n"], int(rig.extract(["#8"], "n int", model="gpt-4o").n[0])
job = rig.extract([f"row #{n}" for n in range(40)], "n int", model="gpt-4o", background=True, budget=5)
input()
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(*pool.apply_async(ask, [0]).get(60), job.done, flush=True)
print(job.result(60)["n"].tolist() == list(range(40)))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_a_child_that_is_forked_during_a_job_gets_its_answers_and_the_job_goes_on(server, release):
    server.answer = lambda body: ("row" not in last_text(body) or release.wait(60)) and right(body)
    with subprocess.Popen([sys.executable, "-c", FORK], stdin=-1, stdout=-1, text=True) as script:
        until(lambda: server.requests or script.poll())
        print(file=script.stdin, flush=True)
        said = (line.strip() for line in script.stdout if line.startswith(("7", "True", "False")))
        child = next(said)
        release.set()
        assert [child, *said] == ["7 8 False", "True"]
    assert len(server.requests) == rig.cost()["requests"].sum() == 42


def test_the_question_in_mid_job_is_about_the_whole_job(server):
    server.answer = lambda body: Say(json.dumps(right(body)), usage=(320_000, 0))
    with pytest.raises(rig.ExtractionStopped, match=r"about \$32\.00.*--budget 4[89]"):
        rig.extract(rows(100), SCHEMA, model=rig.model("gpt-4o-mini", prices=rig.Prices(1, 1)), concurrency=1)


def test_the_question_before_a_dear_job_shows_the_savings(server):
    with pytest.raises(rig.ExtractionStopped, match="--pack 25") as caught:
        rig.extract(rows(500), SCHEMA, model=rig.model("gpt-4o-mini", prices=rig.Prices(1000, 1)))
    assert caught.value.answered == 0 and not server.requests


@pytest.mark.parametrize("status", [429, 529])
def test_a_server_that_stays_overloaded_stops_the_job_and_fails_no_row(server, monkeypatch, status):
    for patience in ("THROTTLE_PATIENCE", "OUTAGE_PATIENCE"):
        monkeypatch.setattr(retries, patience, 0.3)
    rig.extract(rows(5), SCHEMA)
    server.answer = lambda _: Fail(status, "Overloaded")
    with pytest.raises(rig.ExtractionStopped) as caught:
        rig.extract(rows(50), SCHEMA)
    assert caught.value.frame["rig_status"].tolist() == ["ok"] * 5 + ["pending"] * 45


def test_a_slow_server_is_not_taken_for_a_dead_one(server, monkeypatch):
    monkeypatch.setattr(live, "_SILENCE_SECONDS", 0.05)
    server.answer = lambda body: Say(json.dumps(right(body)), delay=0.4)
    assert rig.extract(rows(2), SCHEMA)["n"].count() == len(server.requests) == 2


def test_a_server_that_does_one_thing_at_a_time_is_asked_once_for_each_row(monkeypatch):
    """The check that it is alive waits in line behind the rows."""
    monkeypatch.setattr(live, "_SILENCE_SECONDS", 0.02)
    thread, methods = asyncio.Lock(), []

    async def serve(request):
        methods.append(request.method)
        async with thread:
            await asyncio.sleep(0.15)
        return ANSWER

    model = rig.model("groq/m", api_key="k", transport=Scripted(serve))
    assert verbs.generate(rows(5), model) == ["ok"] * 5
    assert methods.count("POST") == 5 and "GET" in methods


@every_job
def test_hung_requests_are_given_up_asked_again_and_counted(monkeypatch, job):
    monkeypatch.setattr(timeouts, "HUNG_SECONDS", 0.5)
    books, sent = Books(), itertools.count()

    async def serve(request):
        if request.method == "POST" and next(sent) in (3, 20):
            await asyncio.Event().wait()
        return await books.transport.handle_async_request(request)

    model = rig.model(
        "groq/m",
        api_key="k",
        transport=Scripted(serve),
        prices=rig.Prices(1, 1),
        info=rig.ModelInfo(schema=True),
    )
    assert job(rows(100), model) == ["ok"] * 100 and books.requests == verbs.requests_for(job, 100)
    assert rig.cost()[["requests", "unknown"]].values.tolist() == [[books.requests + 2, 2]]


@pytest.mark.skipif(sys.platform == "win32", reason="there is no limit on open files to lower")
def test_jobs_share_the_allowance_of_open_files(server):
    server.answer = lambda body: Say(json.dumps(right(body)), delay=0.1)
    program = (
        "import resource, rig_nb as rig; resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))\n"
        "models = ['gpt-4o', 'gpt-4o-mini', 'gpt-4.1']\n"
        "ev = rig.evaluate([f'#{n}' for n in range(100)], 'n int', models=models, concurrency=100)\n"
        "assert ev.complete and not ev.summary()['failed'].any()"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
    assert len(server.requests) == 300


@pytest.fixture
def notes(tmp_path):
    """A hundred rows with a file each. Rows 60 to 98 repeat earlier ones, and the last file is missing."""
    for n in range(99):
        (tmp_path / f"{n // 60}").mkdir(exist_ok=True)
        (tmp_path / f"{n // 60}/{n % 60}.txt").write_text(f"{'word ' * 200}#{n % 60}")
    return pd.DataFrame({"file": [str(tmp_path / f"{n // 60}/{n % 60}.txt") for n in range(100)]})


def test_files_are_read_when_their_turn_comes_and_few_are_held(server, release, notes, monkeypatch):
    read, message_for = [], planning.message_for
    monkeypatch.setattr(planning, "message_for", lambda *row: read.append(row[1]) or message_for(*row))
    monkeypatch.setattr(files, "MOST_BYTES", 3000)
    job = rig.extract(notes, SCHEMA, "Read it.", attach="file", background=True)
    until(lambda: len(server.requests) == 3)
    assert len(read) == 16 + 3
    release.set()
    result = job.result()
    assert (
        result["n"].tolist() == [n % 60 for n in range(99)] + [pd.NA] and result["rig_status"][99] == "failed"
    )
    assert len(server.requests) == 60


@pytest.mark.parametrize(
    "start",
    [
        lambda frame, **options: rig.extract(frame, SCHEMA, "Look.", **options),
        lambda frame, **options: rig.generate(frame, "Look.", **options),
        lambda frame, **options: rig.evaluate(
            frame, SCHEMA, "Look.", models=["gpt-4o", "gpt-4.1"], **options
        ),
    ],
    ids=["extract", "generate", "two models"],
)
def test_the_photos_in_flight_are_bounded_for_all_jobs_together(tmp_path, server, monkeypatch, start):
    photos, chance = [tmp_path / f"{n}.png" for n in range(40)], random.Random(0)
    for photo in photos:
        Image.frombytes("L", (100, 100), chance.randbytes(10_000)).save(photo)
    monkeypatch.setattr(files, "MOST_BYTES", 30_000)
    at_once, seen = [], []

    def answer(body):
        at_once.append(body)
        seen.append(len(at_once))
        time.sleep(0.01)
        at_once.pop()
        return by_default(body)

    server.answer = answer
    start(pd.DataFrame({"photo": photos}), attach="photo", concurrency=40)
    assert set(rig.runs()["status"]) == {"ok"} and len(seen) == 40 * len(rig.runs()) and max(seen) <= 3


@pytest.mark.parametrize(("options", "requests"), [({}, 60), ({"dedupe": False}, 99)])
def test_files_read_late_share_their_keys_with_a_dry_run(server, notes, options, requests):
    for _ in range(2):
        assert rig.extract(notes, SCHEMA, "Read it.", attach="file", **options)["n"].count() == 99
    assert len(server.requests) == requests
    assert rig.extract(notes, SCHEMA, "Read it.", attach="file", dry_run=True, **options).requests == 0


def test_a_model_that_we_do_not_know_has_room_to_think(server):
    rig.extract(rows(1), SCHEMA, model=rig.model("custom/new", base_url=server.url))
    assert server.requests[0]["max_tokens"] > 8000
