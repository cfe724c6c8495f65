import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rig_nb.schemas import as_schema
from rig_nb_providers.types.errors import InputError

quick = settings(derandomize=True, deadline=None, database=None)


def read(text):
    """Each field as (name, kind or choices, required, hint)."""
    schema = as_schema(text, {"labels": ["x", "y"]})
    nodes = schema.json_schema["properties"]
    return [
        (f.name, f.choices or f.kind, f.required, nodes[f.name].get("description")) for f in schema.fields
    ]


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        (
            "product, sentiment positive|negative|mixed!, stars int: 1 to 5",
            [
                ("product", "str", False, None),
                ("sentiment", ("positive", "negative", "mixed"), True, None),
                ("stars", "int", False, "1 to 5"),
            ],
        ),
        ("a!,\r\n\n b\u00a0Float ! ,", [("a", "str", True, None), ("b", "float", True, None)]),
        ("stars: int, tone: a|b: how", [("stars", "int", False, None), ("tone", ("a", "b"), False, "how")]),
        ("at: as 9:30 (or 9, if whole)", [("at", "str", False, "as 9:30 (or 9, if whole)")]),
        ("a: “red, green”, b: it's", [("a", "str", False, "red, green"), ("b", "str", False, "it's")]),
        (
            "hue: red, green, n int\nb",
            [("hue", "str", False, "red, green"), ("n", "int", False, None), ("b", "str", False, None)],
        ),
        (
            '"Order Date" date, größe int | None',
            [("Order Date", "date", False, None), ("größe", "int", False, None)],
        ),
        ('t bug report | "a, b"|n/a', [("t", ("bug report", "a, b", "n/a"), False, None)]),
        ("n 1|2|3, z 01|02", [("n", (1, 2, 3), False, None), ("z", ("01", "02"), False, None)]),
        (
            "t {labels}!: pick, u list[{labels}]",
            [("t", ("x", "y"), True, "pick"), ("u", "list", False, None)],
        ),
        ("why quote", [("why", "quote", False, "Exact words copied from the text.")]),
    ],
)
def test_fields_as_people_type_them(text, fields):
    assert read(text) == fields


def test_a_field_may_be_missing_unless_marked():
    schema = as_schema("a int, b quote!")
    jsonschema.validate({"a": None, "b": "x"}, schema.json_schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"a": 1, "b": None}, schema.json_schema)
    assert "x-" not in str(schema.json_schema)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" ", "needs 1 to"),
        ("stars intt", "Did you mean int"),
        ("first name, age", "goes in quotes"),
        ("a, a int", "twice"),
        ("a x||y", "empty choice"),
        ("a [x|y]", "no other brackets"),
        ("a; b", "Cannot read"),
        ("stars: 1, 2, 3", "hint that has commas"),
        ("fruit: apple, etc.", "hint that has commas"),
        ("t {lables}", "Did you mean labels"),
        ("a " + "list[" * 20 + "int" + "]" * 20, "nested more than"),
    ],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


KINDS = {kind: kind for kind in ("str", "int", "float", "bool", "date", "datetime")}
KINDS |= {"": "str", "b|a c": ("b", "a c"), "list[int]": "list", "{labels}": ("x", "y")}
FIELDS = st.lists(
    st.tuples(
        st.from_regex(r"[a-zé][a-z0-9_]{0,6}_", fullmatch=True),
        st.sampled_from(list(KINDS)),
        st.booleans(),
        st.none() | st.text("ab ,:|!'[({", min_size=1),
    ),
    min_size=1,
    max_size=5,
    unique_by=lambda field: field[0],
)


@quick
@given(FIELDS, st.sampled_from([",", ", ", "\n", ",\n"]))
def test_written_fields_are_read_back(fields, separator):
    written = [
        f"{name} {kind}{'!' * must}" + (f': "{hint}"' if hint else "") for name, kind, must, hint in fields
    ]
    assert read(separator.join(written)) == [
        (name, KINDS[kind], must, hint) for name, kind, must, hint in fields
    ]


PIECES = [*"ab1 ,\n:|!\"'“”()[]{}.-\ud800\0", "int", "list[", "quote", "None", "{labels}", "labels", "a "]


@quick
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_any_text_gives_a_valid_schema_or_a_clear_error(text):
    try:
        schema = as_schema(text, {"labels": ["x", "y"]})
    except InputError as error:
        assert str(error).count("\n") <= 2
    else:
        jsonschema.Draft202012Validator.check_schema(schema.json_schema)
        assert schema.fields
