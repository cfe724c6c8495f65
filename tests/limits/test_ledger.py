import copy
import json
import pickle
import random
import signal
import subprocess
import sys
import threading
import time
from contextlib import nullcontext

import pandas as pd
import pypdfium2
import pytest
from support import verbs
from support.books import PRICES, Books
from support.endpoints import ANSWER, Scripted
from support.interrupts import interrupted_when, landed, until
from support.server import Say, by_default, last_text
from support.verbs import every_job

import rig_nb as rig
from rig_nb.runtime import cell
from rig_nb_providers.transport import retries


@pytest.fixture
def books(monkeypatch):
    monkeypatch.setattr(retries, "FIRST_DELAY", 0.001)
    books = Books()
    yield books
    books.hold.set()
    landed()


def rows(count):
    return [f"row {number} " + "word " * 200 for number in range(count)]


def embed(rows, model, budget, **_):
    return rig.embed(rows, model=model, budget=budget)


def compare(rows, model, **options):
    runs = rig.compare(rows, [model], **options)
    raise next(run.error for run in runs if isinstance(run.error, rig.BudgetExceeded))


def agent(rows, model, **options):
    return list(map(rig.Agent(model, **options).prompt, rows))


@pytest.mark.parametrize("ask", [*verbs.JOBS, embed, compare, agent])
@pytest.mark.parametrize("fault", ["drop", 502])
def test_a_budget_holds_when_work_is_billed_and_then_lost(books, fault, ask):
    chance = random.Random(0)
    books.fault = lambda _: fault if chance.random() < 0.3 else None
    with pytest.raises((rig.ExtractionStopped, rig.BudgetExceeded), match="budget"):
        ask(rows(200), books.model("any"), max_tokens=16, budget=1)
    spent = rig.cost().iloc[0]
    assert 0 < spent["known_cost_usd"] < books.billed <= 1
    assert spent["requests"] == books.requests and spent["unknown"] == books.requests - books.answered


@pytest.mark.parametrize("work", ["themes", "judge", "fallback"])
def test_a_budget_holds_over_several_steps_or_models_when_work_is_lost(books, work):
    chance, texts = random.Random(0), rows(200)
    books.fault = lambda _: chance.choice(["drop", 502]) if chance.random() < 0.3 else None
    asked, other = {"budget": 6, "max_tokens": 16}, books.model("other")
    with pytest.raises(rig.ExtractionStopped, match="budget"):
        if work == "themes":
            rig.themes(texts, "the subject", model=books.model(), **asked)
        elif work == "judge":
            judge = {"polite": "It is polite."}
            rig.evaluate(texts[:50], None, models=[books.model()], judge=judge, judge_model=other, **asked)
        else:
            rig.extract(texts, "n int", model=books.model(max_retries=0), fallback=other, **asked)
    spent = rig.cost()
    assert 0 < books.billed <= 6 and spent["requests"].sum() == books.requests
    assert len(spent) == (1 if work == "themes" else 2)


def test_every_count_of_requests_is_the_servers(books, next_cell):
    faults = iter([429, None, 502, None, 429, 429, 429, None, 429])
    books.fault = lambda _: next(faults, None)
    model = books.model(max_retries=1)
    assert rig.prompt("Turned away once", model).cost_usd > 0
    assert rig.prompt("Perhaps billed once", model).cost_usd is None
    with pytest.raises(rig.ProviderError):
        rig.prompt("Never answered", model)
    rig.extract(rows(5), "n int", model=model)
    next_cell()
    assert rig.prompt("Turned away once", model).cached
    counts = [table["requests"].sum() for table in (rig.cost(), rig.runs(), rig.runs("turn"))]
    assert counts == [books.requests] * 3
    assert rig.cost()[["unbilled", "unknown"]].values.tolist() == [[5, 1]]
    assert rig.runs()["cost_usd"].isna().tolist() == [False, True, False, False, False]
    assert rig.runs()[["requests", "cached"]].values.tolist()[-1] == [0, True]


