"""The promises on money and replay hold among the worker processes of `multiprocessing`."""

import subprocess
import sys
from itertools import count

import pytest
from support.kernel import Kernel
from support.server import Say

HEAD = """
import rig_nb as rig
def priced():
    return rig.model("gpt-4o", prices=rig.Prices(1, 1000))
def in_pool(work, items, start, meanwhile=lambda: None):
    import multiprocessing
    with multiprocessing.get_context(start).Pool(2) as pool:
        results = pool.map_async(work, items, 1)
        meanwhile()
        return results.get()
def outcome(call):
    try:
        return call().text
    except rig.RigError as error:
        return type(error).__name__
"""


@pytest.fixture
def script(tmp_path, server):
    def run(functions, main):
        (file := tmp_path / "script.py").write_text(f"{HEAD}{functions}\nif __name__ == '__main__':\n {main}")
        return subprocess.check_output([sys.executable, file], text=True).strip()

    return run


def test_a_job_in_a_worker_keeps_all_its_answers(script, server):
    work = "def work(n): return len(rig.generate([f'{n} a', f'{n} b'], model='gpt-4o'))"
    for _ in range(2):
        script(work, "in_pool(work, range(6), 'fork')")
        assert len(server.requests) == 12


@pytest.mark.parametrize(
    ("setting", "error"),
    [
        ("budget=0", "BudgetExceeded"),
        ("cache='only'", "NotStored"),
        ("allow_providers=['local']", "Error"),
    ],
)
def test_what_is_configured_binds_a_spawned_worker(script, server, setting, error):
    work = "def work(n): return outcome(lambda: rig.prompt('Hi', priced()))"
    said = script(work, f"rig.configure({setting}); print(*in_pool(work, [1], 'spawn'))")
    assert error in said and not server.requests


def test_a_spawned_worker_keeps_nothing_on_disk_if_its_parent_does_not(script, server, tmp_path):
    work = "def work(n): return rig.prompt('Hi').text"
    script(work, "rig.configure(home=None, model='gpt-4o-mini'); in_pool(work, [1], 'spawn')")
    assert not (tmp_path / "home").exists() and server.requests[0]["model"] == "gpt-4o-mini"


def test_a_parent_that_spends_beside_its_workers_keeps_to_the_budget(script, server):
    server.answer = lambda _: Say("Yes", usage=(10, 20), delay=0.02)
    work = """
def work(n): return outcome(lambda: rig.prompt(str(n), priced(), max_tokens=20))
def own():
    outcome(lambda: rig.generate([f"own {n}" for n in range(26)], model=priced(), max_tokens=20, concurrency=1))
"""
    script(work, "rig.configure(budget=0.5); in_pool(work, range(40), 'fork', own)")
    assert 15 <= len(server.requests) <= 24  # at $0.02001 each


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_an_agents_budget_covers_its_copies_in_workers(script, server, start):
    server.answer = lambda _: Say("Yes", usage=(10, 20))
    work = "def work(given): return outcome(lambda: given[0].prompt(str(given[1])))"
    made = "agent = rig.Agent(priced(), max_tokens=20, budget=0.2); work((agent, -1))"
    script(work, f"{made}; in_pool(work, [(agent, n) for n in range(20)], {start!r}); work((agent, -2))")
    assert 6 <= len(server.requests) <= 9


def test_a_sample_drawn_before_there_were_workers_is_not_theirs(script, server):
    numbers = count(1)
    server.answer = lambda _: f"answer {next(numbers)}"
    work = "def work(_): return rig.prompt('Pick.', 'gpt-4o', temperature=1).text"
    for _ in range(2):
        assert script(work, "print(len({work(0), *in_pool(work, range(4), 'fork'), work(0)}))") == "6"
    assert len(server.requests) == 6


@pytest.mark.parametrize(
    "make",
    ["multiprocessing.get_context('fork').Pool(2)", "joblib.externals.loky.get_reusable_executor(2)"],
    ids=["fork", "joblib"],
)
def test_workers_that_outlive_a_cell_replay_when_it_is_run_again(server, kernel, make):
    kernel.run("import joblib, multiprocessing\ndef ask(n): return rig.prompt(str(n), 'gpt-4o').text")
    kernel.run(f"pool = {make}; answers = list(pool.map(ask, range(4)))", cell_id="first")
    for _ in range(3):
        kernel.run("answers = list(pool.map(ask, range(8)))", cell_id="second")
        assert (kernel.value("len(answers)"), len(server.requests)) == (8, 8)


def test_workers_replay_although_the_kernel_only_imported_the_package(server, tmp_path):
    kernel = Kernel(tmp_path, {})
    try:
        kernel.run(
            "import multiprocessing, rig_nb as rig\ndef ask(n): return rig.prompt(str(n), 'gpt-4o').text"
        )
        kernel.run("pool = multiprocessing.get_context('fork').Pool(2)", cell_id="first")
        for _ in range(3):
            kernel.run("answers = pool.map(ask, range(4))", cell_id="second")
            assert (kernel.value("len(answers)"), len(server.requests)) == (4, 4)
    finally:
        kernel.close()


@pytest.mark.parametrize("start", ["fork", "spawn"])
@pytest.mark.parametrize(
    "call", ["rig.prompt(str(n), priced())", "rig.generate([f'{n} {m}' for m in range(3)], model=priced())"]
)
def test_workers_share_the_default_limit(script, server, start, call):
    server.answer = lambda _: Say("Yes", usage=(10, 500), delay=0.05)  # $0.50
    work = f"def work(n):\n try: {call.replace('priced()', 'priced(), max_tokens=500')}\n except rig.RigError: pass"
    script(work, f"work(-1); in_pool(work, range(60), {start!r})")
    assert 14 <= len(server.requests) <= 28  # the others' notes are a moment behind; each alone would make 40


@pytest.mark.parametrize("start", ["fork", "spawn", "forkserver"])
def test_a_later_setting_binds_the_workers_that_are_running_already(script, server, start):
    work = """
def work(n): return outcome(lambda: rig.prompt(str(n), priced()))
def main(start):
    import multiprocessing
    with multiprocessing.get_context(start).Pool(1) as pool:
        said = [pool.apply(work, [1])]
        rig.configure(allow_providers=["local"])
        said += [pool.apply(work, [2]), *in_pool(work, [3], start)]
        rig.configure(allow_providers=None)
        print(*said, pool.apply(work, [4]))
"""
    server.answer = lambda _: "Yes"
    assert script(work, f"main({start!r})") == "Yes InputError InputError Yes"
    assert server.texts == ["1", "4"]


@pytest.mark.parametrize("temperature", [None, 1])
def test_samples_drawn_before_multiprocessing_was_imported_are_not_a_spawned_workers(
    script, server, temperature
):
    numbers = count(1)
    server.answer = lambda _: f"answer {next(numbers)}"
    work = f"def work(_): return rig.prompt('Pick.', 'gpt-4o', temperature={temperature}).text"
    for _ in range(2):
        assert script(work, "print(len({work(0), work(0), *in_pool(work, range(4), 'spawn')}))") == "6"
    assert len(server.requests) == 6
