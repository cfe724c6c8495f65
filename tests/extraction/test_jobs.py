import asyncio
import random
import re
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress

import httpx
import pandas as pd
import pytest
from support import verbs
from support.interrupts import until
from support.server import Fail, Say, by_default, last_text
from support.verbs import every_job

import rig_nb as rig
from rig_nb.jobs import live
from rig_nb_providers.transport import endpoint, retries

SCHEMA = "n int!"


def rows(count):
    return pd.DataFrame({"text": [f"row #{n}" for n in range(count)]})


def number(body):
    asked = [message["content"] for message in body["messages"] if message["role"] == "user"]
    return int(re.findall(r"#(\d+)", str(asked))[-1])


def right(body):
    return {"n": number(body)}


@pytest.fixture(autouse=True)
def quick(server, monkeypatch):
    server.answer = right
    monkeypatch.setattr(retries, "FIRST_DELAY", 0.002)
    rig.configure(model="gpt-4o-mini")


def test_every_row_comes_back_in_place(server):
    frame = pd.DataFrame({"text": ["#3", None, "#1", " "], "private": "p"}, index=["z", "z", "a", "b"])
    result = rig.extract(frame, SCHEMA, "Row: {text}")
    pd.testing.assert_frame_equal(result[["text", "private"]], frame)
    assert result["n"].tolist() == [3, pd.NA, 1, pd.NA]
    assert result["rig_status"].tolist() == ["ok", "empty", "ok", "empty"]
    assert sorted(server.texts) == ["Row: #1", "Row: #3"]
    assert list(rig.extract(frame.head(0), SCHEMA, "{text}").columns) == list(result.columns)


def test_equal_rows_are_asked_once_unless_the_user_opts_out(server):
    texts = ["#1", "#2", "#3"] * 30
    result = rig.extract(texts, SCHEMA, details=True)
    assert result["n"].tolist() == [1, 2, 3] * 30 and len(server.requests) == 3
    assert result["rig_cost_usd"].sum() == pytest.approx(rig.runs()["cost_usd"].iloc[-1])
    for _ in range(2):
        rig.extract(texts, SCHEMA, dedupe=False)
        assert len(server.requests) == 90


def test_the_full_run_reuses_a_samples_answers(server):
    frame = rows(30)
    sample = rig.extract(frame, SCHEMA, sample=10)
    assert sample.index.tolist() == sorted(frame.sample(10, random_state=0).index)
    plan = rig.extract(frame, SCHEMA, dry_run=True)
    assert plan.requests == 20 and plan.cost_usd > 0 and len(plan.prompts) == 3 and len(server.requests) == 10
    result = rig.extract(frame, SCHEMA, details=True)
    assert (
        len(server.requests) == 30
        and result["rig_cached"].sum() == 10
        and result["rig_latency_s"].notna().all()
    )


def test_the_constant_part_of_each_request_comes_first(server):
    examples = pd.DataFrame({"text": ["#7"], "n": [7]})
    rig.extract(rows(2), SCHEMA, "Row: {text}", examples=examples, system="Be careful.")
    first, second = (body["messages"] for body in server.requests)
    assert first[:-1] == second[:-1] and first[0]["content"].endswith("Be careful.")
    assert [re.sub(r"\s", "", message["content"]) for message in first[1:3]] == ["Row:#7", '{"n":7}']


def test_documents_are_in_each_rows_key(server):
    for document in ("One", "Two", "Two"):
        rig.extract(rows(1), SCHEMA, documents=[document])
    assert len(server.requests) == 2


def test_one_text_gives_one_object():
    assert rig.extract("just #5 {braces}", SCHEMA) == {"n": 5}


