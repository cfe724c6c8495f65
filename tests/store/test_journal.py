"""An answer that was delivered outlives a kill, although the store had not been written."""

import os
import stat
import subprocess
import sys

import pytest
from support.packs import answering

import rig_nb as rig
from rig_nb.store.database import database
from rig_nb.store.journal import FOLDER_NAME

ROWS = [f"row {number}" for number in range(8)]
WORK = {
    "prompt": f"[rig.prompt(row, 'gpt-4o').text for row in {ROWS}]",
    "samples": "[rig.prompt('row 1', 'gpt-4o', temperature=1).text for _ in range(3)]",
    "extract": f"list(rig.extract({ROWS}, 'n int', model='gpt-4o').rig_status)",
    "packs": f"list(rig.extract({ROWS}, 'n int', model='gpt-4o', pack=4).rig_status)",
    "embed": f"rig.embed({ROWS}, model='text-embedding-3-small').tolist()",
}
NEVER_WRITES = """
from rig_nb.store.database import Database
Database._write_behind = lambda self: None
import rig_nb as rig
"""


@pytest.fixture
def start(server):
    """Does the work in a process whose thread for writing never runs, and that then waits to be killed."""
    processes, extracted = [], answering("n", lambda text: int(text[-1]))
    server.answer = lambda body: (
        extracted(body) if "response_format" in body else f"No. {len(server.requests)}"
    )

    def start(work):
        code = f"{NEVER_WRITES}\nprint({work}, flush=True)\ninput()"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        processes.append(subprocess.Popen([sys.executable, "-c", code], text=True, **pipes))
        return processes[-1], processes[-1].stdout.readline().strip()

    yield start
    for process in processes:
        kill(process)


def kill(process):
    with process:
        process.kill()


def journal_files():
    return list((database().path.parent / FOLDER_NAME).iterdir())


@pytest.mark.parametrize("is_open", [False, True], ids=["a new process", "a running one"])
@pytest.mark.parametrize("work", WORK.values(), ids=WORK)
def test_what_was_delivered_before_a_kill_is_not_bought_again(server, start, work, is_open):
    if is_open:
        assert rig.cache.info().answers == 0
    process, delivered = start(work)
    kill(process)
    assert server.requests
    server.requests = []
    assert str(eval(work)) == delivered and not server.requests
    assert rig.cache.info().answers >= 3 and not journal_files()


def test_the_file_of_a_living_process_is_left_to_it(start):
    process, _ = start(WORK["prompt"])
    assert rig.cache.info().answers == 0 and len(journal_files()) == 1
    kill(process)
    assert rig.cache.info().answers == len(ROWS)


@pytest.mark.parametrize("spoil", [lambda data: data[:-3], lambda data: data[:-9] + bytes(40)])
def test_a_last_record_that_is_cut_short_costs_only_itself(start, spoil):
    kill(start(WORK["prompt"])[0])
    [file] = journal_files()
    file.write_bytes(spoil(file.read_bytes()))
    stray = file.with_name(".DS_Store")
    stray.write_text("Not ours")
    assert rig.cache.info().answers == len(ROWS) - 1 and journal_files() == [stray]


def test_clearing_reaches_what_a_killed_process_left(server, start):
    kill(start(WORK["prompt"])[0])
    assert rig.cache.clear() == len(ROWS) and not journal_files()
    assert not rig.prompt(ROWS[0], "gpt-4o").cached


def test_a_fresh_answer_is_not_replaced_by_what_a_killed_process_left(start, next_cell):
    kill(start(WORK["prompt"])[0])
    fresh = rig.prompt(ROWS[0], "gpt-4o", fresh=True).text
    rig.cache.info()
    next_cell()
    assert rig.prompt(ROWS[0], "gpt-4o").text == fresh


def test_the_journal_is_private_and_holds_no_key(server, start):
    key = server.env["OPENAI_API_KEY"]
    server.answer = lambda body: f"Your key is {key}"
    kill(start("rig.prompt('Hi', 'gpt-4o').cached")[0])
    [file] = journal_files()
    assert b"Your key is" in file.read_bytes() and key.encode() not in file.read_bytes()
    assert os.name == "nt" or stat.S_IMODE(file.stat().st_mode) == 0o600


def test_a_folder_that_takes_no_journal_still_keeps_answers(server):
    (database().path.parent / FOLDER_NAME).write_text("In the way")
    assert rig.prompt("Hi", "gpt-4o").text == "You said: Hi" and rig.cache.info().answers == 1
