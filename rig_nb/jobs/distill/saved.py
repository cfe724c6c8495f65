"""A distilled job's outcome in the store, so that running it again needs no embedding and no learning.

It is kept apart from the model's answers, which other jobs replay.
"""

from __future__ import annotations

import json
from dataclasses import asdict

from ...store import notes
from ...store.database import Database
from .report import Answer, Filled, LabelAudit, Report

_KIND = "distilled"


def save(db: Database, key: bytes, filled: Filled) -> None:
    texts: dict[Answer, list[int]] = {}
    for text, answer in filled.answers.items():
        texts.setdefault(answer, []).append(text)
    notes.put(db, _KIND, key, json.dumps({"texts": list(texts.items()), "report": asdict(filled.report)}))


def load(db: Database, key: bytes) -> Filled | None:
    if not (note := notes.get(db, _KIND, key)):
        return None
    data = json.loads(note.value)
    answers: dict[int, Answer] = {}
    for answer, texts in data["texts"]:
        answers |= dict.fromkeys(texts, tuple(answer))
    labels = [LabelAudit(*each) for each in data["report"].pop("labels")]
    return Filled(answers, Report(**data["report"], labels=labels))
