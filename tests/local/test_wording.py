import datetime
import enum

from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from rig_nb.extraction.instructions import ALL_MISSING, NO_CHOICE, instructions


class Mood(enum.Enum):
    GOOD = "très bien"
    BAD = "bad"


class Place(BaseModel):
    city: str = Field(description="In English")
    inside: Place | None


class Trip(BaseModel):
    """A journey."""

    day: datetime.date | None
    mood: Mood
    stops: list[Place]
    home: Place
    stars: int | None = Field(description="1 to 5")


def record(**fields):
    return {"type": "object", "properties": fields}


def test_fields_are_outlined():
    lines = instructions(Trip.model_json_schema()).splitlines()
    assert lines[0] == "A journey."
    assert lines[2:-1] == [
        "- day (date as YYYY-MM-DD or null)",
        '- mood (one of "très bien", "bad")',
        "- stops (list of object)",
        "  - city (string): In English",
        "  - inside (object like stops or null)",
        "- home (object like stops)",
        "- stars (integer or null): 1 to 5",
    ]
    assert '"day": null' in lines[-1]


def test_null_is_offered_only_where_it_is_allowed():
    assert "null" not in instructions(record(name={"type": "string"}, label={"enum": ["a", "b"]}))
    assert instructions(record(label={"enum": ["a", None]})).endswith(NO_CHOICE)
    assert instructions(record(name={"type": ["string", "null"]})).endswith(ALL_MISSING)


def test_choices_keep_their_descriptions():
    label = {"anyOf": [{"const": "a", "description": "Apples"}, {"const": "b", "description": "Bread"}]}
    assert instructions(record(label=label)).endswith('- label ("a" or "b")\n  "a": Apples\n  "b": Bread')


def test_many_and_evidence():
    schema = record(name={"type": ["string", "null"]})
    assert '"records"' in (many := instructions(schema, many=True))
    assert ALL_MISSING not in many
    assert "\n- evidence (object)" in instructions(schema, evidence=True)
    assert "evidence" not in many


VALUES = st.recursive(
    st.sampled_from([True, {}, {"type": "null"}, {"enum": [1]}, {"$ref": "#"}, {"$ref": "#/$defs/a"}]).map(
        lambda leaf: leaf if leaf is True else dict(leaf)
    ),
    lambda inner: (
        st.builds(lambda items: {"type": ["array", "null"], "items": items}, inner)
        | st.builds(lambda options: {"anyOf": options}, st.lists(inner, min_size=1, max_size=3))
        | st.builds(record, x=inner, y=inner)
    ),
    max_leaves=8,
)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(VALUES, VALUES)
def test_any_schema_is_described_however_it_refers_to_itself(field, definition):
    assert "\n- field (" in instructions(record(field=field) | {"$defs": {"a": definition}})
