import re
from itertools import pairwise

import dask.dataframe as dd
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.server import Fail, last_text

import rig_nb as rig
from rig_nb.extraction.splitting import spans

LEDGER = "\n".join(f"Item part{n} costs {n}." for n in range(200))


def items(body):
    found = re.findall(r"Item (\w+) costs (\d+)\.", last_text(body))
    return {"records": [{"name": name, "price": int(price)} for name, price in found]}


@pytest.fixture(autouse=True)
def model(server):
    server.answer = items
    rig.configure(model=rig.model("gpt-4o-mini", info=rig.ModelInfo(context_tokens=1000)))


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text("ab é語.\n", min_size=1, max_size=300), st.integers(4, 80))
def test_pieces_cover_the_text_and_fit(text, room):
    found = spans(text, room)
    assert (found[0].start, found[-1].stop) == (0, len(text))
    assert all(len(text[start:stop].encode()) <= room for start, stop in found)
    assert all(one.start < other.start <= one.stop for one, other in pairwise(found))


def test_records_in_an_overlap_count_once_and_say_where_they_were(server):
    frame = pd.DataFrame({"id": [1, 2, 3], "text": ["Item pen costs 2.", LEDGER, None]}, index=list("xxy"))
    for _ in range(2):
        result = rig.extract(
            frame, "name, price int", "File {id}: {text}", many=True, split=True, details=True
        )
        assert result["name"].tolist() == ["pen", *(f"part{n}" for n in range(200)), pd.NA]
        assert len(server.requests) == len(set(server.texts)) > result["rig_piece"].max() > 3
    assert sum(len(items(body)["records"]) for body in server.requests) > 201
    assert all(text.startswith("File ") for text in server.texts)
    long = result[result["id"] == 2]
    assert set(long["text"]) == {LEDGER} and set(long.index) == {"x"}
    assert all(f"{row.name} " in LEDGER[row.rig_start : row.rig_end] for row in long.itertuples())
    assert long["rig_input_tokens"].sum() == 20 * (len(server.requests) - 2)


def test_equal_records_that_stand_apart_are_both_kept():
    text = "Item pen costs 2.\n" + "Nothing here.\n" * 40 + "Item pen costs 2."
    assert rig.extract([text], "name, price int", many=True, split=200)["rig_piece"].tolist() == [1, 2]


def test_fields_are_joined_and_a_disagreement_is_reported(server, capsys):
    def answer(body):
        text = last_text(body)
        total = 5 if "part0 " in text else 6 if "part199 " in text else None
        return {
            "buyer": "Ada" if "part100 " in text else None,
            "total": total,
            "parts": re.findall(r"part\d+", text),
        }

    server.answer = answer
    [row] = rig.extract([LEDGER], "buyer, total int, parts list[str]", split=True).itertuples()
    assert (row.buyer, row.total, row.rig_status) == ("Ada", pd.NA, "ok")
    assert row.parts == [f"part{n}" for n in range(200)] and row.rig_pieces == len(server.requests)
    assert "disagree on total" in row.rig_error and "5 (piece 1)" in row.rig_error
    assert "pieces disagree" in capsys.readouterr().err


@pytest.mark.parametrize("many", [False, True])
def test_a_row_fails_with_any_of_its_pieces(server, many):
    good = items if many else lambda _: {"name": "a", "price": 1}
    server.answer = lambda body: Fail(400) if "part199 " in last_text(body) else good(body)
    result = rig.extract([LEDGER, "Item pen costs 2."], "name, price int", many=many, split=True)
    assert result["rig_status"].tolist() == ["failed", "ok"] and pd.isna(result["name"].iloc[0])
    assert "(piece" in result["rig_error"].iloc[0]


@pytest.mark.parametrize("many", [False, True])
def test_no_rows(many):
    assert rig.extract(pd.DataFrame({"text": []}), "name", many=many, split=True, details=True).empty


def test_a_dask_frame_is_split():
    lazy = dd.from_pandas(pd.DataFrame({"text": [LEDGER, "Item pen costs 2."]}), npartitions=2)
    result = rig.extract(lazy, "name, price int", "{text}", many=True, split=True, budget=1).compute()
    assert result["price"].tolist() == [*range(200), 2]
