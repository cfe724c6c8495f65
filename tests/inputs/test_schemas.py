import dataclasses
import enum
import json
import pickle
import subprocess
import sys
import typing
from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, Any, Literal, NotRequired

import jsonschema
import numpy as np
import pandas as pd
import pydantic
import pytest

from rig_nb.schemas import InvalidAnswer, as_schema
from rig_nb_providers.types.errors import InputError


class Mood(enum.Enum):
    GOOD = "good"
    BAD = "bad"


class Place(pydantic.BaseModel):
    city: str
    zip: str | None = None


class Person(pydantic.BaseModel):
    name: str = pydantic.Field(alias="Full name")
    age: int = 30
    place: Place | None = None
    mood: Mood = Mood.GOOD


class Tree(pydantic.BaseModel):
    label: str
    children: list[Tree] = []
    parent: Tree | None = None


@dataclasses.dataclass
class Point:
    x: float
    y: float = 0.0


class Size(typing.TypedDict):
    width: int


class Box(typing.TypedDict):
    sizes: list[Size]
    lid: Size | None
    note: NotRequired[str]


REVIEW = {
    "type": "object",
    "properties": {
        "stars": {"type": "integer", "minimum": 1},
        "tone": {"enum": ["Warm", "Cold"]},
        "lang": {"type": "string", "default": "en"},
    },
    "required": ["stars", "lang"],
    "additionalProperties": False,
}


def shape(spec):
    return [(field.name, field.kind, field.required) for field in as_schema(spec).fields]


@pytest.mark.parametrize(
    ("spec", "answer", "value"),
    [
        (Person, '{"Full name": "Ann", "mood": "bad"}', Person(**{"Full name": "Ann"}, mood=Mood.BAD)),
        (Point, '{"x": 1}', Point(1.0)),
        (Box, '{"sizes": [{"width": 2}], "lid": null}', {"sizes": [{"width": 2}], "lid": None}),
        (REVIEW, '{"stars": 2, "lang": "de"}', {"stars": 2, "lang": "de"}),
        (json.dumps(REVIEW), '{"stars": 2, "lang": "de"}', {"stars": 2, "lang": "de"}),
        ("a, b date", '{"b": "2024-05-01"}', {"a": None, "b": date(2024, 5, 1)}),
        ({"a": ["x", "y"], "p": Point}, '{"a": "x", "p": {"x": 2}}', {"a": "x", "p": Point(2)}),
        (list[Point], '{"value": [{"x": 1}]}', [Point(1)]),
        (list[Point], '[{"x": 1}]', [Point(1)]),
        (int, '{"value": 4}', 4),
        (Mood, '{"value": "BAD"}', Mood.BAD),
        (Point | None, '{"value": null}', None),
        (dict[str, int], '{"a": 1}', {"a": 1}),
        ({"type": "array", "items": {"type": "string"}}, '{"value": ["a"]}', ["a"]),
    ],
)
def test_every_kind_of_schema_has_an_object_root_and_parses(spec, answer, value):
    schema = as_schema(spec)
    jsonschema.Draft202012Validator.check_schema(schema.json_schema)
    assert schema.json_schema["type"] == "object"
    assert schema.parse(answer) == value
    assert pickle.loads(pickle.dumps(schema)).parse(answer) == value
    assert as_schema(spec) is schema is as_schema(schema)


def test_fields_are_flattened_leaves_under_their_attribute_names():
    assert shape(Person) == [
        ("name", "str", True),
        ("age", "int", False),
        ("place.city", "str", False),
        ("place.zip", "str", False),
        ("mood", "choice", False),
    ]
    assert as_schema(Person).fields[-1].choices == ("good", "bad")
    assert shape(Tree) == [("label", "str", True), ("children", "list", False), ("parent", "json", False)]
    mixed = {"a!": int | float, "b": int | str, "c": Decimal, "d": dict[str, int], "e": datetime}
    assert [kind for _, kind, _ in shape(mixed)] == ["float", "json", "float", "json", "datetime"]


def test_all_of_is_merged_into_fields():
    parts = [{"$ref": "#/definitions/A"}, {"properties": {"b": {"type": ["integer", "null"]}}}]
    named = {"A": {"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"]}}
    assert shape({"allOf": parts, "definitions": named}) == [("a", "str", True), ("b", "int", False)]


@pytest.mark.parametrize(
    "labels",
    [
        ["card_lost", "Top up?", "a|b, c"],
        ("card_lost", "Top up?", "a|b, c"),
        np.array(["card_lost", "Top up?", "a|b, c"]),
        pd.Series(["card_lost", None, "Top up?", "card_lost", "a|b, c"]),
        pd.Series(["card_lost", "Top up?", "a|b, c"], dtype="category"),
        {"card_lost": "The card is gone", "Top up?": None, "a|b, c": ""},
    ],
)
def test_labels_are_taken_verbatim_from_any_collection(labels):
    for schema in (as_schema({"topic": labels}), as_schema("topic {labels}", {"labels": labels})):
        assert schema.fields[0].choices == ("card_lost", "Top up?", "a|b, c")
        assert ("The card is gone" in json.dumps(schema.json_schema)) == isinstance(labels, dict)


