"""Other libraries' tables, answers' values and photos, through the public functions."""

import enum
import io
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import PIL.Image
import polars as pl
import pyarrow as pa
import pydantic
import pytest
from support.server import last_text

import rig_nb as rig
from rig_nb_providers.remote import images

ROWS = {"text": ["a kettle", "a lamp", None], "n": [1, None, 3]}


def test_tables_come_back_as_they_went_in_and_share_stored_answers(server):
    def extracted(data, **options):
        return rig.extract(data, "item, tone good|bad, tags list", "{text} {n}", model="gpt-4o", **options)

    expected = extracted(pd.DataFrame(ROWS))
    for data in (pl.DataFrame(ROWS), pa.table(ROWS)):
        result = extracted(data)
        assert type(result) is type(data)
        assert pl.DataFrame(result).to_dict(as_series=False) == ROWS | {
            "item": ["text"] * 3,
            "tone": ["good"] * 3,
            "tags": [["text"]] * 3,
            "rig_status": ["ok"] * 3,
            "rig_error": [None] * 3,
        }
    assert extracted(pl.LazyFrame(ROWS), sample=2).collect().height == 2
    assert list(extracted(duckdb.from_arrow(pa.table(ROWS))).item) == list(expected.item)
    assert len(server.requests) == 3


@pytest.mark.parametrize("replayed", [False, True])
def test_placeholders_and_garbled_text_are_judged_against_each_row(server, replayed):
    answers = {"no name": "null", "Mr Null": "Null", "München": "M\x00fcnchen"}
    server.answer = lambda body: {"Name": next((v for k, v in answers.items() if k in str(body)), None)}
    for _ in range(1 + replayed):
        result = rig.extract(list(answers), "name", model="gpt-4o")
    assert list(result.name.fillna("-")) == ["-", "Null", "-"]
    assert list(result.rig_status) == ["ok", "ok", "failed"]


def test_names_of_codes_exact_decimals_and_computed_columns(server):
    class Bill(pydantic.BaseModel):
        level: enum.IntEnum("Level", "CRITICAL LOW")
        amount: Decimal

        @pydantic.computed_field
        @property
        def doubled(self) -> Decimal:
            return 2 * self.amount

    server.answer = lambda _: '{"level": 1, "amount": 12345678901234567.89}'
    result = rig.extract(["a bill"], Bill, model="gpt-4o")
    assert "CRITICAL" in str(server.requests[0])
    saved = pd.read_parquet(io.BytesIO(result.to_parquet()))
    assert (saved.amount[0], saved.doubled[0]) == (
        Decimal("12345678901234567.89"),
        Decimal("24691357802469135.78"),
    )


def test_a_photo_replays_whatever_it_was_scaled_to(server, monkeypatch, next_cell):
    photo = PIL.Image.fromarray(np.random.RandomState(0).randint(0, 256, (200, 200, 3), "uint8"))
    for size in (10_000, 20_000):
        monkeypatch.setitem(images._KNOWN, "openai", images._Limits(size, size))
        rig.prompt("What is it?", model="gpt-4o", attach=photo)
        next_cell()
    [body] = server.requests
    assert last_text(body).endswith("What is it?") and len(str(body)) < 15_000