@every_job
def test_a_job_counts_every_attempt_and_its_replay_counts_none(books, job):
    faults = iter([429, 502, None, "drop"])
    books.fault = lambda _: next(faults, None)
    for _ in range(2):
        assert job(rows(8), books.model()) == ["ok"] * 8
    assert books.requests == verbs.requests_for(job, 8) + 3
    assert rig.runs()["requests"].tolist() == [books.requests, 0]
    assert rig.cost()["requests"].sum() == rig.runs("turn")["requests"].sum() == books.requests


def test_a_request_that_reached_nobody_is_not_counted(monkeypatch):
    model = rig.model("custom/m", base_url="http://127.0.0.1:9/v1", prices=PRICES, max_retries=0)
    with pytest.raises(rig.ProviderError) as caught:
        rig.prompt("Hi", model)
    assert caught.value.run.cost_usd == 0 and rig.cost().empty


def test_stopping_before_the_first_token_has_an_unknown_cost(books):
    books.hold.clear()
    with interrupted_when(lambda: books.waiting) as caught:
        rig.prompt("Hi", books.model(), show=True)
    assert (
        caught[0].run.cost_usd is None and "cost unknown" in caught[0].run._repr_mimebundle_()["text/plain"]
    )
    assert rig.cost()[["requests", "unknown"]].values.tolist() == [[1, 1]]


@pytest.mark.parametrize(
    "verb", [rig.generate, lambda rows, **options: rig.extract(rows, "n int", **options)]
)
def test_rows_that_time_out_are_counted_and_leave_the_total_unknown(server, capsys, verb):
    release = threading.Event()
    server.answer = lambda body: (last_text(body) == "a" or release.wait(60)) and by_default(body)
    try:
        frame = verb(list("abcd"), model=rig.model("gpt-4o", timeout=1, max_retries=0), show=True)
    finally:
        release.set()
    assert frame["rig_status"].tolist() == ["ok", "failed", "failed", "failed"]
    spent = rig.cost()
    assert spent[["requests", "unknown"]].values.tolist() == [[4, 3]] and spent["known_cost_usd"][0] > 0
    assert spent["cost_usd"].isna().all() and rig.runs()["cost_usd"].isna().all()
    assert "unknown" in "".join(capsys.readouterr())


@pytest.mark.parametrize(
    ("ask", "requests"),
    [
        (lambda model: rig.prompt("Hi", model), 1),
        (lambda model: rig.compare("Hi", [model], repeat=5, max_tokens=16), 5),
        (lambda model: rig.embed(["a", "b"], model=model), 1),
        (lambda model: rig.extract(rows(12), "n int", model=model), 12),
        (lambda model: verbs.extract(rows(512), model, concurrency=512, budget=1000), 512),
        (lambda model: verbs.packed(rows(12), model), 3),
        (lambda model: verbs.generate(rows(12), model, max_tokens=16), 12),
        (lambda model: verbs.evaluate(rows(12), model), 12),
    ],
    ids=["prompt", "compare", "embed", "extract", "512 rows", "packed", "generate", "evaluate"],
)
def test_answers_in_flight_land_after_an_interrupt_and_a_second_run_waits_for_them(books, ask, requests):
    model = books.model("any")
    books.hold.clear()
    with interrupted_when(lambda: books.waiting == requests) as caught:
        ask(model)
    assert caught and books.waiting == requests and rig.runs()["cost_usd"].isna().all()
    threading.Timer(0.2, books.hold.set).start()
    ask(model)
    landed()
    assert books.requests == requests
    assert rig.cost()["cost_usd"].sum() == rig.runs()["cost_usd"].sum() == pytest.approx(books.billed)


SCRIPT = "import rig_nb as rig\nrig.prompt('Hi', 'gpt-4o')"


