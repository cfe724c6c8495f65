import io
import json

import jsonschema
import numpy as np
import pandas as pd
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rig_nb.extraction.examples import example_answers
from rig_nb.extraction.quotes import Source
from rig_nb.extraction.records import Records
from rig_nb.schemas import InvalidAnswer, as_schema
from rig_nb_providers.types.errors import InputError

TEXT = "Ann said  “it’s\nGREAT” — 13 of us at 7pm, in Zürich. 東京に行く"


class Place(pydantic.BaseModel, frozen=True):
    city: str
    zip: int | None = None


class Visit(pydantic.BaseModel):
    evidence: str = "none"
    place: Place | None = pydantic.Field(None, alias="Where")


def records(spec, **options):
    return Records(as_schema(spec), **options)


@pytest.mark.parametrize(
    ("quote", "words"),
    [
        ('said "it\'s great" - 13', "said  “it’s\nGREAT” — 13"),
        (' "ann" ', "Ann"),
        ("ZU\u0308RICH", "Zürich"),
        ("7", "7"),
        ("東京", "東京"),
        ("3", None),
        ("eat", None),
        ("Ann ... Zürich", None),
        (" ", None),
    ],
)
def test_a_quote_yields_the_words_of_the_source(quote, words):
    assert Source(TEXT).find(quote) == words


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.tuples(st.text("aBéİß1’", min_size=1), st.text(" \n\t", min_size=1)), min_size=1), st.data()
)
def test_any_run_of_words_is_found(pairs, data):
    source = "".join(word + space for word, space in pairs)
    words = [word for word, _ in pairs[data.draw(st.integers(0, len(pairs) - 1)) :]]
    found = Source(source).find(" ".join(words).replace("B", "b").replace("’", "'"))
    assert found in source
    assert found.lower().split() == [word.lower() for word in words]


def test_a_quote_that_is_not_there_is_left_missing():
    reader = records("a quote!, b quote, c list[quote], d quote")
    answer = '{"a": "Bob", "b": "ann", "c": ["7PM", "8pm"], "d": ""}'
    record = reader.read(answer, TEXT, False, False)
    assert reader.value_of(record) == {"a": None, "b": "Ann", "c": ["7pm"], "d": None}
    assert record.missing == ("a", "c")
    kept = reader.read(answer, TEXT, False, True)
    assert (kept.value["a"], kept.missing, kept.unverified) == ("Bob", (), ("a", "c"))


def test_a_value_without_evidence_is_asked_again_and_then_left_missing():
    reader = records(Visit, evidence=True)
    quotes = {"evidence": None, "place.city": "in Bern", "place.zip": "13 OF US"}
    answer = {"Where": {"city": "Bern", "zip": 13}, "evidence_quotes": quotes}
    jsonschema.validate(answer, reader.json_schema)
    with pytest.raises(InvalidAnswer, match=r"quote for place\.city\. "):
        reader.read(json.dumps(answer), TEXT, False, False)
    record = reader.read(json.dumps(answer), TEXT, True, False)
    assert (record.value.evidence, record.value.place.city, record.value.place.zip) == ("none", None, 13)
    assert (record.quotes, record.missing) == ({"place.zip": "13 of us"}, ("place.city",))
    assert reader.read(json.dumps(answer), TEXT, False, True).unverified == ("place.city",)


def test_many_records():
    reader = records("n int", many=True)
    assert reader.read('{"records": [{"n": 1}, {"n": "2"}]}') == [{"n": 1}, {"n": 2}]
    assert reader.read('Here: [{"n": 1}]') == [{"n": 1}]
    assert reader.read('{"records": []}') == reader.read('{"records": null}') == []
    for answer in (
        '{"n": 1}',
        '{"records": [{"n": 1}, {"n": ',
        '{"records": [{"m": 1}]}',
        '{"records": [3]}',
    ):
        with pytest.raises(InvalidAnswer):
            reader.read(answer)
    with pytest.raises(InvalidAnswer, match=r"records\.1\.n"):
        reader.read('{"records": [{"n": 1}, {"n": true}]}')


