"""The SQL tool, on real DuckDB."""

import duckdb
import pandas as pd
import polars as pl
import pytest

from rig_nb.agents import data_tool
from rig_nb.agents.data_tool import DataTool, QueryError
from rig_nb_providers.types.errors import InputError

SALES = pd.DataFrame(
    {"region": ["north", "south", "north"], "Units sold": [1, 2, 4], "order": ["x", 7, None]}
)


def test_the_model_is_told_names_and_types_and_no_value():
    others = {"lazy": pl.LazyFrame({"a": [1.5]}), "rel": duckdb.sql("select date '2024-01-02' as day")}
    months = SALES.groupby(pd.period_range("2024-01", periods=3, freq="M", name="month"))["Units sold"].sum()
    tool = DataTool({"sales": SALES.astype({"region": "category"}), "months": months, **others})
    assert tool.instructions.splitlines()[1:] == [
        'TABLE sales (region VARCHAR, "Units sold" BIGINT, "order" VARCHAR)',
        'TABLE months (month VARCHAR, "Units sold" BIGINT)',
        "TABLE lazy (a DOUBLE)",
        "TABLE rel (day DATE)",
    ]
    result = tool.query(
        'select month, a, day, sum(s."Units sold") n from sales s, months, lazy, rel group by all order by 1'
    )
    assert result.text.splitlines()[:2] == ["month,a,day,n", "2024-01,1.5,2024-01-02,7"]
    assert result.frame.n.dtype == "Int64"


def test_a_difference_of_times_is_a_duration():
    result = DataTool({"sales": SALES}).query(
        "select timestamp '2024-01-03 06:00' - timestamp '2024-01-01' as d"
    )
    assert result.text == "d\n2 days 06:00:00"


def test_the_result_is_whole_and_the_model_sees_its_first_rows():
    result = DataTool({"t": pd.DataFrame({"n": range(100_000)})}).query("select n from T where n % 2 = 0;")
    assert list(result.frame.n) == list(range(0, 100_000, 2))
    assert result.text.splitlines()[-2:] == ["98", "[The first 50 of 50,000 rows. The user has them all.]"]


@pytest.mark.parametrize(
    ("sql", "said"),
    [
        ("select * from read_text('{file}')", "Only the tables named"),
        ("select * from '{file}'", "Only the tables named"),
        ("select * from SALES_NOT_GIVEN", "does not exist"),
        ("copy sales to '{file}'", "exactly one SELECT"),
        ("select 1; set enable_external_access = true", "exactly one SELECT"),
        ("load json", "exactly one SELECT"),
        ("select regoin from sales", "region"),
    ],
)
def test_only_the_frames_named_can_be_read_and_nothing_written(tmp_path, sql, said):
    (file := tmp_path / "private.csv").write_text("a\nsecret")
    with pytest.raises(QueryError, match=said):
        DataTool({"sales": SALES}).query(sql.format(file=file))
    assert file.read_text() == "a\nsecret"


@pytest.mark.parametrize(
    ("limit", "value", "sql", "said"),
    [
        ("MAX_SECONDS", 1, "select sum(hash(range)) from range(1000000000000)", "stopped after 1 second"),
        ("MAX_MEMORY_BYTES", 30_000_000, "select list(range) from range(100000000)", "memory"),
        ("MAX_RESULT_ROWS", 2, "from sales", "more than 2 rows"),
    ],
)
def test_time_memory_and_rows_are_capped(monkeypatch, limit, value, sql, said):
    monkeypatch.setattr(data_tool, limit, value)
    with pytest.raises(QueryError, match=said):
        DataTool({"sales": SALES}).query(sql)


@pytest.mark.parametrize("data", [SALES, {}, {"sales": "sales.csv"}, {1: SALES}, {"a": SALES, "A": SALES}])
def test_what_is_not_named_frames_is_refused(data):
    with pytest.raises(InputError):
        DataTool(data)


def test_a_type_that_pandas_lacks_comes_as_text_and_columns_may_share_a_name():
    values = [f"{2**128 - 1}::uhugeint", "'101'::bit", "[12::bignum]", "timetz '10:00:00+02'", "7", "'x'"]
    result = DataTool({"sales": SALES}).query("select " + ", ".join(f"{each} as a" for each in values))
    assert result.frame.iloc[0].tolist() == [str(2**128 - 1), "101", "[12]", "10:00:00+02", 7, "x"]
    assert list(result.frame.columns) == ["a"] * 6


@pytest.mark.parametrize("value", ["'infinity'::date", "time '24:00:00'", "interval '1000000 years'"])
def test_a_value_beyond_pandas_is_refused_with_advice(value):
    with pytest.raises(QueryError, match="Cast it to VARCHAR"):
        DataTool({"sales": SALES}).query(f"select {value}")
