"""The one parser of examples, labels and corrections, on cells as spreadsheets save them."""

import io
import json
from datetime import date, datetime

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rig_nb as rig
from rig_nb.frames.parsing import CellParser
from rig_nb.schemas import as_schema


def parsed(kind, *column):
    return CellParser(as_schema(f"x {kind}").fields[0], column).parse(column[0])


@pytest.mark.parametrize(
    ("kind", "column", "value"),
    [
        *(
            ("float", [text], -1234.5)
            for text in ("-$1,234.50", "$-1234.5", "(1,234.50)", "1.234,5-", "−1\u202f234,5 €")
        ),
        ("float", ["USD 5"], 5),
        ("float", ["1,234", "2,5"], 1.234),
        ("float", ["1,234", "$2.50"], 1234),
        ("float", ["1.234", "2.000,5"], 1234),
        ("float", ["1.234"], 1.234),
        ("float", [1.234, "2,5"], 1.234),
        ("int", ["1.200", "1.000.000"], 1200),
        ("int", ["12,34,567"], 1234567),
        ("int", ["1.2E+03"], 1200),
        ("int", ["#N/A"], None),
        ("bool", ["WAHR"], True),
        ("date", ["01/02/2024", "25/03/2024"], date(2024, 2, 1)),
        ("date", ["01/02/2024", "3/25/2024", "2024-05-06"], date(2024, 1, 2)),
        ("date", ["Monday, 2nd of Sept 2024"], date(2024, 9, 2)),
        ("date", ["25-Mar-24"], date(2024, 3, 25)),
        ("datetime", ["March 25, 2024 at 7:30 p.m."], datetime(2024, 3, 25, 19, 30)),
        ("list[str]", ["Smith, Ann; Doe, Jo"], ["Smith, Ann", "Doe, Jo"]),
        ("list[a|b|c]", ["[A, b; c]"], ["a", "b", "c"]),
    ],
    ids=str,
)
def test_a_cell_is_read_by_itself_or_by_its_column(kind, column, value):
    assert parsed(kind, *column) == value


@pytest.mark.parametrize(
    ("kind", "column", "said"),
    [
        ("float", ["1,234", "2,5", "2.5"], "ambiguous"),
        ("int", ["1.000"], "ambiguous"),
        ("float", ["12%"], "percentage"),
        ("float", ["(-5)"], "not a number"),
        ("float", ["5-10"], "not a number"),
        ("date", ["01/02/2024", "25/03/2024", "03/25/2024"], "ambiguous"),
        ("datetime", ["25/03/2024 25:00"], "not a time"),
    ],
    ids=str,
)
def test_what_has_two_readings_or_none_is_refused(kind, column, said):
    with pytest.raises(ValueError, match=said):
        parsed(kind, *column)


def test_examples_as_a_spreadsheet_saves_them(server):
    saved = 'Text,Paid On,Total,tone\na,25/03/2024,"$1,234.50",Warm \nb,01/04/2024,"$1,000",cold\n,,,\n'
    examples = pd.read_csv(io.StringIO(saved))
    rig.extract(
        ["c"], "paid_on date, total float!, tone warm|cold", "{text}", model="gpt-4o", examples=examples
    )
    assert [json.loads(m["content"]) for m in server.requests[0]["messages"] if m["role"] == "assistant"] == [
        {"paid_on": "2024-03-25", "total": 1234.5, "tone": "warm"},
        {"paid_on": "2024-04-01", "total": 1000, "tone": "cold"},
    ]


KINDS = ["int", "float", "bool", "date", "datetime", "a|b", "list[int]", "list[list[date]]"]
PIECES = [*"0129,.-+e$()[]'\" /:;٣²", "000", "2024", "mar", "pm", "T", "1e999"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=10).map("".join)


@settings(derandomize=True, deadline=None, database=None)
@given(st.sampled_from(KINDS), TEXTS, TEXTS)
def test_any_text_is_read_or_refused_in_words(kind, text, neighbour):
    try:
        parsed(kind, text, neighbour)
    except ValueError as reason:
        assert str(reason).split()[0].strip(",") in ("not", "neither", "ambiguous", "a", "too")