def test_a_bad_row_fails_alone_and_only_it_is_sent_again(server, capsys):
    too_long = Fail(400, "This model's maximum context length is 8 tokens.", "context_length_exceeded")
    server.answer = lambda body: (
        {3: too_long, 4: {"n": "many"}, 5: Fail(400)}.get(number(body)) or right(body)
    )
    result = rig.extract(rows(6), SCHEMA)
    assert result["rig_status"].tolist() == ["ok"] * 3 + ["failed"] * 3
    assert [error.split(":")[0] for error in result["rig_error"][3:]] == [
        "context_length",
        "invalid_answer",
        "bad_request",
    ]
    summary = capsys.readouterr().err
    assert "3 of 6 rows failed" in summary and "1 row: context_length" in summary
    server.answer, server.requests = right, []
    assert rig.extract(rows(6), SCHEMA)["n"].count() == 5 and len(server.requests) == 2
    assert "--retry" in capsys.readouterr().err
    assert (
        rig.extract(rows(6), SCHEMA, retry=True)["n"].tolist() == list(range(6)) and len(server.requests) == 3
    )


@pytest.mark.parametrize(("failure", "bad"), [(Fail(400), 90), (Fail(500), 40)])
def test_a_second_run_with_only_bad_rows_left_ends_like_the_first(server, failure, bad):
    rig.extract(rows(2), SCHEMA)
    server.answer = lambda _: failure
    assert rig.extract(rows(2 + bad), SCHEMA)["rig_status"].tolist() == ["ok"] * 2 + ["failed"] * bad


@pytest.mark.parametrize(("failure", "bad"), [(Fail(400), 70), (Fail(500), 20)])
def test_bad_rows_that_stand_together_do_not_stop_the_good_ones(server, failure, bad):
    server.answer = lambda body: failure if number(body) < bad else right(body)
    result = rig.extract(rows(100), SCHEMA, concurrency=2)
    assert result["rig_status"].tolist() == ["failed"] * bad + ["ok"] * (100 - bad)
    assert server.texts.count("row #99") == 1


def test_answers_that_are_never_valid_are_not_paid_for_on_every_row(server):
    server.answer = lambda _: {"n": "many"}
    with pytest.raises(rig.ExtractionStopped, match="No valid answer"):
        rig.extract(rows(1000), SCHEMA)
    paid = len(server.requests)
    with pytest.raises(rig.ExtractionStopped, match="No valid answer"):
        rig.extract(rows(1000), SCHEMA)
    assert len(server.requests) == paid < 300


@every_job
def test_a_hundred_paid_failures_replay_until_retry_and_unbilled_ones_are_sent_again(server, job):
    good, bad = [f"good {n}" for n in range(4)], [f"bad {n}" for n in range(100)]
    statuses = ["ok"] * 4 + ["failed"] * 101
    server.answer = by_default
    job(good, None)
    server.answer = lambda body: (
        Fail(400)
        if "turned away" in str(body)
        else Say("{", finish="content_filter" if job is verbs.generate else "stop")
    )
    assert job([*good, *bad, "turned away"], None) == statuses
    server.requests = []
    assert job([*good, *bad, "turned away"], None) == statuses
    assert [text for text in server.texts if text != "turned away"] == [] and server.requests
    server.answer, server.requests = by_default, []
    assert job([*good, *bad], None, retry=True) == ["ok"] * 104
    assert len(server.requests) == verbs.requests_for(job, 100)


@pytest.mark.parametrize("job", [verbs.extract, verbs.evaluate])
def test_a_job_in_which_no_row_validates_sends_nothing_the_second_time(server, job):
    server.answer, sent = lambda _: {"n": "many"}, []
    for _ in range(3):
        with suppress(rig.ExtractionStopped):
            assert "ok" not in job(rows(100), None)
        sent.append(len(server.requests))
    assert 150 <= sent[0] == sent[1] == sent[2] <= 300


def test_a_cap_that_proves_too_small_is_raised_for_the_rest(server):
    server.answer = lambda body: Say('{"n', finish="length") if cap(body) < 1000 else right(body)
    assert rig.extract(rows(30), SCHEMA, concurrency=1)["n"].count() == 30 and len(server.requests) == 33


