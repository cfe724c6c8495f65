"""A store written by the first release opens whole, and the program that wrote it replays with no request."""

import json
import runpy
import shutil
from pathlib import Path

import httpx
import pytest

import rig_nb as rig

RELEASED = Path(__file__).with_name("released")
EXPECTED = json.loads((RELEASED / "expected.json").read_text("utf-8"))
PROGRAM = runpy.run_path(str(RELEASED / "program.py"), run_name="program")


@pytest.fixture(autouse=True)
def released_store(isolated, tmp_path, monkeypatch):
    (tmp_path / "home").mkdir()
    shutil.copy(RELEASED / "store.sqlite", tmp_path / "home")
    monkeypatch.chdir(tmp_path)
    PROGRAM["write_files"]()


def test_it_opens_whole():
    log, spend = EXPECTED["log"], rig.cost(since="all")
    assert rig.cache.info().by_model == log["answers"]
    runs = rig.runs(since="all")
    assert PROGRAM["columns"](runs, "kind", "model", "status", "prompt", "text") == log["runs"]
    assert len(rig.runs("turn", since="all")) == log["turns"]
    assert spend["requests"].sum() == log["requests"]
    assert spend["known_cost_usd"].sum() == pytest.approx(log["known_cost_usd"])


def test_it_can_be_imported_into_a_new_store(tmp_path):
    old = shutil.copy(RELEASED / "store.sqlite", tmp_path / "old.sqlite")
    rig.configure(home=tmp_path / "new")
    assert rig.cache.load(old) == sum(EXPECTED["log"]["answers"].values())
    assert replayed("plain_extractions") == EXPECTED["plain_extractions"]


@pytest.mark.parametrize("cache", ["on", "only"])
@pytest.mark.parametrize("step", PROGRAM["STEPS"])
def test_its_program_replays_with_no_request(step, cache):
    rig.configure(cache=cache)
    assert replayed(step) == EXPECTED[step]


def replayed(step):
    sent = []

    def refuse(request):
        if request.method == "POST":  # asking a server which models it has costs nothing
            sent.append(request.url.path)
        return httpx.Response(404, json={"error": {"message": "Nothing is served here."}})

    try:
        answers = PROGRAM["STEPS"][step](PROGRAM["models_on"](httpx.MockTransport(refuse)))
    finally:
        assert sent == []
    return json.loads(json.dumps(answers))
