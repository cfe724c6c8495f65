"""What happens on the client, and on Dask's threaded scheduler."""

import threading
from types import SimpleNamespace

import cloudpickle
import dask
import httpx
import pandas as pd
import pyarrow as pa
import pytest
from dask.dataframe.utils import make_meta
from support.server import Fail, Say

import rig_nb as rig
from rig_nb.dask.portable import portable_template
from rig_nb.frames.columns import Columns
from rig_nb.frames.rows import Rows
from rig_nb.limits.budgets import Budget

PAID = {"model": "gpt-4o-mini", "budget": 5}
EVERY_KIND = "name, n int, x float, ok bool, day date, mood good|bad, tags list[str], said quote"
SECRET = "secret-0123456789-abcdef"


@pytest.fixture(autouse=True)
def threads():
    with dask.config.set(scheduler="threads", num_workers=4):
        yield


@pytest.mark.parametrize("options", [{}, {"many": True, "prefix": "p_"}, {"evidence": True, "details": True}])
def test_the_lazy_dtypes_are_those_of_every_partition(server, numbered, options):
    data = numbered(6, 3)
    lazy = rig.extract(data[data.id > 1], EVERY_KIND, "{text}", **PAID, **options)
    lazy._repr_html_(), repr(lazy)
    assert not server.requests
    parts = dask.compute(*lazy.to_delayed())
    assert [len(part) for part in parts] == [0, 2, 2]
    for frame in (*parts, lazy.compute()):
        assert frame.dtypes.to_dict() == lazy.dtypes.to_dict()


def test_the_result_and_the_stored_answers_are_those_of_pandas(server, numbered, number_in, tmp_path):
    server.answer = number_in
    (tmp_path / "guide.txt").write_text("A guide.")
    data, template = numbered(9, 3), 'As {{x}} or {"a": 1} for {job.topic}:\n```\n{id} {job}\n```\n{text}'
    options = {
        "variables": {"job": SimpleNamespace(topic="{id}")},
        "attach": tmp_path / "guide.txt",
        "examples": pd.DataFrame({"text": ["row 77"], "n": [77]}),
        **PAID,
    }
    eager = rig.extract(data.compute(), "n int", template, **options)
    lazy = rig.extract(data, "n int", template, **options)
    (tmp_path / "guide.txt").unlink()
    pd.testing.assert_frame_equal(lazy.compute(), eager)
    assert eager.n.tolist() == list(range(9))
    assert len(server.requests) == 9


@pytest.mark.parametrize(
    "template",
    [
        "{{{text}}}{text}",
        "{ {text} } {x} {{x}}",
        "```\n{text}\n{x}\nf'{x}'\n```",
        "{m['k']}{table:head}{a b} ~~~",
    ],
)
def test_a_portable_template_gives_the_same_prompts(template):
    frame = pd.DataFrame({"text": ["one"], "m": [{"k": 1}], "a b": [2]})
    variables = {"x": "{text}", "table": pd.DataFrame({"v": range(9)})}
    portable, texts = portable_template(template, Columns(frame), variables)
    expected = Rows(frame, template, variables=variables).texts(0, 1)
    assert Rows(frame, portable, variables=texts).texts(0, 1) == expected


def test_a_series_needs_no_template(server, numbered, number_in):
    server.answer = number_in
    assert rig.extract(numbered(4, 2).text, "n int", **PAID).compute().n.tolist() == [0, 1, 2, 3]


def test_only_the_text_of_used_variables_travels(server, numbered):
    variables = {"job": SimpleNamespace(topic="gardening", token=SECRET), "lock": threading.Lock()}
    lazy = rig.extract(numbered(4, 2), "n int", "{job.topic} {text}", variables=variables, **PAID)
    graph = cloudpickle.dumps(lazy)
    assert b"gardening" in graph
    assert SECRET.encode() not in graph


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"template": "{txet}"}, "neither a column nor a variable"),
        ({"schema": "n, n"}, "twice"),
        ({"model": "nobody/model"}, "No provider"),
        ({"budget": None}, "Give a budget"),
        ({"model": "ollama/small", "fallback": "gpt-4o", "budget": None}, "gpt-4o costs money"),
        ({"budget": Budget(1)}, "amount in dollars"),
        ({"rpm": 0}, "rpm is a number"),
        ({"sample": 2}, "sample needs"),
        ({"dry_run": True}, "dry_run needs"),
        ({"background": True}, "persist"),
        ({"fresh": True}, "pay again"),
        ({"approve": True}, "approve"),
        ({"system": "Use dummy-key-for-tests."}, "OPENAI_API_KEY would go into"),
        ({"hooks": [SimpleNamespace(on_turn=print, lock=threading.Lock())]}, "cannot be sent"),
    ],
)
def test_mistakes_fail_at_once(server, numbered, change, message):
    with pytest.raises(rig.InputError, match=message):
        rig.extract(numbered(4, 2), **{"schema": "n int", "template": "{text}", **PAID, **change})


