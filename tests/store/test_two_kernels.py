import subprocess
import sys
import threading

import pytest
from support.interrupts import until
from support.packs import answering

import rig_nb as rig
from rig_nb.jobs import lease
from rig_nb.store.locks import KeyLocks
from rig_nb_providers.transport.pacing import FIRST_WINDOW

ROWS = [f"row {number}" for number in range(8)]


@pytest.fixture
def other_process(server):
    """Starts a job in another process, whose requests the server holds until `release` is set."""
    release, answer, started = threading.Event(), answering("n", lambda text: int(text[-1])), []
    server.answer = lambda body: release.wait() and answer(body)

    def start(pack):
        code = f"import rig_nb as rig; rig.extract({ROWS}, 'n int', model='gpt-4o', pack={pack})"
        started.append(subprocess.Popen([sys.executable, "-c", code]))
        until(lambda: len(server.requests) == len(ROWS) // (pack or 1), 120)
        return started[0], release

    yield start
    release.set()
    for process in started:
        process.wait()


@pytest.fixture
def release_once_held(monkeypatch):
    """Lets the other process's answers go only when this one has found some of its rows taken."""
    take = lease.Lease._take

    def install(release):
        def taking(*given):
            free, held = take(*given)
            if held:
                release.set()
            return free, held

        monkeypatch.setattr(lease.Lease, "_take", taking)

    return install


@pytest.mark.parametrize("pack", [None, 4])
def test_the_same_job_in_two_processes_at_once_is_paid_for_once(
    server, other_process, release_once_held, pack
):
    release_once_held(other_process(pack)[1])
    assert list(rig.extract(ROWS, "n int", model="gpt-4o", pack=pack).n) == list(range(8))
    assert len(server.requests) == len(ROWS) // (pack or 1)


@pytest.mark.parametrize("rows", [["row 3"], ["new 1", "row 2", "row 5", "new 9"]])
def test_rows_that_two_jobs_share_are_paid_for_once(server, other_process, release_once_held, rows):
    release_once_held(other_process(None)[1])
    assert list(rig.extract(rows, "n int", model="gpt-4o").n) == [int(row[-1]) for row in rows]
    assert len(server.requests) == len({*ROWS, *rows})


@pytest.mark.parametrize(("rows", "files"), [(600, False), (80, True)])
def test_processes_divide_a_long_job(server, tmp_path, rows, files):
    def answer(body):
        until(lambda: len(server.requests) > FIRST_WINDOW, 120)  # so at least two processes are at work
        return '{"n": 1}'

    server.answer = answer
    for number in range(rows if files else 0):
        (tmp_path / f"{number}.txt").write_text(f"row {number}")
    code = f"""
import random, pandas, rig_nb as rig
frame = pandas.DataFrame({{"file": [f"{{n}}.txt" for n in random.sample(range({rows}), {rows})]}})
result = rig.extract(frame, "n int", "{{file}}", attach={"file" if files else ()!r}, model="gpt-4o")
assert result.n.sum() == {rows}
"""
    processes = [subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path) for _ in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert len(server.requests) == rows


def test_a_process_that_was_killed_is_not_waited_for(other_process):
    process, release = other_process(None)
    process.kill()
    release.set()
    assert list(rig.extract(ROWS, "n int", model="gpt-4o").n) == list(range(8))


def test_a_packed_job_takes_the_answers_that_another_process_asks_for_alone(
    server, other_process, release_once_held
):
    release_once_held(other_process(None)[1])
    assert list(rig.extract(ROWS, "n int", model="gpt-4o", pack=7).n) == list(range(8))
    assert len(server.requests) == len(ROWS)


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_prompt_that_another_process_has_under_way_is_waited_for(server, monkeypatch, is_killed):
    release, try_take = threading.Event(), KeyLocks.try_take
    server.answer = lambda _: release.wait() and "Yes"
    other = subprocess.Popen([sys.executable, "-c", "import rig_nb as rig; rig.prompt('Hi', 'gpt-4o')"])

    def taking(*given):
        if not (is_taken := try_take(*given)):
            if is_killed:
                other.kill()
                other.wait()
            release.set()
        return is_taken

    monkeypatch.setattr(KeyLocks, "try_take", taking)
    try:
        until(lambda: server.requests, 120)
        run = rig.prompt("Hi", "gpt-4o")
    finally:
        release.set()
        other.wait()
    assert (run.text, run.cached, len(server.requests)) == ("Yes", not is_killed, 1 + is_killed)


def test_a_lock_is_freed_after_the_write_that_follows_its_end_and_not_before(tmp_path):
    def free():
        code = "import pathlib, sys; from rig_nb.store.locks import KeyLocks; "
        code += f"print(*map(KeyLocks(pathlib.Path(sys.argv[1])).try_take, {keys}))"
        return subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True).split()

    locks, keys = KeyLocks(tmp_path), [bytes([byte]) * 16 for byte in (0, 1, 2, 3, 255)]
    assert all(map(locks.try_take, keys))
    for key in (keys[0], keys[1], keys[4]):
        locks.done(key)
    locks.before_write()
    locks.try_take(keys[1])
    locks.done(keys[2])
    locks.after_write()
    assert free() == ["True", "False", "False", "False", "True"]


def test_texts_that_several_processes_embed_at_once_are_bought_once(server):
    code = """
import multiprocessing, rig_nb as rig
from rig_nb.jobs import embedding
embedding._LEASED, together = 50, multiprocessing.get_context("fork").Barrier(3)
def work(start):
    together.wait()
    texts = ["a" * n for n in range(start, start + 300)]
    assert list(rig.embed(texts, model="text-embedding-3-small")[:, 0]) == list(map(len, texts))
with multiprocessing.get_context("fork").Pool(3) as pool:
    pool.map(work, [1, 1, 101], 1)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
    assert sorted(len(text) for body in server.requests for text in body["input"]) == list(range(1, 401))