def test_a_format_on_a_column_is_refused_and_a_nested_schema_is_flattened(server):
    with pytest.raises(rig.InputError, match="no format"):
        rig.extract(pd.DataFrame({"text": ["a"], "price": [1.0]}), SCHEMA, "{text} costs {price:.2f}")
    server.answer = lambda _: {"place": {"city": "Oslo", "zip": 150}, "id": 1}
    result = rig.extract(rows(1).rename_axis("id"), {"place": {"city": str, "zip": int}, "id": int})
    assert result.reset_index()[["place.city", "place.zip", "id_extracted"]].values.tolist() == [
        ["Oslo", 150, 1]
    ]


def test_a_validator_that_crashes_fails_only_its_row():
    import pydantic

    class Ratio(pydantic.BaseModel):
        n: int

        @pydantic.field_validator("n")
        @classmethod
        def invert(cls, n):
            return 6 // n

    assert rig.extract(rows(3), Ratio)["rig_status"].tolist() == ["failed", "ok", "ok"]


def test_our_output_cap_grows_but_the_users_does_not(server):
    server.answer = lambda body: Say('{"n', finish="length") if cap(body) < 1000 else right(body)
    assert rig.extract(rows(1), SCHEMA)["n"][0] == 0
    assert "max_tokens" in rig.extract(rows(1), SCHEMA, max_tokens=50)["rig_error"][0]
    assert [cap(body) for body in server.requests] == [320, 1280, 50]


def cap(body):
    return body.get("max_tokens") or body["max_completion_tokens"]


def test_an_empty_quota_stops_the_job_and_a_second_run_resumes_it(server):
    quota = Fail(429, "You exceeded your current quota.", "insufficient_quota")
    server.answer = lambda body: right(body) if number(body) < 4 else quota
    with pytest.raises(rig.ExtractionStopped, match="quota") as caught:
        rig.extract(rows(500), SCHEMA)
    assert caught.value.frame["rig_status"].tolist() == ["ok"] * 4 + ["pending"] * 496
    assert len(server.requests) < 50
    server.answer, server.requests = right, []
    assert rig.extract(rows(500), SCHEMA)["n"].tolist() == list(range(500)) and len(server.requests) == 496


@pytest.mark.parametrize(
    "failure", [Fail(401), Fail(404, "No such model", "model_not_found"), Fail(400), Fail(500)]
)
def test_what_fails_every_row_stops_the_job_early(server, failure):
    server.answer = lambda _: failure
    with pytest.raises(rig.ExtractionStopped) as caught:
        rig.extract(rows(1000), SCHEMA)
    assert len(caught.value.frame) == 1000 and len(server.requests) < 200


