"""The task of `rig.generate`: free text for each row."""

from __future__ import annotations

from typing import Any

from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.messages import well_formed

from ..frames.arrays import strings
from ..frames.columns import Columns
from ..frames.convert import as_frame
from ..inputs.values import cell_text
from ..jobs.job import Job
from ..schemas import Field, InvalidAnswer
from .frame_task import FrameTask, exchanges, row_columns
from .result import Built, Namer

_LIKELY_TOKENS = 150


class GenerateTask(FrameTask):
    """The row's prompt is sent as it is, with no wording, schema, cap or temperature of ours."""

    kind = identity = "generate"
    verb = "Answered"

    def __init__(
        self,
        data: Any,
        template: str | None = None,
        *,
        column: str = "answer",
        examples: Any = None,
        **options: Any,
    ) -> None:
        """`options` are those of `FrameTask`."""
        if not isinstance(column, str) or not column.strip():
            raise InputError(f'column is the name of the new column, such as "answer"; not {column!r}.')
        super().__init__(data, template, [Field(column, "str")], **options)
        self.column = column
        if examples is not None:
            frame = as_frame(examples)
            if column not in (columns := Columns(frame)):
                raise InputError(
                    f"The examples need their answers in a column {column!r}.{columns.advice(column)}"
                )
            answers = list(map(cell_text, frame.iloc[:, columns.position(column)]))
            if not all(map(str.strip, answers)):
                raise InputError(
                    f"An example has no answer in the column {column!r}. Fill it in, or drop the row."
                )
            self.examples = exchanges(self.example_rows(frame), answers)

    def read(self, answer: str, position: int, final: bool, attached: bool) -> str:
        if not answer.strip():
            raise InvalidAnswer("the answer is empty")
        # The first line's indentation can matter, as in code.
        return well_formed(answer.lstrip("\r\n").rstrip() if "\n" in answer.strip() else answer.strip())

    def answer_tokens(self) -> int:
        return _LIKELY_TOKENS

    def _build(self, job: Job) -> Built:
        values, statuses, errors = job.outcomes.snapshot()
        status = {
            "rig_status": strings(statuses),
            "rig_error": strings([e and well_formed(e) for e in errors]),
        }
        extras = {self.prefix + name: cells for name, cells in (status | row_columns(job)).items()}
        namer = Namer(self.frame, extras, [], suffix="generated")
        name = namer.free(self.prefix + self.column)
        if (repeated := sum(map(len, job.plan.duplicates.values()))) and job.chosen.temperature != 0:
            namer.notes.append(
                f"Equal rows share one answer ({repeated:,} repeated). For a sample each, pass dedupe=False."
            )
        return Built(
            source=self.frame,
            new={name: strings(values)},
            extras=extras,
            columns={self.column: name},
            notes=namer.notes,
        )
