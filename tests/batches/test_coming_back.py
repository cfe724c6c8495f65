"""Batches outlive the job, and the process, that sent them."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from support.batch_rows import CREATE, MODELS, billed_rows, extract, right, rows_in
from support.batches import USAGE

import rig_nb as rig
from rig_nb.api.batches import abatches, batches
from rig_nb.jobs import batch_life

every_provider = pytest.mark.parametrize("model", MODELS)
SCRIPT = """
from support.batch_rows import extract
from rig_nb.jobs import batch_queue
batch_queue.FIRST_POLL = batch_queue.LAST_POLL = 0.02
print(extract({}, {!r})["number"].tolist())
"""


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def polls(provider):
    return sum(call.startswith("GET") and call[-1].isdigit() for call in provider.calls)


def leave_running(provider, rows, model="gpt-4o", **options):
    """Start a job, and stop it once it is waiting for its batch."""
    provider.hold, before = True, polls(provider)
    job = extract(rows, model, background=True, **options)
    until(lambda: polls(provider) > before)
    job.stop()
    until(lambda: job.done)
    provider.hold = False


@pytest.fixture
def start_script():
    started = []

    def start(rows, model):
        path = os.pathsep.join([str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH", "")])
        command, env = [sys.executable, "-c", SCRIPT.format(rows, model)], os.environ | {"PYTHONPATH": path}
        started.append(subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()
        process.stdout.close()


@every_provider
def test_a_stopped_job_leaves_its_batch_running_and_a_later_one_collects_it(provider, model):
    leave_running(provider, 3, model)
    assert rig.cost()["requests"].sum() == 3 and rig.cost()["cost_usd"].isna().all()
    assert extract(3, model, dry_run=True).cost_usd == 0
    assert extract(5, model)["number"].tolist() == [0, 1, 2, 3, 4]
    assert (provider.sizes, provider.kept) == ([3, 2], [])
    assert rig.cost()["cost_usd"].sum() == pytest.approx(rig.model(model).info.cost(USAGE) * 5 / 2)


def test_the_summary_never_shows_a_running_batch_as_free(provider, capsys):
    leave_running(provider, 3, show=True)
    assert "$0 " not in (stopped := "".join(capsys.readouterr())) and "Run this again" in stopped
    extract(3, show=True)
    assert "$0.005" in "".join(capsys.readouterr())


def test_packs_are_collected_whatever_their_rows_neighbours_are_now(provider):
    leave_running(provider, 20, pack=10)
    rows = [25, *range(19, 2, -1), 24]
    assert extract(rows, pack=4)["number"].tolist() == rows
    assert billed_rows(provider) == [*range(20), 24, 25]


def test_the_rest_of_a_pack_is_kept_for_a_job_that_wants_it(provider):
    leave_running(provider, 10, pack=10)
    extract(4, pack=10)
    assert extract(10, pack=10)["number"].tolist() == list(range(10)) and provider.sizes == [1]


def test_an_expired_pack_is_not_sent_again_with_some_of_its_rows_blank(provider):
    leave_running(provider, 10, pack=10)
    provider.end(*provider.batches.values(), "expired", first=0)
    assert extract(4, pack=10)["number"].tolist() == [0, 1, 2, 3]
    assert billed_rows(provider) == [0, 1, 2, 3] and '\\"\\"' not in json.dumps(provider.billed)


def test_a_job_that_was_stopped_in_its_second_round_buys_neither_round_again(provider):
    def invalid_at_first(body):
        provider.hold = True
        return right(body) if len(body["messages"]) > 2 or rows_in(body)[0] else "No JSON."

    provider.answer = invalid_at_first
    job = extract(2, background=True)
    until(lambda: len(provider.sizes) == 2 and provider.calls[-1].startswith("GET"))
    job.stop()
    until(lambda: job.done)
    provider.hold = False
    assert extract(2)["number"].tolist() == [0, 1] and provider.sizes == [2, 1]


def test_a_live_job_does_not_buy_the_rows_that_are_in_a_batch(provider):
    leave_running(provider, 3)
    assert extract(5, batch=False)["number"].tolist() == [0, 1, 2, 3, 4]
    assert billed_rows(provider) == [0, 1, 2, 3, 4] and len(provider.live) == 2


def test_a_live_job_sends_what_the_batch_left_unanswered(provider):
    leave_running(provider, 3)
    provider.end(*provider.batches.values(), "expired", first=1)
    assert extract(3, batch=False)["number"].tolist() == [0, 1, 2]
    assert (provider.sizes, len(provider.live)) == ([3], 2)


def test_a_running_batch_holds_its_share_of_a_new_jobs_budget(provider):
    leave_running(provider, 10)
    with pytest.raises(rig.ExtractionStopped, match="budget") as caught:
        extract(12, budget=0.001)
    assert provider.sizes == [10] and caught.value.frame["number"].notna().sum() == 10


@every_provider
def test_cancelling_keeps_what_was_answered_and_frees_the_rest(provider, model):
    leave_running(provider, 3, model)
    provider.hold = True
    (name,) = batches()["name"]
    assert batches(cancel=name)["state"].tolist() == ["cancelled"] and provider.kept == []
    assert rig.cost()["requests"].sum() == 1
    provider.hold = False
    assert extract(3, model)["number"].tolist() == [0, 1, 2]
    assert provider.sizes == [3, 3 if "gemini" in model else 2]
    assert rig.cost()["cost_usd"].isna().any() == ("gemini" in model)  # billed, and never shown


def test_a_job_stops_when_its_batch_is_cancelled(provider):
    provider.hold = True
    job = extract(3, background=True)
    until(lambda: polls(provider))
    batches(cancel="all")
    until(lambda: job.done)
    assert "cancelled" in str(job.error) and provider.sizes == [3]


async def test_listing_collects_an_ended_batch_for_its_job(provider):
    leave_running(provider, 2)
    listed = await abatches()
    assert listed["state"].tolist() == ["completed"] and listed["cost_usd"].sum() > 0 and provider.kept == []
    assert extract(2)["number"].tolist() == [0, 1] and provider.sizes == [2]
    with pytest.raises(rig.InputError, match="Did you mean"):
        batches(cancel=listed["name"][0][:-1])


def test_a_batch_that_the_key_cannot_see_is_not_bought_again_until_it_is_given_up(provider):
    leave_running(provider, 2)
    provider.batches["batch_2"].deleted = True
    with pytest.raises(rig.ExtractionStopped, match="does not show the batch"):
        extract(2)
    assert batches(cancel="batch_2")["state"].tolist() == ["abandoned"]
    assert extract(2)["number"].tolist() == [0, 1] and rig.cost()["cost_usd"].isna().all()


def test_a_stored_key_is_not_sent_to_a_models_own_url(provider):
    model = rig.model("gpt-4o", base_url=f"{provider.url}/openai/v1", api_key="a-key-of-its-own-1")
    leave_running(provider, 2, model)
    batch_life.models_used.clear()
    calls = len(provider.calls)
    assert "model=" in batches()["error"][0] and len(provider.calls) == calls
    assert batches(model=model)["state"].tolist() == ["completed"]


@pytest.mark.parametrize(
    ("model", "moment"),
    [
        *((model, CREATE) for model in MODELS),
        ("gpt-4o", "POST /v1/files"),
        ("gpt-4o", "content$"),
        ("gpt-4o", "DELETE"),
    ],
)
def test_a_kill_at_any_moment_buys_nothing_twice(provider, start_script, model, moment):
    provider.faults.append((moment, lambda: (process.kill(), process.wait())))
    process = start_script(3, model)
    assert process.wait() != 0
    assert extract(3, model)["number"].tolist() == [0, 1, 2]
    assert (provider.sizes, provider.kept) == ([3], [])
    assert rig.cost()["requests"].sum() == 3 and rig.cost()["cost_usd"].notna().all()


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_an_interrupted_script_exits_and_leaves_its_batch(provider, start_script):
    provider.hold = True
    process = start_script(3, "gpt-4o")
    until(lambda: polls(provider))
    process.send_signal(signal.SIGINT)
    process.wait()
    assert batches()["state"].tolist() == ["running"]


def test_two_processes_share_one_batch_even_while_it_is_being_sent(provider, start_script, monkeypatch):
    monkeypatch.setattr(batch_life, "GRACE_SECONDS", 120)
    uploading, go_on = threading.Event(), threading.Event()
    provider.faults.append(("POST /v1/files", lambda: (uploading.set(), go_on.wait(120))))
    process = start_script(4, "gpt-4o")
    assert uploading.wait(120)
    job = extract(6, background=True)
    until(lambda: provider.sizes == [2])
    go_on.set()
    assert job.result()["number"].tolist() == [0, 1, 2, 3, 4, 5]
    assert process.communicate()[0].strip() == "[0, 1, 2, 3]"
    assert billed_rows(provider) == [0, 1, 2, 3, 4, 5] and rig.cost()["requests"].sum() == 6
