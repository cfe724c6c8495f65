import copy
import pickle
import random
import signal
import subprocess
import sys
import threading
import time

import pytest
from support.books import PRICES, Books
from support.interrupts import interrupted_when, landed, until
from support.server import Say

import rig_nb as rig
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


@pytest.mark.parametrize("fault", ["drop", 502])
def test_a_budget_holds_when_work_is_billed_and_then_lost(books, fault):
    chance = random.Random(0)
    books.fault = lambda _: fault if chance.random() < 0.3 else None
    with pytest.raises(rig.ExtractionStopped):
        rig.extract(rows(200), "n int", model=books.model(), max_tokens=16, budget=1)
    spent = rig.cost().iloc[0]
    assert 0 < spent["known_cost_usd"] < books.billed <= 1
    assert (
        spent["requests"] == books.requests and spent["unknown"] == books.requests - books.delivered.total()
    )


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
    ("ask", "requests"),
    [
        (lambda model: rig.prompt("Hi", model), 1),
        (lambda model: rig.compare("Hi", [model], repeat=5, max_tokens=16), 5),
        (lambda model: rig.embed(["a", "b"], model=model), 1),
        (lambda model: rig.extract(rows(12), "n int", model=model), 12),
    ],
    ids=["prompt", "compare", "embed", "extract"],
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


def test_the_default_limit_covers_a_scripts_loop(books):
    with pytest.raises(rig.BudgetExceeded, match="Set a budget"):
        for number in range(100):
            rig.prompt(f"{number} " + "word " * 4000, books.model())
    assert 9 < books.billed <= 10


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
    texts = rows(40)
    assert len(rig.embed(texts, model=books.model("any"), budget=3 * PRICES.cost(rig.Usage(40 * 252)))) == 40


def test_a_dry_run_of_stored_prompts_is_free(server, next_cell):
    rig.prompt("Hi", "gpt-4o", repeat=2)
    next_cell()
    assert rig.prompt("Hi", "gpt-4o", dry_run=True).cost_usd == 0
    assert rig.prompt("Hi", "gpt-4o", repeat=3, dry_run=True).requests == 1
    assert rig.prompt("Hi", "gpt-4o").cached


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