def test_labels_are_read_again_after_they_change():
    labels = ["a", "b"]
    as_schema("topic {labels}", {"labels": labels})
    labels.reverse()
    assert as_schema("topic {labels}", {"labels": labels}).fields[0].choices == ("b", "a")
    assert as_schema({"n": pd.Series([1, None, 2])}).fields[0].choices == (1, 2)


def test_fields_may_be_named_like_json_schema_keywords():
    assert shape({"type": ["object", "string"], "properties": int}) == [
        ("type", "choice", False),
        ("properties", "int", False),
    ]
    assert shape({"type": "string", "size": "integer"}) == [("type", "str", False), ("size", "int", False)]


def test_a_dict_can_nest_and_use_compact_types():
    spec = {"place": {"city": "str!", "zip": "int"}, "tags": [str], "stars": "int!: 1 to 5"}
    assert shape(spec) == [
        ("place.city", "str", False),
        ("place.zip", "int", False),
        ("tags", "list", False),
        ("stars", "int", True),
    ]


def test_a_magic_names_its_schema():
    variables = {"Person": Person, "spec": "a, b int", "date": date, "sales": pd.DataFrame(), "tone": "warm"}
    assert as_schema("Person", variables) is as_schema("{Person}", variables) is as_schema(Person)
    assert as_schema("list[Person]", variables) is as_schema(list[Person])
    assert as_schema("spec", variables) is as_schema("a, b int")
    for word in ("date", "sales", "summary"):
        assert [field.name for field in as_schema(word, variables).fields] == [word]
    with pytest.raises(InputError, match="Did you mean Person"):
        as_schema("Persn", variables)
    with pytest.raises(InputError, match='write "tone str"'):
        as_schema("tone", variables)


@pytest.mark.parametrize(
    "answer",
    [
        '```json\n{"n": 3}\n```',
        '```\n{"n": 3}',
        'Sure {as asked} [1]: {"n": 3}. Use {} for none.',
        '{"n": 3} that is, {"n": 3}',
        '\ufeff{"n": 3.0, "extra": 1}',
        '{"n": "3"}',
    ],
)
def test_what_surrounds_the_object_is_forgiven(answer):
    assert as_schema("n int").parse(answer) == {"n": 3}


def test_null_stands_for_a_default_or_an_absent_key():
    person = as_schema(Person).parse('{"Full name": "A", "age": null, "place": null, "mood": null}')
    assert (person.age, person.place, person.mood) == (30, None, Mood.GOOD)
    assert as_schema(REVIEW).parse('{"stars": 1, "tone": null, "lang": null}') == {"stars": 1, "lang": "en"}
    assert as_schema(Box).parse('{"sizes": [], "lid": null, "note": null}') == {"sizes": [], "lid": None}


def test_a_choice_in_another_case_is_taken_only_if_unambiguous():
    schema = as_schema("code list[us|US|Uk]")
    assert schema.parse('{"code": ["uk ", "US", "us"]}') == {"code": ["Uk", "US", "us"]}
    with pytest.raises(InvalidAnswer, match=r"code\.0: .*one of us, US, Uk"):
        schema.parse('{"code": ["Us"]}')


def test_a_lone_surrogate_in_an_answer_is_replaced():
    assert (
        as_schema("a").parse('{"a": "x\\ud83d"}') == as_schema("a").parse('{"a": "x\ud83d"}') == {"a": "x�"}
    )


