"""The keys that are kept in memory for a quick run of prompts never hide a stored answer."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

import rig_nb as rig
from rig_nb.store import answers, key_set, notes
from rig_nb.store.database import database

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the set is not used there")
UNUSED = bytes(16)


@pytest.fixture
def db(server, monkeypatch):
    """A store whose keys are in memory, with an answer to "0" to "29"."""
    monkeypatch.setattr(key_set, "_PAUSE", float("inf"))
    rig.configure(model="gpt-4o")
    for number in range(30):
        rig.prompt(str(number), temperature=0)
    db = database()
    while not db.lacks(UNUSED):
        db.flush()
    return db


def test_our_own_answers_replay_before_and_after_they_are_written(db, server):
    for prompt in ("0", "new", "new"):
        rig.prompt(prompt, temperature=0)
    db.flush()
    assert rig.prompt("new", temperature=0).cached and len(server.requests) == 31
    assert db.lacks(UNUSED)


@pytest.mark.parametrize("we_write_next", [False, True])
def test_another_processs_answer_replays(db, server, we_write_next):
    code = "import rig_nb as rig; rig.prompt('theirs', 'gpt-4o', temperature=0)"
    subprocess.run([sys.executable, "-c", code], check=True)
    if we_write_next:
        notes.put(db, "kind", "key", "value")
        db.flush()
    assert rig.prompt("theirs", temperature=0).cached and len(server.requests) == 31


def test_a_write_of_ours_that_changes_nothing_does_not_hide_the_next_of_anothers(db):
    for _ in range(3):
        db.put("samples", "claim", (b"key", "cell", 0, "family", "run"))
        db.flush()
        assert db.lacks(UNUSED)
    with closing(sqlite3.connect(db.path)) as other, other:
        row = answers.StoredAnswer(UNUSED, "model", 0, "text")
        other.execute(f"INSERT INTO answers VALUES ({','.join('?' * len(row))})", row)
    assert not db.lacks(UNUSED)


def test_imported_answers_replay(db, server, tmp_path):
    rig.cache.export(tmp_path / "answers.sqlite")
    rig.cache.clear(older_than="0s")
    while not db.lacks(UNUSED):
        pass
    rig.cache.load(tmp_path / "answers.sqlite")
    assert rig.prompt("7", temperature=0).cached and len(server.requests) == 30
