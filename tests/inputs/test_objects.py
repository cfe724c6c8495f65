"""Formulas, paths, other libraries' tables and plain objects in templates and rows."""

import datetime as dt
from decimal import Decimal

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import rig_nb as rig
from rig_nb.frames.convert import as_frame, like
from rig_nb.frames.rows import Rows
from rig_nb.inputs.templates import fill
from rig_nb_providers.types.errors import InputError

VARIABLES = {"y": "SECRET", "n": 3, "i": 7}
COLUMNS = {"city": ["Åre", "Bern", None], "sold": [2**62 + 1, None, 3]}


@pytest.mark.parametrize(
    "text",
    [
        r"$\hat{y} = \frac{1}{n}$",
        r"\frac{\hat{y}_{i}}{n} and \sqrt[3]{y}",
        r"$x_{i}^{n}$, \(y_{n}\) and \sum_{i}^{n}",
        "$$\nx_{i} +\ny^{n}\n$$",
        "\\begin{align}\nx_{i} &= \\mathrm{unknown} \\\\\nz^{n}\n\\end{align}",
        r"{\hat {y}} = {\frac {y} {n}}, \sin{f(x)}",
    ],
)
def test_a_formula_is_sent_as_typed(text):
    assert fill(text, VARIABLES).text == text


@pytest.mark.parametrize(
    ("template", "text"),
    [
        (r"$\hat{y} \le {n}$ for {i}", r"$\hat{y} \le 3$ for 7"),
        (r"\frac{ {n} }{{i}}", r"\frac{ 3 }{i}"),
        (r"${n} for file_{i}, or ${n}-${i}", "$3 for file_7, or $3-$7"),
        (r"Text:\n{n} C:\out\report_{i} D:\run{n}", r"Text:\n3 C:\out\report_7 D:\run3"),
    ],
)
def test_placeholders_beside_formulas_and_prices_are_filled(template, text):
    assert fill(template, VARIABLES).text == text


def test_a_column_with_braces_in_its_name_is_named_as_any_other():
    rows = Rows(pd.DataFrame({"price {usd}": [1], "{x}": [2], "a}": [3]}), "<{price {usd}} {{x}} {a}}>")
    assert rows.texts(0, 1) == ["<1 2 3>"] and rows.affixes == ("<", ">")
    assert rows.filled_template == "<{price {usd}} {{x}} {a}}>"


def test_a_path_means_its_file(server, tmp_path):
    (note := tmp_path / "note.txt").write_text("two kettles")
    result = rig.extract([note, tmp_path / "gone.txt"], "item", model="gpt-4o")
    assert list(result.rig_status) == ["ok", "failed"]
    assert len(server.requests) == 1 and "two kettles" in str(server.requests[0])
    filled = fill("{note} {note.name} {folder}", {"note": note, "folder": tmp_path})
    assert (filled.text, filled.attachments[0].data) == (
        f"[note, attached] note.txt {tmp_path}",
        b"two kettles",
    )


def test_an_object_with_only_a_repr_is_refused():
    class Handle:
        def __repr__(self):
            return "Handle(rows=3)"

    for value in (Handle(), [1, {"a": object()}], (n for n in "ab"), pd.DataFrame(COLUMNS).groupby("city")):
        with pytest.raises(InputError, match="no text of its own"):
            fill("{v}", {"v": value})
    with pytest.raises(InputError, match="column text: this Handle"):
        Rows(as_frame([None, Handle()]), None)
    assert fill("{v}", {"v": [Decimal("1.5"), dt.timedelta(0), 1j]}).text == '["1.5", "0:00:00", "1j"]'


def table_of(library, columns):
    if library == "datasets":
        return pytest.importorskip("datasets").Dataset.from_dict(columns)
    table = pa.table(columns)
    return {
        "arrow": table,
        "polars": pl.DataFrame(columns),
        "lazy": pl.LazyFrame(columns),
        "duckdb": duckdb.from_arrow(table),
    }[library]


@pytest.mark.parametrize("library", ["lazy", "duckdb", "datasets"])
def test_a_lazy_table_means_its_rows(library):
    variables = {"t": table_of(library, COLUMNS)}
    assert fill("{t}", variables).text == f"city,sold\nÅre,{2**62 + 1}\nBern,\n,3"
    assert (
        fill("{t:schema}", variables).text == "DataFrame of 3 rows and 2 columns\ncity: string\nsold: int64"
    )


@pytest.mark.filterwarnings("error")
def test_a_dask_frame_and_a_polars_series_mean_all_their_rows():
    frame = pd.DataFrame({"n": range(30)})
    for table in (pytest.importorskip("dask.dataframe").from_pandas(frame, 10), pl.Series("n", range(30))):
        for template in ("{t}", "{t:head}", "{t:sample}", "{t:schema}"):
            assert fill(template, {"t": table}).text == fill(template, {"t": frame}).text


def test_a_huge_lazy_table_is_not_computed_whole():
    variables = {"t": duckdb.sql("select range as n from range(200000000)")}
    assert fill("{t:head}", variables).text == "n\n0\n1\n2\n3\n4"
    with pytest.raises(InputError, match="t:head"):
        fill("{t}", variables)


@pytest.mark.parametrize("library", ["arrow", "polars", "lazy", "duckdb"])
def test_a_sample_is_the_same_rows_every_time(library):
    columns = {"n": list(range(1000))}
    sample = fill("{t:sample}", {"t": pd.DataFrame(columns)}).text
    assert sample == "n\n258\n303\n404\n420\n476\n511\n583\n757\n783\n844"
    assert fill("{t:sample}", {"t": table_of(library, columns)}).text == sample


@pytest.mark.parametrize("library", ["arrow", "polars", "lazy", "duckdb", "datasets"])
def test_other_tables_give_the_prompts_that_pandas_gives(library):
    columns = COLUMNS | {
        "day": [dt.date(2024, 5, 1), None, None],
        "at": [dt.datetime(2024, 5, 1, 9, 30), dt.datetime(2024, 5, 1), None],
        "share": [0.1, 3.0, float("nan")],
        "tags": [["a"], [], None],
        "meta": [{"k": 1}, {"k": 2}, None],
        "ok": [True, None, False],
    }
    template = "|".join(f"{{{name}}}" for name in columns)
    expected = Rows(pd.DataFrame(columns, dtype=object), template).texts(0, 3)
    assert Rows(as_frame(table_of(library, columns)), template).texts(0, 3) == expected


def test_a_result_comes_back_as_the_kind_of_table_that_went_in():
    given = pl.DataFrame(COLUMNS).with_columns(
        size=pl.Series(["s", "l", None], dtype=pl.Enum(["s", "m", "l"]))
    )
    for data in (given, given.lazy(), given.to_arrow()):
        result = (
            as_frame(data).take([0, 0, 2]).assign(n=pd.array([1, None, 2], "Int64"), tags=[["a"], None, []])
        )
        result.attrs["rig_nb"] = "what was extracted"
        back = like(result, data)
        assert type(back) is type(data) and as_frame(back).attrs == result.attrs
        rows = pl.from_arrow(back) if isinstance(back, pa.Table) else back.lazy().collect()
        assert (
            rows.select(given.columns).equals(given[[0, 0, 2]])
            and rows.schema["size"] == given.schema["size"]
        )
        assert (rows["n"].to_list(), rows["tags"].to_list()) == ([1, None, 2], [["a"], None, []])
    assert like(result, duckdb.sql("select 1")) is result
