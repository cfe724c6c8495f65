"""A program for the first release, whose answers are in `store.sqlite`. `write.py` says how they got there.

Each step takes `model`, which gives the model of a name, and returns what it was answered as plain data.
Change no step: what it asks is what the store's keys were made from.
"""

import base64
import enum
import json
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Literal, TypedDict

import pandas as pd
from pydantic import BaseModel, Field

import rig_nb as rig

GPT, CLAUDE, GEMINI = "gpt-4o", "claude-sonnet-4-5", "gemini-2.5-flash"
OTHERS = [
    "gpt-5-mini",
    "groq/llama-3.3-70b-versatile",
    "ollama/llama3.2",
    "cohere/command-a-03-2025",
    "bedrock/amazon.nova-pro-v1:0",
    "custom/house-model",
]
PRODUCTS = ["kettle", "lamp", "chair", "toaster"]
REVIEWS = pd.DataFrame(
    {
        "text": ["The kettle is superb.", " Ett trasigt lamp från Malmö ", None, "The kettle is superb."],
        "price": [30.0, 12.5, None, 30.0],
        "label": ["kettle", "chair", None, "kettle"],
    },
    index=[10, 20, 30, 40],
)
SCHEMA, TEMPLATE = "product, mood good|bad!, stars int: 1 to 5", "Review: {text}"
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
FILES = {
    "pixel.png": base64.b64decode(PIXEL),
    "note.txt": "A chair, für Zoë.\r\n".encode(),
    "bill.pdf": b"%PDF-1.4\n1 0 obj<</Type/Catalog>>endobj\ntrailer<</Root 1 0 R>>\n%%EOF\n",
}
STEPS = {}


def step(function):
    STEPS[function.__name__] = function
    return function


def models_on(transport):
    def model(name):
        url = "https://models.example/v1" if name.startswith("custom/") else None
        return rig.model(name, base_url=url, api_key="not-a-real-key", transport=transport, max_retries=0)

    return model


def write_files():
    for name, data in FILES.items():
        Path(name).write_bytes(data)


def columns(frame, *names):
    return json.loads(frame[list(names)].to_json(orient="values", date_format="iso"))


class Mood(enum.Enum):
    GOOD = "good"
    BAD = "bad"


class Urgency(enum.IntEnum):
    CRITICAL = 1
    MINOR = 2


class Place(BaseModel):
    city: str | None


class Review(BaseModel):
    """What a customer thought."""

    product: str = Field(description="In the singular")
    mood: Mood
    urgency: Urgency
    trade: Literal["Sjöfart", "Handel"]
    place: Place
    bought: date | None
    tags: list[str]


@dataclass
class Item:
    product: str
    stars: int | None = None


class Entry(TypedDict):
    product: str


def stock(product: str) -> int:
    """The number of units in the warehouse.

    Args:
        product: A product's name, in the singular.
    """
    return 14


@step
def prompts(model):
    return [rig.prompt("What is a p-value?", model(name)).text for name in [GPT, CLAUDE, GEMINI, *OTHERS]]


@step
def settings(model):
    chosen = {"system": "Be brief.", "temperature": 0.3, "max_tokens": 200, "params": {"seed": 7}}
    return [
        rig.prompt("Name a tree.", model(GPT), **chosen).text,
        rig.prompt("Name a tree.", model(GPT), budget=1).text,
        rig.prompt("Name a tree.", model(CLAUDE), reasoning="low").text,
        rig.prompt("When do you close?", model(CLAUDE), documents=["We close on Sundays."]).text,
    ]


@step
def templates(model):
    variables = {"table": REVIEWS, "config": {"a": [1, 2.5]}, "n": 3}
    text = "{table}\n{table:schema}\n{config} and {{n}} is {n}. It costs $5 or $10."
    return rig.prompt(text, model(GPT), variables=variables).text


@step
def attached_prompts(model):
    return [rig.prompt("What is this?", model(name), attach=list(FILES)).text for name in (GPT, CLAUDE)]


@step
def samples(model):
    drawn = [rig.prompt("Pick a number.", model(GPT), temperature=1).text for _ in range(3)]
    return [*drawn, *(run.text for run in rig.prompt("Pick a colour.", model(GEMINI), repeat=2))]


@step
def chat(model):
    rig.prompt("Name one thing to see in Lisbon.", model(CLAUDE), chat="trip", system="You are a guide.")
    rig.prompt("And another?", model(GPT), chat="trip")
    rig.prompt("And a third?", model(GEMINI), chat="trip")
    rig.prompt("Name a river.", model(GPT))
    return [message.text for message in rig.conversation("trip")], rig.prompt("Why?", continue_=True).text


@step
def typed_answers(model):
    runs = [rig.prompt("A fine lamp.", model(name), schema=Review) for name in (GPT, CLAUDE, GEMINI)]
    return [run.value.model_dump(mode="json") for run in runs]


@step
def answers_that_were_asked_again(model):
    run = rig.prompt("A slip about a lamp.", model(GPT), schema=Item)
    frame = rig.extract(["A slip about a chair."], Item, model=model(GPT))
    return run.value.stars, columns(frame, "stars", "rig_status")


