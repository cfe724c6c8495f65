import os
import shutil
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing

import httpx
import pytest

import rig_nb as rig
from rig_nb.store.database import database
from rig_nb.store.keys import request_key


@pytest.fixture
def path(tmp_path):
    (tmp_path / "home").mkdir()
    return tmp_path / "home" / "store.sqlite"


def python(program):
    return subprocess.Popen(
        [sys.executable, "-c", "import rig_nb as rig\n" + program], stdout=-1, stderr=-1, text=True
    )


def ask_twice(next_cell):
    rig.prompt("Hi", model="gpt-4o")
    database().flush()
    next_cell()
    assert rig.prompt("Hi", model="gpt-4o").cached
    assert len(rig.runs()) == 2


def test_the_store_is_private_announced_once_and_holds_no_key(server, path, capsys, next_cell):
    ask_twice(next_cell)
    assert capsys.readouterr().err.count(str(path)) == 1
    assert os.name == "nt" or stat.S_IMODE(path.stat().st_mode) == 0o600
    assert server.env["OPENAI_API_KEY"].encode() not in path.read_bytes()


def test_keys_are_part_of_the_format():
    request = rig.CompletionRequest([rig.Message.system("S"), rig.Message.user("Hi")], temperature=0)
    assert request_key("model", request).hex() == "b9cce7de35afba847db02d48ee75f530"


def test_no_home_keeps_nothing_on_disk(server, path, next_cell):
    rig.configure(home=None)
    rig.prompt("Only in memory", model="gpt-4o")
    next_cell()
    assert rig.prompt("Only in memory", model="gpt-4o").cached and not path.exists()


def newer(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript("CREATE TABLE future (x); PRAGMA user_version = 99")


def foreign(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("CREATE TABLE ledger (x)")


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (newer, "newer release"),
        (foreign, "not a rig-nb store"),
        (lambda p: p.write_bytes(b"junk" * 999), "not a database"),
    ],
)
def test_a_file_that_is_not_ours_to_use_is_left_untouched(server, path, capsys, next_cell, make, cause):
    make(path)
    before = path.read_bytes()
    ask_twice(next_cell)
    assert capsys.readouterr().err.count(cause) == 1 and path.read_bytes() == before


def test_a_home_that_cannot_be_made_costs_no_result(server, tmp_path, capsys, next_cell):
    (tmp_path / "home").write_text("a file")
    ask_twice(next_cell)
    assert capsys.readouterr().err.count("cannot be opened") == 1


@pytest.mark.parametrize(
    ("spoil", "mend"),
    [("max_page_count = 1", "max_page_count = 99999"), ("query_only = 1", "query_only = 0")],
)
def test_a_full_or_read_only_disk_costs_no_result_and_is_caught_up_with(
    server, capsys, next_cell, spoil, mend
):
    server.answer = lambda _: "long " * 9999
    database()._writer.execute(f"PRAGMA {spoil}")
    ask_twice(next_cell)
    assert capsys.readouterr().err.count("cannot be written") == 1
    database()._writer.execute(f"PRAGMA {mend}")
    assert rig.cache.info().answers == 1


def test_damage_in_the_middle_of_the_file_costs_no_result(server, path):
    python("rig.prompt('Hi', model='gpt-4o')").communicate()
    data = path.read_bytes()
    path.write_bytes(data[:4096] + b"\xff" * (len(data) - 4096))
    out, err = python("print(rig.prompt('Hi', model='gpt-4o').text, len(rig.runs()))").communicate()
    assert out == "You said: Hi 1\n" and err.count("rig-nb:") == 1


def test_several_processes_share_one_new_store(server):
    program = "rig.extract([f'{} row {{n}}' for n in range(100)], 'a', model='gpt-4o')"
    processes = [python(program.format(name)) for name in "abc"]
    assert ["cannot" in process.communicate()[1] or process.returncode for process in processes] == [0] * 3
    assert rig.cache.info().answers == 300 and len(rig.runs(since="1h")) == 3 and rig.runs().empty


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_pool_of_forked_workers_loses_no_answer(server):
    program = """
import multiprocessing
def ask(n): return rig.prompt(f'{n}', 'gpt-4o').text
ask(0)
with multiprocessing.get_context('fork').Pool(2) as pool: pool.map(ask, range(1, 20))
"""
    assert "cannot" not in python(program).communicate()[1] and rig.cache.info().answers == 20


