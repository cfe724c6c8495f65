import subprocess
import sys
import threading

import pytest
from support.interrupts import until
from support.packs import answering

import rig_nb as rig
from rig_nb.jobs import turn_taking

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


@pytest.mark.parametrize("pack", [None, 4])
def test_the_same_job_in_two_processes_at_once_is_paid_for_once(server, other_process, monkeypatch, pack):
    (_, release), take = other_process(pack), turn_taking._take
    monkeypatch.setattr(turn_taking, "STALE_SECONDS", 60)
    monkeypatch.setattr(turn_taking, "_take", lambda *given: (take(*given), release.set())[0])
    assert list(rig.extract(ROWS, "n int", model="gpt-4o", pack=pack).n) == list(range(8))
    assert len(server.requests) == len(ROWS) // (pack or 1)


def test_a_process_that_was_killed_is_not_waited_for_long(other_process, monkeypatch):
    process, release = other_process(None)
    process.kill()
    release.set()
    monkeypatch.setattr(turn_taking, "STALE_SECONDS", 0.3)
    assert list(rig.extract(ROWS, "n int", model="gpt-4o").n) == list(range(8))