def test_references_survive_nesting():
    tree = {
        "type": "object",
        "properties": {"n": {"type": "integer"}, "next": {"$ref": "#"}},
        "required": ["n"],
    }
    reader = records(tree, many=True, evidence=True)
    answer = {"records": [{"n": 13, "next": {"n": 7}, "evidence": {"n": "13", "next": "7"}}]}
    jsonschema.validate(answer, reader.json_schema)
    assert reader.value_of(reader.read(json.dumps(answer), TEXT)) == [{"n": 13, "next": {"n": 7}}]


def answers(reader, frame, sources=None):
    texts = example_answers(reader, frame, sources or [TEXT] * len(frame))
    return [json.loads(text) for text in texts]


def test_examples_as_people_hold_them():
    saved = (
        "time,time_extracted,true_n, ok,day,tags,tone\nx,13,3,yes,2024-05-01,\"['a', 'b']\",WARM\nx,,, ,,,\n"
    )
    saved += "x,7.5,4,0,2024-05-02,['c' 'd'],cold\n"
    reader = records("time, n int, ok bool, day date, tags list[str], tone warm|cold")
    texts = example_answers(reader, pd.read_csv(io.StringIO(saved), parse_dates=["day"]), [""] * 3)
    assert texts == [
        '{"time": "13", "n": 3, "ok": true, "day": "2024-05-01", "tags": ["a", "b"], "tone": "warm"}',
        '{"time": null, "n": null, "ok": null, "day": null, "tags": null, "tone": null}',
        '{"time": "7.5", "n": 4, "ok": false, "day": "2024-05-02", "tags": ["c", "d"], "tone": "cold"}',
    ]


def test_nested_examples_with_evidence_are_answers_that_we_accept():
    reader = records(Visit, evidence=True)
    columns = {"evidence": ["a trip", None], "place.city": ["zürich", None], "place.zip": [8001, np.nan]}
    frame = pd.DataFrame({**columns, "place.zip_evidence": ["in zürich", None]})
    full, blank = answers(reader, frame)
    assert full["Where"] == {"city": "zürich", "zip": 8001} and blank["Where"] is None
    assert full["evidence_quotes"] == {"evidence": TEXT, "place.city": "Zürich", "place.zip": "in Zürich"}
    assert reader.read(json.dumps(full), TEXT, False, False).missing == ()


def test_examples_of_many_records_are_grouped_by_their_text():
    both = {"records": [{"n": 1}, {"n": 2}]}
    frame = pd.DataFrame({"n": [1, 2, None]})
    assert answers(records("n int", many=True), frame, ["a", "a", "b"]) == [both, both, {"records": []}]


@pytest.mark.parametrize(
    ("spec", "columns", "message"),
    [
        ("stars int", {"star": [1]}, "none for stars. Did you mean star"),
        ("stars int", {"stars": [1, 2.5]}, "index 1.*stars"),
        ("stars int!", {"stars": [None]}, "index 0.*stars"),
        ("day date", {"day": ["01/02/2024"]}, "YYYY-MM-DD"),
        ({"type": "object"}, {"value": [None]}, "one JSON object"),
        ("why quote", {"why": ["Bob"]}, "not in its text"),
        ("a", {"a": [None], "rig_status": ["failed"]}, "Fill it in or drop it"),
    ],
)
def test_a_bad_example_is_named(spec, columns, message):
    with pytest.raises(InputError, match=message):
        answers(records(spec), pd.DataFrame(columns))


def test_an_examples_text_stays_as_stored_answers_were_keyed():
    frame = pd.DataFrame({"a": ["2024-01-02 10:00"], "b": [["2024-01-02T10:00Z"]], "c": [str(2**64 + 1)]})
    [answer] = answers(records("a datetime, b list[datetime], c float"), frame)
    assert answer == {"a": "2024-01-02T10:00", "b": ["2024-01-02T10:00Z"], "c": 2**64 + 1}
