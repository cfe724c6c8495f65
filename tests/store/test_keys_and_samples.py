import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from typing import Annotated

import httpx
import pandas as pd
import pydantic
import pytest
from support import verbs
from support.server import Say
from support.verbs import every_job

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
    for hooks, requests in [([], 1), ([Idle()], 1), ([InEuros()], 2), ([InEuros(), Idle()], 2), ([], 2)]:
        next_cell()
        ask(hooks=hooks)
        assert len(server.requests) == requests
    assert "in euros" in json.dumps(server.requests[-1]["response_format"])


@pytest.mark.parametrize("job", [verbs.extract, verbs.background, verbs.generate, verbs.evaluate])
@pytest.mark.parametrize("order", [([], [Idle()]), ([Idle()], []), ([], [rig.Hook()])])
def test_a_hook_that_does_nothing_shares_a_jobs_answers(server, job, order):
    for hooks in order:
        assert job(list("abc"), "gpt-4o", hooks=hooks) == ["ok"] * 3
    assert len(server.requests) == 3


def test_a_schema_that_a_hook_edits_in_place_has_its_own_answers_and_stays_as_it_was(server):
    server.answer = lambda body: {"price": 2 if "in euros" in json.dumps(body["response_format"]) else 3}
    schema = {"type": "object", "properties": {"price": {"type": "number", "description": "in dollars"}}}
    prices = [
        rig.extract(["A pen", "A cup"], schema, model="gpt-4o", hooks=hooks)["price"].tolist()
        for hooks in ([], [InEuros()], [], [InEuros()])
    ]
    assert prices == [[3, 3], [2, 2]] * 2 and len(server.requests) == 4
    assert schema["properties"]["price"]["description"] == "in dollars"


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


@pytest.mark.parametrize("job", [*verbs.JOBS, lambda rows, model: rig.embed(rows, model=model)])
def test_that_header_is_in_the_key_of_every_job(server, job):
    sent = []
    for config in ("pc-one", "pc-two", "pc-one"):
        job(["a"], rig.model("gpt-4o", headers={"x-portkey-config": config}))
        sent.append(len(server.requests))
    assert sent == [1, 2, 2]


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
    server.script = [Say(calls=[("fetch", {})])]
    pickled = pickle.dumps(rig.prompt("Fetch it", "gpt-4o", tools=[fetch]))
    assert b"example.test" in pickled and key.encode() not in pickled
    assert key.encode() not in (tmp_path / "home" / "store.sqlite").read_bytes()


@every_job
def test_a_key_in_a_row_reaches_no_request_or_file(server, tmp_path, monkeypatch, job):
    monkeypatch.setenv("ANTHROPIC_API_KEY", key := "sk-ant-0123456789abcdefghij")
    assert job([f"Log {n}: {key}" for n in range(4)], "gpt-4o", system=f"Not {key}") == ["ok"] * 4
    database().flush()
    assert "Log 3" in json.dumps(server.requests) and key not in json.dumps(server.requests)
    assert key.encode() not in (tmp_path / "home" / "store.sqlite").read_bytes()


def test_a_key_in_a_tools_error_stays_out_of_a_job(server, tmp_path, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", key := "sk-ant-0123456789abcdefghij")

    def fetch():
        raise httpx.ConnectError(f"https://example.test/?key={key}")

    server.script = [Say(calls=[("fetch", {})])]
    frame = rig.generate(["a"], model="gpt-4o", tools=[fetch], details=True)
    database().flush()
    assert "example.test" in frame["answer"][0] and key not in json.dumps(server.requests)
    assert key.encode() not in pickle.dumps(frame) + (tmp_path / "home" / "store.sqlite").read_bytes()


@pytest.mark.parametrize("kind", [ValueError, KeyError, OSError])
@pytest.mark.parametrize("padding", [0, 150, 250], ids=["whole", "cut at 200", "cut at 300"])
def test_a_key_in_a_validators_error_reaches_no_request_frame_or_file(
    server, tmp_path, monkeypatch, kind, padding
):
    monkeypatch.setenv("ANTHROPIC_API_KEY", key := "sk-ant-" + "0123456789abcdefghij" * 4)

    def look_up(n):
        raise kind(f"https://example.test/{'a' * padding}/{key}")

    class Checked(pydantic.BaseModel):
        n: Annotated[int, pydantic.AfterValidator(look_up)]

    with pytest.raises(rig.ExtractionStopped, match=r"example\.test") as caught:
        rig.extract(["a"], Checked, model="gpt-4o", errors="raise")
    database().flush()
    assert key[:9] not in json.dumps(server.requests) + caught.value.frame.to_csv() + str(caught.value)
    assert key[:9].encode() not in (tmp_path / "home" / "store.sqlite").read_bytes()


@pytest.mark.parametrize("kind", [rig.Stop, OSError])
def test_a_key_in_a_hooks_error_is_not_in_the_reason_that_a_job_stopped(server, monkeypatch, kind):
    monkeypatch.setenv("ANTHROPIC_API_KEY", key := "sk-ant-0123456789abcdefghij")

    class Failing(rig.Hook):
        def on_request(self, request):
            raise kind(f"https://example.test/?key={key}")

    with pytest.raises(rig.ExtractionStopped, match=r"example\.test") as caught:
        rig.generate(list(map(str, range(200))), model="gpt-4o", hooks=[Failing()])
    assert key not in str(caught.value)


def test_a_key_in_a_hooks_error_is_not_in_the_rows_error(server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", key := "sk-ant-0123456789abcdefghij")

    class Failing(rig.Hook):
        def on_turn(self, turn):
            raise OSError(f"https://example.test/?key={key}")

    frame = rig.extract(["a"], "n int", model="gpt-4o", hooks=[Failing()])
    assert "example.test" in frame["rig_error"][0] and key not in frame.to_csv()


@pytest.mark.parametrize("is_paused", [False, True])
def test_a_key_that_was_typed_into_a_prompt_is_not_in_the_pickled_run(server, monkeypatch, is_paused):
    monkeypatch.setenv("ANTHROPIC_API_KEY", key := "sk-ant-0123456789abcdefghij")
    server.script = [Say(calls=[("look", {})])] * is_paused
    tools = [rig.ToolDefinition("look", "Looks.")]
    run = rig.Agent("gpt-4o", system=f"Mind {key}", tools=tools).prompt(f"Is {key} valid?")
    data = pickle.dumps(run)
    copy = pickle.loads(data)
    assert key.encode() not in data and bool(copy.state) == is_paused
    assert (copy.prompt, copy.text, len(copy.messages)) == ("Is [hidden] valid?", run.text, len(run.messages))
