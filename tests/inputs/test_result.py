import enum
import io
import json
import uuid
from datetime import date, datetime
from decimal import Decimal
from typing import Annotated

import numpy as np
import pandas as pd
import pydantic
import pytest

from rig_nb.extraction.records import Records
from rig_nb.extraction.result import build
from rig_nb.schemas import as_schema


class Size(enum.StrEnum):
    SMALL = "s"
    LARGE = "l"


class Place(pydantic.BaseModel):
    city: str
    size: Size | None = None


class Order(pydantic.BaseModel):
    name: str
    n: int
    price: Decimal
    paid: bool
    day: date
    at: datetime
    place: Place | None
    stops: list[Place]
    tags: set[str]
    id: uuid.UUID
    either: int | str
    extra: dict[str, int]


ORDER = {
    "name": "Zoë",
    "n": 2**62 + 1,
    "price": 2.5,
    "paid": False,
    "day": "0001-01-01",
    "at": "2024-05-01T12:00:00+02:00",
    "place": {"city": "Bern", "size": "l"},
    "stops": [{"city": "Biel", "size": "s"}],
    "tags": ["b", "a"],
    "id": str(uuid.UUID(int=1)),
    "either": 3,
    "extra": {},
}


def built(frame, spec, answers, source="", attached=False, many=False, evidence=False, **options):
    """The result of these answers; None is a failed row."""
    records = Records(as_schema(spec), many=many, evidence=evidence)
    values = [answer and records.read(json.dumps(answer), source, True, attached) for answer in answers]
    statuses = ["ok" if answer else "failed" for answer in answers]
    return build(frame, records, values, statuses, [None if a else "bad\ud800" for a in answers], **options)


def rows(number):
    return pd.DataFrame({"text": ["x"] * number})


def test_each_field_gets_a_typed_column():
    result = built(rows(3), Order, [ORDER, None, {**ORDER, "place": None, "either": "x", "stops": []}])
    assert result.frame.iloc[0].to_dict() == {
        "text": "x",
        **{key: ORDER[key] for key in ("name", "n", "price", "paid", "stops", "id")},
        "day": datetime(1, 1, 1),
        "at": datetime(2024, 5, 1, 10),
        "place.city": "Bern",
        "place.size": "l",
        "tags": ["a", "b"],
        "either": "3",
        "extra": "{}",
        "rig_status": "ok",
        "rig_error": None,
    }
    dtypes = result.frame[["name", "n", "price", "paid", "day", "place.size", "stops"]].dtypes
    assert " ".join(map(str, dtypes)) == "string Int64 object boolean datetime64[us] category object"
    assert result.frame.iloc[1, 1:-2].isna().all()
    assert result.notes == ["Times in at that came with an offset were converted to UTC."]
    again = pd.read_parquet(io.BytesIO(result.frame.to_parquet()))
    lists = ["stops", "tags"]
    pd.testing.assert_frame_equal(
        again.drop(columns=lists), result.frame.drop(columns=lists), check_dtype=False
    )
    assert list(again.stops[0]) == ORDER["stops"]
    assert pd.read_csv(io.StringIO(result.frame.to_csv())).rig_error[1] == "bad�"


@pytest.mark.parametrize("options", [{}, {"many": True}, {"evidence": True}])
def test_dtypes_depend_on_the_schema_alone(options):
    answer = {"records": [ORDER]} if "many" in options else ORDER
    full = built(rows(1), Order, [answer], **options).frame.dtypes
    for answers in ([], [None]):
        pd.testing.assert_series_equal(
            built(rows(1)[: len(answers)], Order, answers, **options).frame.dtypes, full
        )


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame([[1, 2, 3]] * 3, columns=["a", "a", 7], index=[5, 5, 1]),
        pd.DataFrame(
            {"a": [1, 2, 3]}, index=pd.MultiIndex.from_arrays([[2, 1, 2], [*"xyx"]], names=["p", "q"])
        ),
        pd.DataFrame(
            [[1, 2]] * 3, columns=pd.MultiIndex.from_tuples([("a", "x"), ("a", "y")], names=["u", "v"])
        ),
        pd.DataFrame({"rig_id": pd.Categorical([*"abc"])}).rename_axis(columns="part"),
    ],
)
def test_the_input_comes_back_untouched(frame):
    before = frame.copy()
    result = built(frame, "n int", [{"n": 1}, None, {"n": 3}]).frame
    pd.testing.assert_frame_equal(result.iloc[:, :-3], before, check_column_type=False)
    assert result["n"].tolist() == [1, pd.NA, 3]
    result.iloc[0, 0] = result.iloc[2, 0]
    pd.testing.assert_frame_equal(frame, before)


