"""Slips in an answer are coerced only where they have one reading."""

import enum
import json
from decimal import Decimal
from typing import Annotated

import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rig_nb.extraction import quotes
from rig_nb.extraction.quotes import Source
from rig_nb.extraction.records import Records
from rig_nb.frames.arrays import column_of
from rig_nb.schemas import InvalidAnswer, as_schema
from rig_nb_providers.types.errors import InputError

quick = settings(derandomize=True, deadline=None, database=None)
ROW = "We met in Porto."


class Severity(enum.IntEnum):
    CRITICAL = 1
    VERY_LOW = 2


class Ticket(pydantic.BaseModel):
    severity: Severity = pydantic.Field(description="How bad it is")
    count: int = 1


class Line(pydantic.BaseModel):
    price: Decimal
    quantity: int | None = None

    @pydantic.computed_field
    @property
    def total(self) -> Decimal:
        return self.price * self.quantity


def read(spec, answer, source=ROW, **options):
    return Records(as_schema(spec)).read(
        answer if isinstance(answer, str) else json.dumps(answer), source, **options
    )


@pytest.mark.parametrize(
    ("spec", "answer", "value"),
    [
        ("city, country", {"city": "a", "Country": "b"}, {"city": "a", "country": "b"}),
        ("first_name, n int", {"First Name": "a", "N": 1}, {"first_name": "a", "n": 1}),
        ("first_name", {"firstName": "a", "first_name": None}, {"first_name": "a"}),
        ({"p": {"zip": int}}, {"P": {"ZIP": 1}}, {"p": {"zip": 1}}),
        ("a, b", {"a": "x", "note": None}, {"a": "x", "b": None}),
        *(
            ("city", {"city": word}, {"city": None})
            for word in ("null", " NULL", "N/A", "None.", "", "Not stated")
        ),
        *(
            (f"x {kind}", {"x": word}, {"x": None})
            for kind in ("int", "bool", "date", "a|b", "list")
            for word in ("", "n/a", "-")
        ),
        ("x list", {"x": ["N/A"]}, {"x": []}),
        ("x none|some", {"x": "None"}, {"x": "none"}),
        ("code", {"code": "NA"}, {"code": "NA"}),
        ("city!", {"city": "unknown"}, {"city": "unknown"}),
        ("city: write unknown if unsure", {"city": "unknown"}, {"city": "unknown"}),
        ("city", {"city": "a\tb\nc"}, {"city": "a\tb\nc"}),
        ("x list[a|b]", {"x": ["b", "a", "B", "b"]}, {"x": ["b", "a"]}),
        ("x list[a|b]", {"x": ["a", "a"]}, {"x": ["a"]}),
        ("x list[str]", {"x": ["a", "a"]}, {"x": ["a", "a"]}),
        ({"x": Annotated[list[Severity], pydantic.Field(min_length=2)]}, {"x": [1, 1]}, {"x": [1, 1]}),
        ("n int", '{"n": 9007199254740993.0}', {"n": 9007199254740993}),
        ("n int", '{"n": 1, "n": 1}', {"n": 1}),
        (Ticket, {"severity": "very low", "count": ""}, Ticket(severity=2)),
        (Line, '{"price": 12345678901234567.89}', Line(price="12345678901234567.89")),
        (Line, '{"price": 1234567890123456789}', Line(price="1234567890123456789")),
    ],
)
def test_a_slip_with_one_reading_is_coerced(spec, answer, value):
    assert read(spec, answer) == value


@pytest.mark.parametrize(
    ("spec", "answer"),
    [
        ("city, country", {"city": "a", "contry": "b"}),
        ("city", {"city": "a", "City": "b"}),
        ("ab, a_b", {"AB": "a", "a_b": "b"}),
        ("a, b", '{"a": "x", "a": "y"}'),
        ("city!", {"city": "null"}),
        ("n int!", {"n": ""}),
        ("city", {"city": "M\x00fcnchen"}),
        ("city", '{"city": "M\x7fnchen"}'),
        ("formula", '{"formula": "\\frac{1}{2}"}'),
        ("x list", {"x": ["a", "\x1b[0m"]}),
    ],
    ids=repr,
)
def test_any_other_is_asked_again(spec, answer):
    with pytest.raises(InvalidAnswer):
        read(spec, answer)


def test_what_the_row_itself_says_is_kept():
    assert read("name", {"name": "Null"}, lambda: "Signed, Mr Null") == {"name": "Null"}
    assert read("name", {"name": "null"}, "It was annulled") == {"name": None}
    assert read("name", {"name": "a\x0cb"}, "a\x0cb") == {"name": "a\x0cb"}
    assert read("a, b", {"a": "None", "b": "null"}, "", attached=True) == {"a": "None", "b": None}


