"""What an evaluation asks, settled and checked before anything is sent."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from rig_nb_providers.types.errors import InputError
from rig_nb_widgets.wording import count, dotted

from ..extraction.frame_task import FrameTask, sampled
from ..extraction.generation import GenerateTask
from ..extraction.task import ExtractTask
from ..frames.columns import Columns, label_text
from ..frames.convert import as_frame
from ..inputs.references import is_reference, look_up
from ..inputs.tables import is_other_table
from ..inputs.templates import split
from ..inputs.values import is_table
from ..jobs.job import Job
from ..jobs.task import message_for
from ..schemas import Field, as_schema
from .matching import ABSENT
from .record_labels import RecordLabels, as_list_field, by_record, by_text, fields_in
from .statistics import Array
from .truth import Blank, Labels, Match, label_columns, read_matches


@dataclass(slots=True, kw_only=True)
class NamedJob:
    """A job under the names that the results give it."""

    model: str
    variant: str | None
    job: Job


@dataclass(slots=True, kw_only=True)
class EvaluationPlan:
    """`tasks` are by variant, or under None. Their rows are those of `source`, numbered from 0.

    With `many`, a row's label for a field is a list, and `records` has the labels record by record.
    """

    source: pd.DataFrame
    fields: Sequence[Field]
    tasks: dict[str | None, FrameTask]
    labels: dict[str, Labels]
    records: RecordLabels | None
    notes: list[str]

    @property
    def keys(self) -> list[str]:
        """What tells the candidates apart."""
        return ["model"] if None in self.tasks else ["model", "variant"]

    @property
    def source_columns(self) -> list[Any]:
        return _sent(self.tasks.values())


def plan_evaluation(
    data: Any,
    schema: Any,
    template: str | Mapping[str, str] | None,
    truth: Mapping[str, Any] | str | None,
    blank: Blank,
    match: Match | Mapping[str, Match] | None,
    sample: int | None,
    examples: Any,
    many: bool,
    evidence: bool,
    **asked: Any,
) -> EvaluationPlan:
    """`asked` has the other keywords of `FrameTask`. With no `schema`, the answers are free text."""
    if blank not in ("absent", "unlabelled"):
        raise InputError(f'blank is "absent" or "unlabelled", not {blank!r}.')
    frame, variants = as_frame(data), _variants(template, examples)
    task_for: Callable[..., FrameTask] = partial(GenerateTask, **asked)
    fields: Sequence[Field] = [Field("answer", "str")]
    if schema is not None:
        typed = as_schema(schema, variables=asked.get("variables"))
        task_for, fields = (
            partial(ExtractTask, schema=typed, many=many, evidence=evidence, **asked),
            typed.fields,
        )
    elif many or evidence:
        raise InputError("many and evidence need a schema. With none, the answers are free text.")
    columns = label_columns(
        frame, fields, fields_in(frame, truth, fields) if many and isinstance(truth, str) else truth
    )
    matches = read_matches(match, [field.name for field in columns])
    named = {field: cells.name for field, cells in columns.items()}

    def tasks_for(rows: pd.DataFrame) -> dict[str | None, FrameTask]:
        return {
            name: task_for(
                rows,
                template=text,
                examples=None if shown is None else _with_labels(shown, named, many, schema),
            )
            for name, (text, shown) in variants.items()
        }

    whole = list(tasks_for(frame).values())
    for task in whole:
        _refuse_leak(task, named, asked.get("variables") or {})
    if many and columns:
        frame, lists = by_text(frame, columns, _sent(whole))
        whole = list(tasks_for(frame).values())
        labels = {field.name: Labels.of(as_list_field(field), x, blank, None) for field, x in lists.items()}
    else:
        labels = {
            field.name: Labels.of(field, x, blank, matches.get(field.name)) for field, x in columns.items()
        }
    kept, notes = np.ones(len(frame), bool), []
    for reason, unwanted in _left_out(whole, list(labels.values())).items():
        if dropped := int((kept & unwanted).sum()):
            notes.append(f"Left out: {count(dropped, 'row')} {reason}.")
            kept &= ~unwanted
    if not kept.any():
        raise InputError(" ".join(["There are no rows to evaluate.", *notes]))
    rows = np.flatnonzero(kept) if sample is None else _sample(kept, sample)
    labels = {name: column.take(rows) for name, column in labels.items()}
    records = RecordLabels.of(labels, blank, matches) if many and labels else None
    for name, column in labels.items():
        if not records or records.counts.any():
            (records.labels[name] if records else column).check()
        if (column.coded.codes == ABSENT).all():
            notes.append(f"Every label of {name} is blank in these rows, so only a missing value is right.")
    source = frame.take(rows)
    tasks = tasks_for(source.reset_index(drop=True))
    return EvaluationPlan(
        source=source, fields=fields, tasks=tasks, labels=labels, records=records, notes=notes
    )


def _sent(tasks: Iterable[FrameTask]) -> list[Any]:
    return list(dict.fromkeys(column for task in tasks for column in task.rows.columns))


def _variants(template: Any, examples: Any) -> dict[str | None, tuple[str | None, pd.DataFrame | None]]:
    """Each named template with each named set of examples."""
    templates = {"": template}
    if not (template is None or isinstance(template, str)):
        texts = template.values() if isinstance(template, Mapping) else ()
        if not texts or not all(isinstance(text, str) for text in texts):
            raise InputError(
                'template is a text, or a dict of named variants: {"short": "{text}", "long": ...}.'
            )
        templates = template
    is_named = isinstance(examples, Mapping) and any(
        isinstance(each, pd.DataFrame) or is_other_table(each) for each in examples.values()
    )
    sets = examples if is_named else {"": examples}
    return {
        dotted(str(name), str(other)) or None: (text, None if shown is None else as_frame(shown))
        for name, text in templates.items()
        for other, shown in sets.items()
    }


def _with_labels(examples: pd.DataFrame, truth: Mapping[Field, Any], many: bool, schema: Any) -> pd.DataFrame:
    """Examples cut from the labelled frame have their answers in its columns of labels."""
    if many and (records := by_record(examples, truth)) is not None:
        return records
    columns, prefix = Columns(examples), "" if schema is None else "true_"
    return examples.assign(
        **{
            prefix + field.name: examples.iloc[:, columns.position(column)].array
            for field, column in truth.items()
            if column in columns and prefix + field.name not in columns
        }
    )


def _refuse_leak(task: FrameTask, truth: Mapping[Field, Any], variables: Mapping[str, Any]) -> None:
    sent = list(task.rows.columns)
    columns = Columns(task.frame)
    for part in split(task.template or "", columns.__contains__):
        if isinstance(part, str) or part.inner in columns or part.inner.endswith(":schema"):
            continue
        with suppress(InputError):
            value = look_up(part.reference, variables) if is_reference(part.reference) else None
            if is_table(value):
                sent += _columns_shown(as_frame(value), task.frame)
    for field, column in truth.items():
        if column in sent:
            raise InputError(
                f"The model would be sent {label_text(column)}, the labels that {field.name} is scored against.\n"
                "Take it out of the template and the attachments. To show the model answers, use examples."
            )


def _columns_shown(table: pd.DataFrame, frame: pd.DataFrame) -> list[Any]:
    """The frame's columns that a table in the template repeats. A few labels without their text tell nothing."""
    table, frame = (rows.set_axis(rows.index.to_flat_index()) for rows in (table, frame))
    shared = [name for name in table.columns if name in frame.columns]
    common = frame.index[frame.index.isin(table.index)].unique()
    telling = len(common) > 0 if len(shared) > 1 else len(common) == frame.index.nunique()
    return shared if telling and table.loc[common, shared].equals(frame.loc[common, shared]) else []


def _left_out(tasks: list[FrameTask], labels: list[Labels]) -> dict[str, Array]:
    reasons = {"used as examples": np.any([_examples_among(task) for task in tasks], axis=0)}
    if labels:
        reasons["with no label"] = ~np.any([column.known for column in labels], axis=0)
        blank = np.all([column.coded.codes == ABSENT for column in labels], axis=0)
        # A spreadsheet's empty lines would count as right for every model.
        for task in tasks if blank.any() else ():
            blank &= np.array([text is None for text in task.rows.texts(0, len(task.rows))])
        reasons["with no text and no label"] = blank
    return reasons


def _examples_among(task: FrameTask) -> Array:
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
