"""What every task over the rows of a frame has in common."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.messages import Message

from ..agents.config import AgentConfig
from ..agents.plan import Plan
from ..frames.convert import as_frame
from ..frames.rows import Rows
from ..inputs.arguments import as_list, whole_number
from ..jobs.job import Job
from ..jobs.task import Task, message_for
from ..schemas import Field
from .description import Description
from .result import SOURCES, Built, detail_columns, lists
from .steps import failed_before, without_earlier_run


class FrameTask(Task):
    """A task whose result is its frame, with a column for each of `fields` and each row's status.

    Given the `agent` that will answer, it replaces the columns that an earlier run of itself left in the frame.
    Where several models answer side by side, `agent` is the first, and `across` has the name of each one's column.
    """

    rows: Rows

    def __init__(
        self,
        data: Any,
        template: str | None,
        fields: Sequence[Field],
        *,
        hints: Mapping[str, str] | None = None,
        many: bool = False,
        sample: int | None = None,
        attach: Any = (),
        dedupe: bool = True,
        variables: Mapping[str, Any] | None = None,
        prefix: str = "",
        agent: AgentConfig | None = None,
        across: Sequence[str] = (),
    ) -> None:
        self.template, self.many, self.dedupe, self.prefix = template, many, dedupe, str(prefix or "")
        self._inputs: dict[str, Any] = {"variables": variables, "attach": as_list(attach)}
        self.frame = as_frame(data)
        self.rows = self.rows_of(self.frame)
        self._description = Description(
            source=[str(name) for name in self.rows.columns],
            fields=list(fields),
            columns={},
            hints=dict(hints or {}),
            many=many,
            template=self.rows.filled_template,
            system=(agent and agent.plan.system) or "",
            model=agent.model.id if agent else "",
            prefix=self.prefix,
        )
        by_model = [Field(name, "str") for name in across]
        written = replace(self._description, fields=by_model or list(fields))
        frame = without_earlier_run(self.frame, written) if agent else self.frame
        frame = frame if sample is None else sampled(frame, sample)
        if frame is not self.frame:
            self.frame, self.rows = frame, self.rows_of(frame)
        self.failed_before = failed_before(frame, replace(written, fields=[*fields, *by_model]))
        self.notes = [f"Filled in: {', '.join(self.rows.filled)}"] if self.rows.filled else []
        self.examples: list[Message] = []

    def rows_of(self, frame: pd.DataFrame) -> Rows:
        return Rows(frame, self.template, **self._inputs)

    def example_rows(self, frame: pd.DataFrame) -> Rows:
        try:
            return self.rows_of(frame if self.template else frame[list(self.rows.columns)])
        except (InputError, KeyError) as error:
            raise InputError(f"The examples need the same columns as the rows. {error}") from None

    def chosen(self, base: Plan) -> Plan:
        """All that the rows share precedes the row, so that prompt caches hit."""
        documents = [*base.documents, *self.rows.constant_attachments]
        return replace(base, examples=self.examples, documents=documents, reuse_prefix=len(self.rows) > 1)

    def result(self, job: Job) -> pd.DataFrame:
        """The job's rows as they stand. What the summary should say of them goes into its `result_notes`."""
        return self.described(self._build(job), job)

    def described(self, built: Built, job: Job) -> pd.DataFrame:
        frame, job.result_notes = built.frame, built.notes
        replace(
            self._description,
            fields=self._fields_of(built),
            columns=built.columns,
            added=built.names,
            system=job.chosen.system or "",
            model=job.model.id,
            earlier=Description.of(self.frame),
        ).attach_to(frame)
        return frame

    def _fields_of(self, built: Built) -> list[Field]:
        known = {field.name: field for field in self._description.fields}
        return [known.get(name) or Field(name, "str") for name in built.columns]

    @abstractmethod
    def _build(self, job: Job) -> Built: ...


def row_columns(job: Job) -> dict[str, Any]:
    """The columns that say how each row was answered: the executor's, the sources and the details."""
    outcomes = job.outcomes
    marks: dict[str, Any] = {
        name: pd.array(cells, dtype="string") for name, cells in outcomes.columns.items()
    }
    if outcomes.sources is not None:
        marks[SOURCES] = lists(outcomes.sources)
    return marks if outcomes.details is None else marks | detail_columns(outcomes.details)


def exchanges(rows: Rows, answers: Sequence[str]) -> list[Message]:
    """Worked examples, as questions and their answers."""
    messages: list[Message] = []
    # With many records, a text has a row for each of them, and one answer that holds them all.
    seen = set()
    for position, (text, answer) in enumerate(zip(rows.texts(0, len(rows)), answers, strict=True)):
        if text is not None and (rows.has_attachments or (text, answer) not in seen):
            seen.add((text, answer))
            messages += [message_for(rows, position, text), Message.assistant(answer)]
    return messages


def sampled(frame: pd.DataFrame, size: int) -> pd.DataFrame:
    """The rows of `frame.sample(size, random_state=0)`, in the frame's order. A larger sample holds a smaller."""
    return frame.iloc[
        np.sort(np.random.RandomState(0).permutation(len(frame))[: whole_number("sample", size)])
    ]
