import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import httpx
import pandas as pd
import pytest
from support.server import Say

import rig_nb as rig
from rig_nb.agents import plan
from rig_nb.runtime import state
from rig_nb.runtime.cell_run import CellRun
from rig_nb.store.database import database


@pytest.fixture
def numbered(server):
    numbers = count(1)
    server.answer = lambda _: f"answer {next(numbers)}"
    return server


def in_cell(name, draws, **options):
    state.current.cell = CellRun(id=name, name=name)
    return [rig.prompt("Pick a number.", "gpt-4o", **options).text for _ in range(draws)]


def restart():
    database().flush()
    state.current = state.State()


@pytest.mark.parametrize("temperature", [1, None])
def test_two_cells_draw_distinct_samples_and_each_replays_its_own(numbered, temperature, monkeypatch):
    first, second = (in_cell(name, 10, temperature=temperature) for name in "ab")
    assert len({*first, *second}) == 20
    assert (in_cell("b", 10, temperature=temperature), in_cell("a", 10, temperature=temperature)) == (
        second,
        first,
    )
    restart()
    monkeypatch.setattr("rig_nb.runtime.processes.family", lambda: "another kernel")
    assert (in_cell("b", 10, temperature=temperature), in_cell("a", 10, temperature=temperature)) == (
        second,
        first,
    )
    assert len(numbered.requests) == 20
    assert len({*in_cell("a", 12, temperature=temperature), *second}) == 22


def test_one_question_asked_in_two_cells_is_shared_unless_a_temperature_asks_for_samples(numbered):
    assert in_cell("a", 1) == in_cell("b", 1)
    assert in_cell("a", 1, temperature=1) != in_cell("b", 1, temperature=1)


def test_threads_draw_distinct_samples(numbered, next_cell):
    def draw():
        with ThreadPoolExecutor(8) as pool:
            return set(pool.map(lambda _: rig.prompt("Pick.", "gpt-4o", temperature=1).text, range(40)))

    first = draw()
    next_cell()
    assert draw() == first and len(first) == len(numbered.requests) == 40


POOL = """
import json, multiprocessing
import rig_nb as rig
def draw(_):
    return rig.prompt("Pick.", "gpt-4o", temperature=1).text
if __name__ == "__main__":
    before = draw(0)
    with multiprocessing.get_context("{}").Pool(3) as pool:
        print(json.dumps(sorted([before, *pool.map(draw, range(30), 1), draw(0)])))
"""


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_a_pool_of_workers_draws_distinct_samples_and_a_second_run_replays_them(numbered, tmp_path, start):
    (script := tmp_path / "pool.py").write_text(POOL.format(start))
    first, second = (json.loads(subprocess.check_output([sys.executable, script])) for _ in range(2))
    assert first == second and len(set(first)) == len(numbered.requests) == 32


def test_a_pool_in_a_cell_replays_when_the_cell_is_run_again(numbered, kernel):
    kernel.run(
        "import multiprocessing\ndef draw(_): return rig.prompt('Pick.', 'gpt-4o', temperature=1).text"
    )
    code = (
        "with multiprocessing.get_context('fork').Pool(3) as pool: drawn = set(pool.map(draw, range(12), 1))"
    )
    for cell_id, requests in [("a", 12), ("a", 12), ("b", 24)]:
        kernel.run(code, cell_id=cell_id)
        assert (kernel.value("len(drawn)"), len(numbered.requests)) == (12, requests)


def test_at_temperature_0_equal_prompts_are_one_request_also_at_the_same_time(numbered):
    texts = pd.Series(["a", "b"] * 50)
    assert texts.apply(lambda text: rig.prompt(text, "gpt-4o", temperature=0).text).nunique() == 2
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda _: rig.prompt("c", "gpt-4o", temperature=0).text, range(8)))) == 1
    assert len(numbered.requests) == 3


class Idle(rig.Hook):
    def on_request(self, request):
        return request


class InEuros(rig.Hook):
    def on_request(self, request):
        request.output_schema["properties"]["price"]["description"] = "in euros"


@pytest.mark.parametrize(
    "ask",
    [
        lambda **options: rig.prompt("A pen, $3", "gpt-4o", schema="price float: in dollars", **options),
        lambda **options: rig.extract(["A pen, $3"], "price float: in dollars", model="gpt-4o", **options),
    ],
    ids=["prompt", "extract"],
)
def test_a_hook_is_in_the_key_only_by_what_it_changes(server, next_cell, ask):
    for hooks, requests in [([], 1), ([Idle()], 1), ([InEuros()], 2), ([InEuros(), Idle()], 2)]:
        next_cell()
        ask(hooks=hooks)
        assert len(server.requests) == requests
    assert "in euros" in json.dumps(server.requests[-1]["response_format"])


def test_our_own_wording_and_way_of_asking_are_not_in_the_key(server, next_cell, monkeypatch):
    server.answer = lambda _: {"n": 1}
    rig.prompt("One", rig.model("gpt-4o", info=rig.ModelInfo(schema=False, tools=False)), schema="n int")
    monkeypatch.setattr(plan, "describe", lambda schema: "Better words.")
    for options in ({"show": True}, {"stream": False, "budget": 1}):
        next_cell()
        assert rig.prompt("One", "gpt-4o", schema="n int", **options).cached


def test_a_header_that_steers_a_gateway_is_in_the_key_and_a_credential_is_not(server, next_cell):
    def cached(**headers):
        next_cell()
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        return rig.prompt("Hi", rig.model("gpt-4o", headers=named)).cached

    assert not cached(x_portkey_config="pc-one", x_portkey_api_key="first-key-12345")
    assert cached(x_portkey_config="pc-one", x_portkey_api_key="other-key-12345")
    assert not cached(x_portkey_config="pc-two", x_portkey_api_key="other-key-12345")


class Swappable(rig.Model):
    provider, name, identity, info, loaded = "own", "model", "own model", rig.ModelInfo(), "first"

    async def served(self):
        return self.loaded

    async def complete(self, request, options=None):
        return rig.CompletionResponse((rig.Text(self.loaded),))


def test_answers_are_keyed_by_what_the_server_serves_and_replay_while_it_is_down(next_cell):
    model, seen = Swappable(), []
    for model.loaded in ("first", "second", "first", None):
        next_cell()
        run = rig.prompt("Hi", model)
        seen.append((run.text, run.cached))
    assert seen == [("first", False), ("second", False), ("first", True), ("first", True)]


def test_a_key_in_a_tools_error_reaches_no_request_output_or_file(server, tmp_path, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", key := "sk-ant-0123456789abcdefghij")

    def fetch():
        raise httpx.ConnectError(f"https://example.test/?key={key}")

    server.script = [Say(calls=[("fetch", {})])]
    run = rig.prompt(f"My key is {key}", "gpt-4o", tools=[fetch])
    database().flush()
    assert key not in json.dumps(server.requests) + str(run._repr_mimebundle_()) + rig.runs("turn").to_csv()
    assert key.encode() not in (tmp_path / "home" / "store.sqlite").read_bytes()
