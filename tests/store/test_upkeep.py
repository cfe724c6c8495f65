"""The store under mishaps: other programs, other kernels, a kill, and clearing."""

import os
import shutil
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import pytest
from support.server import Say

import rig_nb as rig
from rig_nb.store import format, migrations
from rig_nb.store.database import database

RELEASED = Path(__file__).with_name("released") / "store.sqlite"


@pytest.fixture
def path(tmp_path):
    (tmp_path / "home").mkdir()
    return tmp_path / "home" / "store.sqlite"


def in_a_new_process(code):
    return subprocess.check_output([sys.executable, "-c", f"import rig_nb as rig\n{code}"], text=True).strip()


def dump(path):
    with closing(sqlite3.connect(path)) as connection:
        return [*connection.iterdump(), connection.execute("PRAGMA user_version").fetchone()]


def test_a_kill_during_a_migration_leaves_the_file_as_it_was(path):
    shutil.copy(RELEASED, path)
    before = dump(path)
    dying = """
import os, sqlite3
from rig_nb.store import migrations
connect = sqlite3.connect
def connect_and_die(*args, **options):
    connection = connect(*args, **options)
    connection.create_function("die", 0, lambda: os._exit(9))
    return connection
sqlite3.connect = connect_and_die
migrations.MIGRATIONS[-1] += ["PRAGMA cache_size = 1", "DELETE FROM answers", "SELECT die()"]
rig.cache.info()
"""
    with pytest.raises(subprocess.CalledProcessError):
        in_a_new_process(dying)
    assert dump(path) == before
    assert rig.cache.info().answers > 0 and dump(path)[-1] == (len(migrations.MIGRATIONS),)


def test_kernels_that_open_an_old_store_together_migrate_it_once(path):
    shutil.copy(RELEASED, path)
    together, errors = threading.Barrier(6), []

    def open_it():
        together.wait()
        try:
            format.connect(path).close()
        except sqlite3.Error as error:
            errors.append(error)

    threads = [threading.Thread(target=open_it) for _ in range(6)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert errors == [] and dump(path)[-1] == (len(migrations.MIGRATIONS),)


def test_a_kernel_of_the_first_release_can_still_write_after_the_migration(path):
    shutil.copy(RELEASED, path)
    with closing(sqlite3.connect(path, isolation_level=None)) as older:
        rows = {
            table: older.execute(f"SELECT * FROM {table}").fetchone()
            for table in ("answers", "runs", "turns")
        }
        before = rig.cache.info().answers
        for table, row in rows.items():
            older.execute(f"INSERT INTO {table} VALUES ({','.join('?' * len(row))})", ("new", *row[1:]))
    assert rig.cache.info().answers == before + 1


def test_importing_an_old_export_leaves_that_file_alone(tmp_path):
    old = Path(shutil.copy(RELEASED, tmp_path))
    assert rig.cache.load(old) > 0 and old.read_bytes() == RELEASED.read_bytes()


def replace(path):
    shutil.copy(path, path.with_name("copy"))
    os.replace(path.with_name("copy"), path)


def remake(path):
    path.unlink()
    in_a_new_process("rig.cache.info()")


def overwrite(path):
    path.write_bytes(b"junk" * 4096)


def damage(path):
    data = bytearray(path.read_bytes())
    data[27] += 1  # the file's count of changes, so that readers look again
    path.write_bytes(data[:4096] + b"\xff" * (len(data) - 4096))


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot replace an open file")
@pytest.mark.parametrize("mishap", [replace, lambda path: os.truncate(path, 0), remake, overwrite, damage])
def test_answers_reach_the_disk_after_a_mishap_to_the_file(server, path, mishap):
    rig.prompt("Before", "gpt-4o")
    database().flush()
    mishap(path)
    left = path.read_bytes()
    rig.prompt("After", "gpt-4o")
    database().flush()
    assert in_a_new_process("print(rig.prompt('After', 'gpt-4o').cached)") == "True"
    assert (path.read_bytes() == left) == (mishap in (overwrite, damage))


def test_a_locked_store_holds_up_only_the_calls_that_need_it(server, path):
    rig.prompt("First", "gpt-4o")
    database().flush()
    server.script = [Say(["a"] * 5, interval=0.02)]
    events, waited = iter(rig.Agent("gpt-4o").stream("Streamed")), []
    next(events)
    with closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN EXCLUSIVE")
        waiting = threading.Thread(target=lambda: waited.append(rig.prompt("Second", "gpt-4o")))
        waiting.start()
        assert list(events)[-1].run.text == "aaaaa"
        assert rig.prompt("Third", rig.FakeModel(["Free"])).text == "Free" and not waited
    waiting.join()
    assert waited[0].status == "ok"


def test_clearing_removes_the_text_and_keeps_the_spend(server, path):
    rig.prompt("A secret " * 99, "gpt-4o", system="A short secret")
    spent = rig.cost()
    rig.cache.clear(older_than="all")
    assert b"secret" not in path.read_bytes()
    assert rig.cost().equals(spent) and rig.runs()["cost_usd"].tolist() == spent["cost_usd"].tolist()


def test_a_replay_stores_no_text_again(server, path, next_cell):
    prompts, sizes = [f"{number} " + "long " * 4000 for number in range(50)], []
    for _ in range(2):
        next_cell()
        [rig.prompt(text, "gpt-4o") for text in prompts]
        sizes.append(rig.cache.info().size_bytes)
    assert sizes[1] - sizes[0] < 50_000 and rig.runs()["prompt"].tolist() == prompts * 2


def test_a_path_is_given_to_sqlite_as_it_is(tmp_path, monkeypatch):
    """As a URI, a Windows path such as \\\\server\\share has an authority, which SQLite refuses."""
    targets, connect = [], sqlite3.connect
    monkeypatch.setattr(
        sqlite3, "connect", lambda *given, **more: targets.append(given[0]) or connect(*given, **more)
    )
    rig.configure(home=tmp_path / "a #1? 100%")
    assert set(targets) <= {rig.cache.info().path} and targets
