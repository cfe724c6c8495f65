"""Rows that say their own right answer, and a model that reads it from any protocol's request."""

import json
import re

import pandas as pd

import rig_nb as rig

MODELS = ["gpt-4o", "claude-haiku-5-5", "gemini-3.8-flash"]
CREATE = r"POST .*(/batches|:batchGenerateContent)$"
_PACKED = re.compile(r'(\d{3}) \\"row (\d+)')


def rows_in(body):
    return [int(number) for number in re.findall(r"row (\d+)", json.dumps(body))]


def right(body):
    if packed := _PACKED.findall(json.dumps(body)):
        return {id: int(number) for id, number in packed}
    return {"number": rows_in(body)[0]}


def frame(rows):
    return pd.DataFrame({"text": [f"row {n}" for n in (range(rows) if isinstance(rows, int) else rows)]})


def extract(rows, model="gpt-4o", batch=True, **options):
    return rig.extract(frame(rows), "number int", "{text}", model=model, batch=batch, **options)


def billed_rows(provider):
    return sorted(row for body in provider.billed for row in rows_in(body))