def test_a_value_that_sqlite_cannot_hold_stops_no_later_write():
    odd = rig.CompletionResponse((rig.Reasoning("\ud800"), rig.Text("\ud800")), usage=rig.Usage(2**64))
    rig.prompt("Hi", rig.FakeModel([odd]))
    assert database().flush() and rig.runs()["text"].tolist() == ["\ufffd"]


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot delete an open file")
def test_a_store_that_is_deleted_is_made_again(server, path):
    rig.cache.info()
    path.unlink()
    rig.prompt("Hi", "gpt-4o")
    assert rig.cache.info().answers == 1 and path.exists()


def test_a_store_that_is_only_locked_is_not_taken_for_an_empty_one(server, path, monkeypatch):
    python("rig.prompt('Hi', 'gpt-4o')").communicate()
    monkeypatch.setattr("rig_nb.store.format.BUSY_SECONDS", 0.01)
    with closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN EXCLUSIVE")
        with pytest.raises(rig.StoreError, match="locked"):
            rig.prompt("Hi", "gpt-4o")
    assert rig.prompt("Hi", "gpt-4o").cached


def test_exported_answers_replay_elsewhere(server, tmp_path, next_cell):
    python("rig.prompt('Another kernel', model='gpt-4o')").communicate()
    rig.prompt("Hi", model="gpt-4o")
    rig.embed(["a"], model="text-embedding-3-small")
    assert rig.cache.export(tmp_path / "answers") == 2
    rig.configure(home=tmp_path / "elsewhere", cache="only")
    assert rig.cache.load(tmp_path / "answers") == 2
    next_cell()
    assert rig.prompt("Hi", model="gpt-4o").cached and rig.embed(
        ["a"], model="text-embedding-3-small"
    ).shape == (1, 3)


def test_an_export_never_overwrites_another_file(tmp_path):
    (other := tmp_path / "thesis.txt").write_text("years of work " * 99)
    for action in (rig.cache.export, rig.cache.load):
        with pytest.raises(rig.StoreError, match="not a database"):
            action(other)
    assert other.read_text() == "years of work " * 99


def test_clearing_by_age_or_model(server, path):
    rig.compare("A secret", models=["gpt-4o", "gpt-4o-mini"])
    assert rig.cache.clear(older_than="1d") == 0
    assert rig.cache.clear(model="gpt-4o") == 1 and rig.cache.info().by_model == {"openai/gpt-4o-mini": 1}
    assert len(rig.runs()) == 2
    assert rig.cache.clear(log=True) == 1 and b"A secret" not in path.read_bytes()
    with pytest.raises(rig.InputError, match="7d"):
        rig.cache.clear(older_than="a while")


def test_a_key_echoed_in_a_refusal_or_by_a_transport_is_not_logged():
    key = "sk-a-very-secret-key"

    def refuse(request):
        return httpx.Response(200, json={"choices": [{"message": {"refusal": key}, "finish_reason": "stop"}]})

    def crash(request):
        raise RuntimeError(request.headers["authorization"])

    for handler in (refuse, crash):
        model = rig.model(
            "custom/m", base_url="http://127.0.0.1:9", api_key=key, transport=httpx.MockTransport(handler)
        )
        with pytest.raises((rig.ProviderError, RuntimeError), match="hidden"):
            rig.prompt("Hi", model)
    assert key not in rig.runs().to_csv()


def test_a_deleted_folder_is_not_made_again_when_there_is_nothing_to_write(server, path):
    rig.prompt("Hi", "gpt-4o")
    db = database()
    db.flush()
    shutil.rmtree(path.parent)
    assert db.flush() and not path.parent.exists()
