"""What an evaluation asks, settled and checked before anything is sent."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rig_nb_providers.types.errors import InputError
from rig_nb_widgets.wording import count

from ..extraction.frame_task import sampled
from ..extraction.task import ExtractTask
from ..frames.columns import Columns, label_text
from ..frames.convert import as_frame
from ..inputs.references import is_reference, look_up
from ..inputs.templates import split
from ..inputs.values import is_table
from ..jobs.task import message_for
from ..schemas import as_schema
from .matching import ABSENT
from .statistics import Array
from .truth import Blank, Labels, Match, read_truth


@dataclass(slots=True)
class EvaluationPlan:
    """`tasks` are by variant, or under None. Their rows are those of `source`, numbered from 0."""

    source: pd.DataFrame
    tasks: dict[str | None, ExtractTask]
    labels: dict[str, Labels]
    notes: list[str]


def plan_evaluation(
    data: Any,
    schema: Any,
    template: str | Mapping[str, str] | None,
    truth: Mapping[str, Any] | str | None,
    blank: Blank,
    match: Match | Mapping[str, Match] | None,
    sample: int | None,
    examples: Any,
    **asked: Any,
) -> EvaluationPlan:
    """`asked` has the other keywords of `ExtractTask`."""
    frame, schema = as_frame(data), as_schema(schema, variables=asked.get("variables"))
    labels = read_truth(frame, schema.fields, truth, blank, match)
    if labels and asked.get("many"):
        raise InputError(
            "With many, a row has any number of records and one label, so it cannot be scored.\n"
            'Score a list field, such as "names list[str]", or leave out truth to compare the models.'
        )
    if examples is not None:
        examples = _with_labels(as_frame(examples), labels)

    def tasks_for(rows: pd.DataFrame) -> dict[str | None, ExtractTask]:
        return {
            name: ExtractTask(rows, schema, text, examples=examples, **asked)
            for name, text in _variants(template).items()
        }

    whole = list(tasks_for(frame).values())
    for task in whole:
        _refuse_leak(task, labels, asked.get("variables") or {})
    kept, notes = np.ones(len(frame), bool), []
    for reason, unwanted in _left_out(whole, list(labels.values())).items():
        if dropped := int((kept & unwanted).sum()):
            notes.append(f"Left out: {count(dropped, 'row')} {reason}.")
            kept &= ~unwanted
    if not kept.any():
        raise InputError(" ".join(["There are no rows to evaluate.", *notes]))
    rows = np.flatnonzero(kept) if sample is None else _sample(kept, sample)
    labels = {name: column.take(rows) for name, column in labels.items()}
    for name, column in labels.items():
        column.check()
        if (column.coded.codes == ABSENT).all():
            notes.append(f"Every label of {name} is blank in these rows, so only a missing value is right.")
    source = frame.take(rows)
    return EvaluationPlan(source, tasks_for(source.reset_index(drop=True)), labels, notes)


def _variants(template: str | Mapping[str, str] | None) -> dict[str | None, str | None]:
    if template is None or isinstance(template, str):
        return {None: template}
    texts = template.values() if isinstance(template, Mapping) else ()
    if not texts or not all(isinstance(text, str) for text in texts):
        raise InputError('template is a text, or a dict of named variants: {"short": "{text}", "long": ...}.')
    return {str(name): text for name, text in template.items()}


def _with_labels(examples: pd.DataFrame, labels: dict[str, Labels]) -> pd.DataFrame:
    """Examples cut from the labelled frame have their answers in its columns of labels."""
    columns = Columns(examples)
    return examples.assign(
        **{
            f"true_{name}": examples.iloc[:, columns.position(column.column)].array
            for name, column in labels.items()
            if column.column in columns and f"true_{name}" not in columns
        }
    )


def _refuse_leak(task: ExtractTask, labels: dict[str, Labels], variables: Mapping[str, Any]) -> None:
    sent = list(task.rows.columns)
    columns = Columns(task.frame)
    for part in split(task.template or "", columns.__contains__):
        if isinstance(part, str) or part.inner in columns or part.inner.endswith(":schema"):
            continue
        with suppress(InputError):
            value = look_up(part.reference, variables) if is_reference(part.reference) else None
            if is_table(value):
                sent += _columns_shown(as_frame(value), task.frame)
    for name, column in labels.items():
        if column.column in sent:
            raise InputError(
                f"The model would be sent {label_text(column.column)}, the labels that {name} is scored against.\n"
                "Take it out of the template and the attachments. To show the model answers, use examples."
            )


def _columns_shown(table: pd.DataFrame, frame: pd.DataFrame) -> list[Any]:
    """The frame's columns that a table in the template repeats. A few labels without their text tell nothing."""
    table, frame = (rows.set_axis(rows.index.to_flat_index()) for rows in (table, frame))
    shared = [name for name in table.columns if name in frame.columns]
    common = frame.index[frame.index.isin(table.index)].unique()
    telling = len(common) > 0 if len(shared) > 1 else len(common) == frame.index.nunique()
    return shared if telling and table.loc[common, shared].equals(frame.loc[common, shared]) else []


def _left_out(tasks: list[ExtractTask], labels: list[Labels]) -> dict[str, Array]:
    reasons = {"used as examples": np.any([_examples_among(task) for task in tasks], axis=0)}
    if labels:
        reasons["with no label"] = ~np.any([column.known for column in labels], axis=0)
        blank = np.all([column.coded.codes == ABSENT for column in labels], axis=0)
        # A spreadsheet's empty lines would count as right for every model.
        for task in tasks if blank.any() else ():
            blank &= np.array([text is None for text in task.rows.texts(0, len(task.rows))])
        reasons["with no text and no label"] = blank
    return reasons


def _examples_among(task: ExtractTask) -> Array:
    """The rows that would be asked exactly as an example is, whatever their index."""
    rows, questions = task.rows, task.examples[::2]
    found = np.zeros(len(rows), bool)
    shown = {question.text.strip() for question in questions}
    for position, text in enumerate(rows.texts(0, len(rows)) if questions else ()):
        if text is not None and text.strip() in shown:
            with suppress(InputError):  # an attachment that cannot be read fails its own row later
                found[position] = message_for(rows, position, text) in questions
    return found


def _sample(kept: Array, size: int) -> Array:
    """The kept rows of the smallest extraction sample that has `size` of them, so that answers are shared."""
    rows = pd.DataFrame({"kept": kept})
    drawn = sampled(rows, size)
    if not drawn["kept"].all():
        drawn = sampled(
            rows, bisect_left(range(len(rows)), size, lo=size, key=lambda n: sampled(rows, n)["kept"].sum())
        )
    return drawn.index[drawn["kept"]].to_numpy()