@pytest.mark.parametrize("listens", [False, True])
def test_a_dead_endpoint_stops_the_job(monkeypatch, listens):
    monkeypatch.setattr(live, "_SILENCE_SECONDS", 0.2)
    monkeypatch.setattr(endpoint, "_PROBE_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listens:
            silent.listen(100)
        model = rig.model("custom/m", base_url=f"http://127.0.0.1:{silent.getsockname()[1]}/v1")
        with pytest.raises(rig.ExtractionStopped) as caught:
            rig.extract(rows(3), SCHEMA, model=model)
    assert "ok" not in set(caught.value.frame["rig_status"])


def test_faults_lose_no_row(server):
    dice = random.Random(0)
    faults = [Fail(500), Fail(503), Say('{"n": ')]
    server.answer = lambda body: dice.choice(faults) if dice.random() < 0.05 else right(body)
    assert rig.extract(rows(1000), SCHEMA)["n"].tolist() == list(range(1000))


class Limited:
    """A transport that admits so many requests at once."""

    def __init__(self, most, usage=(20, 5), gathers=0):
        self.most, self.usage, self.gathers = most, usage, gathers
        self.now = self.peak = self.throttled = self.served = 0

    async def handle_async_request(self, request):
        if self.now >= self.most:
            self.throttled += 1
            return httpx.Response(
                429, headers={"retry-after-ms": "50"}, json={"error": {"message": "Slow down"}}
            )
        self.now += 1
        self.peak = max(self.peak, self.now)
        await asyncio.sleep(0.01)
        while self.peak < self.gathers:
            await asyncio.sleep(0.01)
        self.now -= 1
        self.served += 1
        usage = dict(zip(("prompt_tokens", "completion_tokens"), self.usage, strict=True))
        choice = {"message": {"content": '{"n": 1}'}, "finish_reason": "stop"}
        return httpx.Response(200, json={"choices": [choice], "usage": usage})

    def model(self, **options):
        return rig.model("custom/m", base_url="https://models.example/v1", transport=self, **options)


def test_throttling_fails_no_row_and_teaches_the_pace():
    limited = Limited(3)
    assert set(rig.extract(rows(300), SCHEMA, model=limited.model())["rig_status"]) == {"ok"}
    assert limited.served == 300 and limited.throttled < 100


@every_job
@pytest.mark.parametrize("status", [429, 529])
def test_a_spell_of_refusals_with_no_headers_fails_no_row(server, job, status):
    chance, answered = random.Random(0), []

    def answer(body):
        if 5 < len(server.requests) < 50 and chance.random() < 0.9:
            return Fail(status, "Not now")
        answered.append(last_text(body))
        return by_default(body)

    server.answer = answer
    assert job(rows(100), None) == ["ok"] * 100
    assert len(answered) == len(set(answered)) == verbs.requests_for(job, 100)
    assert rig.cost()["unbilled"].sum() == len(server.requests) - len(answered) > 10


def test_a_used_up_limit_holds_up_no_job_on_another_model_or_key(server):
    used_up = Fail(429, "Slow down", headers={"retry-after": 100})
    server.script, server.answer = [used_up], by_default
    waiting = rig.generate(["first"], model="gpt-4o", background=True)
    until(lambda: rig.cost()["unbilled"].sum())
    for model in ("gpt-4o-mini", rig.model("gpt-4o", api_key="another-key-12345")):
        assert verbs.background(["other"], model) == ["ok"]
    assert not waiting.done and server.texts == ["first", "other", "other"]
    waiting.stop()
    waiting.result()


@pytest.mark.parametrize("concurrency", [2, 100])
def test_a_job_starts_at_the_users_ceiling_and_keeps_under_it(concurrency):
    limited = Limited(1000, gathers=concurrency)
    rig.extract(rows(100), SCHEMA, model=limited.model(), concurrency=concurrency)
    assert limited.peak == concurrency


@pytest.mark.parametrize("ceiling", [{"rpm": 1}, {"tpm": 10}])
def test_a_rate_ceiling_holds_requests_back(server, ceiling):
    job = rig.extract(rows(20), SCHEMA, background=True, **ceiling)
    while "ok" not in set(job.frame["rig_status"]):
        time.sleep(0.02)
    job.stop()
    assert job.result()["rig_status"].value_counts().to_dict()["pending"] == 19 and len(server.requests) == 1


@pytest.mark.parametrize("concurrency", [1, 8, 256])
def test_spend_never_passes_a_budget_and_most_of_it_is_used(concurrency):
    limited = Limited(1000, usage=(60, 300))
    model = limited.model(prices=rig.Prices(10, 100))
    with pytest.raises(rig.ExtractionStopped, match="budget") as caught:
        rig.extract(rows(500), SCHEMA, model=model, budget=1, concurrency=concurrency)
    spent = limited.served * (60 * 10 + 300 * 100) / 1e6
    assert 0.8 <= spent <= 1 and rig.runs()["cost_usd"].iloc[-1] == pytest.approx(spent)
    assert (caught.value.frame["rig_status"] == "ok").sum() == limited.served


def test_a_budget_and_throttling_do_not_wait_for_each_other():
    limited = Limited(1, usage=(60, 1))
    result = rig.extract(rows(40), SCHEMA, model=limited.model(prices=rig.Prices(0, 100)), budget=0.07)
    assert limited.throttled and set(result["rig_status"]) == {"ok"}


def test_a_row_too_dear_for_the_budget_holds_up_no_other():
    with pytest.raises(rig.ExtractionStopped, match="budget") as caught:
        rig.extract(["#0" + " word" * 50_000, "#1", "#2"], SCHEMA, budget=0.01, concurrency=1)
    assert caught.value.frame["rig_status"].tolist() == ["pending", "ok", "ok"]


def test_requests_in_flight_cannot_carry_a_job_far_past_the_default_limit():
    limited = Limited(1000, usage=(10, 320))
    with pytest.raises(rig.ExtractionStopped, match="--budget"):
        rig.extract(rows(250), SCHEMA, model=limited.model(prices=rig.Prices(1, 1000)), concurrency=250)
    assert 25 <= limited.served <= 10 / 0.32


async def test_prompts_at_the_same_time_share_an_agents_budget(server):
    agent = rig.Agent(budget=0.002)
    assert len(await asyncio.gather(*(agent.aprompt(f"#{n}") for n in range(6)))) == 6


def test_a_budget_needs_a_price_and_cannot_be_escaped(server):
    with pytest.raises(rig.InputError, match="needs a price"):
        rig.extract(rows(1), SCHEMA, model=Limited(1).model(), budget=1)
    with pytest.raises(rig.InputError, match="escape the budget"):
        rig.prompt("#1", budget=1, params={"n": 50})
    rig.compare("#1", models=["gpt-4o", "gpt-4o"], budget=0.02)
    assert len(server.requests) == 2 and sum(map(cap, server.requests)) * 10 / 1e6 < 0.02


@pytest.mark.parametrize(
    ("options", "usage", "most_sent"),
    [
        ({"prices": rig.Prices(1e4, 1e4)}, (1, 1), 0),
        ({"prices": rig.Prices(1, 1)}, (400_000, 1), 25),
        ({}, (200_000, 1), 25),
    ],
)
def test_without_a_budget_and_with_no_one_to_ask_a_dear_job_stops(options, usage, most_sent):
    limited = Limited(1000, usage)
    with pytest.raises(rig.ExtractionStopped, match="--budget"):
        rig.extract(rows(200), SCHEMA, model=limited.model(**options))
    assert limited.served <= most_sent


def test_a_missing_attachment_fails_only_its_row(server, tmp_path):
    (note := tmp_path / "note.txt").write_text("it is #8")
    frame = pd.DataFrame({"file": [str(note), str(tmp_path / "gone.txt"), None]})
    result = rig.extract(frame, SCHEMA, "Read the file.", attach="file")
    assert result["rig_status"].tolist() == ["ok", "failed", "empty"] and result["n"][0] == 8
    assert (
        rig.extract(frame, SCHEMA, "Read the file.", attach="file")["n"][0] == 8 and len(server.requests) == 1
    )
    note.write_text("it is #9")
    assert rig.extract(frame, SCHEMA, "Read the file.", attach="file")["n"][0] == 9


def test_a_value_without_evidence_is_asked_again_then_left_missing(server):
    server.answer = lambda body: {"a": "x", "b": "y", "evidence": {"a": "ROW", "b": "made up"}}
    for _ in range(2):
        result = rig.extract(rows(1), "a, b", evidence=True)
        assert result[["a", "a_evidence", "b"]].iloc[0].tolist() == ["x", "row", pd.NA]
        assert "b" in result["rig_error"][0] and len(server.requests) == 3


def test_words_copied_from_the_row_are_their_own_evidence(server):
    server.answer = lambda body: {"name": "perez", "evidence": {"name": None}}
    result = rig.extract(["A table for Perez."], "name", evidence=True)
    assert result[["name", "name_evidence"]].iloc[0].tolist() == ["perez", "Perez"]
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("kind", "value", "quote"),
    [("str", "Lopez", None), ("str", "Perez", "Mr Perez"), ("int", 4, None), ("good|bad", "good", "")],
)
def test_other_values_still_need_a_quote(server, kind, value, quote):
    server.answer = lambda body: {"a": value, "evidence": {"a": quote}}
    result = rig.extract(["Perez says that 4 is no good."], f"a {kind}", evidence=True)
    assert result["a"].isna().all() and "Quote not found" in result["rig_error"][0]