@pytest.mark.parametrize("role", ["model", "fallback"])
@pytest.mark.parametrize(
    "options",
    [
        {"api_key": SECRET},
        {"api_key": lambda: SECRET},
        {"headers": {"x-gate": SECRET}},
        {"base_url": f"http://me:{SECRET}@127.0.0.1:9/v1"},
        {"base_url": f"http://127.0.0.1:9/v1?k={SECRET}"},
        {"transport": httpx.MockTransport(print)},
    ],
)
def test_a_model_that_holds_a_credential_is_refused(server, numbered, options, role):
    with pytest.raises(rig.InputError, match="cannot go to Dask's workers") as refusal:
        rig.extract(numbered(4, 2), "n int", "{text}", **{**PAID, role: rig.model("gpt-4o", **options)})
    assert SECRET not in str(refusal.value)


def test_a_provider_that_holds_a_credential_or_is_not_allowed_is_refused(server, numbered):
    rig.add_provider("lab", base_url=server.url, headers={"X-Api-Key": SECRET})
    with pytest.raises(rig.InputError, match="headers"):
        rig.extract(numbered(4, 2), "n int", "{text}", model="lab/m")
    rig.configure(allow_providers=["lab"])
    with pytest.raises(rig.InputError, match="allow_providers"):
        rig.extract(numbered(4, 2), "n int", "{text}", **PAID)


def test_the_optimiser_never_asks_a_partition_twice(server, numbered, number_in):
    rig.configure(cache="off")
    server.answer = number_in
    lazy = rig.extract(numbered(12, 3), "n int", "{text}", **PAID)
    head, total, some = dask.compute(lazy.head(2, compute=False), lazy.n.sum(), lazy[lazy.n > 8][["id"]])
    assert (len(head), total, len(some), len(server.requests)) == (2, 66, 3, 12)
    lazy.head(1)
    assert len(server.requests) == 16


def test_a_stopped_partition_raises_and_computing_again_finishes_it(server, numbered, number_in):
    server.script = [{"n": 0}, {"n": 1}, Fail(429, "You exceeded your quota.", "insufficient_quota")]
    server.answer = number_in
    lazy = rig.extract(numbered(5, 1), "n int", "{text}", concurrency=1, **PAID)
    with pytest.raises(rig.ExtractionStopped, match="Partition 1 of 1 stopped") as stop:
        lazy.compute()
    assert stop.value.frame.rig_status.tolist() == ["ok"] * 2 + ["pending"] * 3
    assert lazy.compute().n.tolist() == list(range(5))
    assert len(server.requests) == 6


def test_the_default_allowance_is_divided_and_nobody_is_asked(server, numbered, monkeypatch):
    monkeypatch.setattr("rig_nb.runtime.cell.confirm", lambda question: True)
    server.answer = lambda body: Say('{"n": 1}', usage=(1_000_000, 1))
    model = rig.model("custom/big:cloud", base_url=server.url)
    with pytest.raises(rig.ExtractionStopped, match="price is unknown"):
        rig.extract(numbered(8, 2), "n int", "{text}", model=model, concurrency=1).compute(scheduler="sync")
    assert len(server.requests) == 2


def test_threads_share_the_concurrency(server, numbered, crowd):
    rig.extract(numbered(24, 4), "n int", "{text}", concurrency=3, **PAID).compute()
    assert crowd.most == 3


def test_a_list_column_goes_to_parquet_with_its_type(server, numbered, tmp_path):
    lazy = rig.extract(numbered(4, 2), EVERY_KIND, "{text}", **PAID)
    schema = pa.Schema.from_pandas(make_meta(lazy), preserve_index=False)
    schema = schema.set(schema.get_field_index("tags"), pa.field("tags", pa.list_(pa.string())))
    lazy.to_parquet(tmp_path / "out", schema=schema, write_index=False)
    assert [list(tags) for tags in pd.read_parquet(tmp_path / "out").tags] == [["text"]] * 4


def test_the_magic_sends_nothing_until_the_frame_is_computed(kernel, server):
    kernel.run(
        "import dask.dataframe as dd, pandas as pd, pydantic\n"
        "class Answer(pydantic.BaseModel):\n    n: int\n"
        "topic, ddf = 'Count', dd.from_pandas(pd.DataFrame({'text': list('abcd')}), npartitions=2)"
    )
    kernel.run("%%extract ddf --schema Answer -m gpt-4o-mini --budget 1 --into lazy\n{topic}: {text}")
    assert "Dask DataFrame Structure" in kernel.run("lazy").text
    assert not server.requests
    assert kernel.run("print(lazy.n.sum().compute())").text.strip() == "12"