def test_a_value_under_a_misspelt_key_still_needs_its_evidence():
    reader = Records(as_schema("n int"), evidence=True)
    assert reader.read('{"N": 3, "evidence": {"n": null}}', ROW).missing == ("n",)


def test_the_model_is_shown_the_names_of_an_enum_of_codes():
    schema = as_schema(Ticket)
    shown = schema.prompt_schema["properties"]["severity"]["description"]
    assert shown == "How bad it is\n1: CRITICAL\n2: VERY_LOW"
    assert "CRITICAL" in json.dumps(Records(as_schema({"x": Severity}), many=True).prompt_schema)
    assert "CRITICAL" not in json.dumps(schema.json_schema) and "x-" not in json.dumps(schema.prompt_schema)
    assert as_schema(Line).prompt_schema is as_schema(Line).json_schema


def test_decimals_and_computed_fields_make_exact_columns():
    schema = as_schema(Line)
    lines = [
        schema.parse('{"price": 12345678901234567.89, "quantity": 2}'),
        schema.parse('{"price": 1}'),
        None,
    ]
    price, _, total = (column_of(field, field.values_in(lines)) for field in schema.columns)
    assert list(price.array) == [Decimal("12345678901234567.89"), 1, None]
    assert list(total.array) == [Decimal("24691357802469135.78"), None, None]
    assert list(total.misfits) == [1] and "TypeError" in total.misfits[1]
    assert [field.name for field in schema.fields] == ["price", "quantity"]
    assert [item.name for item in as_schema({"lines": [Line]}).columns[0].items][-1] == "total"


@pytest.mark.parametrize("head", ["class Row(pydantic.BaseModel):", "@dataclasses.dataclass\nclass Row:"])
def test_a_field_added_under_autoreload_is_seen(kernel, tmp_path, head):
    source = f"import dataclasses, pydantic\n{head}\n    a: int\n"
    (tmp_path / "shapes.py").write_text(source)
    show = "print([[f.name for f in as_schema(spec).fields] for spec in (Row, {'r': Row})])"
    kernel.run(
        "%load_ext autoreload\n%autoreload 2\nfrom rig_nb.schemas import as_schema\nfrom shapes import Row"
    )
    assert "[['a'], ['r.a']]" in kernel.run(show).text
    kernel.run("import os; open('shapes.py', 'a').write('    b: str\\n'); os.utime('shapes.py', (2e9, 2e9))")
    assert "[['a', 'b'], ['r.a', 'r.b']]" in kernel.run(show).text


WORDS = st.sampled_from(["a", "A", "b", "null", " None ", "", "\x00", "\\", "é", "N/A", "\x85", "unknown."])
VALUES = WORDS | st.none() | st.integers(0, 2) | st.lists(WORDS, max_size=3)


@quick
@given(st.dictionaries(st.sampled_from(["s", "S", "c", "l", "m", "n", "other"]), VALUES), st.booleans())
def test_the_quick_path_agrees_with_the_full_one(data, escaped):
    schema = as_schema("s, c a|b, l list[a|b], m list[str], n int")

    def outcome(function, argument):
        try:
            return function(argument)
        except InvalidAnswer:
            return "invalid"

    assert outcome(schema.parse, json.dumps(data, ensure_ascii=escaped)) == outcome(schema.validate, data)


def test_a_span_marks_the_words_that_were_accepted():
    source = Source("On 13 May we  opened the box:\n\n3 x PEN")
    assert [source.span(quote) for quote in ("3", "pen", "we opened", "pens")] == [
        (31, 32),
        (35, 38),
        (10, 20),
        None,
    ]


@quick
@given(st.text("aAb1 \n’東-", max_size=40), st.lists(st.text("aAb1 '東-", max_size=5), max_size=10))
def test_the_index_finds_what_a_scan_finds(text, wanted):
    scanned = [Source(text).span(quote) for quote in wanted]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(quotes, "_SCANS_BEFORE_INDEX", 0)
        patch.setattr(quotes, "_MIN_INDEXED", 0)
        assert [Source(text).span(quote) for quote in wanted] == scanned


def test_an_error_that_is_not_about_the_answer_is_the_users():
    def look_up(n):
        raise OSError("no such table")

    schema = as_schema({"n": Annotated[int, pydantic.AfterValidator(look_up)]})
    with pytest.raises(InputError, match="OSError: no such table"):
        schema.parse('{"n": 1}')
    assert schema.runs_user_code
    assert not any(
        as_schema(spec).runs_user_code for spec in (Line, Ticket, "a, b list[date]", {"u": pydantic.HttpUrl})
    )
