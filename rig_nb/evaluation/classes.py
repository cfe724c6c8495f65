"""Precision, recall and F1 for each label of a field."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from rig_nb_providers.types.errors import InputError

from ..frames.parsing import CellParser
from ..inputs.values import cell_text
from .candidates import MOST_CLASSES, RIGHT, Candidate
from .matching import ABSENT, Coded, Vocabulary
from .statistics import Array, retrieval
from .truth import Labels


def class_scores(name: str, labels: Labels, candidates: Sequence[Candidate]) -> list[list[dict[str, Any]]]:
    """For each candidate, a row for each label that the field allows or that anyone gave."""
    vocabulary, field = labels.vocabulary, labels.vocabulary.field
    if field.kind == "list" and field.items and not field.items[0].path:
        vocabulary = Vocabulary(field.items[0])
        true = _items(labels.coded, labels.known, labels, vocabulary)
        answers = [
            _items(each.answers[name], labels.known & each.ok, labels, vocabulary) for each in candidates
        ]
    else:
        true = np.flatnonzero(labels.known), labels.coded.codes[labels.known]
        answers = []
        for each in candidates:
            rows = np.flatnonzero(labels.known & ~each.failed & ~each.pending)
            # A `match` function may accept an answer that is not the label itself.
            answers.append(
                (
                    rows,
                    np.where(each.marks[name] == RIGHT, labels.coded.codes, each.answers[name].codes)[rows],
                )
            )
    choices = np.arange(1, len(vocabulary.field.choices) + 1)
    seen = np.unique(np.concatenate([choices, true[1], *(codes for _, codes in answers)])).tolist()
    if len(seen) > MOST_CLASSES:
        raise InputError(f"{name} has {len(seen):,} values, too many for a table. See .errors().")
    size = len(vocabulary.names)
    support, true_pairs = np.bincount(true[1], minlength=size), _counted(*true, size)
    tables = []
    for candidate, (rows, codes) in zip(candidates, answers, strict=True):
        pairs = _counted(rows, codes, size)
        common, mine, theirs = np.intersect1d(pairs[0], true_pairs[0], return_indices=True)
        found = np.bincount(common % size, np.minimum(pairs[1][mine], true_pairs[1][theirs]), size)
        given, table = np.bincount(codes, minlength=size), []
        for code in sorted(seen, key=lambda code: code == ABSENT):
            scores = retrieval(found[code], given[code], support[code])
            label = "(missing)" if code == ABSENT else vocabulary.names[code]
            table.append(
                {
                    "label": cell_text(label) if isinstance(label, list | dict) else label,
                    **(scores if candidate.finished else dict.fromkeys(scores, math.nan)),
                    "support": int(support[code]),
                }
            )
        tables.append(table)
    return tables


def _counted(rows: Array, codes: Array, size: int) -> tuple[Array, Array]:
    """Each pair of a row and a label as one number, and how often it occurs."""
    return np.unique(rows * size + codes, return_counts=True)


def _items(lists: Coded, wanted: Array, labels: Labels, vocabulary: Vocabulary) -> tuple[Array, Array]:
    """The row and the code of each item in these rows' lists."""
    parser, rows = CellParser(labels.vocabulary.field), np.flatnonzero(wanted)
    distinct = [
        cell if isinstance(cell, list) else (parser.parse(cell) or []) for cell in lists.distinct.tolist()
    ]
    items = [distinct[place] for place in lists.places[rows].tolist()]
    codes = vocabulary.code(pd.Series([item for each in items for item in each], dtype=object)).codes
    return np.repeat(rows, list(map(len, items)))[codes != ABSENT], codes[codes != ABSENT]
