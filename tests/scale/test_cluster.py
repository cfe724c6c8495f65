"""A real cluster of two processes. Only its workers have the keys."""

import json
import os
import signal
import threading
from collections import Counter

import cloudpickle
import dask.dataframe as dd
import pandas as pd
import pydantic
import pytest
from distributed import Client, LocalCluster
from support.server import Say, Server

import rig_nb as rig
from rig_nb.dask import workers

KEY = "key-that-only-workers-have"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    server, folder = Server(), tmp_path_factory.mktemp("workers")
    keys = {"OPENAI_API_KEY": KEY, "LAB_KEY": KEY, "OPENAI_BASE_URL": server.url}
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=2,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=str(folder),
            env={**keys, "RIG_NB_HOME": str(folder / "home")},
        ) as local,
        Client(local) as client,
    ):
        yield client, server, folder / "home"
    server.close()


@pytest.fixture(autouse=True)
def server(cluster, monkeypatch, number_in):
    server = cluster[1]
    server.requests, server.answer = [], number_in
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    return server


def test_keys_come_from_the_workers_and_are_not_in_the_graph(server, numbered, monkeypatch):
    class Answer(pydantic.BaseModel):
        n: int

    rig.configure(model="gpt-4o-mini")
    lazy = rig.extract(numbered(8, 4), Answer, "{text}", budget=1)
    assert lazy.compute().n.tolist() == list(range(8))
    assert lazy.compute().dtypes.to_dict() == lazy.dtypes.to_dict()
    assert len(server.requests) == 8

    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    lazy = rig.extract(numbered(8, 4), "n int", "{text}", budget=1, variables={"key": KEY})
    for graph in (cloudpickle.dumps(lazy), cloudpickle.dumps(dict(lazy.optimize().dask))):
        assert b"gpt-4o-mini" in graph
        assert KEY.encode() not in graph


def test_added_providers_and_settings_reach_the_workers(server, numbered):
    def extract():
        return rig.extract(numbered(4, 2), "n int", "{text}", model="lab/m").compute()

    rig.add_provider("lab", base_url=server.url, key_env="LAB_KEY", headers={"X-Team": "a"})
    rig.configure(cache="only", allow_providers=["lab"])
    with pytest.raises(rig.ExtractionStopped, match="cache is 'only'"):
        extract()
    rig.configure(cache="on")
    assert extract().n.tolist() == [0, 1, 2, 3]
    rig.configure(cache="only")
    assert rig.extract(numbered(4, 1).compute(), "n int", "{text}", model="lab/m").n.tolist() == [0, 1, 2, 3]
    assert len(server.requests) == 4


def test_another_host_uses_its_own_store(cluster, numbered, monkeypatch):
    spec = workers.JobSpec
    monkeypatch.setattr("rig_nb.dask.graph.JobSpec", lambda **given: spec(**given, host="elsewhere"))
    lazy = rig.extract(numbered(4, 2), "n int", "{text}", model="gpt-4o-mini", budget=1)
    assert not cluster[2].exists()
    lazy.compute()
    assert (cluster[2] / "store.sqlite").exists()


def test_a_worker_with_no_key_or_another_url_sends_nothing(server, numbered, monkeypatch):
    rig.add_provider("lab", base_url=server.url, key_env="NOBODY_HAS_THIS")
    rig.login("lab", "only-on-the-client")
    with pytest.raises(rig.ExtractionStopped, match="their own environment") as stop:
        rig.extract(numbered(4, 1), "n int", "{text}", model="lab/m").compute()
    rig.logout("lab")
    assert stop.value.frame.rig_status.tolist() == ["pending"] * 4
    monkeypatch.setenv("OPENAI_BASE_URL", server.url + "/other")
    with pytest.raises(rig.InputError, match="OPENAI_BASE_URL"):
        rig.extract(numbered(4, 1), "n int", "{text}", model="gpt-4o-mini", budget=1).compute()
    assert not server.requests


def test_the_budget_holds_however_often_the_frame_is_computed(cluster, server, numbered):
    server.answer = lambda body: Say('{"n": 1}', usage=(20, 100))  # ten cents
    model = rig.model("custom/m", base_url=server.url, like="gpt-4o", prices=rig.Prices(0, 1000))
    lazy = rig.extract(numbered(40, 4), "n int", "{text}", model=model, max_tokens=100, budget=2.2)
    for scheduler in (cluster[0], "threads"):
        for partition in lazy.partitions:
            with pytest.raises(rig.ExtractionStopped, match=r"left of the budget of \$0.55"):
                partition.compute(scheduler=scheduler)
        assert len(server.requests) == 20
    more = rig.extract(numbered(40, 4), "n int", "{text}", model=model, max_tokens=100, budget=2.2)
    assert set(more.compute().rig_status) == {"ok"}
    assert len(server.requests) == 40


def test_ceilings_are_divided_among_the_workers(numbered, crowd):
    options = {"model": "gpt-4o-mini", "budget": 1}
    rig.extract(numbered(48, 8), "n int", "{text}", concurrency=4, **options).compute()
    assert 2 <= crowd.most <= 4
    assert workers.divided({"concurrency": 5, "rpm": 60, "tpm": 9}, 2) == {
        "concurrency": 2,
        "rpm": 30,
        "tpm": 4.5,
    }
    with pytest.raises(rig.InputError, match="among 2 workers"):
        rig.extract(numbered(48, 8), "n int", "{text}", concurrency=1, **options)


def test_a_killed_worker_loses_and_doubles_no_row(cluster, server, numbered, number_in, tmp_path):
    victim, once = min(cluster[0].run(os.getpid).values()), threading.Lock()

    def answer(body):
        if len(server.requests) >= 200 and once.acquire(blocking=False):
            os.kill(victim, getattr(signal, "SIGKILL", signal.SIGTERM))
        return Say(json.dumps(number_in(body)), delay=0.05)

    server.answer = answer
    numbered(480, 8).to_parquet(tmp_path / "in")
    lazy = rig.extract(
        dd.read_parquet(tmp_path / "in"), "n int", "{text}", model="gpt-4o-mini", budget=1, concurrency=8
    )
    lazy.to_parquet(tmp_path / "out")
    result = pd.read_parquet(tmp_path / "out")
    assert victim not in cluster[0].run(os.getpid).values()
    assert result.id.tolist() == result.n.tolist() == list(range(480))
    assert set(result.rig_status) == {"ok"}
    # Only what was in flight, or not yet written to the store, is asked again: less than one partition.
    assert max(Counter(server.texts).values()) <= 2
    assert len(server.requests) < 480 + 60