@pytest.mark.parametrize("interrupts", [1, 2])
def test_a_script_waits_for_its_answers_until_a_second_interrupt(server, interrupts):
    release = threading.Event()
    server.answer = lambda _: release.wait(60) and "Late"
    script = subprocess.Popen([sys.executable, "-c", SCRIPT], stderr=subprocess.PIPE, text=True)
    until(lambda: server.requests)
    script.send_signal(signal.SIGINT)
    assert any("Waiting for answers" in line for line in script.stderr)
    script.send_signal(signal.SIGINT) if interrupts == 2 else release.set()
    script.communicate()
    release.set()
    assert (rig.cache.info().answers, rig.cost()["unknown"].sum()) == ((1, 0) if interrupts == 1 else (0, 1))


class Own(rig.Model):
    provider, name, identity = "own", "model", None
    info = rig.ModelInfo(prices=rig.Prices(1000, 1000))

    def __init__(self):
        self.times = []

    async def complete(self, request, how=None):
        self.times.append(time.monotonic())
        return rig.CompletionResponse((rig.Text('{"n": 1}'),), usage=rig.Usage(20, 10))


def test_limits_hold_for_a_model_of_the_users_own():
    with pytest.raises(rig.ExtractionStopped):
        rig.extract(list(map(str, range(200))), "n int", model=(model := Own()), max_tokens=10, budget=1)
    assert 0 < len(model.times) * 0.03 == pytest.approx(rig.cost()["cost_usd"].sum())
    assert rig.cost()["cost_usd"].sum() <= 1
    rig.extract(list("abcd"), "n int", model=(model := Own()), rpm=600)
    assert model.times[-1] - model.times[0] > 0.25


@every_job
def test_a_budget_holds_for_every_job_on_a_model_of_the_users_own(job):
    with pytest.raises(rig.ExtractionStopped, match="budget"):
        job(list(map(str, range(200))), model := Own(), max_tokens=10, budget=3)
    assert 0 < len(model.times) * 0.03 <= 3


def test_a_rate_ceiling_holds_back_a_model_of_the_users_own():
    job = rig.generate(
        list("abcd"), model=(model := Own()), max_tokens=10, budget=0.5, rpm=1, background=True
    )
    until(lambda: "ok" in set(job.frame["rig_status"]))
    job.stop()
    assert job.result()["rig_status"].tolist() == ["ok"] + ["pending"] * 3 and len(model.times) == 1


@pytest.mark.parametrize(
    ("reply", "usage", "cost"),
    [
        ({}, {}, 0.003),
        ({"service_tier": "flex"}, {}, 0.0015),
        ({"service_tier": "priority"}, {}, 0.006),
        ({}, {"prompt_tokens_details": {"audio_tokens": 500}}, 0.0085),
        ({}, {"completion_tokens_details": {"audio_tokens": 500}}, 0.014),
        ({}, {"completion_tokens_details": {"image_tokens": 500}}, 0.017),
        ({}, {"cost": 0.25}, 0.25),
    ],
    ids=["plain", "flex", "priority", "audio in", "audio out", "image out", "stated"],
)
@pytest.mark.parametrize("ask", [rig.prompt, lambda text, model: rig.generate([text], model=model)])
def test_the_ledger_has_what_the_reply_says_was_billed(ask, reply, usage, cost):
    prices = rig.Prices(1, 2, input_audio=12, output_audio=24, output_image=30)
    server = Scripted(ANSWER | reply | {"usage": {"prompt_tokens": 1000, "completion_tokens": 1000} | usage})
    ask("Hi", rig.model("openrouter/lab/m", api_key="k", transport=server, prices=prices))
    assert rig.cost()["cost_usd"].tolist() == rig.runs()["cost_usd"].tolist() == [pytest.approx(cost)]


def test_a_budget_holds_when_every_answer_is_billed_at_priority():
    usage = {"prompt_tokens": 1, "completion_tokens": 100}
    server = Scripted(ANSWER | {"service_tier": "priority", "usage": usage})
    model = rig.model("openrouter/lab/m", api_key="k", transport=server, prices=rig.Prices(0, 1000))
    with pytest.raises(rig.ExtractionStopped, match="budget"):
        verbs.generate(rows(20), model, max_tokens=100, params={"service_tier": "priority"}, budget=1.1)
    assert len(server.requests) == 5 and rig.cost()["cost_usd"].sum() == pytest.approx(1)


