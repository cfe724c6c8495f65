"""Labels as people type them, and those that cannot be scored."""

import io
from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

import rig_nb as rig
from rig_nb.frames.dates import moment
from rig_nb.frames.numbers import number
from rig_nb.frames.parsing import folded


@pytest.fixture
def matches(answering, numbered):
    def score(kind, label, answer, **options):
        frame = numbered(y=pd.Series([label]))
        evaluation = rig.evaluate(
            frame, f"x {kind}", "{text}", models=answering([answer]), truth="y", **options
        )
        assert evaluation.summary()["failed"].item() == 0
        return evaluation.summary()["accuracy"].item() == 1

    return score


@pytest.mark.parametrize(
    ("kind", "label", "answer"),
    [
        ("str", "  New\u00a0 YORK ", "new york"),
        ("str", "Cafe\u0301", "CAFÉ"),
        ("str", "o\u2019clock", "o'clock"),
        ("str", 3.0, "3"),
        ("str", "3.0", "3"),
        ("str", 7.3, "7.30"),
        ("str", 7, "007"),
        ("str", " ", None),
        ("str", np.nan, ""),
        ("int", "3.0", 3),
        ("int", "1,200", 1200),
        ("int", "9007199254740993", 9007199254740993),
        ("float", "$1,234.50", 1234.5),
        ("float", "1.234,5", 1234.5),
        ("float", "2,5", 2.5),
        ("float", np.float32(0.1), 0.1),
        ("float", 0.1 + 0.2, 0.3),
        ("bool", "Yes", True),
        ("bool", 0.0, False),
        ("yes|no", True, "yes"),
        ("card_lost|other", "Card lost", "card_lost"),
        ("good|bad", "Good.", "good"),
        ("1|2|3", 2.0, "2"),
        ("date", "25/03/2024", "2024-03-25"),
        ("date", "3/25/24", "2024-03-25"),
        ("date", "03.03.2024", "2024-03-03"),
        ("date", "March 4th, 2024", "2024-03-04"),
        ("date", pd.Timestamp("2024-03-04"), "2024-03-04"),
        ("date", date(2024, 3, 4), "2024-03-04"),
        ("datetime", "25 Mar 2024 7:30 PM", "2024-03-25T19:30:00"),
        ("datetime", "2024-03-25T20:30+01:00", "2024-03-25T19:30:00Z"),
        ("list[str]", "B; a", ["a", "b"]),
        ("list[str]", "['a, b', 'c']", ["c", "a, b"]),
        ("list[int]", np.array([2.0, 1.0]), [1, 2]),
        ("list[str]", None, []),
    ],
)
def test_labels_match_as_typed(matches, kind, label, answer):
    assert matches(kind, label, answer)


@pytest.mark.parametrize(
    ("kind", "label", "answer"),
    [
        ("str", "007", "7"),
        ("str", "3.10", "3.1"),
        ("str", "resume", "résumé"),
        ("int", 0, None),
        ("int", "9007199254740993", 9007199254740992),
        ("bool", "no", None),
        ("list[str]", "a, b", ["a"]),
    ],
)
def test_different_values_do_not_match(matches, kind, label, answer):
    assert not matches(kind, label, answer)


@pytest.mark.parametrize(
    ("kind", "label", "said"),
    [
        ("int", "two", "'two' is not a number"),
        ("int", 2.5, "not a whole number"),
        ("float", "1,234", "ambiguous"),
        ("bool", "maybe", "neither true nor false"),
        ("date", "01/02/2024", "ambiguous.*YYYY-MM-DD"),
        ("date", "tomorrow", "not a date"),
        ("positive|negative", "postive", "did you mean positive"),
        ("1|2|3", "yes", "not one of the choices"),
        ("list[int]", "1, x", "'x' is not a number"),
        ("a|b!", None, "required"),
        ("None|Some", np.nan, "keep_default_na=False"),
    ],
)
def test_labels_that_can_never_match_are_reported_before_sending(numbered, kind, label, said):
    model = rig.FakeModel([])
    with pytest.raises(rig.InputError, match=said):
        rig.evaluate(numbered(y=[label]), f"x {kind}", "{text}", models=model, truth="y")
    assert not model.requests


def test_nested_fields_and_lists_of_objects(answering, numbered):
    class Place(BaseModel):
        city: str

    class Trip(BaseModel):
        start: Place
        stops: list[Place]

    model = answering([{"start": {"city": "Oslo"}, "stops": [{"city": "Rome"}]}] * 2)
    frame = numbered(a=["oslo", "Bern"], b=['[{"city": "ROME"}]', [{"city": "Bern"}]])
    evaluation = rig.evaluate(frame, Trip, "{text}", models=model, truth={"start.city": "a", "stops": "b"})
    assert list(evaluation.to_frame()["correct"]) == [True, False, True, False]


