"""The store under mishaps: other programs, other kernels, a kill, and clearing."""

import os
import shutil
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from support import verbs
from support.interrupts import until
from support.server import Say, by_default
from support.verbs import every_job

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


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot replace an open file")
@pytest.mark.parametrize("mishap", [replace, lambda path: os.truncate(path, 0), remake, overwrite])
def test_a_job_goes_on_through_a_mishap_to_the_file_and_its_later_answers_are_kept(server, path, mishap):
    rows, release = [f"row {n}" for n in range(20)], threading.Event()
    server.answer = lambda body: (len(server.requests) <= 5 or release.wait(60)) and by_default(body)
    job = rig.generate(rows, model="gpt-4o", concurrency=1, background=True)
    until(lambda: rig.cache.info().answers == 5)
    mishap(path)
    release.set()
    assert set(job.result(60)["rig_status"]) == {"ok"} and len(server.requests) == 20
    assert in_a_new_process(f"print(rig.generate({rows[5:]}, model='gpt-4o', dry_run=True).requests)") == "0"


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


@pytest.mark.parametrize("job", [*verbs.JOBS, lambda rows, model: rig.embed(rows, model=model)])
@pytest.mark.parametrize("locked", ["from the start", "midway"])
def test_a_job_that_waits_for_a_locked_store_leaves_the_shared_loop_free(server, path, capsys, job, locked):
    """A loop that waited on the disk would hold the other prompts until the store gave up, and the job with it."""
    rig.prompt("First", "gpt-4o")
    database().flush()
    release, rows = threading.Event(), [f"row {n}" for n in range(8)]
    server.answer = lambda body: release.wait(60) and by_default(body)
    with ThreadPoolExecutor(1) as pool, closing(sqlite3.connect(path, timeout=60)) as other:
        if locked == "from the start":
            other.execute("BEGIN EXCLUSIVE")
        done = pool.submit(job, rows, "gpt-4o")
        if locked == "midway":
            until(lambda: len(server.requests) > 1)
            other.execute("BEGIN EXCLUSIVE")
        release.set()
        for _ in range(10):
            assert rig.prompt("Other", rig.FakeModel(["Free"], delay=0.03)).text == "Free"
    assert len(done.result()) == rig.cache.info().answers - 1 == 8 and "cannot" not in capsys.readouterr().err


def test_clearing_removes_the_text_and_keeps_the_spend(server, path):
    rig.prompt("A secret " * 99, "gpt-4o", system="A short secret")
    spent = rig.cost()
    rig.cache.clear(older_than="all")
    assert b"secret" not in path.read_bytes()
    assert rig.cost().equals(spent) and rig.runs()["cost_usd"].tolist() == spent["cost_usd"].tolist()


def test_the_magic_clears_the_text_of_every_kind_of_run(server, kernel, tmp_path):
    server.script = [Say(reasoning="A secret thought", calls=[("look", {"place": "A secret place"})])]
    kernel.run("def look(place: str): return 'A secret find'\nrows = [f'A secret row {n}' for n in range(4)]")
    kernel.run("rig.configure(model='gpt-4o'); rig.prompt('A secret prompt', tools=[look])")
    kernel.run("rig.generate(rows, 'A secret template {text}', system='A secret system')")
    kernel.run("rig.extract(rows, 'secret_field', pack=2); rig.evaluate(rows, 'secret_field')")
    kernel.run("rig.compare('A secret question', ['gpt-4o', 'gpt-4o-mini']); rig.embed(rows, model='gpt-4o')")
    kernel.run("raise ValueError('A secret failure')", cell_id="A", check=False)
    kernel.run("%%prompt --error\nWhy?", cell_id="B")
    kernel.run("%rig cache")
    assert b"secret" in (tmp_path / "home" / "store.sqlite").read_bytes()
    kernel.run("%rig cache clear --all")
    kernel.run("%rig cost")
    assert [
        file.name
        for file in (tmp_path / "home").rglob("*")
        if file.is_file() and b"secret" in file.read_bytes()
    ] == []


def test_a_replay_stores_no_text_again(server, path, next_cell):
    prompts, sizes = [f"{number} " + "long " * 4000 for number in range(50)], []
    for _ in range(2):
        next_cell()
        [rig.prompt(text, "gpt-4o") for text in prompts]
        sizes.append(rig.cache.info().size_bytes)
    assert sizes[1] - sizes[0] < 50_000 and rig.runs()["prompt"].tolist() == prompts * 2


@every_job
def test_a_jobs_replay_stores_no_text_again(server, job):
    rows, system = [f"{number} " + "long " * 400 for number in range(20)], "Be brief. " * 2000
    job(rows, "gpt-4o", system=system)
    size = rig.cache.info().size_bytes
    for _ in range(5):
        assert job(rows, "gpt-4o", system=system) == ["ok"] * 20
    assert rig.cache.info().size_bytes - size < len(system)


def test_a_path_is_given_to_sqlite_as_it_is(tmp_path, monkeypatch):
    """As a URI, a Windows path such as \\\\server\\share has an authority, which SQLite refuses."""
    targets, connect = [], sqlite3.connect
    monkeypatch.setattr(
        sqlite3, "connect", lambda *given, **more: targets.append(given[0]) or connect(*given, **more)
    )
    rig.configure(home=tmp_path / "a #1? 100%")
    assert set(targets) <= {rig.cache.info().path} and targets