def test_the_default_limit_covers_a_scripts_loop(books):
    with pytest.raises(rig.BudgetExceeded, match="Set a budget"):
        for number in range(100):
            rig.prompt(f"{number} " + "word " * 4000, books.model())
    assert 9 < books.billed <= 10


@pytest.mark.parametrize("ask", [verbs.extract, verbs.generate, verbs.evaluate, embed])
def test_the_default_limit_covers_a_scripts_loop_of_small_jobs(books, ask):
    with pytest.raises((rig.BudgetExceeded, rig.ExtractionStopped), match="Set a budget"):
        for number in range(100):
            ask([f"{number} " + "word " * 4000], books.model("any"), budget=None, max_tokens=16)
    assert 9 < books.billed <= 10


@pytest.mark.parametrize("job", [verbs.extract, verbs.packed, verbs.generate, verbs.evaluate])
@pytest.mark.parametrize("agreed", [True, False])
def test_the_question_in_mid_job_is_asked_once_and_names_the_whole_cost(server, monkeypatch, job, agreed):
    asked, requests = [], verbs.requests_for(job, 100)
    monkeypatch.setattr(cell, "confirm", lambda question: asked.append(question) or agreed)

    def answer(body):
        said = by_default(body)
        return Say(said if isinstance(said, str) else json.dumps(said), usage=(32_000_000 // requests, 0))

    server.answer, texts = answer, list(map(str, range(100)))
    with nullcontext() if agreed else pytest.raises(rig.ExtractionStopped):
        job(texts, rig.model("gpt-4o-mini", prices=rig.Prices(1, 1)), concurrency=1)
    assert len(asked) == 1 and "about $32.00" in asked[0]
    assert len(server.requests) == (requests if agreed else requests * 10 // 32)


def test_a_configured_budget_covers_every_verb_and_what_was_spent_before(books):
    model = books.model("any")
    rig.prompt(rows(1)[0], model)
    rig.configure(budget=0.5)
    rig.embed(["some words"], model=model)
    with pytest.raises(rig.ExtractionStopped, match="configure"):
        rig.extract(rows(50), "n int", model=model, max_tokens=16, budget=100)
    with pytest.raises(rig.BudgetExceeded):
        rig.prompt(rows(2)[1] * 2, model)
    assert 0.3 < books.billed <= 0.5
    rig.configure(budget=None)
    assert rig.prompt(rows(2)[1] * 2, model).status == "ok"


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_worker_processes_share_a_configured_budget(server, tmp_path, monkeypatch, start):
    monkeypatch.setenv("RIG_NB_BUDGET", "$0.50")
    server.answer = lambda _: Say("Yes", usage=(10, 20))
    (script := tmp_path / "pool.py").write_text(f"""
import multiprocessing
import rig_nb as rig
def ask(n):
    try:
        rig.prompt(str(n), rig.model("gpt-4o", prices=rig.Prices(1, 1000)), max_tokens=20)
    except rig.BudgetExceeded:
        pass
if __name__ == "__main__":
    ask(-1)
    with multiprocessing.get_context("{start}").Pool(2) as pool:
        pool.map(ask, range(60), 1)
    ask(-2)
""")
    subprocess.run([sys.executable, script], check=True)
    assert 20 <= len(server.requests) <= 25 and rig.cost()["cost_usd"].sum() <= 0.5


def test_a_bad_budget_is_named(monkeypatch):
    with pytest.raises(rig.InputError, match="dollars"):
        rig.configure(budget="a lot")
    monkeypatch.setenv("RIG_NB_BUDGET", "2,50")
    with pytest.raises(rig.InputError, match="RIG_NB_BUDGET"):
        rig.prompt("Hi", rig.FakeModel(["Hello"]))


def test_an_embedding_job_fits_a_budget_a_batch_at_a_time(books):
    budget = 3 * PRICES.cost(rig.Usage(40 * 252))
    assert rig.embed(rows(40), model=books.model("any"), budget=budget).shape == (40, 2)
    assert books.requests > 1 and books.billed == pytest.approx(budget / 3, rel=0.02)


def test_a_dry_run_of_stored_prompts_is_free(server, next_cell):
    rig.prompt("Hi", "gpt-4o", repeat=2)
    next_cell()
    assert rig.prompt("Hi", "gpt-4o", dry_run=True).cost_usd == 0
    assert rig.prompt("Hi", "gpt-4o", repeat=3, dry_run=True).requests == 1
    assert rig.prompt("Hi", "gpt-4o").cached


@pytest.mark.parametrize(
    "ask",
    [
        lambda **options: rig.compare("Hi", ["gpt-4o", "gpt-4o-mini"], **options),
        lambda **options: rig.prompt("Hi", "gpt-4o", schema="n int", **options),
        lambda **options: rig.prompt("Hi", "gpt-4o", hooks=[rig.Hook()], **options),
        lambda **options: rig.generate(list("ab"), model="gpt-4o", **options),
        lambda **options: rig.extract(list("ab"), "n int", model="gpt-4o", pack=2, **options),
        lambda **options: rig.extract(list("ab"), "n int", model="gpt-4o", hooks=[rig.Hook()], **options),
        lambda **options: rig.evaluate(list("ab"), "n int", models=["gpt-4o", "gpt-4o-mini"], **options),
    ],
    ids=["compare", "typed", "prompt with a hook", "generate", "packed", "job with a hook", "evaluate"],
)
def test_a_dry_run_of_any_stored_work_is_free(server, next_cell, ask):
    assert ask(dry_run=True).cost_usd > 0
    ask()
    next_cell()
    plan = ask(dry_run=True)
    assert (plan.requests, plan.cost_usd) == (0, 0)


@pytest.mark.parametrize("ask", [rig.prompt, lambda text, **options: rig.generate([text], **options)])
def test_a_dry_run_does_not_call_free_what_a_hook_may_change(server, next_cell, ask):
    class Warm(rig.Hook):
        def on_request(self, request):
            request.temperature = 0.5

    ask("Hi", model="gpt-4o")
    next_cell()
    plan = ask("Hi", model="gpt-4o", hooks=[Warm()], dry_run=True)
    ask("Hi", model="gpt-4o", hooks=[Warm()])
    assert plan.requests == len(server.requests) - 1 == 1 and plan.cost_usd > 0
    assert any("hook" in note for note in plan.estimates[0].notes)


def test_a_dry_run_counts_the_pages_of_attached_pdfs(server, tmp_path):
    files = [tmp_path / f"{pages}.pdf" for pages in (7, 400)]
    for file in files:
        with pypdfium2.PdfDocument.new() as document:
            for _ in range(int(file.stem)):
                document.new_page(595, 842)
            document.save(file)
    frame, asked = pd.DataFrame({"file": files}), {"model": "gpt-4.1", "dry_run": True}
    for plan in (
        rig.prompt("Read these.", attach=files, **asked),
        rig.extract(frame, "n int", "Read it.", attach="file", **asked),
        rig.generate(frame, "Read it.", attach="file", **asked),
    ):
        assert plan.estimates[0].forecast.usage.input_tokens == pytest.approx(407 * 1500, rel=0.01)
    assert not server.requests


def look(place: str) -> str:
    """Look somewhere."""
    return "Nothing."


def test_a_used_agent_pickles_and_copies_with_what_it_has_spent_and_no_key(server):
    agent = rig.Agent("gpt-4o", tools=[look], budget=1, memory=True)
    run = agent.prompt("Hi")
    data = pickle.dumps([agent, run])
    assert server.env["OPENAI_API_KEY"].encode() not in data
    for other in (pickle.loads(data)[0], copy.deepcopy(agent)):
        assert other.budget.spent == run.cost_usd and other.prompt("Again").status == "ok"