def test_many_repeats_a_row_for_each_record(server):
    server.answer = lambda body: {"records": [{"n": n} for n in range(number(body))]}
    result = rig.extract(rows(3), SCHEMA, many=True, prefix="x_")
    assert result.index.tolist() == [0, 1, 2, 2] and result["x_n"].tolist() == [pd.NA, 0, 0, 1]


def test_with_many_an_example_shows_all_its_records_once(server):
    server.answer = lambda body: {"records": []}
    rig.extract(rows(1), SCHEMA, many=True, examples=pd.DataFrame({"text": ["1 and 2"] * 2, "n": [1, 2]}))
    assert [m["content"] for m in server.requests[0]["messages"][1:-1]] == [
        "1 and 2",
        '{"records": [{"n": 1}, {"n": 2}]}',
    ]


def test_tools_run_for_each_row_and_the_rows_still_replay(server):
    seen = []

    def double(n: int):
        seen.append(n)
        return 2 * n

    def answer(body):
        if body["messages"][-1]["role"] == "tool":
            return {"n": int(last_text(body))}
        return Say(calls=[("double", {"n": number(body)})])

    server.answer = answer
    for _ in range(2):
        assert rig.extract(rows(3), SCHEMA, tools=[double])["n"].tolist() == [0, 2, 4]
    assert len(seen) == len(server.requests) == 6