def test_a_csv_with_gaps_and_empty_lines_scores_as_a_clean_one(answering):
    frame = pd.read_csv(io.StringIO("text,people \n0,2\n1,\n2,4\n,\n,\n"))
    evaluation = rig.evaluate(frame, "x", "{text}", models=answering(["2", None, "5"]), truth="people")
    assert evaluation.summary()["accuracy"].item() == pytest.approx(2 / 3)
    assert evaluation.notes == ["Left out: 2 rows with no text and no label."]


def test_a_match_function_sees_each_present_pair_once(answering, numbered):
    pairs = []

    def in_words(answer, label):
        pairs.append((answer, label))
        return {"two": 2, "six": 6}[label] == answer

    frame = numbered(y=["two", "two", "six", None, "six"])
    model = answering([2, 2, 2, None, None])
    evaluation = rig.evaluate(frame, "x int", "{text}", models=model, truth="y", match={"x": in_words})
    assert list(evaluation.to_frame()["mark"]) == ["right", "right", "wrong", "right", "missed"]
    assert pairs == [(2, "two"), (2, "six")]


def test_a_match_function_that_raises_names_the_pair(matches):
    with pytest.raises(rig.InputError, match=r"match\('b', 'a'\) for x raised ZeroDivisionError"):
        matches("str", "a", "b", match=lambda answer, label: 1 / 0)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"truth": {"topik": "true_topic"}}, "Did you mean topic"),
        ({"truth": {"topic": "true_topik"}}, "Did you mean true_topic"),
        ({"truth": {"true_topic": "topic"}}, "Did you mean topic=true_topic"),
        ({"truth": ["true_topic"]}, "names the column"),
        ({"truth": {"topic": pd.Series(["a"])}}, "names the column"),
        ({"truth": "true_topic", "match": {"topik": max}}, "Did you mean topic"),
        ({"truth": "true_topic", "match": "exact"}, "match is a function"),
        ({"truth": "true_topic", "blank": "skip"}, "absent"),
        ({"truth": "true_topic", "sample": 0}, "above 0"),
    ],
)
def test_mistakes_say_what_to_do(numbered, options, said):
    with pytest.raises(rig.InputError, match=said):
        rig.evaluate(numbered(true_topic=["a"]), "topic", "{text}", models=rig.FakeModel([]), **options)


@pytest.mark.parametrize("part", ["{y}", "{df}", "{df:head}", "{df.y}", "{few}"])
def test_labels_are_never_sent(numbered, part):
    frame, model = numbered(y=["a", "b", "c"]), rig.FakeModel([])
    variables = {"df": frame, "few": frame.head(1)}
    with pytest.raises(rig.InputError, match="would be sent y"):
        rig.evaluate(frame[::-1], "x", "{text} " + part, models=model, truth="y", variables=variables)


@pytest.mark.parametrize("part", ["{df:schema}", "{others}", "{kinds}"])
def test_tables_that_give_no_label_away_are_sent(answering, numbered, part):
    frame, model = numbered(y=["a", "a", "b"]), answering("aab")
    others = pd.DataFrame({"text": ["another"], "y": ["a"]})
    variables = {"df": frame, "others": others, "kinds": frame["y"].drop_duplicates()}
    rig.evaluate(frame, "x", part + " {text}", models=model, truth="y", variables=variables)
    assert len(model.requests) == 3


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.integers(-(10**15), 10**15), st.sampled_from(["", ",", " ", "'"]))
def test_grouped_whole_numbers_are_read_back(value, mark):
    assert number(f"{value:,}".replace(",", mark), whole=True) == value


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.dates(date(1900, 1, 1)), st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d %B %Y", "%Y/%m/%d"]))
def test_a_date_is_read_rightly_or_refused(day, form):
    text = folded(day.strftime(form))
    if form.endswith("/%Y") and day.day <= 12 and day.day != day.month:
        with pytest.raises(ValueError, match="ambiguous"):
            moment(text)
    else:
        assert moment(text).date() == day


def test_a_column_with_no_labels_is_pointed_out(answering, numbered):
    evaluation = rig.evaluate(numbered(y=[None]), "x", "{text}", models=answering("a"), truth="y")
    assert "Every label of x is blank" in repr(evaluation)
    with pytest.raises(rig.InputError, match=r"no rows to evaluate.*1 row with no label"):
        rig.evaluate(numbered(y=[None]), "x", "{text}", models=answering("a"), truth="y", blank="unlabelled")


def test_model_for_models_is_named(numbered):
    with pytest.raises(TypeError, match="Did you mean models"):
        rig.evaluate(numbered(true_topic=["a"]), "topic", "{text}", model="gpt-4o")
