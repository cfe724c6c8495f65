import subprocess
import sys
import threading

import pytest
from support.interrupts import until
from support.packs import answering

import rig_nb as rig
from rig_nb.jobs import lease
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
            free, held, keys = take(*given)
            if held:
                release.set()
            return free, held, keys

        monkeypatch.setattr(lease, "STALE_SECONDS", 60)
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
from rig_nb.jobs import lease
lease.STALE_SECONDS = 60
frame = pandas.DataFrame({{"file": [f"{{n}}.txt" for n in random.sample(range({rows}), {rows})]}})
result = rig.extract(frame, "n int", "{{file}}", attach={"file" if files else ()!r}, model="gpt-4o")
assert result.n.sum() == {rows}
"""
    processes = [subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path) for _ in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert len(server.requests) == rows


def test_a_process_that_was_killed_is_not_waited_for_long(other_process, monkeypatch):
    process, release = other_process(None)
    process.kill()
    release.set()
    monkeypatch.setattr(lease, "STALE_SECONDS", 0.3)
    assert list(rig.extract(ROWS, "n int", model="gpt-4o").n) == list(range(8))