def test_rows_that_a_fallback_answered_are_reported_and_replay(server, capsys):
    server.answer = lambda body: (
        Say(finish="content_filter") if body["model"] == "gpt-4o-mini" else right(body)
    )
    for _ in range(2):
        assert rig.extract(rows(2), SCHEMA, fallback="gpt-4o")["n"].tolist() == [0, 1]
        assert "fallback answered 2 rows" in capsys.readouterr().err and len(server.requests) == 4


def test_the_same_job_twice_at_once_pays_once(server):
    server.answer = lambda body: Say(f'{{"n": {number(body)}}}', delay=0.02)
    background = rig.extract(rows(60), SCHEMA, background=True, concurrency=2)
    result = rig.extract(rows(60), SCHEMA)
    assert result["n"].tolist() == background.result()["n"].tolist() == list(range(60))
    assert len(server.requests) == 60


def test_cache_only_gives_what_is_stored(server):
    rig.extract(rows(2), SCHEMA)
    rig.configure(cache="only")
    with pytest.raises(rig.ExtractionStopped, match="3 rows have no stored answer") as caught:
        rig.extract(rows(5), SCHEMA)
    assert caught.value.frame["n"].count() == len(server.requests) == 2


async def test_a_cancelled_job_keeps_what_it_had(server):
    release = threading.Event()
    server.answer = lambda body: (number(body) < 5 or release.wait(30)) and right(body)
    task = asyncio.create_task(rig.aextract(rows(9), SCHEMA, concurrency=1))
    while len(server.requests) < 6:
        await asyncio.sleep(0.01)
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)
    release.set()
    assert (await rig.aextract(rows(9), SCHEMA))["n"].tolist() == list(range(9)) and len(server.requests) == 9


def test_after_a_kill_only_what_was_missing_or_in_flight_is_sent(server):
    release = threading.Event()
    server.answer = lambda body: (number(body) < 50 or release.wait(60)) and right(body)
    program = f"import rig_nb as rig; rig.extract([f'row #{{n}}' for n in range(80)], {SCHEMA!r}, model='gpt-4o-mini')"
    with subprocess.Popen([sys.executable, "-c", program]) as process:
        while rig.cache.info().answers < 50 or rig.cost()["requests"].sum() < 50:
            assert process.poll() is None
            time.sleep(0.05)
        process.kill()
    release.set()
    for expected in (30, 0):
        server.requests = []
        assert (
            rig.extract(rows(80), SCHEMA)["n"].tolist() == list(range(80))
            and len(server.requests) == expected
        )


def test_an_error_that_nobody_foresaw_is_raised_and_logged_as_itself(server, monkeypatch):
    async def broken(*_):
        raise OSError("The disk is on fire.")

    monkeypatch.setattr("rig_nb.jobs.single.Single.run", broken)
    with pytest.raises(OSError, match="on fire"):
        rig.extract(rows(2), SCHEMA)
    assert rig.runs()["error"].tolist() == ["The disk is on fire."]
