import copy
import datetime
import enum
from typing import Any, Literal

import pytest
from jsonschema import Draft202012Validator
from pydantic import BaseModel, Field, RootModel, create_model
from support.vendors import validate
from support.wire import PROTOCOLS, Server

from rig_nb_providers.protocols import schemas
from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.messages import Message
from rig_nb_providers.types.request import CompletionRequest, ToolDefinition


class Mood(enum.Enum):
    GOOD = "good"


class Cat(BaseModel):
    kind: Literal["cat"]


class Dog(BaseModel):
    kind: Literal["dog"]


class Review(BaseModel):
    mood: Mood = Field(description="Overall")
    stars: int = Field(3, ge=1, le=5)
    pet: Cat | Dog = Field(discriminator="kind")
    default: datetime.date | None = None  # a property that is named like a keyword


class Tree(BaseModel):
    branches: list[Tree]


AWKWARD = {
    "open": create_model("Open", counts=(dict[str, int], ...)),
    "anything": create_model("Anything", value=(Any, ...)),
    "tuple": create_model("Pair", pair=(tuple[int, str], ...)),
    "list": RootModel[list[Cat]],
    "union": RootModel[Cat | Dog],
    "recursive": Tree,
    "nullables": create_model("Wide", **{f"field{n}": (str | None, ...) for n in range(17)}),
    "optionals": create_model("Loose", **{f"field{n}": (str, "") for n in range(25)}),
}
REVIEW = {"mood": "good", "stars": 2, "pet": {"kind": "dog"}, "default": None}


@pytest.mark.parametrize(
    "adapt",
    [schemas.for_openai, schemas.for_claude, schemas.for_cohere, schemas.for_gemini, schemas.for_tool],
)
def test_an_adapted_schema_takes_the_same_answers_and_leaves_the_original_alone(adapt):
    original = Review.model_json_schema()
    before = copy.deepcopy(original)
    check = Draft202012Validator(adapt(original))
    assert original == before
    assert check.is_valid(REVIEW)
    assert not any(check.is_valid(REVIEW | wrong) for wrong in ({"stars": None}, {"mood": "x"}, {"pet": {}}))


def test_openais_strict_mode():
    strict = schemas.for_openai(Review.model_json_schema())
    assert strict["required"] == ["mood", "stars", "pet", "default"]
    assert strict["additionalProperties"] is strict["$defs"]["Cat"]["additionalProperties"] is False
    assert strict["properties"]["mood"] == {"anyOf": [{"$ref": "#/$defs/Mood"}], "description": "Overall"}
    assert strict["properties"]["pet"].keys() == {"anyOf", "title"}
    assert strict["properties"]["stars"]["maximum"] == 5


def test_claude_is_told_the_bounds_that_it_cannot_enforce():
    stars = schemas.for_claude(Review.model_json_schema())["properties"]["stars"]
    assert "maximum" not in stars and '"maximum": 5' in stars["description"]


@pytest.mark.parametrize(
    ("adapt", "expressible"),
    [(schemas.for_openai, {"recursive", "nullables", "optionals"}), (schemas.for_claude, {"list", "union"})],
)
def test_what_a_strict_mode_cannot_express_is_not_forced_into_it(adapt, expressible):
    assert {name for name, model in AWKWARD.items() if adapt(model.model_json_schema())} == expressible


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("name", AWKWARD)
async def test_an_awkward_schema_still_reaches_the_model(protocol, name):
    schema, server = AWKWARD[name].model_json_schema(), Server(protocol, ["{}", "{}"])
    await server.model().complete(CompletionRequest([Message.user("Hi")], output_schema=schema))
    await server.model().complete(
        CompletionRequest([Message.user("Hi")], tools=[ToolDefinition("t", "", schema)])
    )
    for body in server.bodies:
        assert next(iter(schema.get("properties", ["kind" if name != "recursive" else "branches"]))) in str(
            body
        )
        validate(protocol, body)


def test_a_tools_root_is_a_plain_object():
    root = schemas.for_tool(AWKWARD["union"].model_json_schema())
    assert root["type"] == "object" and "anyOf" not in root
    assert all(Draft202012Validator(root).is_valid({"kind": kind}) for kind in ("cat", "dog"))
    assert schemas.for_tool(Tree.model_json_schema())["required"] == ["branches"]


def test_endless_nesting_is_refused():
    schema = {"type": "string"}
    for _ in range(200):
        schema = {"type": "array", "items": schema}
    with pytest.raises(InputError, match="nested"):
        schemas.for_openai(schema)