@pytest.mark.parametrize(
    ("spec", "answer"),
    [
        ("n int", answer)
        for answer in (
            "",
            "three",
            "null",
            '{"n": "many"}',
            '{"n": true}',
            '{"n": 2.5}',
            '{"n": 3',
            '{"outer": {"n": 3}, "more": "cut',
            '{outer: {"n": 3}',
            '[{"n": 3}, ',
            '[{"n": 3}]',
            '{"n": 3} or {"n": 4}',
            '{"result": {"n": 3}}',
            '{"n": ' + "9" * 5000 + "}",
            '{"n": ' + "[" * 50_000,
        )
    ]
    + [
        (spec, f'{{"x": {x}}}')
        for spec in (Point, "x float")
        for x in ("NaN", "-Infinity", "1e999", '"nan"', '"1e999"', "true", "9" * 400)
    ]
    + [
        ("d date", f'{{"d": {d}}}')
        for d in ('"86400"', "86400", '"May 3"', '"2024-02-30"', '"2024-02-03T10:00"')
    ]
    + [
        ("d datetime", '{"d": "2024"}'),
        ("n 1|2|3", '{"n": true}'),
        ("a!", '{"a": null}'),
        ({"n": int | str}, '{"n": true}'),
        ({"n": Any}, '{"n": NaN}'),
        ({"p": {"a": int}}, '{"p": {"b": 1}}'),
        (REVIEW, '{"stars": 0, "lang": "en"}'),
        (REVIEW, '{"stars": true, "lang": "en"}'),
        (REVIEW, '{"stars": 1, "lang": "en", "other": 1}'),
        ({"properties": {"a": {"type": "string"}}}, '{"b": "x"}'),
        (Tree, '{"label": "a", "parent": ' * 300 + "null" + "}" * 300),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_wrong_answer_is_refused_in_a_few_words(spec, answer):
    with pytest.raises(InvalidAnswer) as caught:
        as_schema(spec).parse(answer)
    assert 0 < len(str(caught.value)) < 300


def test_a_validator_that_trips_fails_only_the_answer():
    schema = as_schema({"n": Annotated[int, pydantic.AfterValidator(lambda n: 6 // n)]})
    assert schema.parse('{"n": 2}') == {"n": 3}
    with pytest.raises(InvalidAnswer, match="ZeroDivisionError"):
        schema.parse('{"n": 0}')


def test_a_model_that_allows_extras_keeps_them():
    class Open(pydantic.BaseModel, extra="allow"):
        a: int

    assert as_schema(Open).parse('{"a": 1}').model_extra == {}
    assert as_schema(Open).parse('{"a": 1, "b": 2}').model_extra == {"b": 2}


def test_recursive_unions_do_not_multiply():
    twice = {"type": "object", "properties": {"a": {"$ref": "#", "oneOf": [{"$ref": "#"}]}}}
    assert shape(twice) == [("a", "json", False)]
    members = [{"properties": {"next": {"$ref": "#/$defs/Step"}, key: {"enum": ["x"]}}} for key in "ab"]
    schema = as_schema({"$ref": "#/$defs/Step", "$defs": {"Step": {"type": "object", "anyOf": members}}})
    chain = '{"next": ' * 40 + '{"a": "%s"}' + "}" * 40
    assert schema.parse(chain % "X") == json.loads(chain % "x")


def doubling(levels):
    named = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(levels)}
    return {"$ref": "#/$defs/d0", "$defs": {**named, f"d{levels}": {"type": "object"}}}


def nested(depth):
    return {"a": nested(depth - 1)} if depth else int


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (Point(1), "not an instance"),
        (pd.DataFrame, "cannot be described"),
        ({}, "needs 1 to"),
        ({"a": []}, "0 choices"),
        ({"a": range(10**12)}, "choices"),
        ({"a": pd.Series(pd.to_datetime(["2024-01-01"]))}, "strings or numbers"),
        ({"a": 3}, "needs a type"),
        ({"a": {"type": "string"}}, "properties"),
        ({"type": "object", "properties": {"a": {"type": "text"}}}, "not valid at properties/a/type"),
        (
            {"type": "object", "properties": {"a": {"$ref": "http://127.0.0.1:1/a.json"}}},
            "nothing is fetched",
        ),
        ({"$ref": "#/$defs/Gone"}, "does not define"),
        ({"$ref": "#"}, "leads back"),
        ('{"type": "object",}', "not valid JSON"),
        (doubling(15), "too many parts"),
        (nested(40), "deep"),
        ('{"a":' * 5000 + "1" + "}" * 5000, "deep"),
        ("topic {labels}", "as a dict"),
        ("a," * 600_000, "limit"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_schema_says_what_is_wrong(spec, message):
    with pytest.raises(InputError, match=message):
        as_schema(spec)


def test_the_order_of_choices_does_not_depend_on_earlier_schemas():
    for first, second in ("ab", "ba"):
        assert as_schema(f"x {first}|{second}").fields[0].choices == (first, second)
        assert as_schema(Literal[first, second]).fields[0].choices == (first, second)


def test_the_json_schema_is_the_same_in_every_process_and_importing_is_light():
    code = """
import json, sys
from rig_nb import schemas
from rig_nb.inputs import attachments, templates
from rig_nb.flags import table
templates.fill("{x}", {"x": [1, {"a": None}]})
assert not {"pydantic", "pandas", "numpy", "jsonschema", "matplotlib"} & set(sys.modules)
import pydantic
class Tagged(pydantic.BaseModel):
    tags: set[str] = set("abcdef")
print(json.dumps(schemas.as_schema({"a": set("uvwxyz"), "b": Tagged}).json_schema))
"""
    first, second = (subprocess.check_output([sys.executable, "-c", code]) for _ in range(2))
    assert first == second


def test_a_class_that_names_an_undefined_type_is_refused_with_the_name():
    @dataclasses.dataclass
    class Order:
        buyer: Undefined  # noqa: F821

    with pytest.raises(InputError, match=r"cannot be described|Undefined"):
        as_schema(Order)