@step
def tool_runs(model):
    names = [GPT, CLAUDE, GEMINI, "gpt-5-mini"]
    runs = [rig.prompt("How many of the kettle are there?", model(name), tools=[stock]) for name in names]
    return [(len(run.turns), run.text) for run in runs]


@step
def comparison(model):
    compared = rig.compare(["Name a fruit.", "Name a fish."], [model(GPT), model(CLAUDE)], repeat=2)
    return [run.text for run in compared]


@step
def plain_extractions(model):
    frames = [rig.extract(REVIEWS, SCHEMA, TEMPLATE, model=model(name)) for name in [GPT, CLAUDE, *OTHERS]]
    return [columns(frame, "product", "mood", "stars", "rig_status") for frame in frames]


@step
def extraction_with_settings(model):
    chosen = {"system": "You read reviews.", "temperature": 0.2, "max_tokens": 300}
    frame = rig.extract(REVIEWS, SCHEMA, "{text} at {price}", model=model(GEMINI), **chosen)
    return columns(frame, "product", "stars", "rig_status")


@step
def extraction_of_texts(model):
    one = rig.extract("One toaster.", Item, model=model(GPT))
    frame = rig.extract(["A chair.", "A lamp."], "product, stars int", model=model(GPT))
    return [one.product, one.stars], columns(frame, "product", "stars")


@step
def classes_and_enums(model):
    json_schema = {"type": "object", "properties": {"product": {"type": "string"}}, "required": ["product"]}
    described = {"product": str, "topic!": {"build": "how well it is made", "other": "anything else"}}
    frames = [
        rig.extract(REVIEWS, schema, TEMPLATE, model=model(GPT))
        for schema in (Review, Item, Entry, json_schema, described)
    ]
    first = columns(frames[0], "mood", "trade", "place.city", "bought", "tags")
    return first, [columns(frame, "product", "rig_status") for frame in frames]


def many_records(model):
    return rig.extract(REVIEWS, "product, count int", TEMPLATE, model=model(GPT), many=True)


@step
def many(model):
    return columns(many_records(model), "product", "count", "rig_status")


@step
def evidence(model):
    frame = rig.extract(REVIEWS, "product, stars int", TEMPLATE, model=model(CLAUDE), evidence=True)
    quoted = rig.extract(REVIEWS, "words quote", TEMPLATE, model=model(GPT))
    return columns(frame, "product", "stars", "stars_evidence", "rig_status"), columns(quoted, "words")


@step
def examples(model):
    worked = pd.DataFrame(
        {"text": ["A dull toaster."], "product": ["toaster"], "mood": ["bad"], "stars": [2]}
    )
    frame = rig.extract(REVIEWS, SCHEMA, TEMPLATE, model=model(GPT), examples=worked)
    return columns(frame, "product", "stars", "rig_status")


@step
def attached_rows(model):
    rows = pd.DataFrame({"text": ["A lamp", "A chair", "A kettle"], "file": list(FILES)})
    each = rig.extract(rows, "stars int", TEMPLATE, model=model(GPT), attach=["file"])
    shared = rig.extract(rows, "stars int", TEMPLATE, model=model(CLAUDE), attach=["pixel.png"])
    return columns(each, "stars", "rig_status"), columns(shared, "stars", "rig_status")


@step
def equal_rows_asked_apart(model):
    frame = rig.extract(REVIEWS, "guess int", TEMPLATE, model=model(GPT), dedupe=False, temperature=1)
    return columns(frame, "guess", "rig_status")


@step
def extraction_with_tools(model):
    frames = [
        rig.extract(REVIEWS, "product, units int", TEMPLATE, model=model(name), tools=[stock])
        for name in (GPT, GEMINI)
    ]
    return [columns(frame, "product", "units", "rig_status") for frame in frames]


@step
def evaluation(model):
    variants = {"bare": "{text}", "guided": "A customer wrote: {text}"}
    scored = rig.evaluate(
        REVIEWS, "product, n int", variants, models=[model(GPT), model(CLAUDE)], truth={"product": "label"}
    )
    return list(scored.summary()["accuracy"]), [columns(frame, "n") for frame in scored.frames.values()]


@step
def vectors(model):
    texts = ["kettle", "a lamp", "kettle"]
    return [
        rig.embed(texts, model=model("text-embedding-3-small")).tolist(),
        rig.embed(texts, model=model("text-embedding-3-small"), params={"dimensions": 3}).tolist(),
        rig.embed(texts, model=model("gemini/gemini-embedding-001")).tolist(),
    ]


@step
def facts(model):
    answer = rig.Agent(model(GPT), memory=True, user="ada").prompt("How far is Porto?").text
    return rig.memories("ada")["text"].tolist(), answer


def reviews(model):
    """The panels in which `write.py` corrects the first row."""
    return rig.review(rig.extract(REVIEWS, SCHEMA, TEMPLATE, model=model(GPT))), rig.review(
        many_records(model)
    )


@step
def corrections(model):
    plain, records = reviews(model)
    return (
        columns(plain.corrected, "product", "mood", "stars", "rig_reviewed"),
        columns(records.corrected, "product", "count", "rig_reviewed"),
    )