def test_only_our_own_columns_are_replaced():
    frame = pd.DataFrame({"a ": [1], "rig_status": "old", "b": 2, "b_extracted": 3})
    result = built(frame, "a, a_extracted, b, rig_error", [{"a": "x"}])
    assert result.columns == {
        "a": "a_extracted_2",
        "a_extracted": "a_extracted",
        "b": "b_extracted_2",
        "rig_error": "rig_error_extracted",
    }
    assert list(result.frame) == [
        "a ",
        "b",
        "b_extracted",
        *result.columns.values(),
        "rig_status",
        "rig_error",
    ]
    assert result.notes[0] == "The name a is taken, so the new column is a_extracted_2."
    prefixed = built(frame, "b", [{"b": "x"}], prefix="m_", details={"rig_cost": [0.5]}).frame
    assert list(prefixed) == [*frame, "m_b", "m_rig_status", "m_rig_error", "m_rig_cost"]


def test_many_repeats_rows_but_not_their_cost():
    frame = pd.DataFrame({"t": [*"abc"]}, index=[9, 4, 7]).set_flags(allows_duplicate_labels=False)
    answers = [{"records": [{"n": 1}, {"n": 2}]}, {"records": []}, None]
    result = built(frame, "n int", answers, many=True, details={"rig_cost": [1.0, 2.0, np.nan]}).frame
    assert result.index.tolist() == [9, 9, 4, 7]
    assert result.n.tolist() == [1, 2, pd.NA, pd.NA]
    assert result.rig_status.tolist() == ["ok", "ok", "ok", "failed"]
    assert result.rig_cost.tolist() == [1, pd.NA, 2, pd.NA]


def test_evidence_columns_and_their_marks():
    answer = {"a": "Ann", "n": 3, "evidence": {"a": "ann", "n": "three"}}
    result = built(rows(1), "a, n int", [answer], "Ann came", evidence=True)
    error = "Quote not found in the text, so left missing: n."
    assert list(result.frame)[1:] == [
        "a",
        "a_evidence",
        "n",
        "n_evidence",
        "rig_status",
        "rig_error",
        "rig_verified",
    ]
    assert result.frame.iloc[0].tolist()[1:] == ["Ann", "Ann", pd.NA, pd.NA, "ok", error, True]
    assert result.notes == ["1 value left missing, quote not found: n (1)."]
    result = built(rows(1), "a, n int", [answer], "Ann came", attached=True, evidence=True)
    assert result.frame.loc[0, ["n", "n_evidence", "rig_verified"]].tolist() == [3, "three", False]
    assert result.notes == ["1 quote from attachments kept unverified: n (1)."]


@pytest.mark.parametrize(
    ("kind", "odd", "shown"),
    [
        (int, 10**30, str(10**30)),
        (list[int], [1, 10**30], f"[1, {10**30}]"),
        (datetime, "0001-01-01T00:00:00+05:00", "0001-01-01T00:00:00+05:00"),
        (Annotated[int, pydantic.AfterValidator(lambda n: f"#{n}")], 4, "#4"),
        (Annotated[Size, pydantic.AfterValidator(lambda size: [size])], "s", '["s"]'),
    ],
)
def test_a_value_that_fits_no_column_is_kept_in_the_error(kind, odd, shown):
    result = built(rows(1), {"x": kind, "a": str}, [{"x": odd, "a": "kept"}])
    assert result.frame.x.isna().all() and result.frame.a[0] == "kept"
    assert result.frame.rig_error[0] == f"x does not fit its column: {shown}"
    assert result.notes == ["1 value of x did not fit the column; see rig_error."]
    assert result.frame.to_parquet()


def test_choices_past_64_bits_are_text():
    result = built(rows(1), {"type": "integer", "enum": [0, 10**30]}, [{"value": 10**30}]).frame
    assert pd.read_parquet(io.BytesIO(result.to_parquet())).value[0] == str(10**30)


def test_schemas_without_fields_of_their_own():
    assert built(rows(2), int, [{"value": 0}, None]).frame.value.tolist() == [0, pd.NA]
    assert built(rows(1), pydantic.RootModel[Place], [{"city": "Bern"}]).frame.city[0] == "Bern"
    assert built(rows(1), pydantic.RootModel[list[int]], [{"value": [1]}]).frame.value[0] == [1]
