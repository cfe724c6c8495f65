"""Any mix of verbs, hooks, faults, interrupts, re-runs and budgets keeps the promises on money."""

import random
import tempfile
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test
from support.books import Books
from support.interrupts import interrupted_when, landed

import rig_nb as rig
from rig_nb.runtime import state
from rig_nb.runtime.cell_run import CellRun
from rig_nb.store.database import database
from rig_nb_providers.transport import retries

STOPS = (rig.BudgetExceeded, rig.ExtractionStopped, rig.ProviderError)
DEAREST_REQUEST = 0.05  # at this server, for these texts


class Watcher(rig.Hook):
    def on_request(self, request):
        return request

    def on_turn(self, turn):
        pass


VERBS = {
    "prompt": lambda texts, **options: [rig.prompt(text, **options) for text in texts[:3]],
    "compare": lambda texts, model, **options: rig.compare(texts, [model], **options),
    "extract": lambda texts, **options: rig.extract(texts, "n int", **options),
    "generate": lambda texts, **options: rig.generate(
        [f"free {text}" for text in texts], "{text}", **options
    ),
    "embed": lambda texts, model, budget, **_: rig.embed(texts, model=model, budget=budget),
}
seen = set()


class Notebook(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.home, self.books = tempfile.TemporaryDirectory(), Books()
        self.model = self.books.model("any", max_retries=2)
        self.restart()

    def teardown(self):
        self.books.hold.set()
        landed()
        database().flush()

    @rule()
    def restart(self):
        self.teardown()
        state.current = state.State()
        rig.configure(home=self.home.name)
        self.ceiling = float("inf")

    @rule(budget=st.sampled_from([0.1, 0.4]))
    def restart_with_a_budget(self, budget):
        self.restart()
        rig.configure(budget=budget)
        self.ceiling = self.books.billed + budget

    @rule(share=st.sampled_from([0, 0.3, 0.6]), seed=st.integers(0, 9))
    def weather(self, share, seed):
        chance = random.Random(seed)
        self.books.fault = lambda _: chance.choice(["drop", 502, 429]) if chance.random() < share else None

    @rule(
        verb=st.sampled_from(sorted(VERBS)),
        first=st.integers(0, 30),
        count=st.integers(1, 24),
        budget=st.sampled_from([None, None, 0.03, 0.2]),
        hooks=st.sampled_from([(), (Watcher(),)]),
        interrupt=st.booleans(),
    )
    def run_a_cell(self, verb, first, count, budget, hooks, interrupt):
        books, texts = self.books, [f"text number {n}" for n in range(first, first + count)]
        state.current.cell = CellRun(name=f"{verb} {first}")
        if interrupt or budget:
            self.teardown()  # so that all that the server bills from here on is this cell's
        if interrupt:
            books.hold.clear()
        before = books.billed
        with interrupted_when(lambda: interrupt and books.waiting) as caught, suppress(*STOPS):
            VERBS[verb](texts, model=self.model, budget=budget, hooks=hooks, temperature=0, max_tokens=16)
        seen.update([verb] * (books.billed > before) + ["interrupt"] * len(caught))
        calls = 3 if verb == "prompt" else 1
        if budget:
            assert books.billed - before <= budget * calls
        books.hold.set()  # the next cell may begin while these answers are still landing

    @invariant()
    def the_ledger_covers_the_bill(self):
        billed = self.books.billed
        spent = rig.cost()
        assert spent["known_cost_usd"].sum() + spent["unknown"].sum() * DEAREST_REQUEST >= billed - 1e-9
        assert spent["known_cost_usd"].sum() <= self.books.billed + 1e-9

    @invariant()
    def the_configured_budget_holds(self):
        assert self.books.billed <= self.ceiling

    @invariant()
    def no_delivered_answer_is_bought_twice(self):
        assert max(self.books.delivered.values(), default=1) == 1


@pytest.mark.filterwarnings("ignore")
def test_the_promises_hold(monkeypatch):
    monkeypatch.setattr(retries, "FIRST_DELAY", 0.001)
    rules = settings(
        max_examples=25,
        stateful_step_count=14,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
        phases=["generate"],
    )
    run_state_machine_as_test(Notebook, settings=rules)
    assert seen == {*VERBS, "interrupt"}
